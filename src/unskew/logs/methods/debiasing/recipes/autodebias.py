"""AutoDebias: meta-learn the weights and pseudo-labels of the training loss on the random sample.

    L = mean_B w₁·e + mean_D w₂·ℓ(m, r̂)

w₁, w₂ and m are moved so that a trial step of the outcome model on L lowers L_U. That update is
`steps.LookAhead`.

Chen et al., "AutoDebias: Learning to Debias for Recommendation", SIGIR 2021.
"""

from scipy.special import logit
from torch import Tensor

from unskew.core.method import Access
from unskew.logs.methods.debiasing.batch import AssumedLabel, Batch, Head, Pairs
from unskew.logs.methods.debiasing.head_specs import Dimensions, HeadSpec
from unskew.logs.methods.debiasing.recipe import Phase, Recipe
from unskew.logs.methods.debiasing.steps import LookAhead
from unskew.logs.methods.debiasing.term import trains


@trains(Head.OUTCOME)
def reweighted(batch: Batch) -> Tensor:
    """The log's error under learnt weights: mean_B w₁·e."""
    log = batch.log
    return log.mean(log.logit(Head.WEIGHT).exp() * log.error)


def _pseudo_label_errors(pairs: Pairs, label: AssumedLabel) -> Tensor:
    weight = pairs.logit(Head.IMPUTATION_WEIGHT, label).exp()
    pseudo_label = pairs.logit(Head.IMPUTATION, label).sigmoid()
    return weight * pairs.error_if(pseudo_label)


@trains(Head.OUTCOME)
def pseudo_labelled(batch: Batch) -> Tensor:
    """The error against learnt pseudo-labels: mean_D w₂·ℓ(m, r̂).

    w₂ and m depend on the pair's label, or on its having none.
    """
    log = batch.log
    anywhere = batch.anywhere
    if_unlogged = anywhere.over_all_pairs(_pseudo_label_errors(anywhere, "unlogged"))
    correction = _pseudo_label_errors(log, "as_logged") - _pseudo_label_errors(log, "unlogged")
    return if_unlogged + log.over_all_pairs(correction)


def _pseudo_label_spec(dimensions: Dimensions) -> HeadSpec:
    """Learn three pseudo-labels: for negatives, for positives and for unlogged pairs."""
    return HeadSpec(
        n_rows=dimensions.n_random,
        rank=None,
        intercept_penalty=1,
        initial_logit=logit(dimensions.positive_rate),
        uses_label=True,
    )


_TERMS = {reweighted: 1.0, pseudo_labelled: 0.3}
_META_HEADS = Head.WEIGHT, Head.IMPUTATION_WEIGHT, Head.IMPUTATION
_META_TERMS = {term.training(*_META_HEADS): weight for term, weight in _TERMS.items()}

AUTODEBIAS = Recipe(
    "autodebias",
    phases=[Phase(_META_TERMS, rule=LookAhead), Phase(_TERMS)],
    access=Access.LOG_AND_RANDOM,
    forms={Head.IMPUTATION: _pseudo_label_spec},
)
