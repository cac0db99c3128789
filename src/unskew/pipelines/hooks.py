"""Around a run: lock and track its experiments, and print their results last."""

import atexit
import logging
import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from unskew.errors import ConfigError
from unskew.ops.interrupts import uninterrupted
from unskew.ops.workspace import exclusively, remove_drafts
from unskew.pipelines.dvc_stages import unseen_by_dvc
from unskew.report.text import summary, sweep_summary
from unskew.training.hardware import resolve_device

if TYPE_CHECKING:
    from unskew.ops.tracking import Tracker

log = logging.getLogger(__name__)

_TRACKED_NODES = "train_debias", "report"


class ExperimentHooks:
    def __init__(self) -> None:
        self._trackers: dict[str, Tracker] = {}
        self._splits: dict[str, Mapping[int, Any]] = {}
        self._summaries: dict[str, str] = {}
        self._locks = ExitStack()
        # Kedro calls no hook on Ctrl-C or SystemExit.
        atexit.register(self._end, "Interrupted.")

    @hook_impl
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: DataCatalog
    ) -> None:
        self._end("Interrupted.")
        if "ParallelRunner" in run_params["runner"]:
            raise ConfigError(
                "Leave out ParallelRunner. To train in several processes, set `jobs`."
            )
        nodes = {node.name.partition(".")[::2] for node in pipeline.nodes}
        workspace = Path(run_params["project_path"])
        for name in sorted({name for name, _ in nodes}):
            self._claim(workspace, name)
            if unseen := unseen_by_dvc(workspace, catalog.load(f"params:{name}")):
                if "DVC_STAGE" in os.environ:
                    raise ConfigError(unseen)
                log.warning(unseen)
        tracked = sorted({name for name, node in nodes if node in _TRACKED_NODES})
        experiments = [catalog.load(f"params:{name}") for name in tracked]
        for experiment in experiments:
            if (experiment.name, "train_debias") in nodes and not experiment.cluster:
                resolve_device(experiment.device)
        for experiment in experiments:
            from unskew.ops.tracking import Tracker  # MLflow is slow to import

            with uninterrupted():  # a run that has begun must be on the list to be ended
                self._trackers[experiment.name] = Tracker(experiment, workspace)

    @hook_impl
    def after_dataset_loaded(self, dataset_name: str, data: Any) -> None:
        name, _, kind = dataset_name.partition(".")
        if kind == "splits":
            self._splits[name] = data

    @hook_impl
    def after_dataset_saved(self, dataset_name: str, data: Any) -> None:
        name, _, kind = dataset_name.partition(".")
        if kind == "models":
            self._trackers[name].log_training(data, self._splits[name])

    @hook_impl
    def after_node_run(
        self, node: Node, catalog: DataCatalog, inputs: dict[str, Any], outputs: dict[str, Any]
    ) -> None:
        name, _, stage = node.name.partition(".")
        if stage == "report":
            experiment, comparison, diagnostics, splits, models = (inputs[k] for k in node.inputs)
            page = outputs[f"{name}.report"]
            self._trackers[name].log_results(comparison, diagnostics, page, splits, models)
            results = summary(experiment, comparison, diagnostics)
        elif stage == "summarise":
            experiment, *points = (inputs[key] for key in node.inputs)
            results = sweep_summary(experiment, points)
            self._summaries |= dict.fromkeys(experiment.sweep.points(name), "")
        else:
            return
        report = os.path.relpath(catalog[f"{name}.report"]._describe()["filepath"])
        # A sweep's summary stands for its experiments', whichever node ends first.
        self._summaries.setdefault(name, f"\n{name}\n{results}\nReport: {report}\n")

    @hook_impl
    def after_pipeline_run(self) -> None:
        sys.stdout.writelines(self._summaries.values())
        self._end()

    @hook_impl
    def on_pipeline_error(self, error: Exception) -> None:
        self._end(f"Failed: {error}")

    def _claim(self, workspace: Path, name: str) -> None:
        data = workspace / "data"
        self._locks.enter_context(exclusively(data / ".locks" / name, f"the experiment {name}"))
        for stage in data.glob("0[3-8]_*"):
            remove_drafts(stage / name)
            for draft in stage.glob(f".staging-{name}.*"):
                shutil.rmtree(draft, ignore_errors=True)

    def _end(self, failure: str | None = None) -> None:
        self._summaries.clear()
        self._splits.clear()
        while self._trackers:
            self._trackers.popitem()[1].end(failure)
        self._locks.close()
