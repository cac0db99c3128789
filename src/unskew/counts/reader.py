"""The reader of count matrices: a user's own, or published ones."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from unskew.core.reader import ImputeRequest, Reader, Reading
from unskew.counts.data.matrix import Axis, Counts
from unskew.counts.example import cells
from unskew.counts.readers.account import account
from unskew.counts.readers.counts_file import genes_of, open_matrix
from unskew.counts.readers.studies import STUDIES
from unskew.errors import ConfigError
from unskew.io.options import FileOptions
from unskew.io.published import Published
from unskew.results.imputed import Imputed


class CountsFile(FileOptions):
    """A count matrix as an experiment's source of data."""

    file: str
    layer: str | None = None
    cells: Axis | None = None
    types: str | None = None
    """The annotation that holds each cell's type. By default, one with a usual name."""


class CountsReader(Reader):
    """Reads a matrix of cells and genes from a file, a frame or an AnnData."""

    key = "counts"
    description = "a count matrix (--counts)"
    task = "counts"
    roles = ("counts", "layer", "cells", "batch", *FileOptions.model_fields)
    files = ("file",)
    published: ClassVar[Sequence[Published]] = STUDIES
    examples = (cells,)

    def read(self, data: Any, roles: Mapping[str, Any]) -> Reading[Counts]:
        if "batch" in roles:
            raise ConfigError(
                "--batch acts on the latent space that `impute` writes. Omit it here."
            )
        raw = open_matrix(FileOptions.among(roles).main_file(data), roles.get("layer"))
        counts = genes_of(raw, roles.get("cells"), roles.get("types"))
        return Reading(counts, partial(account, counts))

    def impute(self, data: Any, roles: Mapping[str, Any], request: ImputeRequest) -> Imputed:
        from unskew.counts.task import COUNTS  # it fits a model, and so imports torch

        return COUNTS.impute(FileOptions.among(roles).main_file(data), roles, request)

    def as_source(self, file: str, roles: Mapping[str, Any]) -> dict[str, Any]:
        return super().as_source(file, {k: v for k, v in roles.items() if k != "counts"})
