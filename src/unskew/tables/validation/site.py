"""Read another site's labelled rows, as a saved model would read them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unskew.errors import ConfigError, DataError
from unskew.io import Conventions, Source, Table, read_table, read_whole
from unskew.io.conventions import EVERY
from unskew.io.non_cases import only_cases
from unskew.results.site import SiteOptions
from unskew.tables.data.panel import Layout, Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.readers import events, wide
from unskew.tables.readers.sampling import usable_rows, weights_of
from unskew.tables.validation.coding import with_site_coding
from unskew.tables.validation.columns import refuse_twins_by_value, with_absent, with_options

_FEWEST_CASES = 20
_FEWEST_OF_AN_OUTCOME = 5
"""With fewer there is nothing to measure, and a figure would describe single patients."""


@dataclass(frozen=True, eq=False)
class Site:
    """A site's rows. Their layout has the site's names, and the model's variables in order."""

    rows: Panel
    origin: str
    unused: list[str]
    """The site's variables that the model does not read."""
    warnings: list[str]


def read_site(
    source: Source,
    outcomes: Source | None,
    layout: Layout,
    profile: PanelProfile,
    options: SiteOptions,
) -> Site:
    """Read the rows that have a label. Refuse a file whose meaning is in doubt."""
    layout = with_options(layout, options)
    if layout.grid:
        if options.weight is not None:
            raise ConfigError("--weight is not for events. Omit it.")
        site = _read_events(source, outcomes, layout, options)
    elif outcomes is not None:
        raise ConfigError("--outcomes is for events, and this is a table model. Omit it.")
    else:
        site = _read_table(source, layout, profile, options)
    _require_enough(site)
    return site


def refit_roles(site: Site, options: SiteOptions) -> dict[str, Any]:
    """Return the roles with which `fit` reads the model's variables from this site, and no more."""
    layout = site.rows.layout
    variables = [v for v in layout.variables if layout.source_of(v) not in layout.absent]
    roles: dict[str, Any] = layout.columns(labelled=True) | {"weight": options.weight}
    own_score = roles.pop("score", None)
    if options.positive or layout.positive not in (None, "==1"):
        roles["positive"] = layout.positive
    roles["classes"] = bool(layout.classes)
    if grid := layout.grid:
        roles |= {role: column for role, column in grid.columns.items() if role != "text"}
        roles |= {"until": grid.until, "steps": grid.steps, "dates": grid.dates}
        roles.setdefault("start", grid.start)

    roles["drop"] = site.unused if own_score is None else [*site.unused, own_score]
    roles["categories"] = [v.name for v in variables if v.levels and _are_codes(v.levels)]
    readable = {EVERY, str(layout.label), *map(layout.source_of, variables)}
    roles["missing"] = {name: codes for name, codes in layout.missing.items() if name in readable}
    roles["decimal"] = options.decimal
    return {name: value for name, value in roles.items() if value}


def _are_codes(levels: list[str]) -> bool:
    return all(level.lstrip("-").replace(".", "", 1).isdecimal() for level in levels)


def _read_table(
    source: Source, layout: Layout, profile: PanelProfile, options: SiteOptions
) -> Site:
    wanted = layout.columns(labelled=True)
    if options.weight is not None:
        wanted["weight"] = options.weight
    optional = [role for role in ("id", "group") if getattr(options, role) is None]
    for role in "label", "id", "group", "weight":
        if str(getattr(options, role)) in layout.sources:
            raise ConfigError(
                f"The model reads {wanted[role]!r} as a variable. For --{role}, give a copy of "
                "that column under another name."
            )
    conventions = _conventions(layout)
    table = read_whole(source, wanted, [*optional, "label"], layout.sources, False, conventions)
    _require_label(table, layout, "")
    table = usable_rows(only_cases(table))

    warnings = [f"{count:,} rows with {why} are left out." for why, count in table.dropped.items()]
    lacking = wanted.keys() - table.columns.keys()
    if "group" in lacking:
        warnings.append(
            f"Training's rows were grouped by {layout.group!r}, and these are not. If a patient "
            "has several, the intervals are too narrow: give --group."
        )
    layout = layout.model_copy(update=dict.fromkeys(lacking))
    layout = with_site_coding(layout, table, options.positive)
    layout, unused = with_absent(layout, table.others(), options, table.origin)
    refuse_twins_by_value(table, layout, profile, unused, options)

    rows = wide.panel_alike(table, layout)
    cases = rows.rows.assign(group=wide.groups_of(table, rows.values, rows.targets).to_numpy())
    if (weights := weights_of(table)) is not None:
        cases["weight"] = weights
    dropped = [name for name in table.others() if layout.lacks(name)]
    return Site(replace(rows, rows=cases), table.origin, [*unused, *dropped], warnings)


def _read_events(
    source: Source, outcomes: Source | None, layout: Layout, options: SiteOptions
) -> Site:
    assert layout.grid
    variable_column = layout.grid.columns["variable"]
    conventions = _conventions(layout)
    labels = _read_labels(source if outcomes is None else outcomes, layout, conventions)
    layout = with_site_coding(layout, labels, options.positive)

    names = read_table(source, {"variable": variable_column}, (), conventions)
    present = [name for name in names.ids("variable").categories if name]
    layout, unused = with_absent(layout, present, options, names.origin)

    rows = events.read_alike(source, layout, True, outcomes)
    rows = rows[np.isfinite(rows.targets)]
    warnings = []
    if without_events := len(labels.ids("id").unique()) - rows.rows["id"].nunique():
        warnings.append(f"{without_events:,} cases that have a label and no event are left out.")
    dropped = [name for name in present if layout.lacks(name)]
    return Site(rows, names.origin, [*unused, *dropped], warnings)


def _read_labels(source: Source, layout: Layout, conventions: Conventions) -> Table:
    table = read_table(source, layout.columns(labelled=True), ["label"], conventions)
    _require_label(table, layout, ", or give the file that has it as --outcomes")
    return replace(table, frame=table.frame[~table.gaps("label")])


def _require_label(table: Table, layout: Layout, alternative: str) -> None:
    if "label" not in table.columns:
        raise DataError(
            f"{table.origin} has no column {layout.label!r}, and a validation needs the outcome. "
            f"Name it with --label{alternative}."
        )


def _conventions(layout: Layout) -> Conventions:
    missing = {"label": layout.missing.get(str(layout.label), [])}
    return Conventions(missing=missing, decimal=layout.decimal, width=layout.width)


def _require_enough(site: Site) -> None:
    rows = site.rows
    n_cases = rows.rows["group"].nunique()
    if n_cases < _FEWEST_CASES:
        raise DataError(
            f"{site.origin} has {n_cases} independent cases with a label, and a validation needs "
            f"at least {_FEWEST_CASES}. Give more, or check --group."
        )
    counts = np.sort(np.unique(rows.targets, return_counts=True)[1])
    if len(counts) < 2:
        raise DataError(
            f"{site.origin}: every case has the same outcome, so nothing can be measured. Add "
            "cases with another."
        )
    is_classification = rows.binary or rows.layout.classes
    if is_classification and counts[-2] < _FEWEST_OF_AN_OUTCOME:
        raise DataError(
            f"{site.origin} has only {counts[-2]} cases of the rarer outcome, so nothing can be "
            "measured. A validation needs about 100."
        )
