"""The settings of `bayes`. None is a regulariser: they trade accuracy for time and size."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from unskew.config import Config
from unskew.core.method import Calibratable
from unskew.logs.data.observations import Feedback
from unskew.logs.methods.bayes.response_scale import Likelihood
from unskew.logs.methods.problem import LogProblem, ShardedProblem

_FEWEST_SWEEPS = 100
_MOST_SWEEPS = 400
_ROW_VISITS = 200_000_000
"""The work that sets the default number of sweeps between those bounds."""
_ROW_VISITS_PER_ID = 40
_MAX_COVARIATE_FLOATS = 1 << 27
_COMPONENTS_OF_POSITIVES = 32


class BayesSettings(Config):
    """The settings of `bayes` for ratings."""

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


class DebiasingSettings(BayesSettings, Calibratable):
    """The settings of `bayes` for labels with a positive rule."""

    negatives: int = Field(3, ge=1)
    """Sampled for each row of a log of positives."""


@dataclass(frozen=True)
class Sizes:
    """The sizes of a fit, with defaults in place of the settings that were left open."""

    rank: int
    sweeps: int
    components: int

    def burn_in(self, is_warm: bool) -> int:
        """Return the number of initial sweeps that the posterior leaves out."""
        if is_warm:
            return max(2, self.sweeps // 30)
        return max(5, self.sweeps // 6)


def negatives_per_row(problem: LogProblem | ShardedProblem, settings: BayesSettings) -> int:
    if problem.context.kind is Feedback.POSITIVES and isinstance(settings, DebiasingSettings):
        return settings.negatives
    return 0


def count_sampler_rows(problem: LogProblem | ShardedProblem, settings: BayesSettings) -> int:
    """Count the logged rows, their sampled negatives, and the random sample."""
    return problem.rows * (1 + negatives_per_row(problem, settings)) + len(problem.random or ())


def sizes_of(problem: LogProblem | ShardedProblem, settings: BayesSettings) -> Sizes:
    """Fill in the open settings, with a model as large as the rows of an average id can inform."""
    n_rows = count_sampler_rows(problem, settings)
    n_ids = sum(problem.shape)
    rows_per_id = n_rows / n_ids

    rank = settings.rank
    if rank is None:
        rank = _default_rank(rows_per_id, problem.shape)
    sweeps = settings.sweeps
    if sweeps is None:
        affordable = _ROW_VISITS // (n_rows + _ROW_VISITS_PER_ID * n_ids)
        sweeps = int(np.clip(affordable, _FEWEST_SWEEPS, _MOST_SWEEPS))
    components = settings.components
    if components is None:
        components = min(256, int(4 * rows_per_id), max(32, _MAX_COVARIATE_FLOATS // n_ids))
        if problem.context.kind is Feedback.POSITIVES:  # no prior reads them, only the affinity
            components = min(components, _COMPONENTS_OF_POSITIVES)
    return Sizes(rank=rank, sweeps=sweeps, components=components)


def _default_rank(rows_per_id: float, shape: tuple[int, int]) -> int:
    # With the two offsets, these ranks fill whole vector registers.
    if rows_per_id < 4:
        rank = 6
    elif rows_per_id < 40:
        rank = 14
    else:
        rank = 30
    # More factors than a side has ids leave a busy id's equations nearly singular.
    return min(rank, max(1, min(shape) // 2))
