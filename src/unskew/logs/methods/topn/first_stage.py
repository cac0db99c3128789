"""A blend's scores before re-ranking: of all items, and of each user's shortlist."""

from typing import NamedTuple

import numpy as np


class Shortlist(NamedTuple):
    """Some items of each user in a block, with their scores before re-ranking."""

    items: np.ndarray
    """Of shape users × ranks, and −1 for padding."""
    total: np.ndarray
    by_signal: list[np.ndarray]
    norms: np.ndarray

    def of_users(self, users: np.ndarray) -> "Shortlist":
        by_signal = [scores[users] for scores in self.by_signal]
        return Shortlist(self.items[users], self.total[users], by_signal, self.norms[:, users])


class FirstStage(NamedTuple):
    """The scores of a block of users before re-ranking."""

    total: np.ndarray
    """The weighted sum, of shape users × items."""
    by_signal: list[np.ndarray]
    """Each signal's scores, before they were normalised."""
    norms: np.ndarray
    """What those scores were divided by, of shape signals × users."""

    def at(self, items: np.ndarray) -> Shortlist:
        users = np.arange(len(items))[:, None]
        by_signal = [scores[users, items] for scores in self.by_signal]
        return Shortlist(items, self.total[users, items], by_signal, self.norms)
