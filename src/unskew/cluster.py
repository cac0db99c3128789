"""Dask's workers, on this machine or on others. Nothing below this module knows of Dask."""

import os
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
import pyarrow as pa
from distributed import Client, Future, KilledWorker, LocalCluster, wait

from unskew.errors import ConfigError, TrainingError
from unskew.process import OPENMP_SPIN_COUNT, restoring_environment
from unskew.training.workers import Kept, Result, Workers, one_core

_SECONDS_TO_CONNECT, _SECONDS_FOR_A_WORKER, _SECONDS_BETWEEN_LOOKS = 15, 120, 0.5
_ATTEMPTS = 5
_DYING = "Workers keep dying on this fit. Give them more memory, or start more of them."
_FULL = "A worker has no memory left for this fit. Give them more, or start more of them."
_NO_WORKERS = "The Dask scheduler has no workers. Start some with `dask worker`."


class Cluster(Workers):
    """Work goes to the worker that holds its shard, and shards stay where they are.

    Dask remembers how each shard was made, and makes it again if its worker dies.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        super().__init__(len(self._addresses()))

    def map(self, work: Callable[..., Result], *columns: Sequence[Any]) -> list[Result]:
        for _ in range(_ATTEMPTS):
            homes = self._homes(columns[0])
            tasks = self._submit(work, columns, homes, allow_other_workers=False)
            with suppress(CancelledError):
                return self._results(tasks, set(homes))
        raise TrainingError(_DYING)

    def keep(self, work: Callable[..., Any], *columns: Sequence[Any]) -> list[Kept]:
        return self._submit(work, columns, self._homes(columns[0]), allow_other_workers=True)

    def exchange(
        self,
        cut: Callable[[Any], Sequence[Any]],
        shards: list[Kept],
        join: Callable[..., Any],
        count: int,
    ) -> list[Kept]:
        homes, client = self._homes(shards), self._client
        cuts = self._submit(cut, [shards], homes, allow_other_workers=True)
        shards.clear()
        # A piece is taken out as soon as it is cut, so that the whole can go.
        loosely: dict[str, Any] = {"allow_other_workers": True, "pure": False, "priority": 1}
        pieces = [
            client.map(_piece, [whole] * count, range(count), workers=home, **loosely)
            for whole, home in zip(cuts, homes, strict=True)
        ]
        del cuts
        sent, homes = self._sent(join), self._homes(range(count))
        return [
            client.submit(_joined, sent, at, *own, workers=homes[at], **loosely)
            for at, own in enumerate(zip(*pieces, strict=True))
        ]

    def _submit(
        self, work: Any, columns: Sequence[Sequence[Any]], homes: list[str], **placing: bool
    ) -> list[Kept]:
        sent, submit = self._sent(work), self._client.submit
        return [
            submit(
                _done, sent, _as_argument(first), Held(rest), workers=home, pure=False, **placing
            )
            for home, first, *rest in zip(homes, *columns, strict=True)
        ]

    def _sent(self, value: Any) -> Kept:
        """As a task's result, it reaches each worker once and outlives any of them."""
        return self._client.submit(Held.open, Held(value), pure=False)

    def _results(self, tasks: list[Kept], homes: set[str]) -> list[Any]:
        """Tasks that are bound to a dead worker would wait for ever, so they are cancelled."""
        with ThreadPoolExecutor(1) as pool:
            gathering = pool.submit(self._client.gather, tasks)
            try:
                while True:
                    with suppress(TimeoutError):
                        return gathering.result(_SECONDS_BETWEEN_LOOKS)
                    if gathering.done() or not homes <= set(self._addresses()):
                        raise CancelledError
            except KilledWorker as error:
                raise TrainingError(_DYING) from error
            finally:
                if not gathering.done():
                    self._client.cancel(tasks)

    def _homes(self, shards: Sequence[Any]) -> list[str]:
        """Where each is, once it is made. Other values are dealt out in turn."""
        if not isinstance(shards[0], Future):
            addresses = self._addresses()
            return [addresses[at % len(addresses)] for at in range(len(shards))]
        while True:
            with suppress(TimeoutError), self._client.as_current():
                wait(shards, _SECONDS_TO_CONNECT)
                for failed in (shard for shard in shards if shard.status == "error"):
                    error = failed.exception()
                    raise TrainingError(_DYING) if isinstance(error, KilledWorker) else error
                holders = self._client.who_has(shards)
                if all(holders.values()):
                    return [min(holders[shard.key]) for shard in shards]
            self._addresses()
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def _addresses(self) -> list[str]:
        """Of the workers, once none is paused. Dask pauses one that is short of memory."""
        due = time.monotonic() + _SECONDS_FOR_A_WORKER
        while not (paused := self._client.run_on_scheduler(_paused)) or any(paused.values()):
            if time.monotonic() > due:
                raise TrainingError(_FULL if paused else _NO_WORKERS)
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        return sorted(paused)


def _paused(dask_scheduler: Any) -> dict[str, bool]:
    return {address: own.status.name == "paused" for address, own in dask_scheduler.workers.items()}


class Held:
    """Keeps Dask from looking inside a value for tasks."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value


def _as_argument(value: Any) -> Any:
    return value if isinstance(value, Future) else Held(value)


def _done(work: Any, first: Any, rest: Held) -> Any:
    with one_core():
        result = work(first.open() if isinstance(first, Held) else first, *rest.open())
    # Dask would count what Arrow keeps from reading files against the worker's limit.
    pa.default_memory_pool().release_unused()
    return result


def _piece(pieces: Sequence[Any], at: int) -> Any:
    return pieces[at]


def _joined(join: Any, at: int, *pieces: Any) -> Any:
    return join(at, *pieces)


@contextmanager
def connected(address: str | Client | None, jobs: int = 1) -> Iterator[Client]:
    """To the scheduler at an address, or else to `jobs` new workers on this machine."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Sending large graph")
        if isinstance(address, Client):
            yield address
            return
        scheduler = address or stack.enter_context(_on_this_machine(jobs))
        try:
            client = Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ConfigError(
                f"No Dask scheduler answers at {address}. Start it, or correct the address."
            ) from error
        yield stack.enter_context(client)


@contextmanager
def _on_this_machine(jobs: int) -> Iterator[LocalCluster]:
    """Whoever reaches a scheduler can run code on it, and every user of a host reaches loopback.

    So it takes only clients with this run's TLS credentials.
    """
    threads = str(os.cpu_count())  # each task then takes its share of them
    settings = {
        "distributed.nanny.pre-spawn-environ.OMP_NUM_THREADS": threads,
        "distributed.nanny.pre-spawn-environ.GOMP_SPINCOUNT": OPENMP_SPIN_COUNT,
        # Even with no dashboard, Dask serves HTTP, outside TLS: its logs, and a proxy.
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
    }
    with (
        dask.config.set(settings),
        # Dask passes these to its workers by setting them in this process.
        restoring_environment(
            [
                *dask.config.get("distributed.nanny.pre-spawn-environ"),
                "PYTHONHASHSEED",
                "__DASK_PARENT_PID",
            ]
        ),
        LocalCluster(
            n_workers=jobs,
            threads_per_worker=1,
            memory_limit=None,
            host="127.0.0.1",
            security=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as local,
    ):
        yield local
