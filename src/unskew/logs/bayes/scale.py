"""How a source's labels relate to the latent appeal: as grades between cutpoints, or directly."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np

from unskew.errors import ConfigError
from unskew.logs.data.interactions import Interactions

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
    def of(cls, rows: Interactions, likelihood: Likelihood) -> Self:
        rule, targets = rows.positive, rows.targets
        if rule is None and likelihood == "binary":
            raise ConfigError(
                "The binary likelihood needs a positive rule such as '>=4'. Give one, or use the "
                "ordinal or the gaussian likelihood."
            )
        direction = 1 if rule is None else _DIRECTIONS[rule.comparison]
        if rule and (likelihood == "binary" or targets.min() == targets.max()):
            direction = 0
        keys = direction * rows.labels if direction else np.append(targets, (0, 1))
        distinct = np.unique(keys)
        many = len(distinct) > _MOST_GRADES
        if rule is None and (len(distinct) == 1 or (many and likelihood == "auto")):
            likelihood = "gaussian"
        worth = targets if direction else keys
        if likelihood == "gaussian":
            edges = [(keys[worth == 0].max() + keys[worth == 1].min()) / 2] if rule else []
            bounds = [float(worth.min()), float(worth.max())]
            return cls(direction, edges, bounds, True, float(keys.mean()), float(keys.std() or 1))
        if many:
            shares = np.arange(_MOST_GRADES - 2) / (_MOST_GRADES - 2)
            turn = keys[worth == 1].min() if rule else keys.max()
            distinct = np.union1d(np.quantile(keys, shares, method="lower"), turn)
        grades = np.searchsorted(distinct[1:], keys, "right")
        values = np.bincount(grades, worth) / np.bincount(grades)
        return cls(direction, distinct[1:].tolist(), values.tolist())

    @property
    def name(self) -> str:
        return "gaussian" if self.gaussian else "ordinal" if len(self.edges) > 1 else "binary"

    def read(self, rows: Interactions) -> np.ndarray:
        """Each row's grade, or its standardised label."""
        keys = self.direction * rows.labels if self.direction else rows.targets
        if self.gaussian:
            return ((keys - self.origin) / self.unit).astype(np.float32)
        return np.searchsorted(self.edges, keys, "right").astype(np.uint8)
