"""Hold out part of a count matrix: some of its non-zero entries, or some of every count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, Literal, Self, TypeAlias, cast

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.core.split_config import SplitConfig
from unskew.counts.data.matrix import (
    BLOCK,
    KINDS,
    Counts,
    entries_of,
    matrix_of,
    row_blocks,
    with_data,
)
from unskew.counts.data.scale import CountScale, variable_genes
from unskew.errors import ConfigError, DataError
from unskew.io.stored import Tables

SplitStrategy: TypeAlias = Literal["random", "thinning", "entries"]
"""`random` hides non-zero entries. `thinning` divides each count binomially (Batson et al., 2019).
`entries` hides zeros as well as non-zeros, and stands in for thinning if the values are not counts.
"""
Zeros: TypeAlias = Literal["missing", "measured"]

_PAPERS_GENES = 1000
"""Hiding non-zeros is the paper's protocol, which scores this many of the most variable genes."""
_LEAST_CELLS_TO_SCORE = 2000
_MOST_CASES = 200_000
_MOST_CELLS_TO_TUNE_ON = 20_000
_HIDDEN_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class HeldOutEntries:
    """Held-out entries: positions among all cells and all genes, and targets on the log scale."""

    cells: np.ndarray
    genes: np.ndarray
    targets: np.ndarray


@dataclass(frozen=True, eq=False)
class CountsTraining:
    """The training and validation parts of a split. It has no test part, so fitting cannot leak."""

    train: Counts
    validation: Counts
    by: SplitStrategy
    ratio: float
    """The validation part's share over the training part's."""
    full: Counts | None = None
    """All the data, where nothing is kept for a test."""

    @property
    def digest(self) -> str:
        parts = self.train.digest, self.validation.digest, self.by
        return sha256("".join(parts).encode()).hexdigest()[:32]

    @property
    def zeros(self) -> Zeros:
        """The rule for zeros that this way of holding out puts to the test."""
        if self.by == "random":
            return "missing"
        return "measured"

    def cases(self, genes: np.ndarray) -> HeldOutEntries:
        return _sample_cases(self, self.validation, self.ratio, genes, testing=False)


@dataclass(frozen=True, eq=False)
class CountsSplit:
    """What a model may train on, and the test part that it is measured on."""

    training: CountsTraining
    test: Counts
    ratio: float
    """The test part's share over the training part's."""
    most_genes: int | None
    """If set, only this many of the most variable genes are scored."""

    @property
    def scored_genes(self) -> np.ndarray:
        train = self.training.train
        if self.most_genes is None:
            return np.arange(len(train.genes))
        return variable_genes(train, self.most_genes)

    def whole(self) -> Counts:
        """Return the counts as they were before the split."""
        values = self.training.train.values + self.training.validation.values + self.test.values
        return replace(self.test, values=values)

    def parts(self) -> dict[str, Counts]:
        training = self.training
        return {"train": training.train, "validation": training.validation, "test": self.test}

    def cases(self, genes: np.ndarray) -> HeldOutEntries:
        return _sample_cases(self.training, self.test, self.ratio, genes, testing=True)

    def stored(self) -> Tables:
        metadata, tables = self.training.train.stored()
        ratios = self.training.ratio, self.ratio
        tables["validation"] = entries_of(self.training.validation.values)
        tables["test"] = entries_of(self.test.values)
        metadata |= {"holds": "split of counts", "by": self.training.by, "ratios": ratios}
        metadata["most_genes"] = self.most_genes
        return metadata, tables

    @classmethod
    def restored(cls, metadata: Mapping[str, Any], tables: dict[str, pd.DataFrame]) -> Self:
        train = Counts.restored(metadata, tables)
        validation = replace(train, values=matrix_of(tables["validation"], train.values.shape))
        test = replace(train, values=matrix_of(tables["test"], train.values.shape))
        validation_ratio, test_ratio = metadata["ratios"]
        training = CountsTraining(train, validation, metadata["by"], validation_ratio)
        return cls(training, test, test_ratio, metadata.get("most_genes", _PAPERS_GENES))


def split(counts: Counts, shares: SplitConfig, seed: int) -> CountsSplit:
    """Split counts into training, validation and test parts of the same shape."""
    shares.require("entries", "random", "thinning", of="Counts")
    if not shares.test or shares.random_train or shares.logged_test:
        raise ConfigError("A split of counts takes only by, validation, test and genes.")
    by = cast(SplitStrategy, shares.by)
    if by == "thinning" and counts.kind != "counts":
        raise DataError(
            f"{counts.origin.file} holds {KINDS[counts.kind]}, and thinning needs whole counts. "
            "Name the layer of raw counts with --layer, or split by entries."
        )
    train_share = 1 - shares.test - shares.validation
    test, validation, train = _divide(counts, [shares.test, shares.validation], by, seed)
    training = CountsTraining(train, validation, by, shares.validation / train_share)
    most_genes = shares.genes
    if most_genes is None and by == "random":
        most_genes = _PAPERS_GENES
    return CountsSplit(training, test, shares.test / train_share, most_genes)


def hold_out(counts: Counts, seed: int, zeros: Zeros = "measured") -> CountsTraining:
    """Hold out a validation part and no test part, for a fit that ends on all the data."""
    by: SplitStrategy
    share = _HIDDEN_SHARE
    if zeros == "missing":
        by = "random"
    elif counts.kind == "counts":
        by = "thinning"
        share = 0.5  # equal halves, since a mean of logarithms changes with the depth
    else:
        by = "entries"

    tuning_cells = counts
    if len(counts) > _MOST_CELLS_TO_TUNE_ON:
        tuning_cells = counts.take_cells(sample(len(counts), _MOST_CELLS_TO_TUNE_ON, seed))
    validation, train = _divide(tuning_cells, [share], by, seed)
    return CountsTraining(train, validation, by, ratio=share / (1 - share), full=counts)


def sample(total: int, most: int, seed: int = 0) -> np.ndarray:
    """Draw at most `most` distinct positions below `total`, and return them sorted."""
    return np.sort(np.random.default_rng(seed).choice(total, min(total, most), replace=False))


def _divide(counts: Counts, shares: Sequence[float], by: SplitStrategy, seed: int) -> list[Counts]:
    """Return a part for each share, and then the rest."""
    rng = np.random.default_rng([seed, 2])  # apart from whatever made the data with this seed
    # Each part takes its share of what the earlier ones left, and the last takes it all.
    probabilities = [share / (1 - sum(shares[:index])) for index, share in enumerate(shares)]
    probabilities.append(1)

    blocks_by_part: list[list[sparse.csr_array]] = [[] for _ in probabilities]
    for rows in row_blocks(counts.values):
        block = counts.values[rows]
        remaining = block.data
        for probability, blocks in zip(probabilities, blocks_by_part, strict=True):
            if by == "thinning":
                taken = rng.binomial(remaining.astype(np.int64), probability).astype(np.float32)
            else:
                taken = remaining * (rng.random(len(remaining)) < probability)
            remaining = remaining - taken
            part_block = with_data(block, taken).copy()
            part_block.eliminate_zeros()
            blocks.append(part_block)

    parts = [replace(counts, values=sparse.vstack(blocks, "csr")) for blocks in blocks_by_part]
    if not all(part.values.nnz for part in parts):
        raise _too_few_error(counts)
    return parts


def _sample_cases(
    training: CountsTraining, held_out: Counts, ratio: float, genes: np.ndarray, testing: bool
) -> HeldOutEntries:
    """Sample the held-out entries of `genes`, scaled by the training part's library sizes."""
    train = training.train
    scored_cells = sample(len(train), max(BLOCK // len(genes), _LEAST_CELLS_TO_SCORE))
    rows, columns = np.divmod(sample(len(scored_cells) * len(genes), BLOCK), len(genes))
    cells = scored_cells[rows]
    genes = genes[columns]
    values = held_out.values[cells, genes]
    scale = CountScale.of(train)
    factors = scale.factors(train)

    is_case = values > 0
    if training.by == "thinning":
        # Another seed splits the same molecules anew, so an entry validates or tests, never both.
        is_test_entry = (cells + genes) % 3 > 0
        is_case = is_test_entry == testing
        factors = factors / ratio
    elif training.by == "entries":
        # Zeros are cases as often as non-zero values were hidden. Each validates or tests.
        is_zero = train.values[cells, genes] == 0
        lots = np.random.default_rng(0).random(len(values))
        if testing:
            is_zero &= training.validation.values[cells, genes] == 0
            lots = 1 - lots
        is_case |= is_zero & (lots < ratio / (1 + ratio))

    cases = np.flatnonzero(is_case)
    if not len(cases):
        raise _too_few_error(train)
    cases = cases[sample(len(cases), _MOST_CASES)]
    targets = scale.logs(values[cases], factors[cells[cases]])
    return HeldOutEntries(cells[cases], genes[cases], targets.astype(np.float64))


def _too_few_error(counts: Counts) -> DataError:
    return DataError(
        f"{counts.origin.file} has too few non-zero values to hold some out. "
        "Give more cells or genes."
    )
