"""The `mask_split` stage: split the data set once for each seed."""

from kedro.pipeline import Node, Pipeline

from unskew.core.data import Dataset, Split
from unskew.experiments.experiment import Experiment


def split(experiment: Experiment, data: Dataset) -> dict[int, Split]:
    task = experiment.task_definition
    shares = experiment.split_config
    return {seed: task.split(data, shares, seed) for seed in experiment.seeds}


def create_pipeline() -> Pipeline:
    return Pipeline([Node(split, ["params:experiment", "observations"], "splits", name="split")])
