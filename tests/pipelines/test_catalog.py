"""What a Kedro user does with a project: redirect, version, reconfigure and inspect it."""

import json
import shutil
import sqlite3
from unittest.mock import patch

import fsspec
import pytest
import yaml
from fsspec.implementations.local import LocalFileSystem
from kedro.pipeline import Pipeline

import unskew
from support.generated import ROLES, ratings
from unskew.pipelines import evaluate, ingest, mask_split, sn_normalize, train_debias
from unskew.pipelines.experiments import loader_of
from unskew.pipelines.graph import PipelineRegistry

STARS = {
    "source": {"files": {"log": "stars.csv", **ROLES}},
    "task": "rating",
    "split": {"validation": 0.1, "test": 0.2},
    "seeds": 1,
    "methods": ["offsets"],
    "settings": {"offsets": {"penalty": 3, "epochs": 3}},
}
OURS = "unskew.pipelines.datasets"


@pytest.fixture
def shop(untracked):
    untracked.define("demo", STARS)
    (untracked.folder / "dvc.yaml").unlink()
    ratings().to_csv(untracked.folder / "stars.csv", index=False)
    return untracked


def local(workspace, name, content):
    (workspace.folder / f"conf/local/{name}.yml").write_text(yaml.safe_dump(content))


def patterns(workspace):
    catalog = yaml.safe_load((workspace.folder / "conf/base/catalog.yml").read_text())
    return {name: entry for name, entry in catalog.items() if "{" in name and "journal" not in name}


@pytest.fixture
def bucket(monkeypatch, port, tmp_path):
    """An S3 server on loopback: its files, and the credentials for it."""
    import s3fs
    from moto.server import ThreadedMotoServer

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE":
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    credentials = {"key": "test", "secret": "test", "endpoint_url": f"http://127.0.0.1:{port}"}
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    files = s3fs.S3FileSystem(**credentials, use_listings_cache=False)
    files.mkdir("shop")
    yield files, credentials
    server.stop()


def test_the_five_modules_join_into_one_graph_with_a_node_for_each_method():
    methods = ["naive", "ips"]
    graph = Pipeline(
        [
            *(module.create_pipeline() for module in (ingest, mask_split, sn_normalize)),
            *(module.create_pipeline(methods) for module in (train_debias, evaluate)),
        ]
    )
    assert graph.inputs() == {"params:experiment", "raw_log", "journal"}
    assert ["train_ips", "train_naive"] in [[n.name for n in g] for g in graph.grouped_nodes]


def test_without_a_demo_the_default_is_every_experiment_once(shop):
    shop.define("swept", STARS | {"sweep": {"key": "split.test", "values": [0.2, 0.3]}})
    shop.define("other", STARS)
    (shop.folder / "conf/base/experiments/demo.yml").unlink()
    graph = PipelineRegistry(loader_of(shop.folder).experiments)["__default__"]
    split = [node.namespace for node in graph.nodes if node.name.endswith(".split")]
    assert split == ["other", "swept-0_2", "swept-0_3"]


@pytest.mark.slow
def test_every_entry_can_be_on_s3(shop, bucket):
    files, credentials = bucket
    for at, part in enumerate([ratings()[:700], ratings()[700:]]):
        files.pipe(f"shop/raw/part-{at}.csv", part.to_csv(index=False).encode())
    raw = {"type": f"{OURS}.FolderDataset", "filepath": "raw/part-*.csv"}
    entries = {
        name: entry | {"filepath": f"s3://shop/{entry['filepath']}", "credentials": "store"}
        for name, entry in (patterns(shop) | {"demo.raw_log": raw}).items()
    }
    entries["{experiment}.splits"]["versioned"] = True
    shop.kedro("")
    expected = json.loads((shop.folder / "data/08_reporting/demo/metrics.json").read_text())
    shutil.rmtree(shop.folder / "data")
    (shop.folder / "stars.csv").unlink()
    local(shop, "catalog", entries)
    local(shop, "credentials", {"store": credentials})

    for _ in range(2):
        printed = shop.kedro("--params demo.refit=true").stdout
    assert "Report: s3://shop/data/08_reporting/demo/report.html" in printed
    assert json.loads(files.cat("shop/data/08_reporting/demo/metrics.json")) == expected
    assert [path.name for path in (shop.folder / "data").iterdir()] == [".locks"]
    assert len(files.ls("shop/data/05_model_input/demo")) == 2
    files.get("shop/data/06_models/demo/chosen.model", str(shop.folder / "copy"), recursive=True)
    assert unskew.load(shop.folder / "copy").method == "offsets"

    files.rm("shop/data/06_models/demo/offsets", recursive=True)
    assert "Verdict" in shop.kedro("--only-missing-outputs").stdout
    assert shop.kedro("--only-missing-outputs").stdout == ""
    files.rm("shop/raw", recursive=True)
    assert "demo.raw_log" in shop.kedro("", code=2).stderr


def test_versioned_entries_keep_each_run_and_load_any(shop):
    local(shop, "catalog", {k: entry | {"versioned": True} for k, entry in patterns(shop).items()})
    diverging = "--params demo.settings.offsets.learning_rate=1e30"
    assert "diverged" in shop.kedro(diverging, code=2).stderr
    shop.kedro("--params demo.split.test=0.3,demo.refit=true")
    printed = shop.kedro("").stdout
    first, second = sorted(shop.folder.glob("data/08_reporting/demo/metrics.json/*/metrics.json"))
    assert first.read_text() != second.read_text()
    assert f"report.html/{second.parent.name}/report.html" in printed

    pinned = ",".join(f"demo.{name}:{first.parent.name}" for name in ("splits", "offsets_models"))
    shop.kedro(f"--pipelines evaluate --load-versions {pinned}")
    assert max(first.parents[1].glob("*/metrics.json")).read_text() == first.read_text()


def test_a_raw_file_can_be_any_entry_that_loads_a_table_and_retraining_reads_it_too(shop, command):
    with sqlite3.connect(shop.folder / "shop.db") as database:
        ratings()[:500].to_sql("stars", database)
    entry = {"type": "pandas.SQLTableDataset", "table_name": "stars", "credentials": "database"}
    local(shop, "catalog", {"demo.raw_log": entry})
    local(shop, "credentials", {"database": {"con": f"sqlite:///{shop.folder}/shop.db"}})
    shop.kedro("--pipelines ingest")
    parts = json.loads((shop.folder / "data/03_primary/demo/parts.json").read_text())
    assert parts["rows"] == {"log": 500}
    (shop.folder / "stars.csv").unlink()
    with patch("unskew.ops.retraining.mirror", return_value=False):
        model = unskew.load(json.loads(command("retrain demo").stdout)["model"])
    assert set(model.recommend()["user"]) == set(ratings()["user"][:500])


@pytest.mark.parametrize("form", ["folder", "gztar", "zip"])
def test_another_conf_source_decides_the_experiments_and_their_nodes(shop, form):
    shop.define("other", STARS | {"methods": ["offsets", "again"]})
    variant = {"method": "offsets", "penalty": 9, "epochs": 2}
    local(shop, "parameters", {"other": {"settings": {"again": variant}}})
    source = (shop.folder / "conf").rename(shop.folder / "elsewhere")
    if form != "folder":
        source = shutil.make_archive(str(source), form, shop.folder, "elsewhere")
    assert "again" in shop.kedro(f"--conf-source {source} --pipelines other").stdout


def test_a_stages_tag_one_methods_node_and_the_thread_runner_work(shop):
    assert shop.kedro("--tags ingest,mask_split,sn_normalize").stdout == ""
    shop.kedro("--nodes demo.train_offsets")
    assert (shop.folder / "data/06_models/demo/offsets/seed-0").is_dir()
    assert "Verdict" in shop.kedro("--tags train_debias,evaluate --runner ThreadRunner").stdout


@pytest.mark.parametrize("name", ["r%20x [1]", "q?x", "r{x}", 'it\'s "né" $x'])
def test_a_workspace_may_have_any_name(shop, tmp_path_factory, name):
    home = tmp_path_factory.mktemp("home")
    shutil.copytree(shop.folder, home / "qax")  # which `q?x` would match as a glob
    shop.folder = shutil.copytree(shop.folder, home / name)
    shop.kedro("")
    assert (shop.folder / "data/08_reporting/demo/report.html").read_bytes()[:2] == "π".encode()
    assert {path.name for path in home.iterdir()} == {"qax", name}


def test_kedros_own_types_write_a_file_whole_or_not_at_all(shop, monkeypatch):
    shop.kedro("")
    before = (metrics := shop.folder / "data/08_reporting/demo/metrics.json").read_text()
    monkeypatch.setattr(evaluate, "intervals", lambda table: {"half": 1, "rest": object()})
    assert "not JSON serializable" in shop.kedro("--pipelines evaluate", code=2).stderr
    assert metrics.read_text() == before
    assert type(fsspec.filesystem("file")) is LocalFileSystem
