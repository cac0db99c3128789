"""A matrix as its file has it, and which of its sides are the cells."""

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
_SIZE_OF_A_LOOK = 1000


@dataclass(frozen=True)
class SheetLayout:
    """What a table had besides its numbers, so that a result can be written in the same shape."""

    header: Sequence[str] | None
    """Of the columns of numbers."""
    labels: pd.DataFrame
    """The other columns, under their positions. The first names the rows."""
    titles: Sequence[str]
    """The header of each of those."""
    short: bool = False
    """Whether the header leaves out the first column, as R writes it."""
    indexed: bool = False
    """Whether the first column was a frame's index."""

    def guarded(self) -> "SheetLayout":
        """With no name that a spreadsheet would run as a formula."""
        names = [*(self.header or ()), *self.titles]
        labels, heads = guarded(self.labels, pd.DataFrame(columns=pd.Index(names, dtype=object)))
        header, titles = np.split(heads.columns.to_numpy(), [len(self.header or ())])
        return replace(self, header=self.header and [*header], labels=labels, titles=[*titles])


@dataclass(frozen=True, eq=False)
class Grid:
    origin: str
    form: str
    values: sparse.sparray
    rows: Sequence[str] | None = None
    columns: Sequence[str] | None = None
    cells: Axis | None = None
    """Where the format puts them."""
    layout: SheetLayout | None = None
    title: str = ""
    """The header of a table's column of names."""
    layer: str | None = None
    other_layers: Sequence[str] = ()
    genes_of_x: Sequence[str] | None = None
    """Of an AnnData, whose `raw` may have other genes."""
    annotations: dict[Axis, pd.DataFrame] = field(default_factory=dict)


def orientation(grid: Grid, given: Axis | None, genes: Collection[str] = ()) -> tuple[Axis, str]:
    """Where the cells are, and how that is known. The shape says nothing: either may be longer."""
    if given:
        return given, "as given"
    rows, columns = (_holds(names, genes) for names in (grid.rows, grid.columns))
    title = grid.title
    titled = "cells" if _CELL_HEADER.fullmatch(title) else _GENE_HEADER.fullmatch(title) and "genes"
    signs: dict[Axis, bool] = {
        "rows": "cells" in (rows, titled) or columns == "genes",
        "columns": "genes" in (rows, titled) or columns == "cells",
    }
    found = [axis for axis, seen in signs.items() if seen]
    backwards = {"rows": ("genes", "cells"), "columns": ("cells", "genes")}
    if grid.cells and (rows, columns) != backwards[grid.cells]:
        return grid.cells, "by the format"
    if len(found) == 1 and not grid.cells:
        return found[0], "by their names"
    doubt = "its names contradict its format" if grid.cells else "nothing says which are the cells"
    raise DataError(
        f"{grid.origin} has {grid.values.shape[0]:,} rows and {grid.values.shape[1]:,} columns, "
        f"and {doubt}. Give --cells rows or --cells columns."
    )


def heads_names(title: str) -> bool:
    """Whether a first column with this header holds names, even if they are numbers."""
    usual = r"|unnamed: 0|\.\.\.1|row\.?names|index|names?|(.*[\W_]|entrez|entrezgene)?ids?"
    patterns = _CELL_HEADER, _GENE_HEADER, re.compile(usual, re.I)
    return any(pattern.fullmatch(title) for pattern in patterns)


def _holds(names: Sequence[str] | None, genes: Collection[str]) -> str | None:
    if names is None or not len(names):
        return None
    some = list(names[:: 1 + len(names) // _SIZE_OF_A_LOOK])

    def mostly(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(bool(pattern.fullmatch(name)) for name in some) > len(some)

    if len(genes) and 2 * len(set(names) & set(genes)) > min(len(genes), len(names)):
        return "genes"
    if mostly(_CELL):
        return "cells"
    # Symbols differ in their letters, and cells that are named by hand in their numbers.
    stems = {re.sub(r"[\d\W]", "", name) for name in some}
    varied = len(stems) >= max(3, 0.3 * len(some))
    return "genes" if mostly(_GENE) or (varied and mostly(_SYMBOL)) else None
