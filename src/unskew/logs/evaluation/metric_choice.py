"""Choose the metrics that a debiasing comparison reports, and their order."""

from collections.abc import Iterator

import numpy as np

from unskew.core.design import Design
from unskew.logs.data.splits import LogSplit
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.evaluation import list_evaluation
from unskew.logs.methods.topn.metrics import CUTOFFS, catalogue_metrics, repeat_metrics
from unskew.logs.plan import Question
from unskew.stats.metrics import Metric, metrics_of

_PER_USER_PREFIXES = "user_", "ndcg_", "recall_"


def all_metrics(design: Design) -> dict[str, Metric]:
    list_metrics = catalogue_metrics(list_evaluation.cutoffs(design)) + repeat_metrics(CUTOFFS[0])
    return {metric.name: metric for metric in list_metrics} | _score_metrics(design)


def informative_metrics(design: Design, split: LogSplit) -> list[Metric]:
    """Return the metrics that can tell methods apart on this split, the deciding one first."""
    if list_evaluation.applies(split):
        metrics = all_metrics(design)
    else:
        metrics = _score_metrics(design)
    useless = set(_constant_metrics(design, split))
    if not split.training.context.comes_back:
        useless.update(metric.name for metric in repeat_metrics(CUTOFFS[0]))
    if split.training.context.anonymous:
        useless.update(name for name in metrics if name.startswith(_PER_USER_PREFIXES))
    deciding = Question.of(split).metric
    # user_auc comes second, since it decides where the first cannot score the methods.
    return sorted(
        (metric for name, metric in metrics.items() if name not in useless),
        key=lambda metric: (metric.name != deciding, metric.name != "user_auc"),
    )


def _score_metrics(design: Design) -> dict[str, Metric]:
    return metrics_of("debiasing", design.cutoffs, design.ranking_convention)


def _constant_metrics(design: Design, split: LogSplit) -> Iterator[str]:
    """Name the metrics in which every method would score the same on these test rows."""
    n_items = len(Vocabulary.of(split.training.log.items, split.training.validation.items))
    for k in list_evaluation.cutoffs(design):
        if n_items <= k:
            yield f"catalogue_recall_{k}"
    row_counts = np.bincount(split.test.users.codes)
    positive_counts = np.bincount(split.test.users.codes, split.test.targets)
    # Only a user with both kinds of row has an order to get right.
    mixed_counts = row_counts[(positive_counts > 0) & (positive_counts < row_counts)]
    for k in design.cutoffs:
        if len(mixed_counts) == 0:
            yield f"ndcg_{k}"
        if not np.any(mixed_counts > k):
            yield f"recall_{k}"
