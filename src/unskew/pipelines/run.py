"""Around one run of a graph: its locks, its Dask workers, its MLflow runs and its results.

All of this happens in the process that starts the run, so it holds under every runner.
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fsspec.implementations.local import LocalFileSystem
from kedro.io import AbstractVersionedDataset, DataCatalog, DatasetError, MemoryDataset
from kedro.pipeline import Pipeline

from unskew.core.model import Model
from unskew.errors import ConfigError, DataError, UnskewError
from unskew.experiments.experiment import Experiment
from unskew.experiments.failure import Failure
from unskew.files import drafts_of
from unskew.ops.interrupts import uninterrupted
from unskew.ops.workspace import exclusively, remove_drafts
from unskew.pipelines.catalog import location
from unskew.pipelines.datasets import FolderDataset, WholeFiles
from unskew.pipelines.evaluate import Results
from unskew.pipelines.workers import Workers
from unskew.safeguards.outputs import check_apart
from unskew.safeguards.uploads import Uploads
from unskew.training.hardware import resolve_device

if TYPE_CHECKING:
    from unskew.ops.tracking import Tracker


class Run:
    """Call `begin` before the runner starts, and `end` however it stops."""

    def __init__(self, pipeline: Pipeline, catalog: DataCatalog, workspace: Path) -> None:
        self._pipeline, self._catalog, self._workspace = pipeline, catalog, workspace
        self.experiments = {
            name: Experiment.model_validate(catalog.load(f"params:{name}"))
            for name in sorted({str(node.namespace) for node in pipeline.nodes})
        }
        self._trackers: dict[str, Tracker] = {}
        self._uploads = Uploads(workspace)
        self._held = ExitStack()

    def begin(self, resuming: bool = False, tracked: bool = True, shared: bool = False) -> None:
        """`resuming` is --only-missing-outputs. With `shared`, nodes run in other processes."""
        catalog = self._catalog
        for name in self._pipeline.datasets():
            if type(getattr(catalog.get(name), "_fs", None)) is LocalFileSystem:
                vars(catalog[name])["_fs"] = WholeFiles()
        for name in () if shared else self._pipeline.all_outputs():
            if name not in catalog:  # by default, every load would copy the rows
                catalog[name] = MemoryDataset(copy_mode="assign")
        for name in sorted(self._pipeline.inputs()):
            if name not in catalog and not name.endswith(".workers"):
                catalog[name] = MemoryDataset(self._supplied(name), copy_mode="assign")
        for name in self.experiments:
            self._claim(name)
            self._check_outputs(name)
        due = self._missing() if resuming else self._pipeline.all_outputs()
        for name, experiment in self.experiments.items():
            untrained = [m for m in experiment.methods if f"{name}.{m}_models" in due]
            if untrained and not experiment.cluster:
                resolve_device(experiment.device)
            if f"{name}.workers" in self._pipeline.inputs():
                workers = self._held.enter_context(Workers(untrained))
                catalog[f"{name}.workers"] = MemoryDataset(workers, copy_mode="assign")
            if tracked and not experiment.sweep and (untrained or f"{name}.report" in due):
                from unskew.ops.tracking import Tracker  # MLflow is slow to import

                with uninterrupted():  # a run that has begun must be on the list to be ended
                    self._trackers[name] = Tracker(experiment, self._workspace, self._uploads)

    def track(self, name: str, models: Mapping[int, Model]) -> None:
        """Show a method's models in MLflow at once, rather than when the run ends."""
        for model in models.values():
            self._trackers[name].log_training(model, self._catalog.load(f"{name}.splits"))

    def results(self) -> dict[str, Results | str]:
        """Of each experiment that got as far as its report. A sweep's are text."""
        datasets = {name: f"{name}.results" for name in self.experiments}
        made = self._pipeline.outputs()
        return {
            name: self._catalog.load(dataset)
            for name, dataset in datasets.items()
            if dataset in made and self._catalog.exists(dataset)
        }

    def failures(self, name: str) -> list[Failure]:
        used = self._pipeline.datasets()
        labels = [m for m in self.experiments[name].methods if f"{name}.{m}_models" in used]
        found = {label: self._catalog.load(f"{name}.{label}_models") for label in labels}
        return [Failure(m, f.reason) for m, f in found.items() if isinstance(f, Failure)]

    def end(self, fault: str | None = None) -> None:
        """Track the results that there are. A `fault` is why the run stopped early."""
        with self._held, uninterrupted():
            results = self.results() if self._trackers else {}
            for name, tracker in self._trackers.items():
                if isinstance(found := results.get(name), Results):
                    findings = found.comparison, found.diagnostics, found.page
                    splits = self._catalog.load(f"{name}.splits")
                    finished = found.finished
                    tracker.log_results(*findings, splits, finished.model, finished.failures)
                tracker.end(fault or " ".join(f.sentence for f in self.failures(name)) or None)

    def _supplied(self, dataset: str) -> Any:
        """An input that is not stored, and that no node of this run makes."""
        name, _, kind = dataset.partition(".")
        if kind == "model_path":
            return location(self._catalog[f"{name}.model"])
        if kind == "candidates":  # `--nodes` chose a method's training alone
            return self.experiments[name]
        raise ConfigError(
            f"{dataset} is not stored, so the node that makes it must run too. "
            "Choose a whole stage with `--tags`, or the last node with `--to-nodes`."
        )

    def _missing(self) -> set[str]:
        """Kedro would keep a report from before a method was trained, so that counts as missing."""
        catalog, pipeline = self._catalog, self._pipeline
        stored = {name for name in pipeline.all_outputs() if _is_stored(catalog.get(name))}
        untrained = {n for n in stored if n.endswith("_models") and not catalog.exists(n)}
        if consumed := untrained & pipeline.all_inputs():
            for name in stored & pipeline.from_inputs(*consumed).all_outputs():
                vars(catalog[name])["_exists"] = _never
        return {name for name in stored if not catalog.exists(name)}

    def _check_outputs(self, name: str) -> None:
        """Before any work: no output of the experiment may replace its source, or a user's file."""
        raw = (
            self._catalog.get(f"{name}.raw_{key}") for key in self.experiments[name].source.paths
        )
        sources = [location(dataset) for dataset in raw if dataset is not None]
        for output in sorted(self._pipeline.all_outputs()):
            dataset = self._catalog.get(output)
            if output.startswith(f"{name}.") and isinstance(dataset, AbstractVersionedDataset):
                check_apart(Path(location(dataset)), sources)
                if isinstance(dataset, FolderDataset):
                    dataset.check_replaceable()

    def _claim(self, name: str) -> None:
        data = self._workspace / "data"
        self._held.enter_context(exclusively(data / ".locks" / name, f"the experiment {name}"))
        for stage in data.glob("0[3-8]_*"):
            remove_drafts(stage / name)
            for draft in drafts_of(stage / name):
                shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def unwrapped() -> Iterator[None]:
    """Kedro wraps whatever a dataset raises. This raises our own error, or makes one of it."""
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


def _is_stored(dataset: Any) -> bool:
    return dataset is not None and not dataset._EPHEMERAL


def _never() -> bool:
    return False
