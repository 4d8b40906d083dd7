"""The run directory: resuming, extending, refusing, and surviving faults."""

import json
import shutil
import signal
import subprocess

import filelock
import numpy as np
import pytest
from helpers import (
    QLDA,
    QUICK,
    as_flags,
    assert_same_runs,
    assert_same_trees,
    ford,
    metrics,
    qlda,
    snapshot,
    write_story,
)

import qlda_jax
from qlda_jax.runs.checkpoints import saved_replays
from qlda_jax.runs.games.arrays import ArrayTrainer


@pytest.fixture
def workdir(quick_run, tmp_path):
    return shutil.copytree(quick_run, tmp_path / "run")


def test_the_files_of_a_run(quick_run):
    summary = json.loads((quick_run / "summary.json").read_text())
    assert summary["train_episodes"] == 60
    assert summary["optimal_return"] == pytest.approx(27.8)
    assert 0.95 < summary["trained_steps"] / (3 * 2 * 16 * 16 * 8) <= 1
    assert 0 < summary["update_seconds"] < summary["wall_seconds"]
    assert summary["behavior_return_mean"] == metrics(quick_run)[-1]["behavior_return_mean"]
    assert [row["episodes"] for row in metrics(quick_run)] == [20, 40, 60]
    assert qlda_jax.evaluate(quick_run).items() <= summary.items()


def test_an_interrupted_run_resumes_bit_for_bit(quick_run, tmp_path):
    def interrupt(row):
        raise KeyboardInterrupt

    for done in (1, 2, 3):
        with pytest.raises(KeyboardInterrupt):
            qlda_jax.train("lighthouse", tmp_path, on_replay=interrupt, **QUICK)
        assert saved_replays(tmp_path / "checkpoints") == [done, done - 1][:done]
        with (tmp_path / "metrics.jsonl").open("a") as file:
            file.write('{"torn": ')
    qlda_jax.train("lighthouse", tmp_path, **QUICK)
    assert_same_runs(tmp_path, quick_run)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signalled_command_resumes_bit_for_bit(quick_run, tmp_path, number):
    command = [*QLDA, "train", "--game=lighthouse", f"--workdir={tmp_path}", *as_flags(QUICK)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("replay 1/3")
        process.send_signal(number)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    qlda_jax.train("lighthouse", tmp_path, **QUICK)
    assert_same_runs(tmp_path, quick_run)


def test_a_finished_run_is_left_as_it_is(workdir):
    before = snapshot(workdir)
    assert qlda_jax.train("lighthouse", workdir, **QUICK)["train_episodes"] == 60
    assert snapshot(workdir) == before


def test_more_replays_extend_a_run_by_a_new_leg(workdir, quick_run):
    summary = qlda_jax.train("lighthouse", workdir, **{**QUICK, "num_replays": 5})
    assert summary["train_episodes"] == 100
    assert metrics(workdir)[:3] == metrics(quick_run)
    assert json.loads((workdir / "config.json").read_text())["legs"] == [3, 5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed=0, not 1"),
        ({"num_topics": 5}, "num_topics=20, not 5"),
        ({"num_replays": 2}, "can only grow"),
        ({"game": "story.json"}, "a different game"),
    ],
)
def test_another_run_is_never_overwritten(workdir, tmp_path, capsys, monkeypatch, change, message):
    monkeypatch.chdir(tmp_path)
    write_story(tmp_path, ford())
    before, flags = snapshot(workdir), {"game": "lighthouse", "workdir": "run", **QUICK, **change}
    status, _, err = qlda(capsys, "train", *as_flags(flags))
    assert (status, err.count("\n")) == (1, 1)
    assert message in err
    assert snapshot(workdir) == before


@pytest.mark.parametrize("name", ["config.json", "metrics.jsonl", "summary.json", "checkpoints"])
def test_another_programs_files_are_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(qlda_jax.QldaError, match="choose another directory"):
        qlda_jax.train("lighthouse", tmp_path, **QUICK)
    assert snapshot(tmp_path) == {tmp_path / name: b"{}"}


def test_a_second_process_is_turned_away(workdir):
    with filelock.FileLock(workdir / ".lock"), pytest.raises(qlda_jax.QldaError, match="another"):
        qlda_jax.train("lighthouse", workdir, **{**QUICK, "num_replays": 4})
    assert json.loads((workdir / "config.json").read_text())["legs"] == [3]


def test_a_damaged_checkpoint_falls_back_to_the_one_before(workdir, quick_run, caplog):
    with (workdir / "checkpoints/3/run/arrays.npz").open("r+b") as file:
        file.seek(9000)
        file.write(b"damage")
    qlda_jax.train("lighthouse", workdir, **QUICK)
    assert "3 is damaged" in caplog.text
    assert_same_runs(workdir, quick_run)


def test_a_full_disk_damages_nothing(workdir, quick_run):
    # A limit on the size of files fails writes as a full disk does, and needs no privileges.
    limited = ["bash", "-c", 'trap "" XFSZ; ulimit -f 16; exec "$@"', "-", *QLDA, "train"]
    flags = as_flags({"game": "lighthouse", "workdir": workdir, **QUICK, "num_replays": 4})
    before = snapshot(workdir / "checkpoints")
    result = subprocess.run([*limited, *flags], capture_output=True, text=True)
    assert result.returncode == 1
    assert "cannot save a checkpoint" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert snapshot(workdir / "checkpoints") == before
    assert_same_trees(qlda_jax.load(workdir).params, qlda_jax.load(quick_run).params)


def test_tensorboard_holds_each_row_once(workdir):
    pytest.importorskip("tensorboardX", reason="needs the extra 'tensorboard'")
    from tensorboardX.proto.event_pb2 import Event

    for num_replays in (4, 5):
        settings = {**QUICK, "num_replays": num_replays}
        qlda_jax.train("lighthouse", workdir, tensorboard=True, **settings)
    [data], logged = snapshot(workdir / "tensorboard").values(), []
    while data:  # A record is a length and its checksum, then an event and its checksum.
        end = 12 + int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12:end]), data[end + 4 :]
        logged += [(event.step, v.simple_value) for v in event.summary.value if v.tag == "loss"]
    assert logged == [(row["episodes"], pytest.approx(row["loss"])) for row in metrics(workdir)]


def test_a_run_that_turns_non_finite_keeps_its_last_good_checkpoint(tmp_path, capsys, monkeypatch):
    real = ArrayTrainer.step

    def poisoned(trainer, progress, schedule):
        state = progress.get()
        if len(progress.metrics) == 2:
            state = state._replace(rates=state.rates | {"value_rate": np.float32("inf")})
        return real(trainer, progress._replace(get=lambda: state), schedule)

    monkeypatch.setattr(ArrayTrainer, "step", poisoned)
    status, _, err = qlda(
        capsys, "train", "--game=lighthouse", f"--workdir={tmp_path}", *as_flags(QUICK)
    )
    assert status == 1
    assert "non-finite in replay 3" in err
    assert saved_replays(tmp_path / "checkpoints") == [2, 1]
    assert abs(qlda_jax.evaluate(tmp_path)["return_mean"]) < 300


def test_a_rate_that_diverges_at_once(tmp_path):
    with pytest.raises(qlda_jax.QldaError, match="non-finite in replay 1"):
        qlda_jax.train("lighthouse", tmp_path, value_rate=1e30, **QUICK)
    assert not (tmp_path / "summary.json").exists()


def test_a_run_outlives_its_story_file(tmp_path):
    story = write_story(tmp_path, ford())
    summary = qlda_jax.train(story, tmp_path / "run", **QUICK)
    story.unlink()
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert qlda_jax.evaluate(moved)["return_mean"] == summary["return_mean"]


def test_a_later_format_is_refused(workdir):
    config = workdir / "config.json"
    config.write_text(config.read_text().replace('"format_version": 3', '"format_version": 99'))
    with pytest.raises(qlda_jax.QldaError, match="format_version is 99"):
        qlda_jax.load(workdir)
