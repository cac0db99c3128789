"""Which fits are judged by their lists, and which models get lists beside their scores."""

from dataclasses import replace

from unskew.core.auto import AutoSettings
from unskew.errors import ConfigError
from unskew.io.threshold import Threshold
from unskew.logs.data.observations import Feedback, Goal, Observations
from unskew.logs.data.splits import LogTraining
from unskew.logs.learner import LogCandidate, ranks_only
from unskew.logs.lists.fitting import ListTraining, held_back
from unskew.logs.lists.methods import METHODS, NEXT_ITEM
from unskew.logs.model import Recommender

_SHARE_OF_BUDGET = 0.25
"""What `auto` spends on the order of its lists, on top of what it spends on its scores."""


def _can_tell_liking(data: Observations | LogTraining) -> bool:
    """Whether it has a random sample, or slots or requests, to tell what users like if shown."""
    sampled = data.random or (isinstance(data, LogTraining) and data.validated_on == "random")
    return bool(sampled or _of_requests(data))


def _of_requests(data: Observations | LogTraining) -> bool:
    return "position" in data.log.extras or bool(data.context.levels)


def goal_of(data: Observations | LogTraining) -> Goal:
    return data.context.goal or ("liked" if _can_tell_liking(data) else "picked")


def lists_decide(data: Observations | LogTraining) -> bool:
    """Whether a comparison is about whole-catalogue lists."""
    asked = data.context.kind is Feedback.POSITIVES or data.context.goal == "picked"
    return asked and not _can_tell_liking(data)


def refusal(candidate: LogCandidate, data: Observations | LogTraining) -> str | None:
    if candidate.method.name == NEXT_ITEM.name and "time" not in data.log.extras:
        return f"{candidate.label} learns from the order of each user's rows. Give --time COLUMN."
    return None


def check_goal(data: Observations | LogTraining) -> None:
    if data.context.goal == "picked" and _of_requests(data):
        raise ConfigError(
            "With --position or --context, lists hold what is likely to be clicked if shown. "
            "Leave out --goal."
        )
    only_picks = data.context.kind is Feedback.POSITIVES and not _can_tell_liking(data)
    if data.context.goal == "liked" and only_picks:
        raise ConfigError(
            "A log of positives cannot say what users would like if shown. Give --label or a "
            "random sample, or leave out --goal."
        )


def is_judged_by_lists(candidate: LogCandidate, data: Observations | LogTraining) -> bool:
    """With a random sample, that judges a list method instead, and so sets its discount."""
    sampled = _can_tell_liking(data)
    if candidate.method.learner is None:
        return data.context.kind is Feedback.POSITIVES and not sampled
    is_list_method = any(candidate.method.learner is method.learner for method in METHODS)
    return (
        is_list_method and not candidate.calibrated and not (sampled and goal_of(data) == "liked")
    )


def budget_for_order(candidate: LogCandidate, data: Observations | LogTraining) -> float:
    """For a candidate whose scores estimate a label. With 0, its lists follow those scores."""
    if goal_of(data) == "liked":
        return 0
    if isinstance(candidate.settings, AutoSettings):
        return _SHARE_OF_BUDGET * candidate.settings.budget
    asked = data.context.goal and not ranks_only(candidate, data.context.kind)
    return _SHARE_OF_BUDGET * AutoSettings().budget if asked else 0


def goal_met(candidate: LogCandidate, data: Observations | LogTraining) -> Goal:
    """The question that the candidate's own scores answer."""
    by_picks = goal_of(data) == "picked" and ranks_only(candidate, data.context.kind)
    return "picked" if by_picks or is_judged_by_lists(candidate, data) else "liked"


def liking(data: Observations) -> Observations:
    """The log alone. Of ratings, those above the mean are liked."""
    rule = data.log.positive
    if rule is None:
        above = data.log.labels[data.log.labels > data.log.labels.mean()]
        rule = Threshold(">=", float(above.min() if len(above) else data.log.labels.min()))
    return Observations(replace(data.log, positive=rule), None, data.context)


def for_lists(training: LogTraining, seed: int) -> ListTraining:
    """A split's rows for a list method. Its validation rows serve if they tell what is picked."""
    if training.validated_on == "log" and training.log.positive:
        return ListTraining(training.log, None, training.validation, "log", training.context, True)
    return held_back(liking(training.with_validation_rows()), seed)


def ordered_by(model: Recommender, picks: Recommender) -> Recommender:
    """The model, whose lists now follow another's order."""
    own, theirs = model._record, picks._record
    notes = [note.replace("auto weighs", "To order lists, auto weighs") for note in theirs.notes]
    changes = {
        "notes": own.notes + notes,
        "seconds": own.seconds + theirs.seconds,
        "picks_positive": theirs.positive,
    }
    model._record, model._picks = own.model_copy(update=changes), picks._ranking
    model._extras = model._extras | picks._extras
    return model
