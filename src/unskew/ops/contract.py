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
from unskew.models.model import Model
from unskew.models.pairs.model import PairModel
from unskew.models.panels.model import PanelModel
from unskew.ops import pyfunc

_NEEDED = "filelock numba numpy pandas pyarrow pydantic safetensors scipy torch"
_FOR_PANELS = "lightgbm scikit-learn"
_SCORES = ColSpec("double", "score"), ColSpec("boolean", "fallback")


@contextmanager
def packaged(model: Model) -> Iterator[dict[str, Any]]:
    """The arguments of MLflow's `save_model` and `log_model`."""
    needed = _NEEDED.split() + _FOR_PANELS.split() * isinstance(model, PanelModel)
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


def holds_rows(model: Model) -> bool:
    """Such a model stays out of the tracking store, which others may read."""
    return isinstance(model, PanelModel) and model._predictor.holds_rows


def _signature(model: Model) -> ModelSignature:
    if isinstance(model, PairModel):
        user, item = pyfunc.request_columns(model)
        optional = ColSpec("string", item, required=False), ColSpec("long", "k", required=False)
        ids = ColSpec("string", user), ColSpec("string", item)
        return ModelSignature(Schema([ids[0], *optional]), Schema([*ids, *_SCORES]))
    if not isinstance(model, PanelModel):
        # MLflow would drop the genes that a schema leaves out, and they count toward a cell's size.
        return ModelSignature(outputs=Schema([ColSpec("string", "cell"), _SCORES[1]]))
    layout = model._record.layout
    own = [] if layout.id is None else [ColSpec("string", str(layout.id))]
    if layout.grid:
        cells = [ColSpec("string", str(column)) for column in layout.grid.columns.values()]
    else:
        kinds = {v.name: "double" if v.levels is None else "string" for v in layout.variables}
        cells = [ColSpec(kind, name, required=False) for name, kind in kinds.items()]
    return ModelSignature(Schema([*own, *cells]), Schema([*own, *_SCORES]))
