import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
import requests
import uvicorn
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

import unskew
from generated import EVENTS, TABLE, patients, ratings, stays
from unskew.ops import protocol
from unskew.ops.registry import Entry, Registry, State
from unskew.ops.server import application

LOG = ratings().set_axis(["who", "what", "stars"], axis=1)
PAIRS = pd.DataFrame({"who": ["u1", "new", "u2"], "what": ["007", "007", "7"]})
CSV, JSON = {"Content-Type": "text/csv"}, {"Content-Type": "application/json"}
FAMILIES = Path(__file__).parents[1] / "stored/v1/families"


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
            for body in bodies(rows, tensors=True):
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


def test_a_count_model_answers_json_as_it_predicts():
    model, cells = unskew.load(FAMILIES / "counts/auto"), pd.read_csv(FAMILIES / "counts/rows.csv")
    expected = {"predictions": model.predict(cells).to_dict("records")}
    named = cells.set_index(cells.columns[0]).to_dict("split")
    for request in [*bodies(cells, tensors=True), {"json": {"dataframe_split": named}}]:
        if "json" in request:
            answer = protocol.answer_json(model, json.dumps(request["json"]).encode())
            assert json.loads(protocol.as_json(protocol.as_records(answer))) == expected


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
    for model in models.values():
        try:
            answer = protocol.answer_json(model, json.dumps({form: value}).encode())
        except unskew.UnskewError:
            continue
        assert len(json.loads(protocol.as_json(protocol.as_records(answer)))["predictions"]) == len(
            answer
        )


def test_health_and_short_requests_are_answered_during_a_long_one_and_all_are_counted(port):
    begun, may_end = threading.Event(), threading.Event()

    def answer(rows):
        if "slow" in rows:
            begun.set()
            assert may_end.wait(30)
        return pd.DataFrame({"score": [0.5, float("nan")], "fallback": [False, True]})

    model = SimpleNamespace(task="t", method="m", _answer=answer, _signature=lambda: ([], []))
    server = uvicorn.Server(uvicorn.Config(application(lambda: model), port=port, log_config=None))
    session, address = requests.Session(), f"http://127.0.0.1:{port}"
    session.trust_env = False

    def post(table):
        return session.post(f"{address}/invocations", json={"inputs": table}, timeout=20)

    with ThreadPoolExecutor() as threads:
        try:
            serving = threads.submit(server.run)
            while not (server.started or serving.done()):
                time.sleep(0.01)
            slow = threads.submit(post, {"slow": 1})
            assert begun.wait(30)
            assert session.get(f"{address}/health", timeout=20).json()["method"] == "m"
            assert post({"quick": 1}).json()["predictions"][1]["score"] is None
            assert post([]).status_code == 400
            may_end.set()
            assert slow.result().ok
            counts = session.get(f"{address}/metrics").text.splitlines()
        finally:
            may_end.set()
            server.should_exit = True
    assert {
        'unskew_request_seconds_count{status="200"} 2.0',
        'unskew_request_seconds_count{status="400"} 1.0',
        "unskew_rows_total 4.0",
        "unskew_fallback_rows_total 2.0",
    } <= set(counts)


@pytest.mark.slow
def test_several_workers_follow_the_champion_and_pool_their_counts(workspace, models, port):
    promote(workspace.folder, models["log"])
    with running(workspace, f"unskew serve shop --port {port} --workers 2", port) as post:
        for name, rows, expected in questions(models)[::3]:
            promote(workspace.folder, models[name])
            for _ in range(10):
                reply = post(data=rows.to_csv(index=False), headers=CSV | {"Connection": "close"})
                assert reply.json() == {"predictions": expected.to_dict("records")}
        counts = requests.get(f"http://127.0.0.1:{port}/metrics", proxies={"http": ""}).text
    assert 'unskew_request_seconds_count{status="200"} 20.0' in counts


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
def test_each_tasks_model_scores_with_only_the_requirements_that_it_lists(tmp_path):
    by_requirements = {}
    for folder in sorted(FAMILIES.glob("*/*/manifest.json")):
        if folder.parent.name in ("auto", "bayes", "made-sn", "lstm-sn", "mice"):
            logged = promote(tmp_path, unskew.load(folder.parent))
            arguments = by_requirements.setdefault((logged / "requirements.txt").read_text(), [])
            arguments += [logged, folder.parents[1] / "rows.csv"]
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
