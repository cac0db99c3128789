"""`auto` for lists: the methods that log and budget allow, their weights, and a re-ranker."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from unskew.core.auto import AutoSettings, BlendWeights, Ensemble, Member
from unskew.core.fitting import Fit
from unskew.core.search import Job
from unskew.logs.fit.topn import ListFitter, blend_of
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn import listed
from unskew.logs.methods.topn.blend import Blend
from unskew.logs.methods.topn.feedback import EvaluationCases, ImplicitFeedback
from unskew.logs.methods.topn.metrics import TUNED_AT, discounted, ideal
from unskew.logs.methods.topn.reranker_training import Shortlists, learnt
from unskew.logs.methods.topn.scorer import ListScorer
from unskew.logs.scorers.kernels import by_blocks
from unskew.training.coordinate_search import Guess, coordinate_search

_Bags = Sequence[Sequence[Fit[LogProblem, IndexedScorer]]]

_FEWEST_TO_TUNE = 100
"""With fewer users who have a validation row, the guesses are safer than any search."""
_TRAININGS, _TRIALS = 6, 14
"""What a search usually takes."""
_SHARE_FOR_A_SEARCH, _SHARE_FOR_RERANKER = 0.2, 0.25
_SECONDS_PER_SHORTLIST = 0.004
"""To train the re-ranker."""
_POINTS = 4
"""At which the re-ranker may see a user's history."""
_FIRST_WEIGHTS = {listed.AUDIENCE.name: 0.1, listed.CONTENT.name: 0.3}
_GIVEN = {
    listed.AUDIENCE.name: listed.AUDIENCE.defaults,
    # Searched alone, it may turn into a poor copy of the others, which remember for longer.
    listed.NEXT_ITEM.name: {"memory": 1.5},
}
_FEWEST_ROWS_FOR_FACTORS = 5000


class ListEnsemble(Ensemble[LogProblem, IndexedScorer]):
    def __init__(self, fitter: ListFitter, job: Job) -> None:
        super().__init__(fitter)
        self._fitter, self._job, self._for_reranker = fitter, job, 0.0

    def members(
        self, settings: AutoSettings, job: Job
    ) -> tuple[Sequence[Member[LogProblem, IndexedScorer]], list[str]]:
        problem = self._fitter.problem(listed.EASE.candidate({}), job)
        rows, budget = ImplicitFeedback.of(problem).histories, settings.budget
        validation_users = len(self._fitter.validation_users)
        ample = len(rows.items) >= _FEWEST_ROWS_FOR_FACTORS
        wanted = [
            (listed.AUDIENCE, True),
            (listed.NEXT_ITEM, rows.usual_gap),
            (listed.EASE, True),
            (listed.GRAPH, ample),
            (listed.CONTENT, problem.context.item_features),
            (listed.ALS, ample),
        ]
        members, self._for_reranker = [], _SHARE_FOR_RERANKER * budget
        for method in (method for method, suits in wanted if suits):
            cost = listed.cost(method, problem)
            search = _TRAININGS * cost.training + _TRIALS * validation_users * cost.per_user
            searched = (
                validation_users >= _FEWEST_TO_TUNE and search <= _SHARE_FOR_A_SEARCH * budget
            )
            searched &= method is not listed.AUDIENCE
            seconds = (
                search if searched else cost.training + validation_users * cost.per_user
            ) + cost.training
            given = _GIVEN.get(method.name, {})
            member = Member(replace(method, defaults={}).candidate(given), 1, searched)
            # The members leave the re-ranker its share of the budget.
            seconds /= member.cost(job) * (1 - _SHARE_FOR_RERANKER)
            members.append(replace(member, seconds=seconds))
        return members, []

    def weigh(self, bags: _Bags) -> BlendWeights[LogProblem, IndexedScorer]:
        first = bags[0][0]
        validation_users, labels = (
            self._fitter.validation_users,
            [fit.candidate.label for (fit,) in bags],
        )
        blend = _joined(bags, {label: _FIRST_WEIGHTS.get(label, 1) for label in labels})
        if len(validation_users) >= _FEWEST_TO_TUNE:
            blend = replace(blend, weights=_weights(blend, _shortlists(blend, validation_users)))
            each = sum(listed.cost(f.candidate.method, first.problem).per_user for (f,) in bags)
            queries = ImplicitFeedback.of(first.problem).queries(
                self._fitter.training.validation, _POINTS
            )
            affordable = queries[: int(self._for_reranker / (each + _SECONDS_PER_SHORTLIST))]
            progress, seed = self._job.within("re-ranker").progress, self._job.seed
            blend = replace(blend, reranker=learnt(_shortlists(blend, affordable), seed, progress))
        self._fitter.record_validation_ranks(_scoring(blend, first.predictor))
        weights, reranker = blend.weights, blend.reranker

        def final(kept: _Bags) -> IndexedScorer:
            again = replace(_joined(kept, weights), reranker=reranker)
            return _scoring(again, kept[0][0].predictor)

        shares = np.array(list(weights.values())) / sum(weights.values())
        return BlendWeights(shares, final, int(self._fitter.training.validation.targets.sum()))


def _joined(bags: _Bags, weights: Mapping[str, float]) -> Blend:
    blends = {fit.candidate.label: blend_of(fit.predictor) for (fit,) in bags}
    signals = {label: blend.signals["only"] for label, blend in blends.items()}
    return Blend(signals, weights, next(iter(blends.values())).catalogue)


def _scoring(blend: Blend, like: IndexedScorer) -> IndexedScorer:
    return IndexedScorer(ListScorer(blend, blend.catalogue.log), like.users, like.items)


def _shortlists(blend: Blend, queries: EvaluationCases) -> Shortlists:
    """Those that have a hit, since the others say nothing of order."""

    def some(block: slice) -> Shortlists:
        asked = queries[block]
        items, features = blend.shortlists(asked.histories, *blend.summed(asked.histories))
        gains = asked.hits(items) / ideal(asked.wanted.counts, TUNED_AT)[:, None]
        return Shortlists(features, items >= 0, gains.astype(np.float32))[gains.any(1)]

    return Shortlists.joined(by_blocks(some, len(queries), blend.catalogue.log.n_items))


def _weights(blend: Blend, shortlists: Shortlists) -> dict[str, float]:
    """Those that order the blend's shortlists best."""
    scores = np.ascontiguousarray(shortlists.features[..., : len(blend.signals)])

    def trial(weights: dict[str, float]) -> tuple[dict[str, float], np.ndarray]:
        order = np.argsort(-(scores @ np.array(list(weights.values()), np.float32)))[:, :TUNED_AT]
        return weights, 1 - discounted(np.take_along_axis(shortlists.gains, order, 1))

    guesses = {name: Guess(weight, 2.5) for name, weight in blend.weights.items()}
    return coordinate_search(guesses, trial, most=100) if shortlists else dict(blend.weights)
