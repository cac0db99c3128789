"""The debiasing methods."""

from unskew.models.debiasing import terms
from unskew.models.debiasing.batch import Head
from unskew.models.debiasing.recipe import Phase, Recipe
from unskew.models.method import Access

_PROPENSITIES = (Phase({terms.exposure: 1}),)

# The paper weighs L_U like L_B. A few hundred rows then count as much as the whole log, and
# half that weight ranks better on validation rows.
_RES_SHARED = {terms.joint: 1, terms.uniform: 0.5}
_GAMMA = 0.01

RECIPES = (
    Recipe("naive", (Phase({terms.naive: 1}),), simple=True),
    Recipe("uniform", (Phase({terms.uniform: 1}),), access=Access.RANDOM, simple=True),
    Recipe("pooled", (Phase({terms.pooled: 1}),), access=Access.LOG_AND_RANDOM, simple=True),
    Recipe("ips", (Phase({terms.ips: 1}),), _PROPENSITIES),
    Recipe(
        "dr",
        (Phase({terms.dr: 1}),),
        _PROPENSITIES,
        Access.LOG_AND_ANY_RANDOM,
        # With a constant imputer, cross-entropy makes this loss unbounded below.
        defaults={"loss": "squared"},
    ),
    Recipe(
        "res-ips",
        (
            Phase(
                {
                    terms.ips: 1,
                    **_RES_SHARED,
                    terms.consistency(terms.ips, Head.PROPENSITY_RESIDUAL): _GAMMA,
                }
            ),
        ),
        _PROPENSITIES,
        Access.LOG_AND_RANDOM,
    ),
    Recipe(
        "res-dr",
        (
            Phase(
                {
                    terms.dr: 1,
                    terms.imputation: 1,
                    **_RES_SHARED,
                    terms.consistency(
                        terms.dr, Head.PROPENSITY_RESIDUAL, Head.IMPUTATION_RESIDUAL
                    ): _GAMMA,
                }
            ),
        ),
        _PROPENSITIES,
        Access.LOG_AND_RANDOM,
    ),
)
