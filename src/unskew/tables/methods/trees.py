"""Gradient-boosted trees by LightGBM (Ke et al., 2017). Each split learns where gaps should go."""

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
from unskew.tables.data.panel import Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem
from unskew.training.coordinate_search import Guess


class BoostingSettings(Config):
    """The settings of `boosting`."""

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
class BoostingPredictor(Predictor):
    """A trained LightGBM booster. It is stored in LightGBM's text format."""

    booster: Any
    profile: PanelProfile

    def __call__(self, values: np.ndarray) -> np.ndarray:
        profile = self.profile
        if not len(values):  # LightGBM refuses an empty array
            if profile.class_shares:
                return np.empty((0, profile.n_outputs))
            return np.empty(0)
        scores = self.booster.predict(_features(profile, values), num_threads=1)
        if profile.is_regression:
            return profile.target_mean + profile.target_deviation * scores
        return scores

    def stored(self) -> Stored:
        text = self.booster.model_to_string().encode()
        return {"kind": "trees"}, {"text": np.frombuffer(text, np.uint8)}


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> BoostingPredictor:
    """Load what `BoostingPredictor.stored` returned."""
    import lightgbm

    booster = lightgbm.Booster(model_str=arrays["text"].tobytes().decode())
    return BoostingPredictor(booster, profile)


class BoostingLearner:
    """Builds LightGBM's data sets once, and trains a booster for any settings."""

    def __init__(self, problem: PanelProblem, settings: BoostingSettings) -> None:
        self._problem = problem
        self._training = _build_dataset(problem.rows, problem.profile, reference=None)
        self._validation_sets = []
        if problem.validation:
            validation = _build_dataset(problem.validation, problem.profile, self._training)
            self._validation_sets.append(validation)

    def guesses(self) -> dict[str, Guess]:
        return {"penalty": Guess(10, 5)}

    def train(
        self, settings: BoostingSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Predictor]:
        import lightgbm

        n_trees = stop_at or settings.trees
        evaluations: dict[str, dict[str, list[float]]] = {}
        callbacks: list[Any] = [lambda state: progress("tree", state.iteration + 1, n_trees)]
        if self._validation_sets:
            callbacks.append(lightgbm.early_stopping(settings.patience, verbose=False))
            callbacks.append(lightgbm.record_evaluation(evaluations))
        booster = lightgbm.train(
            _parameters(self._problem, settings),
            self._training,
            num_boost_round=n_trees,
            valid_sets=self._validation_sets,
            valid_names=["validation"],
            callbacks=callbacks,
        )

        # LightGBM records one metric: the objective.
        curves = {name: next(iter(by_metric.values())) for name, by_metric in evaluations.items()}
        predictor = BoostingPredictor(booster, self._problem.profile)
        return Trained(predictor, curves, booster.best_iteration or n_trees)


def _parameters(problem: PanelProblem, settings: BoostingSettings) -> dict[str, Any]:
    profile = problem.profile
    n_rows = len(problem.rows)
    if profile.class_shares:
        objective = "multiclass"
    elif profile.binary:
        objective = "binary"
    else:
        objective = "l2"

    n_threads = torch.get_num_threads()
    if sys.platform == "darwin":
        # There LightGBM's OpenMP runtime is not PyTorch's, and two that are at work crash.
        n_threads = 1
    return {
        "objective": objective,
        "num_class": profile.n_outputs,
        "learning_rate": settings.learning_rate,
        "num_leaves": settings.leaves,
        "lambda_l2": settings.penalty or 0,
        "min_data_in_leaf": min(20, max(2, n_rows // 20)),
        "feature_fraction": min(1, 3 / math.sqrt(len(profile.scales))),
        "bagging_fraction": 0.8 if n_rows > 20 else 1,
        "bagging_freq": 1,
        "max_bin": 127,
        "feature_pre_filter": False,
        "seed": problem.seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": n_threads,
        "verbosity": -1,
    }


def _build_dataset(rows: Panel, profile: PanelProfile, reference: Any) -> Any:
    """Return LightGBM's data set of the rows, with the bins of any `reference` data set."""
    import lightgbm

    categorical = [index for index, scale in enumerate(profile.scales) if scale.levels is not None]
    return lightgbm.Dataset(
        _features(profile, rows.values),
        profile.standardise_targets(rows.targets),
        weight=rows.weights,
        reference=reference,
        categorical_feature=categorical,
        free_raw_data=False,
    )


def _features(profile: PanelProfile, values: np.ndarray) -> np.ndarray:
    features = values[:, 0].copy()
    for index, scale in enumerate(profile.scales):
        if scale.levels is not None:
            features[:, index] = scale.level_index(features[:, index])
        elif scale.share == 1:  # having seen no gap here, LightGBM would take one for a zero
            features[:, index] = np.nan_to_num(features[:, index], nan=scale.mean)
    return features
