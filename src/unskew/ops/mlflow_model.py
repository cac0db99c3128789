"""An unskew model as an MLflow model: with a signature, a copy of this package, and no pickle."""

import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any
from warnings import catch_warnings, filterwarnings

import mlflow
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

import unskew
from unskew.core.model import Field, Model
from unskew.ops import pyfunc

_REQUIREMENTS = (
    "filelock fsspec lazy_loader numba numpy pandas psutil pyarrow pydantic safetensors scipy torch"
)


def save(model: Model, folder: Path, **identity: Any) -> None:
    """Write the MLflow model to a folder. `identity` ties it to a run or a logged model."""
    requirements = [*_REQUIREMENTS.split(), *model._libraries]
    with tempfile.TemporaryDirectory() as scratch, catch_warnings():
        # An example would put someone's row in the store.
        filterwarnings("ignore", ".*input example was not provided")
        model.save(Path(scratch, "model"))
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=pyfunc.__name__,
            data_path=str(Path(scratch, "model")),
            code_paths=[str(Path(unskew.__file__).parent)],
            mlflow_model=mlflow.models.Model(**identity),
            signature=_signature(model),
            pip_requirements=[f"{n}=={version(n).partition('+')[0]}" for n in requirements],
        )


def _signature(model: Model) -> ModelSignature:
    inputs, outputs = model._signature()
    return ModelSignature(_schema(inputs), _schema(outputs))


def _schema(fields: Sequence[Field]) -> Schema | None:
    if not fields:
        return None
    return Schema([ColSpec(field.type, field.name, required=field.required) for field in fields])
