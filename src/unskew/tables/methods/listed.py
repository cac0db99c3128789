"""The methods for tables, series and densities."""

from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from pydantic import Field

from unskew.core.auto import AutoSettings, Member
from unskew.core.method import Method
from unskew.tables.data.profile import PanelProfile
from unskew.tables.methods import lstm, perceptron
from unskew.tables.methods.logistic import LogisticLearner, LogisticSettings
from unskew.tables.methods.made import MadeLearner, MadeSettings
from unskew.tables.methods.perceptron import Architecture, PerceptronLearner
from unskew.tables.methods.summarised import SummarisedLearner
from unskew.tables.methods.trees import BoostingLearner, BoostingSettings
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem

PanelMethod: TypeAlias = Method[PanelProblem, Predictor]


class PanelAutoSettings(AutoSettings):
    budget: float = Field(300, gt=0)


def _bytes_needed(problem: PanelProblem, settings: Any) -> float:
    rows, steps, _ = problem.rows.values.shape
    return 24 * rows * steps * len(problem.profile.owners)


def _method(name: str, settings: Any, learner: Any, simple: bool = False) -> PanelMethod:
    return Method(name, settings, learner, _bytes_needed, "the number of columns", simple=simple)


def _perceptron(name: str, simple: bool = False, **form: Any) -> PanelMethod:
    settings: Any = perceptron.PerceptronSettings
    if form.get("normalised"):
        settings = perceptron.NormalisedPerceptronSettings
    if form.get("between", "").startswith("dropout"):
        settings = perceptron.DropoutSettings
    return _method(name, settings, partial(PerceptronLearner, form=Architecture(**form)), simple)


def _of_summaries(method: PanelMethod) -> PanelMethod:
    assert method.learner
    return replace(method, learner=partial(SummarisedLearner, inner=method.learner))


_BOOSTING = _method("boosting", BoostingSettings, BoostingLearner, simple=True)
LOGISTIC = _method("logistic", LogisticSettings, LogisticLearner, simple=True)
_ZERO_SN = _perceptron("zero-sn", normalised=True)
_INDICATOR = _perceptron("mean-indicator", simple=True, filler="mean", indicators=True)
_LSTM_SN = _method("lstm-sn", lstm.NormalisedLstmSettings, lstm.LstmLearner)
_AUTO: PanelMethod = Method("auto", PanelAutoSettings, None)
_STANDARD, _LINEAR = {"scaling": "standard"}, {"scaling": "standard", "hidden": []}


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
    LOGISTIC,
    _BOOSTING,
    _AUTO,
)
SERIES = (
    _method("lstm", lstm.LstmSettings, lstm.LstmLearner, simple=True),
    _LSTM_SN,
    _of_summaries(LOGISTIC),
    _of_summaries(_BOOSTING),
    _AUTO,
)
DENSITY = (
    _method("made", MadeSettings, partial(MadeLearner, normalised=False), simple=True),
    _method("made-sn", MadeSettings, partial(MadeLearner, normalised=True)),
)


def members_for(profile: PanelProfile, steps: int) -> list[Member[PanelProblem, Predictor]]:
    """What `auto` blends, the most useful first, with the seconds that one fold of each takes."""
    rows, columns = profile.rows, len((profile.summary or profile).owners)
    trees = 0.1 + rows * (5e-5 + 3e-6 * columns**0.5) + 1e-3 * columns
    trees *= profile.outputs
    network = 0.6 + rows * (4e-5 + 3e-7 * columns)
    if profile.summary:
        return [
            Member(_of_summaries(_BOOSTING).candidate({}), trees),
            Member(_of_summaries(_INDICATOR).candidate(_STANDARD), network),
            Member(_LSTM_SN.candidate({}), 1 + rows * steps * (2e-5 + 2e-7 * len(profile.owners))),
        ]
    return [
        Member(_BOOSTING.candidate({}), trees),
        Member(_INDICATOR.candidate(_LINEAR, "linear"), network / 2),
        Member(_INDICATOR.candidate(_STANDARD), network),
        Member(_ZERO_SN.candidate(_STANDARD), network),
    ]
