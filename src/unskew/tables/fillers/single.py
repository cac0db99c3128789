"""One best guess for each gap of a user's table, in the table's own units."""

import numpy as np

from unskew.progress import Progress
from unskew.tables import fillers
from unskew.tables.data.panel import Panel, rows_of
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.scale import VariableScale
from unskew.tables.readers.wide import Wide

_CANDIDATES = "mean", "softimpute", "mice", "knn"
_TRIAL_ROWS, _HIDDEN = 3000, 0.1


def fill_once(found: Wide, method: str, seed: int, progress: Progress) -> tuple[str, np.ndarray]:
    """The method that was used, and variables × rows. An empty variable stays so."""
    profile = PanelProfile.of(Panel(found.values, rows_of(found.table.frame.index), found.layout))
    columns = profile.standardised(found.values[:, 0])
    method = _best(columns, seed, progress) if method == "auto" else method
    progress(f"filling by {method}", 0, None)
    filled = fillers.named(method).fit(columns, seed)(columns)
    values = np.stack([read.values for read in found.read.values()])
    for at, (own, scale) in enumerate(zip(values, profile.scales, strict=True)):
        if scale.share:
            gaps = np.isnan(own)
            own[gaps] = _in_its_units(filled[gaps][:, profile.owners == at], own[~gaps], scale)
    return method, values


def _best(columns: np.ndarray, seed: int, progress: Progress) -> str:
    """Whichever restores best some known cells that are hidden from it."""
    sample = fillers.at_most(_TRIAL_ROWS, columns, seed)
    hidden = np.random.default_rng(seed).random(sample.shape) < _HIDDEN
    thinned, errors = np.where(hidden, np.nan, sample), {}
    for done, name in enumerate(_CANDIDATES):
        progress(f"trying {name}", done, len(_CANDIDATES))
        guesses = fillers.named(name).fit(thinned, seed)(thinned)
        errors[name] = np.nansum((guesses - sample)[hidden] ** 2)
    return min(errors, key=errors.__getitem__)


def _in_its_units(guesses: np.ndarray, observed: np.ndarray, scale: VariableScale) -> np.ndarray:
    if scale.levels is not None:
        return np.array(scale.levels, float)[guesses[:, :-1].argmax(1)]
    known = np.unique(observed)
    values = (scale.mean + scale.deviation * guesses[:, 0].astype(float)).clip(known[0], known[-1])
    if len(known) == 2:
        return known[(values > known.mean()).astype(int)]
    # Further digits would be single precision's noise.
    return np.array([float(f"{value:.7g}") for value in values])
