"""The settings of `bayes`. None is a regulariser; they trade accuracy for time and size."""

import numpy as np
from pydantic import Field

from unskew.config import Config
from unskew.core.method import Calibratable
from unskew.logs.data.observations import Feedback
from unskew.logs.methods.bayes.response_scale import Likelihood
from unskew.logs.methods.problem import LogProblem, ShardedProblem

_FEWEST_SWEEPS, _MOST_SWEEPS = 100, 400
_ROW_VISITS = 200_000_000
_FEWEST_COMPONENTS, _MOST_COVARIATES = 32, 1 << 27


class BayesSettings(Config):
    likelihood: Likelihood = "auto"
    """`auto` is `binary` for two distinct labels and `ordinal` for up to 12. With more, ratings
    are `gaussian`, and under a positive rule they are cut into about ten grades."""
    rank: int | None = Field(None, ge=1, le=256)
    """The number of factors: 6, 14 or 30, by the rows of an average id. Idle ones shrink away."""
    sweeps: int | None = Field(None, ge=10)
    """Of the sampler: from 400 for a small log down to 100."""
    components: int | None = Field(None, ge=0, le=1024)
    """Singular components that describe an exposure set: up to 256, by the size of the log."""
    draws: int = Field(16, ge=4)
    """How many are saved, for intervals and histories."""

    def sized(self, rows: int, shape: tuple[int, int]) -> "Sizes":
        """By default, as much as the rows of an average id can inform."""
        ids = sum(shape)
        per_id = rows / ids
        # With two offsets, these ranks fill the kernel's panels.
        rank = 6 if per_id < 4 else 14 if per_id < 40 else 30
        # More factors than a side has ids leave a busy id's equations too near singular.
        rank = self.rank or min(rank, max(1, min(shape) // 2))
        usual = np.clip(_ROW_VISITS // (rows + 40 * ids), _FEWEST_SWEEPS, _MOST_SWEEPS)
        affordable = min(256, int(4 * per_id), max(_FEWEST_COMPONENTS, _MOST_COVARIATES // ids))
        components = affordable if self.components is None else self.components
        return Sizes(rank=rank, sweeps=self.sweeps or int(usual), components=components)


class DebiasingSettings(BayesSettings, Calibratable):
    negatives: int = Field(3, ge=1)
    """Sampled for each row of a log of positives."""


class Sizes(Config):
    rank: int
    sweeps: int
    components: int

    @property
    def burn_in(self) -> int:
        return max(5, self.sweeps // 6)


def negatives_for(problem: LogProblem | ShardedProblem, settings: BayesSettings) -> int:
    positives = problem.context.kind is Feedback.POSITIVES
    return settings.negatives if positives and isinstance(settings, DebiasingSettings) else 0


def rows_of(problem: LogProblem | ShardedProblem, settings: BayesSettings) -> int:
    return problem.rows * (1 + negatives_for(problem, settings)) + len(problem.random or ())


def sizes_of(problem: LogProblem | ShardedProblem, settings: BayesSettings) -> Sizes:
    return settings.sized(rows_of(problem, settings), problem.shape)
