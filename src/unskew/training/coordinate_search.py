"""Choose settings on validation rows, by coordinate search on a geometric grid around a guess."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

import numpy as np

Result = TypeVar("Result")

MAX_TRIALS = 20
_MIN_RELATIVE_GAIN = 0.0005
_BEHIND = 0.3
"""In standard errors."""


@dataclass(frozen=True)
class Guess:
    """The grid of one setting: start · factor^n, for any integer n."""

    start: float
    factor: float
    highest: float = field(default=math.inf, repr=False)  # the repr names Optuna's studies
    """A coordinate search makes no move to a point beyond this."""

    def at(self, steps: int) -> float:
        """Return the value that is `steps` from the start, rounded to three digits."""
        return float(f"{self.start * self.factor**steps:.3g}")


Trial: TypeAlias = Callable[[dict[str, float]], tuple[Result, np.ndarray]]
"""Trains with the given settings, and returns the result and the loss on each validation row."""


RacedTrial: TypeAlias = Callable[[dict[str, float]], tuple[Result, Iterable[np.ndarray]] | None]
"""Gives the losses lazily, for one sample of the rows after another. None declines the settings."""


def coordinate_search(
    guesses: Mapping[str, Guess], trial: Trial[Result], most: int = MAX_TRIALS
) -> Result:
    """Move to a neighbouring setting while one is better, and return the last one's result.

    A move must gain more than its standard error: a few hundred rows cannot tell close settings
    apart, and the guess then wins.
    """

    def in_one_sample(settings: dict[str, float]) -> tuple[Result, list[np.ndarray]]:
        result, losses = trial(settings)
        return result, [losses]

    return raced_search(guesses, in_one_sample, most)


def raced_search(
    guesses: Mapping[str, Guess], trial: RacedTrial[Result], most: int = MAX_TRIALS
) -> Result:
    """Search by coordinates, and give a trial up once a sample of the rows puts it behind."""
    tried: set[tuple[int, ...]] = set()

    def run(point: np.ndarray) -> tuple[Result, Iterable[np.ndarray]] | None:
        tried.add(tuple(point))
        steps = dict(zip(guesses, point.tolist(), strict=True))
        values = {name: guess.at(steps[name]) for name, guess in guesses.items()}
        if point.any() and any(values[name] > guess.highest for name, guess in guesses.items()):
            return None
        return trial(values)

    best_point = np.zeros(len(guesses), dtype=int)
    outcome = run(best_point)
    assert outcome is not None, "the guesses themselves cannot be declined"
    best_result = outcome[0]
    best_losses = np.concatenate(list(outcome[1]))
    moves = _moves(len(guesses))
    while len(tried) < most:
        move = next((move for move in moves if tuple(best_point + move) not in tried), None)
        if move is None:
            break

        del outcome  # it may be large, and the next trial needs the room
        outcome = run(best_point + move)
        if outcome is None:
            continue
        losses = _losses_if_better(best_losses, outcome[1])
        if losses is not None:
            best_point = best_point + move
            best_result = outcome[0]
            best_losses = losses
            moves = [move, *_moves(len(guesses))]  # keep going the same way first
    return best_result


def _losses_if_better(old_losses: np.ndarray, samples: Iterable[np.ndarray]) -> np.ndarray | None:
    losses = old_losses[:0]
    for sample in samples:
        losses = np.append(losses, sample)
        gains = old_losses[: len(losses)] - losses
        standard_error = gains.std() / np.sqrt(len(gains))
        if gains.mean() <= -_BEHIND * standard_error:
            return None
    if gains.mean() > max(standard_error, _MIN_RELATIVE_GAIN * abs(old_losses.mean())):
        return losses
    return None


def _moves(n_settings: int) -> list[np.ndarray]:
    """List the steps to a point's neighbours, in the order in which to try them."""
    # First all penalties go up together, since raising one alone lets another part overfit.
    moves = [np.ones(n_settings, dtype=int)]
    for axis in np.eye(n_settings, dtype=int):
        moves += [axis, -axis]
    return moves
