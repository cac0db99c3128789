"""Diagnose a comparison's lists: new users, and hits by item popularity."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from unskew.core.comparison import Comparison
from unskew.core.design import Design
from unskew.core.diagnostics import Run
from unskew.logs.data.observations import Feedback
from unskew.logs.data.splits import LogSplit
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.diagnostics.comparison import ExposureDiagnostics
from unskew.logs.evaluation.list_evaluation import DETAIL_COLUMNS
from unskew.logs.methods.topn import metrics
from unskew.logs.model import Recommender
from unskew.logs.plan import Question
from unskew.stats.bootstrap import resample
from unskew.stats.estimate import Table, intervals
from unskew.stats.metrics import Metric
from unskew.stats.scored import Scored

_MANY_NEW_USERS = 0.25
"""As a share of the test users."""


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

    @property
    def sentences(self) -> list[str]:
        scope = "Catalogue metrics rank every item that the user has no earlier row for."
        return [*super().sentences, f"{scope} {self.question}".strip()]

    def json(self, comparison: Comparison) -> dict[str, Any]:
        summary = super().json(comparison)
        if self.lists:
            summary["lists"]["by_popularity"] = intervals(self.lists.by_popularity)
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
    )

    inherited = {field.name: getattr(diagnostics, field.name) for field in fields(diagnostics)}
    if findings.new_users:
        inherited["warnings"] = [*diagnostics.warnings, findings.sentence]
    return ListDiagnostics(**inherited, lists=findings, question=_explain(question, run.design))


def _by_popularity(run: Run[LogSplit, Recommender], k: int) -> Table:
    held_out = run.held_out
    positives = held_out[(held_out["part"] == "test") & (held_out["target"] > 0)]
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
