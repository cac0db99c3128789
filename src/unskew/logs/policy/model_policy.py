"""A model's lists as a policy: its first item in the first slot, and so on."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from unskew.errors import ConfigError, DataError
from unskew.io.ids import as_ids
from unskew.logs.context.model import ContextColumns, RequestScorer
from unskew.logs.data.context_columns import anyone
from unskew.logs.data.fingerprint import request_columns, shares_rows
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import LogMetadata
from unskew.logs.data.splits import LogSplit
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.policy.target_policy import Policy, joint_codes, ranks_of
from unskew.logs.policy.valuation import PolicyReplay, slots_of, with_uniform_propensities
from unskew.logs.serving.parts import RecommenderParts
from unskew.stats.estimate import Estimate

logger = logging.getLogger(__name__)

_REPEATING = 0.01
"""A log repeats itself if this share of its rows shows a user an item once more."""
_REQUESTS_PER_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class ModelPolicy:
    """The deterministic policy that shows each request the model's best items."""

    model: RecommenderParts
    log_context: LogMetadata
    keep_seen: bool

    @classmethod
    def of(cls, model: RecommenderParts, rows: Interactions, context: LogMetadata) -> Self:
        """The lists may repeat what a user has seen only if the logging policy does too."""
        if context.anonymous and not model.anonymous:
            raise ConfigError("The model's lists are by user, so give the log's --user COLUMN.")
        users, items = model.encode(rows.users, rows.items)
        if (items == UNKNOWN).all():
            raise DataError(
                f"The model knows none of the log's items (such as {rows.items[0]!r}). Check "
                "--item, and that both use the same ids."
            )
        if not model.anonymous and (users == UNKNOWN).all():
            logger.warning("The model knows none of the log's users, so they all get one list.")
        is_repeat = pd.Series(rows.pair_keys()).duplicated().to_numpy()
        is_repeat |= model.scores.seen[users, items] & (items != UNKNOWN)
        always = model.anonymous or model.record.offers_again
        return cls(model, context, always or bool(is_repeat.mean() > _REPEATING))

    @property
    def note(self) -> str:
        if self.model.anonymous:
            return "The policy is the model's best items for each request."
        if self.keep_seen:
            return "The policy is the model's best items for each user, seen or not."
        return "The policy is the model's best items among those that each user had not seen."

    def recommend_keywords(self, rows: Interactions) -> dict[str, int | bool]:
        """Return the keywords with which `recommend` gives the lists that fill these rows."""
        keywords = {"k": int(ranks_of(rows, slots_of(rows)).max())}
        if self.keep_seen and not (self.model.anonymous or self.model.record.offers_again):
            keywords["keep_seen"] = True
        return keywords

    def __call__(self, rows: Interactions, items: Vocabulary, slots: np.ndarray | None) -> Policy:
        """Find the item that the model would have put in each row's slot."""
        ranking = self.model.list_ranking
        rows = _as_model_reads(self.model, rows, self.log_context)
        users = ranking.users.encode(rows.users)
        columns = {}
        if self.model.context:
            columns = {role: rows.extras[role] for role in self.model.context.roles}
        ranks = ranks_of(rows, slots)

        # Rows with the same user and context share one list.
        requests = joint_codes([users, *columns.values()], len(rows))
        blocks = requests // _REQUESTS_PER_BLOCK
        chosen = np.full(len(rows), UNKNOWN)
        for block in pd.Series(blocks).groupby(blocks).indices.values():
            _, first, request_of_row = np.unique(
                requests[block], return_index=True, return_inverse=True
            )
            block_columns = {role: column[block[first]] for role, column in columns.items()}
            lists = self._top_items(users[block[first]], block_columns, int(ranks[block].max()))
            is_listed = ranks[block] <= lists.shape[1]
            listed_rows = block[is_listed]
            chosen[listed_rows] = lists[request_of_row[is_listed], ranks[listed_rows] - 1]

        log_items = items.encode(as_ids(ranking.items.ids))
        model_items = np.arange(len(log_items))
        return Policy.of(chosen, model_items, log_items, np.ones(len(log_items)), len(items))

    def _top_items(self, users: np.ndarray, columns: ContextColumns, k: int) -> np.ndarray:
        ranking = self.model.list_ranking
        queries = users
        if self.model.context:
            scorer = RequestScorer(ranking.scorer, self.model.context, users, columns)
            ranking = replace(ranking, scorer=scorer)
            queries = np.arange(len(users))
        excluded = None if self.keep_seen else ranking.hidden
        lists, _ = ranking.top_k(queries, k, None, excluded, users)
        return lists


def trained_on(model: RecommenderParts, rows: Interactions, context: LogMetadata) -> bool:
    """Return whether the model learnt from some of these rows."""
    columns = request_columns(model.anonymous, model.context_levels)
    shared = shares_rows(model.extras, _as_model_reads(model, rows, context), columns)
    if shared is not None:
        return shared
    logger.warning("This model is too old to tell its training rows. Be sure that these are new.")
    profile = model.record.profile
    return profile.rows == len(rows) and math.isclose(profile.targets.mean, rows.targets.mean())


def _as_model_reads(
    model: RecommenderParts, rows: Interactions, context: LogMetadata
) -> Interactions:
    """Put context in the model's codes, and drop the users if the model has none."""
    if model.anonymous:
        rows = replace(rows, users=anyone(len(rows)))
    if model.context:
        columns = model.context.recode(rows.extras, context.levels, len(rows))
        rows = replace(rows, extras={**rows.extras, **columns})
    return rows


def lift_between(
    split: LogSplit, challenger: RecommenderParts, champion: RecommenderParts
) -> tuple[Estimate, float]:
    """Estimate what the challenger earns over the champion on the test rows, and the latter's."""
    rows = split.test
    context = split.training.context
    if split.tested_on == "random":
        rows = with_uniform_propensities(rows)
    if "propensity" not in rows.extras:
        raise ConfigError(
            "retrain.lift needs propensities or a random sample. Give one, or remove it."
        )

    def replay(model: RecommenderParts) -> PolicyReplay:
        policy = ModelPolicy.of(model, rows, context)
        return PolicyReplay.of(rows, policy, slots_of(rows), context.levels, 0)

    new = replay(challenger)
    old = replay(champion)
    gain = new.estimator.gain_over(old.estimator)

    # What the rows cannot judge counts against the challenger.
    unsupported = max(new.support.untried, old.support.untried)
    if any(new.obstacles()) or any(old.obstacles()):
        unsupported = 1
    doubt = unsupported * float(np.ptp(rows.targets))
    widened = replace(gain, low=gain.low - doubt, high=gain.high + doubt)
    return widened, old.estimator.value().value
