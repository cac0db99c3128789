"""The Kedro hooks that add locks, MLflow tracking and printed results to `kedro run`."""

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
from unskew.pipelines.dvc_stages import find_dvc_mismatch, keep_versions
from unskew.pipelines.run import PipelineRun

logger = logging.getLogger(__name__)

_RESUME_ADVICE = "The other methods are kept. Mend it, and run again with `--only-missing-outputs`."


class ExperimentHooks:
    """Begins and ends a `PipelineRun` around each of a session's runs."""

    def __init__(self) -> None:
        self._run: PipelineRun | None = None
        self._is_sequential = False
        # Kedro calls no hook on Ctrl-C or SystemExit.
        atexit.register(self._end, "Interrupted.")

    @hook_impl
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: DataCatalog
    ) -> None:
        self._end("Interrupted.")
        workspace = Path(run_params["project_path"])
        run = PipelineRun(pipeline, catalog, workspace)
        self._run = run

        multiprocess = "ParallelRunner" in run_params["runner"]
        self._is_sequential = not (multiprocess or "ThreadRunner" in run_params["runner"])
        if multiprocess:  # its workers would each take every core
            os.environ.setdefault("OMP_NUM_THREADS", "1")

        for experiment in run.experiments.values():
            if experiment.on_dask and not self._is_sequential:
                raise ConfigError(
                    f"{experiment.name} trains on Dask, through `jobs` or `cluster`. "
                    "Remove that key, or leave out `--runner`."
                )
            if mismatch := find_dvc_mismatch(workspace, experiment):
                if "DVC_STAGE" in os.environ:
                    raise ConfigError(mismatch)
                logger.warning(mismatch)
            keep_versions(workspace, experiment)

        try:
            run.begin(only_missing=run_params["only_missing_outputs"], multiprocess=multiprocess)
        except BaseException as error:
            self._end(f"Failed: {error}")
            raise

    @hook_impl
    def after_dataset_saved(self, dataset_name: str, data: Any) -> None:
        trained = dataset_name.endswith("_models") and not isinstance(data, Failure)
        if trained and self._run and self._is_sequential:
            self._run.track(dataset_name.partition(".")[0], data)

    @hook_impl
    def after_pipeline_run(self) -> None:
        run = self._run
        assert run
        results = run.results()
        failures = [failure for name in run.experiments for failure in run.failures(name)]
        self._end()

        # A sweep's summary stands for those of its points.
        points: set[str] = set()
        for name in results:
            if sweep := run.experiments[name].sweep:
                points.update(sweep.points(name))
        for name, summary in results.items():
            if name not in points:
                sys.stdout.write(f"\n{name}\n{summary}\nReport: {run.report_locations[name]}\n")

        if failures:
            raise error_for(failures, _RESUME_ADVICE)

    @hook_impl
    def on_pipeline_error(self, error: Exception) -> None:
        self._end(f"Failed: {error}")

    def _end(self, fault: str | None = None) -> None:
        run = self._run
        self._run = None
        if run:
            run.end(fault)
