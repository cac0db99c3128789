"""Describe the result of an imputation."""

import logging
from typing import Any

from unskew.counts.gain import UNTESTABLE, caveat_on_reads
from unskew.counts.imputing.annotations import Annotations
from unskew.counts.imputing.imputed import LazyMatrix
from unskew.counts.model import NOT_FOR_TESTING, CountsModel

logger = logging.getLogger(__name__)


def summarise(
    imputed: LazyMatrix, annotations: Annotations | None, batch: str | None
) -> dict[str, Any]:
    """Describe the result. Its `sentence` opens with whether imputing was worth it."""
    counts = imputed.counts
    model = imputed.model
    notes = [*model._record.notes, NOT_FOR_TESTING]
    lines = [
        _answer(model),
        _coverage(imputed),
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
        "modelled_genes": list(counts.genes[imputed.modelled]),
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
        "That is one half of the training molecules predicting the other.",
        *caveat_on_reads(model.scale.library),
    ]
    return " ".join(sentences)


def _coverage(imputed: LazyMatrix) -> str:
    counts = imputed.counts
    n_raw = (counts.cells_per_gene[~imputed.modelled] > 0).sum()
    if not n_raw:
        n_detected = (counts.cells_per_gene > 0).sum()
        return f"The result covers all {n_detected:,} detected genes in {len(counts):,} cells."
    return (
        f"The model has {imputed.modelled.sum():,} genes of these {len(counts):,} cells. "
        f"The other {n_raw:,} detected genes stay raw, on the same scale."
    )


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
