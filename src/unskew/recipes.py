"""What it takes to write a debiasing method of your own. docs/research.md has an example."""

from unskew.models.debiasing import terms
from unskew.models.debiasing.batch import Batch, Head, Pairs
from unskew.models.debiasing.recipe import Phase, Recipe
from unskew.models.debiasing.steps import Ascent, Descent, LookAhead
from unskew.models.debiasing.term import Term, trains
from unskew.models.method import Access

__all__ = [
    "Access",
    "Ascent",
    "Batch",
    "Descent",
    "Head",
    "LookAhead",
    "Pairs",
    "Phase",
    "Recipe",
    "Term",
    "terms",
    "trains",
]
