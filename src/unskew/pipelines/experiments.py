"""Find the experiment files, and check them once Kedro has merged in every override."""

import re
from pathlib import Path
from typing import Any

import yaml
from kedro.config import OmegaConfigLoader
from omegaconf.errors import OmegaConfBaseException

from unskew.errors import ConfigError, suggest
from unskew.experiments.experiment import Experiment
from unskew.experiments.sweep import Sweep
from unskew.pipelines import STAGES

FOLDER = Path("base/experiments")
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
        if key != "parameters":
            return super().__getitem__(key)
        known = experiment_files(Path(self.conf_source))
        try:
            merged = super().__getitem__(key)
        except (OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            raise ConfigError(f"Cannot merge the experiments' settings: {error}") from error
        for name, values in list(merged.items()):
            if name not in known or not isinstance(values, dict):
                raise ConfigError(
                    f"{name!r} is not an experiment in conf/{FOLDER}. {suggest(name, known)}"
                )
            values["name"] = name
            sweep = Experiment.parse(values, f"Experiment {name}").sweep
            if sweep != known[name]:  # the pipelines were laid out from the file
                raise ConfigError(f"Change the sweep of {name} in conf/{FOLDER}/{name}.yml only.")
            for point, changed in sweep.experiments(name, values).items() if sweep else ():
                Experiment.parse(changed, f"Experiment {point}")
                merged[point] = changed
        return merged


def load_experiment(workspace: Path, name: str, overrides: bool = True) -> Experiment:
    """As a run would have it, or without `overrides` as its file alone has it."""
    conf = workspace / "conf"
    if not (conf / FOLDER).is_dir():
        raise ConfigError(f"{workspace} is no workspace. Go into one, or run `unskew init DIR`.")
    if name not in (known := experiment_files(conf)):
        raise ConfigError(
            f"There is no experiment {name!r} in conf/{FOLDER}. {suggest(name, known)}"
        )
    layers = dict(LAYERS)
    if not (overrides and (conf / "local").is_dir()):
        layers["default_run_env"] = "base"
    if not overrides:
        layers["config_patterns"] = {"parameters": ["experiments/*"]}
    return Experiment(**ExperimentLoader(str(conf), **layers)["parameters"][name])


def experiment_files(conf: Path) -> dict[str, Sweep | None]:
    """Each experiment's name, and its sweep if it is one."""
    found = {}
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
        values = content.get(name) if isinstance(content, dict) and len(content) == 1 else None
        if not isinstance(values, dict):
            raise ConfigError(f"{shown} must have one top-level key, `{name}:`, like its name.")
        sweep = values.get("sweep")
        found[name] = None if sweep is None else Sweep.parse(sweep, f"The sweep in {shown}")
    for name, sweep in found.items():
        for taken in found.keys() & (sweep.points(name) if sweep else ()):
            raise ConfigError(f"Rename the experiment {taken}: the sweep {name} uses that name.")
    return found
