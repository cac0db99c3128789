"""Kedro's settings for this project."""

from unskew.pipelines.experiments import LAYERS, ExperimentLoader
from unskew.pipelines.hooks import ExperimentHooks

HOOKS = (ExperimentHooks(),)
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry", "kedro-mlflow")
CONFIG_LOADER_CLASS = ExperimentLoader
CONFIG_LOADER_ARGS = LAYERS
