"""`estimate` for a population: its coverage, its agreement with R, and its cost.

The real tables come from the mirror's folders `api-schools`, `polish-vacancies` and `brfss`.
"""

import io
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

import unskew
from benchmarks.measure import Row, alone
from benchmarks.population_designs import DESIGNS, MEAN
from unskew.io.published import quietly
from unskew.ops.workspace import find_workspace

_RUNS = 400
_SCHOOL_COLUMNS = ["stype", "meals", "ell", "col.grad", "full"]
_VOLUNTEERING = 0.15


def _estimate(table: pd.DataFrame | Path, **keywords: object) -> unskew.Regression:
    with quietly():
        return unskew.estimate(table, **keywords)


def _mirrored(name: str) -> Path:
    return Path(os.environ.get("UNSKEW_DATA_MIRROR") or find_workspace() / "data" / "01_raw") / name


def _width(estimate: unskew.Estimate) -> float:
    return estimate.high - estimate.low


def designs(device: object) -> Iterator[Row]:
    """Coverage and bias of the mean and of every term, and how often hidden bias is found."""
    for title, simulate in DESIGNS.items():
        rows = []
        alarms = []
        for seed in range(_RUNS):
            case = simulate(np.random.default_rng(seed))
            found = _estimate(case.table, **case.keywords, seed=seed)
            estimates = {MEAN: found.population.mean.best} | found.terms
            for name, truth in case.truth.items():
                estimate = estimates[name]
                is_covered = estimate.low <= truth <= estimate.high
                rows.append((name, is_covered, estimate.value - truth, estimate.standard_error))
            if found.population.hidden_p is not None:
                alarms.append(found.population.has_hidden_bias)

        means = pd.DataFrame(rows, columns=["term", "covers", "error", "se"]).groupby("term").mean()
        coverage = f"{means['covers'].min():.1%} to {means['covers'].max():.1%}"
        detail = f"Bias {(means['error'] / means['se']).abs().max():.2f} standard errors."
        if alarms:
            detail += f" Hidden bias is found in {np.mean(alarms):.1%}."
        yield title, coverage, detail


def schools(device: object) -> Iterator[Row]:
    """Schools volunteer by their score, and 100 are drawn at random."""
    everyone = pd.read_csv(_mirrored("api-schools/apipop.csv.gz"), dtype={"cds": str})
    everyone = everyone[["cds", "api00", *_SCHOOL_COLUMNS]].dropna()
    score = _standardised(everyone["api00"])
    noise = np.random.default_rng(0).normal(size=(len(everyone), 5))
    blind = everyone[["cds", "api00"]].assign(**dict(zip("abcde", noise.T, strict=True)))

    yield _volunteers("By the columns alone", everyone, -_standardised(everyone["meals"]))
    for strength in 0.5, 1, 2, 3:
        yield _volunteers(f"By the score, {strength:g} log odds an SD", everyone, strength * score)
    yield _volunteers("By the score, with columns of noise", blind, score)


def _standardised(column: pd.Series) -> np.ndarray:
    return ((column - column.mean()) / column.std()).to_numpy()


def _volunteers(title: str, everyone: pd.DataFrame, logits: np.ndarray) -> Row:
    base = brentq(lambda shift: expit(logits + shift).mean() - _VOLUNTEERING, -20, 20)
    truth = everyone["api00"].mean()
    frame = everyone.drop(columns="api00")
    runs = []
    for seed in range(_RUNS):
        rng = np.random.default_rng(seed)
        table = everyone[rng.random(len(everyone)) < expit(logits + base)]
        random = everyone.sample(100, random_state=rng)
        found = _estimate(table, formula="api00 ~ 1", population=frame, random=random, id="cds")
        mean = found.population.mean
        runs.append(
            {
                "covers": mean.corrected.low <= truth <= mean.corrected.high,
                "width": _width(mean.corrected) / _width(mean.random),
                "plain": mean.plain.value - truth,
                "weighted": mean.weighted.value - truth,
                "alarm": found.population.has_hidden_bias,
            }
        )
    means = pd.DataFrame(runs).mean()
    result = f"{means['covers']:.1%} covered, {means['width']:.2f} times as wide"
    detail = (
        f"Bias {means['plain']:+.0f} points, and {means['weighted']:+.0f} after weighting. "
        f"Hidden bias is found in {means['alarm']:.1%}."
    )
    return title, result, detail


def real_tables(device: object) -> Iterator[Row]:
    found = _estimate(
        _mirrored("polish-vacancies/admin.csv"),
        formula="single_shift ~ 1",
        population=_mirrored("polish-vacancies/jvs.csv"),
        weight="weight",
        id="id",
    )
    mean = found.population.mean
    result = f"{mean.weighted.value:.4f}, standard error {mean.weighted.standard_error:.4f}"
    yield "Polish job offers, single shifts", result, f"The table alone has {mean.plain.value:.4f}."

    adults = pd.read_csv(_mirrored("brfss/mibrfss.csv"))
    columns = ["AGECAT", "GENDER", "EDCAT"]
    outcomes = {
        "fair or poor health": "GENHLTH >= 4",
        "physically active": "PHYSACT == 1",
        "high blood pressure": "HIGHBP == 1",
        "smoked 100 cigarettes": "SMOKE100 == 1",
    }
    for title, rule in outcomes.items():
        everyone = adults[columns].assign(y=adults.eval(rule))
        online = everyone[adults["INETHOME"] == 1]
        found = _estimate(online, formula="y ~ 1", population=adults[columns], categories=columns)
        mean = found.population.mean
        truth = everyone["y"].mean()
        left = (mean.weighted.value - truth) / (mean.plain.value - truth)
        detail = f"Everyone {truth:.3f}, internet users {mean.plain.value:.3f}"
        yield f"BRFSS, {title}", f"{mean.weighted.quoted()}: {left:.0%} of the bias is left", detail


_SURVEY = """
suppressMessages(library(survey))
schools <- read.csv('{schools}')
everyone <- read.csv('{everyone}')
design <- svydesign(~1, strata = ~stype, weights = ~pw, data = schools)
districts <- svydesign(~dnum, strata = ~stype, weights = ~pw, data = schools, nest = TRUE)
raked <- function(terms)
  calibrate(design, terms, colSums(model.matrix(terms, everyone)), calfun = 'raking')
fits <- list(
  svyglm(api00 ~ ell + meals + mobility, design),
  svyglm(I(sch.wide == 'Yes') ~ ell + meals, districts, family = quasibinomial()),
  svymean(~api00, raked(~stype + awards)),
  svymean(~api00, raked(~stype + api99)))
rows <- Map(function(fit, at) data.frame(at, value = coef(fit), se = c(SE(fit))), fits, 0:3)
write.csv(do.call(rbind, rows))
"""


def beside_survey(device: object) -> Iterator[Row]:
    if not shutil.which("Rscript"):
        yield "Errors beside survey", "Skipped", "It needs Rscript, with survey."
        return
    table = _mirrored("api-schools/apistrat.csv")
    everyone = _mirrored("api-schools/apipop.csv.gz")
    script = _SURVEY.format(schools=table, everyone=everyone)
    printed = subprocess.check_output(["Rscript", "-"], input=script, text=True)
    theirs = pd.read_csv(io.StringIO(printed))

    raked = {"formula": "api00 ~ 1", "population": everyone, "id": "cds"}
    calls = {
        "Strata": {"formula": "api00 ~ ell + meals + mobility"},
        "Strata and districts, logistic": {"formula": "sch.wide ~ ell + meals", "group": "dnum"},
        "Raked on type and awards": raked | {"adjust": "stype,awards"},
        "Raked on type and last year's score": raked | {"adjust": "stype,api99"},
    }
    for at, (title, keywords) in enumerate(calls.items()):
        ours = _estimate(table, weight="pw", strata="stype", **keywords).table
        reference = theirs[theirs["at"] == at]
        ratios = ours["standard_error"].to_numpy() / reference["se"].to_numpy()
        gap = np.abs(ours["value"].to_numpy() / reference["value"].to_numpy() - 1).max()
        worst = ratios[np.abs(ratios - 1).argmax()]
        yield title, f"Errors {worst:.4f} times survey's", f"Estimates within {gap:.0e}, relatively"


def _people(n_rows: int, tilt: float, seed: int) -> pd.DataFrame:
    """Five numbers and five categories of 2 to 50 levels."""
    rng = np.random.default_rng(seed)
    columns = {f"x{at}": rng.normal(tilt, 1, n_rows).round(3) for at in range(5)}
    for n_levels in 2, 4, 6, 10, 50:
        shares = np.exp(tilt * np.linspace(-1, 1, n_levels))
        codes = rng.choice(n_levels, n_rows, p=shares / shares.sum())
        columns[f"c{n_levels}"] = np.char.add("level", codes.astype(str))
    return pd.DataFrame(columns).assign(y=rng.logistic(size=n_rows) < columns["x0"])


def _timed(folder: Path) -> float:
    started = time.process_time()
    _estimate(folder / "table.csv", formula="y ~ x0 + c4", population=folder / "population.csv")
    return time.process_time() - started


def million_rows(device: object) -> Iterator[Row]:
    """A logistic regression, from CSV files."""
    seconds = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _people(100_000, 0, 0).drop(columns="y").to_csv(folder / "population.csv", index=False)
        for n_rows in 250_000, 1_000_000:
            _people(n_rows, 0.25, 1).to_csv(folder / "table.csv", index=False)
            seconds[n_rows], peak = alone(_timed, folder)
    ratio = seconds[1_000_000] / seconds[250_000]
    detail = f"{seconds[1_000_000]:.0f} CPU seconds, {ratio:.1f} times a quarter's"
    yield "A million rows against 100,000", f"{peak:.2f} GB", detail


BENCHMARKS = {
    "population-designs": designs,
    "population-schools": schools,
    "population-real": real_tables,
    "population-survey": beside_survey,
    "population-scale": million_rows,
}
