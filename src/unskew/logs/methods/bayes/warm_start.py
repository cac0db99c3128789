"""Start a chain at an earlier fit's last draw, so that it needs little burn-in."""

import numpy as np

from unskew.kernels.arrays import to_numpy
from unskew.logs.data.vocabulary import UNKNOWN
from unskew.logs.methods.bayes.chain import Chain
from unskew.logs.methods.bayes.layout import Sampled, column_spans
from unskew.logs.methods.bayes.likelihoods import Gaussian
from unskew.logs.methods.bayes.posterior import Posterior
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import ShardedProblem

_LEAST_KNOWN_SHARE = 0.5
"""Of the rows, by their users and by their items. With less, a start saves no burn-in."""


def warm_start(
    chain: Chain, problem: ShardedProblem, start: IndexedScorer, rng: np.random.Generator
) -> bool:
    """Move the chain to the start, if that is of the same model. Returns whether it was."""
    posterior = start.scorer.leading
    if not (isinstance(posterior, Posterior) and _is_same_model(chain, posterior)):
        return False
    user_positions = start.users.ids.get_indexer(problem.users.ids)
    item_positions = start.items.ids.get_indexer(problem.items.ids)
    for side, positions in (chain.users, user_positions), (chain.items, item_positions):
        if np.average(positions != UNKNOWN, weights=side.row_counts) < _LEAST_KNOWN_SHARE:
            return False

    draws = posterior.draws
    users = draws.users[-1, _with_donors(user_positions, rng)] * draws.units[-1, 0]
    items = draws.items[-1, _with_donors(item_positions, rng)] * draws.units[-1, 1]
    _turn_slopes(chain, users, items, item_positions != UNKNOWN)
    chain.users.start_at(users, rng)
    chain.items.start_at(items, rng)

    likelihood = chain.likelihoods[0]
    if isinstance(likelihood, Gaussian):
        likelihood.precision = 1 / float(posterior.folding.noise[-1])
    else:
        likelihood.cutpoints = posterior.folding.cutpoints[-1]
    chain.start_gains_at(draws.gains[-1])
    return True


def _is_same_model(chain: Chain, posterior: Posterior) -> bool:
    """Whether the columns and the likelihood are the same. The covariates may differ."""
    scale = chain.sources.scales[0]
    reading = posterior.reading
    in_log = np.repeat([part.in_log for part in chain.parts], [part.width for part in chain.parts])
    return (
        np.array_equal(posterior.folding.free, chain.users.sampled_columns)
        and np.array_equal(posterior.folding.logged, in_log)
        and reading["gaussian"] == scale.gaussian
        and reading["direction"] == scale.direction
        and len(reading["edges"]) == len(scale.edges)
    )


def _with_donors(positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Let each new id start as a random known one, which keeps the vectors' spread."""
    is_new = positions == UNKNOWN
    filled = positions.copy()
    filled[is_new] = rng.choice(positions[~is_new], is_new.sum())
    return filled


def _turn_slopes(chain: Chain, users: np.ndarray, items: np.ndarray, is_known: np.ndarray) -> None:
    """Express the users' slopes in this fit's components of the item features, in place."""
    for part, columns in zip(chain.parts, column_spans(chain.parts), strict=True):
        if isinstance(part.users, Sampled) and not isinstance(part.items, Sampled):
            components = to_numpy(chain.items.vectors[:, columns])[is_known]
            turn = np.linalg.lstsq(components, items[is_known, columns], rcond=1e-3)[0]
            users[:, columns] = users[:, columns] @ turn.T
