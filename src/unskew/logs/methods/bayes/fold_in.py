"""Add users from their histories, with the items and the priors held at each stored draw.

Given those, a user's posterior is normal, or nearly so. Newton's method finds its mode, so
scores are free of sampling noise and do not depend on who else is added.

A model keeps which items a trained user logged, but not the labels. So that user's posterior
stands in for those rows: normal around each stored draw, with the rows' Fisher information. The
new rows update it.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr, ndtr

from unskew.logs.data.interactions import Interactions
from unskew.logs.methods.bayes import compiled
from unskew.logs.methods.bayes.covariates import Describer
from unskew.logs.methods.bayes.posterior import Posterior
from unskew.logs.methods.bayes.response_scale import ResponseScale

_NEWTON_STEPS = 4


def fold_in(
    posterior: Posterior,
    earlier: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    history: Interactions,
    logged: sparse.csr_array,
) -> Posterior:
    """A posterior of these users alone.

    `earlier` gives each one's place in the old, if any, and `logged` their items in training.
    """
    kept, draws, reading = posterior.folding, posterior.draws, dict(posterior.reading)
    negatives, scale = reading.pop("negatives"), ResponseScale(**reading)
    count, labels, free = len(earlier), scale.read(history.labels, history.positive), kept.free
    added = _sets(users, items, (count, draws.items.shape[1]))

    # A history that repeats a user's whole log needs no stand-in for it.
    old_users, old_items = logged.nonzero()
    repeated = np.isin(
        np.ravel_multi_index((old_users, old_items), added.shape),
        np.ravel_multi_index((users, items), added.shape),
    )
    follows = np.bincount(old_users[~repeated], minlength=count) > 0
    old_users, old_items = old_users[follows[old_users]], old_items[follows[old_users]]
    old_sets = _sets(old_users, old_items, added.shape)
    sets = old_sets + added

    describer = Describer(kept.projection.astype(np.float32), kept.centre, kept.scale, kept.counts)
    covariates = describer(sets[:, : len(kept.projection)], kept.features[earlier])
    old_covariates = describer(old_sets[:, : len(kept.projection)], kept.features[earlier])
    covariates[follows] -= old_covariates[follows]

    is_new = np.arange(len(users) + len(old_users)) < len(users)
    users, items = np.append(users, old_users), np.append(items, old_items)
    labels = np.pad(labels, (0, len(old_users)))
    if negatives:
        whose, which, place = _negatives(sets, negatives * np.bincount(users), len(kept.projection))
        users, items = np.append(users, whose), np.append(items, which)
        labels = np.append(labels, scale.read(np.zeros(1), history.positive).repeat(len(whose)))
        is_new = np.append(is_new, place >= negatives * np.diff(old_sets.indptr)[whose])

    order = np.argsort(users, kind="stable")
    users, labels, is_new = users[order], labels[order], is_new[order]
    used, design_of = np.unique(items[order], return_inverse=True)
    starts, to_mean = np.searchsorted(users, np.arange(count + 1)), _inverse(posterior.mean.items)
    rows, shares = compiled.Grouping(starts, design_of.astype(np.int32)), np.zeros(count, "f4")
    places = np.arange(len(users)) - starts[users]
    means = posterior.mean.users[earlier] * follows[:, None]
    drawn = np.empty((len(draws.gains), count, len(kept.logged)), np.float32)
    for n, (gains, units) in enumerate(zip(draws.gains, draws.units[:, 1], strict=True)):
        table = (draws.items[n, used] * units * kept.logged).astype(np.float32)
        table = np.pad(table, ((0, 0), (0, -table.shape[1] % compiled.PADDING)))
        stored = (draws.users[n, earlier] * draws.units[n, 0] * follows[:, None]).astype("f4")
        old_appeal = compiled.appeal(rows, stored, table)[~is_new]
        old_weights = np.full(len(old_appeal), 1 / kept.noise[n])
        if not scale.gaussian:
            old_weights = _information(old_appeal, kept.cutpoints[n], kept.noise[n])

        centres = stored + covariates @ kept.loading[n]
        precisions = np.stack([kept.precision[n]] * 2)
        rng = np.random.default_rng(n)
        noise = np.tile(rng.standard_normal(len(free), "f4"), (count, 1))
        vectors = centres.copy()
        for _ in range(1 if scale.gaussian else _NEWTON_STEPS):
            appeal = compiled.appeal(rows, vectors, table)
            weights, residuals = np.full(len(users), 1 / kept.noise[n]), labels - appeal
            if not scale.gaussian:
                weights, residuals = _as_normal(labels, appeal, kept.cutpoints[n], kept.noise[n])
            weights[~is_new] = old_weights
            residuals[~is_new] = old_appeal - appeal[~is_new]
            pulls = (centres - vectors)[:, free] @ precisions[0]
            system = table, free, weights.astype("f4"), residuals.astype("f4"), precisions, shares
            step, spread = compiled.steps(rows, *system, pulls, noise)
            vectors[:, free] += step
        if follows.any():
            # A stored draw has its spread already. It stays a draw if the new labels get noise.
            errors = is_new * rng.standard_normal(places.max() + 1)[places] / np.sqrt(weights)
            system = table, free, weights.astype("f4"), errors.astype("f4"), precisions, shares
            spread[follows] = compiled.steps(rows, *system, np.zeros_like(pulls), noise)[0][follows]
        drawn[n] = vectors
        drawn[n][:, free] += spread
        means += (vectors - stored) * (gains * units) @ (to_mean @ draws.items[n]).T / len(drawn)

    mean = replace(posterior.mean, users=means, user_offsets=np.zeros(count, np.float32))
    units = draws.units.copy()
    units[:, 0] = 1
    draws = replace(draws, users=drawn, units=units)
    noise, doubt = posterior.noise[earlier], draws.doubt(mean, kept.probed)
    return replace(posterior, mean=mean, draws=draws, noise=noise, doubt=doubt)


def _sets(users: np.ndarray, items: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.coo_array((np.ones(len(users), np.bool_), (users, items)), shape).tocsr()


def _information(appeal: np.ndarray, cutpoints: np.ndarray, noise: float) -> np.ndarray:
    """The Fisher information that a row's grade has about its appeal."""
    bounds = np.concatenate([[-1e3], cutpoints, [1e3]])
    gaps = (bounds - appeal[:, None]) / np.sqrt(noise)
    chances = np.diff(ndtr(gaps)).clip(1e-9)
    slopes = np.diff(np.exp(-(gaps**2) / 2)) / np.sqrt(2 * np.pi)
    return (slopes**2 / chances).sum(1).clip(1e-4, 1) / noise


def _inverse(items: np.ndarray) -> np.ndarray:
    """Takes a score for every item to the user's vector that comes closest to giving them."""
    return np.linalg.pinv(items.astype(np.float64), 1e-5).astype(np.float32)


def _negatives(sets: sparse.csr_array, counts: np.ndarray, items: int) -> list[np.ndarray]:
    """Each user's are the start of one fixed shuffle of the items, less their own.

    Gives their users, their items and their places in the shuffle.
    """
    users = np.arange(len(counts)).repeat(counts)
    place = np.arange(len(users)) - (counts.cumsum() - counts)[users]
    drawn = np.random.default_rng(0).permutation(items)[place % items]
    return [ids[~sets[users, drawn]] for ids in (users, drawn, place)]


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
