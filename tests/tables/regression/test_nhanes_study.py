"""The study of NHANES, as its notebook tells it."""

import json

import pytest

from support.paths import ROOT

NOTEBOOK = ROOT / "notebooks/conclude_from_gaps.ipynb"


@pytest.mark.slow
def test_the_notebook_on_gaps_shows_what_it_says(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("UNSKEW_DATA_MIRROR", str(mirror.resolve()))
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in json.loads(NOTEBOOK.read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    invented, at_random, shifted, tipping = names["results"].values()
    assert invented["declared"] == 0 < invented["undeclared"]
    complete = at_random.complete_cases
    drinks = "drinks_per_day"
    assert (complete[drinks].side, complete["female"].side) == (1, 0)
    assert (shifted.terms[drinks].side, at_random.terms["female"].side) == (0, 1)
    assert shifted.terms[drinks].value < at_random.terms[drinks].value
    assert 0 < tipping.shifts[0] < 1
