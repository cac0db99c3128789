"""Describe the result of an imputation."""

import logging
from typing import Any

import numpy as np

from unskew.counts.gain import UNTESTABLE, caveat_on_reads
from unskew.counts.imputing.annotations import Annotations
from unskew.counts.imputing.imputed import LazyMatrix
from unskew.counts.model import NOT_FOR_TESTING, CountsModel

logger = logging.getLogger(__name__)


def summarise(
    imputed: LazyMatrix, is_written: np.ndarray, annotations: Annotations | None, batch: str | None
) -> dict[str, Any]:
    """Describe the result. Its `sentence` opens with whether imputing was worth it."""
    counts = imputed.counts
    model = imputed.model
    notes = [*model._record.notes, NOT_FOR_TESTING]
    lines = [
        _answer(model),
        _coverage(imputed, is_written),
        f"The scale is {model.scale.sentence}.",
        model.rule,
    ]
    if annotations:
        lines.append(_places(annotations, batch))

    summary = {
        "sentence": "\n".join([*lines, *notes]),
        "method": model.method,
        "cells": len(counts),
        "genes": len(counts.genes),
        "cells_in": counts.origin.cells,
        "scale": model.scale.sentence,
        "zeros": model.rule,
        "modelled_genes": list(counts.genes[imputed.modelled & is_written]),
        "empty_cells": list(counts.cells[imputed.cells.empty]),
        "empty_genes": list(counts.genes[counts.cells_per_gene == 0]),
        "notes": notes,
    }
    if gain := model._record.gain:
        summary["rmse"] = {"imputed": gain.imputed, "unimputed": gain.unimputed}
    if annotations:
        summary |= annotations.keys
    return summary


def warn_of_empty(summary: dict[str, Any]) -> None:
    if cells := summary["empty_cells"]:
        message = "%d cells have no modelled gene, and are not imputed: %s"
        logger.warning(message, len(cells), _first_few(cells))
    if genes := summary["empty_genes"]:
        message = "%d genes are in no cell, and are not learned from: %s"
        logger.warning(message, len(genes), _first_few(genes))


def _answer(model: CountsModel) -> str:
    gain = model._record.gain
    if model.method == "none":
        return "Nothing is imputed: the values are only normalised."
    if gain is None:
        return UNTESTABLE
    sentences = [
        gain.sentence(model.method),
        "That is half of the molecules predicting the rest, in the cells that it was fitted on.",
        *caveat_on_reads(model.scale.library),
    ]
    return " ".join(sentences)


def _coverage(imputed: LazyMatrix, is_written: np.ndarray) -> str:
    counts = imputed.counts
    is_detected = counts.cells_per_gene > 0
    n_imputed = np.sum(is_detected & is_written & imputed.modelled)
    n_raw = np.sum(is_detected & is_written & ~imputed.modelled)
    n_left_out = np.sum(is_detected & ~is_written)

    extent = f"{n_imputed:,} detected genes in {len(counts):,} cells."
    if not (n_raw or n_left_out):
        return f"The result covers all {extent}"
    sentence = f"The result covers {extent}"
    if n_raw:
        sentence += f" The model lacks {n_raw:,} more, which stay raw, on the same scale."
    if n_left_out:
        sentence += (
            f" A layer holds only the genes of X, so {n_left_out:,} more of raw are left out. "
            "For those too, write a table."
        )
    return sentence


def _places(annotations: Annotations, batch: str | None) -> str:
    keys = annotations.keys
    sentence = f"The new layer is {keys['layer']!r}, and obsm[{keys['obsm']!r}] is for clustering"
    if batch:
        sentence += f", with the effect of {batch!r} removed"
    return f"{sentence}."


def _first_few(names: list[str]) -> str:
    if len(names) > 3:
        return f"{', '.join(names[:3])}, ..."
    return f"{', '.join(names)}."
