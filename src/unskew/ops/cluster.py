"""An experiment's fits on Dask: one task for each method and seed, with its search."""

from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

import torch
from distributed import KilledWorker, as_completed

from unskew.cluster import Opaque, connect
from unskew.config import Config
from unskew.core.model import Model, Stored, serialise
from unskew.experiments.experiment import Experiment
from unskew.experiments.failure import Failure
from unskew.kinds.stored import model_of
from unskew.progress import Progress, silent

_KILLED = "It killed every worker that tried it. Give the workers more memory, or lower jobs."


def train(
    experiment: Experiment,
    splits: Mapping[int, Any],
    profiles: Mapping[int, Config],
    progress: Progress,
    journal: Path,
) -> Generator[Model | Failure, None, None]:
    """Yield what `Experiment.train` would, but in the order in which the fits end."""
    threads = None
    shared_journal = None  # another host may not see the file
    if not experiment.cluster:
        threads = max(1, torch.get_num_threads() // experiment.jobs)
        shared_journal = journal

    with connect(experiment.cluster, experiment.jobs) as client:
        # As a task's result, a split reaches each worker once and outlives any of them.
        # Scattered data would be lost with the worker that held it.
        data = {
            seed: client.submit(Opaque.open, Opaque(splits[seed].training), pure=False)
            for seed in experiment.seeds
        }
        labels = {
            client.submit(
                _fit,
                Opaque((experiment, label, seed, profiles[seed], shared_journal, threads)),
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


def _fit(request: Opaque, training: Any) -> Stored:
    experiment, label, seed, profile, journal, threads = request.open()
    if threads:  # only on local workers
        torch.set_num_threads(threads)
    return serialise(experiment.fit(label, seed, training, profile, silent, journal))
