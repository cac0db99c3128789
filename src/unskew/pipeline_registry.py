"""Where Kedro finds this project's pipelines."""

from unskew.ops.workspace import find_workspace
from unskew.pipelines.context import ExperimentContext
from unskew.pipelines.experiments import loader_of
from unskew.pipelines.graph import Registry


def register_pipelines() -> Registry:
    """They follow the session's configuration, since an override may add a method's node."""
    return Registry((ExperimentContext.latest_loader or loader_of(find_workspace())).experiments)
