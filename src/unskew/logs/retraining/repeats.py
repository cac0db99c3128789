"""What the gate says of a log whose users come back, beside the figure that decides."""

import numpy as np

from unskew.logs.data.splits import LogSplit
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.evaluation.repeats import scored_by_frequency
from unskew.logs.methods.topn import metrics
from unskew.stats.bootstrap import resample
from unskew.stats.scored import Scored


def describe_repeats(split: LogSplit, challenger: Scored, champion: Scored) -> str:
    """Give both models' NDCG on repeats and on new items, beside the baseline's."""
    k = metrics.CUTOFFS[0]
    baseline = _scored_by_frequency(split, k)

    def figure(rows: Scored, name: str) -> str:
        by_name = {m.name: m for m in metrics.catalogue_metrics([k]) + metrics.repeat_metrics(k)}
        value = by_name[f"{name}_ndcg_{k}"].measure(rows, resample(rows.n_users)).value
        if np.isfinite(value):
            return f"{value:.4f}"
        return "undefined"

    sentences = [f"Each user's most frequent items get {figure(baseline, 'catalogue')}."]
    for name, words in ("repeat", "repeats"), ("new", "new items"):
        sentences.append(
            f"On {words} the challenger gets {figure(challenger, name)}, the champion "
            f"{figure(champion, name)} and that baseline {figure(baseline, name)}."
        )
    return " ".join(sentences)


def _scored_by_frequency(split: LogSplit, k: int) -> Scored:
    earlier = split.training.with_validation_rows().log
    earlier = earlier[earlier.targets == 1]
    test = split.test[split.test.targets == 1]
    users = Vocabulary.of(test.users)
    items = Vocabulary.of(earlier.items, test.items)
    return scored_by_frequency(
        (users.encode(earlier.users), items.encode(earlier.items)),
        (users.encode(test.users), items.encode(test.items)),
        (len(users), len(items)),
        k,
    )
