"""One MLflow run for an experiment, with a child for each method and seed."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

from mlflow.entities import (
    Dataset,
    DatasetInput,
    InputTag,
    LoggedModelOutput,
    LoggedModelStatus,
    Metric,
    Param,
)

from unskew.config import flattened
from unskew.core.comparison import Comparison
from unskew.core.diagnostics import Diagnostics
from unskew.core.model import Model, Record, record_of
from unskew.experiments.experiment import Experiment
from unskew.experiments.failure import Failure
from unskew.ops import mlflow_model
from unskew.ops.provenance import process_tags, provenance
from unskew.ops.store import Store
from unskew.report.text import as_csv, as_latex
from unskew.safeguards.uploads import Uploads, without_credentials
from unskew.stats.estimate import intervals


def _tolerant(method: Callable[..., None]) -> Callable[..., None]:
    """Make a tracker's method swallow the store's errors, and do nothing after the first."""

    @wraps(method)
    def unless_failed(self: "Tracker", *arguments: Any) -> None:
        if not self._store.failed:
            with self._store.tolerate_errors():
                method(self, *arguments)

    return unless_failed


class Tracker:
    """Logs one run of an experiment. Creating it starts the parent run, and `end` ends it."""

    def __init__(
        self, experiment: Experiment, workspace: Path, uploads: Uploads | None = None
    ) -> None:
        self._experiment = experiment
        self._tags = provenance(workspace)
        self._children: dict[tuple[str, int], str] = {}
        self._store = Store(workspace, uploads=uploads)
        self._parent = ""
        self._begin(experiment)

    @_tolerant
    def _begin(self, experiment: Experiment) -> None:
        self._client = self._store.connect()
        self._experiment_id = self._store.experiment_id(self._client, experiment.name)
        self._store.end_abandoned_runs(self._client, self._experiment_id)
        self._parent = self._start(experiment.name, {})
        self._log(self._parent, params=experiment.model_dump(mode="json", exclude={"name"}))

    @_tolerant
    def log_training(self, model: Model, splits: Mapping[int, Any]) -> None:
        """Log a model's settings, curves, trials and inputs as a child run."""
        record = record_of(model)
        tags = {"mlflow.parentRunId": self._parent, "method": record.method}
        run = self._start(f"{record.label} seed {record.seed}", tags, record.seconds)
        self._children[record.label, record.seed] = run
        params = {"method": record.method, "seed": record.seed, **record.settings}
        self._log(run, params, [*_curves(record), *_trials(record)])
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
        failures: Sequence[Failure] = (),
    ) -> None:
        """Log the metrics, the verdict, the reports, and each method's first model."""
        seed = self._experiment.seeds[0]
        verdict = comparison.verdict
        for method, by_seed in comparison.by_seed.items():
            for child_seed, values in by_seed.items():
                if (method, child_seed) not in self._children:  # an earlier run trained it
                    self.log_training(models(method, child_seed), splits)
                self._log(self._children[method, child_seed], metrics=_metrics(values))
            if audit := diagnostics.audits.get(method):
                drift = {"drift": audit.drift.value}
                self._log(self._children[method, seed], metrics=_metrics(drift))

        # Methods are compared by their own runs, whose metrics share names and so share charts.
        gain = {}
        if verdict.gain:
            gain["gain"] = verdict.gain.value
        self._log(self._parent, metrics=_metrics(gain | diagnostics.figures))
        self._client.set_tag(self._parent, "verdict", verdict.outcome)
        self._client.set_tag(self._parent, "mlflow.note.content", verdict.sentence)

        # Files come last: they may go to another store, which can fail alone.
        self._log_text("metrics.csv", as_csv(comparison.metrics))
        self._log_text("metrics.tex", as_latex(self._experiment, comparison.metrics))
        self._log_json("metrics.json", intervals(comparison.metrics))
        self._log_json("verdict.json", comparison.verdict_json())
        # These two quote each failure's message, which may quote a row.
        if not failures or self._artifacts_may_hold_rows():
            self._log_text("report.html", report)
            self._log_json("evidence.json", diagnostics.json(comparison))
        for method in comparison.by_seed:
            self._log_model(models(method, seed))

    def end(self, failure: str | None = None) -> None:
        """End the runs, even after an error of the store, which may have hit only artifacts."""
        if not self._parent:
            return
        with self._store.tolerate_errors():
            status = "FINISHED"
            if failure:
                status = "FAILED"
                self._client.set_tag(self._parent, "mlflow.note.content", self._note(failure))
            self._client.set_terminated(self._parent, status)
            if not (failure or self._store.failed):
                return
            for run in self._children.values():
                if self._client.get_run(run).info.status == "RUNNING":
                    self._client.set_terminated(run, "FAILED")

    def _note(self, failure: str) -> str:
        if self._store.tags_may_hold_rows():
            return without_credentials(failure)[:4000]
        return "It failed or was interrupted. The reason is in the run's own output."

    def _artifacts_may_hold_rows(self) -> bool:
        return self._store.artifacts_may_hold_rows(self._client, self._experiment_id)

    def _log_text(self, name: str, text: str) -> None:
        self._client.log_text(self._parent, without_credentials(text), name)

    def _log_json(self, name: str, document: Mapping[str, Any]) -> None:
        self._log_text(name, json.dumps(document, indent=2, default=str))

    def _log_model(self, model: Model) -> None:
        """Log a model without MLflow's `log_model`, which would change the caller's active run."""
        record = record_of(model)
        client = self._client
        if model._holds_rows and not self._artifacts_may_hold_rows():
            return

        run = self._children[record.label, record.seed]
        status = LoggedModelStatus.FAILED
        params = client.get_run(run).data.params
        logged = client.create_logged_model(self._experiment_id, record.label, run, params=params)
        try:
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch, "model")
                mlflow_model.save(model, folder, run_id=run, model_id=logged.model_id)
                client.log_model_artifacts(logged.model_id, str(folder))
            client.log_outputs(run, [LoggedModelOutput(logged.model_id, 0)])
            status = LoggedModelStatus.READY
        finally:
            client.finalize_logged_model(logged.model_id, status)

    def _start(self, name: str, tags: dict[str, str], seconds_ago: float = 0) -> str:
        start = _now() - int(1000 * seconds_ago)
        tags = self._tags | process_tags() | tags
        return self._client.create_run(self._experiment_id, start, tags, name).info.run_id

    def _log(
        self, run: str, params: Mapping[str, Any] | None = None, metrics: list[Metric] | None = None
    ) -> None:
        values = flattened(params or {}).items()
        shown = [Param(k, without_credentials(str(v))) for k, v in values if v is not None]
        self._client.log_batch(run, metrics or [], shown)

    def _inputs(self, split: Any, seed: int) -> Iterator[DatasetInput]:
        for part, rows in split.parts().items():
            source = json.dumps({"uri": f"data/05_model_input/{self._experiment.name}/seed-{seed}"})
            dataset = Dataset(part, rows.digest, "local", source)
            yield DatasetInput(dataset, [InputTag("mlflow.data.context", part)])


def _curves(record: Record) -> Iterator[Metric]:
    """Yield the curves as metrics, under `loss/` unless they have a group, like `sampler/`."""
    for name, curve in record.curves.items():
        chosen = None
        if record.kept and record.kept <= len(curve):
            chosen = curve[record.kept - 1]
        if "/" not in name:
            name = f"loss/{name}"
        yield from _steps(name, curve, chosen)


def _trials(record: Record) -> Iterator[Metric]:
    settings = flattened(record.settings)

    def differences(trial: dict[str, float]) -> int:
        return sum(settings.get(name) != value for name, value in trial.items())

    # A search may keep a trial whose loss is only level with the lowest.
    chosen = min(record.trials, key=lambda trial: (differences(trial), trial["loss"]), default={})
    for name, value in chosen.items():
        tried = [trial[name] for trial in record.trials if name in trial]
        yield from _steps(f"trial/{name}", tried, value)


def _steps(name: str, values: list[float], chosen: float | None) -> Iterator[Metric]:
    """Return a metric's steps. MLflow's summaries show the last, so `chosen` is repeated there."""
    if chosen is not None and chosen != values[-1]:
        values = [*values, chosen]
    return (Metric(name, value, _now(), step) for step, value in enumerate(values, 1))


def _metrics(values: Mapping[str, float]) -> list[Metric]:
    return [Metric(name, value, _now(), 0) for name, value in values.items()]


def _now() -> int:
    return int(1000 * time.time())
