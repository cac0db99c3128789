"""A log cut into runs of users, or of items, so that threads or other machines can each take some.

The cuts depend on the log alone, and so no result depends on who does the work.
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
from unskew.training.workers import Kept, Workers

Result = TypeVar("Result")

MOST_SHARDS, _SPOOLED_AT_ONCE = 64, 4
_LEAST_WORK, _ROWS_ON_A_GPU = 100_000, 16_000_000
_ROWS_PER_ID = 16
"""An id is about as much work as this many of its rows."""


class Rows(NamedTuple):
    """In any order. `ids` are positions of users and `others` of items, or the reverse."""

    ids: np.ndarray
    others: np.ndarray
    columns: dict[str, np.ndarray]

    @classmethod
    def joined(cls, *parts: "Rows") -> "Rows":
        ids, others, columns = zip(*parts, strict=True)
        whole = {name: np.concatenate([own[name] for own in columns]) for name in columns[0]}
        return cls(np.concatenate(ids), np.concatenate(others), whole)

    def at(self, rows: np.ndarray | slice) -> "Rows":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Rows(self.ids[rows], self.others[rows], columns)

    def pairs(self) -> np.ndarray:
        """A number for each row's pair, which sorts by id and then by the other."""
        return self.ids.astype(np.int64) << 32 | self.others


class Shard(NamedTuple):
    """The rows of a run of ids, as in a CSR matrix."""

    first: int
    starts: np.ndarray
    others: np.ndarray
    columns: dict[str, np.ndarray]

    @classmethod
    def of(cls, rows: Rows, ids: slice) -> "Shard":
        """Each id's rows keep their order."""
        starts, order = _grouped(rows.ids, ids.start, ids.stop - ids.start)
        return cls(ids.start, starts, *rows.at(order)[1:])

    @property
    def ids(self) -> slice:
        return slice(self.first, self.first + len(self.starts) - 1)

    def counts(self) -> np.ndarray:
        return np.diff(self.starts)

    def rows(self) -> Rows:
        ids = np.arange(self.ids.start, self.ids.stop, dtype=np.int32).repeat(self.counts())
        return Rows(ids, self.others, self.columns)

    def has_repeats(self) -> bool:
        return not np.diff(np.sort(self.rows().pairs())).all()

    def matrix(self, column: str, width: int) -> sparse.csr_array:
        """Ids × others, without the rows whose value is 0."""
        values, starts, others = self.columns[column], self.starts, self.others
        if not values.all():
            kept = np.flatnonzero(values)
            values, starts, others = values[kept], np.searchsorted(kept, starts), others[kept]
        parts = values.astype(np.float32, copy=False), others, starts.astype(np.int32)
        return sparse.csr_array(parts, (len(starts) - 1, width))


@dataclass(frozen=True, eq=False)
class Shards:
    workers: Workers
    kept: list[Kept]
    runs: list[slice]
    """Each shard's ids."""
    width: int
    """How many others there are."""

    @classmethod
    def of(
        cls, workers: Workers, parts: list[Kept], runs: list[slice], width: int, read: Any = None
    ) -> Self:
        """From parts that are `Rows`, or that `read` turns into some. It empties their list."""
        cut, join = partial(_cut, runs, read), partial(_joined, runs)
        return cls(workers, workers.exchange(cut, parts, join, len(runs)), runs, width)

    @classmethod
    def of_matrix(cls, matrix: sparse.csr_array, column: str) -> Self:
        starts, others = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)

        def shard(run: slice) -> Shard:
            rows, own = slice(starts[run.start], starts[run.stop]), starts[run.start : run.stop + 1]
            return Shard(run.start, own - own[0], others[rows], {column: matrix.data[rows]})

        runs = runs_of(np.diff(starts))
        return cls(Workers(), list(map(shard, runs)), runs, matrix.shape[1])

    def __len__(self) -> int:
        """The number of ids."""
        return self.runs[-1].stop

    def map(self, work: Callable[..., Result], *by_id: Any) -> list[Result]:
        """`work(shard, ...)` for each, with its ids' rows of each array."""
        return self.workers.map(work, self.kept, *self._sliced(by_id))

    def changed(self, work: Callable[..., Any], *by_id: Any) -> Self:
        """With what `work` makes of each shard, in its place."""
        return replace(self, kept=self.workers.keep(work, self.kept, *self._sliced(by_id)))

    def counts(self) -> np.ndarray:
        """Each id's rows."""
        return np.concatenate(self.map(Shard.counts))

    def counts_of_others(self) -> np.ndarray:
        return sum(self.map(partial(_counts_of_others, self.width)), np.zeros(self.width, int))

    def transposed(self) -> Self:
        """The same rows by their others."""
        runs = runs_of(self.counts_of_others())
        return self.of(self.workers, [*self.kept], runs, len(self), _swapped)

    def in_few(self) -> Self:
        """The same rows in shards large enough to keep a GPU busy."""
        counts = self.counts()
        runs = runs_of(counts, 1 + counts.sum() // _ROWS_ON_A_GPU)
        return self.of(self.workers, [*self.kept], runs, self.width, Shard.rows)

    def spooled(self, *columns: str) -> tuple[np.ndarray, ...]:
        """For a model to store: all ids' starts, the others, and these columns.

        They pass through temporary files, a few shards at a time, and stay mapped from there.
        """
        starts = np.append(0, self.counts().cumsum())
        with ExitStack() as stack:
            files = [stack.enter_context(TemporaryFile()) for _ in range(1 + len(columns))]
            for at in range(0, len(self.kept), _SPOOLED_AT_ONCE):
                some = self.kept[at : at + _SPOOLED_AT_ONCE]
                for arrays in self.workers.map(partial(_arrays, columns), some):
                    for array, file in zip(arrays, files, strict=True):
                        array.tofile(file)
            mapped = (np.memmap(f, a.dtype) for a, f in zip(arrays, files, strict=True))
            return starts, *map(np.asarray, mapped)

    def digest(self, *more: object) -> str:
        """Of the rows, and of the text of whatever else is given."""
        return sha256(b"".join(self.map(_digest)) + repr(more).encode()).hexdigest()[:32]

    def _sliced(self, by_id: Sequence[Any]) -> list[list[Any]]:
        return [[None if array is None else array[run] for run in self.runs] for array in by_id]


def runs_of(counts: np.ndarray, most: int = MOST_SHARDS) -> list[slice]:
    """Runs of ids with about equal work, given the rows of each."""
    work = np.append(0, (counts + _ROWS_PER_ID).cumsum())
    count = np.clip(work[-1] // _LEAST_WORK, 1, most)
    ends = np.unique(np.searchsorted(work, np.arange(count + 1) * work[-1] // count)).tolist()
    return list(map(slice, ends[:-1], ends[1:]))


def among(pairs: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return np.append(ordered, -1)[np.searchsorted(ordered, pairs)] == pairs


def _cut(runs: list[slice], read: Any, part: Any) -> list[Rows]:
    rows: Rows = read(part) if read else part
    if len(runs) == 1:
        return [rows]
    sizes = [run.stop - run.start for run in runs]
    starts, order = _grouped(
        np.arange(len(runs), dtype=np.int32).repeat(sizes)[rows.ids], 0, len(runs)
    )
    return [rows.at(piece) for piece in np.split(order, starts[1:-1])]


def _joined(runs: list[slice], at: int, *pieces: Rows) -> Shard:
    return Shard.of(Rows.joined(*pieces), runs[at])


def _swapped(shard: Shard) -> Rows:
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


@kernel(nogil=True)
def _grouped(keys: Any, least: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort: where each key starts, and the sorting order."""
    starts, order = np.zeros(count + 1, np.int64), np.empty(len(keys), np.int64)
    for key in keys:
        starts[key - least + 1] += 1
    starts = starts.cumsum()
    places = starts.copy()
    for row, key in enumerate(keys):
        order[places[key - least]] = row
        places[key - least] += 1
    return starts, order
