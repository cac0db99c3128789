"""`unskew.evaluate` for a saved model: validate it on another site's rows."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from unskew.api.keywords import checked_report_path
from unskew.core.model import Model
from unskew.core.storage import check_destination
from unskew.errors import ConfigError
from unskew.files import check_writable, write_text
from unskew.io import Source
from unskew.kinds.stored import load_model
from unskew.progress import Progress
from unskew.report.validation_commands import SiteFiles, next_commands
from unskew.results.site import SiteOptions
from unskew.results.validation import Validation


def validate_model(
    model: Any,
    rows: Source,
    outcomes: Source | None,
    keywords: Mapping[str, Any],
    out: str | os.PathLike[str] | None,
    report: str | os.PathLike[str] | None,
    progress: Progress,
) -> Validation:
    """Validate a model or a model's folder, and write any page and adapted model."""
    options = SiteOptions.parse(keywords, "The site's file")
    files = SiteFiles(model=model, rows=rows, outcomes=outcomes)
    report_path = checked_report_path(report, *files)
    if out is not None:
        _check_out(Path(out), report_path, files)
    elif options.recalibrate:
        raise ConfigError("--recalibrate makes a new model. Give --out FOLDER for it.")

    if isinstance(model, str | os.PathLike):
        model = load_model(Path(model))
    elif not isinstance(model, Model):
        raise ConfigError("With rows to validate on, give a model or its folder first.")

    from unskew.core.search import Job  # these import torch
    from unskew.kinds.tasks import TASKS

    job = Job.final(options.seed, "cpu", progress)
    validation, adapted = TASKS[model.task].validate(model, rows, outcomes, options, job)
    validation = replace(validation, commands=next_commands(validation, files, options, out))

    if out is not None:
        adapted.save(out)
    if report_path:
        from unskew.report.validation_page import render_validation  # Matplotlib is slow to import

        write_text(report_path, render_validation(validation, files, options))
    return validation


def _check_out(out: Path, report: Path | None, files: SiteFiles) -> None:
    if out.suffix.lower() in (".html", ".htm"):
        raise ConfigError(f"--out is a model's folder. For the page, give --report '{out}'.")
    check_writable(out, inputs=[*files, report])
    check_destination(out)
