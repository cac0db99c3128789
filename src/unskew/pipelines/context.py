"""The Kedro context, which derives a session's pipelines and catalog from its experiments."""

from typing import Any, ClassVar

from kedro.framework.context import KedroContext
from kedro.framework.project import pipelines

from unskew.pipelines.catalog import add_raw_entries, resolve_patterns
from unskew.pipelines.experiments import ExperimentLoader


class ExperimentContext(KedroContext):
    """Adds the experiments' raw files to the catalog. A hook would not do: Kedro-Viz runs none."""

    latest_loader: ClassVar[ExperimentLoader | None] = None
    """The latest session's loader. Kedro gives the pipeline registry no way to ask for it."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        loader = arguments["config_loader"]
        ExperimentContext.latest_loader = loader
        pipelines.configure("unskew.pipeline_registry")  # forgets an earlier session's pipelines

        entries = add_raw_entries(loader["catalog"], loader.experiments.values())
        if {"{", "}"} & set(str(self.project_path)):
            names: set[str] = set()
            for experiment in loader.experiments:
                names |= pipelines[experiment].datasets()
            entries = resolve_patterns(entries, names, loader.credentials)
        loader["catalog"] = entries
