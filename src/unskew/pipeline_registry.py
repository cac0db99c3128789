"""Where Kedro finds this project's pipelines."""

from unskew.ops.workspace import find_workspace
from unskew.pipelines.context import ExperimentContext
from unskew.pipelines.experiments import LAYERS, ExperimentLoader
from unskew.pipelines.graph import Registry


def register_pipelines() -> Registry:
    """They follow the session's configuration, since an override may add a method's node."""
    loader = ExperimentContext.latest_loader
    return Registry((loader or ExperimentLoader(find_workspace() / "conf", **LAYERS)).experiments)
