"""Users and items may be named by ids, a table or a path. With a user column, a row is theirs."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

import unskew
from support.shops import IDS, fitted, products, visits

USERS = ["u3", "u0", "new", "u1", "u0", "nobody"]
SOLD = pd.DataFrame({"item": ["a03", "a04", "gone", "a03"]})


@cache
def of_ratings():
    log = visits().rename(columns={"user": "who", "item": "sku"})
    settings = {"sweeps": 20, "rank": 4}
    return unskew.fit(log, user="who", item="sku", label="stars", method="bayes", settings=settings)


def pairs(lists):
    return list(zip(lists["user"], lists["item"], strict=True))


@pytest.mark.parametrize("model", [fitted, of_ratings])
@pytest.mark.parametrize("seed", range(4))
def test_a_row_with_a_user_holds_for_that_user_alone(model, seed):
    rng = np.random.default_rng(seed)
    users = list(dict.fromkeys(USERS))
    options = {"keep_seen": seed % 2 == 1}
    if seed > 1:
        columns = [model()._record.columns[role] for role in IDS]
        options["history"] = pd.DataFrame([["u0", "c04"], ["new", "d02"]], columns=columns)
    everything = pairs(model().recommend(users, k=200, **options))
    ids = [*products()["sku"], "gone"]
    allowed = pd.DataFrame(
        {"user": rng.choice(["u0", "new", "u9"], 90), "item": rng.choice(ids, 90)}
    )
    allowed.loc[90] = "u3", "gone"
    barred = pd.DataFrame(
        {"user": rng.choice(["u0", "u1", "new"], 200), "item": rng.choice(ids, 200)}
    )

    expected = [
        (user, item)
        for user, item in everything
        if (user, item) not in pairs(barred)
        and (user not in set(allowed["user"]) or (user, item) in pairs(allowed))
    ]
    expected = pd.DataFrame(expected, columns=list(IDS)).groupby("user").head(4)
    found = model().recommend(users, k=4, items=allowed, exclude=barred, **options)
    assert pairs(found) == pairs(expected)
    assert set(found["user"]) == set(users) - {"u3"}
    assert found["rank"].tolist() == [1, 2, 3, 4] * 4


def test_the_command_python_and_a_request_agree(command):
    model = of_ratings()
    users = pd.DataFrame({"who": ["u0", "u1"]})
    model.save("model")
    users.to_csv("users.csv", index=False)
    best = model.recommend(["u0"], k=3)
    per_user = pd.DataFrame({"who": "u0", "sku": best["item"][:2], "price": 3})
    per_user.to_csv("own.csv", index=False)
    others = pairs(model.recommend(["u1"], k=1))
    for key, first in ("exclude", best["item"][2]), ("items", best["item"][0]):
        command(f"recommend model --users users.csv --{key} own.csv -k 1 --out top.csv")
        renamed = per_user.rename(columns={"who": "User_ID", "sku": "item"})
        for found in (
            pd.read_csv("top.csv"),
            model.recommend("users.csv", 1, **{key: "own.csv"}),
            model.recommend(users, 1, **{key: renamed}),
            model.recommend(users, 1, **{key: per_user.set_index("who")[["sku"]]}),
            model._answer_with_options(users, {"k": 1, key: per_user.to_dict("records")}),
        ):
            assert pairs(found) == [("u0", first), *others]


@pytest.mark.parametrize(
    "given",
    [
        "sold.csv",
        "sold*.csv",
        Path("bare.csv"),
        "indexed.csv",
        SOLD,
        SOLD[::-1].assign(price=3)[::-1],
        SOLD.set_axis([5, 3, 2, 9]),
        SOLD["item"],
        SOLD["item"].to_numpy(),
        SOLD.to_numpy(),
        SOLD.to_dict("records"),
        pa.table(SOLD),
    ],
    ids=lambda given: type(given).__name__,
)
def test_items_come_in_any_form(given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SOLD.to_csv("sold.csv", index=False)
    SOLD.to_csv("bare.csv", index=False, header=False)
    SOLD.to_csv("indexed.csv")
    model = fitted("ease")
    ids = ["a03", "a04"]
    options = {"users": ["u0"], "k": 200, "keep_seen": True}
    assert set(model.recommend(items=given, **options)["item"]) == set(ids)
    assert set(model.recommend(exclude=given, **options)["item"]) == {*products()["sku"]} - {*ids}
    assert_frame_equal(model.similar(given), model.similar(ids))


def test_a_lone_string_is_an_id_or_a_file_and_never_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = fitted("ease")
    assert pairs(model.recommend("u0", items="b03")) == [("u0", "b03")]
    assert model.recommend("newcomer")["fallback"].all()
    for key in "users", "items", "exclude":
        with pytest.raises(unskew.DataError, match="neither a file nor a known"):
            model.recommend(**{key: "sold.cvs"})
    with pytest.raises(unskew.DataError, match="neither a file nor a known"):
        model.similar("sold")
    SOLD.to_csv("b03", index=False)
    with pytest.raises(unskew.ConfigError, match="both a file and a known item"):
        model.recommend(exclude="b03")


def test_a_request_never_names_a_file(tmp_path):
    SOLD.to_csv(path := tmp_path / "sold.csv", index=False)
    answer = fitted("ease")._answer_with_options
    user = pd.DataFrame({"user": ["u1"]})
    assert answer(user, {"items": str(path)}).empty
    assert answer(None, {"similar": str(path)}).empty
    with pytest.raises(unskew.ConfigError, match="must be a list"):
        answer(user, {"history": str(path)})


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"u0": ["a01"]}, "cannot take a dict"),
        ([("u0", "a01")], "cannot take a tuple"),
        ([Path("sold.csv")], "cannot take a .*Path"),
        (b"a01", "cannot take a bytes"),
        (pd.DataFrame({"user": ["u0"]}), "holds users"),
        (pd.DataFrame({"user": ["u0", None], "item": "a01"}), "row 2: expected the user"),
        (pd.DataFrame({"buyer": ["u0", "u1"], "item": "a01"}), "'buyer'.*holds users"),
        (pd.DataFrame({"user": ["u0"], "thing": "a01"}), "no column 'item'"),
    ],
)
def test_what_could_be_misread_is_refused(given, words):
    with pytest.raises(unskew.UnskewError, match=words):
        fitted("ease").recommend(exclude=given)


def test_columns_without_names_mean_what_they_did_in_training(tmp_path):
    def written(name, frame):
        frame.to_csv(tmp_path / name, index=False, header=False)
        return tmp_path / name

    model = unskew.fit(written("log.csv", visits()), user=1, item=2, method="ease")
    per_user = pd.DataFrame({"user": "u0", "item": ["b01", "b02"]})
    for given in per_user, written("own.csv", per_user):
        found = model.recommend(["u0", "u2"], k=5, items=given)
        assert found["user"].value_counts().to_dict() == {"u0": 2, "u2": 5}
    assert len(model.recommend(["u0", "u2"], items=written("one.csv", per_user[["item"]]))) == 4
    with pytest.raises(unskew.DataError, match="held the user in training"):
        model.recommend(exclude=written("titled.csv", per_user.assign(user=["t1", "t2"])))
