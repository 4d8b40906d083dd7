"""Sweeps as real commands: on virtual devices, in two processes over loopback, and under Slurm."""

import contextlib
import os
import pathlib
import shlex
import signal
import socket
import subprocess
import threading
import time
from typing import NamedTuple

import pytest
from helpers import LIGHT, PAIRS, QLDA, TESTS, as_flags, assert_same_runs, metrics

import qlda_jax
from qlda_jax.runs.checkpoints import saved_replays
from qlda_jax.sweeps import cluster, pool
from qlda_jax.sweeps.grid import make_members
from qlda_jax.sweeps.results import Outcome

ROOT = pathlib.Path(__file__).parents[2]
SETTINGS = LIGHT | {"num_replays": 6, "updates_per_pass": 2}


def flags(workdir, num_seeds, **more):
    own = {"game": "lighthouse", "workdir": workdir, **SETTINGS, **more}
    return [*as_flags(own), f"--sweep=seed={','.join(map(str, range(num_seeds)))}"]


def start(arguments, num_devices=1):
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": str(num_devices), "JAX_PLATFORMS": "cpu"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*QLDA, "sweep", *arguments], env=environment, **pipes)


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.kill()
    assert (process.returncode, "Traceback" in err) == (status, False), err
    return out


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("calm")
    qlda_jax.sweep("lighthouse", workdir, {"seed": range(3)}, **SETTINGS)
    return workdir


def assert_same_sweeps(one, other, num_seeds):
    for seed in range(num_seeds):
        assert_same_runs(one / f"seed={seed}", other / f"seed={seed}", agent=PAIRS)


@pytest.mark.parametrize("per_device", [1, 2])
def test_a_sweep_stopped_on_four_devices_resumes_on_two(tmp_path, per_device):
    # Long enough that no member finishes while the signal is on its way.
    own = {"members_per_device": per_device, "num_replays": 12}
    arguments = flags(tmp_path / "hit", 7, **own)
    process = start(arguments, num_devices=4)
    first = process.stderr.readline().split()[0]
    process.send_signal(signal.SIGTERM)
    finish(process, status=130)
    run = tmp_path / "hit" / first
    assert saved_replays(run / "checkpoints")[0] == len(metrics(run)) < own["num_replays"]
    finish(start(arguments, num_devices=2))
    axes, options = {"seed": range(7)}, SETTINGS | own
    qlda_jax.sweep("lighthouse", tmp_path / "calm", axes, **options)
    assert_same_sweeps(tmp_path / "calm", tmp_path / "hit", 7)


@pytest.mark.parametrize("victim", [0, 2])
def test_a_dead_process_costs_only_its_own_members(tmp_path, calm, victim, monkeypatch):
    # The command as it is, but sooner to give up on a silent process.
    hasty = "from qlda_jax._util import locks; locks.LEASE_SECONDS = 4"
    command = [QLDA[0], "-c", f"{hasty}; from qlda_jax.cli.main import main; main()"]
    monkeypatch.setitem(globals(), "QLDA", command)
    monkeypatch.chdir(ROOT)
    shared = {"coordinator": f"127.0.0.1:{free_port()}", "num_processes": 3}
    processes = [start(flags(tmp_path, 3, **shared, process_id=index)) for index in range(3)]
    try:
        while not (tmp_path / f"seed={victim}/config.json").exists():
            assert processes[victim].poll() is None
            time.sleep(0.02)
        processes[victim].kill()
        # Process 0 writes the tables, and fails since they lack a member.
        statuses = [-signal.SIGKILL if index == victim else int(index == 0) for index in range(3)]
        outputs = list(map(finish, processes, statuses))
    finally:
        for process in processes:
            process.kill()
    assert ["2 (1 failed)" in output for output in outputs] == [bool(victim), False, False]
    done = [(tmp_path / f"seed={seed}/summary.json").exists() for seed in range(3)]
    assert done == [seed != victim for seed in range(3)]
    qlda_jax.sweep("lighthouse", tmp_path, {"seed": range(3)}, **SETTINGS)
    assert (tmp_path / "results.csv").read_text() == (calm / "results.csv").read_text()
    assert_same_sweeps(tmp_path, calm, 3)


def test_a_run_that_a_dead_process_did_not_extend_is_not_counted(calm):
    [same], [longer] = (
        make_members("lighthouse", calm, {"seed": [0]}, SETTINGS | more)
        for more in ({}, {"num_replays": 7})
    )
    assert (Outcome.read(same).failure, Outcome.read(longer).summary) == (None, {})


@pytest.mark.parametrize(
    ("host", "found", "bound"),
    [
        ("node1", "127.0.1.1", "[::]"),
        ("node1", "192.0.2.1", "node1"),
        ("localhost", "127.0.0.1", "localhost"),
        ("127.0.0.1", "127.0.0.1", "127.0.0.1"),
        ("[::1]", "::1", "[::1]"),
    ],
)
def test_where_the_coordinator_listens(monkeypatch, host, found, bound):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", (found, 0))])
    assert cluster.bind_address(f"{host}:4567") == f"{bound}:4567"


@pytest.mark.parametrize("count", range(1, 10))
def test_processes_share_out_the_gpus_of_a_machine(count):
    shares = [cluster.share_of(range(4), rank, count) for rank in range(count)]
    users = [sum(gpu in share for share in shares) for gpu in range(4)]
    assert all(shares)
    assert min(users) >= 1
    assert max(users) == -(-count // 4)


class Gpu(NamedTuple):
    id: int
    platform: str = "gpu"


def test_programs_in_flight_follow_the_devices(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 240)
    monkeypatch.setattr(pool.jax, "default_device", contextlib.nullcontext)
    gpus, busy, seen, together = list(map(Gpu, range(4))), [], [], threading.Barrier(4, timeout=30)

    def run(devices):
        busy.extend(devices)
        seen.append(list(busy))
        time.sleep(0.005)
        for device in devices:
            busy.remove(device)

    first = [pool.Job(lambda devices: (run(devices), together.wait()))] * 4
    pool.run_all(first + [pool.Job(run, 1 + index % 4) for index in range(40)], gpus, len(gpus))
    assert len(seen) == 44
    assert all(len(set(own)) == len(own) for own in seen)


def test_sigterm_to_every_process_of_a_sweep_on_an_outside_game(tmp_path):
    own = {"game": f"python:{TESTS}/sample_games.py:Slow", "num_replays": 200, "workers": 1}
    process = start(flags(tmp_path, 1, **own))
    process.stderr.readline()
    lists = pathlib.Path(f"/proc/{process.pid}/task").glob("*/children")
    children = [int(pid) for path in lists for pid in path.read_text().split()]
    for pid in [*children, process.pid]:
        os.kill(pid, signal.SIGTERM)
    finish(process, status=130)
    assert children
    assert not (tmp_path / "seed=0/failure.txt").exists()


def test_the_sbatch_file_with_a_stand_in_for_srun(tmp_path, calm):
    scripts = {
        "qlda": f'exec {shlex.join(QLDA)} "$@"',
        "srun": f"""while [[ $1 == --* ]]; do shift; done
export SLURM_JOB_ID={os.getpid()} SLURM_NTASKS=2
export SLURM_STEP_NUM_NODES=1 SLURM_STEP_NODELIST=localhost
SLURM_PROCID=1 SLURM_LOCALID=1 "$@" &
SLURM_PROCID=0 SLURM_LOCALID=0 "$@" && wait $!""",
    }
    for name, body in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    command = ["bash", ROOT / "experiments/sweep.sbatch", *flags(tmp_path / "sweep", 3)]
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = subprocess.run(command, env=environment, capture_output=True, timeout=240)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count(b"results.csv") == 1
    assert (tmp_path / "sweep/results.csv").read_text() == (calm / "results.csv").read_text()
    assert_same_sweeps(tmp_path / "sweep", calm, 3)
