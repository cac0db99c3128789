"""The two tasks on interactions."""

from typing import Any

import numpy as np
import pandas as pd

from unskew.core.audit import Audit
from unskew.core.design import Design
from unskew.core.diagnostics import Diagnostics, Run
from unskew.core.searching import Job
from unskew.core.shares import Shares
from unskew.core.task import AnyMethod, Task
from unskew.io import Source
from unskew.logs import bayes, cross_fitting, debiasing, rating
from unskew.logs.auto import ensemble
from unskew.logs.data import splits
from unskew.logs.data.observations import Feedback, Observations
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.splits import LogSplit, LogTraining
from unskew.logs.debiasing import plugins
from unskew.logs.debiasing.methods import methods_of
from unskew.logs.debiasing.recipe import Recipe
from unskew.logs.diagnostics import drift
from unskew.logs.diagnostics.gather import exposure_diagnostics
from unskew.logs.diagnostics.shift import shift_of_log
from unskew.logs.fitting import LogFitter
from unskew.logs.learner import LogCandidate, ranks_only
from unskew.logs.model import Recommender
from unskew.stats.metrics import Metric, metrics_of

_HELD_OUT_OF_LOG, _HELD_OUT_OF_RANDOM = 0.1, 0.3
_FOR_POSITIVES = "popular", "ease", "naive", "pooled", "ips", "auto"
_ROWS_FOR_ONE_SPLIT = 50_000
"""With more, one split is steady enough, and further ones are slow."""


class Rating(Task[Observations, LogSplit, LogTraining, Recommender]):
    unit = "users"
    profile_type = LogProfile
    template = "logs/report.html"

    def refusal(self, candidate: LogCandidate, data: Observations | LogTraining) -> str | None:
        if data.random is not None or not candidate.access.needs_random:
            return None
        return (
            f"{candidate.label}, with these settings, trains on a sample of randomly exposed "
            "pairs. Give one (--random FILE or --random-flag COLUMN; protocol B leaves none to "
            "train on), or use a method that needs none, such as naive, ips or dr."
        )

    def plan(self, data: Observations) -> dict[str, Any]:
        usual = _FOR_POSITIVES if data.context.kind is Feedback.POSITIVES else self.compared
        validation, test = (0.2, 0.6) if data.random else (0.1, 0.2)
        return {
            "split": {"validation": validation, "test": test},
            "seeds": 3 if len(data.log) < _ROWS_FOR_ONE_SPLIT else 1,
            "methods": [method.name for method in self.servable(usual, data)],
        }

    def split(self, data: Observations, shares: Shares, seed: int) -> LogSplit:
        return splits.split(data, shares, seed)

    def hold_out(self, data: Observations, seed: int) -> LogTraining:
        return splits.hold_out(data, _HELD_OUT_OF_RANDOM if data.random else _HELD_OUT_OF_LOG, seed)

    def all_but_test(self, split: LogSplit) -> Observations:
        return split.training.with_validation_rows()

    def profile(self, training: LogTraining) -> LogProfile:
        return LogProfile.of(training.log)

    def fitter(
        self, candidate: LogCandidate, training: LogTraining, profile: LogProfile, job: Job
    ) -> LogFitter:
        return LogFitter(training, profile)

    def ensemble(self, fitter: LogFitter, job: Job) -> ensemble.LogEnsemble:
        return ensemble.LogEnsemble(fitter)

    def held_out(self, split: LogSplit) -> pd.DataFrame:
        frame = pd.concat(
            rows.to_frame().assign(part=part, target=rows.targets, key=rows.pair_keys())
            for part, rows in split.parts().items()
            if part in ("random_train", "validation", "test", "logged_test")
        )
        logged = np.unique(split.training.log.pair_keys())
        return frame.assign(unit=frame["user"], also_logged=frame["key"].isin(logged))

    def scores(self, model: Recommender, split: LogSplit, held_out: pd.DataFrame) -> np.ndarray:
        columns = [str(model._record.columns[role]) for role in ("user", "item")]
        scores = model.predict(held_out[["user", "item"]].set_axis(columns, axis=1))["score"]
        return cross_fitting.out_of_fold(scores.to_numpy(), model, split, held_out)

    def metrics(self, design: Design) -> dict[str, Metric]:
        return metrics_of(self.name, design.cutoffs, design.ranking_convention)

    def audit_on(self, model: Recommender, split: LogSplit) -> Audit | None:
        return drift.audit_in_training(model, split)

    def audit(self, model: Recommender, rows: Source, seed: int, **options: Any) -> Audit:
        return drift.audit_recommender(model, drift.read_ratings(model, rows), seed)

    def shift(self, model: Recommender, split: LogSplit) -> dict[str, float]:
        return shift_of_log(model, split)


class Debiasing(Rating):
    def find(self, method: object) -> AnyMethod | None:
        """It also takes a recipe, or the name of one that another package offers."""
        if isinstance(method, Recipe):
            return next(methods_of(method))
        return super().find(method) or plugins.installed_method(str(method))

    def names(self) -> list[str]:
        return [*super().names(), *plugins.installed_names()]

    def usual_metrics(self, design: Design, split: LogSplit) -> list[Metric]:
        first = "user_auc" if split.training.context.kind is Feedback.POSITIVES else "log_loss"
        return sorted(self.metrics(design).values(), key=lambda metric: metric.name != first)

    def details(
        self, model: Recommender, split: LogSplit, held_out: pd.DataFrame, design: Design
    ) -> dict[str, np.ndarray]:
        scores = self.scores(model, split, held_out)
        return cross_fitting.variants(scores, model, split, held_out, design)

    def ranks_only(self, candidate: LogCandidate, split: LogSplit) -> bool:
        return ranks_only(candidate, split.training.context.kind)

    def is_biased(self, split: LogSplit) -> bool:
        return split.tested_on == "log"

    def findings(self, run: Run[LogSplit, Recommender]) -> Diagnostics:
        return exposure_diagnostics(run)


DEBIASING = Debiasing(
    "debiasing",
    "the labels are 0 and 1 or a positive rule such as --positive '>=4' is given",
    (*debiasing.METHODS, bayes.FOR_DEBIASING, ensemble.FOR_DEBIASING),
    ("auto", "res-ips-plus", "ips"),
    ("naive", "uniform", "pooled", "ips", "dr", "res-ips", "res-dr", "res-ips-plus", "auto"),
)
RATING = Rating(
    "rating",
    "the labels are ratings and no positive rule is given",
    (*rating.METHODS, bayes.FOR_RATING, ensemble.FOR_RATING),
    ("auto", "autorec-item-sn"),
    ("offsets", "autorec-item", "autorec-item-sn", "auto"),
)


TASKS = DEBIASING, RATING
