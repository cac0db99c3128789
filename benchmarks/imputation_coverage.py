"""Whether the intervals of `estimate` cover the truth, in simulated tables with gaps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

import unskew
from benchmarks import study_designs as designs
from benchmarks.measure import Heading, Row
from unskew.io.published import quietly

_ROWS, _DRAWS = 500, 10
_SITES = {"a": 0.0, "b": 0.5, "c": -0.5}
_TERMS = {"x": 0.6, "z": -0.4, "x:z": 0.5, "C(site)[T.b]": 0.5, "C(site)[T.c]": -0.5}


@dataclass(frozen=True)
class Scenario:
    simulate: Callable[[Generator], pd.DataFrame]
    formula: str
    truth: dict[str, float]
    options: dict[str, object] = field(default_factory=dict)
    repeats: int = 200


def cohort(random: Generator, family: str, rows: int = _ROWS) -> pd.DataFrame:
    """Correlated columns, and an outcome with an interaction and a category."""
    z, site = random.normal(size=rows), random.choice(list(_SITES), rows, p=(0.4, 0.3, 0.3))
    level = pd.Series(site).map(_SITES).to_numpy()
    x = 0.4 * z + 0.5 * level + 0.9 * random.normal(size=rows)
    eta = 0.6 * x - 0.4 * z + 0.5 * x * z + level
    table = pd.DataFrame({"x": x, "z": z, "site": site})
    if family == "cox":
        time, end = random.exponential(np.exp(-eta)), random.exponential(2, rows)
        return table.assign(time=np.minimum(time, end), y=time < end)
    if family == "poisson":
        return table.assign(y=random.poisson(np.exp(eta / 2)))
    if family == "logistic":
        return table.assign(y=random.random(rows) < expit(eta))
    return table.assign(y=eta + random.normal(size=rows))


def with_gaps_at_random(table: pd.DataFrame, random: Generator) -> pd.DataFrame:
    """x loses 40% of its values, by the outcome and z. The category loses 30%, by the outcome."""
    y = 3.4 * table["y"].rank(pct=True) - 1.7
    x_lost = random.random(len(table)) < expit(-0.45 + 0.8 * y + 0.4 * table["z"])
    site_lost = random.random(len(table)) < expit(-0.9 + 0.5 * y)
    return table.assign(x=table["x"].mask(x_lost), site=table["site"].mask(site_lost))


def outcome_not_at_random(random: Generator) -> pd.DataFrame:
    """A trial that loses 25% of one arm and 55% of the other. Those rows have y 1 higher."""
    treated, x = random.integers(2, size=_ROWS), random.normal(size=_ROWS)
    lost = random.random(_ROWS) < 0.25 + 0.3 * treated
    y = 0.5 * treated + 0.6 * x + lost + random.normal(size=_ROWS)
    return pd.DataFrame({"y": np.where(lost, np.nan, y), "treated": treated, "x": x})


def two_not_at_random(random: Generator, rows: int = _ROWS, hide: bool = True) -> pd.DataFrame:
    """Given the other columns, the missing x lie 1 above the observed ones and the y 0.8 below."""
    z = random.normal(size=rows)
    lost = random.random((rows, 2)) < np.c_[expit(-0.5 + z), np.full(rows, 0.35)]
    covariance = np.linalg.inv([[1, -0.4], [-0.4, 1]])  # each has variance 1, given the other
    means = (lost * [1, -0.8] + 0.3 * z[:, None]) @ covariance
    values = means + random.multivariate_normal([0, 0], covariance, rows)
    return pd.DataFrame(np.where(lost & hide, np.nan, values), columns=["x", "y"]).assign(z=z)


def _at_random(family: str, repeats: int) -> Scenario:
    def simulate(random: Generator) -> pd.DataFrame:
        return with_gaps_at_random(cohort(random, family), random)

    formula = f"{'Surv(time, y)' if family == 'cox' else 'y'} ~ x * z + C(site)"
    truth = {name: value / (2 if family == "poisson" else 1) for name, value in _TERMS.items()}
    return Scenario(simulate, formula, truth, {"family": family}, repeats)


def _after_dropout(kind: str, options: dict[str, object]) -> Scenario:
    whole = designs.departure(np.random.default_rng(0), kind, 500_000, hide=False)
    means = whole[whole["visit"] == 3].groupby("arm")["y"].mean()
    return Scenario(
        partial(designs.departure, kind=kind),
        "y ~ arm * C(visit)",
        {"1 - 0 at visit=3": means[1] - means[0]},
        {"group": "person", "effect": "arm", **options},
    )


def _risk_difference() -> Scenario:
    whole = designs.risks(np.random.default_rng(0), 2_000_000, hide=False)
    risks = whole.groupby("arm")["y"].mean()
    truth = {"1 - 0": risks[1] - risks[0], "arm": 0.8}
    return Scenario(designs.risks, "y ~ arm + x", truth, {"effect": "arm"})


def _designs() -> dict[str, Scenario]:
    visits = "y ~ arm * visit", {"visit": 0, "arm:visit": 0.5}, {"group": "person"}
    clinics = "y ~ treated + x", {"treated": 0.5, "x": 0.6}, {"group": "clinic"}
    counts = "y ~ x + z + offset(log(years))", {"x": 0.5, "z": -0.3}, {"family": "poisson"}
    weights = "y ~ x", {"Intercept": 0, "x": 0.7}, {"weight": "weight"}
    return {
        "Visits, random slopes": Scenario(partial(designs.dropout, errors="slopes"), *visits),
        "Visits, AR(1) errors": Scenario(partial(designs.dropout, errors="ar1"), *visits),
        "Visits, logistic": Scenario(
            designs.binary_dropout, visits[0], {"visit": 0, "arm:visit": 0.3}, visits[2]
        ),
        "Visits, Poisson": Scenario(
            designs.count_dropout,
            visits[0],
            {"visit": 0, "arm:visit": 0.2},
            {"group": "person", "family": "poisson"},
        ),
        "10 clusters": Scenario(partial(designs.clusters, n_clusters=10), *clinics),
        "30 clusters": Scenario(partial(designs.clusters, n_clusters=30), *clinics),
        "Poisson, gaps in the count": Scenario(
            partial(designs.rates, is_overdispersed=False), *counts
        ),
        "Poisson, overdispersed": Scenario(partial(designs.rates, is_overdispersed=True), *counts),
        "Weights, gaps in the outcome": Scenario(partial(designs.survey, lost="y"), *weights),
        "Weights, gaps in the input": Scenario(partial(designs.survey, lost="x"), *weights),
        "Below a limit, the outcome": Scenario(
            partial(designs.assay, role="outcome"), "level ~ z", {"Intercept": 11.572, "z": 1.8}
        ),
        "Below a limit, an input": Scenario(
            partial(designs.assay, role="input"), "y ~ level + z", {"level": 0.1, "z": -0.4}
        ),
        "Below a limit, a logged input": Scenario(
            partial(designs.assay, role="log"),
            "y ~ log(level) + z",
            {"log(level)": 1, "z": -0.4},
            repeats=100,
        ),
        "A derived input": Scenario(
            designs.body_mass,
            "y ~ bmi",
            {"bmi": 0.2},
            {"derive": "bmi=weight/height^2"},
            repeats=100,
        ),
        "An ordered input": Scenario(
            designs.stages, "y ~ stage + z", {"stage[T.c]": 0.8, "stage[T.e]": 1.6, "z": 0.5}
        ),
    }


@cache
def scenarios() -> dict[str, Scenario]:
    whole = two_not_at_random(np.random.default_rng(0), 1_000_000, hide=False)
    fit = np.linalg.lstsq(np.c_[np.ones(len(whole)), whole[["x", "z"]]], whole["y"])[0]
    one = outcome_not_at_random, "y ~ treated + x", {"Intercept": 0.25, "treated": 0.8, "x": 0.6}
    two = two_not_at_random, "y ~ x + z", dict(zip(("Intercept", "x", "z"), fit, strict=True))
    return {
        "At random, linear": _at_random("linear", 100),
        "At random, logistic": _at_random("logistic", 100),
        "At random, Poisson": _at_random("poisson", 100),
        "At random, Cox": _at_random("cox", 200),
        **_designs(),
        "A risk difference": _risk_difference(),
        "After dropout, true shift": _after_dropout("shift", {"shift": {"y[arm=1]": 1}}),
        "After dropout, jump to reference": _after_dropout("jump", {"reference": "arm=0"}),
        "Heckman's selection": Scenario(designs.selection, "y ~ x", {"x": 1}, {"selection": "z"}),
        "Outcome not at random, true shift": Scenario(*one, {"shift": {"y": 1}}),
        "Outcome not at random, shift 0": Scenario(*one, repeats=100),
        "Two columns not at random, true shifts": Scenario(
            *two, {"shift": {"x": 1, "y": -0.8}}, 100
        ),
        "Two columns not at random, shifts 0": Scenario(*two, repeats=100),
    }


def study(scenario: Scenario, repeats: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The pooled and the complete-case results: a row for each term of each simulated table."""
    pooled, complete = [], []
    for seed in range(repeats):
        table = scenario.simulate(np.random.default_rng([seed, 2]))
        with quietly():
            found = unskew.estimate(
                table, formula=scenario.formula, draws=_DRAWS, seed=seed, **scenario.options
            )
        estimates = found.terms | (found.effects.differences if found.effects else {})
        pooled += [{"term": name} | term.interval() for name, term in estimates.items()]
        complete += [{"term": n} | term.interval() for n, term in found.complete_cases.items()]
    return pd.DataFrame(pooled), pd.DataFrame(complete)


def covered(results: pd.DataFrame, truth: dict[str, float]) -> pd.Series:
    """By term, the share of intervals that hold the truth."""
    results = results[results["term"].isin(truth)]
    inside = results["term"].map(truth).between(results["low"], results["high"])
    return inside.groupby(results["term"]).mean()


def judged(results: pd.DataFrame, truth: dict[str, float]) -> tuple[str, str]:
    """The terms' range of coverage, and the worst bias over the spread of the estimates."""
    shares = covered(results, truth)
    if shares.empty:
        return "–", "–"
    values = results.groupby("term")["value"]
    bias = ((values.mean() - pd.Series(truth)) / values.std()).abs()
    ends = dict.fromkeys(f"{share:.1%}" for share in (shares.min(), shares.max()))
    return " to ".join(ends), f"{bias.max():.2f}"


def coverage(device: object) -> Iterator[Row]:
    yield Heading("Design", "Tables", "Coverage", "Bias", "Of complete cases", "Their bias")
    for name, scenario in scenarios().items():
        pooled, complete = study(scenario, scenario.repeats)
        truth = scenario.truth
        yield name, str(scenario.repeats), *judged(pooled, truth), *judged(complete, truth)
