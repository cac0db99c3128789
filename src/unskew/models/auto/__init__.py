"""`auto` for recommenders: a blend of `bayes` and a few different methods, within a budget."""

from dataclasses import replace

from unskew.models.auto.members import for_debiasing, for_rating
from unskew.models.auto.plan import AutoSettings
from unskew.models.method import Access, Method

# Its learner lists the candidates. Each member's memory is checked when its turn comes.
FOR_RATING = Method("auto", AutoSettings, for_rating, lambda *_: 0, "budget")
FOR_DEBIASING = replace(
    FOR_RATING, learner=for_debiasing, access=lambda settings: Access.LOG_AND_ANY_RANDOM
)
