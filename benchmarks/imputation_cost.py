"""Multiple imputation beside R's `mice`, and its memory on a large table.

The comparison needs NHANES, and `Rscript` on the path with the package `mice`.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy.special import expit

import unskew
from benchmarks.imputation_coverage import judged
from benchmarks.measure import Heading, Row
from unskew.io.download import fetch
from unskew.io.published import quietly
from unskew.ops.workspace import find_workspace
from unskew.tables.readers.nhanes import NHANES

_FORMULA = "systolic_bp ~ age + female + waist + total_cholesterol"
_HELPERS = ["bmi", "diastolic_bp", "hdl"]
_SAMPLES, _SAMPLE_ROWS, _SAMPLE_DRAWS = 200, 600, 5
_TIMED_DRAWS = 2
_POOLED = """
pooled <- function(fits) {
  terms <- pool(fits)
  own <- summary(terms, conf.int = TRUE)
  data.frame(
    term = sub("[(](.*)[)]", "\\\\1", own$term), value = own$estimate, low = own$`2.5 %`,
    high = own$`97.5 %`, df = own$df, missing_information = terms$pooled$fmi)
}
"""


def beside_mice(device: object) -> Iterator[Row]:
    """Speed and pooling."""
    return _with_nhanes(_speed, _pooling)


def coverage_beside_mice(device: object) -> Iterator[Row]:
    return _with_nhanes(_coverage)


def _with_nhanes(*studies: Callable[[Path, Path], Iterator[Row]]) -> Iterator[Row]:
    if not shutil.which("Rscript"):
        yield "Multiple imputation beside mice", "Skipped", "It needs Rscript, with mice."
        return
    file = fetch(NHANES, find_workspace() / "data" / "01_raw") / NHANES.files[0]
    with tempfile.TemporaryDirectory() as name:
        for study in studies:
            yield from study(file, Path(name))


def _speed(file: Path, folder: Path) -> Iterator[Row]:
    """Our whole command, against the call of `mice` alone. By default it runs half our iterations.

    Its chains run one after another at the same cost, so a few of them are timed.
    """
    options = "--id", "seqn", "--skip", "none", "--draws", 20  # mice imputes skipped questions too
    ours, _ = _unskew("impute", file, *options, "--out", folder / "draws.csv")
    timed = _r(
        f"table <- read.csv('{file}')[-1];"
        f"cpu <- function(...) sum(system.time(mice(table, m = {_TIMED_DRAWS}, ...))[1:2]);"
        "start <- cpu(maxit = 0); chains <- cpu(seed = 0, printFlag = FALSE) - start;"
        f"write.csv(data.frame(seconds = start + chains * 20 / {_TIMED_DRAWS}))"
    )
    theirs = timed["seconds"].item()
    detail = f"{ours:.0f} against {theirs:.0f} CPU seconds, scaled from {_TIMED_DRAWS} of its draws"
    yield "20 draws of NHANES", f"{theirs / ours:.1f} times as fast as mice", detail


def _pooling(file: Path, folder: Path) -> Iterator[Row]:
    """On our completed tables, which also shows that `as.mids` takes them."""
    logistic = "label_hypertension ~ age + female + waist + fasting_glucose"
    both = _r(
        f"original <- read.csv('{file}');"
        "original <- cbind(.imp = 0, .id = seq_len(nrow(original)), original);"
        f"imp <- as.mids(rbind(original, read.csv('{folder}/draws.csv')));"
        f"linear <- pooled(with(imp, lm({_FORMULA})));"
        f"logistic <- pooled(with(imp, glm({logistic}, binomial, epsilon = 1e-12)));"
        "write.csv(rbind(cbind(model = 'linear', linear), cbind(model = 'logistic', logistic)),"
        "  row.names = FALSE)"
    ).set_index(["model", "term"])
    draws = pd.read_csv(folder / "draws.csv")
    for model, formula in {"linear": _FORMULA, "logistic": logistic}.items():
        with quietly():
            ours = unskew.estimate(draws, formula=formula, id="seqn").table
        gap = (ours[both.columns] / both.loc[model] - 1).abs().to_numpy().max()
        detail = "Estimates, intervals, degrees of freedom and missing information"
        yield f"Pooling, {model}", f"within {gap:.0e} of mice, relatively", detail


def _coverage(file: Path, folder: Path) -> Iterator[Row]:
    """Samples of the complete rows lose 40% of two columns, by the outcome and by age."""
    columns = [*_FORMULA.replace("~", "+").split(" + "), *_HELPERS]
    people = pd.read_csv(file)[columns].dropna()
    truth = smf.ols(_FORMULA, people).fit().params.drop("Intercept").to_dict()
    samples, ours = [], []
    for seed in range(_SAMPLES):
        random = np.random.default_rng(seed)
        sample = people.sample(_SAMPLE_ROWS, replace=True, random_state=random)
        scores = (sample - people.mean()) / people.std()
        for column, cause in (("waist", "systolic_bp"), ("total_cholesterol", "age")):
            lost = random.random(len(sample)) < expit(scores[cause] - 0.5)
            sample[column] = sample[column].mask(lost)
        with quietly():
            found = unskew.estimate(sample, formula=_FORMULA, draws=_SAMPLE_DRAWS, seed=seed)
        samples.append(sample.assign(sample=seed))
        ours.append(found.table.reset_index())
    pd.concat(samples).to_csv(folder / "samples.csv", index=False)
    theirs = _r(
        f"all <- read.csv('{folder}/samples.csv'); set.seed(0);"
        "each <- lapply(split(all[names(all) != 'sample'], all$sample), function(rows)"
        f"  pooled(with(mice(rows, m = {_SAMPLE_DRAWS}, printFlag = FALSE), lm({_FORMULA}))));"
        "write.csv(do.call(rbind, each), row.names = FALSE)"
    )
    yield Heading("Imputed by", "Coverage", "Bias", "Width for `waist`")
    for name, results in (("unskew", pd.concat(ours, ignore_index=True)), ("mice", theirs)):
        width = (results["high"] - results["low"])[results["term"] == "waist"].mean()
        yield name, *judged(results, truth), f"{width:.3f}"


def hundred_thousand_rows(device: object) -> Iterator[Row]:
    """90 numbers and 10 flags, each with 20% gaps, from Parquet to Parquet.

    The chains are short, since every further iteration works in the same arrays.
    """
    random = np.random.default_rng(0)
    values = 0.4 * random.normal(size=(100_000, 5)) @ random.normal(size=(5, 100))
    values = (values + random.normal(size=values.shape)).round(3)
    values[:, 90:] = values[:, 90:] > 0
    values[random.random(values.shape) < 0.2] = np.nan
    with tempfile.TemporaryDirectory() as name:
        table, draws = Path(name) / "table.parquet", Path(name) / "draws.parquet"
        pd.DataFrame(values).add_prefix("v").to_parquet(table)
        seconds, peak = _unskew("impute", table, "--draws", 20, "--iterations", 2, "--out", draws)
    yield "20 draws of 100,000 × 100", f"{peak:.2f} GB", f"{seconds:.0f} CPU s, 2 iterations"


def _unskew(*words: object) -> tuple[float, float]:
    """A command's CPU seconds, and its peak GB."""
    command = [sys.executable, "-m", "unskew", *map(str, words)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9


def _r(code: str) -> pd.DataFrame:
    """Run R, and read any table that it prints."""
    script = f"suppressMessages(library(mice))\n{_POOLED}\n{code}\n"
    printed = subprocess.check_output(["Rscript", "-"], input=script, text=True)
    return pd.read_csv(io.StringIO(printed)) if printed else pd.DataFrame()
