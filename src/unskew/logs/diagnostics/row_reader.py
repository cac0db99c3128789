"""Rebuild a saved AutoRec or NADE network, to score rows of ratings that it has not stored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import torch
from torch import nn

from unskew.kernels import Entries
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.methods.rating.autorec import AutoRec, StarScale
from unskew.logs.methods.rating.nade import SIDES, Nade
from unskew.logs.methods.rating.nade_scorer import LevelLogits, NadeScorer
from unskew.logs.methods.rating.ordinal import nearest_level
from unskew.logs.methods.rating.settings import RowSide, sparsity_norm_of
from unskew.logs.scorers.product import FactorScorer
from unskew.logs.serving.parts import RecommenderParts

Scores: TypeAlias = Callable[[Entries, np.ndarray, np.ndarray], np.ndarray]
"""Maps rows of labels, those rows' positions and some columns to (rows, columns) scores."""

_AUTOREC_ROWS: dict[str, RowSide] = {"autorec-item": "item", "autorec-user": "user"}


@dataclass(frozen=True)
class RowReader:
    """A model as a function of rows of ratings. `side` says whether a row is a user or an item."""

    side: RowSide
    rows: Vocabulary
    columns: Vocabulary
    scores: Scores


def reader_of(model: RecommenderParts) -> RowReader | None:
    """Rebuild the model's network. Return None if the model reads no row of ratings."""
    name = model.record.method.removesuffix("-sn")
    if name in _AUTOREC_ROWS:
        side = _AUTOREC_ROWS[name]
        scores = _autorec(model, side)
    elif name in SIDES:
        side = SIDES[name][0]
        scores = _nade(model, side)
    else:
        return None
    if side == "item":
        return RowReader(side, model.scores.items, model.scores.users, scores)
    return RowReader(side, model.scores.users, model.scores.items, scores)


def _autorec(model: RecommenderParts, side: RowSide) -> Scores:
    scorer = model.scores.scorer
    profile = model.record.profile
    weights = model.extras
    assert isinstance(scorer, FactorScorer)
    width, hidden = weights["encoder"].shape
    network = AutoRec(width, hidden, torch.Generator(), model.record.settings.get("layers", 1))
    _load(network, weights)
    stars = StarScale.of(profile.targets)
    norm = sparsity_norm_of(model.record.settings, profile, side)
    if side == "item":
        decoder = scorer.users
        offsets = scorer.user_offsets
    else:
        decoder = scorer.items
        offsets = scorer.item_offsets

    def scores(labels: Entries, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        values = stars(labels).values
        if norm:
            values = norm(values, labels.pattern)
        codes = network.encode(labels.pattern, values).numpy()
        raw = codes @ decoder[columns].T + offsets[columns]
        return raw.clip(profile.targets.minimum, profile.targets.maximum)

    return scores


def _nade(model: RecommenderParts, side: RowSide) -> Scores:
    scorer = model.scores.scorer
    weights = model.extras
    assert isinstance(scorer, NadeScorer)
    levels, width, hidden = weights["encoder"].shape
    norm = sparsity_norm_of(model.record.settings, model.record.profile, side)
    network = Nade(levels, width, hidden, torch.Generator(), norm)
    _load(network, weights)

    def scores(labels: Entries, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        context = torch.from_numpy(nearest_level(scorer.values, labels.values.numpy())).int()
        codes = network.encode(Entries(labels.pattern, context)).numpy()
        sides: dict[str, LevelLogits] = {}
        for name, logits in scorer.sides.items():
            if name == side:
                sides[name] = replace(logits, codes=codes)
            else:  # CF-UIcA's other side keeps its codes, and has these rows as its columns
                sides[name] = LevelLogits(logits.codes, logits.decoder[rows], logits.offsets[rows])

        score_pairs = NadeScorer(scorer.values, sides)
        pair_rows = np.arange(len(rows)).repeat(len(columns))
        pair_columns = np.tile(columns, len(rows))
        if side == "item":
            flat = score_pairs(pair_columns, pair_rows)
        else:
            flat = score_pairs(pair_rows, pair_columns)
        return flat.reshape(len(rows), len(columns))

    return scores


def _load(network: nn.Module, encoder: dict[str, np.ndarray]) -> None:
    """Load the encoder's weights only. The decoder is in the model's scorer."""
    network.load_state_dict({name: torch.tensor(w) for name, w in encoder.items()}, strict=False)
    network.requires_grad_(False)
