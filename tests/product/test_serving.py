import json
import time
from contextlib import contextmanager

import pandas as pd
import psutil
import pytest
import requests

import unskew
from generated import EVENTS, TABLE, patients, ratings, stays
from unskew.ops.registry import Entry, Registry, State

LOG = ratings().set_axis(["who", "what", "stars"], axis=1)
PAIRS = pd.DataFrame({"who": ["u1", "new", "u2"], "what": ["007", "007", "7"]})
CSV = {"Content-Type": "text/csv"}


@pytest.fixture(scope="module")
def models():
    events, outcomes = stays()
    quick = {"method": "boosting", "settings": {"trees": 10, "penalty": 1}}
    return {
        "log": unskew.fit(LOG, user="who", item="what", label="stars", method="offsets"),
        "table": unskew.fit(patients(), **TABLE, **quick),
        "series": unskew.fit(events, **EVENTS, outcomes=outcomes, **quick),
    }


def promote(folder, model):
    registry = Registry(folder, "shop")
    entry = Entry(number=registry.state().numbers_used + 1, division="", request="")
    registry.add(model, entry)
    registry.write(State(champions=[entry], numbers_used=entry.number))
    return registry.path(entry)


def questions(models):
    table = patients(seed=1)[:6].drop(columns="died")
    table.loc[0, ["age", "ward"]] = None
    events, log = stays(5)[0], models["log"]
    users = PAIRS[["who"]]
    return [
        ("log", PAIRS, log.predict(PAIRS)),
        ("log", users, log.recommend(users["who"])),
        ("log", users.assign(k=2), log.recommend(users["who"], k=2)),
        ("table", table, models["table"].predict(table)),
        ("series", events, models["series"].predict(events)),
    ]


def bodies(rows):
    split = json.loads(rows.to_json(orient="split", index=False, double_precision=15))
    records = [dict(zip(split["columns"], row, strict=True)) for row in split["data"]]
    yield {"json": {"dataframe_split": split}}
    yield {"json": {"dataframe_records": records}}
    yield {"data": rows.to_csv(index=False), "headers": CSV}


@contextmanager
def running(workspace, line, port):
    server, session = workspace.start(line), requests.Session()
    session.trust_env, address = False, f"http://127.0.0.1:{port}"
    try:
        while True:
            assert server.poll() is None, server.stderr.read()
            try:
                session.get(f"{address}/ping")
                break
            except requests.ConnectionError:
                time.sleep(0.2)
        yield lambda **request: session.post(f"{address}/invocations", **request)
    finally:
        for child in psutil.Process(server.pid).children(recursive=True):
            child.kill()
        server.kill()
        server.communicate()


def test_unskew_serves_each_new_champion_as_the_commands_would_and_explains_a_refusal(
    workspace, models, port
):
    promote(workspace.folder, models["log"])
    with running(workspace, f"unskew serve shop --port {port}", port) as post:
        for request, status, cause in [
            (
                {"json": {"dataframe_records": [{"who": "u1", "waht": "1"}]}},
                400,
                "no column 'what'",
            ),
            ({"json": {"dataframe_records": [{"who": "u1", "k": 0}]}}, 400, "at least one item"),
            ({"json": {"dataframe_records": [{"who": ["u1"]}]}}, 400, "a list or an object"),
            ({"json": {"dataframe_split": {"columns": ["who"], "data": [[]]}}}, 400, "whole rows"),
            ({"json": [1]}, 400, "dataframe_records"),
            ({"data": "{", "headers": {"Content-Type": "application/json"}}, 400, "not JSON"),
            ({"data": "", "headers": CSV}, 400, "is empty"),
            ({"data": "who,what\nu1,2,3\nu1,2\n", "headers": CSV}, 400, "columns"),
            ({"data": "who"}, 415, "Content-Type"),
        ]:
            reply = post(**request)
            assert (reply.status_code, cause in reply.json()["message"]) == (status, True), (
                reply.text
            )
        named_na = post(data="who,what\nNA,007\n", headers=CSV).json()["predictions"]
        assert (named_na[0]["who"], named_na[0]["what"]) == ("NA", "007")
        for name, rows, expected in questions(models):
            promote(workspace.folder, models[name])
            for body in bodies(rows):
                assert post(**body).json() == {"predictions": expected.to_dict("records")}


def test_mlflows_own_server_gives_the_same_answers(workspace, models, port):
    folder = promote(workspace.folder, models["log"])
    line = f"mlflow models serve -m {folder} --env-manager local -h 127.0.0.1 -p {port}"
    with running(workspace, line, port) as post:
        for _, rows, expected in questions(models)[:3]:
            for body in bodies(rows):
                assert post(**body).json() == {"predictions": expected.to_dict("records")}
        assert post(json={"dataframe_records": [{"what": "1"}]}).status_code == 400


@pytest.mark.parametrize("at", [3, 4], ids=["table", "series"])
def test_mlflows_request_handling_keeps_a_tables_cells(tmp_path, models, at):
    from mlflow.pyfunc import load_model, scoring_server

    name, rows, expected = questions(models)[at]
    loaded = load_model(str(promote(tmp_path, models[name])))
    for body in bodies(rows):
        text, kind = (
            (body["data"], "text/csv")
            if "data" in body
            else (json.dumps(body["json"]), "application/json")
        )
        reply = scoring_server.invocations(text, kind, loaded, loaded.metadata.get_input_schema())
        assert json.loads(reply.response) == {"predictions": expected.to_dict("records")}
