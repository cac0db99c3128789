"""Train the re-ranker by the listwise softmax loss of ListNet (Cao et al., 2007).

    loss(shortlist) = −Σ_items gain · log softmax(logits)

The linear part needs few users. Trees are added only if held-out shortlists show that they help.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from unskew.logs.methods.topn.reranker import PADDING_LOGIT, Reranker
from unskew.logs.methods.topn.trees import Trees
from unskew.progress import Progress

_MIN_SHORTLISTS = 100
"""With fewer shortlists that have a hit, there is only noise to learn."""
_SAMPLED_LENGTH = 40
_HIT_PRIORITY = np.float32(3)
_MAX_SCALING_SHORTLISTS = 1000
_MAX_LINEAR_SHORTLISTS = 8000
_LINEAR_PENALTY = 30
_LINEAR_ITERATIONS = 40
_MAX_VALIDATION_SHORTLISTS = 2000
_MAX_TREES = 250
_PATIENCE = 20
_LIGHTGBM_PARAMETERS = {
    "learning_rate": 0.11,
    "num_leaves": 24,
    "min_sum_hessian_in_leaf": 15,
    "lambda_l2": 50,
    "feature_fraction": 0.3,
    "max_bin": 63,
    "metric": "none",
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


@dataclass(frozen=True, eq=False)
class Shortlists:
    """The re-ranker's training examples."""

    features: np.ndarray
    """Of shape users × ranks × features."""
    priors: np.ndarray
    """The logits that a re-ranker adds to, of shape users × ranks."""
    gains: np.ndarray
    """Of shape users × ranks, and 0 for an item that is not relevant."""

    @classmethod
    def concatenate(cls, blocks: list[Self]) -> Self:
        """Join blocks, and pad those that a smaller catalogue left shorter."""
        n_users = sum(map(len, blocks))
        length = max(block.gains.shape[1] for block in blocks)
        joined = cls(
            features=np.zeros((n_users, length, blocks[0].features.shape[2]), np.float32),
            priors=np.full((n_users, length), PADDING_LOGIT),
            gains=np.zeros((n_users, length), np.float32),
        )
        start = 0
        for block in blocks:
            place = slice(start, start + len(block)), slice(block.gains.shape[1])
            joined.features[place] = block.features
            joined.priors[place] = block.priors
            joined.gains[place] = block.gains
            start += len(block)
        return joined

    def __len__(self) -> int:
        return len(self.gains)

    def __getitem__(self, users: slice | np.ndarray) -> Self:
        return type(self)(self.features[users], self.priors[users], self.gains[users])

    def sampled(self, rng: np.random.Generator) -> Self:
        """Keep the hits and a priority sample of the rest, weighted to stand for all."""
        if self.gains.shape[1] <= _SAMPLED_LENGTH:
            return self
        sizes = np.exp(self.priors) + _HIT_PRIORITY * (self.gains > 0)
        priorities = sizes / (1 - rng.random(sizes.shape, np.float32))
        order = np.argsort(-priorities)
        users = np.arange(len(self))[:, None]
        kept = users, np.sort(order[:, :_SAMPLED_LENGTH])
        thresholds = priorities[users, order[:, _SAMPLED_LENGTH, None]]
        weights = np.maximum(thresholds / sizes[kept], 1) ** self.is_filled[kept]
        return type(self)(
            self.features[kept], self.priors[kept] + np.log(weights), self.gains[kept] * weights
        )

    @property
    def is_filled(self) -> np.ndarray:
        return self.priors > PADDING_LOGIT

    @property
    def flat_features(self) -> np.ndarray:
        return self.features.reshape(-1, self.features.shape[2])

    def logits(self, reranker: Reranker) -> np.ndarray:
        if reranker.trees is None:
            return self.priors + (self.flat_features @ reranker.slopes).reshape(self.gains.shape)
        return self.priors + reranker.corrections(self.features)

    def losses(self, logits: np.ndarray) -> np.ndarray:
        """Return each shortlist's loss."""
        log_probabilities = log_softmax(logits.reshape(self.gains.shape), axis=1)
        return np.asarray(-(self.gains * log_probabilities).sum(1), np.float64)

    def derivatives(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the Hessian's diagonal of the total loss by the logits, flat."""
        probabilities = softmax(logits.reshape(self.gains.shape).astype(np.float32), axis=1)
        expected_gains = self.gains.sum(1, keepdims=True) * probabilities
        gradient = expected_gains - self.gains
        hessian = expected_gains * (1 - probabilities)
        return gradient.ravel(), hessian.ravel()


def nearness_to_top(length: int) -> np.ndarray:
    """Weigh a hit by its first-stage rank. A deep one seldom reaches a list that anyone sees."""
    return ((np.arange(length) + 3) / 20) ** -0.3


def train_reranker(shortlists: Shortlists, seed: int, progress: Progress) -> Reranker | None:
    """Train a re-ranker, or return None if there are too few shortlists."""
    if len(shortlists) < _MIN_SHORTLISTS:
        return None
    linear = _train_linear(shortlists[:_MAX_LINEAR_SHORTLISTS])

    n_validation = min(len(shortlists) // 5, _MAX_VALIDATION_SHORTLISTS)
    validation = shortlists[:n_validation]
    trees = _train_trees(linear, shortlists[n_validation:], validation, seed, progress)
    boosted = Reranker(linear.slopes, Trees.of(trees))

    # The trees stay if they lower the validation loss by more than one standard error.
    linear_losses = validation.losses(validation.logits(linear))
    improvements = linear_losses - validation.losses(validation.logits(boosted))
    if improvements.mean() > improvements.std() / np.sqrt(n_validation):
        return boosted
    return linear


def _train_linear(shortlists: Shortlists) -> Reranker:
    """Minimise the loss with a ridge penalty on the weights of the standardised features."""
    # Only variation within a list can reorder it, so a feature that has none gets no weight.
    sample = shortlists.features[:_MAX_SCALING_SHORTLISTS]
    deviations = np.sqrt((sample - sample[:, :1]).var(1).mean(0))
    scales = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 1e-12)

    def as_reranker(weights: np.ndarray) -> Reranker:
        return Reranker((weights * scales).astype(np.float32))

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = shortlists.logits(as_reranker(weights))
        logit_gradient, _ = shortlists.derivatives(logits)
        gradient = (logit_gradient @ shortlists.flat_features) * scales
        loss = shortlists.losses(logits).sum() + _LINEAR_PENALTY * weights @ weights
        return loss, gradient + 2 * _LINEAR_PENALTY * weights

    optimum = minimize(
        loss_and_gradient,
        np.zeros(len(scales)),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _LINEAR_ITERATIONS},
    )
    return as_reranker(optimum.x)


def _train_trees(
    linear: Reranker, training: Shortlists, validation: Shortlists, seed: int, progress: Progress
) -> Any:
    """Boost from the linear model's logits, with early stopping."""
    import lightgbm

    def as_dataset(shortlists: Shortlists, reference: Any = None) -> Any:
        return lightgbm.Dataset(
            shortlists.flat_features,
            shortlists.gains.ravel(),
            init_score=shortlists.logits(linear).ravel(),
            reference=reference,
        )

    def report_progress(state: Any) -> None:
        progress("tree", state.iteration + 1, state.end_iteration)

    training_set = as_dataset(training)
    parameters = _LIGHTGBM_PARAMETERS | {
        "objective": lambda logits, _: training.derivatives(logits),
        "seed": seed % 2**31,
    }
    return lightgbm.train(
        parameters,
        training_set,
        num_boost_round=_MAX_TREES,
        valid_sets=[as_dataset(validation, reference=training_set)],
        feval=lambda logits, _: ("loss", validation.losses(logits).mean(), False),
        callbacks=[report_progress, lightgbm.early_stopping(_PATIENCE, verbose=False)],
    )
