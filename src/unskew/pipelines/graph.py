"""An experiment's graph. Its source, its methods and its sweep decide which nodes it has."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from kedro.pipeline import Pipeline

from unskew.experiments.experiment import Experiment
from unskew.pipelines import evaluate, ingest, mask_split, sn_normalize, train_debias

DEMO = "demo"
"""What a plain `kedro run` runs. Where there is no such experiment, it runs them all."""

STAGES: dict[str, Callable[[Experiment], Pipeline]] = {
    "ingest": lambda e: (
        Pipeline([])  # only the validated data set was kept
        if e.source.was_in_memory
        else ingest.create_pipeline(e.source.origin, list(e.source.paths))
    ),
    "mask_split": lambda e: mask_split.create_pipeline(),
    "sn_normalize": lambda e: sn_normalize.create_pipeline(),
    "train_debias": lambda e: train_debias.create_pipeline(e.methods, e.on_dask),
    "evaluate": lambda e: evaluate.create_pipeline(e.methods, e.refit),
}


def graph_of(experiment: Experiment, stages: Iterable[str] = STAGES) -> Pipeline:
    """In the experiment's namespace, with each node tagged by its stage."""
    nodes = Pipeline([Pipeline(STAGES[stage](experiment), tags=stage) for stage in stages])
    parameters = dict.fromkeys(nodes.inputs() & {"params:experiment"}, f"params:{experiment.name}")
    return Pipeline(nodes, namespace=experiment.name, parameters=parameters)


class Registry(Mapping[str, Pipeline]):
    """A pipeline for each experiment, and one for each stage across them all.

    Each is built when it is asked for, since all together take seconds.
    """

    def __init__(self, experiments: Mapping[str, Experiment]) -> None:
        self._experiments = experiments

    def __getitem__(self, name: str) -> Pipeline:
        if name == "__default__":
            usual = {DEMO} & self._experiments.keys() or self._experiments
            return Pipeline({node for name in usual for node in self[name].nodes})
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
