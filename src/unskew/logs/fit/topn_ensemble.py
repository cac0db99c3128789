"""`auto` for lists: the methods that the log and budget allow, their weights, and a re-ranker."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from unskew.core.auto import AutoSettings, BlendWeights, Ensemble, Member
from unskew.core.fitting import Fit, train_once
from unskew.core.search import Job
from unskew.logs.data.baskets import mean_basket_size, without_steps
from unskew.logs.data.interactions import Interactions
from unskew.logs.fit.topn import ListFitter, blend_of
from unskew.logs.fit.topn_baskets import BasketTrainer, Fitted
from unskew.logs.fit.topn_rows import has_later_baskets
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.als import ALS
from unskew.logs.methods.topn.audience import AUDIENCE
from unskew.logs.methods.topn.base import ListMethod, estimate_cost
from unskew.logs.methods.topn.blend import SOLE_SIGNAL, Blend
from unskew.logs.methods.topn.content import CONTENT
from unskew.logs.methods.topn.ease import EASE
from unskew.logs.methods.topn.feedback import EvaluationCases, ImplicitFeedback
from unskew.logs.methods.topn.graph import GRAPH
from unskew.logs.methods.topn.metrics import TUNING_CUTOFF
from unskew.logs.methods.topn.next_basket import basket_scorer
from unskew.logs.methods.topn.next_item import NEXT_ITEM
from unskew.logs.methods.topn.reranker import Reranker
from unskew.logs.methods.topn.reranker_training import Shortlists, train_reranker
from unskew.logs.methods.topn.scorer import ListScorer
from unskew.logs.methods.topn.text import TEXT
from unskew.logs.scorers.kernels import by_blocks
from unskew.stats.dcg import dcg, ideal_dcg
from unskew.training.coordinate_search import Guess, coordinate_search

_Member: TypeAlias = Member[LogProblem, IndexedScorer]
_Fit: TypeAlias = Fit[LogProblem, IndexedScorer]
_Bags: TypeAlias = Sequence[Sequence[_Fit]]
"""Each member's fits. Members are not bagged here, so each has one."""

_MIN_TUNING_USERS = 100
"""With fewer users who have a validation row, the guesses are safer than any search."""
_MIN_ROWS_FOR_FACTORS = 5000
_TYPICAL_TRIALS = 14
_TYPICAL_TRAININGS = 6
"""Fewer than the trials of a search, because many trials share a solution."""
_BUDGET_SHARE_PER_SEARCH = 0.2
_BUDGET_SHARE_FOR_RERANKER = 0.25
_RERANKER_SECONDS_PER_CASE = 0.004
_RERANKER_CASES_PER_USER = 4
_INITIAL_WEIGHTS = {AUDIENCE.name: 0.1, CONTENT.name: 0.3, TEXT.name: 0.3}
"""Every other member starts at 1."""
_FIXED_SETTINGS = {
    AUDIENCE.name: AUDIENCE.defaults,
    # Searched alone, it may turn into a poor copy of the others, which remember for longer.
    NEXT_ITEM.name: {"memory": 1.5},
}


class ListEnsemble(Ensemble[LogProblem, IndexedScorer]):
    """A weighted sum of top-N methods, followed by a re-ranker."""

    def __init__(self, fitter: ListFitter, job: Job) -> None:
        super().__init__(fitter)
        self._fitter = fitter
        self._job = job
        self._reranker_budget = 0.0

    def members(self, settings: AutoSettings, job: Job) -> tuple[Sequence[_Member], list[str]]:
        problem = self._fitter.problem(EASE.candidate({}), job)
        self._reranker_budget = _BUDGET_SHARE_FOR_RERANKER * settings.budget
        methods = _suitable_methods(problem)
        return [self._member(method, problem, settings.budget, job) for method in methods], []

    def _member(self, method: ListMethod, problem: LogProblem, budget: float, job: Job) -> _Member:
        """Decide whether to search a method's settings, and estimate its time."""
        n_users = len(self._fitter.validation_users)
        cost = estimate_cost(method, problem)
        search_seconds = (
            _TYPICAL_TRAININGS * cost.training + _TYPICAL_TRIALS * n_users * cost.per_user
        )
        is_searched = (
            method is not AUDIENCE
            and n_users >= _MIN_TUNING_USERS
            and search_seconds <= _BUDGET_SHARE_PER_SEARCH * budget
        )
        if is_searched:
            seconds = search_seconds
        else:
            seconds = cost.training + n_users * cost.per_user
        seconds += cost.training  # the final fit

        # Without its defaults, a baseline has all its settings open.
        candidate = replace(method, defaults={}).candidate(_FIXED_SETTINGS.get(method.name, {}))
        member = Member(candidate, 1, is_searched)
        # `auto` multiplies the seconds by a number of fits, which this estimate includes already.
        # It is also inflated, so that the members leave the re-ranker its share of the budget.
        n_fits = member.cost(job)
        return replace(member, seconds=seconds / (n_fits * (1 - _BUDGET_SHARE_FOR_RERANKER)))

    def fit_weights(self, bags: _Bags) -> BlendWeights[LogProblem, IndexedScorer]:
        fits = [fit for (fit,) in bags]
        labels = [fit.candidate.label for fit in fits]
        blend = _join_signals(fits, {label: _INITIAL_WEIGHTS.get(label, 1) for label in labels})
        cases = self._fitter.validation_users
        if len(cases) >= _MIN_TUNING_USERS:
            blend = replace(blend, weights=_tune_weights(blend, _shortlists(blend, cases)))
        if has_later_baskets(self._fitter.training):
            return self._with_basket_reranker(blend, fits)
        if len(cases) >= _MIN_TUNING_USERS:
            blend = replace(blend, reranker=self._train_reranker(blend, fits))
        self._fitter.record_validation_ranks(_as_predictor(blend, fits[0]))

        # The closure takes only these two, so that the trial signals can be freed.
        weights = blend.weights
        reranker = blend.reranker

        def final_blend(final_bags: _Bags) -> IndexedScorer:
            final_fits = [fit for (fit,) in final_bags]
            final = replace(_join_signals(final_fits, weights), reranker=reranker)
            return _as_predictor(final, final_fits[0])

        return self._blend_weights(weights, final_blend)

    def _with_basket_reranker(
        self, blend: Blend, fits: Sequence[_Fit]
    ) -> BlendWeights[LogProblem, IndexedScorer]:
        """Where users come back, one re-ranker orders their own items and new ones."""
        training = self._fitter.training
        progress = self._job.for_step("re-ranker").progress
        trainer = BasketTrainer(training, self._job.seed, progress)
        problem = fits[0].problem
        weights = blend.weights

        def refit(rows: Interactions) -> Fitted:
            if training.context.funnel:
                rows = without_steps(rows)
            earlier = replace(problem, log=rows, checkpoints=None)
            refits = [train_once(fit.candidate, earlier, progress) for fit in fits]
            return _join_signals(refits, weights), ImplicitFeedback.of(earlier)

        costs = [estimate_cost(fit.candidate.method, problem) for fit in fits]
        reranker = trainer.train(
            first=(blend, ImplicitFeedback.of(problem)),
            refit=refit,
            budget=self._reranker_budget,
            refit_seconds=sum(cost.training for cost in costs),
            scoring_seconds=sum(cost.per_user for cost in costs),
        )

        def predictor_of(members: Sequence[_Fit], rows: Interactions) -> IndexedScorer:
            feedback = ImplicitFeedback.of(members[0].problem)
            sales = trainer.sales(rows, feedback)
            scorer = basket_scorer(_join_signals(members, weights), sales, reranker)
            return IndexedScorer(scorer, feedback.users, feedback.items)

        def final_blend(final_bags: _Bags) -> IndexedScorer:
            return predictor_of([fit for (fit,) in final_bags], training.with_validation_rows().log)

        self._fitter.record_validation_ranks(predictor_of(fits, training.log))
        return self._blend_weights(weights, final_blend)

    def _blend_weights(
        self, weights: Mapping[str, float], final_blend: Callable[[_Bags], IndexedScorer]
    ) -> BlendWeights[LogProblem, IndexedScorer]:
        shares = np.array(list(weights.values())) / sum(weights.values())
        n_positives = int(self._fitter.training.validation.targets.sum())
        return BlendWeights(shares, final_blend, n_positives)

    def _train_reranker(self, blend: Blend, fits: Sequence[_Fit]) -> Reranker | None:
        """Train on as many validation cases as the re-ranker's budget allows."""
        problem = fits[0].problem
        cases = ImplicitFeedback.of(problem).evaluation_cases(
            self._fitter.training.validation, _RERANKER_CASES_PER_USER
        )
        scoring_seconds = sum(estimate_cost(fit.candidate.method, problem).per_user for fit in fits)
        n_affordable = int(self._reranker_budget / (scoring_seconds + _RERANKER_SECONDS_PER_CASE))
        shortlists = _shortlists(blend, cases[:n_affordable])
        return train_reranker(shortlists, self._job.seed, self._job.for_step("re-ranker").progress)


def _suitable_methods(problem: LogProblem) -> list[ListMethod]:
    """List the methods that this log can inform, in the order in which the budget goes to them."""
    histories = ImplicitFeedback.of(problem).histories
    supports_factors = len(histories.items) >= _MIN_ROWS_FOR_FACTORS
    methods = [AUDIENCE]
    # Rows of one basket have no order, from which a next item could be learnt.
    has_large_baskets = problem.context.comes_back and mean_basket_size(problem.log) > 2
    if histories.median_gap and not has_large_baskets:
        methods.append(NEXT_ITEM)
    methods.append(EASE)
    if supports_factors:
        methods.append(GRAPH)
    if problem.context.item_features:
        methods.append(CONTENT)
        if problem.context.item_features.words():
            methods.append(TEXT)
    if supports_factors:
        methods.append(ALS)
    return methods


def _join_signals(fits: Sequence[_Fit], weights: Mapping[str, float]) -> Blend:
    signals = {fit.candidate.label: blend_of(fit.predictor).signals[SOLE_SIGNAL] for fit in fits}
    return Blend(signals, weights, blend_of(fits[0].predictor).catalogue)


def _as_predictor(blend: Blend, member: _Fit) -> IndexedScorer:
    scorer = ListScorer(blend, blend.catalogue.log)
    return IndexedScorer(scorer, member.predictor.users, member.predictor.items)


def _shortlists(blend: Blend, cases: EvaluationCases) -> Shortlists:
    """Make the cases' shortlists, and keep those with a hit. The others say nothing of order."""

    def shortlist_block(block: slice) -> Shortlists:
        block_cases = cases[block]
        histories = block_cases.histories
        items, features = blend.shortlists(histories, blend.first_stage(histories))
        # With these gains, a list's DCG is its NDCG.
        ideal = ideal_dcg(block_cases.relevant.counts, TUNING_CUTOFF)
        gains = block_cases.hits(items) / ideal[:, None]
        return Shortlists(features, items >= 0, gains.astype(np.float32))[gains.any(1)]

    n_items = blend.catalogue.log.n_items
    return Shortlists.concatenate(by_blocks(shortlist_block, len(cases), n_items))


def _tune_weights(blend: Blend, shortlists: Shortlists) -> dict[str, float]:
    """Search for the signals' weights that give the shortlists the highest NDCG."""
    if not shortlists:
        return dict(blend.weights)
    signal_scores = np.ascontiguousarray(shortlists.features[..., : len(blend.signals)])

    def trial(weights: dict[str, float]) -> tuple[dict[str, float], np.ndarray]:
        scores = signal_scores @ np.array(list(weights.values()), np.float32)
        order = np.argsort(-scores)[:, :TUNING_CUTOFF]
        return weights, 1 - dcg(np.take_along_axis(shortlists.gains, order, 1))

    guesses = {name: Guess(weight, 2.5) for name, weight in blend.weights.items()}
    return coordinate_search(guesses, trial, most=100)
