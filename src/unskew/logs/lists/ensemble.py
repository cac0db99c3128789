"""`auto` for lists: the methods that log and budget allow, their weights, and a re-ranker."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from unskew.core.auto import AutoSettings, Ensemble, Member, Weighing
from unskew.core.fitting import Fit
from unskew.core.searching import Job
from unskew.logs.learner import Scoring
from unskew.logs.lists import methods
from unskew.logs.lists.fitting import ListFitter, blend_of
from unskew.logs.lists.metrics import TUNED_AT, discounted, ideal
from unskew.logs.lists.picks import Picks, Queries
from unskew.logs.lists.reranker import Shortlists, learnt
from unskew.logs.problem import LogProblem
from unskew.logs.scorers.lists.blend import Blend
from unskew.logs.scorers.lists.kernels import by_blocks
from unskew.logs.scorers.lists.scorer import ListScorer
from unskew.training.search import Guess, climb

_Bags = Sequence[Sequence[Fit[LogProblem, Scoring]]]

_FEWEST_TO_TUNE = 100
"""With fewer users who have a validation row, the guesses are safer than any search."""
_TRAININGS, _TRIALS = 6, 14
"""What a search usually takes."""
_SHARE_FOR_A_SEARCH, _SHARE_FOR_RERANKER = 0.2, 0.25
_SECONDS_PER_SHORTLIST = 0.004
"""To train the re-ranker."""
_POINTS = 4
"""At which the re-ranker may see a user's history."""
_FIRST_WEIGHTS = {methods.AUDIENCE.name: 0.1, methods.CONTENT.name: 0.3}
_GIVEN = {
    methods.AUDIENCE.name: methods.AUDIENCE.defaults,
    # Searched alone, it may turn into a poor copy of the others, which remember for longer.
    methods.NEXT_ITEM.name: {"memory": 1.5},
}
_FEWEST_ROWS_FOR_FACTORS = 5000


class ListEnsemble(Ensemble[LogProblem, Scoring]):
    def __init__(self, fitter: ListFitter, job: Job) -> None:
        super().__init__(fitter)
        self._fitter, self._job, self._for_reranker = fitter, job, 0.0

    def members(
        self, settings: AutoSettings, job: Job
    ) -> tuple[Sequence[Member[LogProblem, Scoring]], list[str]]:
        problem = self._fitter.problem(methods.EASE.candidate({}), job)
        rows, budget = Picks.of(problem).histories, settings.budget
        judges = len(self._fitter.judges)
        ample = len(rows.items) >= _FEWEST_ROWS_FOR_FACTORS
        wanted = [
            (methods.AUDIENCE, True),
            (methods.NEXT_ITEM, rows.usual_gap),
            (methods.EASE, True),
            (methods.GRAPH, ample),
            (methods.CONTENT, problem.context.item_features),
            (methods.ALS, ample),
        ]
        members, self._for_reranker = [], _SHARE_FOR_RERANKER * budget
        for method in (method for method, suits in wanted if suits):
            cost = methods.cost(method, problem)
            search = _TRAININGS * cost.training + _TRIALS * judges * cost.per_user
            searched = judges >= _FEWEST_TO_TUNE and search <= _SHARE_FOR_A_SEARCH * budget
            searched &= method is not methods.AUDIENCE
            seconds = (
                search if searched else cost.training + judges * cost.per_user
            ) + cost.training
            given = _GIVEN.get(method.name, {})
            member = Member(replace(method, defaults={}).candidate(given), 1, searched)
            # The members leave the re-ranker its share of the budget.
            seconds /= member.cost(job) * (1 - _SHARE_FOR_RERANKER)
            members.append(replace(member, seconds=seconds))
        return members, []

    def weigh(self, bags: _Bags) -> Weighing[LogProblem, Scoring]:
        first = bags[0][0]
        judges, labels = self._fitter.judges, [fit.candidate.label for (fit,) in bags]
        blend = _joined(bags, {label: _FIRST_WEIGHTS.get(label, 1) for label in labels})
        if len(judges) >= _FEWEST_TO_TUNE:
            blend = replace(blend, weights=_weights(blend, _shortlists(blend, judges)))
            each = sum(methods.cost(f.candidate.method, first.problem).per_user for (f,) in bags)
            queries = Picks.of(first.problem).queries(self._fitter.training.validation, _POINTS)
            affordable = queries[: int(self._for_reranker / (each + _SECONDS_PER_SHORTLIST))]
            progress, seed = self._job.within("re-ranker").progress, self._job.seed
            blend = replace(blend, reranker=learnt(_shortlists(blend, affordable), seed, progress))
        self._fitter.rehearse(_scoring(blend, first.predictor))
        weights, reranker = blend.weights, blend.reranker

        def final(kept: _Bags) -> Scoring:
            again = replace(_joined(kept, weights), reranker=reranker)
            return _scoring(again, kept[0][0].predictor)

        shares = np.array(list(weights.values())) / sum(weights.values())
        return Weighing(shares, final, int(self._fitter.training.validation.targets.sum()))


def _joined(bags: _Bags, weights: Mapping[str, float]) -> Blend:
    blends = {fit.candidate.label: blend_of(fit.predictor) for (fit,) in bags}
    signals = {label: blend.signals["only"] for label, blend in blends.items()}
    return Blend(signals, weights, next(iter(blends.values())).catalogue)


def _scoring(blend: Blend, like: Scoring) -> Scoring:
    return Scoring(ListScorer(blend, blend.catalogue.log), like.users, like.items)


def _shortlists(blend: Blend, queries: Queries) -> Shortlists:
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
    return climb(guesses, trial, most=100) if shortlists else dict(blend.weights)
