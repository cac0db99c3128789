"""Run one experiment in this process, in a new Kedro project, with its results beside that."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import yaml
from kedro.io import DataCatalog, MemoryDataset

from unskew.core.data import Dataset
from unskew.core.model import Model
from unskew.core.storage import check_destination
from unskew.experiments.experiment import Experiment
from unskew.files import STAGING, check_writable, drafts_of, staged_together, write_text
from unskew.ops.scaffold import kedro_files
from unskew.ops.workspace import exclusive_lock, remove_drafts
from unskew.pipelines.catalog import resolve_paths, resolve_patterns
from unskew.pipelines.evaluate import Results
from unskew.pipelines.graph import STAGES, graph_of
from unskew.pipelines.run import PipelineRun, unwrap_dataset_errors
from unskew.safeguards.outputs import refuse_overwriting_foreign

NAME = "comparison"
_REPORTS = {
    "metrics": "metrics.json",
    "table": "metrics.csv",
    "latex": "metrics.tex",
    "verdict": "verdict.json",
    "evidence": "evidence.json",
    "report": "report.html",
}
"""The files that go beside the model, by dataset."""
_MARKER = "# Written by `unskew compare`."
_CATALOG = "conf/base/catalog.yml"
_LOCK = ".lock"
_WRITER = "unskew compare"
_REMEDY = "Choose another --out."


def check_folder(folder: Path, inputs: Sequence[object] = ()) -> None:
    """Refuse a folder in which the results would replace an input, or a file of the user's."""
    workspace = folder / "workspace"
    model = folder / "model"
    reports = [folder / file for file in _REPORTS.values()]
    for path in workspace, model, *reports:
        check_writable(path, inputs)
    refuse_overwriting_foreign(workspace, _has_marker_or_is_empty, _WRITER, _REMEDY)
    for path in reports:
        refuse_overwriting_foreign(path, lambda _: _has_marker(workspace), _WRITER, _REMEDY)
    refuse_overwriting_foreign(model, lambda _: _catalog_has_model(workspace), _WRITER, _REMEDY)
    check_destination(model)


def _has_marker(workspace: Path) -> bool:
    project = workspace / "pyproject.toml"
    return project.is_file() and project.read_text(encoding="utf-8").startswith(_MARKER)


def _has_marker_or_is_empty(workspace: Path) -> bool:
    # The marker is written first, so a killed run without it left only its lock and drafts.
    if _has_marker(workspace):
        return True
    return all(path.name == _LOCK or path.name.startswith(STAGING) for path in workspace.iterdir())


def _catalog_has_model(workspace: Path) -> bool:
    return (
        _has_marker(workspace) and f"{NAME}.model:".encode() in (workspace / _CATALOG).read_bytes()
    )


def run_in_folder(
    folder: Path, experiment: Experiment, rows: list[Dataset], kept: bool
) -> tuple[Results, Model]:
    """Run an experiment in `folder`, and return its results and its refitted model.

    The data set is popped from `rows`, so that it is not in memory beside its splits. A folder
    that is not `kept` gets no MLflow store.
    """
    workspace = folder.absolute() / "workspace"
    runner = import_runners().SequentialRunner()
    pipeline = graph_of(experiment, [stage for stage in STAGES if stage != "ingest"])
    with exclusive_lock(workspace / _LOCK, f"a comparison in {folder}"), unwrap_dataset_errors():
        _remove_leftovers(folder)
        entries = resolve_patterns(_write_project(workspace, experiment), pipeline.datasets())
        run = None
        try:
            with _staged_reports(folder) as drafts:
                for dataset, draft in drafts.items():
                    entries[f"{NAME}.{dataset}"]["filepath"] = str(draft.absolute())
                catalog = DataCatalog.from_config(resolve_paths(entries, workspace))
                catalog[f"params:{NAME}"] = MemoryDataset(experiment, copy_mode="assign")
                if not kept:
                    catalog[f"{NAME}.model_path"] = "model"
                run = PipelineRun(pipeline, catalog, workspace)
                run.begin(tracked=kept)
                catalog.save(f"{NAME}.observations", rows.pop())
                runner.run(pipeline, catalog)
        except BaseException as error:
            if run:
                run.end(f"Failed: {error}" if isinstance(error, Exception) else "Interrupted.")
            raise

        results = run.results()[NAME]
        run.end()
        assert isinstance(results, Results)
        return results, catalog.load(f"{NAME}.model")


@contextmanager
def _staged_reports(folder: Path) -> Iterator[dict[str, Path]]:
    """Yield a draft for each report, by dataset.

    They wait for the model, so that no report lies beside the model of an older comparison.
    """
    failure = None
    with staged_together([folder / file for file in _REPORTS.values()]) as drafts:
        try:
            yield dict(zip(_REPORTS, drafts, strict=True))
        except BaseException as error:
            # A refit that fails or is stopped does not cost a first comparison its reports.
            if (folder / "model").exists() or not all(draft.exists() for draft in drafts):
                raise
            failure = error
    if failure:
        raise failure


def _remove_leftovers(folder: Path) -> None:
    """Remove a killed comparison's drafts. The run itself clears the workspace's `data`."""
    remove_drafts(folder / "workspace/conf")
    remove_drafts(folder / "model")
    drafts = list(folder.glob(f"workspace/{STAGING}*"))
    for name in "model", *_REPORTS.values():
        drafts += drafts_of(folder / name)
    for draft in drafts:
        shutil.rmtree(draft, ignore_errors=True)


def _write_project(workspace: Path, experiment: Experiment) -> dict[str, Any]:
    """Write a project in which `kedro run` repeats the comparison, and return its catalog."""
    content = kedro_files()
    content["pyproject.toml"] = f"{_MARKER}\n{content['pyproject.toml']}"
    catalog = yaml.safe_load(content[_CATALOG])
    for result, file in (_REPORTS | {"model": "model"}).items():
        entry = catalog[f"{{experiment}}.{result}"]
        catalog[f"{NAME}.{result}"] = entry | {"filepath": f"../{file}"}
    content[_CATALOG] = yaml.safe_dump(catalog, sort_keys=False)
    values = experiment.model_dump(mode="json", exclude_unset=True, exclude={"name"})
    content[f"conf/base/experiments/{NAME}.yml"] = yaml.safe_dump(
        {NAME: _escape_interpolations(values)}, sort_keys=False, allow_unicode=True
    )
    for name, text in content.items():
        write_text(workspace / name, text)
    return catalog


def _escape_interpolations(value: Any) -> Any:
    """Escape `${` in a user's paths and columns, which Kedro would take for interpolation."""
    if isinstance(value, dict):
        return {key: _escape_interpolations(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_escape_interpolations, value))
    if isinstance(value, str):
        return value.replace("${", "\\${")
    return value


def import_runners() -> Any:
    """Import `kedro.runner`, with a configuration that stops it replacing the host's logging."""
    if "kedro.runner" not in sys.modules and "KEDRO_LOGGING_CONFIG" not in os.environ:
        with as_file(files("unskew.ops") / "template" / "guest-logging.yml") as path:
            os.environ["KEDRO_LOGGING_CONFIG"] = str(path)
            try:
                import_module("kedro.runner")
            finally:
                del os.environ["KEDRO_LOGGING_CONFIG"]
    return import_module("kedro.runner")
