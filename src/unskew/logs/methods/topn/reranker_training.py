"""Learn to reorder the top of each list, by the softmax loss of its held-out positives.

The linear part needs few users, and trees join it where there are enough to show that they help.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from unskew.logs.methods.topn.reranker import Reranker
from unskew.progress import Progress

_FEWEST = 100
"""With fewer shortlists that have a hit, there is only noise to learn."""
_MOST_FOR_SLOPES, _PENALTY, _STEPS = 8000, 30, 40
_MOST_JUDGES, _MOST_TREES, _PATIENCE = 2000, 250, 20
_PARAMETERS = {
    "learning_rate": 0.12,
    "num_leaves": 24,
    "min_sum_hessian_in_leaf": 15,
    "lambda_l2": 50,
    "feature_fraction": 0.4,
    "max_bin": 63,
    "metric": "none",
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


@dataclass(frozen=True, eq=False)
class Shortlists:
    """Each array is users × places, and `features` has a third axis."""

    features: np.ndarray
    filled: np.ndarray
    gains: np.ndarray
    """What each hit is worth, and 0 for a miss."""

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.gains)

    def __getitem__(self, users: slice | np.ndarray) -> Self:
        return type(self)(self.features[users], self.filled[users], self.gains[users])

    @property
    def flat(self) -> np.ndarray:
        return self.features.reshape(-1, self.features.shape[2])

    def logits(self, reranker: Reranker) -> np.ndarray:
        return reranker.logits(self.features, self.filled)

    def losses(self, logits: np.ndarray) -> np.ndarray:
        chances = log_softmax(logits.reshape(self.gains.shape), axis=1)
        return np.asarray(-(self.gains * chances).sum(1), np.float64)

    def derivatives(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the summed loss by each logit: the first and the second."""
        chances = softmax(logits.reshape(self.gains.shape).astype(np.float32), axis=1)
        expected = self.gains.sum(1, keepdims=True) * chances
        return (expected - self.gains).ravel(), (expected * (1 - chances)).ravel()


def learnt(shortlists: Shortlists, seed: int, progress: Progress) -> Reranker | None:
    if len(shortlists) < _FEWEST:
        return None
    linear = _linear(shortlists[:_MOST_FOR_SLOPES])
    count = min(len(shortlists) // 5, _MOST_JUDGES)
    judges = shortlists[:count]
    boosted = Reranker(linear.slopes, _trees(linear, shortlists[count:], judges, seed, progress))
    gains = judges.losses(judges.logits(linear)) - judges.losses(judges.logits(boosted))
    return boosted if gains.mean() > gains.std() / np.sqrt(count) else linear


def _linear(shortlists: Shortlists) -> Reranker:
    sample = shortlists.features[:1000]
    spreads = np.sqrt((sample - sample[:, :1]).var(1).mean(0))
    # What is the same all along a list cannot reorder it.
    units = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 1e-12)

    def reranker(weights: np.ndarray) -> Reranker:
        return Reranker((weights * units).astype(np.float32))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = shortlists.logits(reranker(weights))
        slope = np.einsum("i,ij->j", shortlists.derivatives(logits)[0], shortlists.flat) * units
        total = shortlists.losses(logits).sum() + _PENALTY * weights @ weights
        return total, slope + 2 * _PENALTY * weights

    start, options = np.zeros(len(units)), {"maxiter": _STEPS}
    return reranker(minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x)


def _trees(
    linear: Reranker, learners: Shortlists, judges: Shortlists, seed: int, progress: Progress
) -> Any:
    import lightgbm

    def rows(part: Shortlists, **options: Any) -> Any:
        start = part.logits(linear).ravel()
        return lightgbm.Dataset(part.flat, part.gains.ravel(), init_score=start, **options)

    def shown(state: Any) -> None:
        progress("tree", state.iteration + 1, state.end_iteration)

    training = rows(learners)
    own = {"objective": lambda logits, _: learners.derivatives(logits), "seed": seed % 2**31}
    return lightgbm.train(
        _PARAMETERS | own,
        training,
        _MOST_TREES,
        [rows(judges, reference=training)],
        feval=lambda logits, _: ("loss", judges.losses(logits).mean(), False),
        callbacks=[shown, lightgbm.early_stopping(_PATIENCE, verbose=False)],
    )
