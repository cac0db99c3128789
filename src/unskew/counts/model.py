"""A fitted imputer of counts, for any method."""

import logging
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.core import storage
from unskew.core.model import FALLBACK, Field, Model, Record, Stored
from unskew.counts.blend import BlendedCoders
from unskew.counts.coders import CODERS
from unskew.counts.data.matrix import BLOCK, KINDS, Axis, Counts, slices
from unskew.counts.data.scale import CountScale, LogCounts
from unskew.counts.data.splits import Zeros
from unskew.counts.gain import Gain
from unskew.counts.likeness import require_like_cells
from unskew.counts.readers.counts_file import CountsSource, genes_of, open_matrix
from unskew.counts.readers.raw_matrix import RawMatrix
from unskew.errors import ConfigError, DataError
from unskew.training.memory import require_host_memory

if TYPE_CHECKING:
    from unskew.io import Source

logger = logging.getLogger(__name__)

_RULES: dict[Zeros, str] = {
    "measured": "A zero is a measurement like any other: every value is replaced by its estimate, "
    "which stays near zero where such cells do not express the gene.",
    "missing": "A zero is a gap: non-zero values are kept, and every zero gets the value to expect "
    "had the gene been detected, even in cells that do not express it.",
}
NOT_FOR_TESTING = (
    "Do not test differential expression on imputed values. Cells borrow from each other, so "
    "p-values come out far too small. Test the raw counts."
)

_MOST_ABSENT = 0.1
"""Exports leave out the genes that no cell expressed, and those few are zeros indeed."""


class CountsRecord(Record):
    """What a model of counts stores besides its arrays."""

    layer: str | None
    cells: Axis
    scale: CountScale
    zeros: Zeros
    members: dict[str, dict[str, Any]]
    """The settings of each method in the blend. Only `auto` has more than one."""
    gain: Gain | None = None
    """What imputing gained on validation molecules, if there were counts to thin."""


@dataclass(eq=False, repr=False)
class CountsModel(Model):
    """A fitted imputer: the genes that it models, and the blend of coders that estimates them."""

    _record: CountsRecord
    genes: pd.Index
    """The names of the modelled genes."""
    blend: BlendedCoders

    @property
    def scale(self) -> CountScale:
        return self._record.scale

    @property
    def zeros(self) -> Zeros:
        return self._record.zeros

    @property
    def rule(self) -> str:
        """What becomes of zeros and of other values, in words."""
        if not self.blend.weights.any():
            rule = "Every value stays as it was observed."
        else:
            rule = _RULES[self.zeros]
        if self.blend.threshold:
            rule += f" Estimates below about {self.blend.threshold:g} are drawn toward zero."
        return rule

    def predict(
        self,
        rows: CountsSource,
        *,
        interval: bool = False,
        history: "Source | None" = None,
        force: bool = False,
    ) -> pd.DataFrame:
        """Return a row for each cell: `cell`, a column for each modelled gene, and `fallback`.

        Genes are matched by name. A cell that has none of them is flagged, and stays at zero.
        """
        if interval or history is not None:
            raise ConfigError("A model of counts has no intervals and takes no history.")
        counts = self.read(rows)
        lacks_many = self.check_genes(counts, force)
        cells = self.inputs(counts)
        if not force:
            require_like_cells(self.blend, self.genes, cells, counts.origin.file)
        require_host_memory(
            4 * len(cells) * len(self.genes),
            "A table of these cells",
            "`unskew impute` with --model writes them a block at a time.",
        )
        values = np.empty((len(cells), len(self.genes)), np.float32)
        for block in slices(len(cells), BLOCK // len(self.genes)):
            values[block] = self.blend(cells.take_cells(block))
        frame = pd.DataFrame(values, columns=self.genes, copy=False)
        frame.insert(0, "cell", counts.cells, allow_duplicates=True)
        frame.insert(frame.shape[1], "fallback", cells.empty | lacks_many, allow_duplicates=True)
        return frame

    def check_genes(self, counts: Counts, force: bool) -> bool:
        """Return whether these cells lack many of the model's genes. That is refused by default."""
        absent = self.genes.difference(counts.gene_keys)
        lacks_many = len(absent) > _MOST_ABSENT * len(self.genes)
        if lacks_many and not force:
            raise DataError(
                f"{counts.origin.file} lacks {len(absent):,} of the model's {len(self.genes):,} "
                f"genes, such as {', '.join(absent[:3])}. Genes are matched by name. Export them "
                "too, or fit a model on these cells. `predict` --force reads them as zeros."
            )
        return lacks_many

    def read(
        self, source: CountsSource, layer: str | None = None, cells: str | None = None
    ) -> Counts:
        """Read counts as the training data was read. The model's genes show the orientation."""
        raw, cells = self.open(source, layer, cells)
        return genes_of(raw, cells, genes=self.genes)

    def open(
        self, source: CountsSource, layer: str | None, cells: str | None
    ) -> tuple[RawMatrix, str | None]:
        """Open the layer that training read. Return it, and its axis of cells if that is known."""
        raw = open_matrix(source, layer, default_layer=self._record.layer)
        if not cells and raw.rows is None and raw.columns is None:  # no names to go by
            return raw, self._record.cells
        return raw, cells or None

    def inputs(self, counts: Counts) -> LogCounts:
        """Return the modelled genes of these cells, in the model's order and on its scale."""
        file = counts.origin.file
        if (counts.kind == "logged") != (self.scale.kind == "logged"):
            raise DataError(
                f"{file} holds {KINDS[counts.kind]}, and the model was fitted on "
                f"{KINDS[self.scale.kind]}. Choose the matching values with --layer."
            )
        columns = counts.gene_keys.get_indexer(self.genes)
        absent = self.genes[columns < 0]
        if 2 * len(absent) > len(columns):
            raise DataError(
                f"{file} lacks {len(absent):,} of the model's {len(columns):,} genes, such as "
                f"{absent[0]}. Genes are matched by name, so check the names and --cells."
            )
        cells = self.scale.transform(counts, columns.clip(0))
        if not len(absent):
            return cells
        logger.warning("%s lacks %d modelled genes, which are read as zeros.", file, len(absent))
        values = cells.values @ sparse.diags_array((columns >= 0).astype(np.float32))
        values.eliminate_zeros()
        return LogCounts(values.sorted_indices(), cells.factors)

    def _signature(self) -> tuple[list[Field], list[Field]]:
        # MLflow would drop the genes that a schema leaves out, and they count toward a cell's size.
        return [], [Field("cell"), FALLBACK]

    def _stored(self) -> Stored:
        arrays = {"genes": storage.pack_ids(list(self.genes)), "weights": self.blend.weights}
        for index, coder in enumerate(self.blend.coders):
            parts = {part.name: getattr(coder, part.name) for part in fields(coder)}
            arrays |= storage.prefix_group(str(index), parts)
        names = {kind: name for name, kind in CODERS.items()}
        coders = [names[type(coder)] for coder in self.blend.coders]
        return {"coders": coders, "keeps_outliers": self.blend.keeps_outliers}, arrays

    @classmethod
    def _restored(cls, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        record = CountsRecord(**manifest)
        coders = [
            CODERS[kind](**storage.select_group(str(index), arrays))
            for index, kind in enumerate(manifest["coders"])
        ]
        blend = BlendedCoders(
            coders,
            arrays["weights"],
            keeps_non_zeros=record.zeros == "missing",
            threshold=record.settings.get("threshold", 0),
            keeps_outliers=manifest.get("keeps_outliers", False),
        )
        return cls(record, pd.Index(storage.unpack_ids(arrays["genes"]), dtype=object), blend)
