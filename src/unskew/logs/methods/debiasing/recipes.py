"""The debiasing methods. docs/methods.md gives each one's loss, and our departures."""

from collections.abc import Callable

from unskew.core.method import Access
from unskew.logs.methods.debiasing import head_specs, terms
from unskew.logs.methods.debiasing.batch import Head
from unskew.logs.methods.debiasing.head_specs import Dimensions, HeadForm
from unskew.logs.methods.debiasing.recipe import Phase, Recipe
from unskew.logs.methods.debiasing.steps import Ascent, LookAhead
from unskew.logs.methods.debiasing.term import Term

PROPENSITIES = Phase({terms.exposure: 1})
_IMPUTATION = Phase({terms.imputation: 1})
_BOTH = Access.LOG_AND_RANDOM

_BASELINES = (
    Recipe("naive", [Phase({terms.naive: 1})], simple=True),
    Recipe(
        "uniform",
        [Phase({terms.uniform: 1})],
        access=Access.RANDOM,
        forms={Head.OUTCOME: head_specs.outcome_of_random_rows},
        simple=True,
    ),
    Recipe("pooled", [Phase({terms.pooled: 1})], access=_BOTH, simple=True),
)

_WEIGHTING = (
    Recipe(
        "eib",
        [Phase({terms.eib: 1})],
        access=Access.LOG_AND_ANY_RANDOM,
        forms={Head.OUTCOME: head_specs.outcome_of_all_pairs},
    ),
    Recipe("ips", [Phase({terms.ips: 1})], [PROPENSITIES]),
    Recipe("snips", [Phase({terms.snips: 1})], [PROPENSITIES]),
    Recipe(
        "dr",
        [Phase({terms.dr: 1})],
        [PROPENSITIES],
        Access.LOG_AND_ANY_RANDOM,
        # With a constant imputer, cross-entropy makes this loss unbounded below.
        defaults={"loss": "squared"},
    ),
    Recipe("dr-jl", [_IMPUTATION, Phase({terms.dr: 1})], [PROPENSITIES]),
    Recipe(
        "mrdr",
        [Phase({terms.least_variance: 1}), Phase({terms.dr: 1})],
        [PROPENSITIES],
        forms={Head.IMPUTATION: head_specs.imputation_under_squared_weights},
    ),
    Recipe(
        "stable-dr",
        [_IMPUTATION, Phase({terms.exposure: 1, terms.stability: 1}), Phase({terms.snips: 1})],
    ),
)


def _robust(name: str, risk: Term, *before: Phase) -> Recipe:
    phases = [*before, Phase({risk.training(Head.WEIGHT): 1}, Ascent), Phase({risk: 1})]
    heads = {
        Head.OUTCOME: head_specs.outcome_under_largest_weights,
        Head.WEIGHT: head_specs.adversary,
    }
    return Recipe(name, phases, [PROPENSITIES], forms=heads)


_ROBUST = _robust("rd-ips", terms.robust_ips), _robust("rd-dr", terms.robust_dr, _IMPUTATION)

_ESMM = {terms.joint.training(Head.OUTCOME, Head.PROPENSITY): 1.0, terms.exposure: 1.0}
_IPS, _DR = {terms.ips: 1.0}, {terms.dr: 1.0, terms.imputation_over_all_pairs: 1.0}
_IMPUTER = {Head.IMPUTATION: head_specs.imputation_of_logged_rows}
_SHARED = {"shared": True}
_MULTI_TASK = (
    Recipe(
        "esmm",
        [Phase(_ESMM)],
        forms={Head.OUTCOME: head_specs.outcome_of_all_pairs},
        defaults=_SHARED,
    ),
    Recipe("multi-ips", [Phase({**_IPS, terms.exposure: 1})], defaults=_SHARED),
    Recipe("multi-dr", [Phase({**_DR, terms.exposure: 1})], forms=_IMPUTER, defaults=_SHARED),
    Recipe("escm2-ips", [Phase(_IPS | _ESMM)], defaults=_SHARED),
    Recipe("escm2-dr", [Phase(_DR | _ESMM)], forms=_IMPUTER, defaults=_SHARED),
)

_AUTODEBIAS = {terms.reweighted: 1.0, terms.pseudo_labelled: 0.3}
_META_HEADS = Head.WEIGHT, Head.IMPUTATION_WEIGHT, Head.IMPUTATION
_WITH_RANDOM_ROWS = (
    Recipe(
        "cause",
        [Phase({terms.naive: 1, terms.twin: 1, terms.alignment: 0.01})],
        access=_BOTH,
        forms={Head.TEACHER: head_specs.twin_for_random_rows},
    ),
    Recipe(
        "kd-label",
        [Phase({terms.naive: 0.7, terms.distillation: 0.3})],
        [Phase({terms.teaching: 1})],
        _BOTH,
    ),
    Recipe(
        "autodebias",
        [
            Phase({t.training(*_META_HEADS): w for t, w in _AUTODEBIAS.items()}, LookAhead),
            Phase(_AUTODEBIAS),
        ],
        access=_BOTH,
        forms={Head.IMPUTATION: head_specs.imputation_by_label},
    ),
    Recipe(
        "bal-ips",
        [
            Phase({terms.evenness: 1, terms.consistency(terms.balanced_ips, Head.WEIGHT): 10}),
            Phase({terms.balanced_ips: 1}),
        ],
        [PROPENSITIES],
        _BOTH,
    ),
    Recipe(
        "bal-dr",
        [
            _IMPUTATION,
            Phase(
                {
                    terms.evenness: 1,
                    terms.imputed_evenness: 1,
                    terms.consistency(terms.balanced_dr, Head.WEIGHT, Head.IMPUTATION_WEIGHT): 10,
                }
            ),
            Phase({terms.balanced_dr: 1}),
        ],
        [PROPENSITIES],
        _BOTH,
    ),
)

_GAMMA = 0.01
_FOR_IPS = {terms.joint: 1, terms.consistency(terms.ips, Head.PROPENSITY_RESIDUAL): _GAMMA}
_FOR_DR = {
    terms.joint: 1,
    terms.consistency(terms.dr, Head.PROPENSITY_RESIDUAL, Head.IMPUTATION_RESIDUAL): _GAMMA,
}


def _res(name: str, weights: dict[Term, float]) -> Recipe:
    # The paper weighs L_U like L_B, so that a few hundred rows count as much as the whole log.
    # That helps calibration and harms ranking, by amounts that only validation rows can tell.
    phases, defaults = [Phase(weights | {terms.uniform: 0.1})], {"weights.uniform": "auto"}
    return Recipe(name, phases, [PROPENSITIES], _BOTH, defaults=defaults)


def _plus(
    name: str, weights: dict[Term, float], outcome: Callable[[Dimensions], HeadForm], shared: bool
) -> Recipe:
    return Recipe(
        name,
        [Phase(weights | {terms.moments: 1, terms.joint: 1, terms.random_rows: 2})],
        [PROPENSITIES],
        _BOTH,
        forms={Head.OUTCOME: outcome},
        cross_fitted=True,
        defaults={"max_weight": 50, "shared": shared},
    )


_RESIDUAL = (
    _res("res-ips", {terms.ips: 1, **_FOR_IPS}),
    _res("res-dr", {terms.dr: 1, terms.imputation: 1, **_FOR_DR}),
    # On shared tables, exposure informs taste. In simulations that helps, unless an imputer shares.
    _plus("res-ips-plus", {terms.tempered_ips: 1}, head_specs.outcome, shared=True),
    _plus(
        "res-dr-plus",
        {terms.tempered_dr: 1, terms.corrected_imputation: 2},
        head_specs.outcome_that_echoes_its_imputer,
        shared=False,
    ),
)

RECIPES = *_BASELINES, *_WEIGHTING, *_ROBUST, *_MULTI_TASK, *_WITH_RANDOM_ROWS, *_RESIDUAL
