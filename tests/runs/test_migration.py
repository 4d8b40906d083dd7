"""What a release stored, every later release opens. The files in stored/ are never rewritten."""

import json
import pathlib
import shutil

import pytest
from helpers import metrics

import qlda_jax
from qlda_jax._util.settings import own_settings
from qlda_jax.runs.directory import FORMAT_VERSION

DATA = pathlib.Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_run_acts_as_it_did_and_can_be_extended(tmp_path, version):
    folder = shutil.copytree(DATA / f"format_{version}", tmp_path / "stored")
    run, expected = folder / "run", json.loads((folder / "values.json").read_text())
    policy = qlda_jax.load(run)
    for turn in expected:
        values = policy.values(turn["text"], turn["actions"])
        assert values == pytest.approx(turn["values"], abs=1e-3)
        policy.act(turn["text"], turn["actions"], choice=1)
    assert qlda_jax.evaluate(run)["return_mean"] == 10

    rows, config = metrics(run), json.loads((run / "config.json").read_text())
    settings = own_settings(qlda_jax.Config, config)
    qlda_jax.train(folder / "ford.yaml", run, **settings | {"num_replays": len(rows) + 1})
    assert metrics(run)[:-1] == rows
    assert policy.config.escape_codes == (version < 3)
    qlda_jax.compare([run, DATA / f"format_{version}/run"], tmp_path / "both", against="seconds")


def test_a_run_begun_in_format_1_resumes_under_the_defaults_of_its_day(tmp_path):
    folder = shutil.copytree(DATA / "format_1", tmp_path / "stored")
    stored = json.loads((folder / "run/config.json").read_text())
    changed = ("temperature", "bonus")
    command = {n: stored[n] for n in own_settings(qlda_jax.Config, stored) if n not in changed}
    for more in (1, 2):
        longer = {"num_replays": stored["num_replays"] + more}
        qlda_jax.train(folder / "ford.yaml", folder / "run", **command | longer)
    config = qlda_jax.load(folder / "run").config
    assert (config.temperature, config.word_rate, config.tokenizer) == (
        0.04,
        0,
        "split_underscores",
    )


def test_stored_runs_on_logs_and_labels_open(tmp_path):
    folder = shutil.copytree(DATA / "format_2", tmp_path / "stored")
    expected = json.loads((folder / "others.json").read_text())
    ranked = qlda_jax.rank(folder / "logs", *expected["request"])
    assert [one.value for one in ranked] == pytest.approx(expected["values"], abs=1e-3)
    [labelled] = qlda_jax.apply_labels(folder / "label", [{"text": expected["labelled"]["text"]}])
    assert labelled == pytest.approx(expected["labelled"], abs=1e-3)
    for name in ("logs", "label"):
        assert "Learning" in qlda_jax.report(folder / name).read_text()
