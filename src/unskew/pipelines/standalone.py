"""One experiment in a Kedro project of its own, run in this process. Its results go beside it."""

import os
import sys
from importlib import import_module
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import yaml
from kedro.io import DataCatalog, MemoryDataset

from unskew.core.data import Dataset
from unskew.core.model import Model
from unskew.core.storage import check_destination
from unskew.errors import DataError
from unskew.experiments.experiment import Experiment
from unskew.files import check_writable, write_text
from unskew.ops.scaffold import kedro_files
from unskew.ops.workspace import exclusively
from unskew.pipelines.catalog import explicit, rooted
from unskew.pipelines.evaluate import Results
from unskew.pipelines.graph import STAGES, graph_of
from unskew.pipelines.run import Run, unwrapped

NAME = "comparison"
_RESULTS = "metrics", "verdict", "evidence", "report", "table", "latex", "model"
_MARK = "# Written by `unskew compare`."
_CATALOG = "conf/base/catalog.yml"


def check_folder(folder: Path) -> None:
    """Refuse a folder in which the results would replace something that they did not write."""
    workspace = folder / "workspace"
    project, catalog = workspace / "pyproject.toml", workspace / _CATALOG
    ours = project.is_file() and project.read_text().startswith(_MARK)
    taken = [workspace, *(path for name in _RESULTS[:-1] for path in folder.glob(f"{name}.*"))]
    model_is_ours = ours and catalog.is_file() and f"{NAME}.model:" in catalog.read_text()
    for path in taken * (not ours) + [folder / "model"] * (not model_is_ours):
        if path.exists():
            raise DataError(
                f"{path} is not from `unskew compare`, so it is kept. Choose another --out."
            )
    check_writable(workspace)
    check_destination(folder / "model")


def run_in(
    folder: Path, experiment: Experiment, rows: list[Dataset], kept: bool
) -> tuple[Results, Model]:
    """The data set is taken out of `rows`, so that it is not in memory beside its splits.

    A folder that is not `kept` gets no MLflow store.
    """
    workspace, runner = folder.absolute() / "workspace", runners().SequentialRunner()
    pipeline = graph_of(experiment, [stage for stage in STAGES if stage != "ingest"])
    with exclusively(workspace / ".lock", f"a comparison in {folder}"), unwrapped():
        entries = explicit(_write_project(workspace, experiment), pipeline.datasets())
        catalog = DataCatalog.from_config(rooted(entries, workspace))
        catalog[f"params:{NAME}"] = MemoryDataset(experiment, copy_mode="assign")
        if not kept:
            catalog[f"{NAME}.model_path"] = "model"
        run = Run(pipeline, catalog, workspace)
        try:
            run.begin(tracked=kept)
            catalog.save(f"{NAME}.observations", rows.pop())
            runner.run(pipeline, catalog)
        except BaseException as error:
            run.end(f"Failed: {error}" if isinstance(error, Exception) else "Interrupted.")
            raise
        results = run.results()[NAME]
        run.end()
        assert isinstance(results, Results)
        return results, catalog.load(f"{NAME}.model")


def _write_project(workspace: Path, experiment: Experiment) -> dict[str, Any]:
    """So that `kedro run` repeats the comparison. Gives its catalog."""
    content = kedro_files()
    content["pyproject.toml"] = f"{_MARK}\n{content['pyproject.toml']}"
    catalog = yaml.safe_load(content[_CATALOG])
    for result in _RESULTS:
        entry = catalog[f"{{experiment}}.{result}"]
        file = "model" if result == "model" else Path(entry["filepath"]).name
        catalog[f"{NAME}.{result}"] = entry | {"filepath": f"../{file}"}
    content[_CATALOG] = yaml.safe_dump(catalog, sort_keys=False)
    values = experiment.model_dump(mode="json", exclude_unset=True, exclude={"name"})
    content[f"conf/base/experiments/{NAME}.yml"] = yaml.safe_dump(
        {NAME: _literal(values)}, sort_keys=False, allow_unicode=True
    )
    for name, text in content.items():
        write_text(workspace / name, text)
    return catalog


def _literal(value: Any) -> Any:
    """Kedro would take `${` in a user's path or column for an interpolation."""
    if isinstance(value, dict):
        return {key: _literal(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_literal, value))
    return value.replace("${", "\\${") if isinstance(value, str) else value


def runners() -> Any:
    """`kedro.runner`. Importing it replaces the process's logging, unless a file says not to."""
    if "kedro.runner" not in sys.modules and "KEDRO_LOGGING_CONFIG" not in os.environ:
        with as_file(files("unskew.ops") / "template" / "guest-logging.yml") as path:
            os.environ["KEDRO_LOGGING_CONFIG"] = str(path)
            try:
                import_module("kedro.runner")
            finally:
                del os.environ["KEDRO_LOGGING_CONFIG"]
    return import_module("kedro.runner")
