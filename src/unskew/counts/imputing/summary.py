"""Describe the result of an imputation, and log what a user should know before it is written."""

import logging
import shutil
from pathlib import Path
from typing import Any

from unskew.core.model import record_of
from unskew.counts.imputing.imputed import LazyMatrix
from unskew.counts.model import NOT_FOR_TESTING, RULES

logger = logging.getLogger(__name__)


def summarise(imputed: LazyMatrix, suffix: str | None, layer: str | None) -> dict[str, Any]:
    """Describe the result, which goes to a file with `suffix` or to a new `layer`, if any."""
    counts = imputed.counts
    model = imputed.model
    notes = [*record_of(model).notes, NOT_FOR_TESTING]

    sentence = (
        f"{imputed.modelled.sum():,} of {len(counts.genes):,} genes in {len(counts):,} "
        f"cells are imputed, by {model.method}, and the rest pass through. "
    )
    if layer:
        sentence += f"The new layer is {layer!r}. "
    sentence += f"Its scale is {model.scale.sentence}. {RULES[model.zeros]} {' '.join(notes)}"

    summary = {
        "sentence": sentence,
        "method": model.method,
        "cells": len(counts),
        "genes": len(counts.genes),
        "cells_in": counts.origin.cells,
        "scale": model.scale.sentence,
        "zeros": RULES[model.zeros],
        "modelled_genes": list(counts.genes[imputed.modelled]),
        "empty_cells": list(counts.cells[imputed.cells.empty]),
        "empty_genes": list(counts.genes[counts.cells_per_gene == 0]),
        "bytes": _estimate_bytes(imputed, suffix),
        "notes": notes,
    }
    if layer:
        summary["layer"] = layer
    return summary


def announce(summary: dict[str, Any], out: Path | None) -> None:
    """Log the result's size, and warn of empty cells, empty genes and a full disk."""
    size = f"about {summary['bytes'] / 1e6:,.1f} MB"
    logger.info("The result takes %s, uncompressed. Its scale is %s.", size, summary["scale"])
    if cells := summary["empty_cells"]:
        message = "%d cells have no modelled gene, and are not imputed: %s"
        logger.warning(message, len(cells), _first_few(cells))
    if genes := summary["empty_genes"]:
        message = "%d genes are in no cell, and are not learned from: %s"
        logger.warning(message, len(genes), _first_few(genes))
    if out is None:
        return

    folder = next(parent for parent in out.absolute().parents if parent.exists())
    free = shutil.disk_usage(folder).free
    if free < summary["bytes"]:
        message = "%s has only %.0f MB free. Lower genes if writing fails."
        logger.warning(message, folder, free / 1e6)


def _estimate_bytes(imputed: LazyMatrix, suffix: str | None) -> int:
    counts = imputed.counts
    if suffix in (".h5ad", None):  # a value and an index for each entry, beside the input
        return 8 * (imputed.entries + counts.values.nnz)
    if suffix == ".parquet":
        return 6 * imputed.entries
    # In text a zero takes 4 characters, and any other value about 6 more.
    return 4 * len(counts) * len(counts.genes) + 6 * imputed.entries


def _first_few(names: list[str]) -> str:
    if len(names) > 3:
        return f"{', '.join(names[:3])}, ..."
    return f"{', '.join(names)}."
