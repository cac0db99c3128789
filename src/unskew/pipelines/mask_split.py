"""One split of the data set for each seed."""

from typing import Any

from kedro.pipeline import Node, Pipeline

from unskew.experiments.experiment import Experiment


def mask_split(experiment: Experiment, data: Any) -> dict[int, Any]:
    return {
        seed: experiment.its_task.split(data, experiment.shares, seed) for seed in experiment.seeds
    }


PIPELINE = Pipeline(
    [Node(mask_split, ["params:experiment", "observations"], "splits", name="mask_split")]
)
