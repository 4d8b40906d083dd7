import importlib
import pathlib

import pytest
from absl import flags
from absl.testing import flagsaver
from helpers import QUICK, ford, write_story

from experiments import harness, tuning
from qlda_jax.cli import options, train

FOLDER = pathlib.Path(harness.__file__).parent
SCRIPTS = [path.stem for path in sorted(FOLDER.glob("*.py")) if "app.run" in path.read_text()]


@pytest.mark.parametrize("path", sorted(FOLDER.glob("flags/*")), ids=lambda path: path.stem)
def test_every_line_of_a_flagfile_sets_a_valid_flag(path):
    values = flags.FlagValues()
    train.define(values)
    assert len(options.parse(values, [f"--flagfile={path}"])) == path.read_text().count("\n--")


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_imports_and_names_its_command(name):
    pytest.importorskip("sklearn", reason="needs the extra 'experiments'")
    assert f"python -m experiments.{name}" in importlib.import_module(f"experiments.{name}").__doc__


def test_tuning_picks_the_best_trial_and_survives_a_failed_one(tmp_path, capsys):
    story = ford()
    story["passages"]["bank"]["choices"].reverse()  # An agent that learns nothing waits.
    game, grid = str(write_story(tmp_path, story)), [{"value_rate": r} for r in (1e30, 0, 0.01)]
    flags.FLAGS.mark_as_parsed()
    with flagsaver.flagsaver(out=str(tmp_path), workers=1):
        settings = {**QUICK, "repeat_penalty": 0}
        trials = [(rate, harness.seeds_of("ford", game, [0], **settings, **rate)) for rate in grid]
        assert tuning.best("ford", trials) == {"value_rate": 0.01}
    assert "non-finite" in capsys.readouterr().out
