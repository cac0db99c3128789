"""Two baselines that rank by the logged positives alone, and need no training loop."""

from functools import cached_property

import numpy as np
import torch
from pydantic import Field
from scipy import sparse

from unskew.core.learner import Learner, Trained
from unskew.core.method import Calibratable, Method, Searched
from unskew.logs.learner import Scoring
from unskew.logs.problem import LogProblem
from unskew.logs.scorers.product import Product
from unskew.progress import Progress
from unskew.training.search import Guess


class PopularLearner(Learner[Scoring]):
    """An item's score is the number of users who logged it as positive."""

    def __init__(self, problem: LogProblem, settings: Calibratable) -> None:
        self._problem, self._positives = problem, _positives(problem)

    def train(
        self, settings: Calibratable, progress: Progress, stop_at: int | None = None
    ) -> Trained[Scoring]:
        users, items = (np.zeros((size, 0)) for size in self._positives.shape)
        counts = self._positives.sum(0)
        scorer = Product.of_known_ids(users, items, users.sum(1), counts, link="identity")
        return Trained(Scoring.of(self._problem, scorer))


class EaseSettings(Calibratable):
    penalty: Searched = None
    most_weights: int = Field(50_000_000, ge=1)


class EaseLearner:
    """EASE (Steck, 2019): ridge-regress each item on all the others.

    Where items² would exceed `most_weights`, only the most popular items serve as inputs.
    """

    def __init__(self, problem: LogProblem, settings: EaseSettings) -> None:
        self._problem, self._positives = problem, _positives(problem)
        by_popularity = np.argsort(-self._positives.sum(0), kind="stable")
        self._inputs = np.sort(by_popularity[: _input_count(problem, settings)])

    def guesses(self) -> dict[str, Guess]:
        return {"penalty": Guess(2 * np.sqrt(self._positives.nnz + 1), 3)}

    def train(
        self, settings: EaseSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Scoring]:
        inputs = torch.from_numpy(self._inputs).to(self._problem.device)
        gram = self._cooccurrences[:, inputs].double()
        gram.diagonal().add_(max(settings.penalty or 0, 1e-6))
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram)).float()
        del gram
        weights = self._cooccurrences.T @ inverse
        # The constraint that no item predicts itself has this closed form.
        weights[inputs] = -inverse.div_(inverse.diagonal().clone()[:, None]).fill_diagonal_(0)
        offsets = (np.zeros(size) for size in self._positives.shape)
        histories = self._positives[:, self._inputs]
        scorer = Product.of_known_ids(histories, weights.cpu().numpy(), *offsets, link="identity")
        return Trained(Scoring.of(self._problem, scorer))

    @cached_property
    def _cooccurrences(self) -> torch.Tensor:
        counts = self._positives[:, self._inputs].T.tocsr() @ self._positives
        return torch.from_numpy(counts.toarray()).to(self._problem.device)


def _positives(problem: LogProblem) -> sparse.csr_array:
    return problem.matrix(problem.log[problem.log.targets == 1])[:-1].astype(np.float32)


def _input_count(problem: LogProblem, settings: EaseSettings) -> int:
    return int(np.clip(settings.most_weights // len(problem.items), 1, len(problem.items)))


def _ease_bytes(problem: LogProblem, settings: EaseSettings) -> float:
    inputs = _input_count(problem, settings)
    return inputs * (20 * len(problem.items) + 20 * inputs) + 64 * len(problem.log)


POPULAR = Method(
    "popular",
    Calibratable,
    PopularLearner,
    bytes_needed=lambda problem, _: 64 * len(problem.log),
    simple=True,
    ranks_only=True,
)
EASE = Method(
    "ease", EaseSettings, EaseLearner, _ease_bytes, "most_weights", simple=True, ranks_only=True
)
