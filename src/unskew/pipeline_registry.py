"""Where Kedro finds this project's pipelines."""

from unskew.ops.workspace import find_workspace
from unskew.pipelines.context import ExperimentContext
from unskew.pipelines.experiments import loader_of
from unskew.pipelines.graph import PipelineRegistry


def register_pipelines() -> PipelineRegistry:
    """Return the pipelines of the session's configuration, in which an override may add a node."""
    loader = ExperimentContext.latest_loader
    if not loader:
        loader = loader_of(find_workspace())
    return PipelineRegistry(loader.experiments)
