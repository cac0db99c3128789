"""DVC's stages, derived from the pipelines, the catalog and the experiment files."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from unskew import __version__
from unskew.errors import ConfigError, DataError
from unskew.experiments.experiment import Experiment
from unskew.files import write_text
from unskew.kinds.readers import published
from unskew.ops.scaffold import add_to_dvcignore, keep_in_git
from unskew.pipelines import dvc_file
from unskew.pipelines.dvc_catalog import DvcCatalog
from unskew.pipelines.experiments import FOLDER, load_experiment, loader_of
from unskew.pipelines.graph import STAGES, graph_of
from unskew.safeguards.outputs import refuse_overwriting_inputs

_OVERRIDES = "conf/local"
# Training and evaluation share a stage, so that they share an MLflow run.
_GROUPS = {
    "ingest": (["ingest"], ["source", "task"]),
    "split": (["mask_split", "sn_normalize"], ["source", "split", "seeds"]),
    "compare": (["train_debias", "evaluate"], []),
}
"""Each DVC stage's pipelines, and the experiment's keys that it reads (or all)."""


def enabled_experiments(workspace: Path) -> list[str]:
    """Return the experiments that have stages in `dvc.yaml`."""
    metas = (stage["meta"] for stage in dvc_file.generated_stages(workspace).values())
    return list(dict.fromkeys(meta["experiment"] for meta in metas if "experiment" in meta))


def write(workspace: Path, names: Sequence[str]) -> None:
    """Write these experiments' stages to `dvc.yaml`, and update the ignore files."""
    write_text(workspace / dvc_file.FILE, render(workspace, names))
    add_to_dvcignore(workspace)
    # DVC does not store `metrics.json`. With git's copy, `dvc metrics diff` needs no pull.
    for stage in dvc_file.generated_stages(workspace).values():
        keep_in_git(workspace, map(_path_of, stage.get("metrics", ())))


def render(workspace: Path, names: Sequence[str]) -> str:
    """Return the text of `dvc.yaml` for these experiments, with any stages of the user's."""
    stages: dict[str, Any] = {}
    for experiment in map(loader_of(workspace, overrides=False).experiment, names):
        stages |= _build_stages(workspace, experiment)
        _persist(stages, _versioned_files(workspace, experiment))
    return dvc_file.with_stages(workspace, stages)


def keep_versions(workspace: Path, running: Experiment) -> None:
    """Mark versioned outputs as `persist`, since DVC deletes any other before its stage runs."""
    if running.name not in enabled_experiments(workspace):
        return
    stages = dvc_file.generated_stages(workspace)
    if _persist(stages, _versioned_files(workspace, running)):
        write_text(workspace / dvc_file.FILE, dvc_file.with_stages(workspace, stages))


def find_dvc_mismatch(workspace: Path, running: Experiment) -> str | None:
    """Return why DVC's record of an enabled experiment would not describe this run, or None."""
    if running.name not in enabled_experiments(workspace):
        return None
    base = load_experiment(workspace, running.name, overrides=False)
    if changed := [key for key, value in running if value != getattr(base, key)]:
        return (
            f"DVC cannot see that an override changes the {' and '.join(changed)} of "
            f"{running.name}. Put the change in conf/{FOLDER}/{running.name}.yml."
        )
    try:
        overridden = _overridden_datasets(workspace, base)
        expected = _build_stages(workspace, base)
    except (ConfigError, DataError) as error:
        return error.message
    if overridden:
        return (
            f"DVC cannot see that {_OVERRIDES} changes the entry of {overridden[0]}. Move it to "
            "conf/base/catalog.yml, and run `unskew stages`. Its credentials can stay."
        )
    written = dvc_file.generated_stages(workspace)
    if any(_is_outdated(written.get(name, {}), stage) for name, stage in expected.items()):
        return f"dvc.yaml is out of date for {running.name}. Run `unskew stages`."
    return None


def _is_outdated(written: dict[str, Any], expected: dict[str, Any]) -> bool:
    """Return whether a written stage names other files, or misses a change to rerun for."""

    def files(stage: dict[str, Any], *sections: str) -> set[str]:
        return {_path_of(entry) for key in sections for entry in stage.get(key, ())} - {_OVERRIDES}

    def keys(stage: dict[str, Any]) -> set[str]:
        return {key for entry in stage.get("params", ()) for key in entry[_path_of(entry)]}

    watches_every_key = expected["meta"].get("experiment") in keys(written)
    return (
        files(written, "deps") != files(expected, "deps")
        or files(written, "outs", "metrics") != files(expected, "outs", "metrics")
        or (keys(written) != keys(expected) and not watches_every_key)
        or written.get("always_changed") != expected.get("always_changed")
    )


def _points(experiment: Experiment) -> list[Experiment]:
    """Return a sweep's points, or else the experiment itself."""
    if not experiment.sweep:
        return [experiment]
    settings = experiment.model_dump(exclude_unset=True)
    points = experiment.sweep.experiments(experiment.name, settings)
    return [Experiment(**values) for values in points.values()]


def _datasets(experiment: Experiment, pipelines: Iterable[str]) -> tuple[set[str], set[str]]:
    """Return the datasets that these pipelines read, and those that they write."""
    graphs = [graph_of(part, pipelines) for part in _points(experiment)]
    inputs = {dataset for graph in graphs for dataset in graph.inputs()}
    outputs = {dataset for graph in graphs for dataset in graph.all_outputs()}
    if experiment.sweep:
        outputs |= {f"{experiment.name}.report", f"{experiment.name}.sweep"}
    return inputs, outputs


def _overridden_datasets(workspace: Path, experiment: Experiment) -> list[str]:
    base = DvcCatalog(workspace, _points(experiment), overrides=False)
    running = DvcCatalog(workspace, _points(experiment), overrides=True)
    inputs, outputs = _datasets(experiment, STAGES)
    return [name for name in sorted(inputs | outputs) if base.entry(name) != running.entry(name)]


def _versioned_files(workspace: Path, experiment: Experiment) -> list[str]:
    running = DvcCatalog(workspace, _points(experiment), overrides=True)
    return running.versioned_files(_datasets(experiment, STAGES)[1])


def _persist(stages: dict[str, Any], files: list[str]) -> bool:
    """Mark these outputs as not to be deleted. Return whether any lacked the mark."""
    changed = False
    for stage in stages.values():
        for file in files:
            for section, entry in ("outs", file), ("metrics", {file: {"cache": False}}):
                if entry in stage.get(section, ()):
                    stage[section].remove(entry)
                    stage["outs"].append({file: {"persist": True}})
                    changed = True
    return changed


def _path_of(entry: str | dict[str, Any]) -> str:
    """Return the path of a stage's entry, which is a path or maps one to its options."""
    if isinstance(entry, str):
        return entry
    return next(iter(entry))


def _build_stages(workspace: Path, experiment: Experiment) -> dict[str, Any]:
    """Return an experiment's DVC stages by name."""
    name = experiment.name
    catalog = DvcCatalog(workspace, _points(experiment), overrides=False)
    sources, outputs = _datasets(experiment, STAGES)
    for output in catalog.files(outputs):  # DVC deletes these before each run
        refuse_overwriting_inputs(
            workspace / output, [workspace / file for file in catalog.files(sources)]
        )

    stages = _fetch_stages(experiment, _is_checkout(workspace))
    build = partial(_build_stage, workspace, experiment, catalog)
    if experiment.sweep:  # its summary needs all of its points in one run
        stages[f"sweep-{name}"] = build(name, STAGES, [])
        return stages
    for group, (pipelines, keys) in _GROUPS.items():
        selection = f"{','.join(pipelines)} --namespaces {name}"
        stages[f"{group}-{name}"] = build(selection, pipelines, keys)
    return stages


def _build_stage(
    workspace: Path,
    experiment: Experiment,
    catalog: DvcCatalog,
    selection: str,
    pipelines: Iterable[str],
    keys: list[str],
) -> dict[str, Any]:
    """Return the stage that runs `kedro run --pipelines SELECTION`, and watches these keys."""
    name = experiment.name
    sources, _ = _datasets(experiment, STAGES)
    inputs, outputs = _datasets(experiment, pipelines)
    if remote := catalog.unwatched(inputs - sources):
        raise ConfigError(
            f"DVC cannot order the stages of {name}, since {remote[0]} is not on this "
            "disk. Give it a local path, and share it with `dvc push`."
        )

    in_checkout = _is_checkout(workspace)
    deps = _config_deps(workspace, name)
    if "ingest" in pipelines:  # so that a new override is met, and refused
        deps.append(_OVERRIDES)
    if in_checkout:
        deps.append("src/unskew")
    deps += dict.fromkeys(_watchable_path(workspace, file) for file in catalog.files(inputs))

    # DVC refuses a key that the file omits, and would miss its being added.
    params = [name]
    if keys and experiment.model_fields_set.issuperset(keys):
        params = [f"{name}.{key}" for key in keys]

    files = catalog.files(outputs)
    metrics = [file for file in files if file.endswith("/metrics.json")]
    stage: dict[str, Any] = {
        "cmd": _command(f"kedro run --pipelines {selection}", in_checkout, versioned=True),
        "deps": deps,
        "params": [{f"conf/{FOLDER}/{name}.yml": params}],
        "outs": [file for file in files if file not in metrics],
    }
    if metrics:
        stage["metrics"] = [{file: {"cache": False}} for file in metrics]
    if catalog.unwatched(inputs):  # the later stages rerun only if the rows have changed
        stage["always_changed"] = True
    stage["meta"] = {"unskew": True, "experiment": name}
    return stage


def _is_checkout(workspace: Path) -> bool:
    """Return whether the workspace is unskew's own repository, whose source DVC can watch."""
    return (workspace / "src/unskew").is_dir()


def _fetch_stages(experiment: Experiment, in_checkout: bool) -> dict[str, Any]:
    sources = [part.source for part in _points(experiment)]
    fetched = sorted({published(source.published).name for source in sources if source.published})
    return {
        f"fetch-{data}": {
            "cmd": _command(f"unskew fetch {data}", in_checkout, versioned=False),
            # Without `persist`, DVC would delete the download before every run.
            "outs": [{f"data/01_raw/{data}": {"persist": True}}],
            "meta": {"unskew": True},
        }
        for data in fetched
    }


def _config_deps(workspace: Path, name: str) -> list[str]:
    """Return the catalog's files, or all of conf/base if an interpolation may read any of it."""
    base = workspace / "conf/base"
    catalogs = {*base.rglob("catalog*.y*ml"), *base.glob("catalog*/**/*.y*ml")}
    if any(b"${" in file.read_bytes() for file in (*catalogs, *base.glob(f"*/{name}.y*ml"))):
        return ["conf/base"]
    return sorted(file.relative_to(workspace).as_posix() for file in catalogs)


def _command(line: str, in_checkout: bool, versioned: bool) -> str:
    """Return a shell command that finds the program even if its environment is not active.

    Without the source to watch, an upgrade reruns a `versioned` stage by changing its command.
    """
    programs = str(Path(sys.executable).parent)
    if sys.platform == "win32":
        path = f"%PATH%;{programs}"
        if in_checkout:
            path = r".venv\Scripts;%PATH%"
        command = f'set "PATH={path}" && {line}'
        comment = "&& rem"
    else:
        path = f'"$PATH":{shlex.quote(programs)}'
        if in_checkout:
            path = '".venv/bin:$PATH"'
        command = f"PATH={path} {line}"
        comment = "#"

    if versioned and not in_checkout:
        command += f" {comment} unskew {__version__}"
    return command


def _watchable_path(workspace: Path, file: str) -> str:
    """Return a file, or for a glob the folder that it searches, since DVC takes no glob."""
    if not (workspace / file).exists() and (wild := re.search(r"[*?[]", file)):
        file = os.path.dirname(file[: wild.start()])  # noqa: PTH120
        if (workspace / file).resolve() in (workspace.resolve(), (workspace / "data").resolve()):
            raise ConfigError("DVC cannot watch a glob in the workspace's top. Give it a folder.")
    return file
