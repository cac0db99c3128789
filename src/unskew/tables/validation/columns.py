"""Adapt a model's layout to another site's columns: renamed, absent, or with other gap codes."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from unskew.errors import ConfigError, DataError, suggest
from unskew.io import Table
from unskew.io.cells import level_key
from unskew.io.conventions import EVERY
from unskew.results.site import SiteOptions
from unskew.tables.data.panel import Layout
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.scale import VariableScale

_SIMILARITY = 0.75
_SHORTEST_STEM = 3
_NEAR_IN_SD = 1
_LIKE_SPREAD = 2


def with_options(layout: Layout, options: SiteOptions) -> Layout:
    """Return the layout under this site's names, roles and codes for gaps."""
    layout = _renamed(layout, options.rename)
    changes: dict[str, Any] = options.model_dump(
        include={"label", "id", "group", "decimal"}, exclude_none=True
    )
    label = str(changes.get("label", layout.label))

    known = {level_key(name): name for name in (*layout.sources, label)}
    known |= {EVERY: EVERY, "label": label}
    missing = {name: list(values) for name, values in layout.missing.items()}
    for column, values in options.missing.items():
        if level_key(column) not in known:
            raise ConfigError(
                f"The model reads no {column!r} for --missing. {suggest(column, layout.sources)}"
            )
        missing.setdefault(known[level_key(column)], []).extend(values)
    return layout.model_copy(update=changes | {"missing": missing})


def with_absent(
    layout: Layout, present: Collection[str], options: SiteOptions, origin: str
) -> tuple[Layout, list[str]]:
    """Mark the variables that are not `present`, or are dropped. Return the unused names too."""
    in_file = {level_key(name): name for name in present}
    in_model = {level_key(name): name for name in layout.sources}
    dropped = {level_key(str(column)) for column in options.drop}
    for name in [*map(str, options.drop), *options.rename]:
        is_known = level_key(name) in in_file or level_key(name) in dropped & in_model.keys()
        if not is_known and name not in map(str, layout.role_columns):
            raise DataError(f"{origin} has no {name!r}. {suggest(name, present)}")

    unused = [name for key, name in in_file.items() if key not in in_model]
    absent = [name for key, name in in_model.items() if key not in in_file or key in dropped]
    if len(absent) == len(in_model):
        raise DataError(
            f"{origin} has none of the model's variables, such as {absent[0]!r}. Check the file, "
            "or name them with --rename HERE=TRAINING."
        )
    candidates = [name for name in unused if level_key(name) not in dropped]
    for name in absent:
        if level_key(name) not in dropped and (twin := _look_alike(name, candidates)):
            raise _question(origin, name, repr(twin), twin)
    return layout.model_copy(update={"absent": absent}), unused


def refuse_twins_by_value(
    table: Table,
    layout: Layout,
    profile: PanelProfile,
    unused: Collection[str],
    options: SiteOptions,
) -> None:
    """Ask about an unread column whose numbers look like those of a variable that is absent."""
    dropped = {level_key(str(column)) for column in options.drop}
    for variable, scale in zip(layout.variables, profile.scales, strict=True):
        name = variable.name
        if name not in layout.absent or level_key(name) in dropped or scale.levels is not None:
            continue
        for candidate in unused:
            if level_key(candidate) in dropped:
                continue
            numbers, _ = table.parsed(table.others()[candidate])
            if _is_distributed_alike(VariableScale.of(numbers[:, None], False), scale):
                raise _question(table.origin, name, f"like values in {candidate!r}", candidate)


def _is_distributed_alike(here: VariableScale, there: VariableScale) -> bool:
    if not (here.share and there.share and here.high > here.low):
        return False
    distance = abs(here.mean - there.mean) / there.deviation
    spread = here.deviation / there.deviation
    return distance < _NEAR_IN_SD and 1 / _LIKE_SPREAD < spread < _LIKE_SPREAD


def _question(origin: str, name: str, evidence: str, twin: str) -> DataError:
    return DataError(
        f"{origin} lacks the model's {name!r}, and has {evidence}. If they are the same, give "
        f"--rename '{twin}={name}'. If not, give --drop {name!r}."
    )


def _look_alike(name: str, candidates: Collection[str]) -> str | None:
    key = level_key(name)
    by_key = {level_key(candidate): candidate for candidate in candidates}
    for other, candidate in by_key.items():
        shorter, longer = sorted((key, other), key=len)
        if len(shorter) >= _SHORTEST_STEM and shorter in longer:
            return candidate
    nearest = get_close_matches(key, by_key, n=1, cutoff=_SIMILARITY)
    return by_key[nearest[0]] if nearest else None


def _renamed(layout: Layout, rename: Mapping[str, str]) -> Layout:
    """Give the layout the site's names. A predictor knows its variables only by position."""
    known = [*layout.sources, *map(str, layout.role_columns)]
    by_key = {level_key(name): name for name in known}
    new_names = {}
    for here, in_training in rename.items():
        if level_key(in_training) not in by_key:
            raise ConfigError(
                f"The model reads no {in_training!r}. Write --rename HERE=TRAINING, with this "
                f"file's name first. {suggest(in_training, known)}"
            )
        new_names[by_key[level_key(in_training)]] = here

    def new(name: Any) -> Any:
        return new_names.get(str(name), name)

    if len({level_key(new(name)) for name in by_key.values()}) < len(by_key):
        raise ConfigError("--rename gives two of the model's columns one name. Give each its own.")

    variable_names = {}
    for variable in layout.variables:
        source = layout.source_of(variable)
        variable_names[variable.name] = new(source) + variable.name.removeprefix(source)
    changes = {
        "variables": [
            variable.model_copy(update={"name": variable_names[variable.name]})
            for variable in layout.variables
        ],
        "missing": {new(name): values for name, values in layout.missing.items()},
        "tags": {new(name): separator for name, separator in layout.tags.items()},
        **{role: new(getattr(layout, role)) for role in ("id", "group", "label", "score")},
    }
    if grid := layout.grid:
        changes["grid"] = grid.model_copy(
            update={
                "columns": {role: new(column) for role, column in grid.columns.items()},
                "start": new(grid.start),
                "counted": [variable_names[name] for name in grid.counted],
                "static": [new(name) for name in grid.static],
            }
        )
    return layout.model_copy(update=changes)
