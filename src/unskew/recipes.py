"""What it takes to write a debiasing method of your own. docs/research.md has an example."""

from unskew.core.method import Access
from unskew.logs.methods.debiasing import terms
from unskew.logs.methods.debiasing.batch import Batch, Head, Pairs
from unskew.logs.methods.debiasing.recipe import Phase, Recipe
from unskew.logs.methods.debiasing.steps import Ascent, Descent, LookAhead
from unskew.logs.methods.debiasing.term import Term, trains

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
