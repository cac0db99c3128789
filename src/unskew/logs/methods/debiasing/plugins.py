"""Recipes that other packages offer through the entry point group `unskew.recipes`."""

from importlib.metadata import entry_points

from unskew.core.method import Method
from unskew.errors import ConfigError
from unskew.logs.methods.debiasing.methods import methods_of
from unskew.logs.methods.debiasing.recipe import Recipe
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import LogProblem

_GROUP = "unskew.recipes"


def installed_names() -> list[str]:
    """List the names of the installed recipes, without importing any."""
    return sorted(entry_points(group=_GROUP).names)


def installed_method(name: str) -> Method[LogProblem, IndexedScorer] | None:
    """Return the installed method of this name, if any. Only its own package is imported."""
    for entry in entry_points(group=_GROUP, name=name.removesuffix("-sn")):
        subject = f"The entry point {entry.name} = {entry.value}"
        try:
            recipe = entry.load()
        except (ImportError, AttributeError) as error:
            raise ConfigError(
                f"{subject} does not load ({error}). Reinstall its package."
            ) from error
        if not isinstance(recipe, Recipe) or recipe.name != entry.name:
            raise ConfigError(f"{subject} must be a Recipe named {entry.name!r}.")
        return next(method for method in methods_of(recipe) if method.name == name)
    return None
