"""A pipeline for each experiment file, and one for each stage across all experiments."""

from kedro.pipeline import Pipeline

from unskew.ops.workspace import find_workspace
from unskew.pipelines import STAGES
from unskew.pipelines.experiments import experiment_names


def register_pipelines() -> dict[str, Pipeline]:
    names = experiment_names(find_workspace() / "conf")
    parts = {(name, stage): _within(name, STAGES[stage]) for name in names for stage in STAGES}
    pipelines = {stage: Pipeline([parts[name, stage] for name in names]) for stage in STAGES}
    pipelines |= {name: Pipeline([parts[name, stage] for stage in STAGES]) for name in names}
    return pipelines | {"__default__": pipelines.get("demo", Pipeline([]))}


def _within(experiment: str, stage: Pipeline) -> Pipeline:
    return Pipeline(
        stage,
        namespace=experiment,
        inputs=stage.inputs() & {"workspace", "raw_folder"},
        parameters=dict.fromkeys(stage.inputs() & {"params:experiment"}, f"params:{experiment}"),
    )
