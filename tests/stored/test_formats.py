"""What users stored with a release must keep opening. Never regenerate these samples.

Commit 8c24dcb made `families/lists`, `families/impressions` and `workspace-lists.tar.xz`, and
commit 519f9f5 the rest.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml
from pydantic import create_model

import unskew
from unskew.core.split_config import SplitConfig
from unskew.experiments.experiment import Experiment
from unskew.kinds.stored import load_data
from unskew.ops.registry import Registry
from unskew.ops.retraining import _digest

V1 = Path(__file__).parent / "v1"


@pytest.mark.parametrize("folder", sorted(V1.glob("models/*")), ids=lambda path: path.name)
def test_a_stored_model_gives_the_scores_that_it_gave(folder):
    expected, model = pd.read_csv(V1 / "scores.csv")[folder.name], unskew.load(folder)
    assert model.predict(V1 / "scores.csv")["score"].tolist() == pytest.approx(expected, abs=1e-6)
    assert len(model.recommend(["new"], k=2)) == 2


@pytest.mark.parametrize(
    "manifest",
    sorted(V1.glob("families/*/*/manifest.json")),
    ids=lambda path: "-".join(path.parts[-3:-1]),
)
def test_a_model_of_each_family_gives_the_predictions_that_it_gave(manifest):
    folder = manifest.parent
    predicted = unskew.load(folder).predict(folder.with_name("rows.csv"))
    expected = pd.read_csv(folder.with_suffix(".csv"), dtype=dict(predicted.dtypes))
    pd.testing.assert_frame_equal(predicted, expected, atol=1e-4, check_column_type=False)


@pytest.mark.parametrize("task", ["table", "counts"])
def test_a_split_of_each_container_opens_whole(task):
    parts = load_data(V1 / "families" / task / "split").parts()
    digests = json.loads((V1 / "families" / task / "digests.json").read_text())
    assert {name: part.digest for name, part in parts.items()} == digests


def test_a_stored_registry_names_its_champions(tmp_path):
    registry = Registry(tmp_path, "shop")
    shutil.copytree(V1 / "registry", registry.folder)
    assert [registry.path(e).name for e in registry.state().champions] == ["version-1", "version-3"]


def test_a_setting_that_a_release_adds_leaves_a_registrys_digests_as_they_are():
    later = create_model("Shares", __base__=SplitConfig, added=(int, 3))
    given = {"validation": 0.1, "test": 0.2}
    assert (
        _digest(SplitConfig(**given)) == _digest(later(**given)) != _digest(later(**given, added=4))
    )


def test_a_stored_split_opens_whole():
    split = load_data(V1 / "split")
    assert split.training.digest == "391d5d2f43a5ffdfd9b4218177b4c9a2"
    assert split.test.digest == "0af96a4011973e8d581974e43de8797e"
    assert len(split.logged_test) == 3


@pytest.mark.parametrize("path", sorted(V1.glob("experiments/*")), ids=lambda path: path.name)
def test_a_stored_experiment_file_is_still_valid(path):
    values = yaml.safe_load(path.read_text())[path.stem]
    experiment = Experiment.parse(values | {"name": path.stem}, path.name)
    assert [candidate.label for candidate in experiment.candidates] == values["methods"]


@pytest.mark.parametrize(
    "lists",
    sorted(V1.glob("families/*/*.lists.csv")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_a_list_or_impression_model_gives_the_lists_that_it_gave(lists):
    model = unskew.load(lists.with_name(lists.name.removesuffix(".lists.csv")))
    requests = pd.read_csv(lists.with_name("requests.csv"), dtype=str)
    has_context = requests.shape[1] > 1
    found = model.recommend(requests if has_context else requests.iloc[:, 0], k=3)
    expected = pd.read_csv(lists, dtype=dict(found.dtypes))
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)
