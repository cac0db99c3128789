"""Combine the verdict with the sparsity audit into advice: which model to use, and how."""

from dataclasses import dataclass

from unskew.core.comparison import Comparison
from unskew.core.diagnostics import Diagnostics
from unskew.experiments.experiment import Experiment
from unskew.report.experiment_commands import command_on_files, model_in_workspace, next_steps
from unskew.stats.verdict import merit


@dataclass(frozen=True, kw_only=True)
class Advice:
    """The method that a report recommends, and the commands that put it to use."""

    method: str
    saved: str
    """The method that `folder` holds. If it is not `method`, the first command fits `method`."""
    folder: str
    commands: list[str]
    safer: str | None = None
    """If the audit flags `method`: the most accurate method that passes it."""


def advise(
    experiment: Experiment,
    comparison: Comparison,
    diagnostics: Diagnostics,
    model: str | None = None,
) -> Advice:
    """Advise the verdict's choice, unless the audit flags it and passes one about as accurate.

    `model` is the folder of the chosen method, refitted on all rows. Without it, the advice points
    to the first seed's models in the workspace.
    """
    chosen = comparison.chosen
    folder = model or model_in_workspace(experiment, chosen)
    steps = next_steps(experiment, folder)

    merits = _merits(experiment, comparison)
    passing = [
        label for label, audit in diagnostics.audits.items() if audit.passes and label in merits
    ]
    if chosen not in diagnostics.flagged or chosen not in merits or not passing:
        return Advice(method=chosen, saved=chosen, folder=folder, commands=steps)

    safer = max(passing, key=merits.__getitem__)
    is_tie = comparison.verdict.outcome == "cannot tell"
    rival_passes = any(label in passing for label in comparison.featured)
    is_as_accurate = (is_tie and rival_passes) or merits[safer] >= merits[chosen]

    if model:
        # Only the chosen method was refitted, so the safer one needs a fit of its own.
        safer_folder = f"{folder}-{safer}"
        fit_safer = command_on_files(experiment, "fit", method=safer, out=safer_folder)
        if fit_safer and is_as_accurate:
            commands = [fit_safer, *next_steps(experiment, safer_folder)]
            return Advice(method=safer, saved=chosen, folder=folder, commands=commands)
        if fit_safer:
            steps.append(fit_safer)
    elif is_as_accurate:
        folder = model_in_workspace(experiment, safer)
        commands = next_steps(experiment, folder)
        return Advice(method=safer, saved=safer, folder=folder, commands=commands)
    return Advice(method=chosen, saved=chosen, folder=folder, commands=steps, safer=safer)


def _merits(experiment: Experiment, comparison: Comparison) -> dict[str, float]:
    """Return each method's figure in the verdict's metric, signed so that higher is better."""
    metric = experiment.metrics[comparison.verdict.metric]
    return {
        label: merit(estimates[metric.name].value, metric)
        for label, estimates in comparison.metrics.items()
        if metric.name in estimates
    }
