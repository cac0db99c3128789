"""Add users from their histories, with the items and the priors held at each stored draw.

Given those, a user's posterior is normal, or nearly so. Newton's method finds its mode, so
scores are free of sampling noise and do not depend on who else is added.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr

from unskew.logs.bayes import compiled
from unskew.logs.bayes.covariates import Describer
from unskew.logs.bayes.scale import ResponseScale
from unskew.logs.data.interactions import Interactions
from unskew.logs.scorers.posterior import Posterior

_NEWTON_STEPS = 4


def folded(
    posterior: Posterior,
    earlier: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    history: Interactions,
) -> Posterior:
    """A posterior of these users alone. `earlier` gives each one's place in the old, if any."""
    kept, draws, reading = posterior.folding, posterior.draws, dict(posterior.reading)
    negatives, scale = reading.pop("negatives"), ResponseScale(**reading)
    count, labels, free = len(earlier), scale.read(history.labels, history.positive), kept.free
    entries = np.ones(len(users), np.bool_), (users, items)
    sets = sparse.coo_array(entries, (count, draws.items.shape[1])).tocsr()
    describer = Describer(kept.projection.astype(np.float32), kept.centre, kept.scale, kept.counts)
    covariates = describer(sets[:, : len(kept.projection)], kept.features[earlier])
    if negatives:
        others = _negatives(sets, negatives * np.bincount(users), len(kept.projection))
        users, items = np.append(users, others[0]), np.append(items, others[1])
        labels = np.append(labels, scale.read(np.zeros(1), history.positive).repeat(len(others[0])))

    order = np.argsort(users, kind="stable")
    users, labels = users[order], labels[order]
    used, design_of = np.unique(items[order], return_inverse=True)
    starts, to_mean = np.searchsorted(users, np.arange(count + 1)), _inverse(posterior.mean.items)
    rows, shares = compiled.Grouping(starts, design_of.astype(np.int32)), np.zeros(count, "f4")
    means = np.zeros((count, len(to_mean)), np.float32)
    drawn = np.empty((len(draws.gains), count, len(kept.logged)), np.float32)
    for n, (gains, units) in enumerate(zip(draws.gains, draws.units[:, 1], strict=True)):
        table = (draws.items[n, used] * units * kept.logged).astype(np.float32)
        table = np.pad(table, ((0, 0), (0, -table.shape[1] % compiled.PADDING)))
        centres, precisions = covariates @ kept.loading[n], np.stack([kept.precision[n]] * 2)
        vectors, noise = centres.copy(), np.random.default_rng(n).standard_normal(len(free), "f4")
        for _ in range(1 if scale.gaussian else _NEWTON_STEPS):
            appeal = compiled.appeal(rows, vectors, table)
            weights, residuals = np.full(len(users), 1 / kept.noise[n]), labels - appeal
            if not scale.gaussian:
                weights, residuals = _as_normal(labels, appeal, kept.cutpoints[n], kept.noise[n])
            pulls = (centres - vectors)[:, free] @ precisions[0]
            system = table, free, weights.astype("f4"), residuals.astype("f4"), precisions, shares
            step, spread = compiled.steps(rows, *system, pulls, np.tile(noise, (count, 1)))
            vectors[:, free] += step
        drawn[n] = vectors
        drawn[n][:, free] += spread
        means += vectors * (gains * units) @ (to_mean @ draws.items[n]).T / len(drawn)

    mean = replace(posterior.mean, users=means, user_offsets=np.zeros(count, np.float32))
    units = draws.units.copy()
    units[:, 0] = 1
    draws = replace(draws, users=drawn, units=units)
    noise, doubt = posterior.noise[earlier], draws.doubt(mean, kept.probed)
    return replace(posterior, mean=mean, draws=draws, noise=noise, doubt=doubt)


def _inverse(items: np.ndarray) -> np.ndarray:
    """Takes a score for every item to the user's vector that comes closest to giving them."""
    return np.linalg.pinv(items.astype(np.float64), 1e-5).astype(np.float32)


def _negatives(sets: sparse.csr_array, counts: np.ndarray, items: int) -> list[np.ndarray]:
    """Each user's are the start of one fixed shuffle of the items, less their own."""
    users = np.arange(len(counts)).repeat(counts)
    place = np.arange(len(users)) - (counts.cumsum() - counts)[users]
    drawn = np.random.default_rng(0).permutation(items)[place % items]
    return [ids[~sets[users, drawn]] for ids in (users, drawn)]


def _as_normal(
    grades: np.ndarray, appeal: np.ndarray, cutpoints: np.ndarray, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """The weights and residuals of normal rows with the slope and curvature of these grades."""
    bounds, deviation = np.concatenate([[-1e3], cutpoints, [1e3]]), np.sqrt(noise)
    low, high = ((bounds[grades + end] - appeal) / deviation for end in (0, 1))
    # Only the lower tail has precise probabilities.
    upto, below = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
    chance = upto + np.log1p(-np.exp(below - upto)) + np.log(2 * np.pi) / 2
    at_low, at_high = (np.exp(-(end**2) / 2 - chance) for end in (low, high))
    slope = at_low - at_high
    curvature = (slope**2 + high * at_high - low * at_low).clip(1e-4, 1)
    return curvature / noise, slope / curvature * deviation
