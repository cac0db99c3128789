"""Diagnostics of a comparison of imputers: error by depth, drift, and spurious correlation."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unskew.core.audit import QUARTER
from unskew.core.comparison import score_column
from unskew.core.diagnostics import Diagnostics, Run
from unskew.counts.data.matrix import Counts
from unskew.counts.data.scale import CountScale
from unskew.counts.data.splits import CountsSplit
from unskew.counts.diagnostics.control import Correlations, correlations
from unskew.counts.diagnostics.sparsity_audit import CellType, audit_within_types, can_audit
from unskew.counts.gain import UNTESTABLE, Gain, caveat_on_reads
from unskew.counts.methods.autoimpute import NORMALISED, SCALED
from unskew.counts.methods.baselines import NONE
from unskew.counts.model import NOT_FOR_TESTING, CountsModel
from unskew.stats.bootstrap import Resampled
from unskew.stats.curves import BootstrapMeans, Point
from unskew.stats.metrics import RMSE, Metric
from unskew.stats.verdict import Verdict
from unskew.stats.wording import change_in_words

_DEPTH_BINS = 4
_REWARDS_FILLING = (
    "Only non-zero entries were hidden, which rewards filling every zero, true ones too. "
    "With raw counts, split by thinning as well. A model that is refitted on all the values fills "
    "zeros in this way only if its setting zeros is missing."
)
_UNEQUAL_DEPTHS = (
    "The parts differ in depth, and a mean of logarithms changes with the depth, so every error "
    "includes an offset. Thin into thirds to remove it."
)


@dataclass(frozen=True, kw_only=True)
class CountsDiagnostics(Diagnostics):
    """The evidence that a report shows beside the imputers' errors."""

    chosen: str
    gain: Gain | None
    """The chosen method against no imputation or, if that was chosen, the best other. After
    thinning only.
    """
    answer: str
    """The gain in words."""
    contents: str
    """What the user's file holds, before any split."""
    scale: str
    """The scale of a model that is fitted on the whole file."""
    rule: str
    """What the chosen method does with zeros."""
    scope: str
    """The genes and the depth that the errors are measured on."""
    by_depth: dict[str, list[Point]]
    """RMSE by the cell's total in the training part, for each method."""
    types: list[CellType]
    correlations: dict[str, Correlations]
    against_control: Verdict | None
    """Whether SN beats a constant scale of the same size."""

    @property
    def problems(self) -> list[str]:
        return [self.answer, self.contents]

    @property
    def outcomes(self) -> list[str]:
        outcomes = [f"The output's scale is {self.scale}. {self.rule}"]
        if self.chosen in self.flagged:
            means = {p.at: p.mean.value for p in self.audits[self.chosen].prediction_by_share}
            change = change_in_words("its mean value", means[1], means[QUARTER], as_share=False)
            outcomes.append(
                f"{self.chosen} still follows how many genes a cell has. With three quarters of "
                f"them hidden, {change}."
            )
        return outcomes

    @property
    def sentences(self) -> list[str]:
        sentences = [self.scope, *super().sentences]
        if self.against_control:
            sentences.append(self.against_control.sentence)
        return sentences


def counts_diagnostics(run: Run[CountsSplit, CountsModel]) -> CountsDiagnostics:
    """Compute the diagnostics, on the models of the first split."""
    split = run.split
    models = run.models
    train = split.training.train
    device = run.design.local_device
    audited = {label: model for label, model in models.items() if can_audit(model, train)}
    control = {label: correlations(model, train, device) for label, model in models.items()}
    whole = split.whole()
    scale = CountScale.of(whole)

    test = run.predictions[run.predictions["part"] == "test"]
    first_test = test[test["seed"] == run.design.seeds[0]]
    gain, answer = _gain_over_no_imputation(run, test)
    chosen = run.comparison.chosen
    return CountsDiagnostics(
        warnings=[
            *_inflation_warnings(chosen, control[chosen]),
            *_caveats(split, scale),
            NOT_FOR_TESTING,
        ],
        chosen=chosen,
        gain=gain,
        answer=answer,
        contents=_contents(whole),
        scale=scale.sentence,
        rule=models[chosen].rule,
        scope=_scope(split),
        by_depth=_by_depth(first_test, list(models), split),
        types=audit_within_types(audited, train),
        correlations=control,
        against_control=_against_control(test, RMSE),
    )


def _gain_over_no_imputation(
    run: Run[CountsSplit, CountsModel], test: pd.DataFrame
) -> tuple[Gain | None, str]:
    """Measure the chosen method. If that imputes nothing, the best that does stands in."""
    if run.split.training.by != "thinning":
        return None, UNTESTABLE
    label = run.comparison.chosen
    imputers = [label for label, model in run.models.items() if model.method != NONE.name]
    if not imputers:
        return None, "No method that imputes was compared."
    if label not in imputers:
        label = min(imputers, key=lambda label: run.comparison.metrics[label][RMSE.name].value)
    errors = test[[score_column(label), "unimputed"]].sub(test["target"], axis=0).to_numpy() ** 2
    gain = Gain.of(test["unit"].to_numpy(), errors[:, 0], errors[:, 1])
    return gain, gain.sentence(label)


def _contents(counts: Counts) -> str:
    zeros = 1 - counts.values.nnz / (len(counts) * len(counts.genes))
    sentence = (
        f"{zeros:.0%} of the values of your {len(counts):,} cells are zero. The median cell has "
        f"{np.median(counts.detected):,.0f} of the {len(counts.genes):,} genes"
    )
    if counts.kind == "counts":
        sentence += f", and {np.median(counts.depths):,.0f} counts"
    return f"{sentence}. A zero may be a silent gene, or one that sequencing missed."


def _scope(split: CountsSplit) -> str:
    n_genes = len(split.test.genes)
    n_scored = len(split.scored_genes)
    genes = f"all {n_genes:,} genes"
    if n_scored < n_genes:
        genes = f"the {n_scored:,} most variable of the {n_genes:,} genes"
    sentence = f"Errors are of logarithms, on a sample of the entries of {genes}."
    if split.training.by == "thinning":
        share = 1 / (1 + split.ratio + split.training.ratio)
        sentence += (
            f" Methods saw {share:.0%} of the molecules. They predict others, whose noise is part "
            "of every error."
        )
    return sentence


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


def _inflation_warnings(label: str, control: Correlations) -> list[str]:
    if not control.inflated:
        return []
    return [
        f"{label} invents correlations. On shuffled data, where genes are independent, it raises "
        f"their mean absolute correlation from {control.shuffled_before:.2f} to "
        f"{control.shuffled_after:.2f}. Do not infer networks from these values."
    ]


def _caveats(split: CountsSplit, scale: CountScale) -> list[str]:
    if split.training.by == "random":
        return [_REWARDS_FILLING]
    if split.training.by == "entries":
        return []
    caveats = caveat_on_reads(scale.library)
    if not np.allclose([split.ratio, split.training.ratio], 1, rtol=0.1):
        caveats.append(_UNEQUAL_DEPTHS)
    return caveats
