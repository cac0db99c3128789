"""The methods for tables, series and densities."""

from dataclasses import replace
from functools import partial
from typing import Any

from unskew.models.method import Method
from unskew.models.panels import lstm, perceptron
from unskew.models.panels.auto import AutoLearner, AutoSettings
from unskew.models.panels.made import MadeLearner, MadeSettings
from unskew.models.panels.perceptron import Form, PerceptronLearner
from unskew.models.panels.predictor import Problem
from unskew.models.panels.summarised import SummarisedLearner
from unskew.models.panels.trees import BoostingLearner, BoostingSettings


def _bytes_needed(problem: Problem, settings: Any) -> float:
    rows, steps, _ = problem.rows.values.shape
    return 24 * rows * steps * len(problem.profile.owners)


def _method(name: str, settings: Any, learner: Any, simple: bool = False) -> Method:
    return Method(name, settings, learner, _bytes_needed, "the number of columns", simple=simple)


def _perceptron(name: str, simple: bool = False, **form: Any) -> Method:
    settings: Any = perceptron.PerceptronSettings
    if form.get("normalised"):
        settings = perceptron.NormalisedSettings
    if form.get("between", "").startswith("dropout"):
        settings = perceptron.DropoutSettings
    return _method(name, settings, partial(PerceptronLearner, form=Form(**form)), simple)


def _of_summaries(method: Method) -> Method:
    return replace(method, learner=partial(SummarisedLearner, inner=method.learner))


_BOOSTING = _method("boosting", BoostingSettings, BoostingLearner, simple=True)
_ZERO_SN = _perceptron("zero-sn", normalised=True)
_INDICATOR = _perceptron("mean-indicator", simple=True, filler="mean", indicators=True)
_LSTM_SN = _method("lstm-sn", lstm.NormalisedSettings, lstm.LstmLearner)
_STANDARD, _LINEAR = {"scaling": "standard"}, {"scaling": "standard", "hidden": []}

_TABLE_MEMBERS = (
    _BOOSTING.arm({}),
    _INDICATOR.arm(_LINEAR, "linear"),
    _INDICATOR.arm(_STANDARD),
    _ZERO_SN.arm(_STANDARD),
)
_SERIES_MEMBERS = (
    _of_summaries(_BOOSTING).arm({}),
    _of_summaries(_INDICATOR).arm(_STANDARD),
    _LSTM_SN.arm({}),
)

TABLE = (
    _perceptron("zero", simple=True),
    _ZERO_SN,
    *(
        _perceptron(between + "-sn" * normalised, between=between, normalised=normalised)
        for between in ("batchnorm", "layernorm")
        for normalised in (False, True)
    ),
    _perceptron("dropout", simple=True, between="dropout"),
    _perceptron("dropout-sn", between="dropout-sn"),
    _perceptron("mean", simple=True, filler="mean"),
    _perceptron("median", simple=True, filler="median"),
    _INDICATOR,
    *(_perceptron(filler, filler=filler) for filler in ("knn", "mice", "softimpute", "gain")),
    _BOOSTING,
    _method("auto", AutoSettings, partial(AutoLearner, members=_TABLE_MEMBERS)),
)
SERIES = (
    _method("lstm", lstm.LstmSettings, lstm.LstmLearner, simple=True),
    _LSTM_SN,
    _of_summaries(_BOOSTING),
    _method("auto", AutoSettings, partial(AutoLearner, members=_SERIES_MEMBERS)),
)
DENSITY = (
    _method("made", MadeSettings, partial(MadeLearner, normalised=False), simple=True),
    _method("made-sn", MadeSettings, partial(MadeLearner, normalised=True)),
)
