"""The sentences that a comparison on a table or a series opens with."""

from collections.abc import Mapping, Sequence

from unskew.core.audit import ONLY_EVENLY, Audit
from unskew.stats.estimate import Estimate
from unskew.stats.wording import side_by_side
from unskew.tables.data.panel import Panel
from unskew.tables.diagnostics.scenarios import Scenario


def describe_cells(rows: Panel) -> str | None:
    """Say how many of the cells are missing. Return None if none is."""
    observed = rows.observed
    if observed.all():
        return None
    counts = observed.sum((1, 2))
    share, _ = side_by_side(1 - observed.mean(), 1 - observed.mean(), as_share=True)
    case = "case" if rows.layout.grid else "row"
    return (
        f"{share} of the training cells are missing, and a {case} has from {counts.min():,} to "
        f"{counts.max():,} of its {observed[0].size:,} values."
    )


def describe_informative_gaps(cells: str, count_effect: Estimate | None) -> str:
    """Follow `describe_cells` with whether a row's count of values goes with its outcome."""
    if count_effect is None:
        return cells
    if count_effect.low * count_effect.high <= 0:
        return f"{cells} How many it has shows no clear link to its outcome."
    direction = "higher" if count_effect.value > 0 else "lower"
    return f"The gaps are not random. {cells} Those with fewer values have a {direction} outcome."


def describe_accuracy(test: Panel, metrics: Mapping[str, Estimate]) -> str | None:
    """Put a model's figures on test rows in the outcome's terms."""
    layout = test.layout
    if layout.classes and "accuracy" in metrics:
        return f"It names the right class for {metrics['accuracy'].value:.0%} of test rows."
    if layout.positive and "auc" in metrics:
        return (
            f"Of two test cases, one with {layout.event} and one without, it gives the first the "
            f"higher risk {metrics['auc'].value:.0%} of the time."
        )
    if "rmse" in metrics:
        mean = test.weights @ test.targets / len(test)
        deviation = (test.weights @ (test.targets - mean) ** 2 / len(test)) ** 0.5
        error, spread = side_by_side(metrics["rmse"].value, deviation)
        return (
            f"Its predictions of {layout.label!r} are typically off by {error}, where always "
            f"guessing the mean is off by {spread}."
        )
    return None


def describe_audit(audit: Audit) -> str:
    """Say what the sparsity audit found about the chosen model."""
    effect = audit.effect_in_words(audit.subject, audit.is_share)
    hidden = f"with three quarters of each row's values hidden at random, {effect}."
    if audit.flagged:
        return (
            f"It has sparsity bias: {hidden} So validate it with `unskew evaluate` before you use "
            "it where values are measured more or less often."
        )
    if audit.passes:
        return f"It passes the audit for sparsity bias: {hidden} {ONLY_EVENLY}"
    return f"The audit cannot tell whether it has sparsity bias: {hidden}"


def describe_scenarios(scenarios: Sequence[Scenario]) -> str | None:
    """Name the scenario that moves the predictions most. The first is the rows as recorded."""
    tried = scenarios[1:]
    if not tried:
        return None
    worst = max(tried, key=lambda scenario: abs(scenario.movement))
    if len(tried) == 1:
        return worst.sentence
    return f"{worst.sentence} That is the largest change in {len(tried)} scenarios."
