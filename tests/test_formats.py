"""What a release stored, every later release opens. The files in data/ are never rewritten."""

import json
import pathlib
import shutil

import pytest
from helpers import metrics

import qlda_jax
from qlda_jax.kinds import settings_of
from qlda_jax.training.run_directory import FORMAT_VERSION

DATA = pathlib.Path(__file__).parent / "data"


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
    settings = {name: config[name] for name in settings_of("game") if name in config}
    qlda_jax.train(folder / "ford.yaml", run, **settings | {"num_replays": len(rows) + 1})
    assert metrics(run)[:-1] == rows
