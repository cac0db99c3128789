"""Run an experiment or a benchmark as a user would, and copy its figures out of MLflow."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Run

from benchmarks.results import plan
from benchmarks.results.records import Record, Runs
from unskew.experiments.experiment import Experiment
from unskew.experiments.verdict import scored_by_seed
from unskew.io.ids import as_ids
from unskew.ops.store import Store
from unskew.stats.bootstrap import Resampled, resample
from unskew.stats.verdict import Verdict

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


def start(runs: Runs, name: str, alone: bool) -> str | None:
    """Returns the end of the run's messages if it fails."""
    module = ["kedro", "run", "--pipelines"] if runs.is_experiment(name) else ["benchmarks"]
    done = subprocess.run(
        [sys.executable, "-m", *module, name],
        cwd=runs.workspace,
        env=os.environ | ({} if alone else _ONE_THREAD),
        capture_output=True,
        text=True,
    )
    if "| Skipped" in done.stdout:
        return "A peer is not installed. Install `.[peers]`, or what the run's page names."
    return done.stderr[-600:] if done.returncode else None


def collect(runs: Runs, name: str) -> Record:
    """The figures of the latest run of that name."""
    client = Store(runs.workspace).connect()
    home = client.get_experiment_by_name(name if runs.is_experiment(name) else "benchmarks")
    (run,) = client.search_runs(
        [home.experiment_id], f"attributes.run_name = '{name}'", max_results=1
    )
    if not runs.is_experiment(name):
        hardware = {"hardware": run.data.tags["hardware"]}
        return _origin(run) | hardware | _artifact(client, run, "benchmark.json")

    metrics, verdict, evidence = (
        _artifact(client, run, f"{kind}.json") for kind in ("metrics", "verdict", "evidence")
    )
    kept = ["outcome", "cause", "drift"]
    if name in plan.FIGURE_ONE:
        kept += ["target_by_count", "prediction_by_count", "prediction_by_share"]
    experiment, by = runs.experiment(name), verdict["metric"]
    predictions = pd.read_parquet(
        runs.workspace / f"data/07_model_output/{name}/predictions.parquet"
    )
    others = [(label, "naive") for label in metrics if "naive" in metrics.keys() - {label}]
    return _origin(run) | {
        "metric": by,
        "level": verdict["level"],
        "order": verdict["order"],
        "ranking": _contrasts(experiment, predictions, "auc", others) if others else {},
        "verdict": verdict["sentence"],
        "detectable_gain": verdict["detectable_gain"],
        "metrics": metrics,
        "overlap": evidence["overlap"],
        "without_overlap": evidence["without_overlap"],
        "audits": {m: {key: a[key] for key in kept} for m, a in evidence["audits"].items()},
        "contrasts": _contrasts(experiment, predictions, by, _pairs(experiment, metrics, by)),
    }


def _artifact(client: MlflowClient, run: Run, file: str) -> Record:
    with TemporaryDirectory() as scratch:
        return json.loads(
            Path(client.download_artifacts(run.info.run_id, file, scratch)).read_text()
        )


def _contrasts(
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
    pairs = [
        *plan.CONTRASTS,
        *twins,
        ("auto", best(values.keys() - {"auto"}, key=values.__getitem__)),
    ]
    return [pair for pair in pairs if set(pair) <= set(values)]


def _origin(run: Run) -> Record:
    commit = run.data.tags.get("mlflow.source.git.commit", "")
    started = datetime.fromtimestamp(run.info.start_time / 1000, UTC)
    return {
        "name": run.info.run_name,
        "run": run.info.run_id,
        "commit": commit[:10],
        "date": started.date().isoformat(),
    }
