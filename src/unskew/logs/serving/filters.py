"""Resolve a caller's item filters against a model's catalogue."""

from collections.abc import Mapping

import numpy as np

from unskew.errors import ConfigError
from unskew.io import Source
from unskew.logs.data.vocabulary import UNKNOWN
from unskew.logs.readers.features import Descriptions
from unskew.logs.serving.exploration import Exploration
from unskew.logs.serving.item_table import ItemTable
from unskew.logs.serving.lists import ListOptions, positions, require_k
from unskew.logs.serving.parts import RecommenderParts
from unskew.logs.serving.selection import Ids, ItemsByUser, Selection


def selection_of(parts: RecommenderParts) -> Selection:
    return Selection(parts.record.columns, parts.scores.users, parts.list_ranking.items)


def item_table(parts: RecommenderParts, item_features: Source | None) -> ItemTable:
    """Return the caller's table of item features, or else the one from training."""
    if item_features is not None:
        items = parts.list_ranking.items
        features = Descriptions.read(item_features, "item", items, parts.record.columns["item"])
        return ItemTable(features.as_written())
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
    features: ItemTable | None,
    keep_seen: bool,
    explain: bool,
    device: str,
    exploration: Exploration | None,
) -> ListOptions:
    """Translate the arguments of `recommend` from ids to positions."""
    require_k(k)
    catalogue = parts.list_ranking.items
    selection = selection_of(parts)
    masks = []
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
    if features and where:
        matching = positions(catalogue, features.matching(where))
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
        keep_seen=keep_seen or parts.anonymous,
        explain=explain,
        device=device,
        exploration=exploration,
    )
