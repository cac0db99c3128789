"""The statistics of a panel's training rows, and the encoding of inputs that they define."""

from functools import cached_property
from typing import Self

import numpy as np

from unskew.config import Config
from unskew.tables.data.panel import Panel
from unskew.tables.data.scale import VariableScale
from unskew.tables.data.summaries import summarise_panel


class PanelProfile(Config):
    """What a model keeps about its training rows, to encode new ones in the same way."""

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
    """For a series, the profile of its summary statistics."""

    @classmethod
    def of(cls, panel: Panel) -> Self:
        """Measure a panel's variables and its label."""
        scales = [
            VariableScale.of(panel.values[..., index], variable.levels is not None)
            for index, variable in enumerate(panel.layout.variables)
        ]
        targets = np.nan_to_num(panel.targets)
        weights = panel.weights
        mean = np.mean(weights * targets)
        class_shares = None
        if panel.layout.classes:
            # Half a row keeps the logarithm finite for a class that these rows lack.
            counts = 0.5 + weights @ (targets[:, None] == np.arange(len(panel.layout.classes)))
            class_shares = (counts / counts.sum()).tolist()

        profile = cls(
            rows=len(panel),
            scales=scales,
            k=sum(scale.share for scale in scales if not scale.static) or 1,
            binary=panel.binary,
            target_mean=mean,
            target_deviation=np.sqrt(np.mean(weights * (targets - mean) ** 2)) or 1,
            class_shares=class_shares,
        )
        if panel.layout.grid is None:
            return profile
        return profile.model_copy(update={"summary": cls.of(summarise_panel(panel, scales))})

    @property
    def n_outputs(self) -> int:
        """The number of scores that a row gets."""
        if self.class_shares:
            return len(self.class_shares)
        return 1

    @property
    def n_columns(self) -> int:
        """The number of encoded columns."""
        return len(self.variable_of_column)

    @property
    def is_regression(self) -> bool:
        """Whether the label is a number."""
        return not (self.binary or self.class_shares)

    @cached_property
    def variable_of_column(self) -> np.ndarray:
        """For each encoded column, the position of its variable."""
        return np.arange(len(self.scales)).repeat([scale.width for scale in self.scales])

    @cached_property
    def first_columns(self) -> np.ndarray:
        """For each variable, the position of its first encoded column."""
        return np.searchsorted(self.variable_of_column, np.arange(len(self.scales)))

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Standardise numbers and one-hot encode categories, on the last axis. NaN stays NaN."""
        columns = np.full((*values.shape[:-1], self.n_columns), np.nan, np.float32)
        for index, (scale, start) in enumerate(zip(self.scales, self.first_columns, strict=True)):
            if scale.levels is not None:
                level = scale.level_index(values[..., index])[..., None]
                one_hot = np.where(np.isnan(level), np.nan, level == np.arange(scale.width))
                columns[..., start : start + scale.width] = one_hot
            elif scale.share:
                clipped = scale.clip(values[..., index])
                columns[..., start] = (clipped - scale.mean) / scale.deviation
        return columns

    def to_unit_range(self, columns: np.ndarray) -> np.ndarray:
        """Rescale encoded columns so that each variable's range runs from 0 to 1."""
        spans = np.array([(scale.high - scale.low) or 1 for scale in self.scales])
        slopes = np.array([scale.deviation for scale in self.scales]) / spans
        intercepts = np.array([scale.mean - scale.low for scale in self.scales]) / spans
        variables = self.variable_of_column
        return (columns * slopes[variables] + intercepts[variables]).astype(np.float32)

    def observation_mask(self, columns: np.ndarray) -> np.ndarray:
        """Return the mask that SN counts: one encoded column for each observed variable."""
        is_categorical = np.array([scale.levels is not None for scale in self.scales])
        return np.where(is_categorical[self.variable_of_column], columns == 1, ~np.isnan(columns))

    def standardise_targets(self, targets: np.ndarray) -> np.ndarray:
        """Standardise a numeric label. Classes are returned as they are."""
        if self.is_regression:
            return (targets - self.target_mean) / self.target_deviation
        return targets
