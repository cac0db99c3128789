"""Reduce many sweeps to a small posterior: every pair's mean latent score, and a few draws."""

import numpy as np

from unskew.kernels.arrays import Array, concatenate, to_device_of, to_numpy
from unskew.logs.methods.bayes.chain import Chain
from unskew.logs.methods.bayes.layout import Sampled
from unskew.logs.methods.bayes.posterior import Draws, FoldInState, Posterior, Response
from unskew.logs.methods.bayes.propensity_residuals import PropensityResiduals
from unskew.logs.methods.bayes.response_scale import ResponseScale
from unskew.logs.methods.bayes.side import Side
from unskew.logs.scorers.product import FactorScorer
from unskew.training.blocked_gram import blocked_gram, blocked_matmul

_MAX_PENDING_TERMS = 3
_MIN_MEAN_RANK = 32
_N_PROBED_ITEMS = 32
_SCORE_MARGIN = 1e-6
"""Keeps a probability off 0 and 1, which the normal's thin tails soon reach."""


class LowRankSum:
    """A running sum of products `left @ right.T`, truncated to its leading singular components."""

    changing = ("_terms",)

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._terms: list[tuple[Array, Array]] = []

    def add(self, left: Array, right: Array) -> None:
        self._terms.append((left, right))
        if len(self._terms) > _MAX_PENDING_TERMS:
            self._terms = [self.total()]

    def total(self) -> tuple[Array, Array]:
        """Return the sum as one pair of factors, by an SVD through the small Gram matrices."""
        lefts, rights = zip(*self._terms, strict=True)
        left_gram = blocked_gram(lefts)
        right_squares, right_axes = np.linalg.eigh(blocked_gram(rights))
        right_root = right_axes * np.sqrt(right_squares.clip(0))

        squares, axes = np.linalg.eigh(right_root.T @ left_gram @ right_root)
        leading = np.flatnonzero(squares > 1e-6 * squares[-1])[-self._rank :]
        to_left_vectors = right_root @ axes[:, leading] / np.sqrt(squares[leading])
        return blocked_matmul(lefts, to_left_vectors), blocked_matmul(
            rights, left_gram @ to_left_vectors
        )


class Summary:
    """Accumulates the sweeps after burn-in.

    Its vectors have a row for each trained id, then for each id that has only features, and last a
    row for unknown ids. The features that it is given cover the first two kinds.
    """

    changing = "_factor_products", "_sums", "_draws", "_n_sweeps"

    def __init__(
        self,
        chain: Chain,
        user_features: np.ndarray,
        item_features: np.ndarray,
        propensities: PropensityResiduals | None,
        rng: np.random.Generator,
    ) -> None:
        self._chain = chain
        self._user_features = user_features
        self._item_features = item_features
        self._propensities = propensities
        self._rng = rng

        factors, *other_parts = chain.parts
        self._rank = factors.width
        self._is_item_column = np.repeat(
            [isinstance(part.items, Sampled) for part in other_parts],
            [part.width for part in other_parts],
        )
        # Factors rotate between sweeps, so it is their products that are averaged.
        self._factor_products = LowRankSum(max(2 * self._rank, _MIN_MEAN_RANK))
        self._sums: dict[str, Array] = {}
        self._draws: list[dict[str, np.ndarray]] = []
        self._n_sweeps = 0

    def add(self, save_draw: bool) -> None:
        """Add the chain's present state to the means and, with `save_draw`, to the draws."""
        chain = self._chain
        rank = self._rank
        gains = chain.gains[-1]
        likelihood = chain.likelihoods[-1]
        # Rao-Blackwellisation: the users' conditional means have less noise than their draws.
        users = _with_cold_means(chain.users, chain.users.means, self._user_features)
        items = _with_cold_means(chain.items, chain.items.vectors, self._item_features)
        self._remove_selection_bias(users, items)
        self._factor_products.add(users[:, :rank], items[:, :rank] * float(gains[0]))

        # One side of each other part is constant. With the gain on the side that varies, the
        # product of the means is exactly the mean of the products.
        user_gains = np.where(self._is_item_column, 1, gains[rank:])
        item_gains = np.where(self._is_item_column, gains[rank:], 1)
        noise_variance = chain.items.noise_precision.mean_variance / likelihood.precision
        sums = {
            "users": users[:, rank:] * to_device_of(users, user_gains),
            "items": items[:, rank:] * to_device_of(items, item_gains),
            "cutpoints_and_centre": np.append(likelihood.cutpoints, chain.centre),
            "noise": noise_variance / chain.users.noise_precision.values,
        }
        for name, earlier_sum in self._sums.items():
            sums[name] += earlier_sum
        self._sums = sums
        self._n_sweeps += 1
        if save_draw:
            self._draws.append(self._pack_draw())

    def _remove_selection_bias(self, users: Array, items: Array) -> None:
        """Lower the offsets in place. They are the two columns after the factors."""
        if self._propensities is None:
            return
        user_bias, item_bias = self._propensities.selection_bias(self._chain.propensity_moments)
        users[:, self._rank] -= to_device_of(users, _pad_with_mean(user_bias, len(users)))
        items[:, self._rank + 1] -= to_device_of(items, _pad_with_mean(item_bias, len(items)))

    def _pack_draw(self) -> dict[str, np.ndarray]:
        """Return this sweep's entry of each array of `Draws`, and of those of `FoldInState`."""
        chain = self._chain
        users = self._with_cold_draws(chain.users, self._user_features)
        items = self._with_cold_draws(chain.items, self._item_features)
        self._remove_selection_bias(users, items)
        gains = chain.gains[-1]
        gains[-1] -= chain.centre  # the last column is the level

        likelihood_of_log = chain.likelihoods[0]
        mean_variances = [side.noise_precision.mean_variance for side in (chain.users, chain.items)]
        return Draws.quantise(users, items) | {
            "gains": gains,
            "loading": chain.users.coefficients,
            "precision": chain.users.prior_precision.astype(np.float32),
            "cutpoints": likelihood_of_log.cutpoints,
            "noise": np.prod(mean_variances) / likelihood_of_log.precision,
        }

    def _with_cold_draws(self, side: Side, features: np.ndarray) -> np.ndarray:
        """Append a draw for each id without rows.

        It lies as far from its expectation as a random trained id does from its own.
        """
        trained = to_numpy(side.vectors)
        cold_features = features[len(trained) :]
        donors = self._rng.integers(len(trained), size=len(cold_features) + 1)
        shifts = _expected_vectors(side, cold_features)
        shifts -= _expected_vectors(side, features[donors[:-1]])
        # The row for unknown ids is its donor's, unshifted.
        return np.vstack([trained, trained[donors] + np.pad(shifts, ((0, 1), (0, 0)))])

    def posterior(self) -> Posterior:
        """Build the scorer. This uses the saved draws up, so it can be called only once."""
        sources = self._chain.sources
        cutpoints_and_centre = self._mean("cutpoints_and_centre")
        cutpoints = cutpoints_and_centre[:-1]
        centre = cutpoints_and_centre[-1]
        mean = self._mean_latent_scores(centre)

        draws = Draws(
            users=self._pop_stacked("users"),
            items=self._pop_stacked("items"),
            units=self._pop_stacked("units"),
            gains=self._pop_stacked("gains"),
        )
        fold_in_state = self._fold_in_state()
        return Posterior(
            mean=mean,
            response=_response(sources.scales[-1], cutpoints - centre),
            noise=_pad_with_mean(self._mean("noise"), len(mean.users)),
            doubt=draws.user_variances(mean, fold_in_state.probed),
            draws=draws,
            folding=fold_in_state,
            reading=vars(sources.scales[0]) | {"negatives": sources.negatives_per_row},
        )

    def _mean(self, name: str) -> np.ndarray:
        return to_numpy(self._sums[name]) / self._n_sweeps

    def _mean_latent_scores(self, centre: float) -> FactorScorer:
        user_columns = self._mean("users")
        user_columns[:, -1] -= centre  # the last column is the level
        user_factors, item_factor_sums = map(to_numpy, self._factor_products.total())
        users = np.hstack([user_factors, user_columns])
        items = np.hstack([item_factor_sums / self._n_sweeps, self._mean("items")])
        return FactorScorer(
            users=users,
            items=items,
            user_offsets=np.zeros(len(users), np.float32),
            item_offsets=np.zeros(len(items), np.float32),
            link="identity",
        )

    def _fold_in_state(self) -> FoldInState:
        chain = self._chain
        encoder = chain.users.covariates.encoder
        widths = [part.width for part in chain.parts]
        return FoldInState(
            loading=self._pop_stacked("loading"),
            precision=self._pop_stacked("precision"),
            cutpoints=self._pop_stacked("cutpoints"),
            noise=self._pop_stacked("noise"),
            projection=encoder.projection.astype(np.float16),
            centre=encoder.centre,
            scale=encoder.scale,
            counts=encoder.counts,
            features=np.pad(self._user_features, ((0, 1), (0, 0))).astype(np.float16),
            free=chain.users.sampled_columns,
            logged=np.repeat([part.in_log for part in chain.parts], widths),
            probed=self._rng.permutation(len(chain.items.vectors))[:_N_PROBED_ITEMS],
        )

    def _pop_stacked(self, name: str) -> np.ndarray:
        """Move one array out of every draw into a stack, so that none is held twice."""
        shape = len(self._draws), *np.shape(self._draws[0][name])
        stacked = np.empty_like(self._draws[0][name], shape=shape, order="C")
        for index, draw in enumerate(self._draws):
            stacked[index] = draw.pop(name)
        return stacked


def _with_cold_means(side: Side, trained: Array, features: np.ndarray) -> Array:
    """Append the expected vector of each id with only features, and the mean for unknown ids."""
    n_trained = len(trained)
    cold = to_device_of(trained, _expected_vectors(side, features[n_trained:]))
    averaging = np.full((1, n_trained), 1 / n_trained, np.float32)
    return concatenate([trained, cold, to_device_of(trained, averaging) @ trained])


def _expected_vectors(side: Side, features: np.ndarray) -> np.ndarray:
    """Return the prior means of ids of which only these features are known."""
    with_intercept = np.pad(features, ((0, 0), (1, 0)), constant_values=1)
    return with_intercept @ (side.covariates.from_features @ side.coefficients)


def _pad_with_mean(values: np.ndarray, length: int) -> np.ndarray:
    return np.pad(values, (0, length - len(values)), "mean")


def _response(scale: ResponseScale, cutpoints: np.ndarray) -> Response:
    """Build the map from a latent score to the expected target."""
    if scale.gaussian and not scale.edges:
        return Response(
            cutpoints=[], steps=[], floor=scale.origin, slope=scale.unit, bounds=tuple(scale.values)
        )
    steps = np.diff(scale.values)
    lowest = scale.values[0]
    highest = scale.values[-1]
    margin = _SCORE_MARGIN * (highest - lowest)
    return Response(
        cutpoints=cutpoints[steps > 0].tolist(),
        steps=steps[steps > 0].tolist(),
        floor=lowest,
        slope=0,
        bounds=(lowest + margin, highest - margin),
    )
