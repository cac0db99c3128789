"""Machines unlike the developer's: capped, read-only, forking, or with a GPU that is too old."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from numba.core.caching import CacheImpl

from unskew import ConfigError
from unskew.jit import kernel
from unskew.training import hardware, memory
from unskew.training.cpu import tuned_cpu

CPU = torch.device("cpu")
linux = pytest.mark.skipif(not psutil.LINUX, reason="it is about Linux")


@linux
@pytest.mark.parametrize(("resource", "taken"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_free_memory_is_what_a_ulimit_leaves(resource, taken):
    process = psutil.Process()
    resource = getattr(psutil, resource)
    limits = process.rlimit(resource)
    process.rlimit(resource, (getattr(process.memory_info(), taken) + 400_000_000, limits[1]))
    try:
        with pytest.raises(ConfigError, match=r"0\.4 GB are free"):
            hardware.require_memory(5e8, CPU, "The fit", "")
    finally:
        process.rlimit(resource, limits)


@pytest.mark.parametrize(
    ("line", "folder", "limit", "use"),
    [
        ("0::/", "", "memory.max", "anon"),
        ("0::/slurm/job/step", "slurm/job", "memory.max", "anon"),
        ("4:memory:/docker/hidden", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_free_memory_is_what_a_control_group_leaves(
    line, folder, limit, use, tmp_path, monkeypatch
):
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_PROCESS_CGROUPS", tmp_path / "cgroup")
    (tmp_path / "cgroup").write_text(f"3:cpu:/\n{line}\n")
    for group, most in (tmp_path / folder, "5000"), (tmp_path / folder / "step", "max"):
        group.mkdir(parents=True, exist_ok=True)
        (group / limit).write_text(f"{most}\n")
        (group / "memory.stat").write_text(f"file 3000\n{use} 1500\n")
    assert hardware.free_bytes(CPU) == 3500


@pytest.mark.parametrize("allocate", [np.empty, torch.empty])
def test_training_that_runs_out_of_memory_says_so(allocate):
    with pytest.raises(ConfigError, match="ran out of memory"), tuned_cpu():
        allocate(2**55)
    with pytest.raises(RuntimeError, match="size"), tuned_cpu():
        torch.ones(2) @ torch.ones(3)


def test_a_gpu_that_pytorch_cannot_run_on_is_passed_over_with_one_warning(monkeypatch, caplog):
    def fail(*arguments, **keywords):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging, ...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    hardware._has_working_gpu.cache_clear()
    assert hardware.resolve_device("auto") == hardware.resolve_device("auto") == CPU
    hardware._has_working_gpu.cache_clear()
    (warning,) = caplog.messages
    assert "no kernel image" in warning
    with pytest.raises(ConfigError, match="no kernel image"):
        hardware.resolve_device("cuda")


def test_a_kernel_compiles_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert kernel()(lambda number: number + 1)(1) == 2


THREADS_THEN_A_FORK = """
import multiprocessing, threading, numpy as np, torch
from unskew.kernels import Pattern, sampled_sum
from unskew.training.cpu import tuned_cpu

places = np.arange(300_000)
pattern = Pattern.of(places % 100, places % 77, (100, 77), torch.device("cpu"))[0]
def work():
    with tuned_cpu():
        ones = torch.ones(100), torch.ones(77)
        sums = {sampled_sum(pattern, *ones).sum().item() for _ in range(30)}
    print(*sums, flush=True)

torch.set_num_threads(2)
work()
threads = [threading.Thread(target=work) for _ in range(3)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
child.start(), child.join(120)
"""


@linux
@pytest.mark.slow
@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_kernels_run_from_several_threads_and_after_a_fork(layer):
    environment = os.environ | {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "2"}
    line = [sys.executable, "-c", THREADS_THEN_A_FORK]
    done = subprocess.run(line, env=environment, capture_output=True, text=True)
    assert done.stdout.count("600000.0") == 5, done.stderr


def test_no_kernel_bypasses_those_guards():
    sources = Path(hardware.__file__).parents[1].rglob("*.py")
    assert [path.name for path in sources if "njit" in path.read_text()] == ["jit.py"]
