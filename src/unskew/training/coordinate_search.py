"""Choose settings on validation rows, by coordinate search on a geometric grid around a guess."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np

Result = TypeVar("Result")

MAX_TRIALS = 20
_MIN_RELATIVE_GAIN = 0.0005


@dataclass(frozen=True)
class Guess:
    """The grid of one setting: start · factor^n, for any integer n."""

    start: float
    factor: float

    def at(self, steps: int) -> float:
        """Return the value that is `steps` from the start, rounded to three digits."""
        return float(f"{self.start * self.factor**steps:.3g}")


Trial: TypeAlias = Callable[[dict[str, float]], tuple[Result, np.ndarray]]
"""Trains with the given settings, and returns the result and the loss on each validation row."""


def coordinate_search(
    guesses: Mapping[str, Guess], trial: Trial[Result], most: int = MAX_TRIALS
) -> Result:
    """Move to a neighbouring setting while one is better, and return the last one's result.

    A move must gain more than its standard error: a few hundred rows cannot tell close settings
    apart, and the guess then wins.
    """
    tried: set[tuple[int, ...]] = set()

    def run(point: np.ndarray) -> tuple[Result, np.ndarray]:
        tried.add(tuple(point))
        steps = dict(zip(guesses, point.tolist(), strict=True))
        return trial({name: guess.at(steps[name]) for name, guess in guesses.items()})

    best_point = np.zeros(len(guesses), dtype=int)
    best_result, best_losses = run(best_point)
    moves = _moves(len(guesses))
    while len(tried) < most:
        move = next((move for move in moves if tuple(best_point + move) not in tried), None)
        if move is None:
            break

        result, losses = run(best_point + move)
        if _is_clear_gain(best_losses, losses):
            best_point = best_point + move
            best_result = result
            best_losses = losses
            moves = [move, *_moves(len(guesses))]  # keep going the same way first
        del result  # it may be large, and the next trial needs the room
    return best_result


def _is_clear_gain(old_losses: np.ndarray, new_losses: np.ndarray) -> bool:
    gains = old_losses - new_losses
    standard_error = gains.std() / np.sqrt(len(gains))
    return bool(gains.mean() > max(standard_error, _MIN_RELATIVE_GAIN * old_losses.mean()))


def _moves(n_settings: int) -> list[np.ndarray]:
    """List the steps to a point's neighbours, in the order in which to try them."""
    # First all penalties go up together, since raising one alone lets another part overfit.
    moves = [np.ones(n_settings, dtype=int)]
    for axis in np.eye(n_settings, dtype=int):
        moves += [axis, -axis]
    return moves
