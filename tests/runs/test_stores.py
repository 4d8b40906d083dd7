"""Run directories in an object store: an S3 server on loopback that these tests start."""

import logging
import os
import subprocess
import time

import pytest
from helpers import LIGHT, PAIRS, QLDA, TESTS, as_flags, assert_same_runs, metrics, qlda

import qlda_jax
from qlda_jax._util import locks, stores
from qlda_jax.runs.checkpoints import saved_replays


@pytest.fixture(scope="module")
def bucket():
    server_module = pytest.importorskip("moto.server", reason="needs the extra 'test-s3'")
    s3fs = pytest.importorskip("s3fs", reason="needs the extra 's3'")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = server_module.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in {
            "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "ACCESS_KEY_ID": "test",
            "SECRET_ACCESS_KEY": "test",
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": os.devnull,
        }.items():
            patch.setenv(f"AWS_{name}", value)
        patch.setattr(locks, "LEASE_SECONDS", 2.0)
        s3fs.S3FileSystem().mkdir("runs")
        yield "s3://runs"
    server.stop()


def upload(folder, target):
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        (target / path.relative_to(folder).as_posix()).write_bytes(path.read_bytes())
    return target


def test_a_killed_run_resumes_from_an_empty_disk_bit_for_bit(bucket, tmp_path, monkeypatch):
    settings, url = LIGHT | {"num_replays": 60}, f"{bucket}/killed"
    (disk := tmp_path / "disk").mkdir()
    command = [*QLDA, "train", *as_flags({"game": "lighthouse", "workdir": url, **settings})]
    environment = os.environ | {"TMPDIR": str(disk)}
    with subprocess.Popen(command, cwd=disk, env=environment, stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if line.startswith(b"replay 3/"))
        process.kill()
    run = stores.path_of(url)
    saved = saved_replays(run / "checkpoints")[0]
    assert saved < 60
    assert not [path for path in disk.rglob("*") if path.is_file()]
    # As if a later upload had been cut short.
    (run / f"checkpoints/{saved + 1}/commit_success.txt").write_text("")

    monkeypatch.chdir(tmp_path)
    resumed = []
    qlda_jax.train("lighthouse", url, on_replay=lambda row: resumed.append(row), **settings)
    qlda_jax.train("lighthouse", tmp_path / "calm", **settings)
    assert resumed[0]["replay"] == saved + 1
    assert_same_runs(run, tmp_path / "calm", agent=PAIRS)
    assert len({name.split("/")[0] for name in stores.names_under(run / "checkpoints")}) == 2
    with stores.local_copy(run) as copy:
        assert_same_runs(copy, tmp_path / "calm", agent=PAIRS)


def test_a_sweep_and_its_comparison(bucket):
    axes = {"seed": [0], "network_rate": [0.01]}
    swept = qlda_jax.sweep("lighthouse", f"{bucket}/sweep", axes, **LIGHT).table[0]
    compared = qlda_jax.compare([f"{bucket}/sweep"], f"{bucket}/out").table[0]
    assert compared["return_mean"] == swept["return_mean"]
    assert "tabular" in stores.path_of(f"{bucket}/out/comparison.tex").read_text()


@pytest.mark.parametrize("name", ["format_1/run", "format_2/logs", "format_2/label"])
def test_a_stored_run_opens_in_a_bucket(bucket, name):
    run = upload(TESTS / "stored" / name, stores.path_of(f"{bucket}/{name}"))
    assert "Learning" in qlda_jax.report(str(run), csv=name != "format_2/label").read_text()


def test_a_run_on_logs(bucket):
    qlda_jax.fit("synthetic_support", url := f"{bucket}/logs", num_replays=2)
    assert len(metrics(stores.path_of(url))) == 2
    assert len(qlda_jax.rank(url, ["My card was charged twice."], ["Sorry.", "No."])) == 2
    assert "Learning" in qlda_jax.report(url).read_text()


def test_a_live_holder_keeps_its_lock_and_one_that_lost_it_stops(bucket):
    folder = stores.path_of(f"{bucket}/locked")
    with locks.locked(folder) as check:
        with pytest.raises(qlda_jax.QldaError, match="another process is training"):
            qlda_jax.train("lighthouse", folder, **LIGHT)
        check()

    def take_over(row):
        while locks.read_lease(folder / ".lock")["owner"] != "other":
            (folder / ".lock").write_text('{"owner": "other"}')
            time.sleep(0.3)

    with pytest.raises(qlda_jax.QldaError, match="taken over"):
        qlda_jax.train("lighthouse", folder, on_replay=take_over, **LIGHT)
    assert not saved_replays(folder / "checkpoints")


@pytest.mark.parametrize(
    ("workdir", "message"),
    [
        ("s3://missing/run", "no such bucket"),
        ("s3:/missing/run", "no such bucket"),
        ("s3://", "names no bucket"),
        ("memory://run", "memory:// is not supported"),
        ("simplecache::s3://runs/run", "is not supported"),
        ("https://localhost/run", "https:// is not supported"),
    ],
)
@pytest.mark.parametrize("command", [["train"], ["sweep", "--sweep=seed=0"]])
def test_what_cannot_be_written_is_refused(
    bucket, tmp_path, monkeypatch, capsys, workdir, message, command
):
    monkeypatch.chdir(tmp_path)
    status, _, err = qlda(capsys, *command, "--game=lighthouse", f"--workdir={workdir}")
    assert (status, err.count("\n"), list(tmp_path.iterdir())) == (1, 1, [])
    assert message in err
