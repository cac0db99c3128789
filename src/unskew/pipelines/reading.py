"""Read an experiment's rows through its catalog, for a command that runs no pipeline."""

import logging
from pathlib import Path
from typing import Any

from kedro.io import DataCatalog
from kedro.pipeline import Node

from unskew.core.data import Dataset
from unskew.experiments.experiment import Experiment
from unskew.pipelines.catalog import add_raw_entries, resolve_paths, resolve_patterns
from unskew.pipelines.experiments import loader_of
from unskew.pipelines.graph import graph_of
from unskew.pipelines.run import unwrap_dataset_errors


def ingest_rows(workspace: Path, experiment: Experiment) -> Dataset:
    """Run the `ingest` nodes on the raw files as they are now, and store nothing."""
    graph = graph_of(experiment, ["ingest"])
    parameters = f"params:{experiment.name}"
    rows = f"{experiment.name}.observations"
    inputs = graph.inputs() - {parameters}
    if not graph.nodes:  # the source was in memory, and only its rows were stored
        inputs = {rows}

    loader = loader_of(workspace)
    entries = add_raw_entries(loader["catalog"], [experiment])
    entries = resolve_patterns(entries, inputs, loader.credentials)
    catalog = DataCatalog.from_config(resolve_paths(entries, workspace))
    with unwrap_dataset_errors():
        values: dict[str, Any] = {name: catalog.load(name) for name in inputs}
    values[parameters] = experiment

    logging.getLogger(Node.__module__).setLevel(logging.CRITICAL)  # or it repeats each error
    for node in graph.nodes:
        values |= node.run({name: values[name] for name in node.inputs})
    return values[rows]
