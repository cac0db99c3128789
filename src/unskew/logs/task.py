"""The two tasks on interactions."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from unskew.core.audit import Audit
from unskew.core.design import Design
from unskew.core.diagnostics import Diagnostics, Run
from unskew.core.search import Job
from unskew.core.split_config import SplitConfig
from unskew.core.task import AnyMethod, Task
from unskew.io import Conventions, Source
from unskew.logs.data import splits
from unskew.logs.data.fingerprint import fingerprint
from unskew.logs.data.observations import Feedback, Observations
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.sharded_log import ShardedLog
from unskew.logs.data.splits import LogSplit, LogTraining
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.diagnostics import drift
from unskew.logs.diagnostics.comparison import exposure_diagnostics
from unskew.logs.diagnostics.impressions import impression_diagnostics, lacks_pairs
from unskew.logs.evaluation import list_evaluation
from unskew.logs.fit import cross_fitting, ensemble
from unskew.logs.fit.fitter import LogFitter
from unskew.logs.fit.impressions import fit_impressions
from unskew.logs.fit.sharded import FitterInShards
from unskew.logs.fit.sharded_als import AlsFitter
from unskew.logs.fit.topn import (
    ListFitter,
    ListTraining,
    as_picks,
    for_lists,
    held_back,
    ordered_by,
)
from unskew.logs.fit.topn_ensemble import ListEnsemble
from unskew.logs.methods.bayes.listed import BAYES_FOR_DEBIASING, BAYES_FOR_RATING
from unskew.logs.methods.debiasing import plugins
from unskew.logs.methods.debiasing.listed import DEBIASING_METHODS
from unskew.logs.methods.debiasing.methods import methods_of
from unskew.logs.methods.debiasing.recipe import Recipe
from unskew.logs.methods.learner import LogCandidate, ranks_only
from unskew.logs.methods.rating.listed import RATING_METHODS
from unskew.logs.methods.topn.listed import ALS
from unskew.logs.methods.topn.listed import METHODS as LIST_METHODS
from unskew.logs.methods.topn.metrics import catalogue_metrics
from unskew.logs.model import Recommender
from unskew.logs.plan import FitPlan, Question, check_goal, refusal
from unskew.logs.policy.model_policy import expected_labels
from unskew.logs.retraining.retrainable import RetrainableLog
from unskew.logs.scorers.time_effects import TimeEffects
from unskew.logs.serving.item_table import ItemTable
from unskew.stats.metrics import Metric, metrics_of

_FOR_POSITIVES = "popular", "ease", "naive", "pooled", "ips", "auto"
_FOR_LISTS = "popular", "ease", "als", "graph", "next-item", "auto"
_ROWS_FOR_ONE_SPLIT = 50_000
"""With more, one split is steady enough, and further ones are slow."""


class LogTask(Task[Observations, LogSplit, LogTraining, Recommender]):
    unit = "users"
    profile_type = LogProfile
    template = "logs/report.html"

    def refusal(self, candidate: LogCandidate, data: Observations | LogTraining) -> str | None:
        return refusal(candidate, data)

    def check(self, candidate: LogCandidate, data: Observations | LogTraining) -> None:
        if isinstance(data, Observations):
            check_goal(data)
        super().check(candidate, data)

    def plan(self, data: Observations) -> dict[str, Any]:
        usual = self.compared
        if Question.of(data).judged_by_lists:
            usual = _FOR_LISTS
        elif data.context.kind is Feedback.POSITIVES:
            usual = _FOR_POSITIVES
        validation, test = (0.2, 0.6) if splits.judged_part(data) == "random" else (0.1, 0.2)
        return {
            "split": {"validation": validation, "test": test},
            "seeds": 3 if len(data.log) < _ROWS_FOR_ONE_SPLIT else 1,
            "methods": [method.name for method in self.servable(usual, data)],
        }

    def split(self, data: Observations, shares: SplitConfig, seed: int) -> LogSplit:
        check_goal(data)
        return splits.split(data, shares, seed)

    def hold_out(self, data: Observations, seed: int) -> LogTraining:
        return splits.hold_out(data, seed)

    def retrainable(self) -> RetrainableLog:
        return RetrainableLog()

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
        """For a comparison. If lists decide it, every method ends on the validation rows too."""
        plan = FitPlan.of(candidate, training)
        if plan.tuned_by_lists:
            model = self._fit_lists(candidate, for_lists(training, job.seed), job)
            model._record.data_digest = training.digest
        elif Question.of(training).judged_by_lists and training.validated_on == "log":
            model = self._fit_scores_and_refit(candidate, training, profile, job)
        else:
            model = self._fit_scores(candidate, training, profile, job)
        # A comparison of ratings measures no lists, so it orders none unless a goal is given.
        if plan.order_budget and (training.log.positive or training.context.goal):
            model = self._with_order(model, plan, for_lists(training, job.seed), job)
        return _as_read(model, plan, training)

    def fit_all(
        self, candidate: LogCandidate, data: Observations | ShardedLog, job: Job
    ) -> Recommender:
        if isinstance(data, ShardedLog):
            return self._fit_in_shards(candidate, data, job)
        self.check(candidate, data)
        plan = FitPlan.of(candidate, data)
        if plan.tuned_by_lists:
            model = self._fit_lists(candidate, held_back(as_picks(data), job.seed), job)
            return _as_read(model, plan, data)
        training, job = self.hold_out(data, job.seed), replace(job, refit=True)
        model = self._fit_scores(candidate, training, self.profile(training), job)
        if plan.order_budget:
            model = self._with_order(model, plan, held_back(as_picks(data), job.seed), job)
        return _as_read(model, plan, data)

    def _fit_in_shards(self, candidate: LogCandidate, data: Any, job: Job) -> Recommender:
        """The workers share each sweep, so trials come one at a time. They use no GPU."""
        job = replace(
            job,
            tuning=job.tuning if candidate.method is ALS else None,
            workers=None,
            device=torch.device("cpu") if job.workers else job.device,
        )
        model = super().fit(candidate, data, data.profile, job)
        return _as_read(model, FitPlan.of(candidate, data.rest), data.rest)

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

    def _fit_scores_and_refit(
        self, candidate: LogCandidate, training: LogTraining, profile: LogProfile, job: Job
    ) -> Recommender:
        """The refit keeps what the first fit made of the validation rows, for the verdict."""
        first = self._fit_scores(candidate, training, profile, job)
        refit = replace(job, refit=True, tuning=None)
        model = self._fit_scores(candidate.settled_as(first.settings), training, profile, refit)
        model._extras = model._extras | list_evaluation.validation_results(first, training)
        seconds = first._record.seconds + model._record.seconds
        search = first._record.model_dump(include={"trials", "curves", "kept"})
        model._record = model._record.model_copy(update=search | {"seconds": seconds})
        return model

    def _fit_lists(self, candidate: LogCandidate, training: ListTraining, job: Job) -> Recommender:
        return super().fit(candidate, training, self.profile(training), replace(job, refit=True))

    def _with_order(
        self, model: Recommender, plan: FitPlan, training: ListTraining, job: Job
    ) -> Recommender:
        auto = self.method("auto").candidate({"budget": plan.order_budget})
        job = replace(job, tuning=None).within("lists")
        return ordered_by(model, self._fit_lists(auto, training, job))

    def held_out(self, split: LogSplit) -> pd.DataFrame:
        frame = pd.concat(
            rows.to_frame().assign(part=part, target=rows.targets, key=rows.pair_keys())
            for part, rows in split.parts().items()
            if part in ("random_train", "validation", "test", "logged_test")
        )
        logged = np.unique(split.training.log.pair_keys())
        return frame.assign(unit=frame["user"], also_logged=frame["key"].isin(logged))

    def scores(self, model: Recommender, split: LogSplit, held_out: pd.DataFrame) -> np.ndarray:
        scores = expected_labels(model, held_out, split.training.context.levels)
        scores = cross_fitting.out_of_fold(scores, model, split, held_out)
        return list_evaluation.honest_scores(scores, model, split, held_out)

    def metrics(self, design: Design) -> dict[str, Metric]:
        return metrics_of(self.name, design.cutoffs, design.ranking_convention)

    def audit_on(self, model: Recommender, split: LogSplit) -> Audit | None:
        return drift.audit_in_training(model, split)

    def audit(self, model: Recommender, rows: Source, seed: int, **options: Any) -> Audit:
        return drift.audit_recommender(model, drift.read_ratings(model, rows), seed)


class Debiasing(LogTask):
    def find(self, method: object) -> AnyMethod | None:
        """It also takes a recipe, or the name of one that another package offers."""
        if isinstance(method, Recipe):
            return next(methods_of(method))
        return super().find(method) or plugins.installed_method(str(method))

    def names(self) -> list[str]:
        return [*super().names(), *plugins.installed_names()]

    def metrics(self, design: Design) -> dict[str, Metric]:
        of_lists = catalogue_metrics(list_evaluation.cutoffs(design))
        return {metric.name: metric for metric in of_lists} | super().metrics(design)

    def usual_metrics(self, design: Design, split: LogSplit) -> list[Metric]:
        usual = self.metrics(design) if list_evaluation.applies(split) else super().metrics(design)
        if split.training.context.anonymous:  # there are no users to rank items for
            usual = {
                k: m for k, m in usual.items() if not k.startswith(("user_", "ndcg_", "recall_"))
            }
        for name in _constant_metrics(design, split):
            usual.pop(name, None)
        deciding = Question.of(split).metric
        # If it cannot score the methods, their order within each user's rows decides.
        return sorted(usual.values(), key=lambda m: (m.name != deciding, m.name != "user_auc"))

    def details(
        self, model: Recommender, split: LogSplit, held_out: pd.DataFrame, design: Design
    ) -> dict[str, np.ndarray]:
        if list_evaluation.applies(split):
            return list_evaluation.details(model, split, held_out, design)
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
        return (
            list_evaluation.with_lists(found, run) if list_evaluation.applies(run.split) else found
        )


def _constant_metrics(design: Design, split: LogSplit) -> Iterator[str]:
    """Those in which every method would score the same on these test rows."""
    items = len(Vocabulary.of(split.training.log.items, split.training.validation.items))
    for k in list_evaluation.cutoffs(design):
        if items <= k:
            yield f"catalogue_recall_{k}"
    rows = np.bincount(split.test.users.codes)
    positives = np.bincount(split.test.users.codes, split.test.targets)
    rows_to_order = rows[(positives > 0) & (positives < rows)]
    for k in design.cutoffs:
        if len(rows_to_order) == 0:
            yield f"ndcg_{k}"
        if not np.any(rows_to_order > k):
            yield f"recall_{k}"


def _as_read(model: Recommender, plan: FitPlan, data: Observations | LogTraining) -> Recommender:
    """With what it takes to show items, to read a history's dates, and to know its own rows."""
    context, model._extras = data.context, model._extras | fingerprint(data)
    if context.item_table is not None:
        model._item_table = ItemTable.kept(context.item_table)
    model._record.dates, model._record.goal = context.dates, plan.scores_goal
    model._record.conventions = Conventions(**context.conventions)
    return model


DEBIASING = Debiasing(
    "debiasing",
    "the labels are 0 and 1 or a positive rule such as --positive '>=4' is given",
    (
        *LIST_METHODS,
        *(m for m in DEBIASING_METHODS if m.name != "ease"),
        BAYES_FOR_DEBIASING,
        ensemble.FOR_DEBIASING,
    ),
    ("auto", "res-ips-plus", "ips"),
    ("naive", "uniform", "pooled", "ips", "dr", "res-ips", "res-dr", "res-ips-plus", "auto"),
)
RATING = LogTask(
    "rating",
    "the labels are ratings and no positive rule is given",
    (*RATING_METHODS, BAYES_FOR_RATING, ensemble.FOR_RATING),
    ("auto", "autorec-item-sn"),
    ("offsets", "autorec-item", "autorec-item-sn", "auto"),
)


TASKS = DEBIASING, RATING
