"""The methods that ignore a cell's other genes: no imputation, and each gene's mean."""

from dataclasses import dataclass

import numpy as np

from unskew.core.learner import Learner, Trained
from unskew.core.method import Method
from unskew.counts.coders import Coder, Constant, Passive
from unskew.counts.problem import CountsProblem, CountsSettings
from unskew.progress import Progress


@dataclass(frozen=True)
class NoImputation(Learner[Coder]):
    """The learner that leaves every value as library-size normalisation made it."""

    problem: CountsProblem
    settings: CountsSettings

    def train(
        self, settings: CountsSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Coder]:
        zeros = np.zeros(self.problem.shape[1], np.float32)
        return Trained(Passive(np.zeros((len(zeros), 0), np.float32), zeros))


@dataclass(frozen=True)
class GeneMean(Learner[Coder]):
    """The learner that estimates every value by its gene's mean."""

    problem: CountsProblem
    settings: CountsSettings

    def train(
        self, settings: CountsSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Coder]:
        means = self.problem.gene_means
        return Trained(Constant(np.zeros((len(means), 0), np.float32), means))


NONE = Method("none", CountsSettings, NoImputation, is_baseline=True)
GENE_MEAN = Method("gene-mean", CountsSettings, GeneMean, is_baseline=True)
