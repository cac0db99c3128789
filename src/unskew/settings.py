"""Kedro's settings for this project."""

from unskew.pipelines.experiments import ExperimentLoader
from unskew.pipelines.hooks import ExperimentHooks

HOOKS = (ExperimentHooks(),)
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry", "kedro-mlflow")
CONFIG_LOADER_CLASS = ExperimentLoader
CONFIG_LOADER_ARGS = {
    "base_env": "base",
    "default_run_env": "local",
    "config_patterns": {"parameters": ["experiments/*", "parameters*"]},
    # By default, one key in conf/local would replace its whole experiment.
    "merge_strategy": {"parameters": "soft"},
}
