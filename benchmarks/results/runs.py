"""Start the runs that are missing, and copy their figures out of MLflow.

The copies are committed, so the page can be checked and mended without hours of training.
"""

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import asdict
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from mlflow.entities import Run

from benchmarks.results.plan import CONTRASTS, EXPERIMENTS, FIGURE_ONE
from unskew.config import flattened
from unskew.experiments.experiment import Experiment
from unskew.experiments.judging import scored_by_seed
from unskew.files import write_text
from unskew.io.ids import as_ids
from unskew.ops.store import Store
from unskew.pipelines.experiments import LAYERS, ExperimentLoader
from unskew.stats.bootstrap import Resampled, resample
from unskew.stats.verdict import Verdict

Record = dict[str, Any]

RECORDS = Path("benchmarks/results/runs.jsonl")
_NO_EFFECT = {"name", "jobs", "cluster", "device", "retrain"}
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


class Runs:
    """Names are those of the plan. A sweep has a record for each of its values."""

    def __init__(self, workspace: Path) -> None:
        self.workspace, self._store = workspace, Store(workspace)
        self._settings = ExperimentLoader(str(workspace / "conf"), **LAYERS)["parameters"]
        file = workspace / RECORDS
        lines = file.read_text().splitlines() if file.exists() else []
        self.records: dict[str, Record] = {r["name"]: r for r in map(json.loads, lines)}

    def experiment(self, name: str) -> Experiment:
        return Experiment(**self._settings[name])

    def points(self, name: str) -> dict[str, Any]:
        sweep = self.experiment(name).sweep
        return sweep.points(name) if sweep else {name: None}

    def is_current(self, name: str) -> bool:
        if name not in EXPERIMENTS:
            return name in self.records
        return all(
            self.records.get(point, {}).get("settings") == _digest(self.experiment(point))
            for point in self.points(name)
        )

    def start(self, name: str, alone: bool) -> str | None:
        """Returns the end of the run's messages if it fails."""
        module = ["kedro", "run", "--pipelines"] if name in EXPERIMENTS else ["benchmarks"]
        done = subprocess.run(
            [sys.executable, "-m", *module, name],
            cwd=self.workspace,
            env=os.environ | ({} if alone else _ONE_THREAD),
            capture_output=True,
            text=True,
        )
        return done.stderr[-600:] if done.returncode else None

    def collect(self, name: str) -> bool:
        """Whether MLflow has a finished run with today's settings, which is then recorded."""
        points = self.points(name) if name in EXPERIMENTS else [name]
        found = [
            self._of_experiment(p) if name in EXPERIMENTS else self._of_bench(p) for p in points
        ]
        if not all(found):
            return False
        self.records |= {record["name"]: _rounded(record) for record in found}
        lines = (json.dumps(self.records[key], ensure_ascii=False) for key in sorted(self.records))
        write_text(self.workspace / RECORDS, "\n".join(lines) + "\n")
        return True

    def _of_bench(self, name: str) -> Record | None:
        run = self._latest("benchmarks", name)
        if run is None:
            return None
        hardware = {"hardware": run.data.tags["hardware"]}
        return _origin(run) | hardware | self._artifact(run, "benchmark.json")

    def _of_experiment(self, name: str) -> Record | None:
        experiment, run = self.experiment(name), self._latest(name, name)
        if run is None or "verdict" not in run.data.tags or not _ran(experiment, run):
            return None
        metrics, verdict, evidence = (
            self._artifact(run, f"{kind}.json") for kind in ("metrics", "verdict", "evidence")
        )
        kept = ["outcome", "cause", "drift"]
        if name in FIGURE_ONE:
            kept += ["target_by_count", "prediction_by_count", "prediction_by_share"]
        predictions = self.workspace / "data/07_model_output" / name / "predictions.parquet"
        pairs = _pairs(experiment, metrics, verdict["metric"])
        return _origin(run) | {
            "settings": _digest(experiment),
            "metric": verdict["metric"],
            "verdict": verdict["sentence"],
            "detectable_gain": verdict["detectable_gain"],
            "metrics": metrics,
            "overlap": evidence["overlap"],
            "without_overlap": evidence["without_overlap"],
            "audits": {m: {key: a[key] for key in kept} for m, a in evidence["audits"].items()},
            "contrasts": contrasts(
                experiment, pd.read_parquet(predictions), verdict["metric"], pairs
            ),
        }

    def _latest(self, experiment: str, name: str) -> Run | None:
        client = self._store.connect()
        home = client.get_experiment_by_name(experiment)
        named = f"attributes.run_name = '{name}'"
        runs = client.search_runs([home.experiment_id], named, max_results=1) if home else []
        return runs[0] if runs and runs[0].info.status == "FINISHED" else None

    def _artifact(self, run: Run, file: str) -> Record:
        with TemporaryDirectory() as scratch:
            path = self._store.connect().download_artifacts(run.info.run_id, file, scratch)
            return json.loads(Path(path).read_text())


def contrasts(
    experiment: Experiment, predictions: pd.DataFrame, by: str, pairs: Iterable[tuple[str, str]]
) -> dict[str, dict[str, Record]]:
    """Paired gains on the test rows, by method and then by the one that it is set against."""
    units, metric = as_ids(predictions["unit"]), experiment.metrics[by]
    rows = predictions.assign(unit=units.codes.astype(np.int64)).query("part == 'test'")
    draws, found = resample(len(units.categories)), {}

    @cache
    def figure(label: str) -> Resampled:
        splits = scored_by_seed(rows, label, len(draws)).values()
        return Resampled.mean([metric.measure(split, draws) for split in splits])

    for pair in pairs:
        verdict = Verdict.between(*pair, metric, {label: figure(label) for label in pair})
        gain = figure(pair[0]).gain_over(figure(pair[1]), metric.higher_is_better).estimate()
        found.setdefault(pair[0], {})[pair[1]] = {"outcome": verdict.outcome, "gain": asdict(gain)}
    return found


def _pairs(experiment: Experiment, metrics: Record, by: str) -> list[tuple[str, str]]:
    """`auto` is set against whichever other method did best on the test rows: its hardest test."""
    values = {label: row[by]["value"] for label, row in metrics.items() if by in row}
    best = max if experiment.metrics[by].higher_is_better else min
    twins = [(label, label.removesuffix("-sn")) for label in values if label.endswith("-sn")]
    pairs = [*CONTRASTS, *twins, ("auto", best(values.keys() - {"auto"}, key=values.__getitem__))]
    return [pair for pair in pairs if set(pair) <= set(values)]


def _origin(run: Run) -> Record:
    commit = run.data.tags.get("mlflow.source.git.commit", "")
    return {"name": run.info.run_name, "run": run.info.run_id, "commit": commit[:10]}


def _ran(experiment: Experiment, run: Run) -> bool:
    asked = flattened(experiment.model_dump(mode="json", exclude=_NO_EFFECT))
    logged = {k: v for k, v in run.data.params.items() if k.partition(".")[0] not in _NO_EFFECT}
    return logged == {key: str(value) for key, value in asked.items() if value is not None}


def _digest(experiment: Experiment) -> str:
    settings = experiment.model_dump_json(exclude=_NO_EFFECT, exclude_defaults=True)
    return hashlib.sha256(settings.encode()).hexdigest()[:12]


def _rounded(value: Any) -> Any:
    """Six digits, and each estimate as its value and interval."""
    if isinstance(value, dict):
        if {"value", "low", "high"} <= value.keys():
            return _rounded([value["value"], value["low"], value["high"]])
        return {key: _rounded(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_rounded(inner) for inner in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value
