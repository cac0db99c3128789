"""Which device a fit gets, whose memory it is checked against, and at what precision it runs."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import local

import cloudpickle
import numpy as np
import pytest
import torch

import unskew
from support import cells
from support.fake_gpu import DEVICE, fake_gpu
from support.generated import EVENTS, ROLES, TABLE, patients, ratings, stays
from unskew.core.search import Job
from unskew.experiments.experiment import Experiment
from unskew.kinds.readers import read_given
from unskew.progress import silent
from unskew.retraining.challenge import Challenge
from unskew.training import hardware
from unskew.training.cpu import tuned_cpu
from unskew.training.hardware import CPU
from unskew.training.precision import full_precision
from unskew.training.workers import Workers

FULL = {"ieee", "none"}
SHORT = {"epochs": 1, "penalty": 1}
KINDS = {
    "log": (ratings(), ROLES, "offsets", {"epochs": 1, "penalty": 1}),
    "table": (patients(100), TABLE, "zero", SHORT),
    "series": (stays(60)[0], EVENTS | {"outcomes": stays(60)[1]}, "lstm", SHORT),
    "counts": (cells.cells(), {"counts": True}, "autoimpute", {"steps": 1, "penalty": 1}),
}


def experiment_of(kind, device, **keys):
    rows, roles, method, settings = KINDS[kind]
    data = read_given(rows, roles).data
    values = {"name": "shop", "source": {"simulated": {}}, "task": data.task, "methods": [method]}
    values |= {"split": {"validation": 0.2, "test": 0.2}, "settings": {method: settings}}
    return Experiment.parse(values | {"device": device} | keys, "Experiment"), data


def by_fit(kind, device):
    rows, roles, method, settings = KINDS[kind]
    unskew.fit(rows, **roles, method=method, settings=settings, device=device)


def by_experiment(kind, device):
    experiment, data = experiment_of(kind, device)
    task = experiment.task_definition
    training = task.split(data, experiment.split, 0).training
    experiment.fit(experiment.methods[0], 0, training, task.profile(training), silent, None)


def by_retraining(kind, device):
    challenge = Challenge(*experiment_of(kind, device), silent)
    challenge.fit_on_all_rows(challenge.decide(None, np.empty(0)))


@pytest.mark.parametrize(
    ("route", "kind"),
    [
        (route, kind)
        for route in (by_fit, by_experiment, by_retraining)
        for kind in KINDS
        if (route, kind) != (by_retraining, "counts")
    ],
)
def test_a_named_device_is_obeyed_and_auto_goes_by_size(route, kind, monkeypatch):
    def uses_gpu(device):
        with fake_gpu() as operators:
            route(kind, device)
        return bool(operators)

    assert uses_gpu("cuda")
    assert not uses_gpu("auto")
    monkeypatch.setattr(hardware, "_MIN_VALUES_FOR_GPU", 100)
    assert uses_gpu("auto")
    assert not uses_gpu("cpu")


def test_the_client_of_a_cluster_needs_no_gpu_for_its_diagnostics():
    assert experiment_of("log", "cuda")[0].local_device == "cuda"
    assert experiment_of("log", "cuda", cluster="tcp://127.0.0.1:8786")[0].local_device == "auto"


class WorkerWithGpu(Workers):
    """Gets its work by pickle, as Dask's workers do, on a machine unlike the client's."""

    def map_remote(self, work, *columns):
        return [cloudpickle.dumps(value) for value in map(work, *columns)]

    def map(self, work, pickles, *columns):
        with fake_gpu() as self.operators:
            return list(map(work, map(cloudpickle.loads, pickles), *columns))


@pytest.mark.parametrize("kind", KINDS)
def test_a_trial_runs_on_the_device_of_its_worker(kind, monkeypatch):
    monkeypatch.setattr(hardware, "_MIN_VALUES_FOR_GPU", 100)
    monkeypatch.setattr(hardware, "_has_working_gpu", lambda: False)
    experiment, data = experiment_of(kind, "auto")
    _, _, method, settings = KINDS[kind]
    task = experiment.task_definition
    candidate = task.method(method).candidate(settings | {"penalty": "auto"})
    worker = WorkerWithGpu(1)
    task.fit_all(candidate, data, replace(Job.final(0, "auto", trials=1), workers=worker))
    assert "_fused_adam_" in worker.operators


@pytest.fixture
def four_gpus(monkeypatch):
    """As in CUDA, each thread has a current GPU, which starts as the first."""
    current = local()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: getattr(current, "index", 0))
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: setattr(current, "index", index))
    monkeypatch.setattr(hardware, "_gpu_fault", lambda: None)
    monkeypatch.setattr(hardware, "_has_working_gpu", lambda: True)
    monkeypatch.setattr(hardware, "_worker_number", None)


@pytest.mark.parametrize("name", ["auto", "cuda"])
def test_the_device_names_the_current_gpu_so_that_threads_use_it(name, four_gpus):
    for index in 2, 3:
        torch.cuda.set_device(index)
        assert Job.on(name, 0).device_for(10**6) == torch.device("cuda", index)


def test_local_workers_take_the_gpus_in_turn(four_gpus):
    hardware.share_gpus(5)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(hardware.resolve_device, "cuda").result() == torch.device("cuda", 1)


@pytest.mark.parametrize(
    ("method", "host", "gpu", "short_of"),
    [
        ("boosting", 1e12, 0, None),
        ("boosting", 0, 1e12, "cpu"),
        ("zero", 1e12, 0, DEVICE.type),
        ("zero", 0, 1e12, "cpu"),
        ("zero", 15_000, 7000, None),  # neither has room for the whole 19,200 bytes
    ],
)
def test_each_memory_is_checked_for_its_own_part(method, host, gpu, short_of, monkeypatch):
    monkeypatch.setattr(hardware, "free_bytes", {CPU: host, DEVICE: gpu}.get)
    monkeypatch.setattr("unskew.tables.methods.listed._count_cells", lambda problem: 800)
    options = TABLE | {"method": method, "settings": {"penalty": 1}}
    with fake_gpu():
        if short_of:
            with pytest.raises(unskew.ConfigError, match=f"on the {short_of} device"):
                unskew.fit(patients(100), **options, device="cuda")
        else:
            assert unskew.fit(patients(100), **options, device="cuda").method == method


def test_the_lstm_that_trains_has_its_weights_in_one_block(monkeypatch):
    flattened, trained = set(), set()
    forward = torch.nn.LSTM.forward

    def recording_forward(lstm, steps):
        if lstm.training:
            trained.add(lstm)
        return forward(lstm, steps)

    monkeypatch.setattr(torch.nn.LSTM, "flatten_parameters", lambda lstm: flattened.add(lstm))
    monkeypatch.setattr(torch.nn.LSTM, "forward", recording_forward)
    by_fit("series", "cpu")
    assert trained
    assert trained <= flattened


def precisions():
    backends = torch.backends
    switches = backends.cuda.matmul, backends.cudnn.rnn, backends.mkldnn.matmul
    return [switch.fp32_precision for switch in switches]


@pytest.fixture(params=["default", "older switch", "newer switch"])
def callers_precisions(request, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    if request.param == "older switch":
        torch.set_float32_matmul_precision("medium")
    elif request.param == "newer switch":
        torch.backends.fp32_precision = "tf32"
    yield precisions()
    torch.backends.fp32_precision = "none"
    if request.param == "older switch":
        assert torch.get_float32_matmul_precision() == "medium"
        torch.set_float32_matmul_precision("highest")
        torch.backends.cuda.matmul.fp32_precision = "none"
        torch.backends.mkldnn.matmul.fp32_precision = "none"
    assert precisions() == ["none", "tf32", "none"]


def test_training_pins_the_precision_and_restores_it_even_after_an_error(callers_precisions):
    with tuned_cpu():
        assert set(precisions()) <= FULL
        assert not torch.backends.cuda.matmul.allow_tf32
    with pytest.raises(ZeroDivisionError), tuned_cpu():
        _ = 1 / 0
    assert precisions() == callers_precisions


def test_the_precision_stays_pinned_until_the_last_of_overlapping_jobs_ends(callers_precisions):
    first, second = full_precision(), full_precision()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert set(precisions()) <= FULL
    assert precisions() == callers_precisions


def test_a_network_scores_at_full_precision(callers_precisions):
    model = unskew.fit(patients(100), **TABLE, method="zero", settings=SHORT, device="cpu")
    seen = []
    with torch.nn.modules.module.register_module_forward_hook(lambda *_: seen.extend(precisions())):
        model.predict(patients(5))
    assert seen
    assert set(seen) <= FULL
