"""An experiment's fits on Dask: one task for each method and seed, with its search."""

import os
import warnings
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
import torch
from distributed import Client, KilledWorker, LocalCluster, as_completed, get_worker

from unskew.config import Config
from unskew.core.model import Model, Stored, stored_whole
from unskew.errors import ConfigError
from unskew.experiments.experiment import Experiment
from unskew.experiments.failure import Failure
from unskew.kinds.stored import model_of
from unskew.progress import Progress, silent

_SECONDS_TO_CONNECT = 15
_KILLED = "It killed every worker that tried it. Give the workers more memory, or lower jobs."


def train(
    experiment: Experiment,
    splits: Mapping[int, Any],
    profiles: Mapping[int, Config],
    progress: Progress,
    journal: Path,
) -> Generator[Model | Failure, None, None]:
    """As `Experiment.train`, but in the order in which the fits end."""
    threads = None if experiment.cluster else max(1, torch.get_num_threads() // experiment.jobs)
    shared_journal = None if experiment.cluster else journal  # another host may not see the file
    with _client(experiment) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # As a task's result, a split reaches each worker once and outlives any of them.
        # Scattered data would be lost with the worker that held it.
        data = {
            seed: client.submit(_Held.open, _Held(splits[seed].training), pure=False)
            for seed in experiment.seeds
        }
        labels = {
            client.submit(
                _fit,
                _Held((experiment, label, seed, profiles[seed], shared_journal, threads)),
                data[seed],
                key=f"{experiment.name}-{label}-{seed}-{client.id}",
            ): label
            for label in experiment.methods
            for seed in experiment.seeds
        }
        for done, future in enumerate(as_completed(labels, loop=client.loop), 1):
            try:
                yield model_of(*future.result())
            except KilledWorker:
                yield Failure(labels[future], _KILLED)
            except Exception as error:
                yield Failure.of(labels[future], error)
            future.release()
            progress("fits on the cluster", done, len(labels))


class _Held:
    """Keeps Dask from looking inside a value for tasks."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value


def _fit(request: _Held, training: Any) -> Stored:
    experiment, label, seed, profile, journal, threads = request.open()
    if threads:  # on our own workers, which are numbered from 0
        torch.set_num_threads(threads)
        if torch.cuda.is_available():
            torch.cuda.set_device(int(str(get_worker().name)) % torch.cuda.device_count())
    return stored_whole(experiment.fit(label, seed, training, profile, silent, journal))


@contextmanager
def _client(experiment: Experiment) -> Iterator[Client]:
    with ExitStack() as stack:
        address: Any = experiment.cluster
        if address is None:
            threads = str(os.cpu_count())  # each task then takes its share of them
            spawning = {"distributed.nanny.pre-spawn-environ.OMP_NUM_THREADS": threads}
            stack.enter_context(dask.config.set(spawning))
            local = LocalCluster(
                n_workers=experiment.jobs,
                threads_per_worker=1,
                memory_limit=None,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=50,
            )
            address = stack.enter_context(local)
        try:
            client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ConfigError(
                f"No Dask scheduler answers at {address}. Start it, or correct the address."
            ) from error
        yield stack.enter_context(client)
