"""Evaluate LightGBM's trees for many rows at once, some thirty times as fast as it does."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unskew.logs.scorers.kernels import compiled

_ROWS_PER_PASS = 256


@dataclass(frozen=True, eq=False)
class Trees:
    """Numerical splits as arrays of trees × nodes. Splits come first, each before its children."""

    text: str
    """The booster as LightGBM saves it, which is what a model stores."""
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    """Of shape trees × splits × 2. A row goes to the first if it is at most the threshold."""
    values: np.ndarray

    @classmethod
    def of(cls, booster: Any) -> Self:
        trees = booster.dump_model()["tree_info"]
        n_splits = max(tree["num_leaves"] for tree in trees) - 1
        features = np.zeros((len(trees), n_splits), np.int32)
        thresholds = np.zeros(features.shape)
        children = np.zeros((*features.shape, 2), np.int32)
        values = np.zeros((len(trees), 2 * n_splits + 1), np.float32)

        def add(tree: int, node: dict[str, Any]) -> int:
            if "leaf_value" in node:
                index = n_splits + node.get("leaf_index", 0)
                values[tree, index] = node["leaf_value"]
                return index
            index = node["split_index"]
            features[tree, index] = node["split_feature"]
            thresholds[tree, index] = node["threshold"]
            children[tree, index] = add(tree, node["left_child"]), add(tree, node["right_child"])
            return index

        for number, tree in enumerate(trees):
            root = add(number, tree["tree_structure"])
            if root:  # a lone leaf
                children[number, 0] = root
        # Features are in single precision, so a threshold is rounded down.
        rounded = thresholds.clip(max=np.finfo(np.float32).max).astype(np.float32)
        rounded = np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded)
        return cls(booster.model_to_string(), features, rounded, children, values)

    def predict(self, columns: np.ndarray) -> np.ndarray:
        """Sum the trees' values for finite float32 features, of shape features × rows."""
        sums = np.zeros(columns.shape[1], np.float32)
        nodes = np.empty(_ROWS_PER_PASS, np.int32)
        _add_trees(columns, self.features, self.thresholds, self.children, self.values, nodes, sums)
        return sums


@compiled
def _add_trees(
    columns: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    values: np.ndarray,
    nodes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Every split tests every row, and moves those that are at it. That has no branch to miss."""
    for start in range(0, len(out), len(nodes)):
        sums = out[start : start + len(nodes)]
        for tree in range(len(features)):
            for row in range(len(sums)):
                nodes[row] = 0
            for split in range(features.shape[1]):
                column = columns[features[tree, split]][start : start + len(nodes)]
                threshold = thresholds[tree, split]
                low = children[tree, split, 0]
                high = children[tree, split, 1]
                here = np.int32(split)
                for row in range(len(sums)):
                    child = low if column[row] <= threshold else high
                    nodes[row] = child if nodes[row] == here else nodes[row]
            for row in range(len(sums)):
                sums[row] += values[tree, np.uint32(nodes[row])]
