"""What a fitted recommender is made of, and how that is stored."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field

from unskew.core import storage
from unskew.core.model import Record, Stored
from unskew.io import Column
from unskew.io.conventions import Conventions
from unskew.io.times import DateOrder, TimeScale, are_hours_since_1970
from unskew.logs.context.effects import Effects
from unskew.logs.context.model import ContextModel
from unskew.logs.data.context_columns import Levels, anyone
from unskew.logs.data.interactions import GIVEN, Interactions
from unskew.logs.data.observations import Feedback, Goal
from unskew.logs.data.profile import LogProfile
from unskew.logs.position.examination import Examination
from unskew.logs.scorers.time_effects import TimeEffects
from unskew.logs.serving.item_table import ItemTable
from unskew.logs.serving.ranking import Ranking

DEFAULT_COLUMNS: dict[str, Column] = {"user": "user", "item": "item"}


class RecommenderRecord(Record):
    """How a recommender was made, and how its log was read."""

    kind: Feedback
    positive: str | None
    columns: dict[str, Column] = DEFAULT_COLUMNS
    """By role: the user and item columns, and any others that a history must have."""
    profile: LogProfile
    described: tuple[int, int] = 0, 0
    """How many of the last users, and of the last items, are known by their features alone."""
    dates: DateOrder | None = None
    dated: bool = False
    """Whether the log's times were dates."""
    conventions: Conventions = Conventions()
    """How the log marked gaps and wrote decimals."""
    goal: Goal | None = None
    """The question that the order of the scores answers."""
    picks_positive: str | None = None
    """The rule for a liked row in the model that orders the lists, if there is one."""
    dropped_features: list[str] = Field([])
    """The columns of a table of items that are only to be shown."""
    offers_again: bool = False
    """Whether lists hold items that the user has, unless the caller says otherwise."""

    @property
    def time_scale(self) -> TimeScale:
        return TimeScale(self.dated, self.dates)

    @property
    def rating_bounds(self) -> tuple[float, float] | None:
        """The lowest and highest rating, or None if the labels are binary."""
        if self.positive:
            return None
        return self.profile.targets.minimum, self.profile.targets.maximum


@dataclass(frozen=True, eq=False)
class RecommenderParts:
    """A scorer and the optional parts around it. Each step of a fit returns a changed copy."""

    record: RecommenderRecord
    scores: Ranking
    """Gives every score that the model reports. With position bias, it is for the best slot."""
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    """Arrays that scoring does not read: encoders, fingerprints and cross-fitted scores."""
    order: Ranking | None = None
    """A second model that orders the lists, where they should hold what users would pick."""
    examination: Examination | None = None
    context: ContextModel | None = None
    anonymous: bool = False
    """Whether the log had no user ids."""
    time_effects: TimeEffects | None = None
    item_table: ItemTable | None = None
    available: np.ndarray | None = None
    """Marks the items of `list_ranking` that are in today's table. It is never stored."""

    @property
    def list_ranking(self) -> Ranking:
        """The ranking that orders the lists."""
        return self.order or self.scores

    @property
    def context_levels(self) -> Levels:
        if self.context is None:
            return {}
        return self.context.levels

    @property
    def reads_requests(self) -> bool:
        """Whether a list is for a request, which a user id alone does not describe."""
        return self.context is not None or self.anonymous

    @property
    def reads_given(self) -> bool:
        """Whether each row to score must have the score of the user's own model."""
        return self.scores.scorer.reads_given

    def with_list_ranking(self, ranking: Ranking) -> Self:
        if self.order:
            return replace(self, order=ranking)
        return replace(self, scores=ranking)

    def with_record(self, **changes: object) -> Self:
        return replace(self, record=self.record.model_copy(update=changes))

    def with_extras(self, extras: dict[str, np.ndarray]) -> Self:
        return replace(self, extras=self.extras | extras)

    def encode(self, users: pd.Categorical, items: pd.Categorical) -> tuple[np.ndarray, np.ndarray]:
        """Turn pairs of ids into the scorer's positions."""
        return self.scores.users.encode(users), self.scores.items.encode(items)

    def base_scores(self, rows: Interactions) -> np.ndarray:
        """Score pairs with no regard to slot, context or time."""
        scorer = self.scores.scorer.with_given(rows.extras.get(GIVEN))
        return scorer(*self.encode(rows.users, rows.items))

    def expected_labels(self, rows: pd.DataFrame, levels: Levels) -> np.ndarray:
        """Score a data set's rows for the slot, context and time that each one had.

        `rows` is a frame of Interactions, whose context is encoded with `levels`.
        """
        if self.anonymous:
            user_ids = anyone(len(rows))
        else:
            user_ids = pd.Categorical(rows["user"])
        users, items = self.encode(user_ids, pd.Categorical(rows["item"]))
        scorer = self.scores.scorer
        if GIVEN in rows:
            scorer = scorer.with_given(rows[GIVEN].to_numpy(float))
        scores = scorer(users, items)
        if self.time_effects and "time" in rows:
            scores = self.at_times(scores, users, items, rows["time"].to_numpy(float))
        return self.as_shown(scores, rows, levels)

    def as_shown(self, scores: np.ndarray, rows: pd.DataFrame, levels: Levels) -> np.ndarray:
        """Move base scores to the context and slot of a data set's rows."""
        if self.context:
            columns = self.context.recode(rows, levels, len(rows))
            items = self.scores.items.encode(pd.Categorical(rows["item"]))
            scores = self.context.adjust(scores, columns, items)
        if self.examination:
            scores = scores * self.examination(rows)
        return scores

    def at_times(
        self, ratings: np.ndarray, users: np.ndarray, items: np.ndarray, times: np.ndarray
    ) -> np.ndarray:
        """Move predicted ratings to their times. A time of NaN moves nothing."""
        assert self.time_effects
        scale = self.record.profile.targets
        return (ratings + self.time_effects(users, items, times)).clip(scale.minimum, scale.maximum)

    def stored(self) -> Stored:
        """All but the record."""
        metadata, arrays = self.scores.stored()
        arrays |= storage.prefix_group("extras", self.extras)
        if self.order:
            order_metadata, order_arrays = self.order.stored()
            metadata["picks"] = order_metadata | {"described": self.order.described}
            arrays |= storage.prefix_group("picks", order_arrays)
        if self.item_table:
            arrays |= storage.prefix_group("item_table", self.item_table.stored())
        if self.time_effects:
            arrays |= storage.prefix_group("time_effects", self.time_effects.stored())
        if self.examination or self.reads_requests:
            impressions: dict[str, Any] = {
                "levels": list(self.context_levels.items()),
                "anonymous": self.anonymous,
                "examination": None,
                "effects": None,
            }
            if self.examination:
                impressions["examination"] = self.examination.stored()
            if self.context:
                impressions["effects"], effect_arrays = self.context.effects.stored()
                arrays |= storage.prefix_group("effects", effect_arrays)
            metadata["impressions"] = impressions
        return metadata, arrays

    @classmethod
    def restored(cls, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        if "dated" not in manifest:
            manifest = manifest | {"dated": _holds_dates(arrays)}
        record = RecommenderRecord.model_validate(manifest)
        order = examination = context = time_effects = item_table = None
        if picks := manifest.get("picks"):
            order = Ranking.restored(
                picks, storage.select_group("picks", arrays), picks["described"]
            )
        if item_arrays := storage.select_group("item_table", arrays):
            item_table = ItemTable.restored(item_arrays)

        impressions = manifest.get("impressions", {})
        if impressions.get("examination"):
            examination = Examination.restored(impressions["examination"])
        if impressions.get("effects"):
            effects = Effects.restored(
                impressions["effects"], storage.select_group("effects", arrays)
            )
            context = ContextModel(dict(impressions["levels"]), effects, record.rating_bounds)
        # Some stored models have both, and only their context ever moved a score.
        elif time_arrays := storage.select_group("time_effects", arrays):
            time_effects = TimeEffects.restored(time_arrays)

        return cls(
            record=record,
            scores=Ranking.restored(manifest, arrays, record.described),
            extras=storage.select_group("extras", arrays),
            order=order,
            examination=examination,
            context=context,
            anonymous=impressions.get("anonymous", False),
            time_effects=time_effects,
            item_table=item_table,
        )


def _holds_dates(arrays: dict[str, np.ndarray]) -> bool:
    """Migrate a model that has no record of its time scale, by the times that it stores."""
    for name, times in arrays.items():
        if name.endswith(".times") and len(times):
            return bool(are_hours_since_1970(times[len(times) // 2]))
    return False
