"""Raw files in, a validated data set out."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from kedro.pipeline import Node, Pipeline

from unskew.core.data import Dataset
from unskew.experiments.experiment import Experiment
from unskew.pipelines.watching import watched


def read(experiment: Experiment, **files: Any) -> Dataset:
    """Each of `files` is a path, or the table that a catalog entry of another type loads."""
    return experiment.source.read_own(files)


def fetch(experiment: Experiment, folder: Path) -> Path:
    with watched() as progress:
        return experiment.source.fetch(folder, progress)


def read_published(experiment: Experiment, folder: Path) -> Dataset:
    return experiment.source.read_published(folder)


def simulate(experiment: Experiment) -> tuple[dict[str, bytes], Dataset]:
    """The rows, and the same as files that a user can try the commands on."""
    with tempfile.TemporaryDirectory() as folder:
        rows = experiment.source.simulate(Path(folder))
        return {file.name: file.read_bytes() for file in Path(folder).iterdir()}, rows


def validate(experiment: Experiment, rows: Dataset) -> Dataset:
    return experiment.accept(rows)


def create_pipeline(
    origin: Literal["own", "published", "simulated"] = "own", files: Sequence[str] = ("log",)
) -> Pipeline:
    """`files` are the keys under which the source lists a user's own."""
    experiment = "params:experiment"
    own = {"experiment": experiment} | {key: f"raw_{key}" for key in files}
    reading = {
        "own": [Node(read, own, "rows", name="read")],
        "published": [
            Node(fetch, [experiment, "raw"], "fetched", name="fetch"),
            Node(read_published, [experiment, "fetched"], "rows", name="read"),
        ],
        "simulated": [Node(simulate, experiment, ["raw", "rows"], name="simulate")],
    }
    return Pipeline(
        [*reading[origin], Node(validate, [experiment, "rows"], "observations", name="validate")]
    )
