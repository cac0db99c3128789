"""Tune the members of `auto` for lists by what they add to the blend.

Each validation user's candidates are found once. A trial then scores only those, with only the
member that changed, so its cost grows neither with the catalogue nor with the other members.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from unskew.config import Config
from unskew.core.learner import WarmStarting
from unskew.core.method import open_settings
from unskew.core.search import Job
from unskew.logs.fit.topn_budget import Allowance
from unskew.logs.methods.learner import LogCandidate
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.base import Cost, ListLearner, estimate_cost, sole_signal
from unskew.logs.methods.topn.blend import Blend
from unskew.logs.methods.topn.feedback import EvaluationCases
from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.metrics import TUNING_CUTOFF
from unskew.logs.methods.topn.signals import Signal
from unskew.logs.scorers.kernels import by_blocks, in_parallel, spans
from unskew.progress import Progress, silent
from unskew.stats.dcg import ideal_dcg
from unskew.training.coordinate_search import MAX_TRIALS, Guess, coordinate_search, raced_search
from unskew.training.cpu import tuned_cpu

_CANDIDATES = 200
_USERS_PER_BLOCK = 256
_BLOCKS_PER_SAMPLE = 2
_SECONDS_PER_ROW = 2e-7
"""What any trial spends on the log's rows and the items' scale."""
_WEIGHT_FACTOR = 2
_MOST_WEIGHT_TRIALS = 100
_OWN_WEIGHT = 4
"""A member counts this much more while it is tuned, or the others would drown its gain."""
_SHARED_SETTINGS = "disliked", "emphasis"
"""They say what the log's rows mean, so one member searches them, and the others try its values."""
_HIGHEST = {"discount": 0.5}
"""More would list rare items that are not among the candidates, where no trial sees them."""
_LEAST_SHARE = 0.04
"""A member with less of the weight is not worth training again for a trial."""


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
    n_trials: int = 1

    @classmethod
    def at_its_guesses(cls, candidate: LogCandidate, problem: LogProblem, job: Job) -> Self:
        learner = candidate.learner(problem)
        assert isinstance(learner, ListLearner)
        tunable = open_settings(candidate.settings)
        guesses = {name: guess for name, guess in learner.guesses().items() if name in tunable}
        guesses = job.memory.recall(candidate.label, guesses)
        for name in _HIGHEST.keys() & guesses.keys():
            guesses[name] = replace(guesses[name], highest=_HIGHEST[name])
        settings = candidate.settings.updated(
            {name: guess.at(0) for name, guess in guesses.items()}
        )
        with tuned_cpu(candidate.bytes_needed(problem)):
            signal = sole_signal(learner.train(settings, job.progress).predictor)
        cost = estimate_cost(candidate, problem)
        return cls(replace(candidate, settings=settings), learner, signal, cost, guesses)

    @property
    def values(self) -> dict[str, float]:
        """Those of the settings that may be tuned."""
        return {name: getattr(self.candidate.settings, name) for name in self.guesses}

    def retrained(self, settings: Config) -> Signal:
        self.n_trials += 1
        return sole_signal(self.learner.train(settings, silent).predictor)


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

    def tune(
        self, contenders: Mapping[str, Contender], allowance: Allowance, progress: Progress
    ) -> None:
        """Change `weights` and these contenders. The trials that gain most come first."""
        if not self._blocks:
            return
        self._tune_weights()
        names = self._heaviest(contenders)
        # Members with links train fastest for what they tell.
        names.sort(key=lambda name: contenders[name].signal.links is None)
        for name in names:
            self._search_shared(name, contenders[name], contenders[names[0]], allowance)
        for name in names:
            contender = contenders[name]
            free = {
                k: g for k, g in contender.guesses.items() if k in contender.learner.free_settings
            }
            self._search(name, contender, free, allowance)
        self._tune_weights()

        names = self._heaviest(contenders)
        for done, name in enumerate(names):
            contender = contenders[name]
            skipped = *_SHARED_SETTINGS, *contender.learner.free_settings
            own = {key: guess for key, guess in contender.guesses.items() if key not in skipped}
            # What a member leaves of its part passes to the next.
            share = self.weights[name] / sum(self.weights[later] for later in names[done:])
            part = allowance.split_off(share * allowance.seconds)
            self._search(name, contender, own, part)
            allowance.take_back(part)
            progress("member", done + 1, len(names))
        self._tune_weights()

    def _heaviest(self, contenders: Mapping[str, Contender]) -> list[str]:
        least = _LEAST_SHARE * sum(self.weights.values())
        names = [name for name in contenders if self.weights[name] >= least]
        return sorted(names, key=self.weights.__getitem__, reverse=True)

    def _search_shared(
        self, name: str, contender: Contender, leader: Contender, allowance: Allowance
    ) -> None:
        guesses = {
            key: contender.guesses[key] for key in _SHARED_SETTINGS if key in contender.guesses
        }
        if contender is leader:
            self._search(name, contender, guesses, allowance)
            return
        # A search's first move is one step along every axis, which here leads to those values.
        leap = {
            key: Guess(guess.start, leader.values.get(key, guess.start) / guess.start)
            for key, guess in guesses.items()
        }
        self._search(name, contender, leap, allowance, most=2)

    def _tune_weights(self) -> None:
        def trial(weights: dict[str, float]) -> tuple[dict[str, float], np.ndarray]:
            losses = [block.losses(block.total(weights)) for block in self._blocks]
            return weights, np.concatenate(losses)

        guesses = {name: Guess(weight, _WEIGHT_FACTOR) for name, weight in self.weights.items()}
        self.weights = coordinate_search(guesses, trial, most=_MOST_WEIGHT_TRIALS)

    def _search(
        self,
        name: str,
        contender: Contender,
        guesses: Mapping[str, Guess],
        allowance: Allowance,
        most: int = MAX_TRIALS,
    ) -> None:
        """Search some of a member's settings, with the rest of the blend held as it is."""
        if not guesses:
            return
        settings = contender.candidate.settings
        learner = contender.learner
        others = [block.total(self.weights | {name: 0}) for block in self._blocks]
        weight = np.float32(_OWN_WEIGHT * self.weights[name])
        seconds = self._n_users * contender.cost.per_user / 2  # most races end early
        seconds += _SECONDS_PER_ROW * len(learner.histories.items)
        if not guesses.keys() <= set(learner.free_settings):
            if isinstance(learner, WarmStarting):
                learner.start_from(learner.predictor_of(contender.signal))
                seconds -= contender.cost.training / 3
            seconds += contender.cost.training

        def trial(values: dict[str, float]) -> tuple[_Outcome, Iterator[np.ndarray]] | None:
            changed = settings.updated(values)
            if changed == settings:
                scores = [block.scores[name] for block in self._blocks]
                outcome = _Outcome(changed, contender.signal, scores)
            elif allowance.spend(seconds):
                outcome = _Outcome(changed, contender.retrained(changed), [])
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
                yield np.concatenate(
                    [
                        block.losses(rest + weight * _as_large_as(block.scores[name], own))
                        for block, rest, own in parts
                    ]
                )

        best = raced_search(guesses, trial, most)
        contender.candidate = replace(contender.candidate, settings=best.settings)
        contender.signal = best.signal
        for block, scores in zip(self._blocks, best.scores, strict=True):
            block.scores[name] = scores


class _Outcome(NamedTuple):
    settings: Config
    signal: Signal
    scores: list[np.ndarray]
    """For as many blocks as the race has reached."""


def _as_large_as(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Rescale, or a trial could gain by muting a member, through high scores of other items."""
    return new * (old.std(1).mean() / (new.std(1).mean() + np.float32(1e-30)))


def _candidate_blocks(blend: Blend, cases: EvaluationCases) -> list[_Block]:
    """Users with no hit are left out, since every trial does as well for them."""

    def find(block: slice) -> tuple[np.ndarray, np.ndarray]:
        shortlist = blend.shortlist(cases[block].histories, _CANDIDATES)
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
            _Block(
                cases.histories[users], items[users], (rows, places), gains[users][rows], by_member
            )
        )
    return blocks
