"""Train and compare models on data that is missing not at random.

The names in `__all__` are the public API. Everything in a submodule may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unskew.errors import ConfigError, DataError, TrainingError, UnskewError

if TYPE_CHECKING:
    from unskew.api.checking import check
    from unskew.api.evaluation import evaluate
    from unskew.api.examples import example
    from unskew.api.inference import estimate, impute
    from unskew.api.models import audit_sparsity, fit, load
    from unskew.api.valuation import value
    from unskew.core.audit import Audit
    from unskew.core.imputed import Imputed
    from unskew.core.model import Model
    from unskew.core.reader import Account
    from unskew.core.regression import Regression
    from unskew.core.valuation import Valuation
    from unskew.estimators import TableClassifier, TableRegressor
    from unskew.nn import SparsityDropout, SparsityNorm
    from unskew.nn.normalizer import SparsityNormalizer
    from unskew.pipelines.comparing import Compared, compare
    from unskew.stats.estimate import Estimate

__version__ = "0.1.0"
__all__ = [
    "Account",
    "Audit",
    "Compared",
    "ConfigError",
    "DataError",
    "Estimate",
    "Imputed",
    "Model",
    "Regression",
    "SparsityDropout",
    "SparsityNorm",
    "SparsityNormalizer",
    "TableClassifier",
    "TableRegressor",
    "TrainingError",
    "UnskewError",
    "Valuation",
    "audit_sparsity",
    "check",
    "compare",
    "estimate",
    "evaluate",
    "example",
    "fit",
    "impute",
    "load",
    "value",
]

_HOMES = {
    "unskew.api.checking": ("check",),
    "unskew.api.evaluation": ("evaluate",),
    "unskew.api.examples": ("example",),
    "unskew.api.inference": ("estimate", "impute"),
    "unskew.api.models": ("audit_sparsity", "fit", "load"),
    "unskew.api.valuation": ("value",),
    "unskew.core.audit": ("Audit",),
    "unskew.core.imputed": ("Imputed",),
    "unskew.core.model": ("Model",),
    "unskew.core.reader": ("Account",),
    "unskew.core.regression": ("Regression",),
    "unskew.core.valuation": ("Valuation",),
    "unskew.estimators": ("TableClassifier", "TableRegressor"),
    "unskew.nn": ("SparsityDropout", "SparsityNorm"),
    "unskew.nn.normalizer": ("SparsityNormalizer",),
    "unskew.pipelines.comparing": ("Compared", "compare"),
    "unskew.stats.estimate": ("Estimate",),
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `unskew --help` loads neither torch nor pandas."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'unskew' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
