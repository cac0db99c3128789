"""Decide, from the roles, which question a log poses and which parts a fit has.

Fitting, comparing and the promotion gate all ask here, so a model is judged by what it serves.
`fit/build.py` carries a plan out.
"""

from dataclasses import dataclass, replace
from typing import Self

from unskew.core.auto import AutoSettings
from unskew.errors import ConfigError
from unskew.logs.data.interactions import GIVEN
from unskew.logs.data.observations import Feedback, Goal, Observations
from unskew.logs.data.splits import LogSplit, LogTraining
from unskew.logs.methods.learner import LogCandidate, ranks_only
from unskew.logs.methods.topn.listed import TOP_N_METHODS as LIST_METHODS
from unskew.logs.methods.topn.next_item import NEXT_ITEM

LIST_METRIC = "catalogue_ndcg_10"
_ORDER_SHARE_OF_BUDGET = 0.25
"""What `auto` spends on the order of its lists, on top of what it spends on its scores."""


@dataclass(frozen=True)
class Question:
    """What a log's models are for. A data set and each of its splits pose the same one."""

    goal: Goal
    kind: Feedback
    binary: bool
    """Whether a row is positive or not. Otherwise its label is a rating."""
    per_request: bool
    """Whether the best items depend on a slot or a request, and not on a user alone."""
    only_ranks: bool
    """Whether no method can estimate the label, since nothing shows a real negative."""

    @classmethod
    def of(cls, data: Observations | LogTraining | LogSplit) -> Self:
        if isinstance(data, LogSplit):
            rows: Observations | LogTraining = data.training
        else:
            rows = data
        context = rows.context
        per_request = _is_per_request(rows)
        goal: Goal
        if isinstance(data, LogSplit) and data.tested_on == "random":
            goal = "liked"  # no one picked the rows of a random sample
        elif context.goal:
            goal = context.goal
        elif per_request or _has_random_sample(rows):
            goal = "liked"
        else:
            goal = "picked"
        return cls(goal, context.kind, rows.log.positive is not None, per_request, rows.only_ranks)

    @property
    def judged_by_lists(self) -> bool:
        return self.goal == "picked" and self.binary

    @property
    def metric(self) -> str:
        """What decides a verdict and a promotion, unless the user names another."""
        if not self.binary:
            return "rmse"
        if self.judged_by_lists:
            return LIST_METRIC
        if self.only_ranks:
            return "user_auc"
        return "log_loss"


@dataclass(frozen=True)
class FitPlan:
    """The parts of one candidate's model, and how its scorer is trained."""

    tuned_by_lists: bool
    """Whether the scorer is searched by NDCG over the catalogue, and not by a loss on labels."""
    scores_goal: Goal
    """The question that the order of the scores answers."""
    order_budget: float = 0
    """Seconds for a second model that orders the lists. With 0, lists follow the scores."""
    time_effects: bool = False
    """Whether the residuals of ratings are modelled by their times."""
    refits_on_validation: bool = False
    """In a comparison: whether a scorer of labels is trained again with the validation rows."""

    @classmethod
    def for_serving(cls, candidate: LogCandidate, data: Observations | LogTraining) -> Self:
        """Plan the model that `fit` returns."""
        question = Question.of(data)
        time_effects = (
            candidate.method.learner is None  # auto
            and not question.binary
            and not question.per_request
            and "time" in data.log.extras
            and not _has_random_sample(data)  # or the log's residuals would bring its level back
        )
        if question.goal == "liked":
            return cls(tuned_by_lists=False, scores_goal="liked", time_effects=time_effects)
        if _is_list_method(candidate, question):
            return cls(tuned_by_lists=True, scores_goal="picked")
        if ranks_only(candidate, data):
            return cls(tuned_by_lists=False, scores_goal="picked")

        # The scores estimate the label. A named method lists by them, unless --goal says otherwise.
        budget = 0.0
        if isinstance(candidate.settings, AutoSettings):
            budget = candidate.settings.budget
        elif data.context.goal == "picked":
            budget = AutoSettings().budget
        return cls(
            tuned_by_lists=False,
            scores_goal="liked",
            order_budget=_ORDER_SHARE_OF_BUDGET * budget,
            time_effects=time_effects,
        )

    @classmethod
    def for_comparison(cls, candidate: LogCandidate, training: LogTraining) -> Self:
        """Plan the same model on a split's training part."""
        plan = cls.for_serving(candidate, training)
        question = Question.of(training)
        if not (question.binary or training.context.goal):
            plan = replace(plan, order_budget=0)  # a comparison of ratings measures no lists
        # Top-N methods always end on the validation rows, so their rivals must too.
        refits = question.judged_by_lists and training.validated_on == "log"
        return replace(plan, refits_on_validation=refits)


def check_goal(data: Observations) -> None:
    """Refuse a --goal that these rows cannot serve."""
    context = data.context
    if context.goal == "picked" and _is_per_request(data):
        raise ConfigError(
            "With --position or --context, lists hold what is likely to be clicked if shown. "
            "Leave out --goal."
        )
    if context.goal == "liked" and context.kind is Feedback.POSITIVES and not data.random:
        raise ConfigError(
            "A log of positives cannot say what users would like if shown. Give --label or a "
            "random sample, or leave out --goal."
        )


def refusal(candidate: LogCandidate, data: Observations | LogTraining) -> str | None:
    """Why the candidate cannot learn from these rows, if it cannot."""
    if candidate.method.is_incumbent and not has_given_scores(data):
        return (
            f"{candidate.label} calibrates your own model's scores on a random sample. Give "
            "--score COLUMN, with --random FILE or --random-flag COLUMN."
        )
    if data.random is None and candidate.access.needs_random:
        return (
            f"{candidate.label}, with these settings, trains on a sample of randomly exposed "
            "pairs. Give one (--random FILE or --random-flag COLUMN; protocol B leaves none to "
            "train on), or use a method that needs none, such as naive, ips or dr."
        )
    if candidate.method.name == NEXT_ITEM.name and "time" not in data.log.extras:
        return f"{candidate.label} learns from the order of each user's rows. Give --time COLUMN."
    return None


def has_given_scores(data: Observations | LogTraining) -> bool:
    """Whether random rows that may be trained on have scores from the user's own model."""
    return data.random is not None and GIVEN in data.random.extras


def _is_list_method(candidate: LogCandidate, question: Question) -> bool:
    learner = candidate.method.learner
    if learner is None:  # auto
        return question.kind is Feedback.POSITIVES
    return not candidate.calibrated and any(learner is method.learner for method in LIST_METHODS)


def _has_random_sample(data: Observations | LogTraining) -> bool:
    if isinstance(data, LogTraining) and data.validated_on == "random":
        return True
    return bool(data.random)


def _is_per_request(data: Observations | LogTraining) -> bool:
    return "position" in data.log.extras or bool(data.context.levels)
