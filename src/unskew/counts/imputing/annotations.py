"""What an AnnData gains beside its new layer: a latent space, and a flag on the modelled genes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unskew.counts.data.matrix import Counts
from unskew.counts.readers.grid import Grid
from unskew.errors import ConfigError, DataError, suggest


@dataclass(frozen=True, eq=False)
class Annotations:
    suffix: str
    """That of the layer's name, so that a second run overwrites nothing."""
    latent: np.ndarray
    modelled: np.ndarray

    @property
    def keys(self) -> dict[str, str]:
        return {"obsm": f"X_unskew{self.suffix}", "var": f"unskew_modelled{self.suffix}"}

    def add_to(self, data: Any) -> None:
        data.obsm[self.keys["obsm"]], data.var[self.keys["var"]] = self.latent, self.modelled

    def write(self, path: Path) -> None:
        """Into an .h5ad, whose other elements are not read or written again."""
        import h5py
        from anndata.io import write_elem

        with h5py.File(path, "r+") as file:
            if "obsm" not in file:
                write_elem(file, "obsm", {})
            write_elem(file["obsm"], self.keys["obsm"], self.latent)
            write_elem(file["var"], self.keys["var"], self.modelled)
            columns = [*file["var"].attrs["column-order"], self.keys["var"]]
            file["var"].attrs["column-order"] = list(dict.fromkeys(columns))


def batches_of(grid: Grid, counts: Counts, name: str) -> np.ndarray:
    """Each cell's batch, as a position."""
    known = grid.annotations.get(counts.origin.cells, pd.DataFrame()).rename(columns=str)
    matches = [c for c in known if c == name] or [c for c in known if c.lower() == name.lower()]
    if not matches:
        choices = suggest(name, known) if len(known.columns) else "Give an .h5ad whose obs has it."
        raise ConfigError(f"The cells of {grid.origin} have no {name!r} for --batch. {choices}")
    column = known[matches[0]].astype(object)
    batches, names = pd.factorize(column.mask(column == ""))
    if (batches < 0).any():
        raise DataError(
            f"Cell {counts.cells[np.argmax(batches < 0)]!r} has no {name!r}. Give each a batch."
        )
    if 2 * len(names) > len(batches):
        raise DataError(f"{name!r} differs in most cells, so it is no batch. Name another column.")
    return batches
