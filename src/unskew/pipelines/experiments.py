"""Find the experiment files, and check them once Kedro has merged in every override."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

import fsspec
import yaml
from kedro.config import MissingConfigException, OmegaConfigLoader
from omegaconf.errors import OmegaConfBaseException

from unskew.errors import ConfigError, suggest
from unskew.experiments.experiment import Experiment
from unskew.pipelines.filesystems import LiteralFolderFileSystem, local_file_system
from unskew.pipelines.graph import STAGES
from unskew.pipelines.migration import migrate_catalog

FOLDER = "base/experiments"
LAYERS: dict[str, Any] = {
    "base_env": "base",
    "default_run_env": "local",
    "config_patterns": {"parameters": ["experiments/*", "parameters*"]},
    # By default, one key in conf/local would replace its whole experiment.
    "merge_strategy": {"parameters": "soft"},
}


class ExperimentLoader(OmegaConfigLoader):
    """Kedro's loader, which also validates the experiments and migrates an older catalog.

    Kedro would validate the nodes' parameters too, but would ignore a misspelt experiment.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        with local_file_system(LiteralFolderFileSystem):
            super().__init__(*arguments, **options)

    def __getitem__(self, key: str) -> dict[str, Any]:
        if key == "parameters":
            return self._parameters
        if key == "catalog":
            return migrate_catalog(super().__getitem__(key))
        return super().__getitem__(key)

    @cached_property
    def experiments(self) -> dict[str, Experiment]:
        """Every experiment by name, with one more for each value of a sweep."""
        return {name: self.experiment(name) for name in self._parameters}

    def experiment(self, name: str) -> Experiment:
        if name not in self._parameters:
            choices = suggest(name, self._parameters)
            raise ConfigError(f"There is no experiment {name!r} in conf/{FOLDER}. {choices}")
        return Experiment.parse(self._parameters[name], f"Experiment {name}")

    @property
    def credentials(self) -> dict[str, Any]:
        try:
            return self["credentials"]
        except MissingConfigException:
            return {}

    @cached_property
    def _parameters(self) -> dict[str, Any]:
        """Each experiment's settings after every override, with sweeps expanded."""
        try:
            merged = super().__getitem__("parameters")
        except (OmegaConfBaseException, yaml.YAMLError, ValueError, TypeError) as error:
            raise ConfigError(f"Cannot merge the experiments' settings: {error}") from error

        files = _experiment_files(str(self.conf_source), self.base_env)
        names = [_experiment_name(Path(file), merged) for file in sorted(files)]
        if unknown := merged.keys() - set(names):
            name = unknown.pop()
            raise ConfigError(
                f"{name!r} is not an experiment in conf/{FOLDER}. {suggest(name, names)}"
            )

        parameters = {name: merged[name] | {"name": name} for name in names}
        for name in names:
            points = _sweep_points(name, parameters[name])
            if clashes := points.keys() & set(names):
                raise ConfigError(
                    f"Rename the experiment {min(clashes)}: the sweep {name} has that name."
                )
            parameters |= points
        return parameters


def _experiment_files(conf_source: str, environment: str) -> list[str]:
    """List the experiment files of a `--conf-source`: a folder, an archive or an address."""
    pattern = f"{environment}/experiments/*.y*ml"
    if "://" in conf_source:
        files, root = fsspec.url_to_fs(conf_source)
        return files.glob(f"{root}/{pattern}")
    if Path(conf_source).is_dir():
        return LiteralFolderFileSystem().glob(f"{conf_source}/{pattern}")
    archive = fsspec.filesystem("zip" if conf_source.endswith(".zip") else "tar", fo=conf_source)
    return archive.glob(f"*/{pattern}")  # an archive holds the folder, and not just its contents


def _sweep_points(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings for each value of an experiment's sweep, if it has one."""
    if settings.get("sweep") is None:
        return {}
    sweep = Experiment.parse(settings, f"Experiment {name}").sweep
    assert sweep
    return sweep.experiments(name, settings)


def loader_of(workspace: Path, overrides: bool = True) -> ExperimentLoader:
    """Return a workspace's loader. Without `overrides`, it reads conf/base alone."""
    conf = workspace / "conf"
    if not (conf / FOLDER).is_dir():
        raise ConfigError(f"{workspace} is no workspace. Go into one, or run `unskew init DIR`.")

    layers = dict(LAYERS)
    if not (overrides and (conf / "local").is_dir()):
        layers["default_run_env"] = "base"
    if not overrides:
        layers["config_patterns"] = {"parameters": ["experiments/*"]}
    return ExperimentLoader(conf, **layers)


def load_experiment(workspace: Path, name: str, overrides: bool = True) -> Experiment:
    """Return an experiment as a run would have it, or without `overrides` as its file has it."""
    return loader_of(workspace, overrides).experiment(name)


def _experiment_name(file: Path, merged: dict[str, Any]) -> str:
    name = file.stem
    shown = f"conf/{FOLDER}/{file.name}"
    if name in STAGES or not re.fullmatch(r"[A-Za-z][\w-]*", name):
        raise ConfigError(
            f"Rename {shown}. An experiment's name starts with a letter, holds only letters, "
            "digits, - and _, and is not the name of a stage."
        )
    if not isinstance(merged.get(name), dict):
        raise ConfigError(f"{shown} must have one top-level key, `{name}:`, like its name.")
    return name
