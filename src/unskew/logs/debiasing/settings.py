"""The settings that every recipe takes."""

from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator

from unskew.core.method import Calibratable, CountOrMean, Searched
from unskew.errors import suggest
from unskew.logs.debiasing.batch import Loss
from unskew.logs.debiasing.propensities import Choice
from unskew.training.loop import Schedule


class RecipeSettings(Schedule, Calibratable):
    model_config = {"defer_build": True}  # noqa: RUF012  # each method has a subclass; few are used
    default_weights: ClassVar[dict[str, float]] = {}

    backbone: Literal["mf", "neural"] = "mf"
    hidden: int = Field(32, ge=1)
    rank: int = Field(32, ge=0)
    nuisance_rank: int = Field(8, ge=0)
    penalty: Searched = None
    offset_penalty: Searched = None
    feature_scale: float = Field(0.3, ge=0)
    softness: float = Field(0, ge=0)
    loss: Loss = "cross_entropy"
    propensity: Choice = "auto"
    max_weight: float = Field(5, ge=1)
    tempering: float = Field(1, ge=0, le=1)
    gamma: float = Field(3, ge=1)
    sample_ratio: float = Field(0.5, gt=0)
    negatives: int = Field(3, ge=1)
    shared: bool = False
    gradient_stops: bool = True
    weights: dict[str, Searched] = Field({}, validate_default=True)

    @field_validator("weights")
    @classmethod
    def _complete_weights(cls, given: dict[str, Any]) -> dict[str, Any]:
        for name in given.keys() - cls.default_weights.keys():
            raise ValueError(f"there is no term {name!r}. {suggest(name, cls.default_weights)}")
        return cls.default_weights | given


class NormalisedRecipeSettings(RecipeSettings):
    k: CountOrMean = None


def settings_of(weights: dict[str, float], normalised: bool) -> type[RecipeSettings]:
    base: Any = NormalisedRecipeSettings if normalised else RecipeSettings

    class Settings(base):  # type: ignore[misc]
        default_weights: ClassVar[dict[str, float]] = weights

    return Settings
