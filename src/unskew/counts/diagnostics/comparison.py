"""Diagnostics of a comparison of imputers: error by depth, drift, and spurious correlation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unskew.core.comparison import score_column
from unskew.core.diagnostics import Diagnostics, Run
from unskew.counts.data.splits import CountsSplit
from unskew.counts.diagnostics.control import Correlations, correlations
from unskew.counts.diagnostics.sparsity_audit import CellType, audit_within_types, can_audit
from unskew.counts.methods.autoimpute import NORMALISED, SCALED
from unskew.counts.model import NOT_FOR_TESTING, RULES, CountsModel
from unskew.stats.bootstrap import Resampled
from unskew.stats.curves import BootstrapMeans, Point
from unskew.stats.metrics import RMSE, Metric
from unskew.stats.verdict import Verdict

_DEPTH_BINS = 4
_REWARDS_FILLING = (
    "Only non-zero entries were hidden, which rewards filling every zero, true ones too. "
    "With raw counts, split by thinning as well."
)
_UNEQUAL_DEPTHS = (
    "The parts differ in depth, and a mean of logarithms changes with the depth, so every error "
    "includes an offset. Thin into thirds to remove it."
)


@dataclass(frozen=True, kw_only=True)
class CountsDiagnostics(Diagnostics):
    """The evidence that a report shows beside the imputers' errors."""

    scale: str
    rules: dict[str, list[str]]
    """Each rule for zeros, with the methods that follow it."""
    by_depth: dict[str, list[Point]]
    """RMSE by the cell's total in the training part, for each method and with no imputation."""
    types: list[CellType]
    correlations: dict[str, Correlations]
    against_control: Verdict | None
    """Whether SN beats a constant scale of the same size."""

    @property
    def sentences(self) -> list[str]:
        sentences = list(super().sentences)
        if self.against_control:
            sentences.append(self.against_control.sentence)
        return [*sentences, f"Scale: {self.scale}.", *self.rules]


def counts_diagnostics(run: Run[CountsSplit, CountsModel]) -> CountsDiagnostics:
    """Compute the diagnostics, on the models of the first split."""
    split = run.split
    models = run.models
    train = split.training.train
    device = run.design.local_device
    audited = {label: model for label, model in models.items() if can_audit(model, train)}
    control = {label: correlations(model, train, device) for label, model in models.items()}
    rules: dict[str, list[str]] = {}
    for label, model in models.items():
        rules.setdefault(RULES[model.zeros], []).append(label)

    test = run.predictions[run.predictions["part"] == "test"]
    first_test = test[test["seed"] == run.design.seeds[0]]
    return CountsDiagnostics(
        warnings=[
            *_inflation_warnings(control),
            *_caveats(split, test, list(models)),
            NOT_FOR_TESTING,
        ],
        scale=next(iter(models.values())).scale.sentence,
        rules=rules,
        by_depth=_by_depth(first_test, list(models), split),
        types=audit_within_types(audited, train),
        correlations=control,
        against_control=_against_control(test, RMSE),
    )


def _rmse(means: BootstrapMeans, test: pd.DataFrame, column: str, where: np.ndarray) -> Resampled:
    squared = means.of((test[column] - test["target"]).to_numpy() ** 2, where)
    return replace(squared, values=np.sqrt(squared.values))


def _against_control(test: pd.DataFrame, metric: Metric) -> Verdict | None:
    """Compare Sparsity Normalization with its control, if both were run."""
    pair = NORMALISED.name, SCALED.name
    if not all(score_column(label) in test for label in pair):
        return None
    means = BootstrapMeans(test["unit"].to_numpy())
    seeds = test["seed"].to_numpy()
    splits = [seeds == seed for seed in np.unique(seeds)]
    figures = {
        label: Resampled.mean([_rmse(means, test, score_column(label), rows) for rows in splits])
        for label in pair
    }
    return Verdict.between(*pair, metric, figures, "cells")


def _by_depth(test: pd.DataFrame, labels: list[str], split: CountsSplit) -> dict[str, list[Point]]:
    columns = {label: score_column(label) for label in labels}
    if split.training.by == "thinning":
        columns["no imputation"] = "unimputed"
    cells = test["unit"].to_numpy()
    depths = split.training.train.depths[cells]
    means = BootstrapMeans(cells)
    # Bins hold equal numbers of cells, though deep cells have more entries.
    cell_depths = split.training.train.depths[np.unique(cells)]
    bins = np.searchsorted(
        np.quantile(cell_depths, np.arange(1, _DEPTH_BINS) / _DEPTH_BINS), depths
    )

    def point(column: str, where: np.ndarray) -> Point:
        error = _rmse(means, test, column, where).estimate("cells")
        return Point(float(np.median(depths[where])), error)

    return {
        label: [point(column, bins == b) for b in np.unique(bins)]
        for label, column in columns.items()
    }


def _inflation_warnings(control: Mapping[str, Correlations]) -> list[str]:
    rises = ", ".join(
        f"{label} from {result.shuffled_before:.2f} to {result.shuffled_after:.2f}"
        for label, result in control.items()
        if result.inflated
    )
    if not rises:
        return []
    return [
        "Imputing invents correlations. On shuffled data, where genes are independent, the mean "
        f"absolute correlation rises: {rises}. Do not infer networks from these values."
    ]


def _caveats(split: CountsSplit, test: pd.DataFrame, labels: list[str]) -> list[str]:
    if split.training.by == "random":
        return [_REWARDS_FILLING]
    caveats = []
    if not np.allclose([split.ratio, split.training.ratio], 1, rtol=0.1):
        caveats.append(_UNEQUAL_DEPTHS)
    errors = test.filter(regex="^score|^unimputed").sub(test["target"], axis=0).pow(2).mean() ** 0.5
    worse = [label for label in labels if errors[score_column(label)] > errors["unimputed"]]
    if worse:
        caveats.append(
            f"No imputation at all has an RMSE of {errors['unimputed']:.4f}, which is better than "
            f"{', '.join(worse)}."
        )
    return caveats
