"""Trains any recipe."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, create_model, field_validator
from scipy.special import logit
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from unskew.errors import suggest
from unskew.models.debiasing.batch import Constants, Head, Loss
from unskew.models.debiasing.blocks import cut_into_blocks
from unskew.models.debiasing.descent import Descent, Prior
from unskew.models.debiasing.recipe import Phase, Recipe
from unskew.models.method import Access, Attempt, Method, Searched, to_numpy
from unskew.models.problem import Entries, Problem
from unskew.models.scorer import Scorer
from unskew.nn.factorisation import Factorisation
from unskew.training.loop import Schedule, Step, train
from unskew.training.search import Guess

_PROPENSITY_OFFSET_PENALTY = 5
_RESIDUAL_OFFSET_PENALTY = 10


class RecipeSettings(Schedule):
    default_weights: ClassVar[dict[str, float]] = {}

    rank: int = Field(32, ge=0)
    nuisance_rank: int = Field(8, ge=0)
    penalty: Searched = None
    offset_penalty: Searched = None
    loss: Loss = "cross_entropy"
    max_weight: float = Field(5, ge=1)
    sample_ratio: float = Field(0.5, gt=0)
    weights: dict[str, NonNegativeFloat] = Field({}, validate_default=True)

    @field_validator("weights")
    @classmethod
    def _complete_weights(cls, given: dict[str, float]) -> dict[str, float]:
        for name in given.keys() - cls.default_weights.keys():
            raise ValueError(f"there is no term {name!r}. {suggest(name, cls.default_weights)}")
        return cls.default_weights | given


class RecipeLearner:
    def __init__(self, recipe: Recipe, problem: Problem, settings: RecipeSettings) -> None:
        self._recipe, self._problem = recipe, problem
        self.validation = problem.entries(problem.validation)
        learnt_from = problem.random if recipe.access is Access.RANDOM else problem.log
        assert learnt_from
        self._rows, self._rate = len(learnt_from), _smoothed_rate(learnt_from.targets)
        self._all_pairs = math.prod(problem.shape)
        self._density = (problem.seen.nnz + 0.5) / (self._all_pairs + 1)
        base_rate = _smoothed_rate((problem.random or problem.log).targets)
        constants = Constants(settings.loss, self._density / settings.max_weight, base_rate)
        self._blocks = cut_into_blocks(problem, settings.sample_ratio, constants)

        self._fixed: dict[Head, Factorisation] = {}
        if recipe.warm_up:
            heads, steps = self._start(recipe.warm_up, settings)
            network = nn.ModuleList(heads.values())
            train(network, steps, Schedule(epochs=max(1, settings.epochs // 2)))
            network.requires_grad_(False)
            self._fixed = heads

    def guesses(self) -> dict[str, Guess]:
        deviation = math.sqrt(self._rate * (1 - self._rate))
        return {
            "penalty": Guess(0.55 * deviation * self._noise_edge, 1.4),
            "offset_penalty": Guess(0.7, 4),
        }

    def attempt(self, settings: RecipeSettings) -> Attempt:
        heads, steps = self._start(self._recipe.phases, settings)
        outcome = heads[Head.OUTCOME]

        def log_loss(entries: Entries) -> Tensor:
            return binary_cross_entropy_with_logits(outcome(entries.pattern), entries.targets)

        def scorer() -> Scorer:
            factors = outcome.user_factors, outcome.item_factors
            offsets = outcome.user_offsets, outcome.item_offsets + outcome.level
            return Scorer.of_known_ids(*to_numpy(*factors, *offsets))

        return Attempt(nn.ModuleList(heads.values()), steps, log_loss, scorer)

    @property
    def _noise_edge(self) -> float:
        """The top singular value of unit noise on the observed entries.

        A penalty above it keeps factors from fitting noise, so useful ones scale with it.
        """
        return sum(math.sqrt(self._rows / size) for size in self._problem.shape)

    def _start(
        self, phases: Sequence[Phase], settings: RecipeSettings
    ) -> tuple[dict[Head, Factorisation], list[Step]]:
        """Fresh heads for these phases, and a step for each phase."""
        problem, generator = self._problem, self._problem.generator()
        levels = {
            Head.OUTCOME: logit(self._rate),
            Head.IMPUTATION: logit(self._rate),
            Head.PROPENSITY: logit(self._density),
        }
        heads = {
            head: Factorisation(
                problem.shape, _rank(head, settings), levels.get(head, 0), generator
            )
            for head in Head
            if any(head in phase.heads for phase in phases)
        }
        for network in heads.values():
            network.to(problem.device)
        steps: list[Step] = [
            Descent(
                {term: settings.weights[term.name] for term in phase.terms},
                heads | self._fixed,
                {head: self._prior(head, settings) for head in phase.heads},
                self._blocks,
                problem.seed,
            )
            for phase in phases
        ]
        return heads, steps

    def _prior(self, head: Head, settings: RecipeSettings) -> Prior:
        chosen = settings.penalty or 0, settings.offset_penalty or 0
        edge, residual = self._noise_edge, _RESIDUAL_OFFSET_PENALTY
        random_rows = len(self._problem.random or ())
        return {
            Head.OUTCOME: Prior(*chosen, 0, self._rows),
            Head.IMPUTATION: Prior(*chosen, 0, self._rows * self._density),
            Head.PROPENSITY: Prior(edge, _PROPENSITY_OFFSET_PENALTY, 0, self._all_pairs),
            Head.PROPENSITY_RESIDUAL: Prior(edge, residual, 0, self._all_pairs),
            # Only one scalar condition speaks to this head, so even its level needs a prior.
            Head.IMPUTATION_RESIDUAL: Prior(edge, residual, residual, random_rows),
        }[head]


def method_of(recipe: Recipe) -> Method:
    def bytes_needed(problem: Problem, settings: RecipeSettings) -> float:
        width = sum(_rank(head, settings) + 1 for head in recipe.heads)
        pairs = len(problem.log) * (1 + settings.sample_ratio)
        return 24 * width * sum(problem.shape) + (50 + 20 * len(recipe.weights)) * pairs

    own: dict[str, Any] = {"default_weights": (ClassVar[dict[str, float]], recipe.weights)}
    return Method(
        recipe.name,
        create_model("RecipeSettings", __base__=RecipeSettings, **own),
        partial(RecipeLearner, recipe),
        bytes_needed,
        "rank, nuisance_rank or sample_ratio",
        recipe.access,
        recipe.simple,
        recipe.defaults,
    )


def _rank(head: Head, settings: RecipeSettings) -> int:
    return settings.rank if head is Head.OUTCOME else settings.nuisance_rank


def _smoothed_rate(targets: np.ndarray) -> float:
    return (targets.sum() + 0.5) / (len(targets) + 1)
