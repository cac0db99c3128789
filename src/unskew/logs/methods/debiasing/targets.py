"""The rows and labels that a recipe trains on, where they differ from those that were logged."""

from dataclasses import replace

from scipy.special import expit

from unskew.errors import ConfigError
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.negatives import with_negatives
from unskew.logs.data.observations import Feedback
from unskew.logs.methods.debiasing.settings import RecipeSettings
from unskew.logs.methods.problem import LogProblem


def for_training(problem: LogProblem, settings: RecipeSettings) -> LogProblem:
    log, kind = problem.log, problem.context.kind
    if kind is Feedback.POSITIVES:
        return replace(problem, log=with_negatives(log, settings.negatives, log, problem.seed))
    if kind is Feedback.RATINGS and settings.softness:
        return _with_soft_labels(problem, settings.softness)
    return problem


def _with_soft_labels(problem: LogProblem, softness: float) -> LogProblem:
    """Targets that rise smoothly across the threshold, so that five stars say more than four."""
    log, width = problem.log, softness * problem.log.labels.std()
    positive, negative = log.labels[log.targets == 1], log.labels[log.targets == 0]
    if negative.max() < positive.min():
        middle = (negative.max() + positive.min()) / 2
    elif positive.max() < negative.min():
        middle, width = (positive.max() + negative.min()) / 2, -width
    else:
        raise ConfigError(f"softness needs a rule that orders the labels, not {log.positive}.")

    def softened(rows: Interactions) -> Interactions:
        return replace(rows, labels=expit((rows.labels - middle) / width), positive=None)

    return replace(problem, log=softened(log), random=problem.random and softened(problem.random))
