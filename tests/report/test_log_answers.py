"""Run the commands that a log's page prints, and hold their result against what it says."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unskew
from support.generated import ratings
from support.impressions import FLAGS, LOGGED, QUICK, ROLES, lists_by, world
from support.pages import figures_in, opening, printed_commands
from support.shops import visits

IDS = {"user": str, "item": str}
QUICKLY = "--seeds 1 --set epochs=30 --set penalty=3 --set offset_penalty=2"


def tastes(rng, users=400, items=60):
    """The chance that each user likes each item. Items differ, and so do two kinds of user."""
    taste = np.outer(rng.choice([-1, 1], users), rng.choice([-1, 1], items))
    return 1 / (1 + np.exp(1.5 - 1.2 * taste - rng.normal(0, 1, items)))


def rows_of(mask, labels):
    users, items = np.nonzero(mask)
    rows = pd.DataFrame({"user": users, "item": items, "label": labels[mask].astype(int)})
    return rows.astype(IDS)


def compared(command, log, flags):
    log.to_csv("log.csv", index=False, sep=";")
    printed = command(f"compare log.csv --user user --item item {flags} --out results").stdout
    said = opening("results/report.html")
    assert printed.splitlines()[0].replace("`", "") in said
    assert f"Use {unskew.load('results/model').method}:" in said
    for line in printed_commands("results/report.html"):
        command(line)
    return said


def test_a_debiased_model_finds_as_many_positives_as_its_page_says(command):
    rng = np.random.default_rng(0)
    chances = tastes(rng)
    liked = rng.random(chances.shape) < chances
    is_logged = rng.random(chances.shape) < np.where(liked, 0.5, 0.1)
    is_random, is_fresh = rng.random((2, *chances.shape)) < [[[0.25]], [[0.15]]]
    rows_of(is_random, rng.random(chances.shape) < chances).to_csv("random.csv", index=False)

    flags = f"--label label --random random.csv --methods naive,pooled {QUICKLY}"
    said = compared(command, rows_of(is_logged, liked), flags)
    (expected,) = figures_in(said, "log alone expects #")
    assert expected > chances.mean() + 0.2

    # These are as many items of each user as were tested, and were never labelled.
    fresh = rows_of(is_fresh, liked).assign(chance=chances[is_fresh])
    fresh["score"] = unskew.load("results/model").predict(fresh[["user", "item"]])["score"]
    first = fresh.loc[fresh.groupby("user")["score"].idxmax(), "chance"].mean()
    assert figures_in(said, "ranks first is positive #") == pytest.approx([first], abs=0.06)
    assert figures_in(said, "Chance gives #") == pytest.approx([chances.mean()], abs=0.03)


@pytest.mark.parametrize(("method", "reach"), [("popular", "hardly reach"), ("ease", "reach well")])
def test_lists_reach_as_far_as_their_page_says(command, method, reach):
    rng = np.random.default_rng(0)
    niches = rng.integers(10, size=(500, 1)) == np.arange(150) % 10
    picked = rng.random(niches.shape) < np.where(niches, 0.6, 0.002)
    said = compared(
        command, rows_of(picked, picked).drop(columns="label"), f"--methods {method} --seeds 1"
    )
    assert f"Its lists {reach} beyond" in said

    by_item = np.sort(picked.sum(0))[::-1]
    head = np.argsort(-picked.sum(0))[: np.searchsorted(by_item.cumsum(), picked.sum() / 3)]
    beyond_head = 1 - pd.read_csv("top.csv")["item"].isin(head).mean()
    assert (beyond_head > 0.5) == (method == "ease")


@pytest.mark.parametrize(("users", "sees_later_rows"), [(300, False), (60, True)])
def test_timed_lists_are_judged_on_what_comes_next_or_say_that_they_are_not(
    command, users, sees_later_rows
):
    log = visits(users).drop(columns="stars")
    said = compared(command, log, "--time time --methods popular")
    assert ("saw later ones" in said) == sees_later_rows
    page = Path("results/report.html").read_text()
    assert ("last row tests" in page) != sees_later_rows


def test_ratings_are_missed_by_as_much_as_their_page_says(command):
    rows = ratings(users=300)
    fresh = rows.sample(frac=0.25, random_state=0)
    said = compared(command, rows.drop(fresh.index), "--label label --methods offsets --seeds 1")
    errors = unskew.load("results/model").predict(fresh)["score"] - fresh["label"].to_numpy()
    rmse = np.sqrt(np.mean(errors**2))
    assert figures_in(said, "misses 'label' by #") == pytest.approx([rmse], rel=0.1)


@pytest.mark.parametrize("model", ["personal_model", "anonymous_model", "no slots"])
def test_the_next_command_serves_the_policy_that_was_valued(command, request, weeks, model):
    flags = FLAGS
    if model == "no slots":  # which drops seen items by default, though this log repeats them
        unskew.fit(weeks[0], **ROLES, **QUICK).save("model")
    else:
        request.getfixturevalue(model).save("model")
        flags += " --context device,hour"
    if model == "anonymous_model":
        flags = flags.replace("--user user", "")
    weeks[1].to_csv("week.csv", index=False, encoding="utf-16")
    flags += " --encoding utf-16"

    printed = command(f"value week.csv {flags} --model model --out value.html").stdout.splitlines()
    said = opening("value.html")
    assert printed[0].startswith("Ship it.")
    assert printed[0] in said
    (line,) = printed_commands("value.html")
    assert printed[-1] == f"Next: unskew {line}"

    command(line)
    lists = pd.read_csv("lists.csv")
    assert lists["rank"].value_counts().tolist() == [len(lists) // 3] * 3
    roles = LOGGED | {"context": "device,hour" if "--context" in flags else None}
    if model == "anonymous_model":
        del roles["user"]
    served = unskew.value(weeks[1], policy=lists, **roles)
    earns = figures_in(said, "would earn # clicks per 100 impressions, where the log earned #")
    assert served.support.unspecified == 0
    assert earns == pytest.approx([100 * served.value.value, 100 * served.logged.value], abs=0.1)


def test_a_model_of_impressions_that_repeat_gives_every_user_a_full_list(personal_model, weeks):
    lists = personal_model.recommend(k=10)
    assert len(lists) == 10 * weeks[0]["user"].nunique()
    assert len(personal_model.recommend(k=10, drop_seen=True)) < len(lists)


def test_a_model_of_impressions_that_never_repeat_leaves_seen_items_out(weeks):
    once = weeks[0][:1500].drop_duplicates(["user", "item"])
    lists = unskew.fit(once, **ROLES, position="position", **QUICK).recommend(k=3)
    assert lists.merge(once.astype(IDS), on=["user", "item"]).empty


def test_a_policy_that_loses_is_refused_and_gets_no_command(command):
    site = world()
    site.impressions(3000, 0).to_csv("log.csv", index=False)
    lists_by(-site.logits).to_csv("lists.csv", index=False)
    printed = command(f"value log.csv {FLAGS} --policy lists.csv --out value.html").stdout
    assert printed.startswith("Do not ship it.")
    assert "Next:" not in printed
    assert printed_commands("value.html") == []


def test_a_policy_in_doubt_gets_a_command_that_explores(command, personal_model, weeks):
    personal_model.save("model")
    weeks[1][:300].to_csv("week.csv", index=False)
    printed = command(f"value week.csv {FLAGS} --model model --out value.html").stdout
    assert printed.startswith("Cannot tell whether to ship it")
    (line,) = printed_commands("value.html")
    command(line)
    trial = pd.read_csv(Path(line.split()[-1]))
    assert trial["random"].any()
    assert trial["propensity"].between(0, 1).all()


@pytest.mark.parametrize(
    ("label", "rate", "unit", "scale"),
    [
        ("is_click", 0.2, "clicks per 100 impressions", 100),
        ("bought", 0.004, "positives per 10,000 impressions", 10_000),
        ("spent", None, "in “spent” per impression", 1),
    ],
)
def test_a_value_is_quoted_in_the_units_of_its_reward(label, rate, unit, scale):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"ad": rng.choice(2, 20_000), "p": 0.5})
    if rate:
        log[label] = (rng.random(len(log)) < rate * (0.5 + log["ad"])).astype(int)
    else:
        log[label] = rng.normal(40 + log["ad"])
    policy = pd.DataFrame({"ad": [1], "probability": [1]})
    found = unskew.value(log, policy=policy, item="ad", label=label, propensity="p")
    quoted = figures_in(found.sentence, f"earn # {unit}, where the log earned #")
    means = log.loc[log["ad"] == 1, label].mean(), log[label].mean()
    assert quoted == pytest.approx([scale * mean for mean in means], rel=0.01)
