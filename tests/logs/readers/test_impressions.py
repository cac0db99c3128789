"""The published layouts, on generated files, and the promotion gate."""

import numpy as np
import pandas as pd
import pytest
import yaml

from support.impressions import QUICK, ROLES, world
from support.paths import ROOT
from unskew.errors import ConfigError
from unskew.experiments.experiment import Experiment
from unskew.logs.data.prepare import prepare
from unskew.logs.readers.impressions import KUAIRAND, OPEN_BANDIT
from unskew.logs.readers.log_file import read_own
from unskew.logs.readers.roles import LogRoles
from unskew.progress import silent
from unskew.retraining import gate

EXPERIMENTS = ROOT / "conf/base/experiments"
WORLD = world(items=80)


def write_open_bandit(folder):
    for policy in "bts", "random":
        shown = WORLD.impressions(400, 0, at_random=policy == "random")
        times = pd.date_range("2019-11-24", periods=len(shown), freq="1001ms", tz="UTC")
        rows = {"timestamp": times, "item_id": shown["item"], "position": shown["position"]}
        rows |= {"click": shown["click"], "propensity_score": shown["propensity"]}
        rows |= {
            f"user_feature_{n}": [f"ab{u % (n + 2)}f" for u in shown["user"]] for n in range(4)
        }
        items = {"item_id": range(80), "item_feature_0": np.linspace(-1, 1, 80)}
        (folder / policy / "all").mkdir(parents=True)
        pd.DataFrame(rows | {"user-item_affinity_0": 0.0}).to_csv(folder / policy / "all/all.csv")
        pd.DataFrame(items).to_csv(folder / policy / "all/item_context.csv")


def write_kuairand(folder):
    for seed, name in enumerate(KUAIRAND.files):
        shown = WORLD.impressions(400, seed, at_random="random" in name)
        rows = {"user_id": shown["user"], "video_id": shown["item"], "date": 20220408}
        rows |= {"time_ms": 1649400000000 + shown.index, "is_click": shown["click"], "is_like": 0}
        pd.DataFrame(rows | {"long_view": 1, "tab": shown["hour"] % 2}).to_csv(
            folder / name, index=False
        )


def test_open_bandit_has_slots_propensities_and_context_but_no_users(tmp_path):
    write_open_bandit(tmp_path)
    data = OPEN_BANDIT[0].read(tmp_path)
    assert (len(data.log), len(data.random), data.context.anonymous) == (1200, 1200, True)
    assert {"position", "propensity", "time"} <= data.log.extras.keys()
    assert [len(words) for words in data.context.levels.values()] == [2, 3, 4, 5]


def test_kuairand_joins_its_two_logs_and_warns_of_a_subset(tmp_path, caplog):
    write_kuairand(tmp_path)
    data = KUAIRAND.read(tmp_path)
    assert (len(data.log), len(data.random), list(data.context.levels)) == (2400, 1200, ["tab"])
    assert "not 1,436,609" in caplog.text
    assert KUAIRAND.labels["long_view"](tmp_path).log.labels.all()


@pytest.mark.parametrize(
    ("name", "published", "write"),
    [("open-bandit", OPEN_BANDIT[0], write_open_bandit), ("kuairand", KUAIRAND, write_kuairand)],
)
def test_the_experiments_train_and_score_on_their_layouts(tmp_path, name, published, write):
    write(tmp_path)
    given = yaml.safe_load((EXPERIMENTS / f"{name}.yml").read_text())[name]
    experiment = Experiment(name=name, **given, settings={"bayes": QUICK["settings"]})
    task = experiment.task_definition
    split = task.split(prepare(published.read(tmp_path), None), experiment.split_config, 0)
    experiment.check({0: split})
    model = experiment.fit("bayes", 0, split.training, task.profile(split.training), silent, None)
    rows = task.held_out(split)
    scores = task.scores(model, split, rows)[rows["part"] == "test"]
    assert scores.mean() == pytest.approx(split.test.targets.mean(), abs=0.05)


def at_the_gate(log, **roles):
    experiment = Experiment(
        name="shop",
        source={"simulated_impressions": {}},
        task="debiasing",
        methods=["bayes"],
        seeds=1,
        split={"validation": 0.1, "test": 0.1},
        settings={"bayes": QUICK["settings"]},
        retrain={"lift": True, "gate": 0.4},
    )
    data = prepare(read_own(log, LogRoles(**ROLES, position="position", **roles))[0], None)
    split = gate.split_of_all_rows(experiment, data)
    training = split.training.with_validation_rows()
    return experiment, split, experiment.fit_all("bayes", training, silent)


def test_the_gate_promotes_the_model_whose_lists_would_earn_more():
    log = world().impressions(5000, 0)
    experiment, split, good = at_the_gate(log, propensity="propensity")
    bad = at_the_gate(log.assign(click=1 - log["click"]), propensity="propensity")[2]
    up, down = (
        gate.judge(experiment, split, *pair, same_method=False)
        for pair in ((good, bad), (bad, good))
    )
    assert (up.passed, down.passed, up.metric) == (True, False, "value")
    assert up.gain.low > 0 > down.gain.high


def test_a_gate_on_lift_needs_propensities():
    experiment, split, model = at_the_gate(world().impressions(300, 0))
    with pytest.raises(ConfigError, match="needs propensities"):
        gate.judge(experiment, split, model, model, same_method=True)
