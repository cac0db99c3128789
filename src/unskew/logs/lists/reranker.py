"""Boosted trees that reorder the top of each list (LambdaMART)."""

from typing import Any

import numpy as np

from unskew.logs.lists.metrics import ndcg_of_hits
from unskew.logs.scorers.lists.blend import head_start, reordered
from unskew.progress import Progress

MOST_TREES = 300
_FEWEST_USERS = 100
"""With fewer whose shortlist has a hit, trees only learn noise."""
_PATIENCE = 40
_PARAMETERS = {
    "objective": "lambdarank",
    "lambdarank_truncation_level": 20,
    "eval_at": [20],
    "learning_rate": 0.1,
    "num_leaves": 15,
    "min_data_in_leaf": 200,
    "lambda_l2": 50,
    "feature_fraction": 0.5,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


def grow(
    features: np.ndarray, hits: np.ndarray, totals: np.ndarray, seed: int, progress: Progress
) -> Any | None:
    """Trees for these shortlists (users × items), or None if they do not beat the order given.

    `totals` counts each user's held-out positives. The first fifth of the users only judge.
    """
    if len(hits) < _FEWEST_USERS:
        return None
    import lightgbm

    def rows(users: slice, **options: Any) -> Any:
        (count, length), values = hits[users].shape, features[users].reshape(-1, features.shape[2])
        start = np.tile(head_start(length), count)
        return lightgbm.Dataset(
            values, hits[users].ravel(), group=[length] * count, init_score=start, **options
        )

    def shown(state: Any) -> None:
        progress("tree", state.iteration + 1, state.end_iteration)

    judges = slice(min(len(hits) // 5, 2000))
    learning = rows(slice(judges.stop, None))
    trees = lightgbm.train(
        _PARAMETERS | {"seed": seed % 2**31},
        learning,
        MOST_TREES,
        [rows(judges, reference=learning)],
        callbacks=[shown, lightgbm.early_stopping(_PATIENCE, verbose=False)],
    )
    before = hits[judges]
    after = np.take_along_axis(before, reordered(trees, features[judges]), 1)
    gains = ndcg_of_hits(after, totals[judges]) - ndcg_of_hits(before, totals[judges])
    return trees if gains.mean() > gains.std() / np.sqrt(len(gains)) else None
