"""An experiment's rows for a command that runs no pipeline, from where a run would read them."""

import logging
from pathlib import Path
from typing import Any

from kedro.io import DataCatalog
from kedro.pipeline import Node

from unskew.core.data import Dataset
from unskew.experiments.experiment import Experiment
from unskew.pipelines.catalog import completed, explicit, rooted
from unskew.pipelines.experiments import loader_of
from unskew.pipelines.graph import graph_of
from unskew.pipelines.run import unwrapped


def ingested(workspace: Path, experiment: Experiment) -> Dataset:
    """What the `ingest` nodes make of the raw files as they are now. It is not stored."""
    loader, graph = loader_of(workspace), graph_of(experiment, ["ingest"])
    parameters, rows = f"params:{experiment.name}", f"{experiment.name}.observations"
    wanted = (graph.inputs() or {rows}) - {parameters}
    entries = explicit(completed(loader["catalog"], [experiment]), wanted, loader.credentials)
    catalog = DataCatalog.from_config(rooted(entries, workspace))
    with unwrapped():
        values: dict[str, Any] = {name: catalog.load(name) for name in wanted}
    values[parameters] = experiment
    logging.getLogger(Node.__module__).setLevel(logging.CRITICAL)  # or it repeats each error
    for node in graph.nodes:
        values |= node.run({name: values[name] for name in node.inputs})
    return values[rows]
