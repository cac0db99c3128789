"""What an analyst needs to see before trusting imputed counts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unskew.data.count_splits import CountsSplit
from unskew.models.counts.model import NOT_FOR_TESTING, RULES, CountsModel
from unskew.stats.curves import Means, Point
from unskew.tasks.counts.control import Correlations, correlations
from unskew.tasks.counts.drift import CellType, audit_model, can_audit, within_types
from unskew.tasks.evidence import Evidence
from unskew.tasks.task import score_column
from unskew.training.hardware import resolve_device

if TYPE_CHECKING:
    from unskew.tasks.experiment import Experiment

_DEPTHS = 4
_REWARDS_FILLING = (
    "Only non-zero entries were hidden, which rewards filling every zero, true ones too. "
    "With raw counts, split by thinning as well."
)
_UNEQUAL = (
    "The parts differ in depth, and a mean of logarithms changes with the depth, so every error "
    "includes an offset. Thin into thirds to remove it."
)


@dataclass(frozen=True, kw_only=True)
class CountsEvidence(Evidence):
    scale: str
    rules: dict[str, list[str]]
    """Each rule for zeros, with the methods that follow it."""
    by_depth: dict[str, list[Point]]
    """RMSE by the cell's total in the training part, for each method and with no imputation."""
    types: list[CellType]
    correlations: dict[str, Correlations]

    @property
    def sentences(self) -> list[str]:
        return [*super().sentences, f"Scale: {self.scale}.", *self.rules]


def gather(
    experiment: "Experiment",
    split: CountsSplit,
    models: Mapping[str, CountsModel],
    predictions: pd.DataFrame,
) -> CountsEvidence:
    train, device = split.training.train, resolve_device(experiment.device)
    audited = {label: model for label, model in models.items() if can_audit(model, train)}
    control = {label: correlations(model, train, device) for label, model in models.items()}
    rules: dict[str, list[str]] = {}
    for label, model in models.items():
        rules.setdefault(RULES[model.zeros], []).append(label)
    test = (predictions["part"] == "test") & (predictions["seed"] == experiment.seeds[0])
    return CountsEvidence(
        warnings=[*_inflation(control), *_caveats(split), NOT_FOR_TESTING],
        audits={label: audit_model(model, train) for label, model in audited.items()},
        scale=next(iter(models.values())).scale.sentence,
        rules=rules,
        by_depth=_by_depth(predictions[test], list(models), split),
        types=within_types(audited, train),
        correlations=control,
    )


def _by_depth(test: pd.DataFrame, labels: list[str], split: CountsSplit) -> dict[str, list[Point]]:
    columns = {label: score_column(label) for label in labels}
    if split.training.by == "thinning":
        columns["no imputation"] = "unimputed"
    cells = test["unit"].to_numpy()
    depths, means = split.training.train.depths[cells], Means(cells)
    # Bins hold equal numbers of cells, though deep cells have more entries.
    of_cells = split.training.train.depths[np.unique(cells)]
    bins = np.searchsorted(np.quantile(of_cells, np.arange(1, _DEPTHS) / _DEPTHS), depths)

    def point(errors: np.ndarray, where: np.ndarray) -> Point:
        squared = means.of(errors**2, where)
        rmse = replace(squared, values=np.sqrt(squared.values))
        return Point(float(np.median(depths[where])), rmse.estimate("cells"))

    return {
        label: [
            point((test[column] - test["target"]).to_numpy(), bins == b) for b in np.unique(bins)
        ]
        for label, column in columns.items()
    }


def _inflation(control: Mapping[str, Correlations]) -> list[str]:
    rises = ", ".join(
        f"{label} from {found.shuffled_before:.2f} to {found.shuffled_after:.2f}"
        for label, found in control.items()
        if found.inflated
    )
    warning = (
        "Imputing invents correlations. On shuffled data, where genes are independent, the mean "
        f"absolute correlation rises: {rises}. Do not infer networks from these values."
    )
    return [warning] if rises else []


def _caveats(split: CountsSplit) -> list[str]:
    if split.training.by == "random":
        return [_REWARDS_FILLING]
    return [] if np.allclose([split.ratio, split.training.ratio], 1, rtol=0.1) else [_UNEQUAL]
