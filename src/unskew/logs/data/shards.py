"""Partition a log by ranges of users, or of items, for threads or other machines to work on.

Throughout, `ids` are positions on the axis that is partitioned, and `others` are positions on the
other axis. The ranges depend on the log alone, so no result depends on the number of workers.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from tempfile import TemporaryFile
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from scipy import sparse

from unskew.jit import kernel
from unskew.training.workers import RemoteValue, Workers

Result = TypeVar("Result")

MOST_SHARDS = 64
_SPOOLED_AT_ONCE = 4
_LEAST_WORK = 100_000
"""The size of the smallest shard, in rows."""
_ROWS_ON_A_GPU = 16_000_000
_ROWS_PER_ID = 16
"""An id is about as much work as this many of its rows."""


class Rows(NamedTuple):
    """Rows in coordinate (COO) form, in any order."""

    ids: np.ndarray
    others: np.ndarray
    columns: dict[str, np.ndarray]

    @classmethod
    def concatenate(cls, *parts: "Rows") -> "Rows":
        ids, others, columns = zip(*parts, strict=True)
        joined = {name: np.concatenate([part[name] for part in columns]) for name in columns[0]}
        return cls(np.concatenate(ids), np.concatenate(others), joined)

    def take(self, rows: np.ndarray | slice) -> "Rows":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Rows(self.ids[rows], self.others[rows], columns)

    def pair_keys(self) -> np.ndarray:
        """Pack each row's pair into an int64 key, which sorts by id and then by the other."""
        return self.ids.astype(np.int64) << 32 | self.others


class Shard(NamedTuple):
    """The rows of a range of ids that begins at `first`, in compressed sparse row (CSR) form."""

    first: int
    starts: np.ndarray
    others: np.ndarray
    columns: dict[str, np.ndarray]

    @classmethod
    def of(cls, rows: Rows, ids: slice) -> "Shard":
        """Group the rows by id. Each id's rows keep their order."""
        starts, order = _counting_sort(rows.ids, ids.start, ids.stop - ids.start)
        grouped = rows.take(order)
        return cls(ids.start, starts, grouped.others, grouped.columns)

    @property
    def ids(self) -> slice:
        return slice(self.first, self.first + len(self.starts) - 1)

    def counts(self) -> np.ndarray:
        return np.diff(self.starts)

    def rows(self) -> Rows:
        ids = np.arange(self.ids.start, self.ids.stop, dtype=np.int32).repeat(self.counts())
        return Rows(ids, self.others, self.columns)

    def has_repeats(self) -> bool:
        return not np.diff(np.sort(self.rows().pair_keys())).all()

    def matrix(self, column: str, width: int) -> sparse.csr_array:
        """Return a column as an (ids, width) float32 matrix that stores no zeros."""
        values = self.columns[column]
        starts = self.starts
        others = self.others
        if not values.all():
            nonzero = np.flatnonzero(values)
            values = values[nonzero]
            starts = np.searchsorted(nonzero, starts)
            others = others[nonzero]
        arrays = values.astype(np.float32, copy=False), others, starts.astype(np.int32)
        return sparse.csr_array(arrays, (len(starts) - 1, width))


@dataclass(frozen=True, eq=False)
class Shards:
    """All the shards of a log, which stay with the workers that process them."""

    workers: Workers
    handles: list[RemoteValue]
    """A handle to each shard."""
    id_ranges: list[slice]
    """Each shard's range of ids."""
    width: int
    """The length of the other axis."""

    @classmethod
    def of(
        cls,
        workers: Workers,
        parts: list[RemoteValue],
        runs: list[slice],
        width: int,
        read: Any = None,
    ) -> Self:
        """Shuffle parts into shards by id, and empty the list `parts` to free their memory.

        Each part is a `Rows`, or something that `read` turns into one.
        """
        cut = partial(_cut_by_range, runs, read)
        join = partial(_join_pieces, runs)
        return cls(workers, workers.shuffle(cut, parts, join, len(runs)), runs, width)

    @classmethod
    def of_matrix(cls, matrix: sparse.csr_array, column: str) -> Self:
        """Shard a matrix by rows, for threads. The shards are views of its arrays."""
        starts = matrix.indptr.astype(np.int64)
        others = matrix.indices.astype(np.int32, copy=False)
        runs = balanced_ranges(np.diff(starts))
        shards = []
        for run in runs:
            offsets = starts[run.start : run.stop + 1]
            entries = slice(offsets[0], offsets[-1])
            columns = {column: matrix.data[entries]}
            shards.append(Shard(run.start, offsets - offsets[0], others[entries], columns))
        return cls(Workers(), shards, runs, matrix.shape[1])

    def __len__(self) -> int:
        """Return the number of ids."""
        return self.id_ranges[-1].stop

    def map(self, work: Callable[..., Result], *by_id: Any) -> list[Result]:
        """Return `work(shard, *arrays)` for each shard, with each array cut to the shard's ids."""
        return self.workers.map(work, self.handles, *self._sliced(by_id))

    def transform(self, work: Callable[..., Any], *by_id: Any) -> Self:
        """Like `map`, but the results stay with the workers and become the new shards."""
        return replace(
            self, handles=self.workers.map_remote(work, self.handles, *self._sliced(by_id))
        )

    def counts(self) -> np.ndarray:
        """Return the number of rows of each id."""
        return np.concatenate(self.map(Shard.counts))

    def counts_of_others(self) -> np.ndarray:
        return sum(self.map(partial(_counts_of_others, self.width)), np.zeros(self.width, int))

    def transposed(self) -> Self:
        """Return the same rows, sharded along the other axis."""
        runs = balanced_ranges(self.counts_of_others())
        return self.of(self.workers, [*self.handles], runs, len(self), _swap_axes)

    def coalesce_for_gpu(self) -> Self:
        """Return the same rows in shards large enough to keep a GPU busy."""
        counts = self.counts()
        runs = balanced_ranges(counts, 1 + counts.sum() // _ROWS_ON_A_GPU)
        return self.of(self.workers, [*self.handles], runs, self.width, Shard.rows)

    def spool_to_disk(self, *columns: str) -> tuple[np.ndarray, ...]:
        """Return the CSR arrays of the full log: the starts, the others, and these columns.

        They pass through temporary files, a few shards at a time, and stay mapped from there.
        """
        starts = np.append(0, self.counts().cumsum())
        with ExitStack() as stack:
            files = [stack.enter_context(TemporaryFile()) for _ in range(1 + len(columns))]
            for first in range(0, len(self.handles), _SPOOLED_AT_ONCE):
                batch = self.handles[first : first + _SPOOLED_AT_ONCE]
                for arrays in self.workers.map(partial(_arrays, columns), batch):
                    for array, file in zip(arrays, files, strict=True):
                        array.tofile(file)
            mapped = [
                np.asarray(np.memmap(file, array.dtype))
                for array, file in zip(arrays, files, strict=True)
            ]
            return starts, *mapped

    def digest(self, *more: object) -> str:
        """Hash the rows together with the `repr` of any further values."""
        return sha256(b"".join(self.map(_digest)) + repr(more).encode()).hexdigest()[:32]

    def _sliced(self, by_id: Sequence[Any]) -> list[list[Any]]:
        return [
            [None if array is None else array[run] for run in self.id_ranges] for array in by_id
        ]


def balanced_ranges(counts: np.ndarray, most: int = MOST_SHARDS) -> list[slice]:
    """Cut the ids into at most `most` ranges of about equal work, given the rows of each id."""
    work = np.append(0, (counts + _ROWS_PER_ID).cumsum())
    count = np.clip(work[-1] // _LEAST_WORK, 1, most)
    ends = np.unique(np.searchsorted(work, np.arange(count + 1) * work[-1] // count)).tolist()
    return list(map(slice, ends[:-1], ends[1:]))


def isin_sorted(pairs: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Like `np.isin`, by binary search in the sorted and non-negative keys `ordered`."""
    return np.append(ordered, -1)[np.searchsorted(ordered, pairs)] == pairs


def _cut_by_range(runs: list[slice], read: Any, part: Any) -> list[Rows]:
    rows: Rows = read(part) if read else part
    if len(runs) == 1:
        return [rows]
    sizes = [run.stop - run.start for run in runs]
    shard_of_id = np.arange(len(runs), dtype=np.int32).repeat(sizes)
    starts, order = _counting_sort(shard_of_id[rows.ids], 0, len(runs))
    return [rows.take(piece) for piece in np.split(order, starts[1:-1])]


def _join_pieces(runs: list[slice], index: int, *pieces: Rows) -> Shard:
    return Shard.of(Rows.concatenate(*pieces), runs[index])


def _swap_axes(shard: Shard) -> Rows:
    ids, others, columns = shard.rows()
    return Rows(others, ids, columns)


def _counts_of_others(width: int, shard: Shard) -> np.ndarray:
    return np.bincount(shard.others, minlength=width).astype(np.int32)


def _arrays(columns: Sequence[str], shard: Shard) -> list[np.ndarray]:
    return [shard.others, *(shard.columns[name] for name in columns)]


def _digest(shard: Shard) -> bytes:
    digest = sha256()
    for array in shard.starts, shard.others, *map(shard.columns.get, sorted(shard.columns)):
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()


def _counting_sort(keys: np.ndarray, least: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort `count` consecutive keys stably. Return where each key starts, and the sorting order."""
    places = keys - least
    starts = np.append(0, np.bincount(places, minlength=count).cumsum())
    order = np.empty(len(keys), np.int64)
    _scatter_rows(places, starts.copy(), order)
    return starts, order


@kernel(nogil=True)
def _scatter_rows(places: Any, next_free: Any, order: Any) -> None:
    for row in range(len(places)):
        order[next_free[places[row]]] = row
        next_free[places[row]] += 1
