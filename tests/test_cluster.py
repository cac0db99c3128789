"""One fit, or one search, on a real Dask scheduler and workers on loopback."""

import socket
import time

import pytest
import requests
import torch
from distributed import Client, LocalCluster, Security

import unskew
from support.routes import ALS, BAYES, FITS, PAIRS, RATED, assert_alike
from unskew import cluster
from unskew.core.model import record_of
from unskew.logs.readers import sharded
from unskew.training import hardware

pytestmark = pytest.mark.usefixtures("small_shards")

LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    "n_workers": 2,
    "threads_per_worker": 1,
    "silence_logs": 60,
}


@pytest.fixture(scope="module")
def address():
    """Its workers are threads, which start at once, but all that they send goes through TCP."""
    with LocalCluster(**LOOPBACK, processes=False, protocol="tcp") as local:
        yield local.scheduler_address


@pytest.mark.parametrize("name", ["als", pytest.param("random", marks=pytest.mark.slow)])
def test_it_is_the_model_of_one_machine(name, repeating_log, log_parts, address):
    assert_alike(
        unskew.fit(log_parts, **FITS[name], cluster=address),
        unskew.fit(repeating_log, **FITS[name]),
        repeating_log,
    )


def test_a_shared_fit_says_that_it_left_a_named_gpu_idle(log_parts, address, monkeypatch):
    monkeypatch.setattr("unskew.core.search.resolve_device", torch.device)
    model = unskew.fit(log_parts, **FITS["als"], cluster=address, device="cuda")
    assert "on their CPUs" in record_of(model).notes[-1]


def test_workers_share_the_trials(repeating_log, address):
    options = RATED | {"method": "offsets", "settings": {"epochs": 5}, "trials": 3}
    shared, alone = (
        record_of(unskew.fit(repeating_log, **options, cluster=at)) for at in (address, None)
    )
    assert shared.trials == [pytest.approx(trial) for trial in alone.trials]
    assert len(shared.trials) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (RATED, "--method bayes or als"),
        (RATED | BAYES | {"goal": "picked"}, "cannot use --goal"),
        (PAIRS | ALS | {"settings": {"memory": 2}}, "the setting memory"),
        (RATED | BAYES | {"label": "stars"}, "stars"),
    ],
)
def test_what_cannot_be_done_is_named(options, message, log_parts, address):
    with pytest.raises(unskew.UnskewError) as raised:
        unskew.fit(log_parts, **options, cluster=address)
    assert message in raised.value.message


def test_a_local_cluster_takes_only_its_own_client_and_serves_no_pages():
    with cluster.connect(None, 1) as client, requests.Session() as session:
        assert client.submit(abs, -1).result() == 1
        assert client.submit(lambda: hardware._worker_number).result() == 0  # and so its GPU
        scheduler = client.scheduler_info()
        (worker,) = scheduler["workers"].values()
        for address in scheduler["address"], worker["nanny"], *scheduler["workers"]:
            assert address.startswith("tls://127.0.0.1:")
        with pytest.raises((OSError, RuntimeError)):
            Client(scheduler["address"], security=Security.temporary(), timeout=1)
        session.trust_env = False
        for node in scheduler, worker:
            for page in "health", "metrics", "json/identity.json", "info/main/logs.html":
                url = f"http://127.0.0.1:{node['services']['dashboard']}/{page}"
                assert session.get(url, timeout=30).status_code == 404


def test_a_scheduler_that_does_not_answer_is_named(log_parts, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(unskew.ConfigError, match="No Dask scheduler"):
            unskew.fit(
                log_parts, **RATED, **BAYES, cluster=f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
            )


@pytest.mark.parametrize(("workers", "message"), [(0, "has no workers"), (1, "no memory left")])
def test_a_cluster_that_cannot_work_is_not_waited_for(workers, message, log_parts, monkeypatch):
    monkeypatch.setattr(cluster, "_WORKER_WAIT_SECONDS", 0.1)
    cramped = LOOPBACK | {"n_workers": workers, "processes": False, "memory_limit": "1MB"}
    with LocalCluster(**cramped, protocol="tcp") as local:
        while any(own.status.name != "paused" for own in local.scheduler.workers.values()):
            time.sleep(0.05)
        with pytest.raises(unskew.TrainingError, match=message):
            unskew.fit(log_parts, **RATED, **BAYES, cluster=local.scheduler_address)


@pytest.mark.slow
def test_a_killed_worker_costs_no_sweep_and_the_client_reads_no_rows(
    repeating_log, log_parts, monkeypatch
):
    done = []
    with (
        LocalCluster(**LOOPBACK, memory_limit="1GB") as local,
        Client(local, set_as_default=False) as client,
    ):

        def kill_one(label, sweep, total):
            done.extend([sweep] * label.endswith("sweep"))
            if label.endswith("sweep") and sweep == 6:
                assert all(client.has_what().values()), "each worker holds shards"
                local.workers[0].process.process._process.kill()

        with monkeypatch.context() as patch:
            patch.delattr(sharded, "read_part")
            shared = unskew.fit(log_parts, **FITS["grades"], cluster=client, progress=kill_one)
    assert done == list(range(1, 11))
    assert_alike(shared, unskew.fit(repeating_log, **FITS["grades"]), repeating_log)
