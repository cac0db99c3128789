"""Choose penalties on validation rows, by walking uphill from a good guess."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias, TypeVar

import numpy as np

Result = TypeVar("Result")

MOST_TRIALS = 20
_LEAST_GAIN = 0.0005
"""As a share of the loss."""


@dataclass(frozen=True)
class Guess:
    start: float
    factor: float
    """Neighbouring values differ by this multiple."""


Trial: TypeAlias = Callable[[dict[str, float]], tuple[Result, np.ndarray]]
"""Trains with some settings. Gives the result, and the loss on each validation row."""


def coordinate_search(
    guesses: Mapping[str, Guess], trial: Trial[Result], most: int = MOST_TRIALS
) -> Result:
    """Move to a neighbouring setting while one is better, and return the last one's result.

    A move must gain more than its standard error: a few hundred rows cannot tell close settings
    apart, and the guess then wins.
    """
    tried: set[tuple[int, ...]] = set()

    def run(place: np.ndarray) -> tuple[Result, np.ndarray]:
        tried.add(tuple(place))
        rungs = zip(guesses.items(), place.tolist(), strict=True)
        return trial({name: float(f"{g.start * g.factor**rung:.3g}") for (name, g), rung in rungs})

    here = np.zeros(len(guesses), dtype=int)
    best, losses = run(here)
    moves = _moves(len(guesses))
    while len(tried) < most:
        move = next((move for move in moves if tuple(here + move) not in tried), None)
        if move is None:
            break
        result, new_losses = run(here + move)
        gains = losses - new_losses
        noise = gains.std() / np.sqrt(len(gains))
        if gains.mean() > max(noise, _LEAST_GAIN * losses.mean()):
            here, best, losses = here + move, result, new_losses
            moves = [move, *_moves(len(guesses))]  # keep going the same way first
        del result  # it may be large, and the next trial needs the room
    return best


def _moves(settings: int) -> list[np.ndarray]:
    """All penalties up together, since one alone lets another part overfit; then each alone."""
    singles = [sign * axis for axis, sign in product(np.eye(settings, dtype=int), (1, -1))]
    return [np.ones(settings, dtype=int), *singles]
