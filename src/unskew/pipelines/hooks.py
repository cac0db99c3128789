"""What `kedro run` adds to the graph: locks, MLflow, and the results on stdout."""

import atexit
import logging
import os
import sys
from pathlib import Path
from typing import Any

from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog
from kedro.pipeline import Pipeline

from unskew.errors import ConfigError
from unskew.experiments.failure import Failure, error_for
from unskew.pipelines.catalog import location
from unskew.pipelines.dvc_stages import keep_versions, unseen_by_dvc
from unskew.pipelines.run import Run

logger = logging.getLogger(__name__)

_RESUME = "The other methods are kept. Mend it, and run again with `--only-missing-outputs`."


class ExperimentHooks:
    def __init__(self) -> None:
        self._run: Run | None = None
        self._in_one_thread = False
        # Kedro calls no hook on Ctrl-C or SystemExit.
        atexit.register(self._end, "Interrupted.")

    @hook_impl
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: DataCatalog
    ) -> None:
        self._end("Interrupted.")
        workspace, runner = Path(run_params["project_path"]), run_params["runner"]
        self._run = run = Run(pipeline, catalog, workspace)
        shared = "ParallelRunner" in runner
        self._in_one_thread = not (shared or "ThreadRunner" in runner)
        if shared:  # its workers would each take every core
            os.environ.setdefault("OMP_NUM_THREADS", "1")
        for experiment in run.experiments.values():
            if experiment.on_dask and not self._in_one_thread:
                raise ConfigError(
                    f"{experiment.name} trains on Dask, through `jobs` or `cluster`. "
                    "Remove that key, or leave out `--runner`."
                )
            if unseen := unseen_by_dvc(workspace, experiment):
                if "DVC_STAGE" in os.environ:
                    raise ConfigError(unseen)
                logger.warning(unseen)
            keep_versions(workspace, experiment)
        try:
            run.begin(resuming=run_params["only_missing_outputs"], shared=shared)
        except BaseException as error:
            self._end(f"Failed: {error}")
            raise

    @hook_impl
    def after_dataset_saved(self, dataset_name: str, data: Any) -> None:
        trained = dataset_name.endswith("_models") and not isinstance(data, Failure)
        if trained and self._run and self._in_one_thread:
            self._run.track(dataset_name.partition(".")[0], data)

    @hook_impl
    def after_pipeline_run(self, catalog: DataCatalog) -> None:
        assert self._run
        experiments, results = self._run.experiments, self._run.results()
        failures = [failure for name in experiments for failure in self._run.failures(name)]
        self._end()
        # A sweep's summary stands for its experiments'.
        points = {p for name in results if (s := experiments[name].sweep) for p in s.points(name)}
        for name in (name for name in results if name not in points):
            report = location(catalog[f"{name}.report"])
            sys.stdout.write(f"\n{name}\n{results[name]}\nReport: {report}\n")
        if failures:
            raise error_for(failures, _RESUME)

    @hook_impl
    def on_pipeline_error(self, error: Exception) -> None:
        self._end(f"Failed: {error}")

    def _end(self, fault: str | None = None) -> None:
        run, self._run = self._run, None
        if run:
            run.end(fault)
