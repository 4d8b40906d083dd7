"""Sweeps in one process: members, vmapped batches, failures and the table."""

import csv
import signal
import threading

import filelock
import jax
import numpy as np
import pytest
from helpers import (
    LIGHT,
    PAIRS,
    QUICK,
    as_flags,
    assert_same_runs,
    ford,
    metrics,
    qlda,
    snapshot,
    write_story,
)
from sample_games import Doors

import qlda_jax
from qlda_jax.cli.sweep import _parse_axes
from qlda_jax.sweeps.grid import make_members


def test_a_member_is_an_ordinary_run(tmp_path, capsys, quick_run):
    flags = as_flags({"game": "lighthouse", "workdir": tmp_path, **QUICK})
    axes = ["--sweep=seed=0, 1,", "--sweep=value_rate=0.01,1e30"]
    status, out, err = qlda(capsys, "sweep", *flags, *axes)
    assert_same_runs(tmp_path / "seed=0,value_rate=0.01", quick_run)
    assert status == 1
    assert "seed=1,value_rate=1e+30: training turned non-finite" in err
    assert "0 (2 failed)" in out
    runs = [tmp_path / f"seed={seed},value_rate=0.01" for seed in (0, 1)]
    returns = [qlda_jax.evaluate(run)["return_mean"] for run in runs]
    good, bad = csv.DictReader((tmp_path / "results.csv").read_text().splitlines())
    scores = [float(good[f"return_{key}"]) for key in ("low", "mean", "high")]
    reach = 12.7062 * abs(returns[0] - returns[1]) / 2  # Student's t with one degree of freedom.
    assert scores == pytest.approx(np.mean(returns) + reach * np.array([-1, 0, 1]), rel=1e-4)
    assert (bad["failed"], bad["return_mean"]) == ("2", "")
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_a_vmapped_member_starts_as_it_does_alone_and_ignores_the_others(tmp_path, monkeypatch):
    brief = {**QUICK, "num_replays": 1, "passes_per_replay": 1}
    qlda_jax.train("lighthouse", tmp_path / "alone", seed=1, **brief)
    results = {
        name: qlda_jax.sweep("lighthouse", tmp_path / name, axes, members_per_device=3, **brief)
        for name, axes in {
            "a": {"seed": [1], "value_rate": [1e30, 0.01, 0.1]},
            "b": {"seed": [1, 2], "value_rate": [0.01]},
        }.items()
    }
    assert [bool(row["failure"]) for row in results["a"].members] == [True, False, False]
    seconds = {row["update_seconds"] for row in results["a"].members[1:]}
    assert len(seconds) == 1  # They shared one call.
    member = tmp_path / "a/seed=1,value_rate=0.01"
    assert_same_runs(member, tmp_path / "b" / member.name)
    assert metrics(member) == [pytest.approx(metrics(tmp_path / "alone")[0], rel=1e-3)]
    ours, alone = (qlda_jax.load(run).params for run in (member, tmp_path / "alone"))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), ours, alone)


@pytest.mark.parametrize("game", [Doors, "lighthouse"])
def test_a_sweep_of_several_per_device_resumes_grows_and_extends(tmp_path, game):
    def sweep(name, seeds, **more):
        options = {**LIGHT, "members_per_device": 3, **more}
        return qlda_jax.sweep(game, tmp_path / name, {"seed": seeds}, **options)

    def interrupt(member, row):
        if member.swept["seed"] == 1:
            raise KeyboardInterrupt

    sweep("calm", [0, 1, 2])
    with pytest.raises(KeyboardInterrupt):
        sweep("hit", [1, 2], on_replay=interrupt)
    assert len(metrics(tmp_path / "hit/seed=1")) == 1
    sweep("hit", [0, 1, 2])
    for seed in range(3):
        assert_same_runs(*(tmp_path / f"{x}/seed={seed}" for x in ("calm", "hit")), agent=PAIRS)
    assert [m["train_episodes"] for m in sweep("hit", [0, 1], num_replays=4).members] == [80, 80]


def test_changes_and_second_processes_are_refused_before_anything_is_written(tmp_path):
    story, folder = write_story(tmp_path, ford()), tmp_path / "sweep"
    qlda_jax.sweep(story, folder, {"seed": [1]}, **LIGHT)
    before, axes = snapshot(folder), {"seed": [0, 1]}
    with pytest.raises(qlda_jax.QldaError, match=r"discount=0\.997, not 0\.5"):
        qlda_jax.sweep(story, folder, axes, discount=0.5, **LIGHT)
    with pytest.raises(qlda_jax.QldaError, match="a different game"):
        qlda_jax.sweep("lighthouse", folder, axes, **LIGHT)
    with filelock.FileLock(folder / ".lock"), pytest.raises(qlda_jax.QldaError, match="another pr"):
        qlda_jax.sweep(story, folder, axes, **LIGHT)
    with pytest.raises(qlda_jax.QldaError, match="choose another directory"):
        qlda_jax.train(story, folder, **LIGHT)
    with pytest.raises(qlda_jax.QldaError, match="not a sweep's"):
        qlda_jax.sweep(story, folder / "seed=1", axes, **LIGHT)
    with pytest.raises(qlda_jax.QldaError, match="holds a sweep"):
        qlda_jax.load(folder)
    assert snapshot(folder) == before


def test_a_sweep_of_labelling_runs(tmp_path):
    rows = [{"text": f"w{n % 2} x{n}", "label": n % 2} for n in range(60)]
    sizes = {"embedding_size": 4, "num_units": 4, "num_replays": 4}
    results = qlda_jax.sweep(None, tmp_path, {"seed": [0, 1]}, data=rows, **sizes)
    scores = [row["validation_score"] for row in results.members]
    assert results.table[0]["validation_score"] == pytest.approx(np.mean(scores))


def test_a_swept_game_stays_inside_the_directory_and_is_no_formula(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "=1").mkdir()
    write_story(tmp_path / "=1", ford())
    qlda_jax.sweep(None, "sweep", {"game": ["=1/../=1/story.json"]}, **LIGHT)
    assert len(list(tmp_path.glob("sweep/*/summary.json"))) == 1
    assert "\n'=1/" in (tmp_path / "sweep/results.csv").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--sweep is required"),
        (["--sweep=seed"], "expected NAME=VALUE"),
        (["--sweep=seed=a"], "must be of type int"),
        (["--sweep=num_topic=1"], "did you mean num_topics"),
        (["--sweep=num_topics=5,0"], "num_topics must be"),
        ([f"--sweep={n}={str(list(range(1, 200)))[1:-1]}" for n in ("seed", "window")], "limit"),
        (["--sweep=seed=1", "--game=nowhere"], "no such story"),
        (["--sweep=seed=1", "--workers=-1"], "workers must be"),
        (["--sweep=seed=1", "--num_processes=2"], "must be given together"),
        (["--sweep=seed=1", "--slurm"], "srun"),
    ],
)
def test_a_bad_sweep_gets_one_line(tmp_path, capsys, flags, message):
    status, _, err = qlda(capsys, "sweep", "--game=lighthouse", f"--workdir={tmp_path}/s", *flags)
    assert (bool(status), err.count("\n")) == (True, 1)
    assert message in err
    assert not (tmp_path / "s").exists()


def test_an_axis_that_grows_from_one_value_keeps_its_runs(tmp_path):
    story, trained = write_story(tmp_path, ford()), set()

    def sweep(axes, **more):
        options = {"on_replay": lambda member, _: trained.add(member.workdir.name), **LIGHT, **more}
        return qlda_jax.sweep(story, tmp_path / "sweep", axes, **options).members

    sweep({"seed": [0, 1]}, network_rate=0.01)
    trained.clear()
    members = sweep({"seed": [0, 1], "network_rate": [0.02, 0.01]})
    assert trained == {"network_rate=0.02,seed=0", "network_rate=0.02,seed=1"}
    assert [row["workdir"] for row in members[1::2]] == ["seed=0", "seed=1"]
    trained.clear()
    assert sweep({"network_rate": [0.02]})[0]["workdir"] == "network_rate=0.02,seed=0"
    assert not trained


def test_values_with_commas():
    games = 'game=twx:coin:numLocations=4, includeDoors=0,twx:twc,"a,b.yaml",c=1.json'
    assert _parse_axes([games], "game")["game"] == [
        "twx:coin:numLocations=4,includeDoors=0",
        "twx:twc",
        "a,b.yaml",
        "c=1.json",
    ]


def test_a_long_value_still_names_a_folder(tmp_path):
    members = make_members(None, tmp_path, {"game": ["," * 200 + end for end in "ab"]}, {})
    for member in members:
        member.workdir.mkdir()
    assert len(list(tmp_path.iterdir())) == 2


def test_an_interrupt_that_a_workers_thread_receives_stops_the_sweep(tmp_path, request):
    # A shell starts a background job with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def interrupt(member, row):
        if row["replay"] == 1:
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)

    long = LIGHT | {"num_replays": 500}
    with pytest.raises(KeyboardInterrupt):
        qlda_jax.sweep("lighthouse", tmp_path, {"seed": [0]}, on_replay=interrupt, **long)
    assert not (tmp_path / "seed=0/summary.json").exists()
