import re
import sys

import pytest

import unskew
from support.generated import PENALTIES, ROLES, confounded, frames
from support.paths import ROOT

PAGE = (ROOT / "docs/research.md").read_text()
EXAMPLE = re.search(r"```python\n(.*?)```", PAGE, re.S)[1]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs the manual's example as a package with the given entry point."""

    def with_entry(line):
        (tmp_path / "my_methods.py").write_text(EXAMPLE)
        (tmp_path / "mine-1.dist-info").mkdir()
        (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
        (tmp_path / "mine-1.dist-info/entry_points.txt").write_text(f"[unskew.recipes]\n{line}\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield with_entry
    sys.modules.pop("my_methods", None)


def fit(method):
    return unskew.fit(frames(confounded())[0], **ROLES, method=method, settings=PENALTIES)


def test_the_manuals_recipe_trains_by_name_and_its_model_needs_no_plugin(install, tmp_path):
    install("focal-ips = my_methods:FOCAL_IPS")
    log, model = frames(confounded())[0], fit("focal-ips")
    scores = model.predict(log)["score"]
    assert scores.corr(log["label"]) > 0.25
    assert (scores == fit(sys.modules["my_methods"].FOCAL_IPS).predict(log)["score"]).all()
    assert fit("focal-ips-sn").method == "focal-ips-sn"
    model.save(tmp_path / "model")
    (tmp_path / "mine-1.dist-info/entry_points.txt").unlink()
    assert (unskew.load(tmp_path / "model").predict(log)["score"] == scores).all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mine = my_methods:LOST", "does not load"),
        ("mine = my_methods:FOCAL_IPS", "must be a Recipe named 'mine'"),
        ("mines = my_methods:FOCAL_IPS", "Did you mean 'mines'"),
    ],
)
def test_a_broken_entry_point_is_explained(install, line, message):
    install(line)
    with pytest.raises(unskew.ConfigError, match=message):
        fit("mine")
