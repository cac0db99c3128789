"""Simulated biased tables, each with the call of `estimate` that serves it and its true values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy.special import expit

MEAN = "mean"
_N_PEOPLE = 20_000


class Case(NamedTuple):
    table: pd.DataFrame
    keywords: dict[str, Any]
    truth: dict[str, float]
    """By term, or under `MEAN`."""


def people(rng: np.random.Generator, curved: bool = False) -> pd.DataFrame:
    """`u` is the part of the outcome that no column records."""
    age = rng.normal(size=_N_PEOPLE).round(3)
    region = rng.choice(["east", "north", "west"], _N_PEOPLE, p=[0.5, 0.3, 0.2])
    sex = rng.integers(0, 2, _N_PEOPLE)
    u = rng.normal(size=_N_PEOPLE)
    y = age + (region == "west") + 0.5 * sex + u + curved * 0.5 * age**2
    columns = {"age": age, "region": region, "sex": sex, "u": u, "y": y, "ill": y > 1.5}
    return pd.DataFrame({"id": [f"p{number}" for number in range(_N_PEOPLE)]} | columns)


def volunteers(
    rng: np.random.Generator, everyone: pd.DataFrame, hidden: float = 0, base: float = -3.3
) -> np.ndarray:
    logit = base + 0.6 * everyone["age"] + 0.7 * (everyone["region"] == "west")
    return (rng.random(len(everyone)) < expit(logit + hidden * everyone["u"])).to_numpy()


def _frame(everyone: pd.DataFrame) -> pd.DataFrame:
    return everyone[["id", "age", "region", "sex"]]


def _case(
    everyone: pd.DataFrame, rows: np.ndarray, formula: str = "y ~ 1", **keywords: Any
) -> Case:
    outcome, terms = formula.split(" ~ ")
    truth = {MEAN: everyone[outcome].mean()}
    if terms != "1":
        fit = smf.logit if outcome == "ill" else smf.ols
        numbers = everyone.astype({outcome: float})
        truth |= fit(formula, numbers).fit(disp=False).params.to_dict()
    keywords = {"formula": formula, "population": _frame(everyone), "id": "id"} | keywords
    return Case(everyone.loc[rows].drop(columns="u"), keywords, truth)


def frame(rng: np.random.Generator) -> Case:
    everyone = people(rng)
    return _case(everyone, volunteers(rng, everyone), "y ~ sex + age")


def small_table(rng: np.random.Generator) -> Case:
    everyone = people(rng)
    return _case(everyone, volunteers(rng, everyone, base=-5.2))


def reference_sample(rng: np.random.Generator) -> Case:
    """Thirty clusters in three strata. The clusters differ in age."""
    everyone = people(rng)
    everyone["psu"] = (everyone["age"] + 3 * rng.normal(size=_N_PEOPLE)).rank() // 400
    parts = []
    for _, stratum in everyone.groupby("region"):
        for draw, psu in enumerate(rng.integers(0, 50, 10)):
            cluster = stratum[stratum["psu"] == psu]
            part = cluster.sample(30, random_state=rng)
            parts.append(part.assign(psu=draw, w=len(cluster) / 30 * 5))
    sample = pd.concat(parts)[["age", "region", "sex", "psu", "w"]]
    design = {"weight": "w", "strata": "stratum", "group": "psu"}
    everyone = everyone.drop(columns="psu")
    population = sample.assign(stratum=sample["region"])
    return _case(everyone, volunteers(rng, everyone), "ill ~ sex", population=population, **design)


def cells(rng: np.random.Generator) -> Case:
    everyone = people(rng)
    everyone["age"] = everyone["age"].round().clip(-1, 1)
    counts = everyone.groupby(["age", "region", "sex"]).size().reset_index(name="n")
    return _case(everyone, volunteers(rng, everyone), "ill ~ 1", population=counts, weight="n")


def curved_outcome(rng: np.random.Generator) -> Case:
    """The outcome model is wrong."""
    everyone = people(rng, curved=True)
    return _case(everyone, volunteers(rng, everyone), "y ~ sex")


def curved_selection(rng: np.random.Generator) -> Case:
    """Main effects are wrong for both models."""
    everyone = people(rng, curved=True)
    chance = expit(-2.5 + 0.4 * everyone["age"] - 0.25 * np.minimum(everyone["age"] ** 2, 9))
    return _case(everyone, (rng.random(_N_PEOPLE) < chance).to_numpy())


def gaps(rng: np.random.Generator) -> Case:
    """The table lacks 30% of its ages, by the outcome, and 20% of its regions."""
    everyone = people(rng)
    case = _case(everyone, volunteers(rng, everyone), "y ~ age", draws=10)
    table = case.table
    table["age"] = table["age"].mask(rng.random(len(table)) < expit(table["y"] / 2 - 1.5))
    table["region"] = table["region"].mask(rng.random(len(table)) < 0.2)
    return case


def unshared_input(rng: np.random.Generator) -> Case:
    """The formula has a column that the frame lacks."""
    everyone = people(rng)
    population = _frame(everyone).drop(columns="sex")
    return _case(everyone, volunteers(rng, everyone), "y ~ sex + age", population=population)


def _with_random(rng: np.random.Generator, formula: str, hidden: float, **keywords: Any) -> Case:
    everyone = people(rng)
    random = everyone.sample(150, random_state=rng).drop(columns="u")
    return _case(everyone, volunteers(rng, everyone, hidden), formula, random=random, **keywords)


def hidden_linear(rng: np.random.Generator) -> Case:
    return _with_random(rng, "y ~ sex + region", hidden=0.8)


def hidden_logistic(rng: np.random.Generator) -> Case:
    return _with_random(rng, "ill ~ sex", hidden=0.8)


def nothing_hidden(rng: np.random.Generator) -> Case:
    return _with_random(rng, "y ~ sex + region", hidden=0)


def no_population(rng: np.random.Generator) -> Case:
    return _with_random(rng, "y ~ 1", hidden=0, population=None)


def follow_up(rng: np.random.Generator) -> Case:
    """Half respond, and 150 of the others are followed up."""
    everyone = people(rng)
    responds = volunteers(rng, everyone, hidden=0.8, base=0)
    random = everyone[~responds].sample(150, random_state=rng).drop(columns="u")
    return _case(everyone, responds, "y ~ sex", random=random)


DESIGNS: dict[str, Callable[[np.random.Generator], Case]] = {
    "A frame": frame,
    "A table of some 160 rows": small_table,
    "A reference sample of 30 clusters, logistic": reference_sample,
    "Cells, a share": cells,
    "A curve in the outcome": curved_outcome,
    "A curve in the outcome and in selection": curved_selection,
    "Gaps in the table": gaps,
    "An input that the frame lacks": unshared_input,
    "Hidden bias, linear": hidden_linear,
    "Hidden bias, logistic": hidden_logistic,
    "Hidden bias, a follow-up": follow_up,
    "No hidden bias": nothing_hidden,
    "No hidden bias, and no population": no_population,
}
