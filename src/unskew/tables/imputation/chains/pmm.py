"""Predictive mean matching (Little, 1988): copy from a donor with a similar prediction."""

import numpy as np
from numpy.random import Generator

from unskew.tables.imputation.chains.targets import Tails, Target

_MIN_POOL_SIZE = 10
_MAX_POOLS = 100
_TAIL_SHARE = 0.05
_MIN_TAIL_SIZE = 25
_MIN_RESIDUAL_WINDOW = 200
_MAX_SHARE_OUTSIDE = 0.005
"""The share of predictions that may lie beyond all donors' before imputations may do so too."""


def match(
    target: Target,
    donor_means: np.ndarray,
    donor_values: np.ndarray,
    recipient_means: np.ndarray,
    random: Generator,
) -> np.ndarray:
    """For each recipient, draw the value of one of the donors with the nearest predicted means.

    The donors are a bootstrap sample (Siddique and Belin, 2008), so that where a few of them
    serve many recipients, the imputations show how little is known.

    Where recipients crowd into a tail, plain matching runs out of donors, and pulls them all
    inwards. So a recipient there keeps its predicted mean, and adds a local residual draw
    (Schenker and Taylor, 1996).
    """
    n_donors = len(donor_means)
    extrapolate = needs_extrapolation(donor_means, recipient_means)

    # The bootstrap sample, in order of predicted mean.
    copies = np.bincount(random.integers(n_donors, size=n_donors), minlength=n_donors)
    order = np.argsort(donor_means)
    order = order.repeat(copies.take(order))
    donor_means = donor_means.take(order)
    donor_values = donor_values.take(order)

    ranks = _ranks_among(donor_means, recipient_means, random)
    uniform = random.random(len(recipient_means))
    pool_size = min(max(_MIN_POOL_SIZE, n_donors // _MAX_POOLS), n_donors)
    # Sorted pools keep an imputation steady while a delta moves its mean a little.
    pools = np.sort(donor_values[: n_donors - n_donors % pool_size].reshape(-1, pool_size), 1)
    pool_index = np.minimum(ranks // pool_size, len(pools) - 1)
    imputed = pools[pool_index, (uniform * pool_size).astype(int)]

    tail_size = min(max(int(_TAIL_SHARE * n_donors), _MIN_TAIL_SIZE), n_donors // 2)
    lower_tail = (ranks < tail_size, slice(2 * tail_size))
    upper_tail = (ranks >= n_donors - tail_size, slice(n_donors - 2 * tail_size, None))
    for recipients, donors in (lower_tail, upper_tail):
        residuals = np.sort(target.to_model_scale(donor_values[donors]) - donor_means[donors])
        drawn = residuals[(uniform[recipients] * len(residuals)).astype(int)]
        imputed[recipients] = target.to_plausible(recipient_means[recipients] + drawn, extrapolate)
    return imputed


def draw_local_residuals(
    donor_means: np.ndarray,
    donor_values: np.ndarray,
    recipient_means: np.ndarray,
    n_draws: int,
    random: Generator,
) -> np.ndarray:
    """Draw recipients × `n_draws` residuals, from the third of the donors nearest to each."""
    order = np.argsort(donor_means)
    n_donors = len(order)
    window = max(n_donors // 3, min(n_donors, _MIN_RESIDUAL_WINDOW))
    ranks = _ranks_among(donor_means[order], recipient_means, random)
    starts = (ranks - window // 2).clip(0, n_donors - window)

    residuals = (donor_values - donor_means)[order]
    offsets = random.integers(window, size=(len(recipient_means), n_draws))
    return residuals[starts[:, None] + offsets]


def needs_extrapolation(donor_means: np.ndarray, recipient_means: np.ndarray) -> Tails:
    """Test whether more recipients lie below, and above, every donor than chance would explain."""
    # By the rule of three, a share of 3 / n could lie beyond all n donors by chance.
    share = max(_MAX_SHARE_OUTSIDE, 3 / len(donor_means))
    threshold = len(recipient_means) * share + 2
    return Tails(
        lower=np.sum(recipient_means < donor_means.min()) > threshold,
        upper=np.sum(recipient_means > donor_means.max()) > threshold,
    )


def _ranks_among(sorted_means: np.ndarray, means: np.ndarray, random: Generator) -> np.ndarray:
    """Return each mean's rank in `sorted_means`. Ties, as in a trial's arm, break at random."""
    order = np.argsort(means)  # searches in order stay in the cache
    means = means.take(order)
    first = np.empty(len(means), int)
    last = np.empty(len(means), int)
    first[order] = np.searchsorted(sorted_means, means)
    last[order] = np.searchsorted(sorted_means, means, "right")
    return first + (random.random(len(means)) * (last - first)).astype(int)
