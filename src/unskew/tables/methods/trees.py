"""Gradient-boosted trees, by LightGBM. They route a gap as they find best, so nothing is filled."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import Field

from unskew.config import Config
from unskew.core.learner import Trained
from unskew.core.method import Searched
from unskew.core.model import Stored
from unskew.progress import Progress
from unskew.tables.data.profile import PanelProfile
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem
from unskew.training.coordinate_search import Guess


class BoostingSettings(Config):
    trees: int = Field(3000, ge=1)
    """The most trees to grow."""
    leaves: int = Field(12, ge=2)
    """Leaves in a tree."""
    learning_rate: float = Field(0.03, gt=0)
    """How much of each tree counts."""
    patience: int = Field(80, ge=1)
    """Stop after this many trees with no validation gain."""
    penalty: Searched = None
    """λ on the leaves' values."""


@dataclass(frozen=True, eq=False)
class Trees(Predictor):
    booster: Any
    profile: PanelProfile

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if not len(values):
            return np.empty((0, self.profile.outputs) if self.profile.class_shares else 0)
        scores = self.booster.predict(_columns(self.profile, values), num_threads=1)
        if not self.profile.numeric:
            return scores
        return self.profile.target_mean + self.profile.target_deviation * scores

    def stored(self) -> Stored:
        text = self.booster.model_to_string().encode()
        return {"kind": "trees"}, {"text": np.frombuffer(text, np.uint8)}


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> Trees:
    import lightgbm

    return Trees(lightgbm.Booster(model_str=arrays["text"].tobytes().decode()), profile)


class BoostingLearner:
    def __init__(self, problem: PanelProblem, settings: BoostingSettings) -> None:
        import lightgbm

        self._problem, profile = problem, problem.profile
        categorical = [at for at, scale in enumerate(profile.scales) if scale.levels is not None]
        self._sets: list[Any] = []
        for part in filter(None, (problem.rows, problem.validation)):
            standardised = (part.targets - profile.target_mean) / profile.target_deviation
            rows = lightgbm.Dataset(
                _columns(profile, part.values),
                standardised if profile.numeric else part.targets,
                reference=next(iter(self._sets), None),
                categorical_feature=categorical,
                free_raw_data=False,
            )
            self._sets.append(rows)

    def guesses(self) -> dict[str, Guess]:
        return {"penalty": Guess(10, 5)}

    def train(
        self, settings: BoostingSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Predictor]:
        import lightgbm

        problem, trees = self._problem, stop_at or settings.trees
        objective = "l2" if problem.profile.numeric else "binary"
        parameters = {
            "objective": "multiclass" if problem.profile.class_shares else objective,
            "num_class": problem.profile.outputs,
            "learning_rate": settings.learning_rate,
            "num_leaves": settings.leaves,
            "lambda_l2": settings.penalty or 0,
            "min_data_in_leaf": min(20, max(2, len(problem.rows) // 20)),
            "feature_fraction": min(1, 3 / math.sqrt(len(problem.profile.scales))),
            "bagging_fraction": 0.8 if len(problem.rows) > 20 else 1,
            "bagging_freq": 1,
            "max_bin": 127,
            "feature_pre_filter": False,
            "seed": problem.seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            # On macOS its OpenMP runtime is not PyTorch's, and two that are at work crash.
            "num_threads": 1 if sys.platform == "darwin" else torch.get_num_threads(),
            "verbosity": -1,
        }
        watched: dict[str, dict[str, list[float]]] = {}
        callbacks: list[Any] = [lambda state: progress("tree", state.iteration + 1, trees)]
        if problem.validation:
            callbacks.append(lightgbm.early_stopping(settings.patience, verbose=False))
            callbacks.append(lightgbm.record_evaluation(watched))
        booster = lightgbm.train(
            parameters, self._sets[0], trees, self._sets[1:], ["validation"], callbacks=callbacks
        )
        curves = {name: next(iter(by_metric.values())) for name, by_metric in watched.items()}
        return Trained(Trees(booster, problem.profile), curves, booster.best_iteration or trees)


def _columns(profile: PanelProfile, values: np.ndarray) -> np.ndarray:
    columns = values[:, 0].copy()
    for at, scale in enumerate(profile.scales):
        if scale.levels is not None:
            columns[:, at] = scale.places(columns[:, at])
        elif scale.share == 1:  # having seen no gap here, LightGBM would take one for a zero
            columns[:, at] = np.nan_to_num(columns[:, at], nan=scale.mean)
    return columns
