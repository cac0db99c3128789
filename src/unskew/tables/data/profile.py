"""Constants of a panel's training rows, and the scaling that they define."""

from functools import cached_property
from typing import Self

import numpy as np

from unskew.config import Config
from unskew.tables.data.panel import Panel
from unskew.tables.data.scale import VariableScale
from unskew.tables.data.summaries import summarised


class PanelProfile(Config):
    rows: int
    scales: list[VariableScale]
    k: float
    """The mean count of values in a step, apart from static ones: SN's default K."""
    binary: bool
    target_mean: float
    target_deviation: float
    class_shares: list[float] | None = None
    """For a label of three or more classes. Each is above zero."""
    summary: "PanelProfile | None" = None
    """For a series, that of its summaries."""

    @classmethod
    def of(cls, panel: Panel) -> Self:
        scales = [
            VariableScale.of(panel.values[..., at], variable.levels is not None)
            for at, variable in enumerate(panel.layout.variables)
        ]
        targets = np.nan_to_num(panel.targets)
        classes = len(panel.layout.classes or ())
        counts = 0.5 + (targets[:, None] == np.arange(classes)).sum(0)
        profile = cls(
            rows=len(panel),
            scales=scales,
            k=sum(scale.share for scale in scales if not scale.static) or 1,
            binary=panel.binary,
            target_mean=targets.mean(),
            target_deviation=targets.std() or 1,
            class_shares=(counts / counts.sum()).tolist() or None,
        )
        if panel.layout.grid is None:
            return profile
        return profile.model_copy(update={"summary": cls.of(summarised(panel, scales))})

    @property
    def outputs(self) -> int:
        """How many scores a row gets."""
        return len(self.class_shares or ()) or 1

    @property
    def numeric(self) -> bool:
        return not (self.binary or self.class_shares)

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """Numbers in standard deviations and categories one-hot. Gaps stay NaN."""
        columns = np.full((*values.shape[:-1], len(self.owners)), np.nan, np.float32)
        for at, (scale, start) in enumerate(zip(self.scales, self.starts, strict=True)):
            if scale.levels is not None:
                places = scale.places(values[..., at])[..., None]
                hot = np.where(np.isnan(places), np.nan, places == np.arange(scale.width))
                columns[..., start : start + scale.width] = hot
            elif scale.share:
                columns[..., start] = (
                    scale.clipped(values[..., at]) - scale.mean
                ) / scale.deviation
        return columns

    def ranged(self, standardised: np.ndarray) -> np.ndarray:
        """The same columns with each range mapped to 0 to 1, so that a zero means the lowest."""
        spans = np.array([scale.high - scale.low or 1 for scale in self.scales])
        slope = np.array([scale.deviation for scale in self.scales]) / spans
        level = np.array([scale.mean - scale.low for scale in self.scales]) / spans
        return (standardised * slope[self.owners] + level[self.owners]).astype(np.float32)

    def counted(self, columns: np.ndarray) -> np.ndarray:
        """A mask with one entry for each observed variable, however many columns it has."""
        one_hot = np.array([scale.levels is not None for scale in self.scales])[self.owners]
        return np.where(one_hot, columns == 1, ~np.isnan(columns))

    @cached_property
    def owners(self) -> np.ndarray:
        """Each column's variable."""
        return np.arange(len(self.scales)).repeat([scale.width for scale in self.scales])

    @cached_property
    def starts(self) -> np.ndarray:
        """Each variable's first column."""
        return np.searchsorted(self.owners, np.arange(len(self.scales)))
