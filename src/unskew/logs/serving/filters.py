"""Resolve a caller's item filters against a model's catalogue."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING

import numpy as np

from unskew.errors import ConfigError
from unskew.logs.data.vocabulary import UNKNOWN
from unskew.logs.serving.exploration import Exploration
from unskew.logs.serving.item_table import ItemTable
from unskew.logs.serving.lists import ListOptions, positions, require_k
from unskew.logs.serving.parts import RecommenderParts
from unskew.logs.serving.selection import Ids, ItemsByUser, Selection

if TYPE_CHECKING:
    from unskew.logs.serving.rules import Rules


def selection_of(parts: RecommenderParts) -> Selection:
    return Selection(parts.record.columns, parts.scores.users, parts.list_ranking.items)


def item_table(parts: RecommenderParts) -> ItemTable:
    if parts.item_table is None:
        raise ConfigError(
            "The model has no item features to show or to filter by. Give --item-features "
            "FILE, with the item ids in its first column."
        )
    return parts.item_table


def list_options(
    parts: RecommenderParts,
    k: int,
    *,
    items: Ids | None,
    exclude: Ids | None,
    where: Mapping[str, object] | None,
    keep_seen: bool,
    drop_seen: bool,
    max_per: Mapping[str, int] | None,
    novelty: float,
    explain: bool,
    device: str,
    exploration: Exploration | None,
) -> ListOptions:
    """Translate the arguments of `recommend` from ids to positions."""
    if exploration and exploration.share and max_per:
        raise ConfigError("A random item could break --max-per. Leave out that or --explore.")
    require_k(k)
    catalogue = parts.list_ranking.items
    selection = selection_of(parts)
    if keep_seen and drop_seen:
        raise ConfigError("--keep-seen and --drop-seen contradict each other. Give one.")
    masks = []
    if parts.available is not None:
        masks.append(parts.available)
    allowed_by_user = excluded_by_user = None

    def mask_of(item_positions: np.ndarray) -> np.ndarray:
        return np.bincount(item_positions, minlength=len(catalogue)) > 0

    if items is not None:
        allowed = selection.items_by_user(items, "--items")
        if isinstance(allowed, ItemsByUser):
            allowed_by_user = allowed
        else:
            masks.append(mask_of(allowed))
    if exclude is not None:
        excluded = selection.items_by_user(exclude, "--exclude")
        if isinstance(excluded, ItemsByUser):
            excluded_by_user = excluded
        else:
            masks.append(~mask_of(excluded))
    if where:
        matching = positions(catalogue, item_table(parts).matching(where))
        masks.append(mask_of(matching[matching != UNKNOWN]))
    if parts.anonymous and (allowed_by_user or excluded_by_user):
        raise ConfigError(
            "This model learnt from no user ids, so --items and --exclude cannot be for one "
            "user. Remove their user column."
        )

    candidates = None
    if masks:
        candidates = np.flatnonzero(np.all(masks, axis=0))
    return ListOptions(
        k=k,
        candidates=candidates,
        allowed=allowed_by_user,
        excluded=excluded_by_user,
        keep_seen=keep_seen or parts.anonymous or (parts.record.offers_again and not drop_seen),
        explain=explain,
        device=device,
        exploration=exploration,
        rules=_rules(parts, max_per, novelty),
    )


def _rules(
    parts: RecommenderParts, max_per: Mapping[str, int] | None, novelty: float
) -> "Rules | None":
    if not (isinstance(novelty, Real) and 0 <= novelty <= 1):
        raise ConfigError(f"--novelty is {novelty!r}. Give a number from 0 to 1.")
    if not (max_per or novelty):
        return None
    from unskew.logs.serving.rules import Rules  # imports Numba

    max_per = max_per or {}
    if not isinstance(max_per, Mapping) or not all(
        isinstance(most, Integral) and most >= 1 for most in max_per.values()
    ):
        raise ConfigError("--max-per takes, for each feature, a whole number of 1 or more.")
    order = parts.list_ranking
    caps = [
        (item_table(parts).values_of(name, order.items.ids), most) for name, most in max_per.items()
    ]
    return Rules(order.popularity, float(novelty), caps)
