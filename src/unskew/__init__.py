"""Train and compare models on data that is missing not at random.

The names in `__all__` are the public API. Everything in a submodule may change.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from unskew.errors import ConfigError, DataError, TrainingError, UnskewError

if TYPE_CHECKING:
    from unskew.api.checking import check
    from unskew.api.comparison import Compared, compare
    from unskew.api.evaluation import evaluate
    from unskew.api.examples import example
    from unskew.api.inference import estimate, impute
    from unskew.api.models import audit_sparsity, fit, load
    from unskew.api.valuation import value
    from unskew.core.audit import Audit
    from unskew.core.model import Model
    from unskew.core.reader import Account
    from unskew.estimators import TableClassifier, TableRegressor
    from unskew.nn import SparsityDropout, SparsityNorm
    from unskew.nn.normalizer import SparsityNormalizer
    from unskew.results.imputed import Imputed
    from unskew.results.regression import Regression
    from unskew.results.valuation import Valuation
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

# Each tool reads its switch when it is imported, and this package is imported first.
os.environ.setdefault("KEDRO_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
# By default, a tracking server that is down would stall a run for minutes.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("DVC_NO_ANALYTICS", "1")
# By default OpenMP's idle threads spin for milliseconds, which stalls runs that share cores.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

_HOMES = {
    "unskew.api.checking": ("check",),
    "unskew.api.evaluation": ("evaluate",),
    "unskew.api.examples": ("example",),
    "unskew.api.inference": ("estimate", "impute"),
    "unskew.api.models": ("audit_sparsity", "fit", "load"),
    "unskew.api.valuation": ("value",),
    "unskew.core.audit": ("Audit",),
    "unskew.results.imputed": ("Imputed",),
    "unskew.core.model": ("Model",),
    "unskew.core.reader": ("Account",),
    "unskew.results.regression": ("Regression",),
    "unskew.results.valuation": ("Valuation",),
    "unskew.estimators": ("TableClassifier", "TableRegressor"),
    "unskew.nn": ("SparsityDropout", "SparsityNorm"),
    "unskew.nn.normalizer": ("SparsityNormalizer",),
    "unskew.api.comparison": ("Compared", "compare"),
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
