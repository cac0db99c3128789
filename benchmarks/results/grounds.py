"""What a run's figures rest on, each with the name of its fingerprint."""

from unskew.experiments.experiment import Experiment

_BAYES, _KERNELS = "source:logs/bayes", "source:kernels"
_RECIPES = "source:logs/debiasing", "source:training", _KERNELS
_OF_BENCHMARKS = {
    "peers-1m": ("rating:auto", "rating:bayes", "rating:autorec-item-sn", _BAYES),
    "peers-100k": ("rating:auto", "rating:bayes", "rating:cf-uica-sn", _BAYES),
    "peers-coat": ("debiasing:auto", "debiasing:bayes", _BAYES),
    "peers-kuairec": ("debiasing:auto", "debiasing:bayes", _BAYES),
    "peers-physionet": ("series:auto", "series:boosting"),
    "validity": ("source:stats", "source:logs/diagnostics"),
    "audit": ("audit",),
    "coverage": ("rating:bayes", "debiasing:bayes"),
    "debiasing": _RECIPES,
    "all-methods": (*_RECIPES, _BAYES),
    "bayes-scaling": (_BAYES, _KERNELS),
    "bayes-top-n": ("source:logs/serving", "source:logs/scorers"),
    "auto-lone-ids": ("source:logs/auto", _BAYES),
    "budget": ("source:logs/auto", "source:core/auto.py", _BAYES),
    "scaling": _RECIPES,
    "lone-ids": (*_RECIPES, "source:logs/rating"),
    "top-n": ("source:logs/serving", "source:logs/scorers"),
    "orchestration": ("source:pipelines", "source:ops"),
    "cells-memory": ("source:counts",),
}
"""One that is not listed rests on all the source."""


def of_benchmark(name: str) -> dict[str, str]:
    return {ground: ground for ground in _OF_BENCHMARKS.get(name, ["source:"])}


def of_experiment(experiment: Experiment) -> dict[str, str]:
    if experiment.task == "density":  # `unskew.fit` needs a label
        return dict.fromkeys(experiment.methods, "source:tables/methods/made.py")
    methods = {c.label: f"{experiment.task}:{c.method.name}" for c in experiment.candidates}
    return methods if experiment.task == "debiasing" else methods | {"audit": "audit"}
