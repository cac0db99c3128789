import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import unskew
from support.generated import ROLES, ratings
from unskew.core import storage


@pytest.fixture(scope="module")
def models():
    return [unskew.fit(ratings(seed=seed), **ROLES, method="offsets") for seed in (0, 1)]


def score(model):
    return model.predict(ratings()[:1])["score"].item()


def test_a_model_replaces_a_model_and_leaves_no_old_weights(models, tmp_path):
    for model in models:
        model.save(tmp_path / "model")
    assert score(unskew.load(tmp_path / "model")) == score(models[1]) != score(models[0])
    assert len(list(tmp_path.rglob("*.safetensors"))) == 1


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_anything_else_is_left_alone(models, tmp_path, name):
    (tmp_path / name).write_text("{}")
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(unskew.DataError, match="left as it is"):
            models[0].save(target)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


@pytest.mark.parametrize("failing", [(storage, "save_file"), (Path, "write_text")])
def test_a_full_disk_keeps_the_old_model_and_starts_no_new_one(
    models, tmp_path, monkeypatch, failing
):
    models[0].save(tmp_path / "old")

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(*failing, full)
    for target in ("old", "new"):
        with pytest.raises(unskew.DataError, match="No space left"):
            models[1].save(tmp_path / target)
    assert score(unskew.load(tmp_path / "old")) == score(models[0])
    assert [path.name for path in tmp_path.iterdir()] == ["old"]


def test_writers_at_once_leave_one_whole_model(models, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda model: model.save(tmp_path / "model"), models * 10))
    assert score(unskew.load(tmp_path / "model")) in map(score, models)


@pytest.mark.parametrize("start", ["absent", "empty"])
@pytest.mark.parametrize("step", ["_is_empty", "holds_a_model", "check_writable", "_write_into"])
def test_a_rival_may_save_between_any_two_steps(models, tmp_path, monkeypatch, start, step):
    folder, original = tmp_path / "model", getattr(storage, step)
    if start == "empty":
        folder.mkdir()

    def then_a_rival(*arguments):
        result = original(*arguments)
        monkeypatch.undo()
        models[0].save(folder)
        return result

    monkeypatch.setattr(storage, step, then_a_rival)
    models[1].save(folder)
    assert score(unskew.load(folder)) == score(models[1])


def test_a_reader_gets_a_whole_model_while_it_is_replaced(models, tmp_path, monkeypatch):
    models[0].save(tmp_path)

    def after_a_writer(*arguments):
        monkeypatch.undo()
        models[1].save(tmp_path)
        return storage._weights_path(*arguments)

    monkeypatch.setattr(storage, "_weights_path", after_a_writer)
    assert score(unskew.load(tmp_path)) == score(models[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "Upgrade unskew"),
        ({"weights_sha256": "0"}, "missing or damaged"),
        ({"profile": None}, "is damaged"),
        ({"format": "other"}, "not an unskew model"),
    ],
)
def test_a_manifest_that_cannot_be_used_says_why(models, tmp_path, change, message):
    models[0].save(tmp_path)
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(unskew.DataError, match=message):
        unskew.load(tmp_path)


def test_truncated_weights_are_refused(models, tmp_path):
    models[0].save(tmp_path)
    (weights,) = tmp_path.glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(unskew.DataError, match="missing or damaged"):
        unskew.load(tmp_path)
