"""The two tasks on interactions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from unskew.core.audit import Audit
from unskew.core.design import Design
from unskew.core.diagnostics import Diagnostics, Run
from unskew.core.searching import Job
from unskew.core.shares import Shares
from unskew.core.task import AnyMethod, Task
from unskew.io import Conventions, Source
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
from unskew.logs.impressions.diagnostics import impression_diagnostics, lacks_pairs
from unskew.logs.impressions.fingerprint import fingerprint
from unskew.logs.impressions.fitting import fit_impressions
from unskew.logs.impressions.model import ImpressionModel
from unskew.logs.impressions.of_models import lift_between
from unskew.logs.learner import LogCandidate, ranks_only
from unskew.logs.lists import evaluation, routing
from unskew.logs.lists.ensemble import ListEnsemble
from unskew.logs.lists.fitting import ListFitter, ListTraining, held_back
from unskew.logs.lists.methods import ALS
from unskew.logs.lists.methods import METHODS as LIST_METHODS
from unskew.logs.lists.metrics import catalogue_metrics
from unskew.logs.model import Recommender
from unskew.logs.scorers.time_effects import TimeEffects
from unskew.logs.serving.item_table import ItemTable
from unskew.logs.sharded.als import AlsFitter
from unskew.logs.sharded.fitting import FitterInShards
from unskew.logs.sharded.log import ShardedLog
from unskew.stats.estimate import Estimate
from unskew.stats.metrics import Metric, metrics_of

_HELD_OUT_OF_LOG, _HELD_OUT_OF_RANDOM = 0.1, 0.3
_FOR_POSITIVES = "popular", "ease", "naive", "pooled", "ips", "auto"
_FOR_LISTS = "popular", "ease", "als", "graph", "next-item", "auto"
_ROWS_FOR_ONE_SPLIT = 50_000
"""With more, one split is steady enough, and further ones are slow."""


class Rating(Task[Observations, LogSplit, LogTraining, Recommender]):
    unit = "users"
    profile_type = LogProfile
    template = "logs/report.html"

    def refusal(self, candidate: LogCandidate, data: Observations | LogTraining) -> str | None:
        if data.random is not None or not candidate.access.needs_random:
            return routing.refusal(candidate, data)
        return (
            f"{candidate.label}, with these settings, trains on a sample of randomly exposed "
            "pairs. Give one (--random FILE or --random-flag COLUMN; protocol B leaves none to "
            "train on), or use a method that needs none, such as naive, ips or dr."
        )

    def check(self, candidate: LogCandidate, data: Observations | LogTraining) -> None:
        routing.check_goal(data)
        super().check(candidate, data)

    def plan(self, data: Observations) -> dict[str, Any]:
        usual = _FOR_POSITIVES if data.context.kind is Feedback.POSITIVES else self.compared
        usual = _FOR_LISTS if data.log.positive and routing.lists_decide(data) else usual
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
        if isinstance(training, ShardedLog):
            return (AlsFitter if candidate.method is ALS else FitterInShards)(training)
        if isinstance(training, ListTraining):
            return ListFitter(training, profile, job)
        return LogFitter(training, profile)

    def ensemble(self, fitter: LogFitter, job: Job) -> ensemble.LogEnsemble | ListEnsemble:
        if isinstance(fitter, ListFitter):
            return ListEnsemble(fitter, job)
        return ensemble.LogEnsemble(fitter)

    def fit(
        self, candidate: LogCandidate, training: LogTraining, profile: Any, job: Job
    ) -> Recommender:
        """A comparison of ratings measures no lists, so it fits none unless a goal is given."""
        for_lists = partial(routing.for_lists, training, job.seed)
        if routing.is_judged_by_lists(candidate, training):
            model = self._fit_lists(candidate, for_lists(), job)
            model._record.data_digest = training.digest
        else:
            model = self._fit_scores(candidate, training, profile, job)
            if training.log.positive or training.context.goal:
                model = self._with_order(model, candidate, training, for_lists, job)
        return _as_read(model, candidate, training)

    def fit_all(
        self, candidate: LogCandidate, data: Observations | ShardedLog, job: Job
    ) -> Recommender:
        if isinstance(data, ShardedLog):
            return self._fit_in_shards(candidate, data, job)
        self.check(candidate, data)

        def for_lists() -> ListTraining:
            return held_back(routing.liking(data), job.seed)

        if routing.is_judged_by_lists(candidate, data):
            return _as_read(self._fit_lists(candidate, for_lists(), job), candidate, data)
        training, job = self.hold_out(data, job.seed), replace(job, refit=True)
        model = self._fit_scores(candidate, training, self.profile(training), job)
        return _as_read(self._with_order(model, candidate, data, for_lists, job), candidate, data)

    def _fit_in_shards(self, candidate: LogCandidate, data: Any, job: Job) -> Recommender:
        """The workers share each sweep, so trials come one at a time. They use no GPU."""
        job = replace(
            job,
            tuning=job.tuning if candidate.method is ALS else None,
            workers=None,
            device=torch.device("cpu") if job.workers else job.device,
        )
        return _as_read(super().fit(candidate, data, data.profile, job), candidate, data.rest)

    def _fit_scores(
        self, candidate: LogCandidate, training: LogTraining, profile: LogProfile, job: Job
    ) -> Recommender:
        model = fit_impressions(super().fit, candidate, training, profile, job)
        rows = training.with_validation_rows().log if job.refit else training.log
        if not (candidate.method.learner or rows.positive) and "time" in rows.extras:
            pairs = model._users.encode(rows.users), model._items.encode(rows.items)
            errors = rows.labels - model._scorer(*pairs)
            model._time_effects = TimeEffects.learnt(*pairs, rows.extras["time"], errors)
        return model

    def _fit_lists(self, candidate: LogCandidate, training: ListTraining, job: Job) -> Recommender:
        return super().fit(candidate, training, self.profile(training), replace(job, refit=True))

    def _with_order(
        self,
        model: Recommender,
        candidate: LogCandidate,
        data: Observations | LogTraining,
        for_lists: Callable[[], ListTraining],
        job: Job,
    ) -> Recommender:
        if not (budget := routing.budget_for_order(candidate, data)):
            return model
        auto = self.method("auto").candidate({"budget": budget})
        job = replace(job, tuning=None).within("lists")
        return routing.ordered_by(model, self._fit_lists(auto, for_lists(), job))

    def held_out(self, split: LogSplit) -> pd.DataFrame:
        frame = pd.concat(
            rows.to_frame().assign(part=part, target=rows.targets, key=rows.pair_keys())
            for part, rows in split.parts().items()
            if part in ("random_train", "validation", "test", "logged_test")
        )
        logged = np.unique(split.training.log.pair_keys())
        return frame.assign(unit=frame["user"], also_logged=frame["key"].isin(logged))

    def scores(self, model: Recommender, split: LogSplit, held_out: pd.DataFrame) -> np.ndarray:
        if isinstance(model, ImpressionModel):
            scores = model._held_out(held_out, split.training.context.levels)
        else:
            columns = [str(model._record.columns[role]) for role in ("user", "item")]
            rows = held_out[["user", "item"]].set_axis(columns, axis=1)
            if model._time_effects and "time" in held_out:
                rows[model._time_column] = held_out["time"].to_numpy()
            scores = model.predict(rows)["score"].to_numpy()
        scores = cross_fitting.out_of_fold(scores, model, split, held_out)
        return evaluation.honest_scores(scores, model, split, held_out)

    def metrics(self, design: Design) -> dict[str, Metric]:
        return metrics_of(self.name, design.cutoffs, design.ranking_convention)

    def audit_on(self, model: Recommender, split: LogSplit) -> Audit | None:
        return drift.audit_in_training(model, split)

    def audit(self, model: Recommender, rows: Source, seed: int, **options: Any) -> Audit:
        return drift.audit_recommender(model, drift.read_ratings(model, rows), seed)

    def shift(self, model: Recommender, split: LogSplit) -> dict[str, float]:
        return shift_of_log(model, split)

    def lift(
        self, split: LogSplit, challenger: Recommender, champion: Recommender
    ) -> tuple[Estimate, float]:
        return lift_between(split, challenger, champion)


class Debiasing(Rating):
    def find(self, method: object) -> AnyMethod | None:
        """It also takes a recipe, or the name of one that another package offers."""
        if isinstance(method, Recipe):
            return next(methods_of(method))
        return super().find(method) or plugins.installed_method(str(method))

    def names(self) -> list[str]:
        return [*super().names(), *plugins.installed_names()]

    def metrics(self, design: Design) -> dict[str, Metric]:
        of_lists = catalogue_metrics(evaluation.cutoffs(design))
        return {metric.name: metric for metric in of_lists} | super().metrics(design)

    def usual_metrics(self, design: Design, split: LogSplit) -> list[Metric]:
        usual = self.metrics(design) if evaluation.applies(split) else super().metrics(design)
        first = "user_auc" if split.training.context.kind is Feedback.POSITIVES else "log_loss"
        if evaluation.applies(split) and routing.lists_decide(split.training):
            first = "catalogue_ndcg_10"
        if split.training.context.anonymous:  # there are no users to rank items for
            usual = {
                k: m for k, m in usual.items() if not k.startswith(("user_", "ndcg_", "recall_"))
            }
        return sorted(usual.values(), key=lambda metric: metric.name != first)

    def details(
        self, model: Recommender, split: LogSplit, held_out: pd.DataFrame, design: Design
    ) -> dict[str, np.ndarray]:
        if evaluation.applies(split):
            return evaluation.details(model, split, held_out, design)
        scores = self.scores(model, split, held_out)
        return cross_fitting.variants(scores, model, split, held_out, design)

    def ranks_only(self, candidate: LogCandidate, split: LogSplit) -> bool:
        return ranks_only(candidate, split.training.context.kind)

    def is_biased(self, split: LogSplit) -> bool:
        return split.tested_on == "log"

    def findings(self, run: Run[LogSplit, Recommender]) -> Diagnostics:
        if lacks_pairs(run.split):
            return impression_diagnostics(run)
        found = exposure_diagnostics(run)
        return evaluation.with_lists(found, run) if evaluation.applies(run.split) else found


def _as_read(
    model: Recommender, candidate: LogCandidate, data: Observations | LogTraining
) -> Recommender:
    """With what it takes to show items, to read a history's dates, and to know its own rows."""
    context, model._extras = data.context, model._extras | fingerprint(data)
    if context.item_table is not None:
        model._item_table = ItemTable.kept(context.item_table)
    model._record.dates, model._record.goal = context.dates, routing.goal_met(candidate, data)
    model._record.conventions = Conventions(**context.conventions)
    return model


DEBIASING = Debiasing(
    "debiasing",
    "the labels are 0 and 1 or a positive rule such as --positive '>=4' is given",
    (
        *LIST_METHODS,
        *(m for m in debiasing.METHODS if m.name != "ease"),
        bayes.FOR_DEBIASING,
        ensemble.FOR_DEBIASING,
    ),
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
