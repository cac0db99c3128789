"""Find the experiment files, and check them once Kedro has merged in every override."""

import glob
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from fsspec.implementations.local import LocalFileSystem
from kedro.config import MissingConfigException, OmegaConfigLoader
from omegaconf.errors import OmegaConfBaseException

from unskew.errors import ConfigError, suggest
from unskew.experiments.experiment import Experiment
from unskew.pipelines.graph import STAGES

FOLDER = "base/experiments"
LAYERS: dict[str, Any] = {
    "base_env": "base",
    "default_run_env": "local",
    "config_patterns": {"parameters": ["experiments/*", "parameters*"]},
    # By default, one key in conf/local would replace its whole experiment.
    "merge_strategy": {"parameters": "soft"},
}


class ExperimentLoader(OmegaConfigLoader):
    """Kedro would validate the nodes' parameters too, but would ignore a misspelt experiment."""

    def __getitem__(self, key: str) -> dict[str, Any]:
        return self._parameters if key == "parameters" else super().__getitem__(key)

    @cached_property
    def experiments(self) -> dict[str, Experiment]:
        """With one for each value of a sweep."""
        return {name: self.experiment(name) for name in self._parameters}

    def experiment(self, name: str) -> Experiment:
        if name not in (known := self._parameters):
            choices = suggest(name, known)
            raise ConfigError(f"There is no experiment {name!r} in conf/{FOLDER}. {choices}")
        return Experiment.parse(known[name], f"Experiment {name}")

    @property
    def credentials(self) -> dict[str, Any]:
        try:
            return self["credentials"]
        except MissingConfigException:
            return {}

    @cached_property
    def _parameters(self) -> dict[str, Any]:
        try:
            merged = super().__getitem__("parameters")
        except (OmegaConfBaseException, yaml.YAMLError, ValueError, TypeError) as error:
            raise ConfigError(f"Cannot merge the experiments' settings: {error}") from error
        files = self._fs.glob(f"{self._get_conf_env_path(self.base_env)}/experiments/*.y*ml")
        known = [_name_of(Path(file), merged) for file in sorted(files)]
        for name in merged.keys() - set(known):
            raise ConfigError(
                f"{name!r} is not an experiment in conf/{FOLDER}. {suggest(name, known)}"
            )
        parameters = {name: merged[name] | {"name": name} for name in known}
        for name in (name for name in known if merged[name].get("sweep") is not None):
            sweep = Experiment.parse(parameters[name], f"Experiment {name}").sweep
            points = sweep.experiments(name, parameters[name]) if sweep else {}
            for taken in points.keys() & set(known):
                raise ConfigError(f"Rename the experiment {taken}: the sweep {name} has that name.")
            parameters |= points
        return parameters

    def _initialise_filesystem_and_protocol(self, conf_source: str) -> Any:  # type: ignore[override]
        files, protocol = super()._initialise_filesystem_and_protocol(conf_source)
        return (_Under(str(conf_source)) if protocol == "file" else files), protocol


class _Under(LocalFileSystem):  # type: ignore[misc]
    """Kedro finds its files by globs, in which a workspace's `?` or `[` would be a wildcard."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        self._folder = Path(folder).as_posix()

    def glob(self, path: str) -> list[str]:
        pattern = Path(path).as_posix().replace(self._folder, glob.escape(self._folder), 1)
        return glob.glob(pattern, recursive=True)  # noqa: PTH207


def loader_of(workspace: Path, overrides: bool = True) -> ExperimentLoader:
    conf, layers = workspace / "conf", dict(LAYERS)
    if not (conf / FOLDER).is_dir():
        raise ConfigError(f"{workspace} is no workspace. Go into one, or run `unskew init DIR`.")
    if not (overrides and (conf / "local").is_dir()):
        layers["default_run_env"] = "base"
    if not overrides:
        layers["config_patterns"] = {"parameters": ["experiments/*"]}
    return ExperimentLoader(conf, **layers)


def load_experiment(workspace: Path, name: str, overrides: bool = True) -> Experiment:
    """As a run would have it, or without `overrides` as its file alone has it."""
    return loader_of(workspace, overrides).experiment(name)


def _name_of(file: Path, merged: dict[str, Any]) -> str:
    name, shown = file.stem, f"conf/{FOLDER}/{file.name}"
    if name in STAGES or not re.fullmatch(r"[A-Za-z][\w-]*", name):
        raise ConfigError(
            f"Rename {shown}. An experiment's name starts with a letter, holds only letters, "
            "digits, - and _, and is not the name of a stage."
        )
    if not isinstance(merged.get(name), dict):
        raise ConfigError(f"{shown} must have one top-level key, `{name}:`, like its name.")
    return name
