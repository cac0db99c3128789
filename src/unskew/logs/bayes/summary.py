"""A small summary of many sweeps: the mean appeal of every pair, and a few whole draws."""

import numpy as np

from unskew.logs.bayes.chain import Chain
from unskew.logs.bayes.layout import Drawn
from unskew.logs.bayes.selection import Selection
from unskew.logs.bayes.side import Side
from unskew.logs.scorers.posterior import Draws, Folding, Posterior, Response
from unskew.logs.scorers.product import Product

_WAITING = 3
"""How many sweeps' factors are merged into their running sum at a time."""
_PROBED_ITEMS = 32
_MARGIN = 1e-6
"""Keeps a probability off 0 and 1, which the normal's thin tails soon reach."""


class LowRankSum:
    """A sum of products `left @ right.T`, kept as its leading singular components."""

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._terms: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, left: np.ndarray, right: np.ndarray) -> None:
        self._terms.append((left, right))
        if len(self._terms) > _WAITING:
            self._terms = [self.total()]

    def total(self) -> tuple[np.ndarray, np.ndarray]:
        left, right = (np.hstack(half) for half in zip(*self._terms, strict=True))
        of_left, of_right = ((half.T @ half).astype(np.float64) for half in (left, right))
        squares, axes = np.linalg.eigh(of_right)
        root = axes * np.sqrt(squares.clip(0))
        squares, axes = np.linalg.eigh(root.T @ of_left @ root)
        kept = np.flatnonzero(squares > 1e-6 * squares[-1])[-self._rank :]
        to_basis = root @ axes[:, kept] / np.sqrt(squares[kept])
        return left @ to_basis.astype(np.float32), right @ (of_left @ to_basis).astype(np.float32)


class Summary:
    """Each array has a row for each trained id, each id with features alone, and unknown ids."""

    def __init__(
        self, chain: Chain, features: tuple[np.ndarray, np.ndarray], rng: np.random.Generator
    ) -> None:
        """`features` are those of all users and items, of which the trained ones come first."""
        self._chain, self._features, self._rng, self._sweeps = chain, features, rng, 0
        self._rank = chain.parts[0].width
        self._factors = LowRankSum(max(2 * self._rank, 32))
        widths = [part.width for part in chain.parts[1:]]
        # One side of every other part never changes, so the other's mean gives the exact mean.
        self._by_item = np.repeat([isinstance(p.items, Drawn) for p in chain.parts[1:]], widths)
        self._sums: dict[str, np.ndarray] = {}
        self._draws: list[dict[str, np.ndarray]] = []
        log, self._selection = chain.sources[0], None
        if log.propensities is not None and len(chain.sources) == 1:  # or the sample sets the level
            shape = len(chain.users.vectors), len(chain.items.vectors)
            self._selection = Selection.of(log.users, log.items, log.propensities, shape)

    def add(self, keep_draw: bool) -> None:
        chain, rank, gains = self._chain, self._rank, self._chain.gains[-1]
        # The users' conditional means average to the same as their draws do, with less noise.
        users = self._completed(chain.users, chain.users.means, self._features[0])
        items = self._completed(chain.items, chain.items.vectors, self._features[1])
        self._unflatter(users, items)
        self._factors.add(users[:, :rank] * gains[0], items[:, :rank].copy())
        of_users, of_items = chain.steadiness
        terms = {
            "users": users[:, rank:] * np.where(self._by_item, 1, gains[rank:]),
            "items": items[:, rank:] * np.where(self._by_item, gains[rank:], 1),
            "cutpoints": np.append(chain.likelihoods[-1].cutpoints, self.turn()),
            "noise": of_items.usual_variance / chain.likelihoods[-1].precision / of_users.values,
        }
        self._sums = {name: term + self._sums.get(name, 0) for name, term in terms.items()}
        self._sweeps += 1
        if keep_draw:
            self._draws.append(self._draw(users, items))

    def turn(self) -> float:
        """The appeal at which scores rise fastest. Only appeal relative to it is identified."""
        cutpoints, scale = self._chain.likelihoods[-1].cutpoints, self._chain.sources[-1].scale
        return np.average(cutpoints, weights=np.diff(scale.values)) if len(cutpoints) else 0.0

    def _unflatter(self, users: np.ndarray, items: np.ndarray) -> None:
        """In place. The two columns of offsets follow the factors."""
        if self._selection:
            excess = self._selection.flattery(self._chain.residuals, self._chain.weights)
            for at, (vectors, own) in enumerate(zip((users, items), excess, strict=True)):
                vectors[:, self._rank + at] -= np.pad(own, (0, len(vectors) - len(own)), "mean")

    def _completed(self, side: Side, trained: np.ndarray, features: np.ndarray) -> np.ndarray:
        described = _expected(side, features[len(trained) :])
        return np.vstack([trained, described, trained.mean(0)])

    def _draw(self, users: np.ndarray, items: np.ndarray) -> dict[str, np.ndarray]:
        chain, log = self._chain, self._chain.likelihoods[0]
        sides = chain.users, chain.items
        for side, vectors, features in zip(sides, (users, items), self._features, strict=True):
            # An id without rows is as far from its expectation as a random trained id is.
            trained = len(side.vectors)
            peers = self._rng.integers(trained, size=len(vectors) - trained)
            vectors[:trained], vectors[-1] = side.vectors, side.vectors[peers[-1]]
            vectors[trained:-1] += side.vectors[peers[:-1]] - _expected(side, features[peers[:-1]])
        self._unflatter(users, items)
        gains = chain.gains
        gains[-1, -1] -= self.turn()
        return Draws.packed(users, items, gains[-1]) | {
            "loading": chain.users.loading,
            "precision": chain.users.precision.astype(np.float32),
            "cutpoints": log.cutpoints,
            "noise": np.prod([side.usual_variance for side in chain.steadiness]) / log.precision,
        }

    def posterior(self, negatives: int) -> Posterior:
        chain, scale = self._chain, self._chain.sources[-1].scale
        means = {name: total / self._sweeps for name, total in self._sums.items()}
        cutpoints, turn = means["cutpoints"][:-1], means["cutpoints"][-1]
        means["users"][:, -1] -= turn
        left, right = self._factors.total()
        users, items = (
            np.hstack([left / self._sweeps, means["users"]]),
            np.hstack([right, means["items"]]),
        )
        zeros = np.zeros(len(users), np.float32), np.zeros(len(items), np.float32)
        mean = Product(users, items, *zeros, link="identity")

        kept = {name: np.stack([draw[name] for draw in self._draws]) for name in self._draws[0]}
        self._draws.clear()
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
        reading = vars(chain.sources[0].scale) | {"negatives": negatives}
        doubt = draws.doubt(mean, probed)
        return Posterior(mean, response, noise, doubt, draws, folding, reading)


def _expected(side: Side, features: np.ndarray) -> np.ndarray:
    """The vectors of ids about which nothing but these features is known."""
    given = np.pad(features, ((0, 0), (1, 0)), constant_values=1)
    return given @ (side.covariates.from_features @ side.loading)
