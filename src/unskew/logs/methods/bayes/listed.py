"""The entries of `bayes` for the rating task and for the debiasing task."""

from dataclasses import replace

from unskew.core.method import Access, Method
from unskew.logs.methods.bayes.costs import bytes_needed, device_bytes
from unskew.logs.methods.bayes.learner import BayesLearner
from unskew.logs.methods.bayes.settings import BayesSettings, DebiasingSettings

BAYES_FOR_RATING = Method(
    name="bayes",
    settings=BayesSettings,
    learner=BayesLearner,
    bytes_needed=bytes_needed,
    device_bytes=device_bytes,
    access=lambda settings: Access.LOG_AND_ANY_RANDOM,
    calibrates_itself=True,
    memory_settings="rank, components or draws",
)
BAYES_FOR_DEBIASING = replace(BAYES_FOR_RATING, settings=DebiasingSettings)
