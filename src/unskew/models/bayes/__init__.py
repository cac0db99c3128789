"""`bayes`: a Bayesian factorisation for ratings and for debiasing. docs/bayes.md has the model."""

from dataclasses import replace

from unskew.models.bayes.costs import bytes_needed
from unskew.models.bayes.learner import BayesLearner
from unskew.models.bayes.settings import BayesSettings, DebiasingSettings
from unskew.models.method import Access, Method

FOR_RATING = Method("bayes", BayesSettings, BayesLearner, bytes_needed, "rank, components or draws")
FOR_DEBIASING = replace(
    FOR_RATING, settings=DebiasingSettings, access=lambda settings: Access.LOG_AND_ANY_RANDOM
)
