"""Choose the rows that a top-N method trains and validates on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unskew.io.threshold import Threshold
from unskew.logs.data import baskets, chronology
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.data.splits import LogTraining
from unskew.logs.methods.topn.feedback import MAX_VALIDATION_USERS

_SHARE_HELD_AT_RANDOM = 0.1
_SHARE_HELD_BY_TIME = 0.2
_MOST_HELD_BY_TIME = 20


@dataclass(frozen=True, eq=False)
class ListTraining(LogTraining):
    """Rows for a fit that is judged by its lists."""

    keeps_validation_ranks: bool = False
    """Whether the model stores how it ranked the validation rows before it trained on them."""


def hold_out_for_lists(data: Observations, seed: int) -> ListTraining:
    """Hold out each user's last basket or latest new items or, without times, a random tenth."""
    log = as_implicit(data.log)

    def count_to_hold(item_counts: np.ndarray) -> np.ndarray:
        if "time" in log.extras:
            return np.floor(_SHARE_HELD_BY_TIME * item_counts).clip(1, _MOST_HELD_BY_TIME)
        return np.round(_SHARE_HELD_AT_RANDOM * item_counts).clip(1)

    if data.context.has_baskets and "time" in log.extras:
        held_out = baskets.baskets_back(log) == 0
    else:
        held_out = np.zeros(len(log), np.bool_)
    if not held_out.any():
        held_out = chronology.mark_latest_items(log, count_to_hold, seed)
    # Users are sampled by a hash of their ids, so that the order of the rows has no say.
    user_hashes = pd.util.hash_array(log.users.categories.to_numpy(object))[log.users.codes]
    validation_hashes = np.unique(user_hashes[held_out])
    if len(validation_hashes) > MAX_VALIDATION_USERS:
        held_out &= user_hashes < validation_hashes[MAX_VALIDATION_USERS]
    return ListTraining(log[~held_out], None, log[held_out], "log", data.context)


def list_training_of(training: LogTraining, seed: int) -> ListTraining:
    """Adapt a split's training part. Its validation rows serve if they tell what users pick."""
    if training.validated_on == "log" and training.log.positive and not _hides_repeats(training):
        return ListTraining(
            log=training.log,
            random=None,
            validation=training.validation,
            validated_on="log",
            context=training.context,
            keeps_validation_ranks=True,
        )
    return hold_out_for_lists(training.with_validation_rows(), seed)


def has_later_baskets(training: LogTraining) -> bool:
    """Whether the validation rows can teach what follows from a user's past with an item."""
    if not (training.context.has_baskets and "time" in training.log.extras):
        return False
    return bool(np.isin(training.validation.pair_keys(), training.log.pair_keys()).any())


def _hides_repeats(training: LogTraining) -> bool:
    """Validation rows that were drawn by pair hold no repeat, though the log has them."""
    return training.context.comes_back and not has_later_baskets(training)


def as_implicit(log: Interactions) -> Interactions:
    """Give a log of ratings a positive rule: those above the mean are liked."""
    if log.positive is not None:
        return log
    liked = log.labels[log.labels > log.labels.mean()]
    if len(liked) == 0:  # all ratings are equal
        liked = log.labels
    return replace(log, positive=Threshold(">=", float(liked.min())))
