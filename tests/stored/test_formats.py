"""What users stored with a release must keep opening. Never regenerate these samples."""

from pathlib import Path

import pandas as pd
import pytest
import yaml

import unskew
from unskew.data import stored
from unskew.tasks.experiment import Experiment

V1 = Path(__file__).parent / "v1"


@pytest.mark.parametrize("folder", sorted(V1.glob("models/*")), ids=lambda path: path.name)
def test_a_stored_model_gives_the_scores_that_it_gave(folder):
    expected, model = pd.read_csv(V1 / "scores.csv")[folder.name], unskew.load(folder)
    assert model.predict(V1 / "scores.csv")["score"].tolist() == pytest.approx(expected, abs=1e-6)
    assert len(model.recommend(["new"], k=2)) == 2


def test_a_stored_split_opens_whole():
    split = stored.read(V1 / "split")
    assert split.training.digest == "391d5d2f43a5ffdfd9b4218177b4c9a2"
    assert split.test.digest == "0af96a4011973e8d581974e43de8797e"
    assert len(split.logged_test) == 3


@pytest.mark.parametrize("path", sorted(V1.glob("experiments/*")), ids=lambda path: path.name)
def test_a_stored_experiment_file_is_still_valid(path):
    values = yaml.safe_load(path.read_text())[path.stem]
    experiment = Experiment.parse(values | {"name": path.stem}, path.name)
    assert [arm.label for arm in experiment.arms] == values["methods"]
