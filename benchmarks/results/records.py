"""The figures of past runs, one file each.

They are committed, so the pages can be checked and mended without hours of training.
"""

import json
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any

from unskew.experiments.experiment import Experiment
from unskew.files import write_text
from unskew.pipelines.experiments import loader_of

Record = dict[str, Any]
"""Every record has a `name`, a `commit` and an ISO `date`. An experiment's has its `metrics`,
`contrasts` and `audits`. A benchmark's has `columns` and `rows`."""

FOLDER = Path("benchmarks/results/records")


class Runs:
    """A name is that of a benchmark, an experiment, or one value of an experiment's sweep."""

    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace
        self._settings = loader_of(workspace)["parameters"]
        self.records: dict[str, Record] = {
            file.stem: json.loads(file.read_text("utf-8"))
            for file in sorted((workspace / FOLDER).glob("*.json"))
        }

    def is_experiment(self, name: str) -> bool:
        return name in self._settings

    def experiment(self, name: str) -> Experiment:
        return Experiment(**self._settings[name])

    def points(self, name: str) -> dict[str, Any]:
        """The names of a run's records, each with its value if the run is a sweep."""
        sweep = self.is_experiment(name) and self.experiment(name).sweep
        return sweep.points(name) if sweep else {name: None}

    def recorded(self, *names: str) -> list[Record]:
        return [self.records[p] for name in names for p in self.points(name) if p in self.records]

    def due(self, names: Iterable[str], before: date = date.min) -> list[str]:
        """Return those points of these runs that have no record, or one from `before` that day."""
        return [
            point
            for name in names
            for point in self.points(name)
            if point not in self.records or self.records[point]["date"] < before.isoformat()
        ]

    def add(self, record: Record) -> None:
        """Store the figures of a run, in place of any earlier ones."""
        record = _rounded(record)
        text = json.dumps(record, ensure_ascii=False)
        write_text(self.workspace / FOLDER / f"{record['name']}.json", text + "\n")
        self.records[record["name"]] = record


def _rounded(value: Any) -> Any:
    """Six digits, and each estimate as its value and interval."""
    if isinstance(value, dict):
        if {"value", "low", "high"} <= value.keys():
            return _rounded([value["value"], value["low"], value["high"]])
        return {key: _rounded(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_rounded(inner) for inner in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value
