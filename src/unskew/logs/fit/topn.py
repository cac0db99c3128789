"""The fitter of top-N methods, which judges a trial by its lists over the whole catalogue."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from unskew.core.fitting import train_once
from unskew.core.method import open_settings
from unskew.core.model import Record
from unskew.core.search import Job
from unskew.logs.data.observations import LogMetadata
from unskew.logs.data.profile import LogProfile
from unskew.logs.evaluation.list_evaluation import VALIDATION_LIST_SCORES, VALIDATION_RANKS
from unskew.logs.fit.fitter import LogFit, LogFitter
from unskew.logs.fit.topn_rows import ListTraining
from unskew.logs.methods.learner import IndexedScorer, LogCandidate
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.base import blend_of
from unskew.logs.methods.topn.blend import SHORTLIST_LENGTH, top_unseen
from unskew.logs.methods.topn.feedback import EvaluationCases, ImplicitFeedback
from unskew.logs.methods.topn.metrics import TUNING_CUTOFF
from unskew.logs.methods.topn.scorer import ListScorer
from unskew.logs.scorers.kernels import by_blocks
from unskew.logs.serving.parts import RecommenderParts
from unskew.stats.dcg import dcg, ideal_dcg

_FEWEST_TUNING_USERS = 500
_MOST_TUNING_USERS = 8000
_SCORES_PER_TRIAL = 120_000_000
"""Users × items. It sets the number of validation users between those two bounds."""


class ListFitter(LogFitter):
    """A fitter whose loss is 1 − NDCG for each validation user."""

    def __init__(self, training: ListTraining, profile: LogProfile, job: Job) -> None:
        super().__init__(training, profile)
        self._job = job
        self.keeps_ranks = training.keeps_validation_ranks
        self._problems: dict[bool, LogProblem] = {}
        self._validation_results: dict[str, np.ndarray] = {}

    def problem(self, candidate: LogCandidate, job: Job, final: bool = False) -> LogProblem:
        """All candidates share one problem, and only the latest stays in memory."""
        if final not in self._problems:
            self._problems = {final: super().problem(candidate, job, final)}
        return self._problems[final]

    def _context(self) -> LogMetadata:
        return self.training.context

    def with_data_defaults(self, candidate: LogCandidate) -> LogCandidate:
        """Fix `emphasis` where it makes no difference, so that it is no reason for a search."""
        if "emphasis" in open_settings(candidate.settings) and self._rows_are_equal:
            candidate = candidate.with_settings({"emphasis": 1})
            candidate = replace(candidate, fixed=candidate.fixed | {"emphasis"})
        return super().with_data_defaults(candidate)

    @cached_property
    def _rows_are_equal(self) -> bool:
        rows = self.training.with_validation_rows().log
        return "weight" not in rows.extras and pd.Index(rows.pair_keys()).is_unique

    @cached_property
    def validation_users(self) -> EvaluationCases:
        """One case for each of a sample of the users, by which trials are judged."""
        feedback = ImplicitFeedback.of(self._problems[False])
        affordable = _SCORES_PER_TRIAL // len(feedback.items)
        count = np.clip(affordable, _FEWEST_TUNING_USERS, _MOST_TUNING_USERS)
        return feedback.evaluation_cases(self.training.validation)[:count]

    def losses(self, predictor: IndexedScorer, problem: LogProblem) -> np.ndarray:
        blend = blend_of(predictor)
        cases = self.validation_users
        if not cases:
            return np.ones(1)

        def top_items(block: slice) -> np.ndarray:
            histories = cases[block].histories
            return top_unseen(blend.scores(histories), histories, TUNING_CUTOFF)

        lists = np.concatenate(by_blocks(top_items, len(cases), cases.relevant.n_items))
        return 1 - dcg(cases.hits(lists)) / ideal_dcg(cases.relevant.counts, TUNING_CUTOFF)

    def fit_calibration(
        self, candidate: LogCandidate, predictor: IndexedScorer
    ) -> Callable[[IndexedScorer], IndexedScorer]:
        """NDCG reads only the order of the scores."""
        return lambda predictor: predictor

    def record_validation_ranks(self, predictor: IndexedScorer) -> None:
        """Note each validation row's score and rank under a predictor that has not seen it."""
        if not self.keeps_ranks:
            return
        scorer = predictor.scorer
        assert isinstance(scorer, ListScorer)
        context = self.training.context
        users = predictor.users.encode(self.training.validation.users)
        items = predictor.items.encode(self.training.validation.items)
        by_user = np.argsort(users, kind="stable")
        distinct_users, starts, user_index = np.unique(
            users[by_user], return_index=True, return_inverse=True
        )
        starts = np.append(starts, len(users))
        scores = np.zeros(len(users), np.float32)
        ranks = np.zeros(len(users), np.float32)

        def rank_block(block: slice) -> None:
            span = slice(starts[block.start], starts[block.stop])
            rows = by_user[span]
            grid_rows = user_index[span] - block.start
            is_known = items[rows] >= 0
            grid = scorer.scores(distinct_users[block])
            hidden = scorer.histories[distinct_users[block]]
            if context.has_baskets:
                hidden = hidden.filter_rows(hidden.liked & (not context.comes_back))
            matches = top_unseen(grid, hidden, SHORTLIST_LENGTH)[grid_rows] == items[rows, None]
            scores[rows] = grid[grid_rows, items[rows]] * is_known
            ranks[rows] = np.where(matches.any(1) & is_known, matches.argmax(1) + 1, np.inf)

        by_blocks(rank_block, len(distinct_users), len(predictor.items))
        self._validation_results = {VALIDATION_LIST_SCORES: scores, VALIDATION_RANKS: ranks}

    def parts(self, record: Record, fit: LogFit) -> RecommenderParts:
        # `auto` records the ranks as it weighs its members. A lone method is trained once more.
        if self.keeps_ranks and not self._validation_results:
            problem = self.problem(fit.candidate, self._job)
            held_out_fit = train_once(fit.candidate, problem, self._job.progress)
            self.record_validation_ranks(held_out_fit.predictor)
        return super().parts(record, fit).with_extras(self._validation_results)
