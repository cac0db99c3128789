"""Diagnose a comparison's lists: new users, and hits by item popularity."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from unskew.core.comparison import Comparison
from unskew.core.design import Design
from unskew.core.diagnostics import Run
from unskew.logs.data.baskets import Habits
from unskew.logs.data.observations import Feedback
from unskew.logs.data.splits import LogSplit, LogTraining
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.diagnostics.comparison import ExposureDiagnostics
from unskew.logs.evaluation.list_evaluation import DETAIL_COLUMNS, lists_for
from unskew.logs.methods.topn import metrics
from unskew.logs.model import Recommender, parts_of
from unskew.logs.plan import Question
from unskew.stats.bootstrap import resample
from unskew.stats.estimate import Estimate, Table, intervals
from unskew.stats.metrics import Metric
from unskew.stats.scored import Scored

_MANY_NEW_USERS = 0.25
"""As a share of the test users."""
_REPEATS_UNTESTED = (
    "Users come back for items, and this split tests no repeat, so its figures are those of "
    "--drop-seen. To judge the default lists, use --split last."
)
_FAR_REACH = 0.75
_SOME_REACH = 0.25
"""The share of hits beyond the head, over that of picks. Lists blind to popularity have 1."""
_NOVELTIES = 0.0, 0.2, 0.4, 0.6, 0.8, 1.0


@dataclass(frozen=True)
class ListFindings:
    """Whom the lists serve, among the first split's test rows."""

    k: int
    by_popularity: Table
    users: int
    new_users: int
    """Those with no training row."""
    met_in_validation: int
    """How many of those have a validation row, which the models end by learning too."""
    reach: str = ""
    """Whether the chosen method's lists reach beyond popular items."""
    by_novelty: Mapping[float, tuple[Estimate, Estimate]] = field(default_factory=dict)
    """The chosen method's coverage and recall, at each value of --novelty."""

    @property
    def metrics(self) -> list[Metric]:
        return metrics.popularity_bias_metrics(self.k)

    @property
    def sentence(self) -> str:
        sentence = f"{self.new_users:,} of the {self.users:,} test users are new."
        if self.met_in_validation:
            sentence += f" The models know {self.met_in_validation:,} of them by validation rows."
        if self.new_users > _MANY_NEW_USERS * self.users:
            sentence += (
                " A new user's list is not personal. To judge personal lists, use --split last."
            )
        return sentence


@dataclass(frozen=True)
class ListDiagnostics(ExposureDiagnostics):
    """The diagnostics of a comparison that measures lists."""

    lists: ListFindings | None = None
    question: str = ""
    """Why the lists decide, if they do."""
    scope: str = "Catalogue metrics rank every item that the user has no earlier row for."

    @property
    def outcomes(self) -> list[str]:
        if self.lists and self.lists.reach:
            return [*super().outcomes, self.lists.reach]
        return super().outcomes

    @property
    def sentences(self) -> list[str]:
        return [*super().sentences, f"{self.scope} {self.question}".strip()]

    def json(self, comparison: Comparison) -> dict[str, Any]:
        summary = super().json(comparison)
        if self.lists:
            summary["lists"]["by_popularity"] = intervals(self.lists.by_popularity)
            summary["lists"]["by_novelty"] = [
                {"novelty": novelty, "coverage": coverage.value, "recall": recall.value}
                for novelty, (coverage, recall) in self.lists.by_novelty.items()
            ]
        return summary


def with_list_findings(
    diagnostics: ExposureDiagnostics, run: Run[LogSplit, Recommender]
) -> ListDiagnostics:
    question = Question.of(run.split)
    training = run.split.training
    test_users = Vocabulary.of(run.split.test.users).ids
    new_users = test_users.difference(Vocabulary.of(training.log.users).ids)
    met_in_validation = 0
    if question.judged_by_lists:
        met_in_validation = new_users.isin(Vocabulary.of(training.validation.users).ids).sum()
    k = metrics.CUTOFFS[0]
    findings = ListFindings(
        k=k,
        by_popularity=_by_popularity(run, k),
        users=len(test_users),
        new_users=len(new_users),
        met_in_validation=int(met_in_validation),
        reach=_describe_reach(run, k),
        by_novelty=_by_novelty(run, k),
    )

    inherited = {one.name: getattr(diagnostics, one.name) for one in fields(diagnostics)}
    if findings.new_users:
        inherited["warnings"] = [*diagnostics.warnings, findings.sentence]
    if question.judged_by_lists and _hides_repeats(training):
        inherited["warnings"] = [*inherited["warnings"], _REPEATS_UNTESTED]
    if training.context.comes_back:
        inherited["scope"] = "Users come back for items, so catalogue metrics count repeats too."
    elif training.context.funnel:
        inherited["scope"] = "Catalogue metrics rank every item with no earlier positive event."
    return ListDiagnostics(**inherited, lists=findings, question=_explain(question, run.design))


def _hides_repeats(training: LogTraining) -> bool:
    if training.context.comes_back or "time" not in training.log.extras:
        return False
    return Habits.of(training.log, training.context.dated).comes_back


def _test_positives(run: Run[LogSplit, Recommender]) -> pd.DataFrame:
    held_out = run.held_out
    return held_out[(held_out["part"] == "test") & (held_out["target"] > 0)]


def _describe_reach(run: Run[LogSplit, Recommender], k: int) -> str:
    """Compare the share of hits outside the head of the catalogue with that of all picks."""
    label = run.comparison.chosen
    positives = _test_positives(run)
    positives = positives[positives[f"pair.{label}"] != metrics.REPEAT]
    is_beyond_head = positives[f"band.{label}"] > 0
    is_hit = positives[f"place.{label}"] <= k
    if not (is_hit.any() and is_beyond_head.any()):
        return ""

    of_picks = is_beyond_head.mean()
    of_hits = is_beyond_head[is_hit].mean()
    if of_hits >= _FAR_REACH * of_picks:
        finding = "reach well beyond"
    elif of_hits >= _SOME_REACH * of_picks:
        finding = "lean towards"
    else:
        finding = "hardly reach beyond"
    return (
        f"Its lists {finding} the most popular items: other items are {of_picks:.0%} of what "
        f"users picked, and {of_hits:.0%} of the picks that the lists found."
    )


def _by_popularity(run: Run[LogSplit, Recommender], k: int) -> Table:
    positives = _test_positives(run)
    if positives.empty:
        return {}
    users, distinct_users = pd.factorize(positives["unit"])
    ones = np.ones(len(positives))
    draws = resample(len(distinct_users))
    table: Table = {}
    for label in run.models:
        details = {name: positives[f"{name}.{label}"].to_numpy() for name in DETAIL_COLUMNS}
        scored = Scored(users, len(distinct_users), ones, ones, None, details)
        table[label] = {}
        for metric in metrics.popularity_bias_metrics(k):
            figure = metric.measure(scored, draws)
            if np.isfinite(figure.value):
                table[label][metric.name] = figure.estimate()
    return table


def _by_novelty(run: Run[LogSplit, Recommender], k: int) -> dict[float, tuple[Estimate, Estimate]]:
    from unskew.logs.serving.rules import NOVELTY_POOL, novelty_order  # imports Numba

    positives = _test_positives(run)
    if positives.empty:
        return {}
    label = run.comparison.chosen
    training = run.split.training
    known = training.with_validation_rows().log
    parts = parts_of(run.models[label])
    lists, users, items, rows = lists_for(parts, positives, known, training.context, NOVELTY_POOL)
    # Novelty reads an item's users, as `recommend` does, and the metrics read its rows.
    distinct = known[~pd.Series(known.pair_keys()).duplicated().to_numpy()]
    logged = Vocabulary.of(known.items)
    popularity = np.bincount(logged.encode(distinct.items), minlength=len(rows))

    ones = np.ones(len(positives))
    draws = resample(len(lists))
    pairs = {"pair": positives[f"pair.{label}"].to_numpy()}
    wanted = metrics.popularity_bias_metrics(k)[-1], metrics.catalogue_metrics([k])[-1]
    curve = {}
    for novelty in _NOVELTIES:
        top = np.take_along_axis(lists, novelty_order(lists, popularity, novelty)[:, :k], 1)
        details = metrics.row_details(top, users, items, rows, k) | pairs
        scored = Scored(users, len(lists), ones, ones, None, details)
        coverage, recall = (metric.measure(scored, draws) for metric in wanted)
        if np.isfinite(recall.value):
            curve[novelty] = coverage.estimate(), recall.estimate()
    return curve


def _explain(question: Question, design: Design) -> str:
    if not question.judged_by_lists:
        return ""
    sentence = "Every method ends by learning the validation rows too."
    if question.kind is not Feedback.POSITIVES and design.metric is None:
        sentence += (
            " The lists decide, since they are what `recommend` serves. To judge the scores as "
            "probabilities, give --goal liked."
        )
    return sentence
