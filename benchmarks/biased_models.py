"""Models of a biased table and a small random sample, judged on the rest of the population.

Each draw sets half of the population aside to test. The table and the random sample both come from
the other half, so they share some cases.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import unskew
from benchmarks.measure import Heading, Row
from unskew.stats.calibration import intercept_for, logits_of
from unskew.stats.metrics import log_losses

_METHODS = "naive", "pooled", "ips", "corrected", "auto"
_DRAWS = 6
_SHIFTED = "`naive` with an intercept shift"
_ALONE = "Tuned on the random rows alone"
_SCHOOL_COLUMNS = ["stype", "meals", "ell", "mobility", "avg.ed", "full", "emer", "enroll"]

_Joins = Callable[[pd.DataFrame, np.random.Generator], np.ndarray]
"""Marks the cases that are in the table."""


def schools(device: torch.device) -> Iterator[Row]:
    """California's schools volunteer by their score (`api00`), which is the label."""
    population = _read("api-schools/apipop.csv.gz")
    if population is None:
        yield "Schools", "Skipped", "It needs api-schools in UNSKEW_DATA_MIRROR."
        return
    population = population[_SCHOOL_COLUMNS].assign(label=population["api00"])

    def by_score(strength: float) -> _Joins:
        def joins(rows: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
            standardised = (rows["label"] - rows["label"].mean()) / rows["label"].std()
            return rng.random(len(rows)) < expit(strength * standardised.to_numpy() - 0.5)

        return joins

    yield from _table(
        {
            "No selection, 100 random": _compare(population, by_score(0), 100),
            "By score, 100 random": _compare(population, by_score(2), 100),
            "By score, 500 random": _compare(population, by_score(2), 500),
        }
    )


def web_panel(device: torch.device) -> Iterator[Row]:
    """Michigan's adults with internet at home stand for a web panel. The label is poor health."""
    population = _read("brfss/mibrfss.csv")
    if population is None:
        yield "Web panel", "Skipped", "It needs brfss in UNSKEW_DATA_MIRROR."
        return
    is_online = population["INETHOME"] == 1
    columns = ["AGECAT", "GENDER", "EDCAT", "INCOMC3", "RACECAT", "BMI", "SMOKE100", "PHYSACT"]
    population = population[columns].assign(label=(population["GENHLTH"] >= 4).astype(int))

    def joins(rows: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        return is_online[rows.index]

    yield from _table({f"{size} random": _compare(population, joins, size) for size in (100, 500)})


def _read(name: str) -> pd.DataFrame | None:
    path = Path(os.environ.get("UNSKEW_DATA_MIRROR", ""), name)
    if not path.exists():
        return None
    return pd.read_csv(path)


def _table(cells_by_column: dict[str, dict[str, str]]) -> Iterator[Row]:
    yield Heading("Method", *cells_by_column)
    yield from pd.DataFrame(cells_by_column).itertuples(name=None)


def _compare(population: pd.DataFrame, joins: _Joins, size: int) -> dict[str, str]:
    """By method: its error, the standard error of its difference from `naive`, and its bias."""
    logging.getLogger("unskew").setLevel(logging.ERROR)
    population = population.assign(id=population.index)
    binary = population["label"].nunique() == 2

    errors = defaultdict(list)
    biases = defaultdict(list)
    for seed in range(_DRAWS):
        rng = np.random.default_rng([seed, size])
        is_test = rng.random(len(population)) < 0.5
        rest = population[~is_test]
        test = population[is_test]
        table = rest[joins(rest, rng)]
        sample = rest.sample(size, random_state=rng)
        labels = test["label"].to_numpy()
        for name, scores in _scores(table, sample, test, binary, seed).items():
            biases[name].append(np.mean(scores - labels))
            if binary:
                errors[name].append(log_losses(labels, scores).mean())
            else:
                errors[name].append(np.sqrt(np.mean((scores - labels) ** 2)))

    digits = 4 if binary else 1
    cells = {}
    for name, figures in errors.items():
        cell = f"{np.mean(figures):.{digits}f}"
        if name != "`naive`":
            change = np.subtract(figures, errors["`naive`"])
            cell += f" ± {change.std(ddof=1) / np.sqrt(_DRAWS):.{digits}f}"
        cells[name] = f"{cell} ({np.mean(biases[name]):+.{min(digits, 3)}f})"
    return cells


def _scores(
    table: pd.DataFrame, sample: pd.DataFrame, test: pd.DataFrame, binary: bool, seed: int
) -> dict[str, np.ndarray]:
    models = {
        method: unskew.fit(table, label="label", id="id", random=sample, method=method, seed=seed)
        for method in _METHODS
    }
    scores = {
        f"`{name}`": model.predict(test)["score"].to_numpy() for name, model in models.items()
    }
    of_sample = models["naive"].predict(sample)["score"].to_numpy()
    mean = sample["label"].mean()
    if binary:
        shift = intercept_for(mean, logits_of(of_sample))
        scores[_SHIFTED] = expit(logits_of(scores["`naive`"]) + shift)
    else:
        scores[_SHIFTED] = scores["`naive`"] + mean - of_sample.mean()
    scores[_ALONE] = _tuned_on(sample, test, binary)
    return scores


def _tuned_on(sample: pd.DataFrame, test: pd.DataFrame, binary: bool) -> np.ndarray:
    """Score by the best of some linear models and forests, by 5-fold cross-validation."""
    features = pd.get_dummies(pd.concat([sample, test]).drop(columns=["id", "label"]), dtype=float)
    linear = [Ridge(penalty) for penalty in (0.1, 1, 10, 100)]
    forest = RandomForestRegressor
    scoring = "neg_mean_squared_error"
    if binary:
        linear = [LogisticRegression(C=1 / penalty) for penalty in (0.1, 1, 10, 100)]
        forest = RandomForestClassifier
        scoring = "neg_log_loss"
    forests = [forest(100, min_samples_leaf=n, max_features=0.5, random_state=0) for n in (3, 15)]
    steps = [("fill", SimpleImputer()), ("scale", StandardScaler()), ("model", linear[0])]
    search = GridSearchCV(Pipeline(steps), {"model": [*linear, *forests]}, scoring=scoring)
    search.fit(features[: len(sample)], sample["label"])
    if binary:
        return search.predict_proba(features[len(sample) :])[:, 1]
    return search.predict(features[len(sample) :])


BENCHMARKS = {"biased-schools": schools, "biased-web-panel": web_panel}
