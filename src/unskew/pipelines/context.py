"""A session's experiments decide its graphs and complete its catalog."""

from typing import Any, ClassVar

from kedro.framework.context import KedroContext
from kedro.framework.project import pipelines

from unskew.pipelines.catalog import completed, explicit
from unskew.pipelines.experiments import ExperimentLoader


class ExperimentContext(KedroContext):
    """It is no hook, since Kedro-Viz runs none."""

    latest_loader: ClassVar[ExperimentLoader | None] = None
    """Kedro gives the pipeline registry no way to ask for it."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        loader = ExperimentContext.latest_loader = arguments["config_loader"]
        pipelines.configure("unskew.pipeline_registry")  # which forgets any earlier session's
        entries = completed(loader["catalog"], loader.experiments.values())
        if {"{", "}"} & set(str(self.project_path)):
            names = {name for each in loader.experiments for name in pipelines[each].datasets()}
            entries = explicit(entries, names, loader.credentials)
        loader["catalog"] = entries
