"""The blocked Gibbs sampler."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unskew.logs.bayes.covariates import Covariates
from unskew.logs.bayes.joint import JointExposure
from unskew.logs.bayes.layout import Part, spans_of
from unskew.logs.bayes.likelihoods import likelihood_of
from unskew.logs.bayes.normal import compiled
from unskew.logs.bayes.priors import Steadiness
from unskew.logs.bayes.scale import ResponseScale
from unskew.logs.bayes.side import Side
from unskew.logs.bayes.vectors import Grouping

_GAIN_SCALE = 0.07
"""The prior's, around 1 for a part that is drawn, and around 0 for a standardised fact."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The log, or the random sample."""

    users: np.ndarray
    items: np.ndarray
    labels: np.ndarray
    """As `scale` reads them."""
    scale: ResponseScale
    examination: np.ndarray | None = None
    """Each row's chance of having been looked at, if that is in doubt."""
    propensities: np.ndarray | None = None


class Chain:
    """The last source is the one whose labels are predicted."""

    def __init__(
        self,
        sources: Sequence[Sample],
        parts: list[Part],
        covariates: tuple[Covariates, Covariates],
        informing: Sequence[np.ndarray],
        rng: np.random.Generator,
        joint: JointExposure | None = None,
    ) -> None:
        self.sources, self.parts, self._rng, self._joint = sources, parts, rng, joint
        sizes, spans = [len(source.users) for source in sources], spans_of(parts)
        self._rows = slice(sizes[0]), slice(sizes[0], None)
        ids = [np.concatenate([getattr(s, name) for s in sources]) for name in ("users", "items")]
        origin = np.arange(len(sources), dtype=np.int32).repeat(sizes)

        def side(own: int, halves: list[Any]) -> Side:
            count, others = len(covariates[own].known), len(covariates[1 - own].known)
            owners, designs = ids[own], ids[1 - own] + others * origin
            if joint:  # its rows and designs follow those of the sources
                owner, factor = np.indices((count, joint.rank)).reshape(2, -1)
                owners = np.append(owners, owner)
                designs = np.append(designs, others * len(sources) + factor)
            grouping = Grouping.of(owners, designs, count)
            placed = list(zip(halves, spans, strict=True))
            return Side(covariates[own], informing[own], placed, grouping, rng)

        self.users, self.items = (
            side(0, [p.users for p in parts]),
            side(1, [p.items for p in parts]),
        )
        self._part_of = np.arange(len(parts)).repeat([part.width for part in parts])
        self._usual = np.array([part.is_drawn for part in parts], np.float32)
        logged = np.array([part.logged for part in parts], np.float32)
        self._gains = np.stack([logged, self._usual])[: len(sources)]
        self.likelihoods = [likelihood_of(s.scale, s.labels, s.examination) for s in sources]
        # Every drawn column starts at zero, and so does the appeal.
        self.residuals = np.concatenate([likelihood.latents for likelihood in self.likelihoods])
        self._weights = np.ones(sum(sizes), np.float32)
        self.steadiness = [
            Steadiness(own, len(f.known)) for own, f in zip(ids, covariates, strict=True)
        ]

    @property
    def gains(self) -> np.ndarray:
        """For each source and column."""
        return self._gains[:, self._part_of]

    @property
    def weights(self) -> np.ndarray:
        """Each row's precision."""
        return self._weights

    def sweep(self) -> None:
        for likelihood, rows in zip(self.likelihoods, self._rows, strict=False):
            likelihood.draw(self.residuals[rows], self._weights[rows], self._rng)
        # Binary labels cannot tell an id's noise from the size of its vector.
        for steadiness in self.steadiness if self.sources[0].scale.name != "binary" else ():
            steadiness.draw(self.residuals, self._weights, self._rng)
        if len(self.sources) > 1:
            self._draw_gains()
        if joint := self._joint:
            joint.draw_gain(self.users.vectors, self.items.vectors, self._rng)
        for side, own, other in (1, self.items, self.users), (0, self.users, self.items):
            further = joint.rows(side, own.vectors, other.vectors) if joint else None
            own.draw(other, self.gains, self._weights, self.residuals, further)

    def _draw_gains(self) -> None:
        """A Bayesian regression of the random rows' latent values on the parts of their appeal."""
        random, rows, old = self.sources[1], self._rows[1], self._gains[1].copy()
        vectors = self.users.vectors, self.items.vectors
        design = _by_part(random.users, random.items, *vectors, self._part_of)
        weighted = design.T * self._weights[rows]
        # Student's t around the usual gains: a few rows leave them there, and many move them far.
        sizes = np.where(self._usual, 1, np.square(design).mean(0) + 0.01)
        spread = 2 * _GAIN_SCALE**2 + sizes * (old - self._usual) ** 2
        prior = sizes * self._rng.gamma(1.5, 2 / spread)
        prior[-1] = 1  # the level
        root = np.linalg.cholesky(weighted @ design + np.diag(prior))
        pull = weighted @ self.residuals[rows] + prior * (self._usual - old)
        noisy = np.linalg.solve(root, pull) + self._rng.standard_normal(len(old))
        self._gains[1] += np.linalg.solve(root.T, noisy)
        self.residuals[rows] -= design @ (self._gains[1] - old)


@compiled
def _by_part(users: Any, items: Any, left: Any, right: Any, part_of: Any) -> Any:
    sums = np.zeros((len(users), part_of[-1] + 1))
    for row in range(len(users)):
        for column in range(len(part_of)):
            sums[row, part_of[column]] += left[users[row], column] * right[items[row], column]
    return sums
