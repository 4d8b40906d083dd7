"""Sweeps as real commands: on virtual devices, in two processes over loopback, and under Slurm."""

import os
import pathlib
import shlex
import signal
import socket
import subprocess

import pytest
from helpers import LIGHT, PAIRS, QLDA, as_flags, assert_same_runs, metrics

import qlda_jax
from qlda_jax.runs.checkpoints import saved_replays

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


def test_two_processes_share_a_sweep_and_listen_on_loopback_alone(tmp_path, calm):
    cluster = {"coordinator": f"127.0.0.1:{free_port()}", "num_processes": 2}
    processes = [start(flags(tmp_path, 3, **cluster, process_id=index)) for index in (0, 1)]
    try:
        lines = [next(line for line in p.stderr if "replay 1/" in line) for p in processes]
        listening = [address for p in processes for address in listening_addresses(p.pid)]
        outputs = [finish(process) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert lines[0].split()[0] in ("seed=0", "seed=2")
    assert lines[1].split()[0] == "seed=1"
    assert all(address.endswith("0100007F") for address in listening)
    assert ["results.csv" in output for output in outputs] == [True, False]
    assert (tmp_path / "results.csv").read_text() == (calm / "results.csv").read_text()
    assert_same_sweeps(tmp_path, calm, 3)


def listening_addresses(pid):
    """The addresses of a process's listening sockets, as Linux prints them."""
    own = {
        os.path.realpath(path).rpartition("/")[2]
        for path in pathlib.Path(f"/proc/{pid}/fd").glob("*")
    }
    tables = pathlib.Path(f"/proc/{pid}/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return [row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]


def test_the_sbatch_file_with_a_stand_in_for_srun(tmp_path, calm):
    scripts = {
        "qlda": f'exec {shlex.join(QLDA)} "$@"',
        "srun": f"""shift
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
    assert_same_sweeps(tmp_path / "sweep", calm, 3)
