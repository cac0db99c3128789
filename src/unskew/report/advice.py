"""Which model a report advises, once the audit has had its say, and what to type to use it."""

from dataclasses import dataclass

from unskew.core.comparison import Comparison
from unskew.core.diagnostics import Diagnostics
from unskew.experiments.experiment import Experiment
from unskew.report.commands import model_in_workspace, next_steps, on_own_files


@dataclass(frozen=True)
class Advice:
    method: str
    saved: str
    """The method that `folder` holds. If it is not the one advised, the first command fits that."""
    folder: str
    commands: list[str]
    safer: str | None = None
    """If the audit flags `method`: the most accurate that passes, for rows with fewer values."""


def advise(
    experiment: Experiment,
    comparison: Comparison,
    diagnostics: Diagnostics,
    model: str | None = None,
) -> Advice:
    """The verdict's choice, unless the audit flags it and one that passes is about as accurate."""
    chosen, verdict = comparison.chosen, comparison.verdict
    folder = model or model_in_workspace(experiment, chosen)
    steps = next_steps(experiment, folder)
    sign = 1 if experiment.metrics[verdict.metric].higher_is_better else -1
    rows = comparison.metrics.items()
    merit = {m: sign * row[verdict.metric].value for m, row in rows if verdict.metric in row}
    passing = [m for m, audit in diagnostics.audits.items() if audit.passes and m in merit]
    if chosen not in diagnostics.flagged or chosen not in merit or not passing:
        return Advice(chosen, chosen, folder, steps)

    safer = max(passing, key=merit.__getitem__)
    tied = verdict.outcome == "cannot tell" and not set(passing).isdisjoint(comparison.featured)
    as_accurate = tied or merit[safer] >= merit[chosen]
    if as_accurate and not model:
        folder = model_in_workspace(experiment, safer)
        return Advice(safer, safer, folder, next_steps(experiment, folder))
    beside = f"{folder}-{safer}"
    fit = on_own_files(experiment, "fit", method=safer, out=beside) if model else None
    if fit and as_accurate:
        return Advice(safer, chosen, folder, [fit, *next_steps(experiment, beside)])
    return Advice(chosen, chosen, folder, [*steps, fit] if fit else steps, safer)
