"""From rows as they were read to a data set that is fit to train on."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.data.interactions import Interactions, Observations
from unskew.data.threshold import Threshold
from unskew.data.vocabulary import UNKNOWN, Vocabulary
from unskew.errors import DataError

log = logging.getLogger(__name__)


def positive_rule(rule: str | None, *labels: np.ndarray) -> Threshold | None:
    """The given rule, or "1 is positive" for 0/1 labels. None means that the labels are ratings."""
    if rule is not None:
        return Threshold.parse(rule)
    binary = all(np.isin(part, (0, 1)).all() for part in labels)
    return Threshold("==", 1) if binary else None


def prepare(data: Observations, rule: str | None) -> Observations:
    """Decide the task from the labels, and check that the rows can serve it."""
    if data.random is not None:
        _check_shared_ids(data.log, data.random)
    positive = positive_rule(rule, *(part.labels for part in data.parts().values()))
    if positive is None:
        if data.random is None:
            return Observations(_last_ratings(data.log))
        log.warning(
            "The labels are ratings, so the random sample is pooled with the log. "
            "To debias with it, give a positive rule such as '>=4'."
        )
        return Observations(_last_ratings(data.log + data.random))

    random = None if data.random is None else replace(data.random, positive=positive)
    data = Observations(replace(data.log, positive=positive), random)
    targets = data.log.targets
    if targets.min() == targets.max():
        raise DataError(
            f"{'Every' if targets[0] else 'No'} logged label is positive under the rule "
            f"{positive}; the labels run from {data.log.labels.min():g} to "
            f"{data.log.labels.max():g}. Training needs both outcomes: change the positive rule, "
            "or add the rows with the other outcome."
        )
    return data


def _check_shared_ids(logged: Interactions, random: Interactions) -> None:
    for side, ours, theirs in (
        ("user", logged.users, random.users),
        ("item", logged.items, random.items),
    ):
        if (Vocabulary.of(ours).encode(theirs) == UNKNOWN).all():
            raise DataError(
                f"The log and the random sample share no {side} ids (such as {ours[0]!r} and "
                f"{theirs[0]!r}). Check that both use the same ids and column order."
            )


def _last_ratings(rows: Interactions) -> Interactions:
    superseded = pd.Series(rows.pair_keys()).duplicated(keep="last").to_numpy()
    if superseded.any():
        log.warning(
            "%d of %d ratings are followed by another for the same user and item. "
            "The last one of each pair is kept.",
            superseded.sum(),
            len(rows),
        )
    return rows[~superseded]
