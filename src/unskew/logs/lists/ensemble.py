"""`auto` for lists: the methods that the log and the budget allow, their weights, and the trees."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from unskew.core.auto import AutoSettings, Ensemble, Member, Weighing
from unskew.core.fitting import Fit
from unskew.core.searching import Job
from unskew.logs.learner import Scoring
from unskew.logs.lists import methods, reranker
from unskew.logs.lists.fitting import ListFitter, blend_of, hits_of, tuning_users
from unskew.logs.lists.metrics import TUNED_AT, ndcg_of_hits
from unskew.logs.lists.picks import Picks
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
_SHARE_FOR_A_SEARCH, _SHARE_FOR_TREES = 0.2, 0.25
_SECONDS_PER_SHORTLIST = 0.004
"""To grow the trees."""
_FIRST_WEIGHTS = {methods.AUDIENCE.name: 0.1, methods.CONTENT.name: 0.3}
_FEWEST_ROWS_FOR_FACTORS = 5000


class ListEnsemble(Ensemble[LogProblem, Scoring]):
    def __init__(self, fitter: ListFitter, job: Job) -> None:
        super().__init__(fitter)
        self._fitter, self._job, self._for_trees = fitter, job, 0.0

    def members(
        self, settings: AutoSettings, job: Job
    ) -> tuple[Sequence[Member[LogProblem, Scoring]], list[str]]:
        problem = self._fitter.problem(methods.EASE.candidate({}), job)
        rows, budget = Picks.of(problem).histories, settings.budget
        judges = min(len(self._fitter.wanted(problem)[0]), tuning_users(rows.n_items))
        ample = len(rows.items) >= _FEWEST_ROWS_FOR_FACTORS
        wanted = [
            (methods.AUDIENCE, True),
            (methods.NEXT_ITEM, rows.usual_gap),
            (methods.EASE, True),
            (methods.GRAPH, ample),
            (methods.CONTENT, problem.context.item_features),
            (methods.ALS, ample),
        ]
        members, self._for_trees = [], _SHARE_FOR_TREES * budget
        for method in (method for method, suits in wanted if suits):
            cost = methods.cost(method, problem)
            search = _TRAININGS * cost.training + _TRIALS * judges * cost.per_user
            searched = judges >= _FEWEST_TO_TUNE and search <= _SHARE_FOR_A_SEARCH * budget
            searched &= method is not methods.AUDIENCE
            seconds = (
                search if searched else cost.training + judges * cost.per_user
            ) + cost.training
            candidate = (
                replace(method, defaults={}).candidate({})
                if method.simple
                else method.candidate({})
            )
            member = Member(candidate, 1, searched)
            # The members leave the trees their share of the budget.
            seconds /= member.cost(job) * (1 - _SHARE_FOR_TREES)
            members.append(replace(member, seconds=seconds))
        return members, []

    def weigh(self, bags: _Bags) -> Weighing[LogProblem, Scoring]:
        first = bags[0][0]
        users, wanted = self._fitter.wanted(first.problem)
        blend = _joined(
            bags, {f.candidate.label: _FIRST_WEIGHTS.get(f.candidate.label, 1) for (f,) in bags}
        )
        if len(users) >= _FEWEST_TO_TUNE:
            judges = slice(tuning_users(wanted.shape[1]))
            blend = replace(blend, weights=_weights(blend, users[judges], wanted[judges]))
            each = sum(methods.cost(f.candidate.method, first.problem).per_user for (f,) in bags)
            learners = slice(int(self._for_trees / (each + _SECONDS_PER_SHORTLIST)))
            shortlists = _shortlists(blend, users[learners], wanted[learners])
            progress = self._job.within("re-ranker").progress
            blend = replace(blend, trees=reranker.grow(*shortlists, self._job.seed, progress))
        self._fitter.rehearse(_scoring(blend, first.predictor))
        weights, trees = blend.weights, blend.trees

        def final(kept: _Bags) -> Scoring:
            return _scoring(replace(_joined(kept, weights), trees=trees), kept[0][0].predictor)

        shares = np.array(list(weights.values())) / sum(weights.values())
        return Weighing(shares, final, wanted.nnz)


def _joined(bags: _Bags, weights: dict[str, float]) -> Blend:
    blends = {fit.candidate.label: blend_of(fit.predictor) for (fit,) in bags}
    signals = {label: blend.signals["only"] for label, blend in blends.items()}
    return Blend(signals, weights, next(iter(blends.values())).catalogue)


def _scoring(blend: Blend, like: Scoring) -> Scoring:
    return Scoring(ListScorer(blend, blend.catalogue.log), like.users, like.items)


def _shortlists(
    blend: Blend, users: np.ndarray, wanted: sparse.csr_array
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features and hits of those that have a hit, and their users' numbers of wanted items."""

    def some(block: slice) -> tuple[np.ndarray, ...]:
        histories, theirs = blend.catalogue.log[users[block]], wanted[block]
        items, features = blend.shortlists(histories, *blend.summed(histories))
        features[items < 0] = 0
        hits = hits_of(items, theirs)
        return tuple(part[hits.any(1)] for part in (features, hits, np.diff(theirs.indptr)))

    features, hits, totals = zip(*by_blocks(some, len(users), wanted.shape[1]), strict=True)
    return np.concatenate(features), np.concatenate(hits), np.concatenate(totals)


def _weights(blend: Blend, users: np.ndarray, wanted: sparse.csr_array) -> dict[str, float]:
    """Those that order the blend's shortlists best."""
    features, hits, totals = _shortlists(blend, users, wanted)
    scores = np.ascontiguousarray(features[..., : len(blend.signals)])

    def trial(weights: dict[str, float]) -> tuple[dict[str, float], np.ndarray]:
        order = np.argsort(-(scores @ np.array(list(weights.values()), np.float32)))[:, :TUNED_AT]
        return weights, 1 - ndcg_of_hits(np.take_along_axis(hits, order, 1), totals)

    guesses = {name: Guess(weight, 2.5) for name, weight in blend.weights.items()}
    return climb(guesses, trial, most=100) if len(hits) else dict(blend.weights)
