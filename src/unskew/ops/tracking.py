"""One MLflow run for an experiment, with a child for each method and seed."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from pathlib import Path
from typing import Any

import mlflow
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param

from unskew.config import flattened
from unskew.core.comparison import Comparison
from unskew.core.diagnostics import Diagnostics
from unskew.core.model import Model, record_of
from unskew.experiments.experiment import Experiment
from unskew.ops.contract import packaged
from unskew.ops.provenance import has_died, provenance, this_process
from unskew.ops.store import Store
from unskew.stats.estimate import intervals


def _tolerant(method: Callable[..., None]) -> Callable[..., None]:
    @wraps(method)
    def unless_failed(self: "Tracker", *arguments: Any) -> None:
        if not self._store.failed:
            with self._store.tolerantly():
                method(self, *arguments)

    return unless_failed


class Tracker:
    def __init__(self, experiment: Experiment, workspace: Path) -> None:
        self._experiment, self._tags = experiment, provenance(workspace)
        self._children: dict[tuple[str, int], str] = {}
        self._store = Store(workspace)
        self._begin(experiment)

    @_tolerant
    def _begin(self, experiment: Experiment) -> None:
        self._client = self._store.connect()
        self._experiment_id = self._store.experiment_id(self._client, experiment.name)
        self._fail_abandoned_runs()
        self._parent = self._start(experiment.name, {})
        self._log(self._parent, params=experiment.model_dump(mode="json", exclude={"name"}))

    @_tolerant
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

    @_tolerant
    def log_results(
        self,
        comparison: Comparison,
        diagnostics: Diagnostics,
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
        self._client.log_dict(self._parent, diagnostics.json(comparison), "evidence.json")

    @_tolerant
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
        record = record_of(model)
        if model._holds_rows:  # others may read the store
            return
        run = self._children[record.label, record.seed]
        ended = self._client.get_run(run).info.end_time
        mlflow.set_tracking_uri(self._store.uri)
        with mlflow.start_run(run), packaged(model) as arguments:
            mlflow.pyfunc.log_model(name=record.label, **arguments)
        self._client.set_terminated(run, end_time=ended)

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
