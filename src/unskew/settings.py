"""Kedro's settings for this project."""

# ruff: noqa: E402
import os

from unskew.process import set_environment_defaults

# Kedro loads this file first, and the imports below load tools that read their switches at once.
set_environment_defaults()

from unskew.pipelines.context import ExperimentContext
from unskew.pipelines.experiments import LAYERS, ExperimentLoader
from unskew.pipelines.hooks import ExperimentHooks

HOOKS = (ExperimentHooks(),)
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry", "kedro-mlflow")
CONTEXT_CLASS = ExperimentContext
CONFIG_LOADER_CLASS = ExperimentLoader
CONFIG_LOADER_ARGS = LAYERS

# For ParallelRunner. A forked worker hangs once its parent has used torch's threads or a GPU.
os.environ.setdefault("KEDRO_MP_CONTEXT", "spawn")
