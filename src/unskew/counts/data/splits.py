"""Hold out part of a count matrix: some of its non-zero entries, or some of every count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.core.split_config import SplitConfig
from unskew.counts.data.matrix import BLOCK, KINDS, Counts, entries_of, matrix_of, runs, with_data
from unskew.counts.data.scale import CountScale
from unskew.errors import ConfigError, DataError
from unskew.io.stored import Tables

SplitStrategy: TypeAlias = Literal["random", "thinning", "entries"]
"""`entries` hides zeros as well as non-zeros. It stands in for thinning where nothing is whole."""
Zeros: TypeAlias = Literal["missing", "measured"]

SCORED_GENES = 1000
"""An experiment scores the most variable genes, as many as the paper models."""
_MOST_CASES = 200_000
_MOST_CELLS_TO_TUNE_ON = 20_000
_HIDDEN = 0.1


@dataclass(frozen=True, eq=False)
class Cases:
    """Held-out entries: positions among all cells and all genes, and targets on the log scale."""

    cells: np.ndarray
    genes: np.ndarray
    targets: np.ndarray


@dataclass(frozen=True, eq=False)
class CountsTraining:
    """What fitting may see. It has no test part, so it cannot leak."""

    train: Counts
    validation: Counts
    by: SplitStrategy
    ratio: float
    """The validation part's share over the training part's."""
    whole: Counts | None = None
    """All the data, where nothing is kept for a test."""

    @property
    def digest(self) -> str:
        parts = self.train.digest, self.validation.digest, self.by
        return sha256("".join(parts).encode()).hexdigest()[:32]

    @property
    def zeros(self) -> Zeros:
        """The rule for zeros that this way of holding out puts to the test."""
        return "missing" if self.by == "random" else "measured"

    def cases(self, genes: np.ndarray) -> Cases:
        return _cases(self, self.validation, self.ratio, genes, testing=False)


@dataclass(frozen=True, eq=False)
class CountsSplit:
    training: CountsTraining
    test: Counts
    ratio: float
    """The test part's share over the training part's."""

    def parts(self) -> dict[str, Counts]:
        training = self.training
        return {"train": training.train, "validation": training.validation, "test": self.test}

    def cases(self, genes: np.ndarray) -> Cases:
        return _cases(self.training, self.test, self.ratio, genes, testing=True)

    def stored(self) -> Tables:
        metadata, tables = self.training.train.stored()
        ratios = self.training.ratio, self.ratio
        held = {name: entries_of(self.parts()[name].values) for name in ("validation", "test")}
        metadata |= {"holds": "split of counts", "by": self.training.by, "ratios": ratios}
        return metadata, tables | held

    @classmethod
    def restored(cls, metadata: Mapping[str, Any], tables: dict[str, pd.DataFrame]) -> Self:
        train, ratios = Counts.restored(metadata, tables), metadata["ratios"]
        validation, test = (
            replace(train, values=matrix_of(tables[name], train.values.shape))
            for name in ("validation", "test")
        )
        return cls(CountsTraining(train, validation, metadata["by"], ratios[0]), test, ratios[1])


def split(counts: Counts, shares: SplitConfig, seed: int) -> CountsSplit:
    shares.require("random", "thinning", of="Counts")
    if not shares.test or shares.random_train or shares.logged_test:
        raise ConfigError("A split of counts takes only by, validation and test. Remove the rest.")
    by: SplitStrategy = "thinning" if shares.by == "thinning" else "random"
    if by == "thinning" and counts.kind != "counts":
        raise DataError(
            f"{counts.origin.file} holds {KINDS[counts.kind]}, and thinning needs whole counts. "
            "Name the layer of raw counts with --layer, or split by random."
        )
    kept = 1 - shares.test - shares.validation
    test, validation, train = _divided(counts, [shares.test, shares.validation], by, seed)
    training = CountsTraining(train, validation, by, shares.validation / kept)
    return CountsSplit(training, test, shares.test / kept)


def hold_out(counts: Counts, seed: int, zeros: Zeros = "measured") -> CountsTraining:
    """Thinning gives two halves, since a mean of logarithms changes with the depth."""
    by: SplitStrategy = "thinning" if counts.kind == "counts" else "entries"
    by = "random" if zeros == "missing" else by
    share = 0.5 if by == "thinning" else _HIDDEN
    some = counts
    if len(counts) > _MOST_CELLS_TO_TUNE_ON:
        some = counts.of_cells(sample(len(counts), _MOST_CELLS_TO_TUNE_ON, seed))
    validation, train = _divided(some, [share], by, seed)
    return CountsTraining(train, validation, by, share / (1 - share), counts)


def sample(total: int, most: int, seed: int = 0) -> np.ndarray:
    """At most that many positions, in order."""
    return np.sort(np.random.default_rng(seed).choice(total, min(total, most), replace=False))


def _divided(counts: Counts, shares: Sequence[float], by: SplitStrategy, seed: int) -> list[Counts]:
    """A part for each share, and then the rest."""
    rng = np.random.default_rng([seed, 2])  # apart from whatever made the data with this seed
    parts: list[list[sparse.csr_array]] = [[] for _ in range(len(shares) + 1)]
    for rows in runs(counts.values):
        block = counts.values[rows]
        left = block.data
        for at, part in enumerate(parts):
            chance = shares[at] / (1 - sum(shares[:at])) if at < len(shares) else 1
            if by == "thinning":
                taken = rng.binomial(left.astype(np.int64), chance).astype(np.float32)
            else:
                taken = left * (rng.random(len(left)) < chance)
            left = left - taken
            part.append(with_data(block, taken).copy())
            part[-1].eliminate_zeros()
    divided = [replace(counts, values=sparse.vstack(part, "csr")) for part in parts]
    if not all(part.values.nnz for part in divided):
        raise _too_few(counts)
    return divided


def _cases(
    training: CountsTraining, held: Counts, ratio: float, genes: np.ndarray, testing: bool
) -> Cases:
    """A bounded sample of the held-out entries, scaled by the training part's library sizes."""
    train, rng = training.train, np.random.default_rng(0)
    cells = sample(len(train), max(1, BLOCK // len(genes)))
    values = held.values[cells][:, genes].toarray()
    scale = CountScale.of(train)
    factors, wanted = scale.factors(train), values > 0
    if training.by == "thinning":
        # Another seed deals the same molecules anew, so an entry validates or tests, never both.
        wanted = ((cells[:, None] + genes) % 3 > 0) == testing
        factors = factors / ratio
    elif training.by == "entries":
        absent = train.values[cells][:, genes].toarray() == 0
        wanted |= absent & (rng.random(values.shape) < ratio / (1 + ratio))
    rows, columns = (at[sample(len(at), _MOST_CASES)] for at in wanted.nonzero())
    if not len(rows):
        raise _too_few(train)
    targets = scale.logs(values[rows, columns], factors[cells[rows]])
    return Cases(cells[rows], genes[columns], targets.astype(np.float64))


def _too_few(counts: Counts) -> DataError:
    return DataError(
        f"{counts.origin.file} has too few non-zero values to hold some out. "
        "Give more cells or genes."
    )
