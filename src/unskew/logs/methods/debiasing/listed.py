"""The debiasing methods."""

from unskew.logs.methods.debiasing.methods import methods_of
from unskew.logs.methods.debiasing.recipes import RECIPES
from unskew.logs.methods.topn.popular import POPULAR

DEBIASING_METHODS = (POPULAR, *(method for recipe in RECIPES for method in methods_of(recipe)))
