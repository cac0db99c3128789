"""An unskew model as an MLflow model: with a signature, a copy of this package, and no pickle."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any
from warnings import catch_warnings, filterwarnings

from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

import unskew
from unskew.core.model import Model
from unskew.ops import pyfunc

_NEEDED = "filelock numba numpy pandas psutil pyarrow pydantic safetensors scipy torch"


@contextmanager
def packaged(model: Model) -> Iterator[dict[str, Any]]:
    """The arguments of MLflow's `save_model` and `log_model`."""
    needed = [*_NEEDED.split(), *model._libraries]
    with tempfile.TemporaryDirectory() as scratch, catch_warnings():
        # An example would put someone's row in the store.
        filterwarnings("ignore", ".*input example was not provided")
        model.save(Path(scratch, "model"))
        yield {
            "loader_module": pyfunc.__name__,
            "data_path": str(Path(scratch, "model")),
            "code_paths": [str(Path(unskew.__file__).parent)],
            "signature": _signature(model),
            "pip_requirements": [f"{n}=={version(n).partition('+')[0]}" for n in needed],
        }


def _signature(model: Model) -> ModelSignature:
    inputs, outputs = (
        Schema([ColSpec(f.type, f.name, required=f.required) for f in fields]) if fields else None
        for fields in model._signature()
    )
    return ModelSignature(inputs, outputs)
