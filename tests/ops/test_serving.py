import asyncio
import json
import re
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.metadata import distribution
from types import SimpleNamespace
from unittest.mock import Mock

import pandas as pd
import psutil
import pytest
import requests
import uvicorn
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

import unskew
from support.generated import EVENTS, PENALTIES, TABLE, patients, ratings, stays
from support.paths import STORED
from unskew.ops import protocol
from unskew.ops.application import application
from unskew.ops.batching import RequestBatcher
from unskew.ops.champion import ServedModel, model_source
from unskew.ops.registry import Entry, Registry, State

LOG = ratings().set_axis(["who", "what", "stars"], axis=1)
PAIRS = pd.DataFrame({"who": ["u1", "new", "u2"], "what": ["007", "007", "7"]})
CSV, JSON = {"Content-Type": "text/csv"}, {"Content-Type": "application/json"}
FAMILIES = STORED / "families"


@pytest.fixture(scope="module")
def models():
    events, outcomes = stays()
    quick = {"method": "boosting", "settings": {"trees": 10, "penalty": 1}}
    return {
        "log": unskew.fit(LOG, user="who", item="what", label="stars", method="offsets"),
        "table": unskew.fit(patients(), **TABLE, **quick),
        "classes": unskew.fit(patients().dropna(subset="ward"), id="visit", label="ward", **quick),
        "series": unskew.fit(events, **EVENTS, outcomes=outcomes, **quick),
    }


def promote(folder, model):
    registry = Registry(folder, "shop")
    entry = Entry(number=registry.state().numbers_used + 1, request="")
    registry.add(entry, model)
    registry.write(State(champions=[*registry.state().champions, entry], numbers_used=entry.number))
    return registry.path(entry)


def questions(models):
    table = patients(seed=1)[:6].drop(columns="died")
    table.loc[0, ["age", "ward"]] = None
    events, log = stays(5)[0], models["log"]
    users, visits = PAIRS[["who"]], patients(4, seed=2).drop(columns="ward")
    return [
        ("log", PAIRS, log.predict(PAIRS)),
        ("log", users, log.recommend(users["who"])),
        ("log", users.assign(k=2), log.recommend(users["who"], k=2)),
        ("table", table, models["table"].predict(table)),
        ("series", events, models["series"].predict(events)),
        ("classes", visits, models["classes"].predict(visits)),
    ]


def bodies(rows, tensors=False):
    """MLflow's own server reads `inputs` and `instances` as tensors, which have no gaps."""
    split = json.loads(rows.to_json(orient="split", index=False, double_precision=15))
    records = [dict(zip(split["columns"], row, strict=True)) for row in split["data"]]
    yield {"json": {"dataframe_split": split}}
    yield {"json": {"dataframe_records": records}}
    if tensors:
        yield {"json": {"instances": records}}
        yield {"json": {"inputs": {name: [record[name] for record in records] for name in rows}}}
    yield {"data": rows.to_csv(index=False), "headers": CSV}


@contextmanager
def serving(current):
    """A server in a thread of this process. Gives a session, with `ask` to post a request."""
    server = uvicorn.Server(uvicorn.Config(application(current), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        threads.submit(server.run, [listener])
        try:
            yield client_of(listener.getsockname()[1])
        finally:
            server.should_exit = True


def client_of(port):
    session, address = requests.Session(), f"http://127.0.0.1:{port}"
    session.trust_env = False
    return SimpleNamespace(
        post=lambda **request: session.post(f"{address}/invocations", timeout=60, **request),
        get=lambda path, **request: session.get(f"{address}/{path}", timeout=60, **request),
    )


def answered(model, request):
    body = json.dumps(request).encode()
    records = protocol.as_records(protocol.answer_json(model, body))
    return json.loads(protocol.as_json(protocol.Answer(records)))


def test_each_new_champion_answers_as_the_commands_would_and_a_refusal_is_explained(
    tmp_path, models
):
    promote(tmp_path, models["log"])
    with serving(model_source("shop", tmp_path)) as client:
        post = client.post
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
            ({"data": "{", "headers": JSON}, 400, "not JSON"),
            ({"json": {"inputs": [{"who": "a\ud83d"}]}}, 400, "not JSON"),
            ({"json": {"inputs": [{"a\udc00": "u1"}]}}, 400, "not JSON"),
            ({"data": b'{"inputs": [{"who": "\xed\xa0\xbd"}]}', "headers": JSON}, 400, "not JSON"),
            ({"json": {"inputs": [{"who": "u1"}], "histroy": []}}, 400, "histroy"),
            ({"json": {"inputs": [{"who": "u1"}], "params": {"top": 3}}}, 400, "top"),
            ({"json": {"inputs": [{"who": "u1"}], "instances": []}}, 400, "one table"),
            ({"json": {"inputs": [["u1"]]}}, 400, "Name the columns"),
            ({"json": {"inputs": {"who": ["u1", "u2"], "what": ["7"]}}}, 400, "whole rows"),
            ({"data": "", "headers": CSV}, 400, "is empty"),
            ({"data": "who,what\nu1,2,3\nu1,2\n", "headers": CSV}, 400, "cells"),
            ({"data": "who"}, 415, "Content-Type"),
        ]:
            reply = post(**request)
            assert (reply.status_code, cause in reply.json()["message"]) == (status, True), (
                reply.text
            )
        named_na = post(data="who,what\nNA,007\n", headers=CSV).json()["predictions"]
        assert (named_na[0]["who"], named_na[0]["what"]) == ("NA", "007")
        for version, (name, rows, expected) in enumerate(questions(models), 2):
            promote(tmp_path, models[name])
            answer = {"predictions": expected.to_dict("records"), "version": version}
            for body in bodies(rows, tensors=True):
                assert post(**body).json() == answer


def test_the_version_is_of_the_model_that_answered(tmp_path, models, monkeypatch):
    from mlflow.deployments import PredictionsResponse

    def versions():
        """By the quick way, the usual way, /health and /metrics."""
        quick = client.post(json={"inputs": [{"who": "u1"}]})
        usual = client.post(json={"inputs": PAIRS.to_dict("records")})
        assert len(PredictionsResponse.from_json(usual.text).get_predictions()) == len(PAIRS)
        gauge = re.search(r"^unskew_model_version (.*)", client.get("metrics").text, re.M)[1]
        replies = quick, usual, client.get("health")
        return {float(gauge), *(reply.json()["version"] for reply in replies)}

    begun, may_end, usual_open = threading.Event(), threading.Event(), Registry.open

    def slow_open(registry, entry):
        begun.set()
        assert may_end.wait(30)
        return usual_open(registry, entry)

    first = promote(tmp_path, models["log"])
    with serving(model_source("shop", tmp_path)) as client, ThreadPoolExecutor() as threads:
        assert versions() == {1}
        monkeypatch.setattr(Registry, "open", slow_open)
        second = promote(tmp_path, models["log"])
        try:
            loading = threads.submit(client.get, "health")
            assert begun.wait(30)
            assert versions() == {1}
        finally:
            may_end.set()
        assert loading.result().json()["version"] == 2
        assert versions() == {2}

        shutil.rmtree(first)
        next(promote(tmp_path, models["log"]).glob("data/model/*.safetensors")).write_bytes(b"")
        assert versions() == {2}
        assert model_source("shop", tmp_path)().version == 2
        shutil.rmtree(second)
        shutil.rmtree(promote(tmp_path, models["log"]))
        assert versions() == {2}
        counts = client.get("metrics").text
    assert 'unskew_answers_total{version="1"} 4.0' in counts
    assert 'unskew_answers_total{version="2"} 6.0' in counts


def test_neither_a_refusal_nor_an_answer_grows_without_limit(models, monkeypatch):
    long = "x" * 100_000
    with serving(lambda: ServedModel(models["log"])) as client:
        for request in [
            {"history": [[1]] * 100_000},
            {"inputs": [{"who": long}], "k": 1000},
            {"inputs": [{"who": "u1"}], "k": long},
            {"inputs": [{"who": "u1"}], long: 1},
            {"inputs": [{long: "u1"}]},
        ]:
            reply = client.post(json=request)
            assert (reply.status_code, len(reply.text) < 1200) == (400, True)
        monkeypatch.setattr(protocol, "_MOST_CHARACTERS", 10_000)
        request = {"inputs": [{"who": long[:990]}]}
        assert client.post(json=request | {"k": 5}).ok
        assert "characters of text" in client.post(json=request | {"k": 20}).text


def test_a_request_may_carry_a_history_filters_and_wishes_but_no_unknown_key():
    films = pd.DataFrame({"what": LOG["what"].unique()})
    films = films.assign(genre=["horror|cult", "comedy"] * 25, title="Film " + films["what"])
    model = unskew.fit(LOG, user="who", item="what", item_features=films, method="ease")
    one, some = {"inputs": [{"who": "u1"}]}, ["001", "007", "020", "033"]
    with serving(lambda: ServedModel(model)) as client:
        for request, wishes in [
            ({}, {"history": some, "k": 3, "explain": True}),
            (one, {"items": some, "keep_seen": True}),
            (one, {"exclude": some, "where": {"genre": "cult"}, "show": ["title"]}),
        ]:
            expected = model.recommend(["u1"] if request else None, **wishes).to_dict("records")
            assert expected
            for body in request | wishes, request | {"params": wishes}:
                assert client.post(json=body).json() == {"predictions": expected}
        similar = client.post(json={"similar": ["007"], "k": 2}).json()["predictions"]
        assert similar == model.similar(["007"], 2).to_dict("records")
        for body, cause in [
            (one | {"explian": True}, "Did you mean 'explain'"),
            (one | {"where": {"gnre": "cult"}}, "Did you mean 'genre'"),
            (one | {"k": 0}, "at least one"),
            ({"inputs": {"who": list(range(30_000))}, "k": 50}, "in parts"),
            (one | {"k": True}, "integer"),
            ({"inputs": [{"who": "u1", "history": some}]}, "beside the table"),
            ({"inputs": [{"who": "u1", "history": "007"}]}, "history"),
            ({"inputs": [{"woh": "u1"}]}, "woh"),
            ({"inputs": [{"who": " "}]}, "blank"),
        ]:
            reply = client.post(json=body)
            assert (reply.status_code, cause in reply.text) == (400, True), reply.text


def test_a_request_may_carry_its_context():
    log = LOG.assign(device=["phone", "desk"] * (len(LOG) // 2) + ["desk"] * (len(LOG) % 2))
    log["click"] = ((log["stars"] > 3) ^ (log["device"] == "phone")).astype(int)
    roles = {"item": "what", "label": "click", "context": "device"}
    model = unskew.fit(log, **roles, method="naive", settings=PENALTIES | {"epochs": 3})
    asked = pd.DataFrame({"device": ["phone"]})
    with serving(lambda: ServedModel(model)) as client:
        for rows, expected in [
            (asked, model.recommend(asked)),
            (asked.assign(what="007"), model.predict(asked.assign(what="007"))),
        ]:
            for body in bodies(rows):
                assert client.post(**body).json() == {"predictions": expected.to_dict("records")}
        assert client.post(json={"inputs": [{"devise": "phone"}]}).status_code == 400


@pytest.mark.parametrize("form", ["dataframe_records", "instances", "inputs", "dataframe_split"])
@pytest.mark.parametrize("cells", [{"who": " u1"}, {"user": 7}, {"k": 2, "who": "u2"}])
def test_one_users_list_takes_the_quick_way_to_the_usual_answer(models, form, cells):
    split = {"columns": list(cells), "data": [list(cells.values())]}
    request = {form: {"inputs": cells, "dataframe_split": split}.get(form, [cells])}
    column, user, k = protocol.parse_single_user(json.dumps(request).encode())

    async def ask():
        return await RequestBatcher(lambda: ServedModel(models["log"])).list_for(column, user, k)

    assert {"predictions": asyncio.run(ask()).records} == answered(models["log"], request)


def test_requests_that_come_together_share_a_call_and_each_gets_its_own_list(models):
    model, asked = models["log"], [("u1", 2), ("new", 2), ("u2", 3), ("u1", 2), ("u3", 2)]
    spy = Mock(wraps=model)

    async def ask():
        batches = RequestBatcher(lambda: ServedModel(spy, 4))
        return await asyncio.gather(*(batches.list_for("who", *each) for each in asked))

    expected = [(model.recommend([user], k).to_dict("records"), 4) for user, k in asked]
    assert asyncio.run(ask()) == expected
    assert spy._recommend_columns.call_count == 2
    spy._recommend_columns.side_effect = MemoryError
    assert asyncio.run(ask()) == [None] * len(asked)


@pytest.mark.parametrize("at", range(6))
def test_mlflows_own_request_handling_gives_the_same_answers(tmp_path, models, at):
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


def test_a_count_model_answers_json_as_it_predicts():
    model, cells = unskew.load(FAMILIES / "counts/auto"), pd.read_csv(FAMILIES / "counts/rows.csv")
    expected = {"predictions": model.predict(cells).to_dict("records")}
    named = cells.set_index(cells.columns[0]).to_dict("split")
    for request in [*bodies(cells, tensors=True), {"json": {"dataframe_split": named}}]:
        if "json" in request:
            assert answered(model, request["json"]) == expected


def test_a_tables_rows_may_go_by_position_or_leave_their_gaps_out(models):
    _, rows, expected = questions(models)[3]
    records = json.loads(rows.to_json(orient="records"))
    by_position = [list(record.values()) for record in records]
    without_gaps = [{k: v for k, v in record.items() if v is not None} for record in records]
    for request in {"instances": by_position}, {"inputs": without_gaps}:
        assert protocol.answer_json(models["table"], json.dumps(request).encode()).equals(expected)


@pytest.mark.parametrize(("records", "keys"), [(8000, 8000), (20_000, 900), (1, 200_000)])
@pytest.mark.parametrize("family", ["rating/bayes", "counts/auto"])
def test_a_small_request_cannot_stand_for_a_vast_table(family, records, keys, monkeypatch):
    model, each = unskew.load(FAMILIES / family), max(1, keys // records)
    rows = [{f"key{(n + at) % keys}": 1 for at in range(each)} for n in range(records)]
    monkeypatch.setattr(protocol, "pd", None)  # refused before any frame is built
    with pytest.raises(unskew.DataError, match=f"{keys:,} (keys|columns)"):
        protocol.answer_json(model, json.dumps({"dataframe_records": rows}).encode())


KEYS = st.sampled_from(["who", "what", "k", "columns", "data", "index", "params", "age"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize("form", ["dataframe_records", "dataframe_split", "inputs", "params"])
@given(value=VALUES)
def test_any_json_is_answered_or_refused(models, form, value):
    protocol.parse_single_user(json.dumps({form: value}).encode())
    for model in models.values():
        with suppress(unskew.UnskewError):
            assert isinstance(answered(model, {form: value})["predictions"], list)


def test_health_and_short_requests_are_answered_during_a_long_one_and_all_are_counted():
    begun, may_end = threading.Event(), threading.Event()

    def answer(rows):
        if "slow" in rows:
            begun.set()
            assert may_end.wait(30)
        return pd.DataFrame({"score": [0.5, float("nan")], "fallback": [False, True]})

    model = Mock(task="t", method="m", _answer=answer, _signature=lambda: ([], []))
    model._recommend_columns.return_value = None
    with serving(lambda: ServedModel(model)) as client, ThreadPoolExecutor() as threads:
        try:
            slow = threads.submit(client.post, json={"inputs": {"slow": 1}})
            assert begun.wait(30)
            assert client.get("health").json()["method"] == "m"
            quick = client.post(json={"inputs": {"quick": 1}})
            assert quick.json()["predictions"][1]["score"] is None
            assert client.post(json={"inputs": []}).status_code == 400
        finally:
            may_end.set()
        assert slow.result().ok
        counts = client.get("metrics").text.splitlines()
    assert {
        'unskew_request_seconds_count{status="200"} 2.0',
        'unskew_request_seconds_count{status="400"} 1.0',
        "unskew_rows_total 4.0",
        "unskew_fallback_rows_total 2.0",
    } <= set(counts)


@pytest.mark.slow
def test_several_workers_follow_the_champion_and_pool_their_counts(workspace, models, port):
    promote(workspace.folder, models["log"])
    server, client = (
        workspace.start(f"unskew serve shop --port {port} --workers 2"),
        client_of(port),
    )
    try:
        assert "answers at" in server.stdout.readline()
        for name, rows, expected in questions(models)[::3]:
            promote(workspace.folder, models[name])
            for _ in range(10):
                headers = CSV | {"Connection": "close"}
                reply = client.post(data=rows.to_csv(index=False), headers=headers)
                assert reply.json()["predictions"] == expected.to_dict("records")
        counts = client.get("metrics").text
    finally:
        server.terminate()
        server.communicate(timeout=60)
    socket.create_server(("127.0.0.1", port)).close()  # no worker is left
    assert 'unskew_request_seconds_count{status="200"} 20.0' in counts
    assert 'unskew_answers_total{version="3"} 10.0' in counts
    assert "unskew_model_version 3.0" in counts


@pytest.mark.slow
@pytest.mark.parametrize(("workers", "ending"), [(1, "terminate"), (2, "terminate"), (2, "kill")])
def test_a_server_takes_named_hosts_and_ends_though_a_client_stalls(
    workspace, models, port, workers, ending
):
    promote(workspace.folder, models["log"])
    hosts = "--allow-host Shop.test:443 --allow-host *.inner.test"
    server = workspace.start(f"unskew serve shop --port {port} --workers {workers} {hosts}")
    client, processes = client_of(port), [psutil.Process(server.pid)]
    try:
        assert "answers at" in server.stdout.readline()
        for host in "shop.test", "a.inner.test:8080", "localhost":
            assert client.get("health", headers={"Host": host}).ok
        assert client.get("health", headers={"Host": "other.test"}).status_code == 400
        processes += processes[0].children()
        with socket.create_connection(("127.0.0.1", port), timeout=60) as stalled:
            stalled.sendall(
                b"POST /invocations HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
                b"Content-Type: text/csv\r\nContent-Length: 99\r\n\r\n"
            )
            assert b"100 Continue" in stalled.recv(1000)
            getattr(server, ending)()
            # The pipes close only when every worker has ended.
            assert "Traceback" not in server.communicate(timeout=90)[1]
        socket.create_server(("127.0.0.1", port)).close()
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.mark.parametrize("name", ["https://shop.test", "shop.*", "a.test,b.test"])
def test_a_host_that_could_never_match_is_refused(command, name):
    assert "Give one name" in command(f"serve model --allow-host {name}", 2).stderr


def environment_of(requirements, folder):
    """A site-packages that links to these distributions and to what they require, and no more."""
    waiting, seen = [Requirement(line) for line in requirements], set()
    folder.mkdir()
    while waiting:
        wanted = waiting.pop()
        if (key := (wanted.name, *sorted(wanted.extras))) in seen:
            continue
        seen.add(key)
        found = distribution(wanted.name)
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(found.locate_file(top))
        for needed in map(Requirement, found.requires or ()):
            extras = ({"extra": extra} for extra in wanted.extras or [""])
            if not needed.marker or any(map(needed.marker.evaluate, extras)):
                waiting.append(needed)
    return folder


SCORE_EACH = """
import sys, mlflow, pandas as pd
for model, rows in zip(sys.argv[1::2], sys.argv[2::2]):
    loaded, rows = mlflow.pyfunc.load_model(model), pd.read_csv(rows, dtype=object)
    schema = loaded.metadata.get_input_schema()
    text = [column.name for column in schema or () if column.type.name == "string"]
    for name in rows.columns[0 if schema else 1 :].difference(text):
        rows[name] = pd.to_numeric(rows[name], errors="coerce").astype(float)
    print(len(loaded.predict(rows)), sys.modules["unskew"].__file__)
"""


@pytest.mark.slow
def test_each_tasks_model_scores_with_only_the_requirements_that_it_lists(tmp_path, models):
    kept = [path.parent for path in sorted(FAMILIES.glob("*/*/manifest.json"))]
    cases = [
        (unskew.load(folder), folder.parent / "rows.csv")
        for folder in kept
        if folder.name in ("auto", "bayes", "made-sn", "lstm-sn", "mice")
    ]
    PAIRS[["who"]].to_csv(users := tmp_path / "users.csv", index=False)
    patients(3).to_csv(visits := tmp_path / "visits.csv", index=False)
    lists = unskew.fit(LOG, user="who", item="what", method="als")
    cases += [(lists, users), (models["log"], users), (models["classes"], visits)]
    by_requirements = {}
    for model, rows in cases:
        logged = promote(tmp_path, model)
        arguments = by_requirements.setdefault((logged / "requirements.txt").read_text(), [])
        arguments += [logged, rows]
    for number, (requirements, arguments) in enumerate(by_requirements.items()):
        packages = environment_of(requirements.split(), tmp_path / f"packages-{number}")
        done = subprocess.run(
            [sys.executable, "-S", "-c", SCORE_EACH, *arguments],
            env={"PYTHONPATH": str(packages), "MLFLOW_DISABLE_TELEMETRY": "true"},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert done.stdout.count(str(tmp_path)) == len(arguments) / 2
