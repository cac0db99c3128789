"""A small summary of many sweeps: the mean appeal of every pair, and a few whole draws."""

import numpy as np

from unskew.kernels.arrays import Array, concatenate, to_device_of, to_numpy
from unskew.logs.methods.bayes.chain import Chain
from unskew.logs.methods.bayes.layout import Drawn
from unskew.logs.methods.bayes.posterior import Draws, Folding, Posterior, Response
from unskew.logs.methods.bayes.propensity_residuals import Selection
from unskew.logs.methods.bayes.side import Side
from unskew.logs.scorers.product import Product
from unskew.training.blocked_gram import gram_of, rotated

_WAITING = 3
"""How many sweeps' factors are merged into their running sum at a time."""
_PROBED_ITEMS = 32
_MARGIN = 1e-6
"""Keeps a probability off 0 and 1, which the normal's thin tails soon reach."""


class LowRankSum:
    """A sum of products `left @ right.T`, kept as its leading singular components."""

    changing = ("_terms",)

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._terms: list[tuple[Array, Array]] = []

    def add(self, left: Array, right: Array) -> None:
        self._terms.append((left, right))
        if len(self._terms) > _WAITING:
            self._terms = [self.total()]

    def total(self) -> tuple[Array, Array]:
        left, right = zip(*self._terms, strict=True)
        of_left, of_right = gram_of(left), gram_of(right)
        squares, axes = np.linalg.eigh(of_right)
        root = axes * np.sqrt(squares.clip(0))
        squares, axes = np.linalg.eigh(root.T @ of_left @ root)
        kept = np.flatnonzero(squares > 1e-6 * squares[-1])[-self._rank :]
        to_basis = root @ axes[:, kept] / np.sqrt(squares[kept])
        return rotated(left, to_basis), rotated(right, of_left @ to_basis)


class Summary:
    """Each array has a row for each trained id, each id with features alone, and unknown ids."""

    changing = "_factors", "_sums", "_draws", "_sweeps"

    def __init__(
        self,
        chain: Chain,
        features: tuple[np.ndarray, np.ndarray],
        selection: Selection | None,
        rng: np.random.Generator,
    ) -> None:
        """`features` are those of all users and items, of which the trained ones come first."""
        self._chain, self._features, self._selection, self._rng = chain, features, selection, rng
        self._rank, self._sweeps = chain.parts[0].width, 0
        self._factors = LowRankSum(max(2 * self._rank, 32))
        widths = [part.width for part in chain.parts[1:]]
        # One side of every other part never changes, so the other's mean gives the exact mean.
        self._by_item = np.repeat([isinstance(p.items, Drawn) for p in chain.parts[1:]], widths)
        self._sums: dict[str, Array] = {}
        self._draws: list[dict[str, np.ndarray]] = []

    def add(self, keep_draw: bool) -> None:
        chain, rank, gains = self._chain, self._rank, self._chain.gains[-1]
        # The users' conditional means average to the same as their draws do, with less noise.
        users = self._completed(chain.users, chain.users.means, self._features[0])
        items = self._completed(chain.items, chain.items.vectors, self._features[1])
        self._unflatter(users, items)
        self._factors.add(users[:, :rank], items[:, :rank] * float(gains[0]))
        of_users, of_items = chain.users.steadiness, chain.items.steadiness
        terms = {
            "users": users[:, rank:]
            * to_device_of(users, np.where(self._by_item, 1, gains[rank:])),
            "items": items[:, rank:]
            * to_device_of(items, np.where(self._by_item, gains[rank:], 1)),
            "cutpoints": np.append(chain.likelihoods[-1].cutpoints, self.turn()),
            "noise": of_items.usual_variance / chain.likelihoods[-1].precision / of_users.values,
        }
        for name in self._sums:
            terms[name] += self._sums[name]
        self._sums = terms
        self._sweeps += 1
        if keep_draw:
            self._draws.append(self._draw())

    def turn(self) -> float:
        """The appeal at which scores rise fastest. Only appeal relative to it is identified."""
        cutpoints, scale = self._chain.likelihoods[-1].cutpoints, self._chain.sources.scales[-1]
        return np.average(cutpoints, weights=np.diff(scale.values)) if len(cutpoints) else 0.0

    def _unflatter(self, users: Array, items: Array) -> None:
        """In place. The two columns of offsets follow the factors."""
        if self._selection:
            excess = self._selection.flattery(self._chain.favoured)
            for at, (vectors, own) in enumerate(zip((users, items), excess, strict=True)):
                padded = np.pad(own, (0, len(vectors) - len(own)), "mean")
                vectors[:, self._rank + at] -= to_device_of(vectors, padded)

    def _completed(self, side: Side, trained: Array, features: np.ndarray) -> Array:
        described = to_device_of(trained, _expected(side, features[len(trained) :]))
        mean = (
            to_device_of(trained, np.full((1, len(trained)), 1 / len(trained), np.float32))
            @ trained
        )
        return concatenate([trained, described, mean])

    def _draw(self) -> dict[str, np.ndarray]:
        chain, log = self._chain, self._chain.likelihoods[0]
        sides = chain.users, chain.items

        def completed(side: Side, features: np.ndarray) -> np.ndarray:
            """An id without rows is as far from its expectation as a random trained id is."""
            trained = to_numpy(side.vectors)
            peers = self._rng.integers(len(trained), size=len(features) - len(trained) + 1)
            moved = _expected(side, features[len(trained) :]) - _expected(
                side, features[peers[:-1]]
            )
            return np.vstack([trained, trained[peers] + np.pad(moved, ((0, 1), (0, 0)))])

        users, items = map(completed, sides, self._features)
        self._unflatter(users, items)
        gains = chain.gains
        gains[-1, -1] -= self.turn()
        return Draws.packed(users, items, gains[-1]) | {
            "loading": chain.users.loading,
            "precision": chain.users.precision.astype(np.float32),
            "cutpoints": log.cutpoints,
            "noise": np.prod([side.steadiness.usual_variance for side in sides]) / log.precision,
        }

    def posterior(self, negatives: int) -> Posterior:
        chain, scale = self._chain, self._chain.sources.scales[-1]
        means = {name: to_numpy(total) / self._sweeps for name, total in self._sums.items()}
        cutpoints, turn = means["cutpoints"][:-1], means["cutpoints"][-1]
        means["users"][:, -1] -= turn
        left, right = map(to_numpy, self._factors.total())
        users, items = (
            np.hstack([left, means["users"]]),
            np.hstack([right / self._sweeps, means["items"]]),
        )
        zeros = np.zeros(len(users), np.float32), np.zeros(len(items), np.float32)
        mean = Product(users, items, *zeros, link="identity")

        del left, right, means["users"]
        kept = {name: _stacked(self._draws, name) for name in [*self._draws[0]]}
        draws = Draws(kept.pop("users"), kept.pop("items"), kept.pop("units"), kept.pop("gains"))
        noise = np.pad(means["noise"], (0, len(users) - len(means["noise"])), "mean")
        probed = self._rng.permutation(len(chain.items.vectors))[:_PROBED_ITEMS]
        describer = chain.users.covariates.describer
        folding = Folding(
            **kept,
            projection=describer.projection.astype(np.float16),
            centre=describer.centre,
            scale=describer.scale,
            counts=describer.counts,
            features=np.pad(self._features[0], ((0, 1), (0, 0))).astype(np.float16),
            free=chain.users.free,
            logged=np.repeat([p.logged for p in chain.parts], [p.width for p in chain.parts]),
            probed=probed,
        )
        if scale.gaussian and not scale.edges:
            response = Response([], [], scale.origin, scale.unit, tuple(scale.values))
        else:
            steps = np.diff(scale.values)
            rising = (cutpoints - turn)[steps > 0].tolist(), steps[steps > 0].tolist()
            margin = _MARGIN * (scale.values[-1] - scale.values[0])
            bounds = scale.values[0] + margin, scale.values[-1] - margin
            response = Response(*rising, scale.values[0], 0, bounds)
        reading = vars(chain.sources.scales[0]) | {"negatives": negatives}
        doubt = draws.doubt(mean, probed)
        return Posterior(mean, response, noise, doubt, draws, folding, reading)


def _stacked(draws: list[dict[str, np.ndarray]], name: str) -> np.ndarray:
    """Takes that array out of each draw as it goes, so that a large model's are not held twice."""
    out = np.empty_like(draws[0][name], shape=(len(draws), *np.shape(draws[0][name])), order="C")
    for at, draw in enumerate(draws):
        out[at] = draw.pop(name)
    return out


def _expected(side: Side, features: np.ndarray) -> np.ndarray:
    """The vectors of ids about which nothing but these features is known."""
    given = np.pad(features, ((0, 0), (1, 0)), constant_values=1)
    return given @ (side.covariates.from_features @ side.loading)
