"""Whether the intervals, the verdict and the propensity test keep their promises.

One large simulated world gives the truth. Each simulation draws a few of its users.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, logit

from benchmarks.measure import Row
from unskew.core.comparison import score_column
from unskew.experiments.experiment import Experiment
from unskew.experiments.verdict import compare
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.data.splits import split
from unskew.logs.diagnostics.propensities import PropensityTest
from unskew.logs.simulators.confounded import Simulation, simulate
from unskew.stats.bootstrap import no_resampling, resample
from unskew.stats.calibration import platt
from unskew.stats.ips_risk import IpsRisk
from unskew.stats.metrics import log_losses, metrics_of
from unskew.stats.scored import Scored

WORLD_USERS, USERS, ITEMS, RANDOM_PER_USER = 30_000, 200, 60, 10
METRICS = [metrics_of("debiasing")[name] for name in ("auc", "log_loss")]
EQUALS = Experiment(
    name="equals",
    source={"simulated": {}},
    task="debiasing",
    split={"validation": 0.1, "test": 0.8},
    seeds=1,
    methods="naive pooled ips snips dr res-ips res-dr",
)


def promises(device: torch.device) -> Iterator[Row]:
    for claim, rate in rates(1000).items():
        yield claim, f"{rate:.1%}", f"1,000 simulations of {USERS} users and {ITEMS} items"


def rates(simulations: int) -> dict[str, float]:
    rng, found = np.random.default_rng(0), defaultdict(list)
    plain, confounded = World(confounding=0), World(confounding=2)
    everything = plain.scored(plain.data.random)
    truths = {m.name: m.measure(everything, no_resampling(WORLD_USERS)).value for m in METRICS}
    for _ in range(simulations):
        data = plain.draw(rng)
        for name, truth, estimate in _estimates(data, truths):
            found[f"The 95% interval of {name} covers"].append(estimate.low < truth < estimate.high)
        found["A gain is called where only the level differs"].append(_verdict(data, rng) == "gain")
        for name, drawn in ("without", data), ("with strong", confounded.draw(rng)):
            test = PropensityTest.of(drawn.log, drawn.log.extras["propensity"], drawn.random)
            found[f"The propensity test fires {name} confounding"].append(test.fails)
    return {claim: float(np.mean(outcomes)) for claim, outcomes in found.items()}


class World:
    def __init__(self, confounding: float) -> None:
        size = {"users": WORLD_USERS, "items": ITEMS, "random_rows": WORLD_USERS * ITEMS}
        self.data = simulate(
            Simulation(**size, density=0.2, confounding=confounding, propensities=True)
        )
        self._logged_users = _numbers(self.data.log.users)

    def draw(self, rng: np.random.Generator) -> Observations:
        users = rng.choice(WORLD_USERS, USERS, replace=False)
        items = rng.random((USERS, ITEMS)).argsort()[:, :RANDOM_PER_USER]
        log = self.data.log[np.isin(self._logged_users, users, kind="table")]
        random = self.data.random[(users[:, None] * ITEMS + items).ravel()]
        return Observations(
            *(Interactions.from_frame(_plain(r), r.positive) for r in (log, random))
        )

    @staticmethod
    def scored(rows: Interactions) -> Scored:
        """By a fixed model that is too hopeful, so that it does better on logged rows."""
        _, users = np.unique(_numbers(rows.users), return_inverse=True)
        return Scored(users, users.max() + 1, rows.targets, expit(logit(rows.extras["truth"]) + 1))


def _estimates(data: Observations, truths: dict[str, float]) -> Iterator[tuple]:
    draws, random = resample(USERS), World.scored(data.random)
    for metric in METRICS:
        yield metric.title, truths[metric.name], metric.measure(random, draws).estimate()
    users = np.searchsorted(np.unique(_numbers(data.random.users)), _numbers(data.log.users))
    logged = IpsRisk(users, _numbers(data.log.items), (USERS, ITEMS), data.log.extras["propensity"])
    risks = logged.risks(log_losses(data.log.targets, World.scored(data.log).scores), draws)
    for name in ("ips", "snips", "dr"):
        yield f"the {name.upper()} risk", truths["log_loss"], risks[name].estimate()


def _verdict(data: Observations, rng: np.random.Generator) -> str:
    """Among models that are equally good and too hopeful. All but the baselines are calibrated."""
    parts = split(data, EQUALS.split, seed=0)
    frame = pd.concat(
        rows.to_frame().assign(
            part=part, target=rows.targets, key=rows.pair_keys(), unit=rows.users
        )
        for part, rows in (("validation", parts.training.validation), ("test", parts.test))
    ).reset_index()
    known = frame["part"] == "validation"
    for candidate in EQUALS.candidates:
        logits = logit(frame["truth"]) + rng.normal(1, 0.5, len(frame))
        slope, intercept = platt(logits[known].to_numpy(), parts.training.validation.targets, True)
        variant = "recalibrated" if candidate.method.is_baseline else "score"
        frame[score_column(candidate.label)] = expit(logits)
        frame[score_column(candidate.label, variant)] = expit(slope * logits + intercept)
    return compare(EQUALS, frame.assign(seed=0, also_logged=False), parts).verdict.outcome


def _plain(rows: Interactions) -> pd.DataFrame:
    """Without the ids of the rest of the world."""
    return rows.to_frame().astype({"user": str, "item": str})


def _numbers(ids: pd.Categorical) -> np.ndarray:
    return ids.categories.to_numpy(int)[ids.codes]
