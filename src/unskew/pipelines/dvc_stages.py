"""`dvc.yaml`, derived from the pipelines, the catalog and the experiment files."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from unskew import __version__
from unskew.errors import ConfigError
from unskew.experiments.experiment import Experiment
from unskew.files import write_text
from unskew.kinds.readers import published
from unskew.ops.scaffold import keep_in_git
from unskew.pipelines.catalog import completed
from unskew.pipelines.experiments import FOLDER, load_experiment, loader_of
from unskew.pipelines.graph import STAGES, graph_of

_HEADER = "# Written by `unskew stages`, from the pipelines. To change it, run that again.\n"
_CATALOG = "conf/base/catalog.yml"
# Training and evaluation share a stage, so that they share an MLflow run.
_GROUPS = {
    "ingest": (["ingest"], ["source", "task"]),
    "split": (["mask_split", "sn_normalize"], ["source", "split", "seeds"]),
    "compare": (["train_debias", "evaluate"], []),
}
"""Each DVC stage's pipelines, and the experiment's keys that it reads (or all)."""


def enabled(workspace: Path) -> list[str]:
    document = _written(workspace)
    # A file that was written by hand lists them in a variable.
    by_hand = [
        n for entry in document.get("vars", []) if "enabled" in entry for n in entry["enabled"]
    ]
    metas = (stage.get("meta", {}) for stage in document.get("stages", {}).values())
    return list(dict.fromkeys([*by_hand, *(m["experiment"] for m in metas if "experiment" in m)]))


def write(workspace: Path, names: Sequence[str]) -> None:
    """DVC does not store `metrics.json`. With git's copy, `dvc metrics diff` needs no pull."""
    write_text(workspace / "dvc.yaml", render(workspace, names))
    stages = _written(workspace)["stages"].values()
    ours = (stage for stage in stages if "unskew" in stage.get("meta", {}))
    keep_in_git(workspace, [file for s in ours for entry in s.get("metrics", ()) for file in entry])


def render(workspace: Path, names: Sequence[str]) -> str:
    """Stages that the user added themselves are kept."""
    stages: dict[str, Any] = {}
    for experiment in map(loader_of(workspace, overrides=False).experiment, names):
        stages |= _stages(workspace, experiment)
    document = _written(workspace)
    theirs = {
        name: stage
        for name, stage in document.get("stages", {}).items()
        if "unskew" not in stage.get("meta", {}) and stage.get("foreach") != "${enabled}"
    }
    variables = [entry for entry in document.pop("vars", []) if "enabled" not in entry]
    document = ({"vars": variables} if theirs and variables else {}) | document
    return _HEADER + yaml.safe_dump(
        document | {"stages": stages | theirs}, sort_keys=False, width=200
    )


def unseen_by_dvc(workspace: Path, running: Experiment) -> str | None:
    """Why DVC's record of an enabled experiment would not describe this run, if it would not."""
    written = _written(workspace).get("stages", {})
    if not any(s.get("meta", {}).get("experiment") == running.name for s in written.values()):
        return None
    filed = load_experiment(workspace, running.name, overrides=False)
    if changed := [key for key, value in running if value != getattr(filed, key)]:
        return (
            f"DVC cannot see that an override changes the {' and '.join(changed)} of "
            f"{running.name}. Put the change in conf/{FOLDER}/{running.name}.yml."
        )
    for name, stage in _stages(workspace, filed).items():
        kept = written.get(name, {})
        if any(_set(kept.get(key)) != _set(stage.get(key)) for key in ("deps", "outs", "params")):
            return f"dvc.yaml is out of date for {running.name}. Run `unskew stages`."
    return None


def _set(entries: list[Any] | None) -> set[str]:
    return set(map(str, entries or ()))


def _written(workspace: Path) -> dict[str, Any]:
    file = workspace / "dvc.yaml"
    try:
        return (yaml.safe_load(file.read_bytes()) if file.exists() else None) or {}
    except yaml.YAMLError as error:
        raise ConfigError(f"{file} is not valid YAML: {error}") from error


def _stages(workspace: Path, experiment: Experiment) -> dict[str, Any]:
    name, in_checkout = experiment.name, (workspace / "src/unskew").is_dir()
    parts = {name: experiment}
    if experiment.sweep:
        points = experiment.sweep.experiments(name, experiment.model_dump(exclude_unset=True))
        parts = {point: Experiment(**values) for point, values in points.items()}
    catalog = completed(yaml.safe_load((workspace / _CATALOG).read_bytes()), parts.values())
    sources = [part.source for part in parts.values()]
    fetched = sorted({published(source.published).name for source in sources if source.published})
    raw = [f"data/01_raw/{data}" for data in fetched]

    def stage(run: str, pipelines: Iterable[str], keys: list[str]) -> dict[str, Any]:
        graphs = [graph_of(part, pipelines) for part in parts.values()]
        inputs = [f for g in graphs for f in _files(catalog, g.inputs())]
        outputs = [f for g in graphs for f in _files(catalog, g.all_outputs())]
        outputs += _files(catalog, [f"{name}.report", f"{name}.sweep"] * bool(experiment.sweep))
        metrics = [file for file in outputs if file.endswith("/metrics.json")]
        return {
            "cmd": _command(f"kedro run --pipelines {run}", in_checkout, versioned=True),
            "deps": [
                _CATALOG,
                *["src/unskew"] * in_checkout,
                *dict.fromkeys(_watchable(workspace, file) for file in inputs),
            ],
            "params": [{f"conf/{FOLDER}/{name}.yml": [f"{name}.{key}" for key in keys] or [name]}],
            "outs": [file for file in outputs if file not in metrics],
            **({"metrics": [{file: {"cache": False}} for file in metrics]} if metrics else {}),
            "meta": {"unskew": True, "experiment": name},
        }

    stages = {
        # Without `persist`, DVC would delete the download before every run.
        f"fetch-{data}": {
            "cmd": _command(f"unskew fetch {data}", in_checkout, versioned=False),
            "outs": [{folder: {"persist": True}}],
            "meta": {"unskew": True},
        }
        for data, folder in zip(fetched, raw, strict=True)
    }
    if experiment.sweep:  # its summary needs all of its points in one run
        return stages | {f"sweep-{name}": stage(name, STAGES, [])}
    return stages | {
        f"{group}-{name}": stage(f"{','.join(pipelines)} --namespaces {name}", pipelines, keys)
        for group, (pipelines, keys) in _GROUPS.items()
    }


def _command(line: str, in_checkout: bool, versioned: bool) -> str:
    """It finds the program even if its environment is not active.

    Without the source to watch, an upgrade reruns a `versioned` stage by changing its command.
    """
    programs, noted = str(Path(sys.executable).parent), versioned and not in_checkout
    if sys.platform == "win32":
        path = r".venv\Scripts;%PATH%" if in_checkout else f"%PATH%;{programs}"
        return f'set "PATH={path}" && {line}' + f" && rem unskew {__version__}" * noted
    path = '".venv/bin:$PATH"' if in_checkout else f'"$PATH":{shlex.quote(programs)}'
    return f"PATH={path} {line}" + f" # unskew {__version__}" * noted


def _files(catalog: Mapping[str, Any], datasets: Iterable[str]) -> list[str]:
    """Those on this disk. An experiment's models count as one folder, and its journal as none."""
    paths = set()
    for name, _, kind in (dataset.partition(".") for dataset in datasets):
        kind = "{method}_models" if kind == "model" or kind.endswith("_models") else kind
        entry = catalog.get(f"{name}.{kind}") or catalog.get(f"{{experiment}}.{kind}", {})
        if "://" not in (path := entry.get("filepath", "://")) and kind != "journal":
            paths.add(path.replace("{experiment}", name).partition("/{method}")[0])
    return sorted(paths)


def _watchable(workspace: Path, file: str) -> str:
    """DVC takes no glob, so it watches the folder that the glob searches."""
    if not (workspace / file).exists() and (wild := re.search(r"[*?[]", file)):
        file = os.path.dirname(file[: wild.start()])  # noqa: PTH120
        if (workspace / file).resolve() in (workspace.resolve(), (workspace / "data").resolve()):
            raise ConfigError("DVC cannot watch a glob in the workspace's top. Give it a folder.")
    return file
