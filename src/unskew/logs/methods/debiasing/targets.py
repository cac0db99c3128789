"""The rows and labels that a recipe trains on, where they differ from those that were logged."""

from dataclasses import replace

from scipy.special import expit

from unskew.errors import ConfigError
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.negatives import with_negatives
from unskew.logs.data.observations import Feedback
from unskew.logs.methods.debiasing.settings import RecipeSettings
from unskew.logs.methods.problem import LogProblem


def with_training_targets(problem: LogProblem, settings: RecipeSettings) -> LogProblem:
    """Add sampled negatives to a log of positives, or soften the labels of ratings if asked."""
    log = problem.log
    kind = problem.context.kind
    if kind is Feedback.POSITIVES:
        return replace(problem, log=with_negatives(log, settings.negatives, log, problem.seed))
    if kind is Feedback.RATINGS and settings.softness:
        return _with_soft_labels(problem, settings.softness)
    return problem


def _with_soft_labels(problem: LogProblem, softness: float) -> LogProblem:
    """Make targets rise smoothly across the threshold, so that five stars say more than four."""
    log = problem.log
    width = softness * log.labels.std()
    positive_labels = log.labels[log.targets == 1]
    negative_labels = log.labels[log.targets == 0]
    if negative_labels.max() < positive_labels.min():
        threshold = (negative_labels.max() + positive_labels.min()) / 2
    elif positive_labels.max() < negative_labels.min():
        threshold = (positive_labels.max() + negative_labels.min()) / 2
        width = -width
    else:
        raise ConfigError(f"softness needs a rule that orders the labels, not {log.positive}.")

    def soften(rows: Interactions) -> Interactions:
        return replace(rows, labels=expit((rows.labels - threshold) / width), positive=None)

    random = problem.random
    if random:
        random = soften(random)
    return replace(problem, log=soften(log), random=random)
