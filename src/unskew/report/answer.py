"""A comparison's one answer. The page, the terminal and a notebook all open with it."""

from dataclasses import dataclass

from unskew.core.comparison import Comparison
from unskew.core.diagnostics import Diagnostics
from unskew.experiments.experiment import Experiment
from unskew.report.commands import as_typed
from unskew.report.experiment_commands import model_in_workspace, next_steps
from unskew.report.glossary import method_line
from unskew.stats.verdict import Outcome, merit

_CONFIDENCE = {
    "gain": "The gain is clear",
    "no gain": "A useful gain is ruled out",
    "cannot tell": "Too close to call",
}


@dataclass(frozen=True, kw_only=True)
class Answer:
    """Paragraphs of plain text. The model that they advise is the one in `folder`."""

    problems: list[str]
    choice: list[str]
    confidence: list[str]
    folder: str
    commands: list[str]
    tone: Outcome


def answer(
    experiment: Experiment,
    comparison: Comparison,
    diagnostics: Diagnostics,
    model: str | None = None,
) -> Answer:
    """Advise the verdict's choice.

    `model` is the folder of that method, refitted on all rows. Without it, the answer points to the
    first seed's model in the workspace.
    """
    chosen = comparison.chosen
    folder = as_typed(model or model_in_workspace(experiment, chosen))

    tone = comparison.verdict.outcome
    if comparison.biased or chosen in diagnostics.flagged:
        tone = "cannot tell"
    return Answer(
        problems=diagnostics.problems,
        choice=[
            f"Use {chosen}: {describe(experiment, comparison, chosen)}.",
            *diagnostics.outcomes,
        ],
        confidence=[
            _confidence(comparison),
            *_why_this_rival(experiment, comparison),
            *_why_not_the_best_figure(experiment, comparison),
        ],
        folder=folder,
        commands=next_steps(experiment, folder),
        tone=tone,
    )


def describe(experiment: Experiment, comparison: Comparison, label: str) -> str:
    """Say in one line what a method is, as it ran in this comparison."""
    name = experiment.candidate(label).method.name
    description = method_line(name, experiment.task)
    if label != name:
        description = f"a variant of {name}: {description}"
    if label in comparison.recalibrated:
        description += "; its scores are then rescaled to match the random sample"
    return description


def _confidence(comparison: Comparison) -> str:
    verdict = comparison.verdict
    if verdict.gain is None:
        return verdict.sentence
    headline = _CONFIDENCE[verdict.outcome]
    if comparison.biased:
        headline += ", on rows like the log's"
    return f"{headline}. {verdict.sentence}"


def _why_this_rival(experiment: Experiment, comparison: Comparison) -> list[str]:
    baseline = comparison.verdict.baseline
    if baseline is None:
        return []

    candidates = experiment.candidates
    simple = [candidate.label for candidate in candidates if candidate.method.is_baseline]
    if experiment.candidate(baseline).method.is_incumbent:
        role = "the model to beat"
    elif baseline not in simple or len(simple) == len(candidates):
        role = "the runner-up on validation rows"
    elif len(simple) == 1:
        role = "the one simple method here"
    else:
        role = f"the best of the simple methods ({', '.join(simple)}) on validation rows"

    if baseline == comparison.chosen:
        return [f"{baseline} is {role}."]
    return [f"{baseline} is {role}: {describe(experiment, comparison, baseline)}."]


def _why_not_the_best_figure(experiment: Experiment, comparison: Comparison) -> list[str]:
    """Explain a table whose best figure is not the chosen method's."""
    metric = experiment.metrics[comparison.verdict.metric]
    merits = {
        label: merit(estimates[metric.name].value, metric)
        for label, estimates in comparison.metrics.items()
        if metric.name in estimates
    }
    if comparison.chosen not in merits:
        return []
    best = max(merits, key=merits.__getitem__)
    if merits[best] == merits[comparison.chosen]:
        return []
    return [
        f"{best} has the best {metric.title} on the test rows, but choosing by those would "
        "favour the luckiest. They only judge the pair that validation rows chose."
    ]
