"""The two tasks on interactions."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unskew.data import splits
from unskew.data.observations import Kind, Observations
from unskew.data.profile import Profile
from unskew.data.shares import Shares
from unskew.data.splits import Split, Training
from unskew.models import auto, bayes, debiasing, rating
from unskew.models.auto.fitting import fit_auto
from unskew.models.auto.plan import AutoSettings
from unskew.models.debiasing import plugins
from unskew.models.method import Arm, Method
from unskew.models.pairs.fitting import fit_arm
from unskew.models.pairs.model import PairModel
from unskew.models.searching import Job
from unskew.stats.metrics import Metric, metrics_of
from unskew.tasks.evidence import Evidence
from unskew.tasks.pairs.drift import audits_of
from unskew.tasks.pairs.evidence import gather
from unskew.tasks.task import Task

if TYPE_CHECKING:
    from unskew.tasks.comparison import Comparison
    from unskew.tasks.experiment import Experiment

_HELD_OUT_OF_LOG, _HELD_OUT_OF_RANDOM = 0.1, 0.3
_FOR_POSITIVES = "popular", "ease", "naive", "pooled", "ips", "auto"
_ROWS_FOR_ONE_SPLIT = 50_000
"""With more, one split is steady enough, and further ones are slow."""


class Rating(Task):
    unit = "users"
    profile_type = Profile
    template = "pairs.html"

    def refusal(self, arm: Arm, data: Observations | Training) -> str | None:
        if data.random is not None or not arm.access.needs_random:
            return None
        return (
            f"{arm.label}, with these settings, trains on a sample of randomly exposed pairs. Give "
            "one (--random FILE or --random-flag COLUMN; protocol B leaves none to train on), "
            "or use a method that needs none, such as naive, ips or dr."
        )

    def plan(self, data: Observations) -> dict[str, Any]:
        usual = _FOR_POSITIVES if data.context.kind is Kind.POSITIVES else self.compared
        validation, test = (0.2, 0.6) if data.random else (0.1, 0.2)
        return {
            "split": {"validation": validation, "test": test},
            "seeds": 3 if len(data.log) < _ROWS_FOR_ONE_SPLIT else 1,
            "methods": self.servable(usual, data),
        }

    def split(self, data: Observations, shares: Shares, seed: int) -> Split:
        return splits.split(data, shares, seed)

    def hold_out(self, data: Observations, seed: int) -> Training:
        return splits.hold_out(data, _HELD_OUT_OF_RANDOM if data.random else _HELD_OUT_OF_LOG, seed)

    def profile(self, training: Training) -> Profile:
        return Profile.of(training.log)

    def fit(self, arm: Arm, training: Training, profile: Profile, job: Job) -> PairModel:
        fit = fit_auto if isinstance(arm.settings, AutoSettings) else fit_arm
        return fit(arm, training, profile, job)

    def held_out(self, split: Split) -> pd.DataFrame:
        frame = pd.concat(
            rows.to_frame().assign(part=part, target=rows.targets, key=rows.pair_keys())
            for part, rows in split.parts().items()
            if part in ("validation", "test", "logged_test")
        )
        logged = np.unique(split.training.log.pair_keys())
        return frame.assign(unit=frame["user"], also_logged=frame["key"].isin(logged))

    def scores(self, model: PairModel, split: Split, held_out: pd.DataFrame) -> np.ndarray:
        columns = [str(model._record.columns[role]) for role in ("user", "item")]
        return model.predict(held_out[["user", "item"]].set_axis(columns, axis=1))[
            "score"
        ].to_numpy()

    def metrics(self, experiment: "Experiment") -> dict[str, Metric]:
        return metrics_of(self.name, experiment.cutoffs, experiment.ranking_convention)

    def usual_metrics(self, experiment: "Experiment", split: Split) -> list[Metric]:
        return list(self.metrics(experiment).values())

    def evidence(
        self,
        experiment: "Experiment",
        split: Split,
        models: Mapping[str, PairModel],
        predictions: pd.DataFrame,
        comparison: "Comparison",
    ) -> Evidence:
        return Evidence(audits=audits_of(models, split))


class Debiasing(Rating):
    def find(self, name: str) -> Method | None:
        return super().find(name) or plugins.installed_method(name)

    def names(self) -> list[str]:
        return [*super().names(), *plugins.installed_names()]

    def usual_metrics(self, experiment: "Experiment", split: Split) -> list[Metric]:
        first = "user_auc" if split.training.context.kind is Kind.POSITIVES else "log_loss"
        return sorted(self.metrics(experiment).values(), key=lambda metric: metric.name != first)

    def ranks_only(self, arm: Arm, split: Split) -> bool:
        return arm.ranks_only(split.training.context.kind)

    def is_biased(self, split: Split) -> bool:
        return split.tested_on == "log"

    def evidence(
        self,
        experiment: "Experiment",
        split: Split,
        models: Mapping[str, PairModel],
        predictions: pd.DataFrame,
        comparison: "Comparison",
    ) -> Evidence:
        return gather(experiment, split, predictions, comparison)


DEBIASING: Task = Debiasing(
    "debiasing",
    "the labels are 0 and 1 or a positive rule such as --positive '>=4' is given",
    (*debiasing.METHODS, bayes.FOR_DEBIASING, auto.FOR_DEBIASING),
    ("auto", "res-ips-plus", "ips"),
    ("naive", "uniform", "pooled", "ips", "dr", "res-ips", "res-dr", "res-ips-plus", "auto"),
)
RATING: Task = Rating(
    "rating",
    "the labels are ratings and no positive rule is given",
    (*rating.METHODS, bayes.FOR_RATING, auto.FOR_RATING),
    ("auto", "autorec-item-sn"),
    ("offsets", "autorec-item", "autorec-item-sn", "auto"),
)
