"""The two tasks on interactions: rating and debiasing."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unskew.core.audit import Audit
from unskew.core.design import Design
from unskew.core.diagnostics import Diagnostics, Run
from unskew.core.search import Job
from unskew.core.split_config import SplitConfig
from unskew.core.task import AnyMethod, Task
from unskew.io import Source
from unskew.logs.data import splits
from unskew.logs.data.baskets import can_leave_baskets_out
from unskew.logs.data.chronology import has_enough_histories
from unskew.logs.data.observations import Feedback, Observations
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.sharded_log import ShardedLog
from unskew.logs.data.splits import LogSplit, LogTraining
from unskew.logs.diagnostics import answers, sparsity_audit
from unskew.logs.diagnostics.comparison import exposure_diagnostics
from unskew.logs.diagnostics.impressions import impression_diagnostics, lacks_pairs
from unskew.logs.diagnostics.selection import SelectionBias
from unskew.logs.evaluation import list_evaluation, list_findings
from unskew.logs.evaluation.metric_choice import all_metrics, informative_metrics
from unskew.logs.fit import cross_fitting, ensemble
from unskew.logs.fit.build import RecommenderBuilder
from unskew.logs.methods.bayes.listed import BAYES_FOR_DEBIASING, BAYES_FOR_RATING
from unskew.logs.methods.correction.corrected import CORRECTED
from unskew.logs.methods.correction.given import GIVEN_METHOD
from unskew.logs.methods.debiasing import plugins
from unskew.logs.methods.debiasing.listed import DEBIASING_METHODS
from unskew.logs.methods.debiasing.methods import methods_of
from unskew.logs.methods.debiasing.recipe import Recipe
from unskew.logs.methods.learner import LogCandidate, ranks_only
from unskew.logs.methods.rating.listed import RATING_METHODS
from unskew.logs.methods.topn.listed import TOP_N_METHODS as LIST_METHODS
from unskew.logs.model import Recommender, parts_of
from unskew.logs.plan import Question, check_goal, has_given_scores, refusal
from unskew.logs.retraining.retrainable import RetrainableLog
from unskew.stats.metrics import Metric, metrics_of

_COMPARED_ON_POSITIVES = "popular", "ease", "naive", "pooled", "ips", "corrected", "auto"
_COMPARED_WITH_GIVEN = "given", "corrected", "auto"
_COMPARED_BY_LISTS = "popular", "ease", "als", "graph", "next-item", "auto"
_COMPARED_ON_BASKETS = "popular", "frequent", "ease", "als", "auto"
_ROWS_FOR_ONE_SPLIT = 50_000
"""With more, one split is steady enough, and further ones are slow."""


class LogTask(Task[Observations, LogSplit, LogTraining, Recommender]):
    """Split a log, fit a recommender to it, and score held-out rows."""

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
        names = self.default_comparison
        if has_given_scores(data):
            names = _COMPARED_WITH_GIVEN
        elif Question.of(data).judged_by_lists:
            names = _COMPARED_BY_LISTS
        elif data.context.kind is Feedback.POSITIVES:
            names = _COMPARED_ON_POSITIVES
        split: dict[str, Any] = {"validation": 0.1, "test": 0.2}
        if splits.evaluation_source(data) == "random":
            split = {"validation": 0.2, "test": 0.6}
        seeds = 1
        if len(data.log) < _ROWS_FOR_ONE_SPLIT:
            seeds = 3
        if data.context.has_baskets and can_leave_baskets_out(data.log):
            split["by"] = "last"
        elif Question.of(data).judged_by_lists and has_enough_histories(data.log):
            split["by"] = "last"  # at random, a model would see what its users picked later
        if data.context.comes_back:
            names = _COMPARED_ON_BASKETS
        methods = [method.name for method in self.servable(names, data)]
        return {"split": split, "seeds": seeds, "methods": methods}

    def split(self, data: Observations, config: SplitConfig, seed: int) -> LogSplit:
        check_goal(data)
        return splits.split(data, config, seed)

    def hold_out(self, data: Observations, seed: int) -> LogTraining:
        return splits.hold_out(data, seed)

    def retrainable(self) -> RetrainableLog:
        return RetrainableLog()

    def profile(self, training: LogTraining) -> LogProfile:
        return LogProfile.of(training.log)

    def fit(
        self, candidate: LogCandidate, training: LogTraining, profile: Any, job: Job
    ) -> Recommender:
        return RecommenderBuilder(self.name, candidate, job).fit_split(training, profile)

    def fit_all(
        self, candidate: LogCandidate, data: Observations | ShardedLog, job: Job
    ) -> Recommender:
        builder = RecommenderBuilder(self.name, candidate, job)
        if isinstance(data, ShardedLog):
            return builder.fit_shards(data)
        self.check(candidate, data)
        return builder.fit_log(data)

    def held_out(self, split: LogSplit) -> pd.DataFrame:
        frame = pd.concat(
            rows.to_frame().assign(part=part, target=rows.targets, key=rows.pair_keys())
            for part, rows in split.parts().items()
            if part != "log"
        )
        if split.training.context.has_baskets and "time" in frame:
            # A pair in another basket is another case, and remembering it is the model's job.
            keys = frame["key"].to_numpy() ^ pd.util.hash_array(frame["time"].to_numpy())
            return frame.assign(unit=frame["user"], key=keys, also_logged=False)
        logged_pairs = np.unique(split.training.log.pair_keys())
        return frame.assign(unit=frame["user"], also_logged=frame["key"].isin(logged_pairs))

    def scores(self, model: Recommender, split: LogSplit, held_out: pd.DataFrame) -> np.ndarray:
        """Where the model has trained on a row, the score is from a fit that had not."""
        parts = parts_of(model)
        scores = parts.expected_labels(held_out, split.training.context.levels)
        scores = cross_fitting.out_of_fold(scores, parts, split, held_out)
        return list_evaluation.with_scores_before_refit(scores, parts, split, held_out)

    def metrics(self, design: Design) -> dict[str, Metric]:
        return metrics_of(self.name, design.cutoffs, design.ranking_convention)

    def diagnose(self, run: Run[LogSplit, Recommender]) -> Diagnostics:
        found = super().diagnose(run)
        assert isinstance(found, answers.LogDiagnostics)
        return replace(
            found,
            bias=[answers.describe_bias(run, found.selection)],
            payoff=[*answers.describe_payoff(run), *answers.describe_drift(run, found)],
        )

    def findings(self, run: Run[LogSplit, Recommender]) -> Diagnostics:
        training = run.split.training
        selection = SelectionBias.of(training.log, run.split.random_rows, training.context.kind)
        return answers.LogDiagnostics(selection=selection)

    def audit_split(self, model: Recommender, split: LogSplit) -> Audit | None:
        return sparsity_audit.audit_in_training(parts_of(model), split)

    def audit(self, model: Recommender, rows: Source, seed: int, **options: Any) -> Audit:
        parts = parts_of(model)
        return sparsity_audit.audit_recommender(
            parts, sparsity_audit.read_ratings(parts, rows), seed
        )


class DebiasingTask(LogTask):
    """The task for binary labels. It adds recipes, list metrics and diagnostics of exposure."""

    def find(self, method: object) -> AnyMethod | None:
        """Also accept a recipe, or the name of one that another package offers."""
        if isinstance(method, Recipe):
            return next(methods_of(method))
        return super().find(method) or plugins.installed_method(str(method))

    def names(self) -> list[str]:
        return [*super().names(), *plugins.installed_names()]

    def metrics(self, design: Design) -> dict[str, Metric]:
        return all_metrics(design)

    def available_metrics(self, design: Design, split: LogSplit) -> list[Metric]:
        return informative_metrics(design, split)

    def details(
        self, model: Recommender, split: LogSplit, held_out: pd.DataFrame, design: Design
    ) -> dict[str, np.ndarray]:
        parts = parts_of(model)
        if list_evaluation.applies(split):
            return list_evaluation.details(parts, split, held_out, design)
        scores = self.scores(model, split, held_out)
        return cross_fitting.calibration_variants(scores, parts, split, held_out, design)

    def ranks_only(self, candidate: LogCandidate, split: LogSplit) -> bool:
        return ranks_only(candidate, split.training)

    def is_biased(self, split: LogSplit) -> bool:
        return split.tested_on == "log"

    def findings(self, run: Run[LogSplit, Recommender]) -> Diagnostics:
        if lacks_pairs(run.split):
            return impression_diagnostics(run)
        diagnostics = exposure_diagnostics(run)
        if list_evaluation.applies(run.split):
            return list_findings.with_list_findings(diagnostics, run)
        return diagnostics


DEBIASING = DebiasingTask(
    "debiasing",
    "the labels are 0 and 1 or a positive rule such as --positive '>=4' is given",
    (
        *LIST_METHODS,
        *(method for method in DEBIASING_METHODS if method.name != "ease"),
        BAYES_FOR_DEBIASING,
        GIVEN_METHOD,
        CORRECTED,
        ensemble.AUTO_FOR_LOGS,
    ),
    (
        "naive",
        "uniform",
        "pooled",
        "ips",
        "dr",
        "res-ips",
        "res-dr",
        "res-ips-plus",
        "corrected",
        "auto",
    ),
)
RATING = LogTask(
    "rating",
    "the labels are ratings and no positive rule is given",
    (*RATING_METHODS, BAYES_FOR_RATING, ensemble.AUTO_FOR_LOGS),
    ("offsets", "autorec-item", "autorec-item-sn", "auto"),
)
TASKS = DEBIASING, RATING
