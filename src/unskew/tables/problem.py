"""The input of a learner for tables, series or densities."""

from dataclasses import dataclass

import torch

from unskew.tables.data.panel import Panel
from unskew.tables.data.profile import PanelProfile


@dataclass(frozen=True, eq=False, kw_only=True)
class PanelProblem:
    """The training rows, their profile, and any validation rows for early stopping."""

    rows: Panel
    validation: Panel | None
    profile: PanelProfile
    seed: int
    device: torch.device

    @property
    def parts(self) -> list[Panel]:
        """The training rows, followed by the validation rows if there are any."""
        if self.validation:
            return [self.rows, self.validation]
        return [self.rows]

    @property
    def n_values(self) -> int:
        return self.rows.values.size

    @property
    def size(self) -> str:
        """The size in words, for messages about memory."""
        return f"{len(self.rows):,} rows of {self.profile.n_columns:,} columns"
