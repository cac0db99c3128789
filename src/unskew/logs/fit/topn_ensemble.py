"""`auto` for lists: members, their weights and settings, and a re-ranker."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from unskew.core.auto import AutoSettings, BlendWeights, Ensemble, Member
from unskew.core.fitting import Fit, train_once
from unskew.core.learner import Trained
from unskew.core.search import Job
from unskew.logs.data.baskets import without_steps
from unskew.logs.data.interactions import Interactions
from unskew.logs.fit.topn import ListFitter
from unskew.logs.fit.topn_baskets import BasketTrainer, Fitted
from unskew.logs.fit.topn_budget import MIN_TUNING_USERS, Allowance, ListBudget, shortlist_seconds
from unskew.logs.fit.topn_members import at_full_size, initial_weight
from unskew.logs.fit.topn_rows import has_later_baskets
from unskew.logs.fit.topn_tuning import BlendTuner, Contender
from unskew.logs.methods.learner import IndexedScorer, LogCandidate
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.base import (
    Cost,
    ListLearner,
    as_predictor,
    blend_of,
    estimate_cost,
    sole_signal,
)
from unskew.logs.methods.topn.blend import Blend
from unskew.logs.methods.topn.ease import EASE
from unskew.logs.methods.topn.feedback import EvaluationCases, ImplicitFeedback
from unskew.logs.methods.topn.metrics import TUNING_CUTOFF
from unskew.logs.methods.topn.next_basket import basket_scorer
from unskew.logs.methods.topn.reranker import Reranker, rank_prior
from unskew.logs.methods.topn.reranker_training import Shortlists, nearness_to_top, train_reranker
from unskew.logs.scorers.kernels import by_blocks
from unskew.stats.dcg import ideal_dcg
from unskew.training.cpu import tuned_cpu

_Member: TypeAlias = Member[LogProblem, IndexedScorer]
_Fit: TypeAlias = Fit[LogProblem, IndexedScorer]
_Bags: TypeAlias = Sequence[Sequence[_Fit]]
"""Each member's fits. Members are not bagged here, so each has one."""

_RERANKER_SECONDS_PER_CASE = 6e-4
_RERANKER_CASES_PER_USER = 4
_FEWEST_CASES_TO_SAMPLE = 4000
_NEGLIGIBLE_SHARE = 0.025
"""With no more of the rows held out, the members are not trained again on all."""
_LEAST_WEIGHT_SHARE = 0.02


class ListEnsemble(Ensemble[LogProblem, IndexedScorer]):
    """A weighted sum of top-N methods, followed by a re-ranker."""

    def __init__(self, fitter: ListFitter, job: Job) -> None:
        super().__init__(fitter)
        self._fitter = fitter
        self._job = job
        self._budget = ListBudget([], validates=True, spare=Allowance(0))
        self._contenders: dict[str, Contender] = {}
        training = fitter.training
        self._trains_twice = len(training.validation) > _NEGLIGIBLE_SHARE * len(training.log)

    def members(self, settings: AutoSettings, job: Job) -> tuple[Sequence[_Member], list[str]]:
        self._job = job
        fitter = self._fitter
        must_validate = bool(job.tuning) or fitter.keeps_ranks or has_later_baskets(fitter.training)
        problem = fitter.problem(EASE.candidate({}), job)
        n_fits = 2 if self._trains_twice else 1
        self._budget = ListBudget.plan(settings.budget, problem, n_fits, must_validate)

        members = []
        for candidate, seconds in self._budget.members:
            # `auto` multiplies by a number of fits, which only Optuna's trials add to here.
            n_plain_fits = Member(candidate, 1).cost(replace(job, tuning=None))
            members.append(Member(candidate, seconds / n_plain_fits))
        return members, self._budget.notes

    def fit_member(self, member: _Member, fold: int, job: Job) -> _Fit:
        candidate = member.candidate
        problem = self._fitter.problem(
            candidate, job, final=job.refit or not self._budget.validates
        )
        if job.refit:
            return self._final_fit(candidate, problem, job)

        trials = []
        if job.tuning:
            searched = super().fit_member(member, fold, job)
            candidate = searched.candidate
            trials = searched.trials
        contender = Contender.at_its_guesses(candidate, problem, job)
        self._contenders[candidate.label] = contender
        predictor = contender.learner.predictor_of(contender.signal)
        return Fit(contender.candidate, problem, Trained(predictor), trials)

    def _final_fit(self, candidate: LogCandidate, problem: LogProblem, job: Job) -> _Fit:
        contender = self._contenders.pop(candidate.label)
        tuned = contender.learner.predictor_of(contender.signal)
        del contender  # with the solutions of its trials
        if not self._budget.validates:
            return Fit(candidate, problem, Trained(tuned))
        if self._trains_twice:
            return train_once(candidate, problem, job.progress, start=tuned)
        learner = candidate.learner(problem)
        assert isinstance(learner, ListLearner)
        signal = learner.signal_of(tuned)
        assert signal
        return Fit(candidate, problem, Trained(learner.predictor_of(signal)))

    def final_candidates(self, fits: Sequence[_Fit]) -> list[LogCandidate]:
        """With the tuned settings and, if the budget has room, at their full size."""
        candidates = []
        for fit in fits:
            contender = self._contenders[fit.candidate.label]
            candidate = contender.candidate
            if self._budget.validates and self._trains_twice:
                larger = at_full_size(candidate)
                seconds = estimate_cost(larger, fit.problem).training - contender.cost.training
                if self._budget.spare.spend(seconds):
                    candidate = larger
            candidates.append(candidate)
        return candidates

    def fit_weights(self, bags: _Bags) -> BlendWeights[LogProblem, IndexedScorer]:
        fits = [fit for (fit,) in bags]
        labels = list(self._contenders)
        feedback = ImplicitFeedback.of(fits[0].problem)
        n_items = len(feedback.items)
        initial = {fit.candidate.label: initial_weight(fit.candidate, n_items) for fit in fits}
        blend = self._blend(initial, feedback)
        n_rows = 0
        reranker = None
        if self._budget.validates:
            with tuned_cpu():
                blend = blend.indexed(self._job.seed)
                cases = feedback.evaluation_cases(self._fitter.training.validation)
                if len(cases) >= MIN_TUNING_USERS:
                    blend = self._tuned(blend, cases, feedback)
                    n_rows = int(self._fitter.training.validation.targets.sum())
                if has_later_baskets(self._fitter.training):
                    of_baskets = self._with_basket_reranker(blend, fits[0].problem)
                    return _blend_weights(labels, blend.weights, of_baskets, n_rows)
                if n_rows:
                    reranker = self._train_reranker(blend, feedback)
            predictor = as_predictor(replace(blend, reranker=reranker), feedback)
            self._fitter.record_validation_ranks(predictor)

        # The closure takes only these, so that the trial signals can be freed.
        weights = blend.weights
        seed = self._job.seed

        def final_blend(final_bags: _Bags) -> IndexedScorer:
            final_fits = [fit for (fit,) in final_bags]
            final = replace(_join_signals(final_fits, weights), reranker=reranker)
            return as_predictor(final.indexed(seed), ImplicitFeedback.of(final_fits[0].problem))

        return _blend_weights(labels, weights, final_blend, n_rows)

    def _blend(self, weights: Mapping[str, float], feedback: ImplicitFeedback) -> Blend:
        signals = {label: self._contenders[label].signal for label in weights}
        return Blend(signals, weights, feedback.catalogue)

    @property
    def _costs(self) -> list[Cost]:
        return [contender.cost for contender in self._contenders.values()]

    def _tuned(self, blend: Blend, cases: EvaluationCases, feedback: ImplicitFeedback) -> Blend:
        """Tune the weights and settings, and drop the members that are left with no say."""
        memory = self._job.memory
        unsettled = {
            label: contender
            for label, contender in self._contenders.items()
            if not memory.settles(label, contender.guesses)
        }
        n_users, allowance = self._budget.for_tuning(blend, self._costs, len(cases))
        tuner = BlendTuner(blend, cases[:n_users])
        tuner.tune(unsettled, allowance, self._job.for_step("tuning").progress)
        self._budget.spare.take_back(allowance)
        for label, contender in self._contenders.items():
            memory.remember(label, contender.values, contender.n_trials)

        # The first member is all that a user with no rows has.
        _, *others = tuner.weights
        least = _LEAST_WEIGHT_SHARE * sum(tuner.weights.values())
        for label in others:
            if tuner.weights[label] < least:
                del self._contenders[label]
        weights = {label: tuner.weights[label] for label in self._contenders}
        return self._blend(weights, feedback).indexed(self._job.seed)

    def _with_basket_reranker(
        self, blend: Blend, problem: LogProblem
    ) -> Callable[[_Bags], IndexedScorer]:
        """Where users come back, one re-ranker orders their own items and new ones."""
        training = self._fitter.training
        progress = self._job.for_step("re-ranker").progress
        trainer = BasketTrainer(training, self._job.seed, progress)
        weights = blend.weights
        members = [contender.candidate for contender in self._contenders.values()]

        def refit(rows: Interactions) -> Fitted:
            if training.context.funnel:
                rows = without_steps(rows)
            earlier = replace(problem, log=rows, checkpoints=None)
            refits = [train_once(member, earlier, progress) for member in members]
            return _join_signals(refits, weights), ImplicitFeedback.of(earlier)

        feedback = ImplicitFeedback.of(problem)
        reranker = trainer.train(
            first=(blend, feedback),
            refit=refit,
            budget=self._budget.spare.seconds,
            refit_seconds=sum(cost.training for cost in self._costs),
            scoring_seconds=shortlist_seconds(replace(blend, layout=None), self._costs),
        )

        def predictor_of(
            blend: Blend, feedback: ImplicitFeedback, rows: Interactions
        ) -> IndexedScorer:
            scorer = basket_scorer(blend, trainer.sales(rows, feedback), reranker)
            return IndexedScorer(scorer, feedback.users, feedback.items)

        def final_blend(final_bags: _Bags) -> IndexedScorer:
            fits = [fit for (fit,) in final_bags]
            feedback = ImplicitFeedback.of(fits[0].problem)
            rows = training.with_validation_rows().log
            return predictor_of(_join_signals(fits, weights), feedback, rows)

        self._fitter.record_validation_ranks(predictor_of(blend, feedback, training.log))
        return final_blend

    def _train_reranker(self, blend: Blend, feedback: ImplicitFeedback) -> Reranker | None:
        """Train on as many validation cases as the rest of the budget allows."""
        cases = feedback.evaluation_cases(
            self._fitter.training.validation, _RERANKER_CASES_PER_USER
        )
        case_seconds = shortlist_seconds(blend, self._costs) + _RERANKER_SECONDS_PER_CASE
        cases = cases[: max(0, int(self._budget.spare.seconds / case_seconds))]
        self._budget.spare.spend(len(cases) * case_seconds)
        shortlists = _shortlists(blend, cases, self._job.seed)
        return train_reranker(shortlists, self._job.seed, self._job.for_step("re-ranker").progress)


def _blend_weights(
    labels: Sequence[str],
    weights: Mapping[str, float],
    final_blend: Callable[[_Bags], IndexedScorer],
    n_rows: int,
) -> BlendWeights[LogProblem, IndexedScorer]:
    shares = np.array([weights.get(label, 0) for label in labels]) / sum(weights.values())
    return BlendWeights(shares, final_blend, n_rows)


def _join_signals(fits: Sequence[_Fit], weights: Mapping[str, float]) -> Blend:
    signals = {fit.candidate.label: sole_signal(fit.predictor) for fit in fits}
    return Blend(signals, weights, blend_of(fits[0].predictor).catalogue)


def _shortlists(blend: Blend, cases: EvaluationCases, seed: int) -> Shortlists:
    """Describe the cases' shortlists that have a hit. The others say nothing of order."""

    def shortlist_block(block: slice) -> Shortlists:
        block_cases = cases[block]
        shortlist = blend.shortlist(block_cases.histories)
        # Each user's hits count as they do in NDCG.
        ideal = ideal_dcg(block_cases.relevant.counts, TUNING_CUTOFF)
        gains = block_cases.hits(shortlist.items) / ideal[:, None]
        gains = (gains * nearness_to_top(gains.shape[1])).astype(np.float32)
        users = np.flatnonzero(gains.any(1))
        shortlist = shortlist.of_users(users)
        features = blend.features(block_cases.histories[users], shortlist)
        examples = Shortlists(features, rank_prior(shortlist.items >= 0), gains[users])
        if len(cases) < _FEWEST_CASES_TO_SAMPLE:
            return examples
        return examples.sampled(np.random.default_rng([seed, block.start]))

    return Shortlists.concatenate(by_blocks(shortlist_block, len(cases), blend.shortlist_width))
