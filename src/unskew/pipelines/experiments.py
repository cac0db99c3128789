"""Find the experiment files, and check them once Kedro has merged in every override."""

import re
from pathlib import Path
from typing import Any

import yaml
from kedro.config import OmegaConfigLoader
from omegaconf.errors import OmegaConfBaseException

from unskew.errors import ConfigError, suggest
from unskew.pipelines import STAGES
from unskew.tasks.experiment import Experiment

FOLDER = Path("base/experiments")


class ExperimentLoader(OmegaConfigLoader):
    """Kedro would validate the nodes' parameters too, but would ignore a misspelt experiment."""

    def __getitem__(self, key: str) -> dict[str, Any]:
        if key != "parameters":
            return super().__getitem__(key)
        known = experiment_names(Path(self.conf_source))
        try:
            merged = super().__getitem__(key)
        except (OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            raise ConfigError(f"Cannot merge the experiments' settings: {error}") from error
        for name, values in merged.items():
            if name not in known or not isinstance(values, dict):
                raise ConfigError(
                    f"{name!r} is not an experiment in conf/{FOLDER}. {suggest(name, known)}"
                )
            values["name"] = name
            Experiment.parse(values, f"Experiment {name}")
        return merged


def experiment_names(conf: Path) -> list[str]:
    names = []
    for path in sorted((conf / FOLDER).glob("*.y*ml")):
        name, shown = path.stem, "conf" / FOLDER / path.name
        if name in STAGES or not re.fullmatch(r"[A-Za-z][\w-]*", name):
            raise ConfigError(
                f"Rename {shown}. An experiment's name starts with a letter, holds only letters, "
                "digits, - and _, and is not the name of a stage."
            )
        try:
            content = yaml.safe_load(path.read_bytes())
        except yaml.YAMLError as error:
            raise ConfigError(f"{shown} is not valid YAML: {error}") from error
        if not isinstance(content, dict) or list(content) != [name]:
            raise ConfigError(f"{shown} must have one top-level key, `{name}:`, like its name.")
        names.append(name)
    return names
