"""What retraining needs to know about a log."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.core.design import Design
from unskew.core.retrainable import Fault, LabelType, Retrainable, ScoredLabels
from unskew.logs.data import context_columns, splits
from unskew.logs.data.interactions import GIVEN, Interactions
from unskew.logs.data.observations import Feedback, LogMetadata, Observations
from unskew.logs.data.splits import LogSplit
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.evaluation import list_evaluation
from unskew.logs.fit.topn_rows import as_implicit
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.topn.metrics import CUTOFFS, catalogue_metrics, repeat_metrics
from unskew.logs.model import Recommender, parts_of
from unskew.logs.plan import LIST_METRIC, Question
from unskew.logs.policy.model_policy import lift_between
from unskew.logs.retraining.drift import drift_of
from unskew.logs.retraining.id_checks import id_faults
from unskew.logs.retraining.repeats import describe_repeats
from unskew.stats.estimate import Estimate
from unskew.stats.metrics import LOG_LOSS, RMSE, Metric
from unskew.stats.scored import Scored


class RetrainableLog(Retrainable[Observations, LogSplit, Recommender]):
    keeps_units_whole = False

    def rows(self, data: Observations, model: Recommender) -> pd.DataFrame:
        tables = []
        for part, rows in data.parts().items():
            identity = _identity(rows, data.context)
            table = {
                "part": pd.Categorical([part], ["log", "random"]).repeat(len(rows)),
                "judged": part == splits.evaluation_source(data),
                "key": pd.util.hash_pandas_object(identity, index=False),
                "unit": pd.util.hash_pandas_object(pd.Series(rows.users), index=False),
                "time": rows.extras.get("time", np.nan),
                "target": rows.targets,
            }
            tables.append(pd.DataFrame(table))
        return pd.concat(tables, ignore_index=True)

    def key_columns(self, data: Observations) -> list[str]:
        first_row = np.arange(1)
        return [
            f"{part} {column}"
            for part, rows in data.parts().items()
            for column in _identity(rows[first_row], data.context)
        ]

    def rows_learnt(self, model: Recommender) -> int:
        return parts_of(model).record.profile.rows

    def select(self, data: Observations, positions: np.ndarray) -> Observations:
        in_log = positions < len(data.log)
        random = None
        if data.random:
            random = data.random[positions[~in_log] - len(data.log)]
        return Observations(data.log[positions[in_log]], random or None, data.context)

    def label_type(self, data: Observations) -> LabelType:
        if data.log.positive is None:
            return "number"
        if data.context.kind is Feedback.POSITIVES and not data.random:
            return "none"
        return "binary"

    def label_meaning(self, subject: Observations | Recommender) -> str:
        if isinstance(subject, Recommender):
            kind = parts_of(subject).record.kind
            rule = parts_of(subject).record.positive
        else:
            kind = subject.context.kind
            rule = str(subject.log.positive or "")
        if kind is Feedback.POSITIVES:
            return "every logged row is a positive"
        if rule:
            return f"positive means {rule}"
        return "the labels are ratings"

    def scored_labels(self, model: Recommender, data: Observations) -> ScoredLabels:
        rows = data.random or data.log
        parts = parts_of(model)
        users, items = parts.encode(rows.users, rows.items)
        known = items != UNKNOWN
        if not data.context.anonymous:
            known &= users != UNKNOWN
        if parts.reads_given and GIVEN not in rows.extras:
            known[:] = False  # logged rows have no given scores
        rows = rows[known]
        if data.context.kind is Feedback.POSITIVES and (rows.targets == 1).all():
            # Other rows' items are the negatives, so that popularity alone earns nothing.
            shuffled = np.random.default_rng(0).permutation(len(rows))
            rows += replace(rows, items=rows.items[shuffled], labels=np.zeros(len(rows)))
        scores = np.empty(0)
        if rows:
            scores = parts.expected_labels(rows.to_frame(), data.context.levels)
        return ScoredLabels(scores, rows.targets, rows.users.codes)

    def input_faults(
        self,
        model: Recommender,
        known: Observations,
        batch: Observations,
        subject: str,
        fewest_ids: int,
    ) -> Iterator[Fault]:
        ids = parts_of(model).scores
        new = batch.random or batch.log
        old = known.log
        if batch.random:
            old = known.random or batch.random[np.arange(0)]
        if not batch.context.anonymous:
            yield from id_faults("user", ids.users, old.users, new.users, subject, fewest_ids)
        yield from id_faults("item", ids.items, old.items, new.items, subject, fewest_ids)

    def drift(self, model: Recommender, data: Observations, new: Observations) -> dict[str, float]:
        return drift_of(parts_of(model), data, new.log)

    def predictor(self, model: Recommender) -> IndexedScorer:
        scores = parts_of(model).scores
        items = scores.items
        if scores.stand_ins:  # the scorer has no positions for those items
            items = Vocabulary(items.ids[: scores.n_scored])
        return IndexedScorer(scores.scorer, scores.users, items)

    def split_of(self, training: Observations, test: Observations, seed: int) -> LogSplit:
        return splits.with_test_rows(training, test.random or test.log, seed)

    def all_but_test(self, split: LogSplit) -> Observations:
        return split.training.with_validation_rows()

    def scored(self, model: Recommender, split: LogSplit, design: Design, metric: Metric) -> Scored:
        parts = parts_of(model)
        list_metrics = catalogue_metrics(list_evaluation.cutoffs(design)) + repeat_metrics(
            CUTOFFS[0]
        )
        reads_lists = any(metric.name == list_metric.name for list_metric in list_metrics)
        test = split.test
        if reads_lists:
            test = replace(test, positive=as_implicit(self.all_but_test(split).log).positive)
        rows = test.to_frame().assign(part="test", target=test.targets, key=test.pair_keys())
        users = Vocabulary.of(test.users)
        scores = parts.expected_labels(rows, split.training.context.levels)
        details = {}
        if reads_lists:
            details = list_evaluation.details(parts, split, rows, design)
        truth = test.extras.get("truth")
        return Scored(users.encode(test.users), len(users), test.targets, scores, truth, details)

    def guard_metrics(self, champion: Recommender, split: LogSplit) -> list[Metric]:
        """A recommender serves both scores and lists, whichever of them decides."""
        question = Question.of(split)
        parts = parts_of(champion)
        guards = []
        lists_hold_picks = parts.order is not None or parts.record.goal == "picked"
        if question.goal == "picked" and lists_hold_picks:
            guards += [m for m in catalogue_metrics(CUTOFFS) if m.name == LIST_METRIC]
        if not question.only_ranks:
            guards.append(LOG_LOSS if question.binary else RMSE)
        return guards

    def remark(self, split: LogSplit, metric: Metric, challenger: Scored, champion: Scored) -> str:
        if split.training.context.comes_back and metric.name == LIST_METRIC:
            return describe_repeats(split, challenger, champion)
        return ""

    def lift(
        self, split: LogSplit, challenger: Recommender, champion: Recommender
    ) -> tuple[Estimate, float]:
        return lift_between(split, parts_of(challenger), parts_of(champion))


def _identity(rows: Interactions, context: LogMetadata) -> pd.DataFrame:
    """The columns that stay the same for a row in every export.

    The batches of a log without users do not, nor do the codes of a context's words.
    """
    columns = {"item": rows.items}
    if not context.anonymous:
        columns["user"] = rows.users
    for name in ("time", "position"):
        if name in rows.extras:
            columns[name] = rows.extras[name]
    identity = pd.DataFrame(columns)
    if context.anonymous:
        numbers = {header: None for header, words in context.levels.items() if words is None}
        identity = identity.join(
            context_columns.as_written(rows.extras, numbers).add_prefix("context ")
        )
    return identity
