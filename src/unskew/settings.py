"""Kedro's settings for this project."""

import os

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
