"""What surrounds one run of a pipeline: its locks, Dask workers, MLflow runs and results.

All of this happens in the process that starts the run, so it holds under every runner.
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kedro.io import AbstractVersionedDataset, DataCatalog, DatasetError, MemoryDataset
from kedro.pipeline import Pipeline

from unskew.core.model import Model
from unskew.errors import ConfigError, DataError, UnskewError
from unskew.experiments.experiment import Experiment
from unskew.experiments.failure import Failure
from unskew.files import drafts_of
from unskew.ops.interrupts import uninterrupted
from unskew.ops.workspace import exclusive_lock, remove_drafts
from unskew.pipelines.catalog import save_location
from unskew.pipelines.datasets import FolderDataset
from unskew.pipelines.evaluate import Results
from unskew.pipelines.filesystems import AtomicFileSystem, local_file_system
from unskew.pipelines.resuming import invalidate_outdated, missing_outputs
from unskew.pipelines.workers import SharedWorkers
from unskew.safeguards.outputs import refuse_overwriting_inputs
from unskew.safeguards.uploads import Uploads
from unskew.training.hardware import resolve_device

if TYPE_CHECKING:
    from unskew.ops.tracking import Tracker


class PipelineRun:
    """One run of a pipeline. Call `begin` before the runner starts, and `end` however it stops.

    Attributes:
        experiments: Those that the pipeline has nodes of, by name.
        report_locations: Where each experiment's report goes, once the run has begun.
    """

    def __init__(self, pipeline: Pipeline, catalog: DataCatalog, workspace: Path) -> None:
        self._pipeline = pipeline
        self._catalog = catalog
        self._workspace = workspace
        self.experiments = {
            name: Experiment.model_validate(catalog.load(f"params:{name}"))
            for name in sorted({str(node.namespace) for node in pipeline.nodes})
        }
        self.report_locations: dict[str, str] = {}
        self._trackers: dict[str, Tracker] = {}
        self._uploads = Uploads(workspace)
        self._resources = ExitStack()

    def begin(
        self, only_missing: bool = False, tracked: bool = True, multiprocess: bool = False
    ) -> None:
        """Prepare the catalog, take the locks, and start the workers and the MLflow runs.

        Args:
            only_missing: Whether the run has `--only-missing-outputs`.
            tracked: Whether it is logged to MLflow.
            multiprocess: Whether its nodes run in other processes.
        """
        self._prepare_catalog(multiprocess)
        for name in self.experiments:
            self._lock(name)
            self._check_outputs(name)
            if f"{name}.report" in self._pipeline.all_outputs():
                self.report_locations[name] = save_location(self._catalog, f"{name}.report")

        pending = self._pipeline.all_outputs()
        if only_missing:
            invalidate_outdated(self._pipeline, self._catalog)
            pending = missing_outputs(self._pipeline, self._catalog)

        for name, experiment in self.experiments.items():
            untrained = [m for m in experiment.methods if f"{name}.{m}_models" in pending]
            if untrained and not experiment.cluster:
                resolve_device(experiment.device)  # refuses a missing GPU before any work
            if f"{name}.workers" in self._pipeline.inputs():
                workers = self._resources.enter_context(SharedWorkers(untrained))
                self._catalog[f"{name}.workers"] = MemoryDataset(workers, copy_mode="assign")
            if tracked and not experiment.sweep and (untrained or f"{name}.report" in pending):
                self._start_tracking(name)

    def track(self, name: str, models: Mapping[int, Model]) -> None:
        """Log a method's models to MLflow at once, rather than when the run ends."""
        for model in models.values():
            self._trackers[name].log_training(model, self._catalog.load(f"{name}.splits"))

    def results(self) -> dict[str, Results | str]:
        """Return the results of each experiment that reached its report. A sweep's are text."""
        outputs = self._pipeline.outputs()
        results = {}
        for name in self.experiments:
            dataset = f"{name}.results"
            if dataset in outputs and self._catalog.exists(dataset):
                results[name] = self._catalog.load(dataset)
        return results

    def failures(self, name: str) -> list[Failure]:
        """Return the failures of those of an experiment's methods that this run uses."""
        datasets = self._pipeline.datasets()
        failures = []
        for label in self.experiments[name].methods:
            if f"{name}.{label}_models" not in datasets:
                continue
            trained = self._catalog.load(f"{name}.{label}_models")
            if isinstance(trained, Failure):
                failures.append(Failure(label, trained.reason))
        return failures

    def end(self, fault: str | None = None) -> None:
        """Log whatever results exist, and free the locks. `fault` says why it stopped early."""
        with self._resources, uninterrupted():
            if not self._trackers:
                return
            results_by_name = self.results()
            for name, tracker in self._trackers.items():
                results = results_by_name.get(name)
                if isinstance(results, Results):
                    tracker.log_results(
                        results.comparison,
                        results.diagnostics,
                        results.page,
                        self._catalog.load(f"{name}.splits"),
                        results.trained.model,
                        results.trained.failures,
                    )
                reason = fault
                if not reason:
                    reason = " ".join(failure.sentence for failure in self.failures(name))
                tracker.end(reason or None)

    def _prepare_catalog(self, multiprocess: bool) -> None:
        catalog = self._catalog
        # The catalog builds a dataset when it is first asked for it.
        with local_file_system(AtomicFileSystem):
            for name in self._pipeline.datasets():
                catalog.get(name)

        if not multiprocess:
            for name in self._pipeline.all_outputs():
                if name not in catalog:  # by default, every load would copy the rows
                    catalog[name] = MemoryDataset(copy_mode="assign")

        for name in sorted(self._pipeline.inputs()):
            if name not in catalog and not name.endswith(".workers"):
                catalog[name] = MemoryDataset(self._free_input(name), copy_mode="assign")

    def _free_input(self, dataset: str) -> Any:
        """Return the value of an input that is not stored, and that no node of this run makes."""
        name, _, kind = dataset.partition(".")
        if kind == "model_path":
            return save_location(self._catalog, f"{name}.model")
        if kind == "candidates":  # `--nodes` chose a method's training alone
            return self.experiments[name]
        raise ConfigError(
            f"{dataset} is not stored, so the node that makes it must run too. "
            "Choose a whole stage with `--tags`, or the last node with `--to-nodes`."
        )

    def _check_outputs(self, name: str) -> None:
        """Refuse an experiment whose outputs would replace its source, or a file of the user's."""
        catalog = self._catalog
        raw_names = [f"{name}.raw_{key}" for key in self.experiments[name].source.paths]
        sources = [save_location(catalog, raw) for raw in raw_names if raw in catalog]
        for output in sorted(self._pipeline.all_outputs()):
            dataset = catalog.get(output)
            if output.startswith(f"{name}.") and isinstance(dataset, AbstractVersionedDataset):
                refuse_overwriting_inputs(Path(save_location(catalog, output)), sources)
                if isinstance(dataset, FolderDataset):
                    dataset.check_replaceable()

    def _lock(self, name: str) -> None:
        """Take an experiment's lock, and remove the drafts that a killed run of it left."""
        data = self._workspace / "data"
        self._resources.enter_context(
            exclusive_lock(data / ".locks" / name, f"the experiment {name}")
        )
        for stage in data.glob("0[3-8]_*"):
            remove_drafts(stage / name)
            for draft in drafts_of(stage / name):
                shutil.rmtree(draft, ignore_errors=True)

    def _start_tracking(self, name: str) -> None:
        from unskew.ops.tracking import Tracker  # MLflow is slow to import

        with uninterrupted():  # an MLflow run that has begun must be on the list to be ended
            self._trackers[name] = Tracker(self.experiments[name], self._workspace, self._uploads)


@contextmanager
def unwrap_dataset_errors() -> Iterator[None]:
    """Turn Kedro's `DatasetError` into the unskew error that caused it, or into a `DataError`."""
    try:
        yield
    except DatasetError as error:
        cause: BaseException = error
        while cause.__cause__ and isinstance(cause, DatasetError):
            cause = cause.__cause__
        if isinstance(cause, UnskewError):
            raise cause from None
        raise DataError(
            f"{str(error).strip()}\nCheck its catalog entry, and that the earlier stages have run."
        ) from error
