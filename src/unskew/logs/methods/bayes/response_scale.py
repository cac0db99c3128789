"""How a source's labels relate to the latent appeal: as grades between cutpoints, or directly."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np

from unskew.errors import ConfigError
from unskew.io.threshold import Threshold
from unskew.logs.data.tally import Tally

Likelihood: TypeAlias = Literal["auto", "gaussian", "binary", "ordinal"]

_MOST_GRADES = 12
_DIRECTIONS = {">=": 1, ">": 1, "<=": -1, "<": -1, "==": 0}


@dataclass(frozen=True)
class ResponseScale:
    direction: int
    """1 if higher labels are better, −1 if lower ones, and 0 if only the positive rule counts."""
    edges: list[float]
    """Where each grade but the lowest begins."""
    values: list[float]
    """What each grade is worth: its mean label, or 1 if it is positive."""
    gaussian: bool = False
    origin: float = 0
    unit: float = 1

    @classmethod
    def of(cls, tally: Tally, rule: Threshold | None, likelihood: Likelihood) -> Self:
        (labels, counts), targets = tally, _targets(tally.labels, rule)
        if rule is None and likelihood == "binary":
            raise ConfigError(
                "The binary likelihood needs a positive rule such as '>=4'. Give one, or use the "
                "ordinal or the gaussian likelihood."
            )
        direction = 1 if rule is None else _DIRECTIONS[rule.comparison]
        if rule and (likelihood == "binary" or targets.min() == targets.max()):
            direction = 0
        keys = direction * labels if direction else np.append(targets, (0, 1))
        counts = np.append(counts, np.ones(len(keys) - len(counts)))
        distinct = np.unique(keys)
        many = len(distinct) > _MOST_GRADES
        if rule is None and (len(distinct) == 1 or (many and likelihood == "auto")):
            likelihood = "gaussian"
        worth = targets if direction else keys
        if likelihood == "gaussian":
            edges = [(keys[worth == 0].max() + keys[worth == 1].min()) / 2] if rule else []
            bounds = [float(worth.min()), float(worth.max())]
            mean, deviation = Tally(keys, counts).mean_and_deviation()
            return cls(direction, edges, bounds, True, mean, deviation or 1)
        if many:
            shares = np.arange(_MOST_GRADES - 2) / (_MOST_GRADES - 2)
            turn = keys[worth == 1].min() if rule else keys.max()
            distinct = np.union1d(
                np.quantile(keys, shares, method="inverted_cdf", weights=counts), turn
            )
        grades = np.searchsorted(distinct[1:], keys, "right")
        values = np.bincount(grades, worth * counts) / np.bincount(grades, counts)
        return cls(direction, distinct[1:].tolist(), values.tolist())

    @property
    def cells(self) -> int:
        """How many kinds of row it tells apart."""
        return 1 if self.gaussian else len(self.values)

    @property
    def name(self) -> str:
        return "gaussian" if self.gaussian else "ordinal" if len(self.edges) > 1 else "binary"

    def read(self, labels: np.ndarray, rule: Threshold | None) -> np.ndarray:
        """Each row's grade, or its standardised label."""
        keys = self.direction * labels if self.direction else _targets(labels, rule)
        if self.gaussian:
            return ((keys - self.origin) / self.unit).astype(np.float32)
        return np.searchsorted(self.edges, keys, "right").astype(np.uint8)


def _targets(labels: np.ndarray, rule: Threshold | None) -> np.ndarray:
    return labels if rule is None else rule(labels).astype(float)
