"""Recognise, by their names, the rows and columns of a count matrix that are not genes or cells.

Counting tools add totals and annotations, and other assays add antibodies, spike-ins and peaks.
"""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.counts.data.matrix import Counts, kind_of
from unskew.counts.readers.raw_matrix import RawMatrix
from unskew.errors import DataError

logger = logging.getLogger(__name__)

_GENE_ANNOTATION = re.compile(
    r".*length.*|(gene|tx|transcript|feature|chrom)?[\W_]*(start|end|stop|width|len)(\W*bp\W*)?"
    r"|(start|end)[\W_]*pos(ition)?|#?chr(om(osome)?)?([\W_]*name)?|seqnames?|strand|copies"
    r"|gc[\W_]*(content|percent)|.*(percent(age)?|pct).*gc.*|(entrez|ncbi|hgnc).*"
    r"|(gene|feature|transcript|tax)[\W_]*id|base[\W_]*mean|.*exons.*|exon[\W_]*count",
    re.I,
)
_CELL_ANNOTATION = re.compile(
    r"n[\W_]*(count|feature|gene|umi|read)s?([\W_].*)?|(log1p_)?(total|pct)_counts.*|log1p_n_.*"
    r"|(percent|pct)[\W_].+|(.*[\W_])?(clusters?|batch|size[\W_]*factors?|score)|.*_snn_res\..*"
    r"|leiden|louvain|(x_)?(umap|t-?sne)[\W_]*\d|pc_\d+|cell[\W_]*(index|id|type)|orig\.ident"
    r"|labels?|group|donor|patient|sample|replicate|plate|age|sex|day|time[\W_]*point",
    re.I,
)
_TOTAL = re.compile(r"(grand|row)?[\W_]*(totals?|sums?|means?|average)", re.I)
_NOT_A_GENE = re.compile(
    r"__\w+|no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique"  # HTSeq
    r"|N_(unmapped|multimapping|noFeature|ambiguous)|Unassigned_\w+|\*"  # STAR, Subread, samtools
    r"|g?ERCC[-_.]\d{5}.*|SIRV\d+|RNA_SPIKE_\w+"  # spike-ins
    r"|.*(\|pAbO|[-_]TotalSeq[ABC])|(ADT|HTO|CITE)[-_:].+"  # antibodies and hashtags
    r"|(NegControl\w+|(Unassigned|Deprecated)Codeword|BLANK)[-_].+|NegPrb\d+"  # imaging controls
)
_PEAK = re.compile(r"\w+[:-]\d+-\d+")
_ASSAY = re.compile(r"feature[\W_]*types?|modality|assay", re.I)
_EXPRESSION = re.compile(r"gene[\W_]*expression|gex|rna", re.I)


def annotation_columns(header: Sequence[str]) -> np.ndarray:
    """Mark the columns of a table that describe its rows, such as featureCounts' Length."""
    describes_genes = _matching(_GENE_ANNOTATION, header)
    if describes_genes.any():  # otherwise GC is the gene of that name
        describes_genes |= _matching(re.compile("%?gc%?", re.I), header)
    return describes_genes | _matching(_CELL_ANNOTATION, header) | _matching(_TOTAL, header)


@dataclass(frozen=True, eq=False)
class FeatureFilter:
    """A matrix, and which of its features are genes. The others count toward nothing."""

    full: Counts
    are_genes: np.ndarray

    @classmethod
    def of(cls, raw: RawMatrix, full: Counts, modelled: Collection[str] = ()) -> Self:
        """Find the genes. If a model's `modelled` genes include a non-gene, all features count."""
        is_annotation = _matching(_GENE_ANNOTATION, full.cells)
        if is_annotation.any() and full.origin.cells == "rows":
            raise DataError(
                f"The row {full.cells[is_annotation][0]!r} of {raw.origin} is no cell. Remove it."
            )

        excluded = _non_genes(raw, full)
        if excluded.all() or full.genes[excluded].isin(modelled).any():
            excluded[:] = False
        if excluded.any():
            logger.warning(
                "%s: %d features are no genes, such as %r. They are set apart: not modelled, "
                "and not part of any cell's total.",
                raw.origin,
                excluded.sum(),
                full.genes[excluded][0],
            )
        return cls(full, ~excluded)

    @cached_property
    def counts(self) -> Counts:
        """The counts of the genes alone."""
        if self.are_genes.all():
            return self.full
        values = self.full.values[:, np.flatnonzero(self.are_genes)]
        if not values.nnz:
            raise DataError(f"{self.full.origin.file} has no count of a gene. Check the file.")
        genes = self.full.genes[self.are_genes]
        return replace(self.full, values=values, genes=genes, kind=kind_of(values))

    def expand_mask(self, gene_mask: np.ndarray) -> np.ndarray:
        """Turn a mask over the genes into one over all features."""
        mask = self.are_genes.copy()
        mask[self.are_genes] = gene_mask
        return mask

    def genes_among(self, features: np.ndarray | slice) -> np.ndarray:
        """Return the mask of the genes that are among these positions of all features."""
        mask = np.zeros(len(self.are_genes), np.bool_)
        mask[features] = True
        return mask[self.are_genes]

    def put_back(
        self, blocks: Iterable[np.ndarray], cells_in_rows: bool, as_zeros: bool
    ) -> Iterator[np.ndarray]:
        """Insert the other features into blocks of a result's rows, as read or as zeros."""
        if self.are_genes.all():
            yield from blocks
            return

        is_restored = ~self.are_genes
        if as_zeros:
            is_restored[:] = False
        others = self.full.values @ sparse.diags_array(is_restored.astype(np.float32))
        if not cells_in_rows:
            others = others.T
        others = sparse.csr_array(others)

        # With genes in rows, a block reaches from its first gene to the next block's first.
        gene_positions = np.flatnonzero(self.are_genes)
        boundaries = np.concatenate([[0], gene_positions[1:], [len(self.are_genes)]])
        start = 0
        for block in blocks:
            stop = start + len(block)
            if cells_in_rows:
                widened = others[start:stop].toarray()
                widened[:, self.are_genes] = block
            else:
                rows = slice(boundaries[start], boundaries[stop])
                widened = others[rows].toarray()
                widened[self.are_genes[rows]] = block
            yield widened
            start = stop


def _non_genes(raw: RawMatrix, counts: Counts) -> np.ndarray:
    excluded = _matching(_NOT_A_GENE, counts.genes)
    excluded |= _matching(_CELL_ANNOTATION, counts.genes)
    excluded |= _matching(_TOTAL, counts.genes)

    # A column that names each feature's assay is better evidence than the names are.
    is_other_assay = _matching(_PEAK, counts.genes)
    for name, column in raw.annotations.get(counts.origin.genes, pd.DataFrame()).items():
        if _ASSAY.fullmatch(str(name)) and _matching(_EXPRESSION, column).any():
            is_other_assay = ~_matching(_EXPRESSION, column)
    if (excluded | is_other_assay).all():  # a matrix of peaks alone is modelled as it is
        return excluded
    return excluded | is_other_assay


def _matching(pattern: re.Pattern[str], names: Iterable[object]) -> np.ndarray:
    return np.array([bool(pattern.fullmatch(str(name))) for name in names], np.bool_)
