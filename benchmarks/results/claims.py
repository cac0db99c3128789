"""The one rule by which every claim of a paper is judged. docs/results/papers.md words it."""

from collections.abc import Iterable, Sequence
from statistics import mean
from typing import NamedTuple

from benchmarks.results.cells import percent
from benchmarks.results.records import Record

MATTERS = 0.005
"""The share of the baseline's figure from which a gain matters, as in every verdict."""


class Effect(NamedTuple):
    """What one comparison found, with its 95% interval, as a share of the baseline's figure."""

    value: float
    low: float
    high: float
    matters: float = MATTERS

    @classmethod
    def of(cls, gain: Iterable[float], baseline: float) -> "Effect":
        return cls(*(end / abs(baseline) for end in gain))

    @property
    def clear(self) -> bool:
        return self.low > 0

    @property
    def supports(self) -> bool:
        return self.clear and self.value >= self.matters

    @property
    def refutes(self) -> bool:
        return self.high < self.matters


class Claim(NamedTuple):
    text: str
    link: str
    """To the figures, from docs/results."""
    effects: Sequence[Effect] = ()
    denies: bool = False
    """Whether the claim is that there is no such effect."""
    sized: bool = True
    """Whether the effects share a scale, so that they have a mean."""

    @property
    def status(self) -> str:
        if not self.effects:
            return "not tested"
        supported, refuted, clear = (2 * count > len(self.effects) for count in self._counts)
        if supported or refuted:
            return "does not replicate" if supported == self.denies else "replicates"
        return "right direction, but small" if clear and not self.denies else "cannot tell"

    @property
    def tally(self) -> list[str]:
        """For the claim, against it, all comparisons, and the mean effect."""
        if not self.effects:
            return ["–"] * 4
        supporting, refuting, _ = self._counts
        sides = (refuting, supporting) if self.denies else (supporting, refuting)
        size = percent(mean(effect.value for effect in self.effects), "+")
        return [*map(str, (*sides, len(self.effects))), size if self.sized else "–"]

    @property
    def _counts(self) -> list[int]:
        return [
            sum(found)
            for found in zip(*((e.supports, e.refutes, e.clear) for e in self.effects), strict=True)
        ]


def twins(labels: Iterable[str]) -> list[tuple[str, str]]:
    return [(label, label.removesuffix("-sn")) for label in labels if label.endswith("-sn")]


def gains(records: Iterable[Record], pairs: Sequence[tuple[str, str]] = ()) -> list[Effect]:
    """Of each method over its baseline. Without `pairs`, of each `-sn` method over its twin."""
    return [
        Effect.of(
            record["contrasts"][method][baseline]["gain"],
            record["metrics"][baseline][record["metric"]][0],
        )
        for record in records
        for method, baseline in pairs or twins(record["contrasts"])
    ]
