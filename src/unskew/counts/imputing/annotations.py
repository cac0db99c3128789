"""What an AnnData gains beside its new layer: a latent space, and a flag on the modelled genes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unskew.counts.data.matrix import Counts
from unskew.counts.readers.raw_matrix import RawMatrix
from unskew.errors import ConfigError, DataError, suggest

LAYER = "imputed"


@dataclass(frozen=True, eq=False)
class Annotations:
    """The latent space for `obsm`, and the mask of modelled genes for `var`."""

    layer: str
    latent: np.ndarray
    modelled: np.ndarray

    @property
    def keys(self) -> dict[str, str]:
        """The new elements' names. They end as the layer's does, so no second run overwrites."""
        suffix = self.layer.removeprefix(LAYER)
        return {"layer": self.layer, "obsm": f"X_unskew{suffix}", "var": f"unskew_modelled{suffix}"}

    def add_to(self, data: Any) -> None:
        data.obsm[self.keys["obsm"]] = self.latent
        data.var[self.keys["var"]] = self.modelled

    def write(self, path: Path) -> None:
        """Add them to an .h5ad in place, without reading or rewriting its other elements."""
        import h5py
        from anndata.io import write_elem

        with h5py.File(path, "r+") as file:
            if "obsm" not in file:
                write_elem(file, "obsm", {})
            write_elem(file["obsm"], self.keys["obsm"], self.latent)
            write_elem(file["var"], self.keys["var"], self.modelled)
            columns = [*file["var"].attrs["column-order"], self.keys["var"]]
            file["var"].attrs["column-order"] = list(dict.fromkeys(columns))


def batches_of(raw: RawMatrix, counts: Counts, name: str) -> np.ndarray:
    """Number each cell's batch from 0, by the annotation `name`."""
    obs = raw.annotations.get(counts.origin.cells, pd.DataFrame()).rename(columns=str)
    matches = [header for header in obs if header == name]
    if not matches:
        matches = [header for header in obs if header.lower() == name.lower()]
    if not matches:
        hint = "Give an .h5ad whose obs has it."
        if len(obs.columns):
            hint = suggest(name, obs)
        raise ConfigError(f"The cells of {raw.origin} have no {name!r} for --batch. {hint}")

    column = obs[matches[0]].astype(object)
    batches, names = pd.factorize(column.mask(column == ""))
    if (batches < 0).any():
        raise DataError(
            f"Cell {counts.cells[np.argmax(batches < 0)]!r} has no {name!r}. Give each a batch."
        )
    if 2 * len(names) > len(batches):
        raise DataError(f"{name!r} differs in most cells, so it is no batch. Name another column.")
    return batches
