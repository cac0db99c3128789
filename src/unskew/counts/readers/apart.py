"""What counting tools and other assays put among the cells and genes."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.counts.data.matrix import Axis, Counts, kind_of
from unskew.counts.readers.grid import Grid
from unskew.errors import DataError

logger = logging.getLogger(__name__)

_OF_A_GENE = re.compile(
    r".*length.*|(gene|tx|transcript|feature|chrom)?[\W_]*(start|end|stop|width|len)(\W*bp\W*)?"
    r"|(start|end)[\W_]*pos(ition)?|#?chr(om(osome)?)?([\W_]*name)?|seqnames?|strand|copies"
    r"|gc[\W_]*(content|percent)|.*(percent(age)?|pct).*gc.*|(entrez|ncbi|hgnc).*"
    r"|(gene|feature|transcript|tax)[\W_]*id|base[\W_]*mean|.*exons.*|exon[\W_]*count",
    re.I,
)
_OF_A_CELL = re.compile(
    r"n[\W_]*(count|feature|gene|umi|read)s?([\W_].*)?|(log1p_)?(total|pct)_counts.*|log1p_n_.*"
    r"|(percent|pct)[\W_].+|(.*[\W_])?(clusters?|batch|size[\W_]*factors?|score)|.*_snn_res\..*"
    r"|leiden|louvain|(x_)?(umap|t-?sne)[\W_]*\d|pc_\d+|cell[\W_]*(index|id|type)|orig\.ident"
    r"|labels?|group|donor|patient|sample|replicate|plate|age|sex|day|time[\W_]*point",
    re.I,
)
_A_TOTAL = re.compile(r"(grand|row)?[\W_]*(totals?|sums?|means?|average)", re.I)
_NO_GENE = re.compile(
    r"__\w+|no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique"  # HTSeq
    r"|N_(unmapped|multimapping|noFeature|ambiguous)|Unassigned_\w+|\*"  # STAR, Subread, samtools
    r"|g?ERCC[-_.]\d{5}.*|SIRV\d+|RNA_SPIKE_\w+"  # spike-ins
    r"|.*(\|pAbO|[-_]TotalSeq[ABC])|(ADT|HTO|CITE)[-_:].+"  # antibodies and hashtags
    r"|(NegControl\w+|(Unassigned|Deprecated)Codeword|BLANK)[-_].+|NegPrb\d+"  # imaging controls
)
_A_PEAK = re.compile(r"\w+[:-]\d+-\d+")
_ASSAY = re.compile(r"feature[\W_]*types?|modality|assay", re.I)
_EXPRESSION = re.compile(r"gene[\W_]*expression|gex|rna", re.I)


def annotation_columns(header: Sequence[str]) -> np.ndarray:
    """Which of a table's columns describe its rows, such as featureCounts' Length."""
    of_genes = _matching(_OF_A_GENE, header)
    if of_genes.any():  # among genes, GC is one
        of_genes |= _matching(re.compile("%?gc%?", re.I), header)
    return of_genes | _matching(_OF_A_CELL, header) | _matching(_A_TOTAL, header)


@dataclass(frozen=True, eq=False)
class Apart:
    """A matrix, and which of its features are genes. The others count toward nothing."""

    whole: Counts
    are_genes: np.ndarray

    @classmethod
    def of(cls, grid: Grid, whole: Counts, modelled: Collection[str] = ()) -> Self:
        """A model that has some of the others among its `modelled` genes gets them all."""
        if (odd := _matching(_OF_A_GENE, whole.cells)).any() and whole.origin.cells == "rows":
            raise DataError(
                f"The row {whole.cells[odd][0]!r} of {grid.origin} is no cell. Remove it."
            )
        others = _matching(_NO_GENE, whole.genes)
        others |= _matching(_OF_A_CELL, whole.genes) | _matching(_A_TOTAL, whole.genes)
        side: Axis = "columns" if whole.origin.cells == "rows" else "rows"
        of_other_assays = _matching(_A_PEAK, whole.genes)
        for name, column in grid.annotations.get(side, pd.DataFrame()).items():
            if _ASSAY.fullmatch(str(name)) and _matching(_EXPRESSION, column).any():
                of_other_assays = ~_matching(_EXPRESSION, column)
        others |= of_other_assays & ~(others | of_other_assays).all()
        if others.all() or whole.genes[others].isin(modelled).any():
            others[:] = False
        if others.any():
            logger.warning(
                "%s: %d features are no genes, such as %r. They are set apart: not modelled, "
                "and not part of any cell's total.",
                *(grid.origin, others.sum(), whole.genes[others][0]),
            )
        return cls(whole, ~others)

    @property
    def counts(self) -> Counts:
        """Of the genes alone."""
        if self.are_genes.all():
            return self.whole
        values = self.whole.values[:, np.flatnonzero(self.are_genes)]
        if not values.nnz:
            raise DataError(f"{self.whole.origin.file} has no count of a gene. Check the file.")
        genes = self.whole.genes[self.are_genes]
        return replace(self.whole, values=values, genes=genes, kind=kind_of(values))

    def among_all(self, flags: np.ndarray) -> np.ndarray:
        """From a flag for each gene to one for each feature."""
        spread = self.are_genes.copy()
        spread[self.are_genes] = flags
        return spread

    def put_back(
        self, blocks: Iterable[sparse.csr_array], cells_in_rows: bool, as_zeros: bool
    ) -> Iterator[sparse.csr_array]:
        """Runs of a result's rows, with the other features in their places, as they were."""
        if self.are_genes.all():
            yield from blocks
            return
        places, count = np.flatnonzero(self.are_genes), len(self.are_genes)
        spread = sparse.eye_array(count, dtype=np.float32, format="csr")[places]
        kept = (~self.are_genes & (not as_zeros)).astype(np.float32)
        others = self.whole.values @ sparse.diags_array(kept)
        others, done, start = sparse.csr_array(others if cells_in_rows else others.T), 0, 0
        for block in blocks:
            done += block.shape[0]
            end = done if cells_in_rows else places[done] if done < len(places) else count
            rows = slice(done - block.shape[0], done)
            block = block @ spread if cells_in_rows else spread[rows, start:end].T @ block
            yield sparse.csr_array(block + others[start:end]).sorted_indices()
            start = end


def _matching(pattern: re.Pattern[str], names: Iterable[object]) -> np.ndarray:
    return np.array([bool(pattern.fullmatch(str(name))) for name in names], np.bool_)
