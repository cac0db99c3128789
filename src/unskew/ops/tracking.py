"""One MLflow run for an experiment, with a child for each method and seed."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any
from warnings import catch_warnings, filterwarnings

import mlflow
from filelock import FileLock
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param

import unskew
from unskew.config import flattened
from unskew.models.model import Model, record_of
from unskew.ops import pyfunc
from unskew.ops.contract import holds_rows, needs_of, signature_of
from unskew.ops.provenance import has_died, provenance, this_process
from unskew.ops.workspace import tracking_uri
from unskew.stats.estimate import intervals
from unskew.tasks.comparison import Comparison
from unskew.tasks.evidence import Evidence
from unskew.tasks.experiment import Experiment


class Tracker:
    def __init__(self, experiment: Experiment, workspace: Path) -> None:
        self._experiment, self._tags = experiment, provenance(workspace)
        self._children: dict[tuple[str, int], str] = {}
        self._uri = tracking_uri(workspace)
        # Two processes that create the store at once corrupt each other's migration.
        with FileLock(workspace / "mlflow.db.lock"):
            self._client = mlflow.MlflowClient(self._uri)
            self._experiment_id = self._open_experiment(workspace)
        self._fail_abandoned_runs()
        self._parent = self._start(experiment.name, {})
        self._log(self._parent, params=experiment.model_dump(mode="json", exclude={"name"}))

    def log_training(self, model: Model, splits: Mapping[int, Any]) -> None:
        record = record_of(model)
        tags = {"mlflow.parentRunId": self._parent, "method": record.method}
        run = self._start(f"{record.label} seed {record.seed}", tags, record.seconds)
        self._children[record.label, record.seed] = run
        curves = [
            Metric(f"loss/{name}", value, _now(), epoch)
            for name, curve in record.curves.items()
            for epoch, value in enumerate(curve, 1)
        ]
        curves += [
            Metric(f"trial/{name}", value, _now(), number)
            for number, trial in enumerate(record.trials, 1)
            for name, value in trial.items()
        ]
        self._log(run, {"method": record.method, "seed": record.seed, **record.settings}, curves)
        self._client.log_inputs(run, list(self._inputs(splits[record.seed], record.seed)))
        self._client.set_terminated(run)

    def log_results(
        self,
        comparison: Comparison,
        evidence: Evidence,
        report: str,
        splits: Mapping[int, Any],
        models: Callable[[str, int], Model],
    ) -> None:
        for method, by_seed in comparison.by_seed.items():
            for seed, values in by_seed.items():
                if (method, seed) not in self._children:  # an earlier run trained it
                    self.log_training(models(method, seed), splits)
                self._log(self._children[method, seed], metrics=_metrics(values))
            self._log_model(models(method, self._experiment.seeds[0]))
        means = {
            f"{name}/{method}": estimate.value
            for method, row in comparison.metrics.items()
            for name, estimate in row.items()
        }
        self._log(self._parent, metrics=_metrics(means))
        self._client.set_tag(self._parent, "verdict", comparison.verdict.outcome)
        self._client.set_tag(self._parent, "mlflow.note.content", comparison.verdict.sentence)
        self._client.log_text(self._parent, report, "report.html")
        self._client.log_dict(self._parent, intervals(comparison.metrics), "metrics.json")
        self._client.log_dict(self._parent, comparison.verdict_json(), "verdict.json")
        self._client.log_dict(self._parent, evidence.json(comparison), "evidence.json")

    def end(self, failure: str | None = None) -> None:
        if failure is None:
            self._client.set_terminated(self._parent)
            return
        self._client.set_tag(self._parent, "mlflow.note.content", failure[:4000])
        self._client.set_terminated(self._parent, "FAILED")
        for run in self._children.values():
            if self._client.get_run(run).info.status == "RUNNING":
                self._client.set_terminated(run, "FAILED")

    def _log_model(self, model: Model) -> None:
        """Attach a model to its child run, with a copy of this package and no pickle."""
        record = record_of(model)
        if holds_rows(model):
            return
        run = self._children[record.label, record.seed]
        ended = self._client.get_run(run).info.end_time
        mlflow.set_tracking_uri(self._uri)
        with tempfile.TemporaryDirectory() as scratch, mlflow.start_run(run), catch_warnings():
            # An example would put someone's row in the store.
            filterwarnings("ignore", ".*input example was not provided")
            model.save(Path(scratch, "model"))
            mlflow.pyfunc.log_model(
                name=record.label,
                loader_module=pyfunc.__name__,
                data_path=str(Path(scratch, "model")),
                code_paths=[str(Path(unskew.__file__).parent)],
                signature=signature_of(model),
                pip_requirements=[f"{name}=={version(name)}" for name in needs_of(model)],
            )
        self._client.set_terminated(run, end_time=ended)

    def _open_experiment(self, workspace: Path) -> str:
        name = self._experiment.name
        if found := self._client.get_experiment_by_name(name):
            if found.lifecycle_stage == "deleted":
                self._client.restore_experiment(found.experiment_id)
            return found.experiment_id
        served = self._uri.startswith(("http://", "https://"))
        artifacts = None if served else (workspace / "mlruns" / name).as_uri()
        kind = {"mlflow.experimentKind": "custom_model_development"}
        return self._client.create_experiment(name, artifacts, kind)

    def _fail_abandoned_runs(self) -> None:
        """A process that was killed outright had no chance to end its runs."""
        for run in self._client.search_runs([self._experiment_id], "status = 'RUNNING'"):
            if has_died(run.data.tags):
                self._client.set_terminated(run.info.run_id, "FAILED")

    def _start(self, name: str, tags: dict[str, str], seconds_ago: float = 0) -> str:
        start, tags = _now() - int(1000 * seconds_ago), self._tags | this_process() | tags
        return self._client.create_run(self._experiment_id, start, tags, name).info.run_id

    def _log(
        self, run: str, params: Mapping[str, Any] | None = None, metrics: list[Metric] | None = None
    ) -> None:
        given = flattened(params or {}).items()
        self._client.log_batch(
            run, metrics or [], [Param(k, str(v)) for k, v in given if v is not None]
        )

    def _inputs(self, split: Any, seed: int) -> Iterator[DatasetInput]:
        for part, rows in split.parts().items():
            source = json.dumps({"uri": f"data/05_model_input/{self._experiment.name}/seed-{seed}"})
            dataset = Dataset(part, rows.digest, "local", source)
            yield DatasetInput(dataset, [InputTag("mlflow.data.context", part)])


def _metrics(values: Mapping[str, float]) -> list[Metric]:
    return [Metric(name, value, _now(), 0) for name, value in values.items()]


def _now() -> int:
    return int(1000 * time.time())
