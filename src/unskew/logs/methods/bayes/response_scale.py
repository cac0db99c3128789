"""How a source's labels relate to the latent score: as grades between cutpoints, or directly."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np

from unskew.errors import ConfigError
from unskew.io.threshold import Threshold
from unskew.logs.data.tally import Tally

Likelihood: TypeAlias = Literal["auto", "gaussian", "binary", "ordinal"]

_MAX_GRADES = 12
_QUANTILE_GRADES = 10
"""More distinct labels than `_MAX_GRADES` are cut at this many quantiles."""
_DIRECTIONS = {">=": 1, ">": 1, "<=": -1, "<": -1, "==": 0}


@dataclass(frozen=True)
class ResponseScale:
    """Encodes labels for the sampler. It first orients them, so that higher is better."""

    direction: int
    """1 if higher labels are better, −1 if lower ones are, and 0 if only the rule counts."""
    edges: list[float]
    """The oriented label at which each grade but the lowest begins."""
    values: list[float]
    """Each grade's mean target. For a Gaussian scale, the lowest and the highest target."""
    gaussian: bool = False
    origin: float = 0
    """The mean of a Gaussian scale's oriented labels."""
    unit: float = 1
    """Their standard deviation."""

    @classmethod
    def of(cls, tally: Tally, rule: Threshold | None, likelihood: Likelihood) -> Self:
        """Choose the scale for these labels and their counts."""
        if rule is None and likelihood == "binary":
            raise ConfigError(
                "The binary likelihood needs a positive rule such as '>=4'. Give one, or use the "
                "ordinal or the gaussian likelihood."
            )
        labels, counts = tally
        targets = _targets(labels, rule)
        if rule is None:
            direction = 1
        elif likelihood == "binary" or targets.min() == targets.max():
            direction = 0
        else:
            direction = _DIRECTIONS[rule.comparison]

        if direction:
            oriented = direction * labels
            counts = counts.astype(float)
        else:
            # One more row of each class makes sure that both grades exist.
            targets = np.append(targets, (0, 1))
            counts = np.append(counts, np.ones(2))
            oriented = targets

        n_distinct = len(np.unique(oriented))
        is_continuous = n_distinct > _MAX_GRADES and likelihood == "auto"
        if likelihood == "gaussian" or (rule is None and (n_distinct == 1 or is_continuous)):
            return cls._gaussian(direction, Tally(oriented, counts), targets, rule)
        return cls._graded(direction, Tally(oriented, counts), targets, rule)

    @classmethod
    def _gaussian(
        cls, direction: int, tally: Tally, targets: np.ndarray, rule: Threshold | None
    ) -> Self:
        edges = []
        if rule:
            edges = [(tally.labels[targets == 0].max() + tally.labels[targets == 1].min()) / 2]
        mean, deviation = tally.mean_and_deviation()
        return cls(
            direction=direction,
            edges=edges,
            values=[float(targets.min()), float(targets.max())],
            gaussian=True,
            origin=mean,
            unit=deviation or 1,
        )

    @classmethod
    def _graded(
        cls, direction: int, tally: Tally, targets: np.ndarray, rule: Threshold | None
    ) -> Self:
        oriented, counts = tally
        grade_starts = np.unique(oriented)
        if len(grade_starts) > _MAX_GRADES:
            levels = np.arange(_QUANTILE_GRADES) / _QUANTILE_GRADES
            quantiles = np.quantile(oriented, levels, method="inverted_cdf", weights=counts)
            # No grade may mix positive and negative labels.
            if rule:
                extra_start = oriented[targets == 1].min()
            else:
                extra_start = oriented.max()
            grade_starts = np.union1d(quantiles, extra_start)

        edges = grade_starts[1:]
        grades = np.searchsorted(edges, oriented, "right")
        mean_targets = np.bincount(grades, targets * counts) / np.bincount(grades, counts)
        return cls(direction, edges.tolist(), mean_targets.tolist())

    @property
    def n_cells(self) -> int:
        """The number of grades. A Gaussian scale has all its rows in one cell."""
        if self.gaussian:
            return 1
        return len(self.values)

    @property
    def name(self) -> str:
        """The name of the likelihood."""
        if self.gaussian:
            return "gaussian"
        if len(self.edges) > 1:
            return "ordinal"
        return "binary"

    def encode(self, labels: np.ndarray, rule: Threshold | None) -> np.ndarray:
        """Return each row's grade, or its standardised label."""
        if self.direction:
            oriented = self.direction * labels
        else:
            oriented = _targets(labels, rule)
        if self.gaussian:
            return ((oriented - self.origin) / self.unit).astype(np.float32)
        return np.searchsorted(self.edges, oriented, "right").astype(np.uint8)


def _targets(labels: np.ndarray, rule: Threshold | None) -> np.ndarray:
    if rule is None:
        return labels
    return rule(labels).astype(float)
