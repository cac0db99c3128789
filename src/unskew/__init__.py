"""Train and compare models on data that is missing not at random.

The names in `__init__.pyi` are the public API. Everything in a submodule may change.
"""

import os

import lazy_loader

__version__ = "0.1.0"

# Each name is imported on first use, so that `unskew --help` loads neither torch nor pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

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
