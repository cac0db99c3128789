"""A regression on top of an offset, whose blocks of coefficients are zero unless the rows object.

Each block has a prior that mixes normal scales, of which one may be zero. The estimate is the
posterior mean over all combinations of scales (Bayesian model averaging; Hoeting et al., 1999).
With the likelihood's information H and b = gradient + H·θ, the scales S give

    θ_S = S (I + S H S)⁻¹ S b        log evidence = (b·θ_S − log det(I + S H S)) / 2

That is exact for a normal label, and Laplace's approximation for a binary one.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

_MAX_STEPS = 30
_TOLERANCE = 1e-3


class Block(NamedTuple):
    """Columns whose coefficients share a prior."""

    columns: np.ndarray
    prior: Mapping[float, float]
    """The chance of each standard deviation."""


def shrunken_regression(
    blocks: Sequence[Block],
    targets: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    binary: bool,
    null: float = 0.0,
) -> list[np.ndarray]:
    """Return each block's coefficients. A normal label's `weights` are its precisions.

    With the chance `null`, every block has its first scale. Otherwise the blocks are independent.
    """
    design = np.hstack([block.columns for block in blocks])
    widths = [block.columns.shape[1] for block in blocks]
    combinations = np.array(list(product(*(block.prior.items() for block in blocks))))
    scales = combinations[..., 0].repeat(widths, axis=1)
    priors = (1 - null) * combinations[..., 1].prod(1)
    priors[0] += null
    log_priors = np.log(priors)

    coefficients = np.zeros(design.shape[1])
    for _ in range(_MAX_STEPS):
        means = offsets + design @ coefficients
        curvatures = weights
        if binary:
            means = expit(means)
            curvatures = weights * means * (1 - means)
        information = design.T * curvatures @ design
        evidence = design.T @ (weights * (targets - means)) + information @ coefficients
        step = _averaged(information, evidence, scales, log_priors) - coefficients
        size = np.sqrt(np.mean((design @ step) ** 2))
        if not binary or size < _TOLERANCE:
            coefficients += step
            break
        coefficients += step / max(1, size)  # far from the mode, Newton's method overshoots
    return np.split(coefficients, np.cumsum(widths)[:-1])


def _averaged(
    information: np.ndarray, evidence: np.ndarray, scales: np.ndarray, log_priors: np.ndarray
) -> np.ndarray:
    precisions = np.eye(len(evidence)) + scales[:, :, None] * information * scales[:, None]
    modes = scales * np.linalg.solve(precisions, (scales * evidence)[..., None])[..., 0]
    log_evidence = (modes @ evidence - np.linalg.slogdet(precisions)[1]) / 2
    return softmax(log_priors + log_evidence) @ modes
