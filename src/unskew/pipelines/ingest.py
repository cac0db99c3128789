"""Raw files in, a validated data set out."""

from pathlib import Path
from typing import Any

from kedro.pipeline import Node, Pipeline

from unskew.experiments.experiment import Experiment
from unskew.progress import on_stderr


def ingest(experiment: Experiment, workspace: Path, raw: Path) -> Any:
    with on_stderr() as progress:
        return experiment.accept(experiment.source.read(experiment.name, workspace, raw, progress))


PIPELINE = Pipeline(
    [Node(ingest, ["params:experiment", "workspace", "raw_folder"], "observations", name="ingest")]
)
