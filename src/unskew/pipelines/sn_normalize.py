"""Scales, K and the sparsity profile, from each split's training rows only.

It fits constants and a layer applies them. Files scaled here would be wrong for any model
that changes the mask later.
"""

from collections.abc import Mapping
from typing import Any

from kedro.pipeline import Node, Pipeline

from unskew.experiments.experiment import Experiment


def sn_normalize(experiment: Experiment, splits: Mapping[int, Any]) -> dict[int, dict[str, Any]]:
    profile = experiment.its_task.profile
    return {seed: profile(split.training).model_dump() for seed, split in splits.items()}


PIPELINE = Pipeline(
    [Node(sn_normalize, ["params:experiment", "splits"], "profiles", name="sn_normalize")]
)
