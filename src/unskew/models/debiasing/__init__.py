"""Methods that estimate the chance of a positive under random exposure."""

from unskew.models.debiasing.closed_form import EASE, POPULAR
from unskew.models.debiasing.methods import methods_of
from unskew.models.debiasing.recipes import RECIPES

METHODS = (POPULAR, EASE, *(method for recipe in RECIPES for method in methods_of(recipe)))
