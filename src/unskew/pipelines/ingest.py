"""The `ingest` stage: read, fetch or simulate the raw files, and validate their rows."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from kedro.pipeline import Node, Pipeline

from unskew.core.data import Dataset
from unskew.experiments.experiment import Experiment
from unskew.pipelines.progress import node_progress


def read(experiment: Experiment, **files: Any) -> Dataset:
    """Read a user's files. Each is a path, or a table that its catalog entry has loaded."""
    return experiment.source.read_own(files)


def fetch(experiment: Experiment, folder: Path) -> Path:
    with node_progress() as progress:
        return experiment.source.fetch(folder, progress)


def read_published(experiment: Experiment, folder: Path) -> Dataset:
    return experiment.source.read_published(folder)


def simulate(experiment: Experiment) -> tuple[dict[str, bytes], Dataset]:
    """Return simulated files, on which a user can try the commands, and the same rows."""
    with tempfile.TemporaryDirectory() as folder:
        rows = experiment.source.simulate(Path(folder))
        return {file.name: file.read_bytes() for file in Path(folder).iterdir()}, rows


def validate(experiment: Experiment, rows: Dataset) -> Dataset:
    return experiment.accept(rows)


def create_pipeline(
    origin: Literal["own", "published", "simulated"] = "own", files: Sequence[str] = ("log",)
) -> Pipeline:
    """Build the stage. `files` are the keys under which the source lists a user's files."""
    experiment = "params:experiment"
    read_inputs = {"experiment": experiment} | {key: f"raw_{key}" for key in files}
    reading = {
        "own": [Node(read, read_inputs, "rows", name="read")],
        "published": [
            Node(fetch, [experiment, "raw"], "fetched", name="fetch"),
            Node(read_published, [experiment, "fetched"], "rows", name="read"),
        ],
        "simulated": [Node(simulate, experiment, ["raw", "rows"], name="simulate")],
    }
    return Pipeline(
        [*reading[origin], Node(validate, [experiment, "rows"], "observations", name="validate")]
    )
