"""Probabilistic PCA (Tipping and Bishop, 1999), with the noise chosen on validation entries.

A component keeps the share of its variance that lies above the noise, so weak ones fade out.
"""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from unskew.core.learner import Trained
from unskew.core.method import Method, Searched
from unskew.counts.coders import Coder, FactorAnalysis
from unskew.counts.problem import COMPONENTS, CountsProblem, CountsSettings
from unskew.progress import Progress
from unskew.training.coordinate_search import Guess

_LEAST_NOISE = 1e-6


class PcaSettings(CountsSettings):
    """The settings of `pca`."""

    rank: int = Field(COMPONENTS, ge=1)
    """The most components to keep, up to 64."""
    noise: Searched = None
    """The noise's variance, as a multiple of the last component's."""


@dataclass(frozen=True)
class Pca:
    """The learner. All trials share the problem's components."""

    problem: CountsProblem
    settings: PcaSettings

    def guesses(self) -> dict[str, Guess]:
        return {"noise": Guess(1.3, 1.3)}

    def train(
        self, settings: PcaSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Coder]:
        means = self.problem.gene_means
        components = self.problem.components
        noise = max((settings.noise or 0) * components.variances[-1], _LEAST_NOISE)
        signal = components.variances * components.signal_shares(noise)
        rank = np.clip(np.count_nonzero(signal), 1, settings.rank)
        coder = FactorAnalysis(
            decoder=(components.axes * np.sqrt(signal))[:, :rank].astype(np.float32),
            bias=means,
            noise=np.full_like(means, noise),
            skips_zeros=np.array(self.problem.zeros == "missing"),
        )
        return Trained(coder)


def _bytes_needed(problem: CountsProblem, settings: PcaSettings) -> float:
    return 32 * COMPONENTS * sum(problem.shape)


PCA = Method("pca", PcaSettings, Pca, _bytes_needed, "genes", is_baseline=True)
