"""The methods that may join `bayes` in a blend, most useful first, and what each would cost."""

from collections.abc import Iterator
from dataclasses import replace

from unskew.data.observations import Kind
from unskew.models import bayes, debiasing, rating
from unskew.models.auto.plan import AutoSettings, Candidate, sampled
from unskew.models.bayes.learner import sizes_of
from unskew.models.bayes.settings import BayesSettings
from unskew.models.method import Method
from unskew.models.pairs.problem import Problem

_SOFTNESS = 0.35
_EASE_WEIGHTS = 25_000_000
_AUTOREC_UNITS = 500


def for_rating(problem: Problem, settings: AutoSettings) -> Iterator[Candidate]:
    yield sampled(bayes.FOR_RATING.arm({}), problem)
    yield from _on_numbers(bayes.FOR_RATING, problem)
    rows, ids = len(problem.log), sum(problem.shape)
    units = min(_AUTOREC_UNITS, 1 + 50 * rows // ids)
    arm = _named("autorec-item-sn", rating.METHODS).arm({"hidden": units})
    yield Candidate(arm, 1 + 1e-7 * (rows * (40 + units) + 25 * ids * units))


def for_debiasing(problem: Problem, settings: AutoSettings) -> Iterator[Candidate]:
    yield sampled(bayes.FOR_DEBIASING.arm({}), problem)
    kind, rule, (users, items) = problem.context.kind, problem.log.positive, problem.shape
    rows = len(problem.log) + len(problem.context.unclicked or ())
    graded = kind is Kind.RATINGS and rule is not None and rule.comparison != "=="
    if kind is Kind.POSITIVES:
        name, effort = "pooled" if problem.random else "naive", 2
    else:
        name, effort = ("res-dr", 4) if problem.random else ("ips", 2)
    arm = _named(name, debiasing.METHODS).arm({"softness": _SOFTNESS * graded})
    yield Candidate(arm, effort * (0.4 + 1e-5 * (rows + 4 * (users + items))))

    inputs = min(items, 1 + _EASE_WEIGHTS // items)
    shared = (problem.seen.sum(1).astype(float) ** 2).sum()
    arm = _named("ease", debiasing.METHODS).arm({"most_weights": _EASE_WEIGHTS})
    yield Candidate(arm, 0.1 + 1e-8 * shared + inputs * (inputs + items) * (2e-8 + 7e-11 * inputs))
    yield from _on_numbers(bayes.FOR_DEBIASING, problem)


def _on_numbers(method: Method, problem: Problem) -> Iterator[Candidate]:
    """`bayes` again, unlike the first: it reads grades as numbers, at another rank."""
    if problem.context.kind is not Kind.RATINGS:
        return
    arm = method.arm({"likelihood": "gaussian", "draws": 4})
    assert isinstance(arm.settings, BayesSettings)
    usual = sizes_of(problem, arm.settings)
    # Item features leave factors little to do. Without them, more factors find more.
    label, sizes = "wide bayes", {"rank": 2 * usual.rank + 2}
    if problem.context.item_features:
        label, sizes = "narrow bayes", {"rank": 1, "components": 0}
    yield sampled(replace(arm, label=label), problem, **sizes, sweeps=usual.sweeps // 2)


def _named(name: str, methods: tuple[Method, ...]) -> Method:
    return next(method for method in methods if method.name == name)
