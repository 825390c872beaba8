"""The cores and the memory that a process may use, and its threads."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from sonorant.engines import machine
from sonorant.engines.threads import SHORT_SPIN
from sonorant.settings import Settings
from tests.support.process import environment

V1 = "4:memory:/other\n3:cpu,cpuacct:/pod/box\n0::/\n"


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


def container(root, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership} if membership else {}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.fixture
def sixteen_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 16)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(32)), raising=False)


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 16),
        ("0::/a/b\n", {"a/b/cpu.max": "100000 50000", "other/cpu.max": "1000 100000"}, 2),
        ("0::/a/b\n", {"a/b/cpu.max": "max 100000", "a/cpu.max": "300000 100000"}, 3),
        ("0::/a/b\n", {"a/b/cpu.max": "400000 100000", "a/cpu.max": "50000 100000"}, 1),
        ("0::/a:b\n", {"a:b/cpu.max": "100000 100000", "cpu.max": "nonsense"}, 1),
        (V1, v1("cpu/pod/box", 200000) | v1("cpu/other", 1000), 2),
        (V1, v1("cpu/pod/box", -1) | v1("cpu/pod", 400000), 4),
        (V1, v1("cpu", 150000), 1),  # Docker mounts the container's own cgroup as the top.
        (V1, v1("cpu", -1), 16),
        (None, {}, 16),
    ],
)
def test_the_tightest_quota_on_the_way_up_counts(tmp_path, sixteen_cores, membership, files, cores):
    assert machine.usable_cores(container(tmp_path, membership, files)) == cores


def test_the_mask_counts_and_omp_num_threads_wins(tmp_path, sixteen_cores, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})
    assert machine.usable_cores(tmp_path) == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert machine.usable_cores(tmp_path) == 5


@pytest.mark.parametrize(
    ("membership", "file"), [("0::/a/b", "a/memory.max"), (V1, "memory/memory.limit_in_bytes")]
)
def test_a_containers_memory_counts(tmp_path, membership, file):
    assert machine.usable_memory(container(tmp_path, membership, {file: "max"})) > 2**30
    assert machine.usable_memory(container(tmp_path, membership, {file: "4096\n"})) == 4096


@pytest.mark.parametrize(
    ("given", "derived"),
    [
        ({"threads": 2}, (2, 32, 256)),
        ({"threads": 32}, (32, 512, 4096)),
        ({"threads": 32, "workers": 1}, (1, 32, 256)),
    ],
)
def test_the_workers_and_the_limits_follow_the_threads(given, derived):
    settings = Settings(**given)
    assert (settings.workers, settings.max_queue, settings.max_connections) == derived


@pytest.mark.parametrize(("idle", "own", "free"), [(4, 0, 4), (0, 4, 4), (1, 1.2, 2), (0, 0.3, 1)])
def test_other_programs_take_from_the_free_cores(sixteen_cores, monkeypatch, idle, own, free):
    clock = SimpleNamespace(monotonic=lambda: now, process_time=lambda: own * now)
    monkeypatch.setattr(machine, "time", clock)
    monkeypatch.setattr(psutil, "cpu_times", lambda percpu: [SimpleNamespace(idle=idle * now)])
    cores, counts = machine.FreeCores(), []
    for now in (10.0, 11.0):  # noqa: B007 (the clock reads it)
        counts.append(cores.count())
    now = 12.0
    cores.note_work()
    assert [*counts, cores.count()] == [32, 32, free], "only time spent working is measured"


SPEAK_AND_LOOK = """
import json, os, sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
import sonorant
from sonorant.cli import app
from sonorant.engines import catalogue
from tests.support.fakes import FAKE_MODEL, FakeEngine

def load(options):
    global torch
    import torch
    engine = FakeEngine()
    engine.side_by_side = False
    engine.gate.pass_through = lambda: seen.update(worker=torch.get_num_threads())
    return engine

seen = {}
catalogue.MODELS = [replace(FAKE_MODEL, name="kokoro", module="__main__")]
if sys.argv[1] == "command":
    app(["say", "Hi.", "-o", sys.argv[2]], standalone_mode=False)
else:
    import torch
    torch.set_num_threads(5)
    sonorant.Local(threads=3).close()
    on_a_new_thread = ThreadPoolExecutor().submit(torch.get_num_threads).result()
    seen["host"] = [torch.get_num_threads(), on_a_new_thread]
    seen["variables"] = "GOMP_SPINCOUNT" in os.environ
print(json.dumps(seen))
"""


def run(tmp_path, how):
    env = environment(OMP_DISPLAY_ENV="verbose", SONORANT_VOICES=tmp_path, SONORANT_THREADS=3)
    for name in ("OMP_NUM_THREADS", "OMP_WAIT_POLICY", *SHORT_SPIN):
        env.pop(name, None)
    command = [sys.executable, "-c", SPEAK_AND_LOOK, how, str(tmp_path / "hi.wav")]
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    return json.loads(result.stdout), result.stderr


def test_local_leaves_its_hosts_threads_alone(tmp_path):
    assert run(tmp_path, "local")[0] == {"worker": 3, "host": [5, 5], "variables": False}


def test_a_command_sets_the_threads_and_their_spin(tmp_path):
    seen, report = run(tmp_path, "command")
    assert seen == {"worker": 3}
    assert f"GOMP_SPINCOUNT = '{SHORT_SPIN['GOMP_SPINCOUNT']}'" in report
