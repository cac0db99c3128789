"""The settings that every recipe takes."""

from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator

from unskew.core.method import Calibratable, CountOrMean, Searched
from unskew.errors import suggest
from unskew.logs.methods.debiasing.batch import Loss
from unskew.logs.methods.debiasing.propensities import PropensitySource
from unskew.training.loop import Schedule


class RecipeSettings(Schedule, Calibratable):
    """The settings of a recipe. `settings_class` gives each recipe a subclass for its terms."""

    # Few of the subclasses are ever used, so their validators are built on demand.
    model_config = {"defer_build": True}  # noqa: RUF012
    default_weights: ClassVar[dict[str, float]] = {}

    backbone: Literal["mf", "neural"] = "mf"
    """With `neural`, each side has a hidden layer, so that its features can interact."""
    hidden: int = Field(32, ge=1)
    """The neural backbone's units."""
    rank: int = Field(32, ge=0)
    """Factors of the outcome's model. With 0 it has only offsets."""
    nuisance_rank: int = Field(8, ge=0)
    """Factors of the other heads, such as propensities and imputed labels."""
    penalty: Searched = None
    """λ on the factors. It is searched on validation rows unless you give it."""
    offset_penalty: Searched = None
    """λ on the users' and items' offsets, searched likewise."""
    feature_scale: float = Field(0.3, ge=0)
    """The weight of features and of a user's history, where the id has 1."""
    softness: float = Field(0, ge=0)
    """Labels rise across the threshold over this many standard deviations. 0.35 suits stars."""
    loss: Loss = "cross_entropy"
    """The error of a prediction. `dr` defaults to `squared`."""
    propensity: PropensitySource = "auto"
    """Where propensities come from. `auto` takes the log's own, or else fits them."""
    max_weight: float = Field(5, ge=1)
    """Where weights are clipped, as a multiple of the average. The `-plus` methods have 50."""
    tempering: float = Field(1, ge=0, le=1)
    """For the `-plus` methods: the power of its relative propensity that multiplies a loss."""
    gamma: float = Field(3, ge=1)
    """Γ of `rd-ips` and `rd-dr`: how far confounding may move the odds of exposure."""
    sample_ratio: float = Field(0.5, gt=0)
    """Pairs sampled from all pairs at each step, for each logged row."""
    negatives: int = Field(3, ge=1)
    """Sampled negatives for each row of a log that has only positives."""
    shared: bool = False
    """Whether heads share tables, as in `esmm`, `multi-*`, `escm2-*` and `res-ips-plus`."""
    gradient_stops: bool = True
    """If false, every term trains every head of its phase."""
    weights: dict[str, Searched] = Field({}, validate_default=True)
    """Each term's weight, as in `weights.uniform=1`, or `auto` to search it."""

    @field_validator("weights")
    @classmethod
    def _complete_weights(cls, weights: dict[str, Any]) -> dict[str, Any]:
        unknown = [name for name in weights if name not in cls.default_weights]
        if unknown:
            name = unknown[0]
            raise ValueError(f"there is no term {name!r}. {suggest(name, cls.default_weights)}")
        return cls.default_weights | weights


class NormalisedRecipeSettings(RecipeSettings):
    """The settings of a recipe's `-sn` form."""

    k: CountOrMean = None
    """Sparsity Normalization's K for a user's history. By default it is the mean count."""


def settings_class(weights: dict[str, float], normalised: bool) -> type[RecipeSettings]:
    """Make the settings class of a recipe whose terms have these default weights."""
    base: Any = NormalisedRecipeSettings if normalised else RecipeSettings

    class Settings(base):  # type: ignore[misc]
        default_weights: ClassVar[dict[str, float]] = weights

    return Settings
