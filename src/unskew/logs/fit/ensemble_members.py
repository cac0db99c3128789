"""The methods that may join `bayes` in a blend, most useful first, and what each would cost."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from unskew.core.auto import Member
from unskew.core.method import Method
from unskew.logs.data.observations import Feedback
from unskew.logs.methods.bayes.costs import seconds_needed
from unskew.logs.methods.bayes.learner import BayesLearner
from unskew.logs.methods.bayes.listed import BAYES_FOR_DEBIASING, BAYES_FOR_RATING
from unskew.logs.methods.bayes.settings import BayesSettings, sizes_of
from unskew.logs.methods.debiasing.listed import DEBIASING_METHODS
from unskew.logs.methods.learner import IndexedScorer, LogCandidate
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.rating.listed import RATING_METHODS
from unskew.logs.methods.topn.listed import EASE, cost

_SOFTNESS = 0.35
_AUTOREC_UNITS = 500
_FEWEST_SWEEPS, _ENOUGH_SWEEPS = 10, 30
_LEAN = {"rank": 6, "components": 8}

LogMethod: TypeAlias = Method[LogProblem, IndexedScorer]
LogMember: TypeAlias = Member[LogProblem, IndexedScorer]

_JOINT = replace(
    BAYES_FOR_DEBIASING, name="joint bayes", learner=partial(BayesLearner, jointly=True)
)


def for_rating(problem: LogProblem) -> Iterator[LogMember]:
    yield sampled(BAYES_FOR_RATING.candidate({}), problem)
    yield from _on_numbers(BAYES_FOR_RATING, problem)
    rows, ids = len(problem.log), sum(problem.shape)
    units = min(_AUTOREC_UNITS, 1 + 50 * rows // ids)
    candidate = _named("autorec-item-sn", RATING_METHODS).candidate({"hidden": units})
    yield Member(candidate, 1 + 1e-7 * (rows * (40 + units) + 25 * ids * units))


def for_debiasing(problem: LogProblem) -> Iterator[LogMember]:
    yield sampled(BAYES_FOR_DEBIASING.candidate({}), problem)
    kind, rule, (users, items) = problem.context.kind, problem.log.positive, problem.shape
    rows = len(problem.log) + len(problem.context.unclicked or ())
    graded = kind is Feedback.RATINGS and rule is not None and rule.comparison != "=="
    name = "pooled" if problem.random else "naive" if kind is Feedback.POSITIVES else "ips"
    candidate = _named(name, DEBIASING_METHODS).candidate(
        {"softness": _SOFTNESS * graded, "calibrate": False}
    )
    yield Member(candidate, 0.8 + 2e-5 * (rows + 4 * (users + items)))

    yield Member(EASE.candidate({}), 0.1 + cost(EASE, problem).training)
    yield from _on_numbers(BAYES_FOR_DEBIASING, problem)
    # It needs exposure that is not the label, and that could have gone to any user and item.
    if kind in (Feedback.RATINGS, Feedback.CLICKS) and not problem.context.anonymous:
        yield sampled(_JOINT.candidate({"components": 0, "draws": 4}), problem)


def _on_numbers(method: LogMethod, problem: LogProblem) -> Iterator[LogMember]:
    """`bayes` again, unlike the first: it reads grades as numbers, at another rank."""
    if problem.context.kind is not Feedback.RATINGS:
        return
    candidate = method.candidate({"likelihood": "gaussian", "draws": 4})
    assert isinstance(candidate.settings, BayesSettings)
    usual = sizes_of(problem, candidate.settings)
    # Item features leave factors little to do. Without them, more factors find more.
    label, sizes = "wide bayes", {"rank": 2 * usual.rank + 2}
    if problem.context.item_features:
        label, sizes = "narrow bayes", {"rank": 1, "components": 0}
    yield sampled(replace(candidate, label=label), problem, **sizes, sweeps=usual.sweeps // 2)


def _named(name: str, methods: tuple[LogMethod, ...]) -> LogMethod:
    return next(method for method in methods if method.name == name)


def sampled(candidate: LogCandidate, problem: LogProblem, **changes: int) -> LogMember:
    """A `bayes` candidate, with its cost."""
    settings = candidate.settings.updated(changes)
    assert isinstance(settings, BayesSettings)
    set_up, sweep = seconds_needed(problem, settings)
    sweeps = sizes_of(problem, settings).sweeps
    candidate = replace(candidate, settings=settings.updated({"sweeps": sweeps}))
    return Member(candidate, set_up + sweeps * sweep)


def shrink_to_budget(
    candidate: LogCandidate, problem: LogProblem, budget: float
) -> tuple[LogMember, str]:
    """Fewer sweeps, and a smaller model if they would be too few."""
    for changes in ({}, _LEAN):
        settings = candidate.settings.updated(changes)
        assert isinstance(settings, BayesSettings)
        set_up, sweep = seconds_needed(problem, settings)
        sweeps = min(int((budget - set_up) / sweep), sizes_of(problem, settings).sweeps)
        if sweeps >= _ENOUGH_SWEEPS:
            break
    note = f"The budget of {budget:g} s allows {sweeps} sweeps, and no other method."
    if sweeps < _FEWEST_SWEEPS:
        sweeps = _FEWEST_SWEEPS
        note = (
            f"The budget is too small: the least fit takes about {set_up + sweeps * sweep:.2g} s."
        )
    return sampled(replace(candidate, settings=settings), problem, sweeps=sweeps), note
