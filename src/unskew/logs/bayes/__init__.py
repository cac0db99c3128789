"""`bayes`: a Bayesian factorisation for ratings and for debiasing. docs/bayes.md has the model."""

from dataclasses import replace

from unskew.core.method import Access, Method
from unskew.logs.bayes.costs import bytes_needed
from unskew.logs.bayes.learner import BayesLearner
from unskew.logs.bayes.settings import BayesSettings, DebiasingSettings

FOR_RATING = Method("bayes", BayesSettings, BayesLearner, bytes_needed, "rank, components or draws")
FOR_DEBIASING = replace(
    FOR_RATING,
    settings=DebiasingSettings,
    access=lambda settings: Access.LOG_AND_ANY_RANDOM,
    calibrates_itself=True,
)
