"""The label's scale, K and the sparsity profile, from each split's training rows only.

It fits constants and a layer applies them. Files scaled here would be wrong for any model
that changes the mask later.
"""

from collections.abc import Mapping
from typing import Any

from kedro.pipeline import Node, Pipeline

from unskew.data.profile import Profile
from unskew.data.splits import Split


def sn_normalize(splits: Mapping[int, Split]) -> dict[int, dict[str, Any]]:
    return {seed: Profile.of(split.training.log).model_dump() for seed, split in splits.items()}


PIPELINE = Pipeline([Node(sn_normalize, "splits", "profiles", name="sn_normalize")])
