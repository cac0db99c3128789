"""Methods that fit a teacher on the random sample, and pull the log's model toward it.

- `cause` ties the two models' item vectors: Bonner and Vasile, "Causal Embeddings for
  Recommendation", RecSys 2018.
- `kd-label` distils the teacher's predictions: Liu et al., "A General Knowledge Distillation
  Framework for Counterfactual Recommendation via Uniform Data", SIGIR 2020.
"""

from dataclasses import replace

from torch import Tensor
from torch.nn.functional import softplus

from unskew.core.method import Access
from unskew.logs.methods.debiasing import head_specs
from unskew.logs.methods.debiasing.batch import Batch, Head, Pairs
from unskew.logs.methods.debiasing.head_specs import Dimensions, HeadSpec
from unskew.logs.methods.debiasing.recipe import Phase, Recipe
from unskew.logs.methods.debiasing.recipes.baselines import naive
from unskew.logs.methods.debiasing.term import trains


def _teacher_cross_entropy(random: Pairs) -> Tensor:
    return softplus(random.logit(Head.TEACHER)) - random.labels * random.logit(Head.TEACHER)


@trains(Head.TEACHER)
def twin(batch: Batch) -> Tensor:
    """CausE's loss on U, where a random row counts like a logged one: Σ_U ℓ(r, teacher) / |B|."""
    return _teacher_cross_entropy(batch.random).sum() / batch.log.size


@trains(Head.OUTCOME)
def alignment(batch: Batch) -> Tensor:
    """The distance from the outcome's item vectors to the teacher's: ‖V_B − V_U‖₁ / |B|."""
    distance = (batch.item_vectors(Head.OUTCOME) - batch.item_vectors(Head.TEACHER)).abs().sum()
    # Every block of users sees all items, so it counts the distance by its share of the log.
    return distance * (len(batch.log.labels) / batch.log.size**2)


@trains(Head.TEACHER)
def teaching(batch: Batch) -> Tensor:
    """The teacher's loss on the random sample: mean_U ℓ(r, teacher)."""
    return batch.random.mean(_teacher_cross_entropy(batch.random))


@trains(Head.OUTCOME)
def distillation(batch: Batch) -> Tensor:
    """The error against the teacher's soft labels: mean_B ℓ(teacher, r̂)."""
    log = batch.log
    return log.mean(log.error_if(log.logit(Head.TEACHER).sigmoid()))


def _cause_teacher_spec(dimensions: Dimensions) -> HeadSpec:
    """Give the teacher an item table of its own, and the outcome's user table."""
    return replace(head_specs.outcome(dimensions), shares_user_table=True)


CAUSE = Recipe(
    "cause",
    phases=[Phase({naive: 1, twin: 1, alignment: 0.01})],
    access=Access.LOG_AND_RANDOM,
    forms={Head.TEACHER: _cause_teacher_spec},
)

KD_LABEL = Recipe(
    "kd-label",
    phases=[Phase({naive: 0.7, distillation: 0.3})],
    warm_up=[Phase({teaching: 1})],
    access=Access.LOG_AND_RANDOM,
)
