"""The members of `auto` for labels, most useful first, with the seconds that each would take."""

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
_MIN_SWEEPS = 10
_ENOUGH_SWEEPS = 30
_SMALL_BAYES = {"rank": 6, "components": 8}
_JOINT_BAYES = replace(
    BAYES_FOR_DEBIASING, name="joint bayes", learner=partial(BayesLearner, jointly=True)
)


def rating_members(problem: LogProblem) -> list[LogMember]:
    members = [_bayes_member(BAYES_FOR_RATING.candidate({}), problem)]
    if problem.context.kind is Feedback.RATINGS:
        members.append(_gaussian_bayes_member(BAYES_FOR_RATING, problem))
    members.append(_autorec_member(problem))
    return members


def debiasing_members(problem: LogProblem) -> list[LogMember]:
    kind = problem.context.kind
    members = [_bayes_member(BAYES_FOR_DEBIASING.candidate({}), problem)]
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
        candidate = _JOINT_BAYES.candidate({"components": 0, "draws": 4})
        members.append(_bayes_member(candidate, problem))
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


def _gaussian_bayes_member(method: LogMethod, problem: LogProblem) -> LogMember:
    """Make a second `bayes` that errs unlike the first: Gaussian, and of another rank."""
    candidate = method.candidate({"likelihood": "gaussian", "draws": 4})
    assert isinstance(candidate.settings, BayesSettings)
    default = sizes_of(problem, candidate.settings)
    sweeps = default.sweeps // 2
    # Item features leave factors little to do. Without them, more factors find more.
    if problem.context.item_features:
        narrow = replace(candidate, label="narrow bayes")
        return _bayes_member(narrow, problem, rank=1, components=0, sweeps=sweeps)
    wide = replace(candidate, label="wide bayes")
    return _bayes_member(wide, problem, rank=2 * default.rank + 2, sweeps=sweeps)


def _autorec_member(problem: LogProblem) -> LogMember:
    n_rows = len(problem.log)
    n_ids = sum(problem.shape)
    units = min(_MAX_AUTOREC_UNITS, 1 + 50 * n_rows // n_ids)
    candidate = _find_method("autorec-item-sn", RATING_METHODS).candidate({"hidden": units})
    return Member(candidate, 1 + 1e-7 * (n_rows * (40 + units) + 25 * n_ids * units))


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
