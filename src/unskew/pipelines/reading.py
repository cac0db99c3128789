"""An experiment's rows for a command that runs no pipeline, from where a run would read them."""

from pathlib import Path

from kedro.io import DataCatalog

from unskew.core.data import Dataset
from unskew.experiments.experiment import Experiment
from unskew.pipelines import ingest
from unskew.pipelines.catalog import completed, explicit, rooted
from unskew.pipelines.experiments import loader_of
from unskew.pipelines.graph import graph_of
from unskew.pipelines.run import unwrapped


def ingested(workspace: Path, experiment: Experiment) -> Dataset:
    """The raw files as they are now. Nothing is stored."""
    loader, name = loader_of(workspace), experiment.name
    graph = graph_of(experiment, ["ingest"])
    wanted = (graph.inputs() or {f"{name}.observations"}) - {f"params:{name}"}
    entries = explicit(completed(loader["catalog"], [experiment]), wanted, loader.credentials)
    catalog = DataCatalog.from_config(rooted(entries, workspace))
    with unwrapped():
        loaded = {key.removeprefix(f"{name}."): catalog.load(key) for key in wanted}
    source = experiment.source
    if source.was_in_memory:
        return loaded["observations"]
    if source.origin == "own":
        rows = source.read_own({key: loaded[f"raw_{key}"] for key in source.paths})
    elif source.origin == "published":
        rows = source.read_published(ingest.fetch(experiment, loaded["raw"]))
    else:
        _, rows = ingest.simulate(experiment)
    return experiment.accept(rows)
