"""A model's lists as a policy: its first item in the first slot, and so on."""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unskew.errors import ConfigError, DataError
from unskew.io.ids import as_ids
from unskew.logs.data.context_columns import Levels, anyone
from unskew.logs.data.fingerprint import shares_rows, standing_for_users
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Context
from unskew.logs.data.splits import LogSplit
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.impression_model import Columns, ImpressionModel, Impressions
from unskew.logs.model import Recommender
from unskew.logs.policy.target_policy import Policy, joint_codes, ranks_of
from unskew.logs.policy.valuation import PolicyReplay, drawn_evenly, slots_of
from unskew.stats.estimate import Estimate

logger = logging.getLogger(__name__)

_REPEATING = 0.01
"""A log repeats itself if this share of its rows shows a user an item once more."""
_REQUESTS_PER_BLOCK = 1 << 16


def impressions_of(model: Recommender) -> Impressions:
    return model._impressions if isinstance(model, ImpressionModel) else Impressions({}, False)


def expected_labels(model: Recommender, rows: pd.DataFrame, levels: Levels) -> np.ndarray:
    """The scores of a data set's own rows, for the slot, context and time that each one had."""
    if isinstance(model, ImpressionModel):
        return model._held_out(rows, levels)
    columns = [str(model._record.columns[role]) for role in ("user", "item")]
    pairs = rows[["user", "item"]].set_axis(columns, axis=1)
    if model._time_effects and "time" in rows:
        pairs[model._time_column] = rows["time"].to_numpy()
    return model.predict(pairs)["score"].to_numpy()


@dataclass(frozen=True, eq=False)
class ModelPolicy:
    model: Recommender
    context: Context
    """The log's."""
    keep_seen: bool

    @classmethod
    def of(cls, model: Recommender, rows: Interactions, context: Context) -> "ModelPolicy":
        """The lists may repeat what a user has seen only if the logging policy does too."""
        anonymous = impressions_of(model).anonymous
        if context.anonymous and not anonymous:
            raise ConfigError("The model's lists are by user, so give the log's --user COLUMN.")
        users, items = model._users.encode(rows.users), model._items.encode(rows.items)
        if (items == UNKNOWN).all():
            raise DataError(
                f"The model knows none of the log's items (such as {rows.items[0]!r}). Check "
                "--item, and that both use the same ids."
            )
        if not anonymous and (users == UNKNOWN).all():
            logger.warning("The model knows none of the log's users, so they all get one list.")
        again = pd.Series(rows.pair_keys()).duplicated().to_numpy()
        again |= model._seen[users, items] & (items != UNKNOWN)
        return cls(model, context, anonymous or bool(again.mean() > _REPEATING))

    @property
    def note(self) -> str:
        if impressions_of(self.model).anonymous:
            return "The policy is the model's best items for each request."
        if self.keep_seen:
            return (
                "The policy is the model's best items for each user, seen or not, since the log "
                "repeats items too. Those are the lists of `unskew recommend --keep-seen`."
            )
        return "The policy is the model's best items among those that each user had not seen."

    def __call__(self, rows: Interactions, items: Vocabulary, slots: np.ndarray | None) -> Policy:
        order, own = self.model._order, impressions_of(self.model)
        users = order.users.encode(anyone(len(rows)) if own.anonymous else rows.users)
        columns = own.recoded(rows.extras, self.context.levels, len(rows)) if own.effects else {}
        requests, ranks = joint_codes([users, *columns.values()], len(rows)), ranks_of(rows, slots)
        chosen, blocks = np.full(len(rows), UNKNOWN), requests // _REQUESTS_PER_BLOCK
        for at in pd.Series(blocks).groupby(blocks).indices.values():
            _, first, asking = np.unique(requests[at], return_index=True, return_inverse=True)
            theirs = {role: column[at[first]] for role, column in columns.items()}
            best = self._best(users[at[first]], theirs, int(ranks[at].max()))
            listed = ranks[at] <= best.shape[1]
            chosen[at[listed]] = best[asking[listed], ranks[at[listed]] - 1]
        places = items.encode(as_ids(order.items.ids))
        return Policy.of(chosen, np.arange(len(places)), places, np.ones(len(places)), len(items))

    def _best(self, users: np.ndarray, columns: Columns, k: int) -> np.ndarray:
        order, asking = self.model._order, users
        if columns:
            assert isinstance(self.model, ImpressionModel)
            order = replace(order, scorer=self.model._in_context(order.scorer, users, columns))
            asking = np.arange(len(users))
        return order.best(asking, k, None, None if self.keep_seen else order.seen, users)[0]


def trained_on(model: Recommender, rows: Interactions, context: Context) -> bool:
    own, profile = impressions_of(model), model._record.profile
    if own.anonymous:
        columns = own.recoded(rows.extras, context.levels, len(rows))
        rows = replace(rows, users=anyone(len(rows)), extras=columns)
    shared = shares_rows(model._extras, rows, standing_for_users(own.anonymous, own.levels))
    if shared is not None:
        return shared
    logger.warning("This model is too old to tell its training rows. Be sure that these are new.")
    return profile.rows == len(rows) and math.isclose(profile.targets.mean, rows.targets.mean())


def lift_between(split: LogSplit, new: Recommender, old: Recommender) -> tuple[Estimate, float]:
    """On a split's test rows: what `new` earns over `old`, and what `old` earns."""
    rows, context = split.test, split.training.context
    if split.tested_on == "random":
        rows = drawn_evenly(rows)
    if "propensity" not in rows.extras:
        raise ConfigError(
            "retrain.lift needs propensities or a random sample. Give one, or remove it."
        )
    ours, theirs = (
        PolicyReplay.of(
            rows, ModelPolicy.of(model, rows, context), slots_of(rows), context.levels, 0
        )
        for model in (new, old)
    )
    gain, span = ours.weighted.gain_over(theirs.weighted), float(np.ptp(rows.targets))
    # What the rows cannot judge counts against the challenger.
    doubt = max(1 if any(t.obstacles()) else t.support.untried for t in (ours, theirs)) * span
    widened = replace(gain, low=gain.low - doubt, high=gain.high + doubt)
    return widened, theirs.weighted.value().value
