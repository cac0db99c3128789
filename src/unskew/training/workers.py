"""Where work on the shards of a data set is done. `unskew.cluster` does the same on Dask."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numba
import torch
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")
Kept: TypeAlias = Any
"""Stands for a value that stays with a worker. Only work that is sent there can read it."""

_pools = cache(ThreadpoolController)


class Workers:
    """The threads of this process. Each piece of work has one core, so that no result depends on
    how many there are. Work must not change its arguments, since it may be repeated.
    """

    def __init__(self, threads: int | None = None) -> None:
        self.count = threads or min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)

    def map(self, work: Callable[..., Result], *columns: Sequence[Any]) -> list[Result]:
        """`work(shard, ...)` for each row of the columns, of which the first may be `Kept`."""
        with one_core():
            if min(self.count, len(columns[0])) < 2:
                return list(map(work, *columns))
            pool = ThreadPoolExecutor(self.count)
            try:
                return list(pool.map(work, *columns))
            finally:
                pool.shutdown(cancel_futures=True)  # so that an interrupt need not wait

    def keep(self, work: Callable[..., Any], *columns: Sequence[Any]) -> list[Kept]:
        """The same, but the results stay where they were made."""
        return self.map(work, *columns)

    def exchange(
        self,
        cut: Callable[[Any], Sequence[Any]],
        shards: list[Kept],
        join: Callable[..., Any],
        count: int,
    ) -> list[Kept]:
        """Cut each shard into `count` pieces, and keep `join(n, *pieces)` of all the n-th ones.

        It empties the list, so that the old shards can go as soon as they are cut.
        """
        held = dict(enumerate(shards))
        shards.clear()
        pieces = self.map(lambda at: cut(held.pop(at)), range(len(held)))
        held = dict(enumerate(zip(*pieces, strict=True)))
        del pieces
        return self.map(lambda at: join(at, *held.pop(at)), range(count))


def one_core() -> Any:
    """A context in which BLAS starts no threads, on which it would add in another order."""
    return _pools().limit(limits=1, user_api="blas")
