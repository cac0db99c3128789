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
from distributed import Client, Future, KilledWorker, LocalCluster, Worker, WorkerPlugin, wait

from unskew.errors import ConfigError, TrainingError
from unskew.process import OPENMP_SPIN_COUNT, restoring_environment
from unskew.training.hardware import share_gpus
from unskew.training.workers import RemoteValue, Result, Workers, single_threaded_blas

_CONNECT_SECONDS = 15
_WORKER_WAIT_SECONDS = 120
_POLL_SECONDS = 0.5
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
        super().__init__(len(self._active_workers()))

    def map(self, work: Callable[..., Result], *columns: Sequence[Any]) -> list[Result]:
        for _ in range(_ATTEMPTS):
            addresses = self._locate(columns[0])
            tasks = self._submit(work, columns, addresses, allow_other_workers=False)
            with suppress(CancelledError):
                return self._gather(tasks, set(addresses))
        raise TrainingError(_DYING)

    def map_remote(self, work: Callable[..., Any], *columns: Sequence[Any]) -> list[RemoteValue]:
        return self._submit(work, columns, self._locate(columns[0]), allow_other_workers=True)

    def shuffle(
        self,
        cut: Callable[[Any], Sequence[Any]],
        shards: list[RemoteValue],
        join: Callable[..., Any],
        count: int,
    ) -> list[RemoteValue]:
        client = self._client
        addresses = self._locate(shards)
        cuts = self._submit(cut, [shards], addresses, allow_other_workers=True)
        shards.clear()

        # With priority, a piece is taken out as soon as it is cut, so that its shard can be freed.
        options: dict[str, Any] = {"allow_other_workers": True, "pure": False, "priority": 1}
        pieces = [
            client.map(_take_piece, [cut_shard] * count, range(count), workers=address, **options)
            for cut_shard, address in zip(cuts, addresses, strict=True)
        ]
        del cuts

        remote_join = self._broadcast(join)
        targets = self._locate(range(count))
        return [
            client.submit(
                _join_pieces, remote_join, index, *parts, workers=targets[index], **options
            )
            for index, parts in enumerate(zip(*pieces, strict=True))
        ]

    def _submit(
        self, work: Any, columns: Sequence[Sequence[Any]], addresses: list[str], **placing: bool
    ) -> list[RemoteValue]:
        remote_work = self._broadcast(work)
        return [
            self._client.submit(
                _run_task,
                remote_work,
                _as_argument(first),
                Opaque(rest),
                workers=address,
                pure=False,
                **placing,
            )
            for address, first, *rest in zip(addresses, *columns, strict=True)
        ]

    def _broadcast(self, value: Any) -> RemoteValue:
        """Make a value a task's result, so that it reaches each worker once and outlives any."""
        return self._client.submit(Opaque.open, Opaque(value), pure=False)

    def _gather(self, tasks: list[RemoteValue], addresses: set[str]) -> list[Any]:
        """Return the tasks' results. Cancel them if a worker dies, or they would wait for ever."""
        with ThreadPoolExecutor(1) as pool:
            gathering = pool.submit(self._client.gather, tasks)
            try:
                while True:
                    with suppress(TimeoutError):
                        return gathering.result(_POLL_SECONDS)
                    if gathering.done() or not addresses <= set(self._active_workers()):
                        raise CancelledError
            except KilledWorker as error:
                raise TrainingError(_DYING) from error
            finally:
                if not gathering.done():
                    self._client.cancel(tasks)

    def _locate(self, shards: Sequence[Any]) -> list[str]:
        """Return the worker that holds each shard. Local values go to the workers in turn."""
        if not isinstance(shards[0], Future):
            addresses = self._active_workers()
            return [addresses[index % len(addresses)] for index in range(len(shards))]
        while True:
            with suppress(TimeoutError), self._client.as_current():
                wait(shards, _CONNECT_SECONDS)
                _raise_first_error(shards)
                holders = self._client.who_has(shards)
                if all(holders.values()):
                    return [min(holders[shard.key]) for shard in shards]
            self._active_workers()  # raises if the cluster stays empty or paused
            time.sleep(_POLL_SECONDS)

    def _active_workers(self) -> list[str]:
        """Return the workers' addresses once none is paused, as Dask does when memory is short."""
        deadline = time.monotonic() + _WORKER_WAIT_SECONDS
        while True:
            paused = self._client.run_on_scheduler(_paused_by_address)
            if paused and not any(paused.values()):
                return sorted(paused)
            if time.monotonic() > deadline:
                if paused:
                    raise TrainingError(_FULL)
                raise TrainingError(_NO_WORKERS)
            time.sleep(_POLL_SECONDS)


def _paused_by_address(dask_scheduler: Any) -> dict[str, bool]:
    workers = dask_scheduler.workers
    return {address: worker.status.name == "paused" for address, worker in workers.items()}


def _raise_first_error(futures: Sequence[Any]) -> None:
    failed = [future for future in futures if future.status == "error"]
    if not failed:
        return
    error = failed[0].exception()
    if isinstance(error, KilledWorker):
        raise TrainingError(_DYING)
    raise error


class Opaque:
    """Wraps a value, so that Dask does not search it for tasks."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value


def _as_argument(value: Any) -> Any:
    if isinstance(value, Future):
        return value
    return Opaque(value)


def _run_task(work: Any, first: Any, rest: Opaque) -> Any:
    if isinstance(first, Opaque):
        first = first.open()
    with single_threaded_blas():
        result = work(first, *rest.open())
    # Dask would count what Arrow keeps from reading files against the worker's limit.
    pa.default_memory_pool().release_unused()
    return result


def _take_piece(pieces: Sequence[Any], index: int) -> Any:
    return pieces[index]


def _join_pieces(join: Any, index: int, *pieces: Any) -> Any:
    return join(index, *pieces)


@contextmanager
def connect(address: str | Client | None, jobs: int = 1) -> Iterator[Client]:
    """Yield a client of the scheduler at an address, or else of `jobs` new local workers."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Sending large graph")
        if isinstance(address, Client):
            yield address
            return
        scheduler: str | LocalCluster
        if address:
            scheduler = address
        else:
            scheduler = stack.enter_context(_local_cluster(jobs))
        try:
            client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ConfigError(
                f"No Dask scheduler answers at {address}. Start it, or correct the address."
            ) from error
        stack.enter_context(client)
        if not address:
            client.register_plugin(_SharedGpus())
        yield client


class _SharedGpus(WorkerPlugin):
    """Spreads local workers, which are numbered from 0, over this machine's GPUs."""

    def setup(self, worker: Worker) -> None:
        share_gpus(int(str(worker.name)))


@contextmanager
def _local_cluster(jobs: int) -> Iterator[LocalCluster]:
    """Start workers on this machine, which accept only clients with this run's TLS credentials.

    Whoever reaches a scheduler can run code on it, and every user of a host reaches loopback.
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
