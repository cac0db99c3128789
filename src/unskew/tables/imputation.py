"""Fill a table's gaps, and hand it back in its own units and order."""

import logging

import numpy as np
import pandas as pd

from unskew.core.imputed import Imputed
from unskew.core.searching import Job
from unskew.errors import ConfigError, suggest
from unskew.io import Source, read_whole
from unskew.io.measurements import Measurements
from unskew.progress import Progress
from unskew.tables import fillers
from unskew.tables.data.panel import Panel, rows_of
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.scale import VariableScale
from unskew.tables.readers import wide
from unskew.tables.readers.roles import TableRoles

log = logging.getLogger(__name__)

_CANDIDATES = "mean", "softimpute", "mice", "knn"
_TRIAL_ROWS, _HIDDEN = 3000, 0.1


def impute_table(source: Source, roles: TableRoles, method: str, job: Job) -> Imputed:
    """The table with its gaps filled, and a mask of the cells that were.

    Columns with a role, and dropped ones, are neither read nor filled. So no label leaks.
    """
    if method not in (known := ("auto", *fillers.NAMES)):
        raise ConfigError(f"{method!r} does not fill tables. {suggest(method, known)}")
    if roles.variable is not None:
        raise ConfigError(
            "Events have no empty cells to fill. Give a table with a row for each case."
        )
    table = read_whole(source, roles.columns("label", "id", "group", "time"))
    found = wide.read_variables(table, roles)
    profile = PanelProfile.of(Panel(found.values, rows_of(table.frame.index), found.layout))
    columns = profile.standardised(found.values[:, 0])
    method = _best(columns, job.seed, job.progress) if method == "auto" else method
    job.progress(f"filling by {method}", 0, None)
    filled = fillers.named(method).fit(columns, job.seed)(columns)

    order = sorted(table.columns, key=table.places.__getitem__)
    out = table.frame[order].apply(lambda c: c.astype(object) if c.dtype == "category" else c)
    mask = pd.DataFrame(False, out.index, order)
    for at, (name, read) in enumerate(found.read.items()):
        role, scale = found.roles[name], profile.scales[at]
        if not scale.share:
            log.warning("%r has no values to learn from, so it stays empty.", name)
            continue
        out[role] = _in_its_units(
            out[role], read, scale, filled[read.gaps][:, profile.owners == at]
        )
        mask[role] = read.gaps
    if empty := np.isnan(columns).all(1).sum():
        log.warning("%d rows have no values at all. Each gets the same typical ones.", empty)
    headers = [table.columns[role] for role in order]
    index = source.index if isinstance(source, pd.DataFrame) else out.index
    out, mask = (frame.set_axis(headers, axis=1).set_axis(index) for frame in (out, mask))
    cells = int(mask.to_numpy().sum())
    sentence = f"{cells:,} cells of {len(out):,} rows are filled, by {method}."
    summary = {"method": method, "rows": len(out), "filled": cells, "sentence": sentence}
    return Imputed(out, mask, summary)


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


def _in_its_units(
    cells: pd.Series, read: Measurements, scale: VariableScale, guesses: np.ndarray
) -> pd.Series:
    known = np.unique(read.values[~np.isnan(read.values)])
    if scale.levels is not None:
        values = np.array(scale.levels, float)[guesses[:, :-1].argmax(1)]
    else:
        values = (scale.mean + scale.deviation * guesses[:, 0].astype(float)).clip(
            known[0], known[-1]
        )
        if len(known) == 2:
            values = known[(values > known.mean()).astype(int)]
        else:  # further digits would be single precision's noise
            values = np.array([float(f"{value:.7g}") for value in values])
    if read.levels is None and read.plain:
        numbers = read.values.copy()
        numbers[read.gaps] = values
        return (
            pd.Series(numbers, cells.index) if read.gaps.any() or cells.dtype == object else cells
        )
    spellings = cells.groupby(read.values).first()
    filled = cells.astype(object).copy()
    filled[read.gaps] = [spellings.get(value, f"{value:.7g}") for value in values]
    return filled
