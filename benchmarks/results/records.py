"""The figures of past runs, one file each, and which of them today's code would not give again.

They are committed, so the pages can be checked and mended without hours of training.
"""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks.results import fingerprints, grounds
from unskew.experiments.experiment import Experiment
from unskew.files import write_text
from unskew.pipelines.experiments import loader_of

Record = dict[str, Any]
"""Its `fingerprints` give, for each thing that it rests on, a name for `fingerprints.of` and the
fingerprint at the time of the run. Its `stale` lists those things that have changed since."""

FOLDER = Path("benchmarks/results/records")
STALE = Path("benchmarks/results/stale.json")
"""What the last check found, by run id, so that a repeated run starts clean."""
_NO_EFFECT = {"name", "jobs", "cluster", "device", "retrain"}


class Runs:
    """A name is that of a benchmark, an experiment, or one value of an experiment's sweep."""

    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace
        self._settings = loader_of(workspace)["parameters"]
        files = sorted((workspace / FOLDER).glob("*.json"))
        self.records: dict[str, Record] = {file.stem: _read(file) for file in files}
        self._mark(_read(workspace / STALE) if (workspace / STALE).exists() else {})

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

    def is_current(self, name: str) -> bool:
        return all(p in self.records and not self.records[p]["stale"] for p in self.points(name))

    def add(self, record: Record) -> None:
        """Keep the figures of a run that today's code has just made."""
        name = record["name"]
        named = self._grounds(name)
        taken = self._fingerprints(named.values())
        record = _rounded(record) | {"fingerprints": {k: [v, taken[v]] for k, v in named.items()}}
        if self.is_experiment(name):
            record["settings"] = _digest(self._settings[name])
        (self.workspace / FOLDER).mkdir(parents=True, exist_ok=True)
        text = json.dumps(record, ensure_ascii=False)
        write_text(self.workspace / FOLDER / f"{name}.json", text + "\n")
        self.records[name] = record | {"stale": []}

    def check(self) -> None:
        """Set every record's fingerprints against those of today's code."""
        kept = {record["run"]: record["fingerprints"] for record in self.records.values()}
        now = self._fingerprints(n for of in kept.values() for n, then in of.values() if then)
        stale = {
            run: [key for key, (n, then) in of.items() if not fingerprints.same(then, now.get(n))]
            for run, of in kept.items()
        }
        lines = (f'"{run}": {json.dumps(keys)}' for run, keys in stale.items() if keys)
        write_text(self.workspace / STALE, "{\n" + ",\n".join(lines) + "\n}\n")
        self._mark(stale)

    def _mark(self, stale: dict[str, list[str]]) -> None:
        for name, record in self.records.items():
            record["stale"] = stale.get(record["run"], [])
            if self.is_experiment(name) and record["settings"] != _digest(self._settings[name]):
                record["stale"] = ["settings"]

    def _grounds(self, name: str) -> dict[str, str]:
        if self.is_experiment(name):
            return grounds.of_experiment(self.experiment(name))
        return grounds.of_benchmark(name)

    def _fingerprints(self, names: Iterable[str]) -> dict[str, fingerprints.Fingerprint]:
        return fingerprints.take(names, self.workspace / "data/fingerprints")


def is_stale(record: Record, *parts: str) -> bool:
    """Whether the figures that rest on these are, or without them, any of the record's."""
    changed = set(record["stale"])
    return bool(changed & {"settings", *parts} if parts else changed)


def _read(file: Path) -> Any:
    return json.loads(file.read_text("utf-8"))


def _digest(settings: dict[str, Any]) -> str:
    """Of what the experiment's file says. A default that changes shows in the fingerprints."""
    given = {key: value for key, value in settings.items() if key not in _NO_EFFECT}
    return hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()[:12]


def _rounded(value: Any) -> Any:
    """Six digits, and each estimate as its value and interval."""
    if isinstance(value, dict):
        if {"value", "low", "high"} <= value.keys():
            return _rounded([value["value"], value["low"], value["high"]])
        return {key: _rounded(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_rounded(inner) for inner in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value
