"""Trains any recipe."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from unskew.core.method import Access, to_numpy
from unskew.kernels import Entries
from unskew.logs.methods.debiasing import head_specs, propensities
from unskew.logs.methods.debiasing.batch import Constants, Head
from unskew.logs.methods.debiasing.blocks import Block, cut_into_blocks
from unskew.logs.methods.debiasing.descriptors import described
from unskew.logs.methods.debiasing.heads import Heads
from unskew.logs.methods.debiasing.network import HeadNetwork
from unskew.logs.methods.debiasing.propensities import smoothed_rate
from unskew.logs.methods.debiasing.recipe import Phase, Recipe, heads_of
from unskew.logs.methods.debiasing.settings import RecipeSettings
from unskew.logs.methods.debiasing.targets import for_training
from unskew.logs.methods.learner import NetworkLearner, TrainingSetup
from unskew.logs.methods.problem import LogProblem
from unskew.logs.scorers.product import Product
from unskew.nn.factorisation import Vectors
from unskew.training.coordinate_search import Guess
from unskew.training.loop import Schedule, Step, train


class RecipeLearner(NetworkLearner):
    def __init__(self, recipe: Recipe, problem: LogProblem, settings: RecipeSettings) -> None:
        together = settings.shared or not settings.gradient_stops
        self._recipe, self._settings = recipe.all_at_once() if together else recipe, settings
        self._features, self._for_outcome = described(problem, settings)
        self._problem = problem = for_training(problem, settings)
        self.validation = problem.entries(problem.validation)
        learnt_from = problem.random if recipe.access is Access.RANDOM else problem.log
        assert learnt_from
        self._rate = smoothed_rate(learnt_from.targets)
        self._deviation = float(np.append(learnt_from.targets, (0, 1)).std())
        self._noise_edge = sum(math.sqrt(len(learnt_from) / size) for size in problem.shape)

        self._choice = propensities.resolve(settings.propensity, problem)
        formula = propensities.GIVEN.get(self._choice) if Head.PROPENSITY in recipe.heads else None
        given = formula(problem, problem.log) if formula else None
        blocks = cut_into_blocks(problem, settings.sample_ratio, given, self._choice == "logged")
        self._folds = [[block.with_random(*fold) for block in blocks] for fold in self._halves()]

        self.warmed_up: dict[Head, HeadNetwork] = {}
        if self._recipe.warm_up:
            random = problem.entries(problem.random)
            blocks = [block.with_random(random, random) for block in blocks]
            networks, steps = self._start(self._recipe.warm_up, blocks, settings)
            schedule = Schedule(epochs=max(1, settings.epochs // 2))
            train(nn.ModuleList(networks.values()), steps, schedule)
            for network in networks.values():
                network.requires_grad_(False).frozen = True
            self.warmed_up = networks

    def guesses(self) -> dict[str, Guess]:
        deviation, settings = self._deviation, self._settings
        guesses = {
            "penalty": Guess(0.55 * deviation * self._noise_edge, 1.4),
            "offset_penalty": Guess(0.7, 4),
        }
        if Head.PROPENSITY in self._recipe.heads:
            guesses["max_weight"] = Guess(settings.max_weight, 1.7)
        # Within a phase only the ratios of weights matter, so its first one stays.
        firsts = {next(iter(phase.terms)).name for phase in self._recipe.phases}
        for term, weight in (pair for phase in self._recipe.phases for pair in phase.terms.items()):
            if term.name not in firsts or settings.weights[term.name] is None:
                guesses[f"weights.{term.name}"] = Guess(weight, 3)
        return guesses

    def start(self, settings: RecipeSettings) -> TrainingSetup:
        folds = [self._start(self._recipe.phases, blocks, settings) for blocks in self._folds]
        outcomes = [ids for networks, _ in folds if (ids := networks[Head.OUTCOME].ids)]

        def log_loss(entries: Entries) -> Tensor:
            logits = torch.stack([outcome().at(entries.pattern) for outcome in outcomes]).mean(0)
            return binary_cross_entropy_with_logits(logits, entries.values)

        return TrainingSetup(
            nn.ModuleList(network for networks, _ in folds for network in networks.values()),
            [step for _, steps in folds for step in steps],
            log_loss,
            lambda: scorer_of([outcome() for outcome in outcomes]),
        )

    def _halves(self) -> Iterator[tuple[Entries | None, Entries | None]]:
        """For each fold, the random rows to train on and those that witness."""
        problem, rows = self._problem, self._problem.random
        if not (self._recipe.cross_fitted and rows and len(rows) > 1):
            whole = problem.entries(rows)
            yield whole, whole
            return
        # Dealing in the order of labels gives both halves the same share of positives.
        first = np.argsort(np.lexsort((rows.pair_keys(), rows.targets))) % 2 == 0
        one, other = problem.entries(rows[first]), problem.entries(rows[~first])
        yield from [(one, other), (other, one)]

    def _start(
        self, phases: Sequence[Phase], blocks: Sequence[Block], settings: RecipeSettings
    ) -> tuple[dict[Head, HeadNetwork], list[Step]]:
        """Fresh heads for these phases, and a step for each phase."""
        problem, networks = self._problem, self._networks(heads_of(phases), settings)
        base_rate = smoothed_rate((problem.random or problem.log).targets)
        floor = problem.density / settings.max_weight
        constants = Constants(
            settings.loss, problem.density, floor, settings.tempering, base_rate, settings.gamma
        )
        heads = Heads(networks | self.warmed_up, blocks, constants)

        given = {name: weight for name, weight in settings.weights.items() if weight is not None}
        weights = self._recipe.weights | given

        def step(phase: Phase) -> Step:
            terms = (
                t if settings.gradient_stops else t.training(*phase.heads) for t in phase.terms
            )
            return phase.rule({term: weights[term.name] for term in terms}, heads, problem.seed)

        return networks, [step(phase) for phase in phases]

    def _networks(self, heads: Sequence[Head], settings: RecipeSettings) -> dict[Head, HeadNetwork]:
        problem, generator, networks = self._problem, self._problem.generator(), {}
        dimensions = _dimensions(problem, settings, self._rate, self._noise_edge)
        for head in heads:
            form = (head_specs.USUAL | dict(self._recipe.forms))[head](dimensions)
            if head is Head.PROPENSITY and self._choice == "logistic":
                form = replace(form, rank=0)
            shares = settings.shared and bool(form.rank) and head is not Head.OUTCOME
            form = replace(form, rank=settings.rank) if shares else form
            known = self._for_outcome if head is Head.OUTCOME else self._features
            inputs = known if form.sees_features else (None, None)
            hidden = settings.hidden if settings.backbone == "neural" and form.sees_features else 0
            networks[head] = network = HeadNetwork(form, problem.shape, generator, inputs, hidden)
            if network.ids and (shares or form.borrows_users):
                lender = networks[Head.OUTCOME].ids
                assert lender
                network.ids.borrow_tables(lender, items_too=not form.borrows_users)
        return {head: network.to(problem.device) for head, network in networks.items()}


def scorer_of(folds: Sequence[Vectors]) -> Product:
    """The mean of the folds' logits, as one wider factorisation."""
    users, items, user_offsets, item_offsets = zip(*folds, strict=True)
    factors = torch.cat(users, 1) / len(folds), torch.cat(items, 1)
    offsets = torch.stack(user_offsets).mean(0), torch.stack(item_offsets).mean(0)
    return Product.of_known_ids(*to_numpy(*factors, *offsets))


def _dimensions(
    problem: LogProblem, settings: RecipeSettings, rate: float, edge: float
) -> head_specs.Dimensions:
    return head_specs.Dimensions(
        logged=len(problem.log),
        random=len(problem.random or ()),
        all_pairs=problem.all_pairs,
        density=problem.density,
        rate=rate,
        noise_edge=edge,
        rank=settings.rank,
        nuisance_rank=settings.nuisance_rank,
        penalty=settings.penalty or 0,
        offset_penalty=settings.offset_penalty or 0,
        gamma=settings.gamma,
    )
