"""The settings of `bayes`. None is a regulariser; they trade accuracy for time and size."""

import numpy as np
from pydantic import Field

from unskew.config import Config
from unskew.core.method import Calibratable
from unskew.logs.bayes.scale import Likelihood

_FEWEST_SWEEPS, _MOST_SWEEPS = 100, 400
_ROW_VISITS = 200_000_000


class BayesSettings(Config):
    likelihood: Likelihood = "auto"
    rank: int | None = Field(None, ge=1, le=256)
    sweeps: int | None = Field(None, ge=10)
    components: int | None = Field(None, ge=0, le=1024)
    draws: int = Field(16, ge=4)

    def sized(self, rows: int, shape: tuple[int, int]) -> "Sizes":
        """By default, as much as the rows of an average id can inform."""
        ids = sum(shape)
        per_id = rows / ids
        # With two offsets, these ranks fill the kernel's panels.
        rank = 6 if per_id < 4 else 14 if per_id < 40 else 30
        # More factors than a side has ids leave a busy id's equations too near singular.
        rank = self.rank or min(rank, max(1, min(shape) // 2))
        usual = np.clip(_ROW_VISITS // (rows + 40 * ids), _FEWEST_SWEEPS, _MOST_SWEEPS)
        components = min(256, int(4 * per_id)) if self.components is None else self.components
        return Sizes(rank=rank, sweeps=self.sweeps or int(usual), components=components)


class DebiasingSettings(BayesSettings, Calibratable):
    negatives: int = Field(3, ge=1)


class Sizes(Config):
    rank: int
    sweeps: int
    components: int

    @property
    def burn_in(self) -> int:
        return max(5, self.sweeps // 6)
