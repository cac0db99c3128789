"""Add users from their histories, with the items and the priors held at each stored draw.

Given those, a user's posterior is normal, or nearly so. Newton's method finds its mode, so scores
are free of sampling noise and do not depend on who else is added.

A model keeps which items a trained user logged, but not the labels. So that user's posterior stands
in for those old rows: normal around each stored draw, with the rows' Fisher information. The new
rows update it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr, ndtr

from unskew.logs.data.interactions import Interactions
from unskew.logs.methods.bayes import compiled
from unskew.logs.methods.bayes.covariates import CovariateEncoder
from unskew.logs.methods.bayes.posterior import FoldInState, Posterior
from unskew.logs.methods.bayes.response_scale import ResponseScale

_NEWTON_STEPS = 4
_OPEN_END = 1e3
"""Stands for infinity as a grade's bound."""
_MIN_CURVATURE = 1e-4


class _Rows(NamedTuple):
    users: np.ndarray
    items: np.ndarray
    labels: np.ndarray
    """Encoded by the log's scale. Those of old rows are never used."""
    is_new: np.ndarray

    def followed_by(self, later: "_Rows") -> "_Rows":
        return _Rows(*map(np.append, self, later))

    def select(self, rows: np.ndarray) -> "_Rows":
        return _Rows(*(column[rows] for column in self))


def fold_in(
    posterior: Posterior,
    old_positions: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    history: Interactions,
    logged: sparse.csr_array,
) -> Posterior:
    """Return a posterior of the history's users alone.

    `users` and `items` are the positions of the history's rows. For each user, `old_positions` has
    the position in `posterior` or UNKNOWN, and `logged` has a row with their items in training.
    """
    scale_fields = dict(posterior.reading)
    negatives_per_row = scale_fields.pop("negatives")
    scale = ResponseScale(**scale_fields)
    state = posterior.folding
    shape = len(old_positions), posterior.draws.items.shape[1]

    labels = scale.encode(history.labels, history.positive)
    new_rows = _Rows(users, items, labels, np.ones(len(users), np.bool_))
    old_rows = _old_rows(logged, new_rows, shape)
    has_old_rows = np.bincount(old_rows.users, minlength=len(old_positions)) > 0
    old_sets = _exposure_sets(old_rows, shape)
    sets = old_sets + _exposure_sets(new_rows, shape)

    # A stored draw reflects the old covariates already, so only their change moves its prior.
    covariates = _encode_covariates(state, sets, old_positions)
    covariates[has_old_rows] -= _encode_covariates(state, old_sets, old_positions)[has_old_rows]

    rows = new_rows.followed_by(old_rows)
    if negatives_per_row:
        negatives = _negatives(
            sets,
            counts=negatives_per_row * np.bincount(rows.users),
            old_counts=negatives_per_row * np.diff(old_sets.indptr),
            n_items=len(state.projection),
            label=scale.encode(np.zeros(1), history.positive),
        )
        rows = rows.followed_by(negatives)
    rows = rows.select(np.argsort(rows.users, kind="stable"))

    solver = _Solver(posterior, scale.gaussian, rows, covariates, old_positions, has_old_rows)
    return solver.updated_posterior()


@dataclass(eq=False)
class _Solver:
    """Updates the users' vectors under each stored draw. The rows are sorted by user."""

    posterior: Posterior
    is_gaussian: bool
    rows: _Rows
    covariates: np.ndarray
    old_positions: np.ndarray
    has_old_rows: np.ndarray

    def __post_init__(self) -> None:
        self._state = self.posterior.folding
        self._n_users = len(self.old_positions)
        free = self._state.free
        self._order = np.append(free, np.setdiff1d(np.arange(len(self._state.logged)), free))
        self._items, design_index = np.unique(self.rows.items, return_inverse=True)
        starts = np.searchsorted(self.rows.users, np.arange(self._n_users + 1))
        self._grouped = compiled.GroupedRows(starts, design_index.astype(np.int32))
        self._row_positions = np.arange(len(self.rows.users)) - starts[self.rows.users]

    def updated_posterior(self) -> Posterior:
        posterior = self.posterior
        draws = posterior.draws
        # The mean has its own basis. This maps all items' scores to the closest user vector in it.
        to_mean_basis = np.linalg.pinv(posterior.mean.items.astype(np.float64), 1e-5)
        to_mean_basis = to_mean_basis.astype(np.float32)

        means = posterior.mean.users[self.old_positions] * self.has_old_rows[:, None]
        user_draws = np.empty((len(draws), self._n_users, len(self._state.logged)), np.float32)
        for draw in range(len(draws)):
            stored = draws.users[draw, self.old_positions] * draws.units[draw, 0]
            stored = (stored * self.has_old_rows[:, None]).astype(np.float32)
            modes, noise = self._solve(draw, stored)
            user_draws[draw] = modes
            user_draws[draw][:, self._state.free] += noise
            change = (modes - stored) * (draws.gains[draw] * draws.units[draw, 1])
            means += change @ (to_mean_basis @ draws.items[draw]).T / len(draws)

        mean = replace(
            posterior.mean, users=means, user_offsets=np.zeros(self._n_users, np.float32)
        )
        units = draws.units.copy()
        units[:, 0] = 1  # these users' draws are not quantised
        draws = replace(draws, users=user_draws, units=units)
        return replace(
            posterior,
            mean=mean,
            draws=draws,
            noise=posterior.noise[self.old_positions],
            doubt=draws.user_variances(mean, self._state.probed),
        )

    def _solve(self, draw: int, stored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the users' modes under one draw, and noise that turns each into a sample."""
        state = self._state
        is_old = ~self.rows.is_new
        designs = self._designs(draw)
        old_scores = compiled.latent_scores(self._grouped, self._arranged(stored), designs)[is_old]
        old_weights = self._old_row_weights(draw, old_scores)

        # All users share their random numbers, so that none depends on who else is added.
        rng = np.random.default_rng(draw)
        normals = np.tile(rng.standard_normal(len(state.free), np.float32), (self._n_users, 1))
        precisions = np.stack([state.precision[draw], state.precision[draw]])
        no_exposure_term = np.zeros(self._n_users, np.float32)

        def newton_step(
            weights: np.ndarray, residuals: np.ndarray, prior_gradients: np.ndarray
        ) -> tuple[np.ndarray, np.ndarray]:
            return compiled.solve_conditionals(
                self._grouped,
                designs,
                weights.astype(np.float32),
                residuals.astype(np.float32),
                precisions,
                no_exposure_term,
                prior_gradients,
                normals,
            )

        prior_means = stored + self.covariates @ state.loading[draw]
        modes = prior_means.copy()
        for _ in range(_NEWTON_STEPS):
            latent_scores = compiled.latent_scores(self._grouped, self._arranged(modes), designs)
            weights, residuals = self._weights_and_residuals(draw, latent_scores)
            weights[is_old] = old_weights
            residuals[is_old] = old_scores - latent_scores[is_old]
            prior_gradients = (prior_means - modes)[:, state.free] @ precisions[0]
            step, noise = newton_step(weights, residuals, prior_gradients)
            modes[:, state.free] += step
            if self.is_gaussian:  # one step is exact
                break

        if self.has_old_rows.any():
            # A stored draw has its noise already. It stays a draw if the new labels get noise too.
            label_normals = rng.standard_normal(self._row_positions.max() + 1)[self._row_positions]
            label_noise = self.rows.is_new * label_normals / np.sqrt(weights)
            step, _ = newton_step(weights, label_noise, np.zeros_like(prior_gradients))
            noise[self.has_old_rows] = step[self.has_old_rows]
        return modes, noise

    def _designs(self, draw: int) -> np.ndarray:
        draws = self.posterior.draws
        vectors = draws.items[draw, self._items] * draws.units[draw, 1] * self._state.logged
        return self._arranged(vectors)

    def _arranged(self, vectors: np.ndarray) -> np.ndarray:
        """Put the sampled columns first, and pad the rest, as the compiled loops need."""
        n_columns = len(self._order)
        arranged = np.zeros((len(vectors), n_columns + -n_columns % compiled.PADDING), np.float32)
        arranged[:, :n_columns] = vectors[:, self._order]
        return arranged

    def _old_row_weights(self, draw: int, latent_scores: np.ndarray) -> np.ndarray:
        variance = self._state.noise[draw]
        if self.is_gaussian:
            return np.full(len(latent_scores), 1 / variance)
        return _fisher_information(latent_scores, self._state.cutpoints[draw], variance)

    def _weights_and_residuals(
        self, draw: int, latent_scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        variance = self._state.noise[draw]
        labels = self.rows.labels
        if self.is_gaussian:
            return np.full(len(labels), 1 / variance), labels - latent_scores
        return _gaussian_approximation(labels, latent_scores, self._state.cutpoints[draw], variance)


def _old_rows(logged: sparse.csr_array, new_rows: _Rows, shape: tuple[int, int]) -> _Rows:
    """Return the users' training rows, except for users whose history repeats all of them."""
    users, items = logged.nonzero()
    is_repeated = np.isin(
        np.ravel_multi_index((users, items), shape),
        np.ravel_multi_index((new_rows.users, new_rows.items), shape),
    )
    needs_old_rows = np.bincount(users[~is_repeated], minlength=shape[0]) > 0
    labels = np.zeros(len(users), new_rows.labels.dtype)
    rows = _Rows(users, items, labels, np.zeros(len(users), np.bool_))
    return rows.select(needs_old_rows[users])


def _exposure_sets(rows: _Rows, shape: tuple[int, int]) -> sparse.csr_array:
    entries = np.ones(len(rows.users), np.bool_), (rows.users, rows.items)
    return sparse.coo_array(entries, shape).tocsr()


def _encode_covariates(
    state: FoldInState, sets: sparse.csr_array, old_positions: np.ndarray
) -> np.ndarray:
    projection = state.projection.astype(np.float32)
    encoder = CovariateEncoder(projection, state.centre, state.scale, state.counts)
    # Items that had no rows in training have no components.
    return encoder(sets[:, : len(projection)], state.features[old_positions])


def _negatives(
    sets: sparse.csr_array,
    counts: np.ndarray,
    old_counts: np.ndarray,
    n_items: int,
    label: np.ndarray,
) -> _Rows:
    """Give each user the first `counts` items of one fixed shuffle, less those in their set.

    The first `old_counts` of them stand for the negatives that training had.
    """
    users = np.arange(len(counts)).repeat(counts)
    positions = np.arange(len(users)) - (counts.cumsum() - counts)[users]
    items = np.random.default_rng(0).permutation(n_items)[positions % n_items]
    rows = _Rows(users, items, label.repeat(len(users)), positions >= old_counts[users])
    return rows.select(~sets[users, items])


def _grade_bounds(cutpoints: np.ndarray) -> np.ndarray:
    return np.concatenate([[-_OPEN_END], cutpoints, [_OPEN_END]])


def _fisher_information(
    latent_scores: np.ndarray, cutpoints: np.ndarray, variance: float
) -> np.ndarray:
    """Return the information that each row's grade has about its latent score."""
    z_scores = (_grade_bounds(cutpoints) - latent_scores[:, None]) / np.sqrt(variance)
    probabilities = np.diff(ndtr(z_scores)).clip(1e-9)
    derivatives = np.diff(np.exp(-(z_scores**2) / 2)) / np.sqrt(2 * np.pi)
    return (derivatives**2 / probabilities).sum(1).clip(_MIN_CURVATURE, 1) / variance


def _gaussian_approximation(
    grades: np.ndarray, latent_scores: np.ndarray, cutpoints: np.ndarray, variance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and residuals of Gaussian rows that approximate these grades.

    Their log-likelihoods have the same first and second derivatives at the latent scores.
    """
    bounds = _grade_bounds(cutpoints)
    deviation = np.sqrt(variance)
    low = (bounds[grades] - latent_scores) / deviation
    high = (bounds[grades + 1] - latent_scores) / deviation

    # Only the lower tail has precise probabilities, so an interval in the upper one is mirrored.
    log_cdf_high = log_ndtr(np.minimum(high, -low))
    log_cdf_low = log_ndtr(np.minimum(low, -high))
    log_probability = log_cdf_high + np.log1p(-np.exp(log_cdf_low - log_cdf_high))
    log_normaliser = log_probability + np.log(2 * np.pi) / 2
    density_at_low = np.exp(-(low**2) / 2 - log_normaliser)
    density_at_high = np.exp(-(high**2) / 2 - log_normaliser)

    slope = density_at_low - density_at_high
    curvature = slope**2 + high * density_at_high - low * density_at_low
    curvature = curvature.clip(_MIN_CURVATURE, 1)
    return curvature / variance, slope / curvature * deviation
