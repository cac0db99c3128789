"""Free memory decides whether a job runs, and never what it gives."""

import pytest

import unskew
from support.generated import TABLE, patients
from unskew.core import auto, method
from unskew.tables.imputation import imputer
from unskew.training import hardware, memory


def test_auto_gives_the_same_model_or_none(monkeypatch):
    visits = patients(120)

    def scores(free):
        monkeypatch.setattr(hardware, "free_bytes", lambda device: free)
        model = unskew.fit(visits, **TABLE, settings={"budget": 1.3}, device="cpu")
        return model.predict(visits)["score"].tolist(), model._record.notes

    monkeypatch.setattr(method.Candidate, "bytes_needed", lambda *_: 1e9)
    plenty = scores(1e12)
    assert "linear" in plenty[1][0]
    assert scores(1.1e9) == plenty
    monkeypatch.setattr(auto, "fit", pytest.fail)
    with pytest.raises(unskew.ConfigError, match=r"member linear needs about 1\.0 GB"):
        scores(0.9e9)


def test_draws_that_would_not_fit_are_refused_before_any_is_made(monkeypatch):
    visits = patients(2000)
    monkeypatch.setattr(memory, "free_host_bytes", lambda: 5e6)
    assert len(unskew.impute(visits, id="visit", draws=2).values) == 4000
    monkeypatch.setattr(imputer, "run_chains", pytest.fail)
    with pytest.raises(unskew.ConfigError, match="Stacking 100 completed tables"):
        unskew.impute(visits, id="visit", draws=100)
    with pytest.raises(unskew.ConfigError, match="Imputing 1,000 times"):
        unskew.estimate(visits, id="visit", formula="died ~ age + lactate", draws=1000)
