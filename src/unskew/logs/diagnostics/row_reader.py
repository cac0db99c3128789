"""A saved model's scores for rows of ratings other than those that it was trained on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import torch
from torch import nn

from unskew.kernels import Entries
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.methods.rating.autorec import AutoRec, Stars
from unskew.logs.methods.rating.nade import SIDES, Nade
from unskew.logs.methods.rating.nade_scorer import LevelLogits, Levels
from unskew.logs.methods.rating.ordinal import nearest
from unskew.logs.methods.rating.settings import Rows, norm_of
from unskew.logs.scorers.product import Product
from unskew.logs.serving.parts import RecommenderParts

Scores: TypeAlias = Callable[[Entries, np.ndarray, np.ndarray], np.ndarray]
"""Takes some rows' labels, those rows' positions, and some columns. Gives rows × columns."""

_AUTOREC_ROWS: dict[str, Rows] = {"autorec-item": "item", "autorec-user": "user"}


@dataclass(frozen=True)
class RowReader:
    side: Rows
    rows: Vocabulary
    columns: Vocabulary
    scores: Scores


def reader_of(model: RecommenderParts) -> RowReader | None:
    """None if the model reads no row of ratings."""
    name = model.record.method.removesuffix("-sn")
    if name in _AUTOREC_ROWS:
        side, build = _AUTOREC_ROWS[name], _autorec
    elif name in SIDES:
        side, build = SIDES[name][0], _nade
    else:
        return None
    if side == "item":
        return RowReader(side, model.scores.items, model.scores.users, build(model, side))
    return RowReader(side, model.scores.users, model.scores.items, build(model, side))


def _autorec(model: RecommenderParts, side: Rows) -> Scores:
    scorer, profile, weights = model.scores.scorer, model.record.profile, model.extras
    assert isinstance(scorer, Product)
    width, hidden = weights["encoder"].shape
    network = AutoRec(width, hidden, torch.Generator(), model.record.settings.get("layers", 1))
    _load(network, weights)
    stars, norm = Stars.of(profile.targets), norm_of(model.record.settings, profile, side)
    decoder, offsets = (
        (scorer.users, scorer.user_offsets)
        if side == "item"
        else (scorer.items, scorer.item_offsets)
    )

    def scores(labels: Entries, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        pattern, values = labels.pattern, stars(labels).values
        codes = network.encode(pattern, norm(values, pattern) if norm else values).numpy()
        raw = codes @ decoder[columns].T + offsets[columns]
        return raw.clip(profile.targets.minimum, profile.targets.maximum)

    return scores


def _nade(model: RecommenderParts, side: Rows) -> Scores:
    scorer, weights = model.scores.scorer, model.extras
    assert isinstance(scorer, Levels)
    levels, width, hidden = weights["encoder"].shape
    norm = norm_of(model.record.settings, model.record.profile, side)
    network = Nade(levels, width, hidden, torch.Generator(), norm)
    _load(network, weights)

    def scores(labels: Entries, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        context = torch.from_numpy(nearest(scorer.values, labels.values.numpy())).int()
        codes = network.encode(Entries(labels.pattern, context)).numpy()
        # CF-UIcA's other side keeps its codes, and has these rows as its columns.
        sides = {
            name: replace(own, codes=codes)
            if name == side
            else LevelLogits(own.codes, own.decoder[rows], own.offsets[rows])
            for name, own in scorer.sides.items()
        }
        pairs = np.arange(len(rows)).repeat(len(columns)), np.tile(columns, len(rows))
        users, items = pairs[::-1] if side == "item" else pairs
        return Levels(scorer.values, sides)(users, items).reshape(len(rows), len(columns))

    return scores


def _load(network: nn.Module, encoder: dict[str, np.ndarray]) -> None:
    """The decoder is in the model's scorer."""
    network.load_state_dict({name: torch.tensor(w) for name, w in encoder.items()}, strict=False)
    network.requires_grad_(False)
