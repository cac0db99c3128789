"""Fit by the quality of whole-catalogue lists, on rows that are held out of the log."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from unskew.core.fitting import Fit, train_once
from unskew.core.method import open_settings
from unskew.core.model import Record
from unskew.core.search import Job
from unskew.io.threshold import Threshold
from unskew.logs.data import chronology
from unskew.logs.data.observations import Observations
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.splits import LogTraining
from unskew.logs.fit.fitter import LogFitter
from unskew.logs.methods.learner import IndexedScorer, LogCandidate
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.blend import SHORTLIST, Blend, best_unseen
from unskew.logs.methods.topn.feedback import MOST_USERS, EvaluationCases, ImplicitFeedback
from unskew.logs.methods.topn.metrics import TUNED_AT, discounted, ideal
from unskew.logs.methods.topn.scorer import ListScorer
from unskew.logs.model import Recommender
from unskew.logs.scorers.kernels import by_blocks

REHEARSED_SCORES, REHEARSED_PLACES = "rehearsed_scores", "rehearsed_places"
"""Among a comparison's model's extras: of the validation rows, before it trained on them."""
_AT_RANDOM, _LATEST, _MOST_LATEST = 0.1, 0.2, 20
"""How many of a user's rows are held out."""
_TUNING_USERS, _TUNING_SCORES, _FEWEST_TUNING_USERS = 8000, 120_000_000, 500


@dataclass(frozen=True, eq=False)
class ListTraining(LogTraining):
    """Rows for a fit that is judged by its lists."""

    rehearsed: bool = False
    """Whether the model keeps what it made of the validation rows before it trained on them."""


def held_back(data: Observations, seed: int) -> ListTraining:
    """Each user's latest new items validate or, without times, a random tenth."""

    def items_to_hold(items: np.ndarray) -> np.ndarray:
        if "time" in data.log.extras:
            return np.floor(_LATEST * items).clip(1, _MOST_LATEST)
        return np.round(_AT_RANDOM * items).clip(1)

    held = chronology.latest_new_items(data.log, items_to_hold, seed)
    lots = pd.util.hash_array(data.log.users.categories.to_numpy(object))[data.log.users.codes]
    if len(drawn := np.unique(lots[held])) > MOST_USERS:
        held &= lots < drawn[MOST_USERS]
    return ListTraining(data.log[~held], None, data.log[held], "log", data.context)


def for_lists(training: LogTraining, seed: int) -> ListTraining:
    """A split's rows for a list method. Its validation rows serve if they tell what is picked."""
    if training.validated_on == "log" and training.log.positive:
        return ListTraining(training.log, None, training.validation, "log", training.context, True)
    return held_back(as_picks(training.with_validation_rows()), seed)


def as_picks(data: Observations) -> Observations:
    """The log alone. Of ratings, those above the mean are liked."""
    rule = data.log.positive
    if rule is None:
        above = data.log.labels[data.log.labels > data.log.labels.mean()]
        rule = Threshold(">=", float(above.min() if len(above) else data.log.labels.min()))
    return Observations(replace(data.log, positive=rule), None, data.context)


def ordered_by(model: Recommender, picks: Recommender) -> Recommender:
    """The model, whose lists now follow another's order."""
    own, theirs = model._record, picks._record
    notes = [note.replace("auto weighs", "To order lists, auto weighs") for note in theirs.notes]
    changes = {
        "notes": own.notes + notes,
        "seconds": own.seconds + theirs.seconds,
        "picks_positive": theirs.positive,
    }
    model._record, model._picks = own.model_copy(update=changes), picks._ranking
    model._extras = model._extras | picks._extras
    return model


def blend_of(scoring: IndexedScorer) -> Blend:
    assert isinstance(scoring.scorer, ListScorer)
    return scoring.scorer.blend


class ListFitter(LogFitter):
    """Its models always end on the validation rows too, since a user's latest rows say most."""

    def __init__(self, training: ListTraining, profile: LogProfile, job: Job) -> None:
        super().__init__(training, profile)
        self._job, self._rehearse = job, training.rehearsed
        self._problems: dict[bool, LogProblem] = {}
        self._rehearsed: dict[str, np.ndarray] = {}

    def problem(self, candidate: LogCandidate, job: Job, final: bool = False) -> LogProblem:
        """The same for every candidate, so that they share one reading of it."""
        if final not in self._problems:
            self._problems = {final: super().problem(candidate, job, final)}
        return self._problems[final]

    def settled(self, candidate: LogCandidate) -> LogCandidate:
        """A setting that makes no difference to these rows is no reason for a search."""
        if "emphasis" in open_settings(candidate.settings) and self._rows_are_equal:
            candidate = candidate.with_settings({"emphasis": 1})
            candidate = replace(candidate, fixed=candidate.fixed | {"emphasis"})
        return super().settled(candidate)

    @cached_property
    def _rows_are_equal(self) -> bool:
        rows = self.training.with_validation_rows().log
        return "weight" not in rows.extras and pd.Index(rows.pair_keys()).is_unique

    @cached_property
    def validation_users(self) -> EvaluationCases:
        """Of trials: one query for each of a sample of the users."""
        picks = ImplicitFeedback.of(self._problems[False])
        count = max(_TUNING_SCORES // len(picks.items), _FEWEST_TUNING_USERS)
        return picks.queries(self.training.validation)[: min(count, _TUNING_USERS)]

    def losses(self, predictor: IndexedScorer, problem: LogProblem) -> np.ndarray:
        """One for each judge: how far their NDCG falls short of 1."""
        blend, validation_users = blend_of(predictor), self.validation_users

        def lists(block: slice) -> np.ndarray:
            histories = validation_users[block].histories
            return best_unseen(blend.scores(histories), histories, TUNED_AT)

        if not validation_users:
            return np.ones(1)
        hits = validation_users.hits(
            np.concatenate(by_blocks(lists, len(validation_users), validation_users.wanted.n_items))
        )
        return 1 - discounted(hits) / ideal(validation_users.wanted.counts, TUNED_AT)

    def calibration(
        self, candidate: LogCandidate, predictor: IndexedScorer
    ) -> Callable[[IndexedScorer], IndexedScorer]:
        return lambda predictor: predictor

    def record_validation_ranks(self, scoring: IndexedScorer) -> None:
        """Note the validation rows' scores and places under a predictor that has not seen them."""
        if not self._rehearse:
            return
        rows, blend = self.training.validation, blend_of(scoring)
        users, items = scoring.users.encode(rows.users), scoring.items.encode(rows.items)
        order = np.argsort(users, kind="stable")
        distinct, firsts, row = np.unique(users[order], return_index=True, return_inverse=True)
        ends, scores, places = np.append(firsts, len(users)), *np.zeros((2, len(users)), np.float32)

        def fill(block: slice) -> None:
            pairs = slice(ends[block.start], ends[block.stop])
            histories, own, at = (
                blend.catalogue.log[distinct[block]],
                row[pairs] - block.start,
                order[pairs],
            )
            grid = blend.scores(histories)
            found = best_unseen(grid, histories, SHORTLIST)[own] == items[at, None]
            scores[at] = grid[own, items[at]] * (items[at] >= 0)
            places[at] = np.where(found.any(1) & (items[at] >= 0), found.argmax(1) + 1, np.inf)

        by_blocks(fill, len(distinct), len(scoring.items))
        self._rehearsed = {REHEARSED_SCORES: scores, REHEARSED_PLACES: places}

    def model(self, record: Record, fit: Fit[LogProblem, IndexedScorer]) -> Recommender:
        if self._rehearse and not self._rehearsed:
            earlier = self.problem(fit.candidate, self._job)
            self.record_validation_ranks(
                train_once(fit.candidate, earlier, self._job.progress).predictor
            )
        trained = replace(fit.trained, predictor=fit.predictor.keeping(self._rehearsed))
        return super().model(record, replace(fit, trained=trained))
