"""The `sn_normalize` stage: fit scales, K and the sparsity profile on each split's training rows.

It fits constants and a layer applies them. Files scaled here would be wrong for any model
that changes the mask later.
"""

from collections.abc import Mapping
from typing import Any

from kedro.pipeline import Node, Pipeline

from unskew.core.data import Split
from unskew.experiments.experiment import Experiment


def profile(experiment: Experiment, splits: Mapping[int, Split]) -> dict[str, dict[str, Any]]:
    task = experiment.task_definition
    return {str(seed): task.profile(splits[seed].training).model_dump() for seed in splits}


def create_pipeline() -> Pipeline:
    return Pipeline([Node(profile, ["params:experiment", "splits"], "profiles", name="profile")])
