"""What MLflow must know about a model: its inputs, its outputs and the packages it needs."""

from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from unskew.models.model import Model
from unskew.models.pairs.model import PairModel
from unskew.models.panels.model import PanelModel

_ALWAYS = "filelock", "numba", "numpy", "pandas", "pyarrow", "pydantic", "safetensors", "scipy"
_FOR_PANELS = "lightgbm", "scikit-learn", "torch"
_SCORES = ColSpec("double", "score"), ColSpec("boolean", "fallback")


def signature_of(model: Model) -> ModelSignature:
    if isinstance(model, PairModel):
        ids = ColSpec("string", "user"), ColSpec("string", "item")
        return ModelSignature(Schema([*ids]), Schema([*ids, *_SCORES]))
    if isinstance(model, PanelModel):
        return _of_a_panel(model)
    # Any of the genes may be given, and listing thousands would help no one.
    return ModelSignature(outputs=Schema([ColSpec("string", "cell"), _SCORES[1]]))


def needs_of(model: Model) -> tuple[str, ...]:
    return _ALWAYS + _FOR_PANELS * isinstance(model, PanelModel)


def holds_rows(model: Model) -> bool:
    """Such a model stays out of the tracking store, which others may read."""
    return isinstance(model, PanelModel) and model._predictor.holds_rows


def _of_a_panel(model: PanelModel) -> ModelSignature:
    layout = model._record.layout
    ids = [] if layout.id is None else [ColSpec("string", str(layout.id))]
    if layout.grid:
        inputs = [ColSpec("string", str(column)) for column in layout.grid.columns.values()]
    else:
        inputs = [
            ColSpec(
                "double" if variable.levels is None else "string", variable.name, required=False
            )
            for variable in layout.variables
        ]
    return ModelSignature(Schema([*ids, *inputs]), Schema([*ids, *_SCORES]))
