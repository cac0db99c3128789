"""Methods that estimate the chance of a positive under random exposure."""

from unskew.models.debiasing.learner import method_of
from unskew.models.debiasing.recipes import RECIPES

METHODS = tuple(map(method_of, RECIPES))
