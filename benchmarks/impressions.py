"""Position and policy values, against known truths and against Open Bandit Pipeline (OBP).

OBP's pins are old, so add it with `pip install --no-deps obp==0.4.1 seaborn mypy-extensions`.
"""

import itertools
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import unskew
from benchmarks.measure import Heading, Row, alone
from unskew.io.ids import as_ids
from unskew.io.published import quietly
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.policy.target_policy import Policy
from unskew.logs.policy.valuation import evaluate_policy
from unskew.logs.simulators.impressions import ImpressionSimulation, World
from unskew.stats.policy_value import OffPolicyEstimator

_ROLES = {"user": "user", "item": "item", "label": "click"}
_USERS, _ITEMS, _ROWS = 2000, 25, 8000
_WORLDS = range(1000, 1060)
"""Their seeds."""
_REQUESTS = 6000
_LOGGERS = {
    "mild": {"spread": 0.4, "exploration": 0.3},
    "heavy": {"spread": 0.1, "exploration": 0.1},
}
_SCENARIOS = list(itertools.product(_LOGGERS, (0.01, 0.05, 0.2), (1, 4)))
"""The weights, the click rate, and how many items the new policy gives each user."""
_NO_OBP = "Skipped: obp not installed", __doc__.splitlines()[-1]


@dataclass(frozen=True, eq=False)
class Case:
    world: World
    chances: np.ndarray
    """The new policy: users × items."""

    @classmethod
    def drawn(cls, weights: str, rate: float, spread: int, seed: int) -> "Case":
        """The logger and the new policy each know a random share of the truth."""
        rng = np.random.default_rng([seed, 1])
        skill, personal = rng.uniform(0, 0.8, 2)
        sizes = {"users": _USERS, "items": _ITEMS, "slots": 1, "relevance": rate, "seed": seed}
        world = World.of(
            ImpressionSimulation(**sizes, **_LOGGERS[weights], skill=skill, personal=personal)
        )
        noise = rng.normal(0, 0.7, world.logits.shape) + rng.normal(0, 0.5, _ITEMS)
        scores = rng.uniform(-0.2, 1) * world.logits + noise
        scores[(-scores).argsort(1).argsort(1) >= spread] = -np.inf
        return cls(world, softmax(scores, axis=1))

    @cached_property
    def truth(self) -> tuple[float, float]:
        """The policy's value, and the logger's."""
        policies = self.chances, self.world.propensities(0)
        return tuple((own * self.world.relevance).sum(1).mean() for own in policies)

    def valued(self, log: pd.DataFrame) -> "unskew.Valuation":
        """As `unskew.value`, without reading the same policy again for each log."""
        extras = {"propensity": log["propensity"].to_numpy()}
        rows = Interactions(
            as_ids(log["user"]), as_ids(log["item"]), log["click"].to_numpy(float), None, extras
        )
        users, items = self.chances.nonzero()

        def policy_on(rows, known, slots):
            places = known.encode(as_ids(items))
            return Policy.of(
                log["user"].to_numpy(), users, places, self.chances[users, items], len(known)
            )

        return evaluate_policy(Observations(rows), policy_on, [], 0)


def coverage(device: torch.device, logs: int = 4) -> Iterator[Row]:
    """How often the 95% intervals hold the truth."""
    yield Heading(
        "Weights",
        "Clicks",
        "Items a user",
        "Effective rows",
        "Value",
        "Lift",
        "False gains",
        "Bounds only",
    )
    draws = itertools.count()
    for weights, rate, spread in _SCENARIOS:
        found = []
        for seed in _WORLDS:
            case = Case.drawn(weights, rate, spread, seed)
            value, logged = case.truth
            for draw in itertools.islice(draws, logs):
                own = case.valued(case.world.impressions(_ROWS, draw))
                holds = (
                    own.value.low <= value <= own.value.high,
                    own.lift.low <= value - logged <= own.lift.high,
                )
                false = own.outcome == "gain" and value <= logged
                found.append((*holds, false, own.bounds_only, own.support.effective_rows))
        shares = [f"{share:.1%}" for share in np.mean(found, 0)[:-1]]
        effective_rows = np.median(found, 0)[-1]
        yield weights.title(), f"{rate:.0%}", str(spread), f"{effective_rows:.0f}", *shares


def obp_estimators() -> dict:
    from obp import ope

    return {
        "IPS": ope.InverseProbabilityWeighting(),
        "SNIPS": ope.SelfNormalizedInverseProbabilityWeighting(),
        "DM": ope.DirectMethod(),
        "DR": ope.DoublyRobust(),
        "SNDR": ope.SelfNormalizedDoublyRobust(),
        **{f"Switch-DR {tau}": ope.SwitchDoublyRobust(tau=tau) for tau in (10, 30, 100)},
        **{f"DRos {n}": ope.DoublyRobustWithShrinkage(lambda_=n) for n in (100, 1000, 10_000)},
    }


def against_obp(device: torch.device) -> Iterator[Row]:
    """Equal values from equal inputs, and the error of the default against each of OBP's."""
    if not find_spec("obp"):
        yield "Against OBP", *_NO_OBP
        return
    worlds = _WORLDS[:25]
    estimators, errors, gaps = obp_estimators(), [], []
    for scenario, seed in itertools.product(_SCENARIOS, worlds):
        case = Case.drawn(*scenario, seed)
        log = case.world.impressions(_ROWS, seed)
        users, items, clicks, logged = (
            log[name].to_numpy() for name in (*_ROLES.values(), "propensity")
        )
        # The usual reward model: a cross-fitted logistic regression, here on the item alone.
        rewards, halves = np.empty((_ROWS, _ITEMS)), np.arange(_ROWS) % 2 == 0
        for half in halves, ~halves:
            model = LogisticRegression().fit(np.eye(_ITEMS)[items[half]], clicks[half])
            rewards[~half] = model.predict_proba(np.eye(_ITEMS))[:, 1]
        chances, each = case.chances[users], np.arange(_ROWS)
        inputs = {"reward": clicks, "action": items, "pscore": logged, "position": 0 * each}
        inputs |= {
            "action_dist": chances[..., None],
            "estimated_rewards_by_reg_model": rewards[..., None],
        }
        theirs = {name: one.estimate_policy_value(**inputs) for name, one in estimators.items()}
        ours = OffPolicyEstimator(
            clicks,
            chances[each, items] / logged,
            rewards[each, items],
            (chances * rewards).sum(1),
            users,
        )
        same = {
            "IPS": ours.ips(),
            "SNIPS": ours.snips(),
            "DR": ours.doubly_robust(),
            "Switch-DR 30": ours.doubly_robust(ours.switch_weights(30)),
            "DRos 1000": ours.doubly_robust(ours.shrinkage_weights(1000)),
        }
        gaps.append(max(abs(value - theirs[name]) for name, value in same.items()))
        values = theirs | {"unskew": case.valued(log).value.value}
        errors.append({name: value / case.truth[0] - 1 for name, value in values.items()})
    yield (
        "IPS, SNIPS, DR, Switch-DR and DRos",
        f"differ by {max(gaps):.1e} at most",
        f"{len(gaps)} logs",
    )
    squares = pd.DataFrame(errors) ** 2
    by_scenario = squares.groupby(squares.index // len(worlds)).mean() ** 0.5
    means = by_scenario.mean().sort_values()
    yield (
        "Relative RMSE, averaged over the scenarios",
        f"{means['unskew']:.3f}",
        ", ".join(f"{name} {error:.3f}" for name, error in means.drop("unskew").items()),
    )
    best = means[list(estimators)].idxmin()
    excess = (squares["unskew"] - squares[best]) / squares[best].mean()
    excess = excess.groupby(excess.index % len(worlds)).mean()  # scenarios share their worlds
    yield (
        f"Mean squared error against OBP's best, {best}",
        f"{excess.mean():+.0%} ± {1.96 * excess.sem():.0%}",
        f"lower in {(by_scenario['unskew'] < by_scenario[best]).sum()} of {len(_SCENARIOS)}",
    )


def open_bandit(device: torch.device) -> Iterator[Row]:
    """Each policy's click rate from the other's log, on the sample in OBP's package."""
    if not (spec := find_spec("obp")):
        yield "Open Bandit sample", *_NO_OBP
        return
    folder = Path(spec.origin).parent / "dataset/obd"
    roles = {
        "item": "item_id",
        "label": "click",
        "position": "position",
        "propensity": "propensity_score",
    }
    roles["context"] = [f"user_feature_{number}" for number in range(4)]
    for campaign in "all", "men", "women":
        logs = {
            name: pd.read_csv(folder / name / campaign / f"{campaign}.csv")
            for name in ("random", "bts")
        }
        # Thompson sampling changes as it learns, so its policy is its mean share of each slot.
        shares = logs["bts"].groupby("position")["item_id"].value_counts(normalize=True)
        items = logs["random"][["item_id"]].drop_duplicates()
        policies = {
            "bts": shares.rename("probability").reset_index(),
            "random": items.assign(probability=1 / len(items)),
        }
        found = {
            name: unskew.value(logs[other], policy=policies[name], **roles)
            for name, other in itertools.permutations(logs)
        }
        for name, other in itertools.permutations(logs):
            yield (
                f"Open Bandit {campaign}: {name} from the log of {other}",
                f"{found[name].value}, {found[name].outcome}",
                f"observed {found[other].logged}; "
                f"{found[name].support.effective_rows:.0f} effective rows",
            )


def _auc(model: unskew.Model, world: World) -> float:
    """Over all pairs, and in expectation over their clicks in the best slot."""
    users, items = np.indices(world.logits.shape).reshape(2, -1)
    scores, truth = (
        model.predict(pd.DataFrame({"user": users, "item": items}))["score"],
        world.relevance.ravel(),
    )
    clicked = np.repeat((1, 0), len(truth))
    return roc_auc_score(clicked, np.tile(scores, 2), sample_weight=np.append(truth, 1 - truth))


def position(
    device: torch.device, methods: tuple[str, ...] = ("auto", "bayes", "naive")
) -> Iterator[Row]:
    """The share of the AUC gap that --position closes."""
    rankers = {"Unskilled": {"skill": 0}, "Skilled, personal": {"skill": 0.5, "personal": 0.5}}
    yield Heading(
        "Ranker",
        "Method",
        "Without `--position`",
        "With it",
        "No position effect",
        "The same, thinned",
        "Gap closed",
    )
    for name, ranker in rankers.items():
        settings = ImpressionSimulation(users=100, items=50, slots=10, seed=11, **ranker)
        world = World.of(settings)
        log = world.impressions(_REQUESTS, 0)
        flat = replace(world, settings=settings.updated({"decay": 0})).impressions(_REQUESTS, 0)
        # With no position effect a log has more clicks, which no correction can give back.
        looked_at = flat[np.random.default_rng(0).random(len(flat)) * flat["position"] < 1]
        for method in methods:
            plain, net, ideal, equal = (
                _auc(unskew.fit(rows, method=method, goal="liked", **_ROLES, position=slots), world)
                for rows, slots in ((log, None), (log, "position"), (flat, None), (looked_at, None))
            )
            aucs = [f"{auc:.4f}" for auc in (plain, net, ideal, equal)]
            yield name, f"`{method}`", *aucs, f"{(net - plain) / (ideal - plain):.0%}"


def _write_large(folder: Path, rows: int) -> None:
    """A tenth as many users, 100,000 items, and a logger that draws from 50 for each user."""
    rng, items, users = np.random.default_rng(0), 100_000, rows // 10
    user, slot = rng.integers(users, size=rows), rng.integers(1, 6, size=rows)
    item = (user * 37 + rng.integers(50, size=rows)) % items
    chance = rng.beta(2, 18, items)[item] / slot
    log = {"user": user, "item": item, "position": slot, "device": rng.integers(3, size=rows)}
    log |= {"propensity": 1 / 50, "click": (rng.random(rows) < chance).astype(np.int8)}
    pd.DataFrame(log).to_parquet(folder / "log.parquet")
    user, rank = np.divmod(np.arange(5 * users), 5)
    lists = {"user": user, "rank": rank + 1, "item": (user * 37 + rank) % items}
    pd.DataFrame(lists).to_parquet(folder / "lists.parquet")


def _cpu_seconds(command: str, folder: Path) -> float:
    roles, started = _ROLES | {"position": "position", "context": "device"}, time.process_time()
    more = {
        "value": {"policy": folder / "lists.parquet", "propensity": "propensity"},
        "fit": {"method": "bayes", "settings": {"sweeps": 10}},
    }
    with quietly():
        getattr(unskew, command)(folder / "log.parquet", **roles, **more.get(command, {}))
    return time.process_time() - started


def ten_million_rows(device: torch.device) -> Iterator[Row]:
    for rows in 1_000_000, 10_000_000:
        with tempfile.TemporaryDirectory() as folder:
            alone(_write_large, Path(folder), rows)
            for command in "check", "value", "fit":
                seconds, peak = alone(_cpu_seconds, command, Path(folder))
                yield f"`{command}` on {rows:,} rows", f"{seconds:.1f} s of CPU", f"{peak:.1f} GB"


BENCHMARKS = {
    "value-coverage": coverage,
    "value-obp": against_obp,
    "open-bandit-sample": open_bandit,
    "position": position,
    "impressions-scale": ten_million_rows,
}
