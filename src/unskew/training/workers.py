"""Map functions over the shards of a data set, in threads. `unskew.cluster` does so on Dask."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numba
import torch
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")
RemoteValue: TypeAlias = Any
"""A handle to a value that stays on a worker. Only a function that is sent there can read it."""

# Finding the loaded BLAS libraries is slow, so it is done once.
_thread_pools = cache(ThreadpoolController)


class Workers:
    """A pool of threads in this process.

    Each task has one core, so that no result depends on the number of workers. A task must not
    change its arguments, since it may be repeated.
    """

    def __init__(self, threads: int | None = None) -> None:
        self.count = threads or min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)

    def map(self, work: Callable[..., Result], *columns: Sequence[Any]) -> list[Result]:
        """Apply `work` as the built-in `map` does. The first column may hold `RemoteValue`s."""
        with single_threaded_blas():
            if min(self.count, len(columns[0])) < 2:
                return list(map(work, *columns))
            pool = ThreadPoolExecutor(self.count)
            try:
                return list(pool.map(work, *columns))
            finally:
                pool.shutdown(cancel_futures=True)  # so that an interrupt need not wait

    def map_remote(self, work: Callable[..., Any], *columns: Sequence[Any]) -> list[RemoteValue]:
        """Apply `work` as `map` does, but leave the results on the workers, and return handles."""
        return self.map(work, *columns)

    def shuffle(
        self,
        cut: Callable[[Any], Sequence[Any]],
        shards: list[RemoteValue],
        join: Callable[..., Any],
        count: int,
    ) -> list[RemoteValue]:
        """Cut each shard into `count` pieces, and keep `join(n, *pieces)` of the n-th ones.

        It empties `shards`, so that each old shard is freed as soon as it is cut.
        """
        # Tasks pop their inputs from these dicts, which hold the only references.
        uncut = dict(enumerate(shards))
        shards.clear()
        pieces = self.map(lambda index: cut(uncut.pop(index)), range(len(uncut)))

        unjoined = dict(enumerate(zip(*pieces, strict=True)))
        del pieces
        return self.map(lambda index: join(index, *unjoined.pop(index)), range(count))


def single_threaded_blas() -> Any:
    """Return a context that limits BLAS to one thread, since more would add in another order."""
    return _thread_pools().limit(limits=1, user_api="blas")
