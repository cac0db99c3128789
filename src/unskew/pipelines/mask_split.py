"""One split of the data set for each seed."""

from kedro.pipeline import Node, Pipeline

from unskew.data.observations import Observations
from unskew.data.splits import Split, split
from unskew.tasks.experiment import Experiment


def mask_split(experiment: Experiment, data: Observations) -> dict[int, Split]:
    return {seed: split(data, experiment.split, seed) for seed in experiment.seeds}


PIPELINE = Pipeline(
    [Node(mask_split, ["params:experiment", "observations"], "splits", name="mask_split")]
)
