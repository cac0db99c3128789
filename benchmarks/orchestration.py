"""Whole experiments on Coat: what Kedro and MLflow add, and what all the methods cost."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch
import yaml

from benchmarks.measure import Row, seconds
from unskew.core.model import record_of
from unskew.experiments.experiment import Experiment
from unskew.kinds.stored import load_model
from unskew.ops.workspace import find_workspace
from unskew.pipelines import evaluate, mask_split
from unskew.progress import silent


def share_of_coat(device: torch.device) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Path(scratch)
        shutil.copytree(find_workspace() / "conf", workspace / "conf")
        shutil.copy(find_workspace() / "pyproject.toml", workspace)
        (workspace / "src").mkdir()  # the package itself is installed
        command = [sys.executable, "-m", "kedro", "run", "--pipelines", "coat"]
        command += ["--params", f"coat.device={device.type}"]
        local = os.environ | {"MLFLOW_TRACKING_URI": ""}
        whole = seconds(
            lambda: subprocess.run(
                command, cwd=workspace, env=local, check=True, capture_output=True
            )
        )
        models = workspace.glob("data/06_models/coat/*/*")
        training = sum(record_of(load_model(folder)).seconds for folder in models)
    yield (
        "All but training in `kedro run --pipelines coat`: start-up, files, report, tracking",
        f"{1 - training / whole:.0%} of the run",
        f"{whole - training:.0f} s of {whole:.0f} s, with a new MLflow store",
    )


def all_methods_on_coat(device: torch.device) -> Iterator[Row]:
    everything = _experiment("coat-all", device).model_copy(update={"seeds": [0]})
    naive = everything.model_copy(update={"methods": ["naive"]})
    _, one, every = (
        seconds(lambda e=e: _core(e, find_workspace())) for e in (naive, naive, everything)
    )
    yield (
        f"All {len(everything.methods)} methods on one split of Coat, with their searches",
        f"{every / one:.0f}× the time of `naive` alone",
        f"{every:.0f} s against {one:.1f} s",
    )


def _experiment(name: str, device: torch.device) -> Experiment:
    text = (find_workspace() / f"conf/base/experiments/{name}.yml").read_text()
    return Experiment(**yaml.safe_load(text)[name] | {"name": name, "device": device.type})


def _core(experiment: Experiment, workspace: Path) -> None:
    data = experiment.source.read(experiment.name, workspace, workspace / "data/01_raw", silent)
    splits, task = mask_split.split(experiment, data), experiment.task_definition
    profiles = {seed: task.profile(part.training) for seed, part in splits.items()}
    models = defaultdict(dict)
    for model in experiment.train(splits, profiles, silent):
        models[record_of(model).label][record_of(model).seed] = model
    finished = evaluate.gather(experiment, *models.values())
    predictions = evaluate.predict(finished, splits)
    comparison, _ = evaluate.judge(finished, predictions, splits)
    evaluate.diagnose(finished, comparison, predictions, splits)
