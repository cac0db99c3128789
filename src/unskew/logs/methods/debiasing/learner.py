"""Train any recipe: build its heads, run its warm-up, and make a step for each of its phases."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from unskew.core.method import Access, to_numpy
from unskew.kernels import Entries
from unskew.logs.methods.debiasing import head_specs, propensities
from unskew.logs.methods.debiasing.batch import Head, LossConstants
from unskew.logs.methods.debiasing.blocks import Block, split_into_blocks
from unskew.logs.methods.debiasing.heads import Heads
from unskew.logs.methods.debiasing.network import HeadNetwork
from unskew.logs.methods.debiasing.propensities import smoothed_rate
from unskew.logs.methods.debiasing.recipe import Phase, Recipe, heads_of
from unskew.logs.methods.debiasing.settings import RecipeSettings
from unskew.logs.methods.debiasing.side_features import NO_FEATURES, side_features
from unskew.logs.methods.debiasing.targets import with_training_targets
from unskew.logs.methods.learner import NetworkLearner, TrainingSetup
from unskew.logs.methods.problem import LogProblem
from unskew.logs.scorers.product import FactorScorer
from unskew.nn.factorisation import Factorisation, Factors
from unskew.training.coordinate_search import Guess
from unskew.training.loop import Schedule, Step, train


class RecipeLearner(NetworkLearner):
    """The learner of a recipe. The blocks and the warm-up are shared by all trials of a search."""

    def __init__(self, recipe: Recipe, problem: LogProblem, settings: RecipeSettings) -> None:
        if settings.shared or not settings.gradient_stops:
            recipe = recipe.all_at_once()
        self._recipe = recipe
        self._settings = settings

        # The history is taken first, so that it holds no sampled negatives.
        self._outcome_features, self._nuisance_features = side_features(problem, settings)
        problem = with_training_targets(problem, settings)
        self._problem = problem
        self.validation = problem.entries(problem.validation)

        outcome_rows = problem.random if recipe.access is Access.RANDOM else problem.log
        assert outcome_rows
        self._positive_rate = smoothed_rate(outcome_rows.targets)
        # One label of each class is added, so that this is never zero.
        self._label_std = float(np.append(outcome_rows.targets, (0, 1)).std())
        self._noise_edge = sum(math.sqrt(len(outcome_rows) / size) for size in problem.shape)

        self._propensity_source = propensities.resolve_source(settings.propensity, problem)
        blocks = self._split_log()
        self._folds = [
            [block.with_random(random, witness) for block in blocks]
            for random, witness in self._random_folds()
        ]

        self.frozen_networks: dict[Head, HeadNetwork] = {}
        if recipe.warm_up:
            self.frozen_networks = self._warm_up(blocks)

    def guesses(self) -> dict[str, Guess]:
        """Return the starting point of the search over penalties, clipping and terms' weights."""
        guesses = {
            "penalty": Guess(0.55 * self._label_std * self._noise_edge, 1.4),
            "offset_penalty": Guess(0.7, 4),
        }
        if Head.PROPENSITY in self._recipe.heads:
            guesses["max_weight"] = Guess(self._settings.max_weight, 1.7)

        # Within a phase only the ratios of weights matter, so the first is searched only if asked.
        first_terms = {next(iter(phase.terms)).name for phase in self._recipe.phases}
        for phase in self._recipe.phases:
            for term, weight in phase.terms.items():
                if term.name not in first_terms or self._settings.weights[term.name] is None:
                    guesses[f"weights.{term.name}"] = Guess(weight, 3)
        return guesses

    def set_up(self, settings: RecipeSettings) -> TrainingSetup:
        """Make fresh heads for every fold. The prediction is the mean of the folds' logits."""
        all_networks = nn.ModuleList()
        steps: list[Step] = []
        outcomes: list[Factorisation] = []
        for blocks in self._folds:
            networks = self._build_networks(heads_of(self._recipe.phases), settings)
            all_networks.extend(networks.values())
            steps += self._build_steps(self._recipe.phases, networks, blocks, settings)
            outcome = networks[Head.OUTCOME].factorisation
            if outcome:
                outcomes.append(outcome)

        def log_loss(entries: Entries) -> Tensor:
            logits = torch.stack([outcome().at(entries.pattern) for outcome in outcomes]).mean(0)
            return binary_cross_entropy_with_logits(logits, entries.values)

        def scorer() -> FactorScorer:
            return mean_scorer([outcome() for outcome in outcomes])

        return TrainingSetup(all_networks, steps, log_loss, scorer)

    def _split_log(self) -> list[Block]:
        problem = self._problem
        formula = propensities.FORMULAS.get(self._propensity_source)
        fixed_propensities = None
        if formula and Head.PROPENSITY in self._recipe.heads:
            fixed_propensities = formula(problem, problem.log)
        return split_into_blocks(
            problem,
            self._settings.sample_ratio,
            fixed_propensities,
            each_repeat_counts=self._propensity_source == "logged",
        )

    def _random_folds(self) -> list[tuple[Entries | None, Entries | None]]:
        """Return each fold's random rows: those to train on, and those that it holds out."""
        rows = self._problem.random
        if not self._recipe.cross_fitted or not rows or len(rows) == 1:
            entries = self._problem.entries(rows)
            return [(entries, entries)]

        # Alternating in the order of labels gives both halves the same share of positives.
        ranks = np.argsort(np.lexsort((rows.pair_keys(), rows.targets)))
        in_first_half = ranks % 2 == 0
        first_half = self._problem.entries(rows[in_first_half])
        second_half = self._problem.entries(rows[~in_first_half])
        return [(first_half, second_half), (second_half, first_half)]

    def _warm_up(self, blocks: Sequence[Block]) -> dict[Head, HeadNetwork]:
        """Train the warm-up phases for half the epochs, and return their heads, frozen."""
        random = self._problem.entries(self._problem.random)
        blocks = [block.with_random(random, random) for block in blocks]
        networks = self._build_networks(heads_of(self._recipe.warm_up), self._settings)
        steps = self._build_steps(self._recipe.warm_up, networks, blocks, self._settings)

        schedule = Schedule(epochs=max(1, self._settings.epochs // 2))
        train(nn.ModuleList(networks.values()), steps, schedule)
        for network in networks.values():
            network.freeze()
        return networks

    def _build_steps(
        self,
        phases: Sequence[Phase],
        networks: dict[Head, HeadNetwork],
        blocks: Sequence[Block],
        settings: RecipeSettings,
    ) -> list[Step]:
        problem = self._problem
        constants = LossConstants(
            loss=settings.loss,
            density=problem.density,
            propensity_floor=problem.density / settings.max_weight,
            tempering=settings.tempering,
            base_rate=smoothed_rate((problem.random or problem.log).targets),
            gamma=settings.gamma,
        )
        heads = Heads(networks | self.frozen_networks, blocks, constants)

        weights = self._recipe.weights
        for name, weight in settings.weights.items():
            if weight is not None:
                weights[name] = weight

        steps: list[Step] = []
        for phase in phases:
            terms = list(phase.terms)
            if not settings.gradient_stops:
                terms = [term.training(*phase.heads) for term in terms]
            term_weights = {term: weights[term.name] for term in terms}
            steps.append(phase.rule(term_weights, heads, problem.seed))
        return steps

    def _build_networks(
        self, heads: Sequence[Head], settings: RecipeSettings
    ) -> dict[Head, HeadNetwork]:
        """Initialise the heads. The outcome is first among them, so others can share its tables."""
        problem = self._problem
        generator = problem.generator()
        dimensions = self._dimensions(settings)
        specs = head_specs.DEFAULTS | dict(self._recipe.forms)

        networks: dict[Head, HeadNetwork] = {}
        for head in heads:
            spec = specs[head](dimensions)
            if head is Head.PROPENSITY and self._propensity_source == "logistic":
                spec = replace(spec, rank=0)
            shares_tables = settings.shared and bool(spec.rank) and head is not Head.OUTCOME
            if shares_tables:
                spec = replace(spec, rank=settings.rank)

            features = NO_FEATURES
            hidden = 0
            if spec.uses_features:
                features = self._nuisance_features
                if head is Head.OUTCOME:
                    features = self._outcome_features
                if settings.backbone == "neural":
                    hidden = settings.hidden
            network = HeadNetwork(spec, problem.shape, generator, features, hidden)
            networks[head] = network

            if network.factorisation and (shares_tables or spec.shares_user_table):
                outcome = networks[Head.OUTCOME].factorisation
                assert outcome
                network.factorisation.share_tables(outcome, items_too=not spec.shares_user_table)

        return {head: network.to(problem.device) for head, network in networks.items()}

    def _dimensions(self, settings: RecipeSettings) -> head_specs.Dimensions:
        problem = self._problem
        return head_specs.Dimensions(
            n_logged=len(problem.log),
            n_random=len(problem.random or ()),
            n_pairs=problem.n_exposable_pairs,
            density=problem.density,
            positive_rate=self._positive_rate,
            noise_edge=self._noise_edge,
            rank=settings.rank,
            nuisance_rank=settings.nuisance_rank,
            penalty=settings.penalty or 0,
            offset_penalty=settings.offset_penalty or 0,
            gamma=settings.gamma,
        )


def mean_scorer(folds: Sequence[Factors]) -> FactorScorer:
    """Return the mean of the folds' logits, as one wider factorisation."""
    users = torch.cat([fold.users for fold in folds], 1) / len(folds)
    items = torch.cat([fold.items for fold in folds], 1)
    user_offsets = torch.stack([fold.user_offsets for fold in folds]).mean(0)
    item_offsets = torch.stack([fold.item_offsets for fold in folds]).mean(0)
    return FactorScorer.of_known_ids(*to_numpy(users, items, user_offsets, item_offsets))
