"""Measure a table's selection bias: how far its label is from a random sample's."""

from dataclasses import dataclass

import numpy as np

from unskew.core.comparison import score_column
from unskew.core.diagnostics import Run
from unskew.stats.bootstrap import Resampled, simultaneous_intervals
from unskew.stats.curves import BootstrapMeans
from unskew.stats.estimate import Estimate
from unskew.tables.data.panel import Panel
from unskew.tables.data.splits import PanelSplit
from unskew.tables.model import PanelModel


@dataclass(frozen=True)
class SelectionBias:
    """The label's mean in each part. Of several classes, the share of the one that differs most."""

    table: float
    random: float
    gap: Estimate
    """The table's less the random sample's."""
    hidden: Estimate | None
    """The mean error of `naive` on random rows: the part that no column explains."""
    sentences: list[str]


def measure_selection(run: Run[PanelSplit, PanelModel]) -> SelectionBias:
    """Describe the first split's table and all its random rows. It chooses nothing."""
    table = run.split.training.rows
    sample = run.split.training.validation + run.split.test
    rows = table + sample
    means = BootstrapMeans(rows.rows["group"].to_numpy(str), rows.weights)
    is_random = rows.is_random
    outcomes = _outcomes(rows)
    pairs = [(means.of(column, ~is_random), means.of(column, is_random)) for column in outcomes.T]
    gaps = _intervals([ours.gain_over(drawn, higher_is_better=True) for ours, drawn in pairs])
    index = int(np.argmax([abs(gap.value) for gap in gaps]))
    gap = gaps[index]
    in_table, in_sample = (mean.value for mean in pairs[index])

    hidden = None
    if naive := [label for label, model in run.models.items() if model.method == "naive"]:
        scores = run.held_out[score_column(naive[0])].to_numpy().reshape(len(sample), -1)
        of_sample = BootstrapMeans(sample.rows["group"].to_numpy(str), sample.weights)
        every_row = np.ones(len(sample), np.bool_)
        errors = scores - outcomes[is_random]
        hidden = _intervals([of_sample.of(column, every_row) for column in errors.T])[index]
    sentences = _sentences(sample, index, in_table, in_sample, gap, hidden)
    return SelectionBias(in_table, in_sample, gap, hidden, sentences)


def _outcomes(rows: Panel) -> np.ndarray:
    if rows.layout.classes:
        return (rows.targets[:, None] == np.arange(len(rows.layout.classes))).astype(float)
    return rows.targets[:, None]


def _intervals(figures: list[Resampled]) -> list[Estimate]:
    """The largest of several classes' gaps is reported, so their intervals must hold together."""
    if len(figures) > 1:
        return simultaneous_intervals(figures, "cases")
    return [figures[0].estimate("cases")]


def _sentences(
    sample: Panel,
    index: int,
    in_table: float,
    in_sample: float,
    gap: Estimate,
    hidden: Estimate | None,
) -> list[str]:
    layout = sample.layout
    subject = f"The mean of {layout.label!r}"
    if layout.classes:
        subject = f"The share of {layout.classes[index]!r}"
    elif sample.binary:
        subject = "The share of positives"
    is_a_share = sample.binary or bool(layout.classes)

    def level(value: float) -> str:
        if is_a_share:
            return f"{value:.1%}"
        return f"{value:.4g}"

    def difference(estimate: Estimate) -> str:
        value, low, high = estimate.value, estimate.low, estimate.high
        if is_a_share:
            return f"{100 * value:+.1f} points (95% interval {100 * low:+.1f} to {100 * high:+.1f})"
        return f"{value:+.3g} (95% interval {low:+.3g} to {high:+.3g})"

    heading = "No clear selection bias shows in the label."
    if any(found and found.low * found.high > 0 for found in (gap, hidden)):
        heading = "The table has selection bias."
    sentences = [
        heading,
        f"{subject} is {level(in_table)} in the table and {level(in_sample)} in the "
        f"{len(sample):,} random rows, a difference of {difference(gap)}.",
    ]
    if hidden:
        finding = "which chance could explain"
        if hidden.low * hidden.high > 0:
            finding = "so that much is hidden: the columns do not explain it"
        sentences.append(
            f"On random rows, a model of the table alone is off by {difference(hidden)} on "
            f"average, {finding}."
        )
    return sentences
