"""The settings that the members of one `auto` chose, for the searches of a later one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

from unskew.training.coordinate_search import Guess

MemberSettings: TypeAlias = dict[str, dict[str, float]]
"""By a member's label, the values that a search chose for it."""


@dataclass(frozen=True)
class SearchMemory:
    """What an earlier fit's searches chose, and what this fit's have chosen so far."""

    earlier: MemberSettings = field(default_factory=dict)
    settled: bool = False
    """Whether the earlier values stand. Otherwise they are where a search starts."""
    chosen: MemberSettings = field(default_factory=dict)

    def recall(self, label: str, guesses: Mapping[str, Guess]) -> dict[str, Guess]:
        """Move each guess to the earlier value, if there is one."""
        earlier = self.earlier.get(label, {})
        return {
            name: replace(guess, start=earlier.get(name, guess.start))
            for name, guess in guesses.items()
        }

    def settles(self, label: str, names: Iterable[str]) -> bool:
        """Whether none of these settings is left to search."""
        return self.settled and set(names) <= self.earlier.get(label, {}).keys()

    def remember(self, label: str, values: dict[str, float], n_trials: int) -> None:
        """Note a member's values, unless they are only guesses, which should follow the data."""
        if values and (n_trials > 1 or label in self.earlier):
            self.chosen[label] = values

    def within(self, prefix: str) -> Self:
        """Return the memory of a second `auto` in one model, whose labels have this prefix."""
        earlier = {
            label.removeprefix(prefix): values
            for label, values in self.earlier.items()
            if label.startswith(prefix)
        }
        return replace(self, earlier=earlier)
