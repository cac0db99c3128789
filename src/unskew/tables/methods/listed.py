"""The lists of methods for tables, series and densities, and the members of `auto`."""

from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from pydantic import Field

from unskew.config import Config
from unskew.core.auto import AutoSettings, Member
from unskew.core.method import Access, Method
from unskew.tables.data.profile import PanelProfile
from unskew.tables.methods import lstm, perceptron
from unskew.tables.methods.logistic import LogisticLearner, LogisticSettings
from unskew.tables.methods.made import MadeLearner, MadeSettings
from unskew.tables.methods.networks import NetworkSettings
from unskew.tables.methods.perceptron import Architecture, PerceptronLearner
from unskew.tables.methods.ridge import RidgeLearner
from unskew.tables.methods.summarised import SummarisedLearner
from unskew.tables.methods.trees import BoostingLearner, BoostingSettings
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem

PanelMethod: TypeAlias = Method[PanelProblem, Predictor]

_BYTES_PER_CELL = 24
"""A learner's working memory for each encoded value."""
_DEVICE_BYTES_PER_CELL = 8
"""Of that, a network's input and its mask."""


class PanelAutoSettings(AutoSettings):
    """The settings of `auto` for tables and series."""

    budget: float = Field(300, gt=0)


def _count_cells(problem: PanelProblem) -> int:
    n_rows, n_steps, _ = problem.rows.values.shape
    return n_rows * n_steps * problem.profile.n_columns


def _bytes_needed(problem: PanelProblem, settings: Any) -> float:
    return _BYTES_PER_CELL * _count_cells(problem)


def _device_bytes(problem: PanelProblem, settings: Any) -> float:
    if not isinstance(settings, NetworkSettings):
        return 0
    return _DEVICE_BYTES_PER_CELL * _count_cells(problem)


def _method(name: str, settings: Any, learner: Any, simple: bool = False) -> PanelMethod:
    return Method(
        name,
        settings,
        learner,
        _bytes_needed,
        "the number of columns",
        is_baseline=simple,
        device_bytes=_device_bytes,
    )


def _perceptron(name: str, simple: bool = False, **options: Any) -> PanelMethod:
    """Define a perceptron. The `options` are the fields of its `Architecture`."""
    architecture = Architecture(**options)
    settings: type[perceptron.PerceptronSettings]
    if architecture.between in ("dropout", "dropout-sn"):
        settings = perceptron.DropoutSettings
    elif architecture.normalised:
        settings = perceptron.NormalisedPerceptronSettings
    else:
        settings = perceptron.PerceptronSettings
    return _method(name, settings, partial(PerceptronLearner, architecture=architecture), simple)


def _on_summaries(method: PanelMethod) -> PanelMethod:
    """Adapt a method for tables to series, through their summary statistics."""
    assert method.learner
    return replace(method, learner=partial(SummarisedLearner, table_learner=method.learner))


_BOOSTING = _method("boosting", BoostingSettings, BoostingLearner, simple=True)
_LOGISTIC = _method("logistic", LogisticSettings, LogisticLearner, simple=True)
_ZERO_SN = _perceptron("zero-sn", normalised=True)
_MEAN_INDICATOR = _perceptron("mean-indicator", simple=True, filler="mean", indicators=True)
_LSTM_SN = _method("lstm-sn", lstm.NormalisedLstmSettings, lstm.LstmLearner)
_AUTO: PanelMethod = Method("auto", PanelAutoSettings, None)
_RIDGE = _method("linear", LogisticSettings, RidgeLearner)


def _with_random(name: str, access: Access, **traits: Any) -> PanelMethod:
    """Define a method for a table with a random sample. `tables.correction` fits these."""
    return Method(name, Config, None, access=lambda settings: access, **traits)


WITH_RANDOM = (
    _with_random("naive", Access.LOG_AND_RANDOM, is_baseline=True),
    _with_random("uniform", Access.RANDOM, is_baseline=True),
    _with_random("pooled", Access.LOG_AND_RANDOM, is_baseline=True),
    _with_random("ips", Access.LOG_AND_RANDOM),
    _with_random("given", Access.RANDOM, is_baseline=True, is_incumbent=True),
    _with_random("corrected", Access.LOG_AND_RANDOM),
)
TABLE = (
    _perceptron("zero", simple=True),
    _ZERO_SN,
    _perceptron("batchnorm", between="batchnorm"),
    _perceptron("batchnorm-sn", between="batchnorm", normalised=True),
    _perceptron("layernorm", between="layernorm"),
    _perceptron("layernorm-sn", between="layernorm", normalised=True),
    _perceptron("dropout", simple=True, between="dropout"),
    _perceptron("dropout-sn", between="dropout-sn"),
    _perceptron("mean", simple=True, filler="mean"),
    _perceptron("median", simple=True, filler="median"),
    _MEAN_INDICATOR,
    _perceptron("knn", filler="knn"),
    _perceptron("mice", filler="mice"),
    _perceptron("softimpute", filler="softimpute"),
    _perceptron("gain", filler="gain"),
    _LOGISTIC,
    _BOOSTING,
    *WITH_RANDOM,
    _AUTO,
)
SERIES = (
    _method("lstm", lstm.LstmSettings, lstm.LstmLearner, simple=True),
    _LSTM_SN,
    _on_summaries(_LOGISTIC),
    _on_summaries(_BOOSTING),
    _AUTO,
)
DENSITY = (
    _method("made", MadeSettings, partial(MadeLearner, normalised=False), simple=True),
    _method("made-sn", MadeSettings, partial(MadeLearner, normalised=True)),
)


def quick_members(profile: PanelProfile) -> list[Member[PanelProblem, Predictor]]:
    """Return boosting and a linear model, which the methods for a random sample blend."""
    boosting = auto_members(profile, 1)[0]
    linear = _LOGISTIC
    if profile.is_regression:
        linear = _RIDGE
    return [boosting, Member(linear.candidate({}), boosting.seconds / 10, searched=True)]


def auto_members(profile: PanelProfile, n_steps: int) -> list[Member[PanelProblem, Predictor]]:
    """Return what `auto` blends, the most useful first, with each one's seconds for one fold.

    The seconds are estimated from the data's size, so that the same data gets the same members.
    """
    n_rows = profile.rows
    n_columns = (profile.summary or profile).n_columns
    boosting_seconds = 0.1 + n_rows * (5e-5 + 3e-6 * n_columns**0.5) + 1e-3 * n_columns
    boosting_seconds *= profile.n_outputs
    network_seconds = 0.6 + n_rows * (4e-5 + 3e-7 * n_columns)
    standardised = {"scaling": "standard"}

    if profile.summary:
        lstm_seconds = 1 + n_rows * n_steps * (2e-5 + 2e-7 * profile.n_columns)
        return [
            Member(_on_summaries(_BOOSTING).candidate({}), boosting_seconds),
            Member(_on_summaries(_MEAN_INDICATOR).candidate(standardised), network_seconds),
            Member(_LSTM_SN.candidate({}), lstm_seconds),
        ]
    linear = _MEAN_INDICATOR.candidate({"scaling": "standard", "hidden": []}, "linear")
    return [
        Member(_BOOSTING.candidate({}), boosting_seconds),
        Member(linear, network_seconds / 2),
        Member(_MEAN_INDICATOR.candidate(standardised), network_seconds),
        Member(_ZERO_SN.candidate(standardised), network_seconds),
    ]
