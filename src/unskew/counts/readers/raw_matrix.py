"""A matrix as its file has it, and the rules that tell which of its axes holds the cells."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.counts.data.matrix import Axis
from unskew.errors import DataError
from unskew.io.writing import guarded

_CELL = re.compile(r".*[ACGT]{10,}.*|.*(cell|barcode|sample)[\W_]*\d+|(GSM|[SED]RR)\d+.*", re.I)
_GENE = re.compile(r"(ENS[A-Z]*G|FBgn|WBGene|AT\dG)\d+.*|(gene|feature)[\W_]*\d+", re.I)
_SYMBOL = re.compile(r"[A-Z][A-Za-z][A-Za-z0-9.-]{0,13}|[A-Z]\d+[A-Za-z][A-Za-z0-9.-]*")
_CELL_HEADER = re.compile(r"(cell|barcode|sample)s?([\W_]*(id|name|barcode)s?)?", re.I)
_GENE_HEADER = re.compile(r"(gene|feature|symbol|ensembl)s?([\W_]*(id|name|symbol)s?)?", re.I)
_INDEX_HEADER = re.compile(
    r"|unnamed: 0|\.\.\.1|row\.?names|index|names?|(.*[\W_]|entrez|entrezgene)?ids?", re.I
)
_NAMES_SAMPLED = 1000


@dataclass(frozen=True)
class SheetLayout:
    """What a table had besides its numbers, so that a result can be written in the same shape."""

    header: Sequence[str] | None
    """The headers of the columns of numbers."""
    labels: pd.DataFrame
    """The other columns, under their positions. The first names the rows."""
    titles: Sequence[str]
    """The headers of the other columns."""
    short: bool = False
    """Whether the header leaves out the first column, as R writes it."""
    indexed: bool = False
    """Whether the first column was a frame's index."""

    def guarded(self) -> "SheetLayout":
        """Escape the names that a spreadsheet would run as formulas."""
        names = [*(self.header or ()), *self.titles]
        labels, headers = guarded(self.labels, pd.DataFrame(columns=pd.Index(names, dtype=object)))
        header, titles = np.split(headers.columns.to_numpy(), [len(self.header or ())])
        if not self.header:
            return replace(self, labels=labels, titles=list(titles))
        return replace(self, header=list(header), labels=labels, titles=list(titles))


@dataclass(frozen=True, eq=False)
class RawMatrix:
    """A matrix with the names of its rows and columns, before it is known which are the cells."""

    origin: str
    """The file, as messages name it."""
    form: str
    """The format, as messages name it."""
    values: sparse.sparray
    rows: Sequence[str] | None = None
    columns: Sequence[str] | None = None
    cells: Axis | None = None
    """The axis of the cells, if the format fixes it."""
    layout: SheetLayout | None = None
    title: str = ""
    """The header of a table's column of names."""
    layer: str | None = None
    other_layers: Sequence[str] = ()
    genes_of_x: Sequence[str] | None = None
    """The genes of an AnnData's `X`. Its `raw` may have others."""
    annotations: dict[Axis, pd.DataFrame] = field(default_factory=dict)


def orientation(
    raw: RawMatrix, stated: Axis | None, genes: Collection[str] = ()
) -> tuple[Axis, str]:
    """Return the axis of the cells, and how it is known. Either axis may be the longer one."""
    if stated:
        return stated, "as given"
    rows = _classify_names(raw.rows, genes)
    columns = _classify_names(raw.columns, genes)

    if raw.cells:
        reversed_names = {"rows": ("genes", "cells"), "columns": ("cells", "genes")}
        if (rows, columns) != reversed_names[raw.cells]:
            return raw.cells, "by the format"
        doubt = "its names contradict its format"
    else:
        title = _classify_title(raw.title)
        suggests_rows = "cells" in (rows, title) or columns == "genes"
        suggests_columns = "genes" in (rows, title) or columns == "cells"
        if suggests_rows and not suggests_columns:
            return "rows", "by their names"
        if suggests_columns and not suggests_rows:
            return "columns", "by their names"
        doubt = "nothing says which are the cells"

    raise DataError(
        f"{raw.origin} has {raw.values.shape[0]:,} rows and {raw.values.shape[1]:,} columns, "
        f"and {doubt}. Give --cells rows or --cells columns."
    )


def is_name_header(title: str) -> bool:
    """Return whether a first column with this header holds names, even if they are numbers."""
    return any(pattern.fullmatch(title) for pattern in (_CELL_HEADER, _GENE_HEADER, _INDEX_HEADER))


def _classify_title(title: str) -> str | None:
    if _CELL_HEADER.fullmatch(title):
        return "cells"
    if _GENE_HEADER.fullmatch(title):
        return "genes"
    return None


def _classify_names(names: Sequence[str] | None, genes: Collection[str]) -> str | None:
    """Return "cells" or "genes" if most of the names look like those, and otherwise None."""
    if names is None or not len(names):
        return None
    sample = list(names[:: 1 + len(names) // _NAMES_SAMPLED])

    def mostly(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(bool(pattern.fullmatch(name)) for name in sample) > len(sample)

    if len(genes) and 2 * len(set(names) & set(genes)) > min(len(genes), len(names)):
        return "genes"
    if mostly(_CELL):
        return "cells"
    # Symbols differ in their letters, and cells that are named by hand in their numbers.
    stems = {re.sub(r"[\d\W]", "", name) for name in sample}
    has_varied_stems = len(stems) >= max(3, 0.3 * len(sample))
    if mostly(_GENE) or (has_varied_stems and mostly(_SYMBOL)):
        return "genes"
    return None
