"""The members of `auto` for labels, most useful first, with the seconds that each would take."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from unskew.core.auto import Member
from unskew.core.method import Method
from unskew.core.search import Job
from unskew.logs.data.observations import Feedback
from unskew.logs.methods.bayes.costs import seconds_needed
from unskew.logs.methods.bayes.learner import BayesLearner
from unskew.logs.methods.bayes.listed import BAYES_FOR_DEBIASING, BAYES_FOR_RATING
from unskew.logs.methods.bayes.settings import BayesSettings, sizes_of
from unskew.logs.methods.correction import corrected
from unskew.logs.methods.debiasing.listed import DEBIASING_METHODS
from unskew.logs.methods.learner import IndexedScorer, LogCandidate
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.rating.listed import RATING_METHODS
from unskew.logs.methods.topn.base import estimate_cost
from unskew.logs.methods.topn.ease import EASE

LogMethod: TypeAlias = Method[LogProblem, IndexedScorer]
LogMember: TypeAlias = Member[LogProblem, IndexedScorer]

_LABEL_SOFTNESS = 0.35
_MAX_AUTOREC_UNITS = 500
_AUTOREC_SCHEDULE = {"epochs": 30, "learning_rate": 0.006}
"""In a blend, this does nearly as much as the hundred epochs that AutoRec takes alone."""
_MIN_RACE_SWEEPS = 20
_SMALL_LOG_ROWS = 500_000
_MIN_LEADING_SWEEPS = 40
_FULL_WEIGHT = 0.6
"""A `bayes` with this weight in the blend gets its longest chain."""
_MIN_SWEEPS = 10
_ENOUGH_SWEEPS = 30
_SMALL_BAYES = {"rank": 6, "components": 8}


@dataclass(frozen=True, kw_only=True)
class RacedBayes(LogMember):
    """A `bayes` that is weighed after a short chain, which goes on only if it earns a weight."""

    full_sweeps: int
    least_sweeps: int
    full_seconds: float
    """The estimated time of the second run, at its longest."""

    def cost(self, job: Job) -> float:
        return self.seconds + self.full_seconds

    def final_candidate(self, weight: float) -> LogCandidate:
        """A chain's noise enters the blend times its weight, so sweeps follow that weight."""
        sweeps = round(self.full_sweeps * min(1, weight / _FULL_WEIGHT))
        settings = self.candidate.settings.updated({"sweeps": max(sweeps, self.least_sweeps)})
        return replace(self.candidate, settings=settings)


def lone_bayes(leading: LogMember, problem: LogProblem) -> LogMember:
    """Return `bayes` with its default number of sweeps, for a fit with no other member."""
    return _bayes_member(leading.candidate.method.candidate({}), problem)


def rating_members(problem: LogProblem) -> list[LogMember]:
    members: list[LogMember] = [_raced(BAYES_FOR_RATING.candidate({}), problem, is_leading=True)]
    if problem.context.kind is Feedback.RATINGS:
        members.append(_gaussian_bayes_member(BAYES_FOR_RATING, problem))
    if not problem.random:
        members.append(_autorec_member(problem))  # it would share the log's level
    elif not problem.context.anonymous:
        members.append(_joint_bayes_member(BAYES_FOR_RATING, problem))
    return members


def debiasing_members(problem: LogProblem) -> list[LogMember]:
    kind = problem.context.kind
    members: list[LogMember] = [_raced(BAYES_FOR_DEBIASING.candidate({}), problem, is_leading=True)]
    if problem.random:
        members.append(Member(corrected.CORRECTED.candidate({}), corrected.seconds_needed(problem)))
    ease = EASE.candidate({"calibrate": False})
    members += [
        _factorisation_member(problem),
        Member(ease, 0.1 + estimate_cost(ease, problem).training),
    ]
    if kind is Feedback.RATINGS:
        members.append(_gaussian_bayes_member(BAYES_FOR_DEBIASING, problem))
    # A selection model needs exposure that is not the label, and that any pair could have had.
    if kind in (Feedback.RATINGS, Feedback.CLICKS) and not problem.context.anonymous:
        members.append(_joint_bayes_member(BAYES_FOR_DEBIASING, problem))
    return members


def shrink_to_budget(
    candidate: LogCandidate, problem: LogProblem, budget: float
) -> tuple[LogMember, str]:
    """Cut the sweeps of `bayes`, and its size if too few are left. Returns a note for the user."""
    for changes in ({}, _SMALL_BAYES):
        settings = candidate.settings.updated(changes)
        assert isinstance(settings, BayesSettings)
        setup_seconds, sweep_seconds = seconds_needed(problem, settings)
        affordable_sweeps = int((budget - setup_seconds) / sweep_seconds)
        sweeps = min(affordable_sweeps, sizes_of(problem, settings).sweeps)
        if sweeps >= _ENOUGH_SWEEPS:
            break

    note = f"The budget of {budget:g} s allows {sweeps} sweeps, and no other method."
    if sweeps < _MIN_SWEEPS:
        sweeps = _MIN_SWEEPS
        seconds = setup_seconds + sweeps * sweep_seconds
        note = f"The budget is too small: the least fit takes about {seconds:.2g} s."
    return _bayes_member(replace(candidate, settings=settings), problem, sweeps=sweeps), note


def _bayes_member(candidate: LogCandidate, problem: LogProblem, **changes: int) -> LogMember:
    """Change a `bayes` candidate's settings, fix its number of sweeps, and estimate its time."""
    settings = candidate.settings.updated(changes)
    assert isinstance(settings, BayesSettings)
    setup_seconds, sweep_seconds = seconds_needed(problem, settings)
    sweeps = sizes_of(problem, settings).sweeps
    candidate = replace(candidate, settings=settings.updated({"sweeps": sweeps}))
    return Member(candidate, setup_seconds + sweeps * sweep_seconds)


def _raced(candidate: LogCandidate, problem: LogProblem, is_leading: bool = False) -> RacedBayes:
    assert isinstance(candidate.settings, BayesSettings)
    default_sweeps = sizes_of(problem, candidate.settings).sweeps
    race_sweeps = default_sweeps // 10
    # A small log can afford steadier weights, unless cross-fitting runs its race three times.
    if problem.rows < _SMALL_LOG_ROWS and not problem.random:
        race_sweeps = default_sweeps // 6
    race_sweeps = max(_MIN_RACE_SWEEPS, race_sweeps)
    least_sweeps = race_sweeps
    if is_leading:  # it gives the intervals, so it needs its draws whatever its weight
        least_sweeps = max(_MIN_LEADING_SWEEPS, default_sweeps // 4)
    full_sweeps = max(least_sweeps, 2 * default_sweeps // 5)
    short = _bayes_member(candidate, problem, sweeps=race_sweeps)
    return RacedBayes(
        short.candidate,
        short.seconds,
        full_sweeps=full_sweeps,
        least_sweeps=least_sweeps,
        full_seconds=_bayes_member(candidate, problem, sweeps=full_sweeps).seconds,
    )


def _gaussian_bayes_member(method: LogMethod, problem: LogProblem) -> LogMember:
    """Make a second `bayes` that errs unlike the first: Gaussian, and of another rank."""
    candidate = method.candidate({"likelihood": "gaussian", "draws": 4})
    assert isinstance(candidate.settings, BayesSettings)
    # Item features leave factors little to do. Without them, more factors find more.
    if problem.context.item_features:
        label = "narrow bayes"
        sizes = {"rank": 1, "components": 0}
    else:
        label = "wide bayes"
        sizes = {"rank": 2 * sizes_of(problem, candidate.settings).rank + 2}
    settings = candidate.settings.updated(sizes)
    return _raced(replace(candidate, label=label, settings=settings), problem)


def _joint_bayes_member(method: LogMethod, problem: LogProblem) -> LogMember:
    joint = replace(method, name="joint bayes", learner=partial(BayesLearner, jointly=True))
    return _raced(joint.candidate({"components": 0, "draws": 4}), problem)


def _autorec_member(problem: LogProblem) -> LogMember:
    n_rows = len(problem.log)
    n_ids = sum(problem.shape)
    units = min(_MAX_AUTOREC_UNITS, 1 + 50 * n_rows // n_ids)
    method = _find_method("autorec-item-sn", RATING_METHODS)
    candidate = method.candidate({"hidden": units} | _AUTOREC_SCHEDULE)
    return Member(candidate, 0.5 + 2.4e-8 * (n_rows * (40 + units) + 25 * n_ids * units))


def _factorisation_member(problem: LogProblem) -> LogMember:
    """Choose the matrix factorisation whose loss suits the data at hand."""
    kind = problem.context.kind
    if problem.random:
        name = "pooled"
    elif kind is Feedback.POSITIVES:
        name = "naive"
    else:
        name = "ips"

    rule = problem.log.positive
    softness = 0.0
    if kind is Feedback.RATINGS and rule is not None and rule.comparison != "==":
        softness = _LABEL_SOFTNESS

    method = _find_method(name, DEBIASING_METHODS)
    candidate = method.candidate({"softness": softness, "calibrate": False})
    n_rows = len(problem.log) + len(problem.context.unclicked or ())
    return Member(candidate, 0.8 + 2e-5 * (n_rows + 4 * sum(problem.shape)))


def _find_method(name: str, methods: tuple[LogMethod, ...]) -> LogMethod:
    return next(method for method in methods if method.name == name)
