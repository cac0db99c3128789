"""What a panel method learns from."""

from dataclasses import dataclass

import torch

from unskew.tables.data.panel import Panel
from unskew.tables.data.profile import PanelProfile


@dataclass(frozen=True, eq=False)
class PanelProblem:
    rows: Panel
    validation: Panel | None
    profile: PanelProfile
    seed: int
    device: torch.device

    @property
    def size(self) -> str:
        return f"{len(self.rows):,} rows of {len(self.profile.owners):,} columns"
