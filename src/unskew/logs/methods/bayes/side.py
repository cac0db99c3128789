"""The state of all users, or of all items, in the sampler."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from unskew.kernels.arrays import Array, concatenate, to_device_of, zeros_on_device_of
from unskew.logs.data.shards import Shards
from unskew.logs.methods.bayes import compiled, sweep
from unskew.logs.methods.bayes.covariates import Covariates
from unskew.logs.methods.bayes.joint_exposure import Further
from unskew.logs.methods.bayes.layout import Drawn, Half
from unskew.logs.methods.bayes.priors import Regression, Steadiness


class Side:
    changing = "vectors", "steadiness", "sums", "_priors"

    def __init__(
        self,
        blocks: Shards,
        rows: np.ndarray,
        covariates: Covariates,
        informing: np.ndarray,
        halves: Sequence[tuple[Half, slice]],
    ) -> None:
        """`rows` counts each id's. The priors may read the covariates `informing`."""
        self._blocks, self.rows, self.covariates = blocks, rows, covariates
        self._copied = np.zeros((len(covariates.groups), halves[-1][1].stop), np.float32)
        self._priors: list[Regression] = []
        self._places: list[tuple[np.ndarray, slice]] = []
        for half, span in halves:
            if not isinstance(half, Drawn):
                self._copied[half, span] = np.eye(len(half))
                continue
            read = informing if half.informed else informing[:0]
            known = covariates.gram[np.ix_(read, read)], covariates.groups[read]
            size = span.stop - span.start
            self._priors.append(Regression(*known, size, half.variance, correlated=not span.start))
            self._places.append((read, span))
        self.free = np.r_[tuple(span for _, span in self._places)]
        self.vectors = self.means = concatenate(blocks.map(partial(_start, self._copied)))
        self.steadiness = Steadiness(rows)
        self.sums: dict[str, np.ndarray] = {}

    @property
    def loading(self) -> np.ndarray:
        """Takes an id's covariates to the prior mean of its whole vector."""
        loading = self._copied.copy()
        for place, prior in zip(self._places, self._priors, strict=True):
            loading[place] = prior.map
        return loading

    @property
    def precision(self) -> np.ndarray:
        """The prior's, for the `free` columns."""
        return block_diag(*(prior.precision for prior in self._priors))

    def designs(self, gains: np.ndarray, precisions: list[float]) -> tuple[Array, Array]:
        """The other side's table and trusts: a row for each source and each of these ids."""
        count, used = len(self.vectors), np.flatnonzero(gains.any(0))[-1] + 1
        table = zeros_on_device_of(
            self.vectors, len(gains) * count, used + -used % compiled.PADDING
        )
        for source, own in enumerate(gains[:, :used]):
            part = table[source * count : (source + 1) * count, :used]
            part[:] = self.vectors[:, :used]
            if (own != 1).any():
                part *= to_device_of(table, own)
        trusts = np.outer(np.array(precisions, np.float32), self.steadiness.values)
        return table, to_device_of(table, trusts.ravel())

    def draw(
        self,
        designs: tuple[Array, Array],
        grades: np.ndarray | None,
        cells: int,
        further: Further | None,
        rng: np.random.Generator,
        *,
        steadies: bool,
        reports: bool,
    ) -> None:
        """The priors, and then the vectors. With `reports`, `means` and `sums` follow them."""
        at, put = 0, partial(to_device_of, self.vectors)
        for (read, _), prior in zip(self._places, self._priors, strict=True) if self.sums else ():
            own = slice(at, at := at + len(prior.precision))
            sums = self.sums["moments"][read, own], self.sums["squares"][own, own]
            prior.draw(len(self.rows), *sums, rng)
        precisions = np.stack([self.precision, np.zeros((len(self.free),) * 2)])
        if further:  # it reads the factors alone, which come first
            precisions[1, : len(further.precision), : len(further.precision)] = further.precision
        into = np.eye(self.vectors.shape[1])[self.free]
        given = sweep.Given(
            *designs,
            None if grades is None else put(grades),
            cells,
            put(self.free),
            put(into.T),
            put(into),
            put(self.loading[:, self.free]),
            put(precisions),
            self.steadiness.shape,
            rng.integers(2**32, size=3).tolist(),
            reports,
        )
        drawn = self._blocks.map(
            partial(sweep.draw, given),
            self.vectors,
            put(self.steadiness.values),
            put(self.steadiness.gammas(rng)) if steadies else None,
            put(further.shares if further else np.zeros(len(self.rows), np.float32)),
            put(further.pulls) if further else None,
        )
        vectors, means, steadiness, parts = zip(*drawn, strict=True)
        self.vectors = concatenate(vectors)
        self.means = concatenate(means) if reports else self.vectors
        self.sums = {name: np.sum([own[name] for own in parts], 0) for name in parts[0]}
        if steadies:
            self.steadiness.draw(np.concatenate(steadiness), rng)


def _start(copied: np.ndarray, block: sweep.Block) -> Array:
    """Every drawn column starts at zero, and so does the appeal."""
    return block.known @ to_device_of(block.known, copied)
