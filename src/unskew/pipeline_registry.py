"""A pipeline for each experiment file, and one for each stage across all experiments."""

from kedro.pipeline import Pipeline

from unskew.ops.workspace import find_workspace
from unskew.pipelines import STAGES
from unskew.pipelines.evaluate import summary_of
from unskew.pipelines.experiments import experiment_files


def register_pipelines() -> dict[str, Pipeline]:
    files = experiment_files(find_workspace() / "conf")
    sweeps = {name: sweep.points(name) for name, sweep in files.items() if sweep}
    names = [point for name in files for point in sweeps.get(name, [name])]
    parts = {(name, stage): _within(name, STAGES[stage]) for name in names for stage in STAGES}
    pipelines = {stage: Pipeline([parts[name, stage] for name in names]) for stage in STAGES}
    pipelines |= {name: Pipeline([parts[name, stage] for stage in STAGES]) for name in names}
    for name, points in sweeps.items():
        pipelines[name] = Pipeline([*(pipelines[p] for p in points), summary_of(name, points)])
    return pipelines | {"__default__": pipelines.get("demo", Pipeline([]))}


def _within(experiment: str, stage: Pipeline) -> Pipeline:
    return Pipeline(
        stage,
        namespace=experiment,
        inputs=stage.inputs() & {"workspace", "raw_folder"},
        parameters=dict.fromkeys(stage.inputs() & {"params:experiment"}, f"params:{experiment}"),
    )
