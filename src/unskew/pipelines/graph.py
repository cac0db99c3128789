"""Build an experiment's pipeline. Its source, its methods and its sweep decide the nodes."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from kedro.pipeline import Pipeline

from unskew.experiments.experiment import Experiment
from unskew.pipelines import evaluate, ingest, mask_split, sn_normalize, train_debias

DEMO = "demo"
"""What a plain `kedro run` runs. Where there is no such experiment, it runs them all."""


def _ingest_stage(experiment: Experiment) -> Pipeline:
    source = experiment.source
    if source.was_in_memory:  # only the validated data set was stored
        return Pipeline([])
    return ingest.create_pipeline(source.origin, list(source.paths))


STAGES: dict[str, Callable[[Experiment], Pipeline]] = {
    "ingest": _ingest_stage,
    "mask_split": lambda e: mask_split.create_pipeline(),
    "sn_normalize": lambda e: sn_normalize.create_pipeline(),
    "train_debias": lambda e: train_debias.create_pipeline(e.methods, e.on_dask),
    "evaluate": lambda e: evaluate.create_pipeline(e.methods, e.refit),
}
"""What builds each stage's pipeline for an experiment, in the order in which they run."""


def graph_of(experiment: Experiment, stages: Iterable[str] = STAGES) -> Pipeline:
    """Return these stages in the experiment's namespace, with each node tagged by its stage."""
    nodes = Pipeline([Pipeline(STAGES[stage](experiment), tags=stage) for stage in stages])
    parameters = dict.fromkeys(nodes.inputs() & {"params:experiment"}, f"params:{experiment.name}")
    return Pipeline(nodes, namespace=experiment.name, parameters=parameters)


class PipelineRegistry(Mapping[str, Pipeline]):
    """A pipeline for each experiment, and one for each stage across them all.

    Each is built when it is asked for, since all together take seconds.
    """

    def __init__(self, experiments: Mapping[str, Experiment]) -> None:
        self._experiments = experiments

    def __getitem__(self, name: str) -> Pipeline:
        if name == "__default__":
            names = list(self._experiments)
            if DEMO in names:
                names = [DEMO]
            # A set, since a sweep and its points share nodes.
            return Pipeline({node for name in names for node in self[name].nodes})
        if name in STAGES:
            return Pipeline(graph_of(e, [name]) for e in self._experiments.values() if not e.sweep)
        if sweep := self._experiments[name].sweep:
            points = sweep.points(name)
            return Pipeline([*(self[point] for point in points), evaluate.summary_of(name, points)])
        return graph_of(self._experiments[name])

    def __iter__(self) -> Iterator[str]:
        return iter(["__default__", *self._experiments, *STAGES])

    def __len__(self) -> int:
        return sum(1 for _ in self)
