"""Methods that estimate the chance of a positive under random exposure."""

from unskew.logs.debiasing.methods import methods_of
from unskew.logs.debiasing.popular import POPULAR
from unskew.logs.debiasing.recipes import RECIPES

METHODS = (POPULAR, *(method for recipe in RECIPES for method in methods_of(recipe)))
