"""The commands that follow from an external validation. Imports no Matplotlib."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from unskew.report.commands import command_line, file_options, path_or
from unskew.results.site import SiteOptions
from unskew.results.validation import Validation


class SiteFiles(NamedTuple):
    """What was validated on what: paths, or objects in memory."""

    model: Any
    rows: Any
    outcomes: Any

    @property
    def model_path(self) -> str:
        return path_or(self.model, "MODEL")

    @property
    def rows_path(self) -> str:
        return path_or(self.rows, "ROWS")

    @property
    def reading(self) -> dict[str, Any]:
        """The options with which the rows' file was read."""
        return file_options(self.rows)

    @property
    def labels(self) -> dict[str, str]:
        """The option that names any further file of labels."""
        if self.outcomes is None:
            return {}
        return {"outcomes": path_or(self.outcomes, "OUTCOMES")}


def evaluate_command(files: SiteFiles, options: SiteOptions, **changes: Any) -> str:
    """Return the command that repeats the validation, with some options changed."""
    given = options.model_dump(exclude_defaults=True, exclude={"recalibrate"})
    flags = files.labels | files.reading | given | changes
    return command_line("evaluate", files.model_path, files.rows_path, **flags)


def next_commands(
    validation: Validation,
    files: SiteFiles,
    options: SiteOptions,
    out: str | os.PathLike[str] | None,
) -> list[str]:
    """Return the commands that act on the answer. `out` holds any model that was just saved."""
    outcome = validation.outcome
    if outcome in ("do not use", "cannot tell"):
        return []
    if outcome == "convert":
        dropped = [*options.drop, *validation.gaps.other_units]
        return [evaluate_command(files, options, drop=dropped)]

    def predict(model: str, force: bool = False) -> str:
        flags = files.reading | {"force": force, "out": "scores.csv"}
        return command_line("predict", model, files.rows_path, **flags)

    name = Path(path_or(files.model, "model")).absolute().name
    if outcome == "refit":
        folder = f"{name}-refitted"
        roles = files.labels | files.reading | validation.refit_roles
        return [command_line("fit", files.rows_path, **roles, out=folder), predict(folder)]

    force = bool(validation.gaps.other_units)
    recalibrate = outcome == "recalibrate"
    if out is not None and (options.recalibrate or not recalibrate):
        return [predict(os.fspath(out), force)]
    if validation.reads_file_as_is and not recalibrate:
        return [predict(files.model_path, force)]
    folder = f"{name}-recalibrated" if recalibrate else f"{name}-here"
    save = evaluate_command(files, options, recalibrate=recalibrate, out=folder)
    return [save, predict(folder, force)]
