"""The blocked Gibbs sampler."""

import numpy as np

from unskew.kernels.arrays import to_device_of, to_numpy
from unskew.logs.data.shards import Rows
from unskew.logs.methods.bayes import sweep
from unskew.logs.methods.bayes.joint_exposure import JointExposure
from unskew.logs.methods.bayes.layout import Part
from unskew.logs.methods.bayes.likelihoods import Gaussian, Ordinal
from unskew.logs.methods.bayes.side import Side
from unskew.logs.methods.bayes.sources import Sources

_GAIN_SCALE = 0.07
"""The prior's, around 1 for a part that is drawn, and around 0 for a standardised fact."""


class Chain:
    """The last source is the one whose labels are predicted."""

    changing = "users", "items", "likelihoods", "_gains", "_joint", "_rng"

    def __init__(
        self,
        sources: Sources,
        counts: np.ndarray,
        parts: list[Part],
        sides: tuple[Side, Side],
        joint: JointExposure | None,
        rng: np.random.Generator,
    ) -> None:
        """`counts` are those of the sources' cells."""
        self.sources, self.parts, self._joint, self._rng = sources, parts, joint, rng
        self.users, self.items = sides
        self._part_of = np.arange(len(parts)).repeat([part.width for part in parts])
        self._usual = np.array([part.is_drawn for part in parts], np.float32)
        logged = np.array([part.logged for part in parts], np.float32)
        self._gains = np.stack([logged, self._usual])[: len(sources.scales)]
        self.likelihoods = [
            Gaussian(scale, counts[0, own])
            if scale.gaussian
            else Ordinal(counts[0, own], counts[1, own].sum())
            for scale, own in zip(sources.scales, sources.cells, strict=True)
        ]

    @property
    def gains(self) -> np.ndarray:
        """For each source and column."""
        return self._gains[:, self._part_of]

    @property
    def favoured(self) -> np.ndarray:
        """The moments of the rows' favour and residuals."""
        return self.users.sums["favoured"]

    def sweep(self) -> None:
        rng, joint, grades, cells = self._rng, self._joint, self._grades, self.sources.cells
        if self.sources.random:
            self._draw_gains(self.sources.random)
        if joint:
            joint.draw_gain(to_numpy(self.users.vectors), to_numpy(self.items.vectors), rng)
        precisions = [likelihood.precision for likelihood in self.likelihoods]
        # Binary labels cannot tell an id's noise from the size of its vector.
        steadies = self.sources.scales[0].name != "binary"
        for side, own, other in (1, self.items, self.users), (0, self.users, self.items):
            further = (
                joint.further(side, to_numpy(own.vectors), to_numpy(other.vectors))
                if joint
                else None
            )
            given = other.designs(self.gains, precisions), grades, cells[-1].stop, further, rng
            own.draw(*given, steadies=steadies, reports=own is self.users)
        for likelihood, of_source in zip(self.likelihoods, cells, strict=True):
            likelihood.draw(self.users.sums["cells"][of_source], rng)

    @property
    def _grades(self) -> np.ndarray | None:
        graded = [own.grades for own in self.likelihoods if isinstance(own, Ordinal)]
        return np.hstack(graded, dtype=np.float32) if graded else None

    def _draw_gains(self, random: Rows) -> None:
        """A Bayesian regression of the random rows' latent values on the parts of their appeal."""
        users, items, old = self.users, self.items, self._gains[1].copy()
        products = users.vectors[to_device_of(users.vectors, random.ids)]
        products *= items.vectors[to_device_of(products, random.others)]
        design = to_numpy(products @ to_device_of(products, np.eye(len(old))[self._part_of]))
        weights = users.steadiness.values[random.ids] * items.steadiness.values[random.others]
        weights *= self.likelihoods[1].precision
        counters = self._rng.integers(2**32, size=2).tolist()
        residuals, weights = sweep.latent(
            random.columns, self._grades, design @ old, weights, counters
        )
        design = design.astype(np.float64)
        weighted = design.T * weights
        # Student's t around the usual gains: a few rows leave them there, and many move them far.
        sizes = np.where(self._usual, 1, np.square(design).mean(0) + 0.01)
        spread = 2 * _GAIN_SCALE**2 + sizes * (old - self._usual) ** 2
        prior = sizes * self._rng.gamma(1.5, 2 / spread)
        prior[-1] = 1  # the level
        root = np.linalg.cholesky(weighted @ design + np.diag(prior))
        pull = weighted @ residuals + prior * (self._usual - old)
        noisy = np.linalg.solve(root, pull) + self._rng.standard_normal(len(old))
        self._gains[1] += np.linalg.solve(root.T, noisy)
