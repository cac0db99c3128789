"""Tune the members of `auto` for lists by what they add to the blend.

Each validation user's candidates are found once. A trial then scores only those, with only the
member that changed, so its cost grows neither with the catalogue nor with the other members.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from unskew.config import Config
from unskew.core.method import open_settings
from unskew.logs.methods.learner import LogCandidate
from unskew.logs.methods.topn.base import Cost, ListLearner, sole_signal
from unskew.logs.methods.topn.blend import Blend
from unskew.logs.methods.topn.feedback import EvaluationCases
from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.metrics import TUNING_CUTOFF
from unskew.logs.methods.topn.signals import Signal
from unskew.logs.scorers.kernels import by_blocks, in_parallel, spans
from unskew.progress import Progress, silent
from unskew.stats.dcg import ideal_dcg
from unskew.training.coordinate_search import Guess, coordinate_search, raced_search

CANDIDATES = 200
_OWN = 1
_USERS_PER_BLOCK = 256
_BLOCKS_PER_SAMPLE = 2
_WEIGHT_FACTOR = 2
_MOST_WEIGHT_TRIALS = 100
_LEAST_SHARE = 0.04
"""A member with less of the weight is not worth training again for a trial."""


@dataclass(eq=False)
class Allowance:
    """The estimated seconds that are left for some work."""

    seconds: float

    def spend(self, seconds: float) -> bool:
        """Take this many, if they are left."""
        if seconds > self.seconds:
            return False
        self.seconds -= seconds
        return True


@dataclass(eq=False)
class Contender:
    """A member with its learner, which keeps the work that trials share."""

    candidate: LogCandidate
    """With the settings of `signal`."""
    learner: ListLearner
    signal: Signal
    cost: Cost
    guesses: dict[str, Guess]
    """Of the settings that may be tuned."""

    @classmethod
    def at_its_guesses(
        cls, candidate: LogCandidate, learner: ListLearner, cost: Cost, progress: Progress
    ) -> Self:
        tunable = open_settings(candidate.settings)
        guesses = {name: guess for name, guess in learner.guesses().items() if name in tunable}
        settings = candidate.settings.updated({name: guess.at(0) for name, guess in guesses.items()})
        signal = sole_signal(learner.train(settings, progress).predictor)
        return cls(replace(candidate, settings=settings), learner, signal, cost, guesses)


class _Block(NamedTuple):
    """Some validation users who have a hit among their candidates."""

    histories: Histories
    items: np.ndarray
    hits: tuple[np.ndarray, np.ndarray]
    """The user and the place of each."""
    gains: np.ndarray
    scores: dict[str, np.ndarray]
    """Each member's, normalised."""

    def losses(self, total: np.ndarray) -> np.ndarray:
        """Return minus a DCG with no cut-off, which tells settings apart with fewer users."""
        users = self.hits[0]
        total = np.where(self.items >= 0, total, -np.inf)
        ranks = (total[users] >= total[self.hits][:, None]).sum(1)
        return -np.bincount(users, self.gains * (ranks + 2.0) ** -0.7, len(self.items))

    def total(self, weights: Mapping[str, float]) -> np.ndarray:
        total = np.zeros(self.items.shape, np.float32)
        for name, weight in weights.items():
            total += np.float32(weight) * self.scores[name]
        return total


class BlendTuner:
    """Improves a blend's weights, and its members' settings, on validation users."""

    def __init__(self, blend: Blend, cases: EvaluationCases) -> None:
        self.weights = dict(blend.weights)
        self._blocks = _candidate_blocks(blend, cases)
        self._n_users = sum(len(block.items) for block in self._blocks)

    def tune(self, contenders: Mapping[str, Contender], allowance: Allowance, progress: Progress) -> None:
        """Change `weights` and the contenders. The cheapest trials come first."""
        if not self._blocks:
            return
        self._tune_weights()
        for retrains in False, True:
            by_weight = sorted(self.weights, key=self.weights.__getitem__, reverse=True)
            for done, name in enumerate(by_weight, 1):
                if self.weights[name] >= _LEAST_SHARE * sum(self.weights.values()):
                    self._tune_member(name, contenders[name], retrains, allowance)
                progress("member", done, len(by_weight))
            self._tune_weights()

    def _tune_weights(self) -> None:
        def trial(weights: dict[str, float]) -> tuple[dict[str, float], np.ndarray]:
            losses = [block.losses(block.total(weights)) for block in self._blocks]
            return weights, np.concatenate(losses)

        guesses = {name: Guess(weight, _WEIGHT_FACTOR) for name, weight in self.weights.items()}
        self.weights = coordinate_search(guesses, trial, most=_MOST_WEIGHT_TRIALS)

    def _tune_member(
        self, name: str, contender: Contender, retrains: bool, allowance: Allowance
    ) -> None:
        """Search the settings that need a new solution, or those that do not."""
        settings = contender.candidate.settings
        guesses = {
            key: guess
            for key, guess in contender.guesses.items()
            if retrains != (key in contender.learner.free_settings)
        }
        others = [block.total(self.weights | {name: 0}) for block in self._blocks]
        weight = np.float32(_OWN * self.weights[name])
        seconds = self._n_users * contender.cost.per_user / 2 + retrains * contender.cost.training

        def trial(values: dict[str, float]) -> tuple[_Outcome, Iterator[np.ndarray]] | None:
            changed = settings.updated(values)
            if changed == settings:
                outcome = _Outcome(changed, contender.signal, [b.scores[name] for b in self._blocks])
            elif allowance.spend(seconds):
                signal = sole_signal(contender.learner.train(changed, silent).predictor)
                outcome = _Outcome(changed, signal, [])
            else:
                return None
            return outcome, losses(outcome)

        def losses(outcome: _Outcome) -> Iterator[np.ndarray]:
            def score(block: _Block) -> np.ndarray:
                query = outcome.signal.query(block.histories)
                return query.scores_at(block.items) / query.norms()[:, None]

            for sample in spans(len(self._blocks), _BLOCKS_PER_SAMPLE):
                blocks = self._blocks[sample]
                if len(outcome.scores) < sample.stop:
                    outcome.scores.extend(in_parallel(score, blocks))
                parts = zip(blocks, others[sample], outcome.scores[sample], strict=True)
                yield np.concatenate([block.losses(rest + weight * own) for block, rest, own in parts])

        best = raced_search(guesses, trial)
        contender.candidate = replace(contender.candidate, settings=best.settings)
        contender.signal = best.signal
        for block, scores in zip(self._blocks, best.scores, strict=True):
            block.scores[name] = scores


class _Outcome(NamedTuple):
    settings: Config
    signal: Signal
    scores: list[np.ndarray]
    """For as many blocks as the race has reached."""


def _candidate_blocks(blend: Blend, cases: EvaluationCases) -> list[_Block]:
    """Users with no hit are left out, since every trial does as well for them."""

    def find(block: slice) -> tuple[np.ndarray, np.ndarray]:
        shortlist = blend.shortlist(cases[block].histories, CANDIDATES)
        return shortlist.items, np.array(shortlist.by_signal) / shortlist.norms[..., None]

    found = by_blocks(find, len(cases), blend.shortlist_width)
    items = np.concatenate([items for items, _ in found])
    scores = np.concatenate([scores for _, scores in found], axis=1)
    is_hit = cases.hits(items)
    gains = 1 / ideal_dcg(cases.relevant.counts, TUNING_CUTOFF)

    answered = np.flatnonzero(is_hit.any(1))
    blocks = []
    for span in spans(len(answered), _USERS_PER_BLOCK):
        users = answered[span]
        rows, places = is_hit[users].nonzero()
        by_member = dict(zip(blend.signals, scores[:, users], strict=True))
        blocks.append(
            _Block(cases.histories[users], items[users], (rows, places), gains[users][rows], by_member)
        )
    return blocks
