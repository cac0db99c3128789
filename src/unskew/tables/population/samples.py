"""Read a biased table with its population and random sample, and choose what to adjust for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unskew.core.reader import require_one_random_sample
from unskew.errors import DataError
from unskew.io import Column, Source, Table
from unskew.results.analysis import PopulationOptions
from unskew.tables.data.panel import Layout
from unskew.tables.data.study import Study
from unskew.tables.imputation import read_study
from unskew.tables.population.adjustment import choose_columns
from unskew.tables.population.side_file import SideFile
from unskew.tables.readers.roles import TableRoles
from unskew.tables.readers.stray_weights import possible_weights, require_no_stray_weight

_DESIGN_ROLES = "weight", "strata", "group"
"""Each applies to whichever of the files have its column."""
_FEWEST_RANDOM_ROWS = 20
_MOST_LISTED = 8


@dataclass(frozen=True, kw_only=True)
class PopulationRequest:
    """The further files of an analysis, and what the user said about them."""

    population: Source | None
    random: Source | None
    options: PopulationOptions


@dataclass(frozen=True, kw_only=True)
class Files:
    """The files, before their cells are typed."""

    table: Table
    """Without any rows that are flagged as random."""
    population: SideFile | None
    random: SideFile | None
    roles: TableRoles
    """Without the names to drop that only another file has."""
    unread: list[str]
    """The roles of the population's columns that the table lacks, unless they are dropped."""


@dataclass(frozen=True, eq=False)
class Sample:
    """One file's rows, with its columns in the biased table's positions."""

    study: Study
    name: str
    """For messages, such as "the population"."""
    ids: np.ndarray | None = None

    def has(self, columns: Collection[int]) -> bool:
        return all(len(self.study.support[column]) for column in columns)


@dataclass(frozen=True, kw_only=True)
class Samples:
    """All that an analysis of a biased table reads."""

    table: Sample
    population: Sample
    """The random sample itself, if no population was given."""
    random: Sample | None
    columns: list[int]
    """Those to adjust for."""
    notes: list[str]
    is_flagged: bool = False
    """Whether the random rows came in the table's own file."""
    further_cells: pd.DataFrame | None = None
    """The population's columns that the table lacks, if it has weights."""
    possible_weights: Sequence[str] = ()
    """If it has none, those of its unread columns that could be them."""


def read_files(
    source: Source, roles: TableRoles, strata: Column | None, request: PopulationRequest
) -> Files:
    require_one_random_sample(request.random, roles.random_flag)
    table = read_study.read_file(source, roles, strata, optional=_DESIGN_ROLES)

    # A role may have come as a position, which means nothing in another file.
    given = roles.columns("id", "weight", "group")
    if roles.id == roles.group:
        given.pop("id", None)
    if strata is not None:
        given["strata"] = strata
    columns = {role: table.columns.get(role, column) for role, column in given.items()}
    names = [str(header) for header in table.columns.values()]
    population = None
    if request.population is not None:
        population = SideFile.read(request.population, roles, columns, names)
    random = None
    if request.random is not None:
        random = SideFile.read(request.random, roles, columns, names)
    elif roles.random_flag is not None:
        is_random = table.flags("random_flag")
        random = SideFile(_part(table, is_random))
        table = _part(table, ~is_random)

    sides = [side for side in (population, random) if side is not None]
    for role, column in given.items():
        if not any(role in each.columns for each in [table, *(side.table for side in sides)]):
            raise DataError(f"None of the files has a column {column!r}, for --{role}.")
    known = [*names, *map(str, roles.drop)]
    for side in sides:
        require_no_stray_weight(side.table, side.unshared(known))
    unread = []
    if population is not None:
        _require_each_case_once(population.table, table)
        unread = population.unshared(known)
    own = SideFile(table)
    only_elsewhere = [
        name
        for name in roles.drop
        if not own.has(str(name)) and any(s.has(str(name)) for s in sides)
    ]
    kept = [name for name in roles.drop if name not in only_elsewhere]
    return Files(
        table=read_study.sampled_rows(table),
        population=population,
        random=random,
        roles=roles.model_copy(update={"drop": kept}),
        unread=unread,
    )


def _require_each_case_once(population: Table, table: Table) -> None:
    """Ids may repeat only as they do in the table, where they stand for visits."""
    if "id" not in population.columns:
        return
    if "id" in table.columns and table.ids("id").duplicated().any():
        return
    ids = population.ids("id")
    if repeated := ids[ids.duplicated()].tolist():
        raise DataError(
            f"{population.where('id')} repeats an id in {len(repeated):,} rows, such as "
            f"{repeated[0]!r}. Keep one row for each case."
        )


def _part(table: Table, rows: np.ndarray) -> Table:
    """Take some rows of a flagged table, without any design column that they all leave empty."""
    if not rows.any():
        raise DataError(f"{table.where('random_flag')} must mark some rows, and not all.")
    part = replace(table, frame=table.frame[rows])
    unused = [role for role in _DESIGN_ROLES if role in part.columns and part.gaps(role).all()]
    columns = {role: name for role, name in part.columns.items() if role not in unused}
    return read_study.sampled_rows(replace(part, columns=columns))


def read_samples(
    files: Files,
    study: Study,
    layout: Layout,
    outcome: Collection[int],
    covariates: Collection[int],
    options: PopulationOptions,
) -> Samples:
    """Type the further files' cells. `study` is the table, with what the user declared of it."""
    reference = files.population or files.random
    assert reference is not None
    shared = {
        column: reference.gap_share(name)
        for column, name in enumerate(study.names)
        if reference.has(name)
    }
    is_weighted = "weight" in reference.table.columns
    columns, notes = choose_columns(study, shared, is_weighted, outcome, covariates, options.adjust)
    if files.unread and not options.adjust:
        headers = [str(reference.table.columns[role]) for role in files.unread]
        notes.append(f"Not adjusted for, as the table has no such header: {_first_few(headers)}.")
    gates = {skip.gate for skip in study.skips}

    def sample_of(side: SideFile, name: str, wanted: Collection[int]) -> Sample:
        typed = side.study(study, layout, gates.union(wanted))
        return Sample(typed, name, _ids(side.table, reference.table))

    random = None
    if files.random is not None:
        random = sample_of(files.random, "the random sample", [*columns, *outcome, *covariates])
    population = random
    further_cells = None
    if files.population is not None:
        population = sample_of(files.population, "the population", columns)
        if population.study.weights is not None:
            further_cells = reference.table.frame[
                reference.unshared([study.names[c] for c in columns])
            ]
    assert population is not None
    if random is not None:
        if random is not population:
            random = _filled_from(population, random, columns)
        _require_usable(random, {*columns, *outcome, *covariates})
    return Samples(
        table=Sample(study, "the table", _ids(files.table, reference.table)),
        population=population,
        random=random,
        columns=columns,
        notes=notes,
        is_flagged=files.roles.random_flag is not None,
        further_cells=further_cells,
        possible_weights=[] if is_weighted else possible_weights(reference.table, files.unread),
    )


def _first_few(headers: Sequence[str]) -> str:
    listed = ", ".join(headers[:_MOST_LISTED])
    if len(headers) > _MOST_LISTED:
        listed += f" and {len(headers) - _MOST_LISTED:,} more"
    return listed


def _ids(table: Table, population: Table) -> np.ndarray | None:
    if "id" not in table.columns:
        return None
    return np.asarray(table.spelt_as(population, "id").ids("id"), object)


def _filled_from(frame: Sample, random: Sample, columns: Collection[int]) -> Sample:
    """A follow-up may hold only ids and outcomes. Take its other columns from the frame."""
    absent = [column for column in columns if not random.has([column])]
    if not absent or frame.ids is None or random.ids is None:
        return random
    ids = pd.Index(frame.ids)
    if not ids.is_unique or not np.isin(random.ids, frame.ids).all():
        return random
    of_frame = frame.study.values[:, ids.get_indexer(pd.Index(random.ids))]
    for column in columns:
        differences = np.abs(random.study.values[column] - of_frame[column])
        is_other = differences > 0.01 * np.abs(of_frame[column])
        if 3 * is_other.sum() > np.isfinite(differences).sum():
            raise DataError(
                f"The random sample takes {random.study.format_columns(absent)} from the "
                f"population by id, but their {random.study.names[column]!r} differs for the same "
                "ids. Give it the population's ids, or all its columns."
            )
    values = random.study.values.copy()
    values[absent] = of_frame[absent]
    levels = list(random.study.levels)
    for column in absent:
        levels[column] = frame.study.levels[column]
    return replace(random, study=replace(random.study, values=values, levels=levels))


def _require_usable(random: Sample, columns: Collection[int]) -> None:
    study = random.study
    if absent := sorted(column for column in columns if not random.has([column])):
        raise DataError(
            f"The random sample has no values of {study.format_columns(absent)}. It "
            "needs the formula's columns and those that are adjusted for, which --adjust narrows."
        )
    if len(study) < _FEWEST_RANDOM_ROWS:
        raise DataError(
            f"The random sample has {len(study)} rows, and needs {_FEWEST_RANDOM_ROWS}. "
            "Draw more, or leave it out."
        )
