"""What it takes to write a debiasing method of your own. docs/research.md has an example."""

from unskew.core.method import Access
from unskew.logs.debiasing import terms
from unskew.logs.debiasing.batch import Batch, Head, Pairs
from unskew.logs.debiasing.recipe import Phase, Recipe
from unskew.logs.debiasing.steps import Ascent, Descent, LookAhead
from unskew.logs.debiasing.term import Term, trains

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
