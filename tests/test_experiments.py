import importlib
import pathlib

import jax
import pytest
from absl import flags
from absl.testing import flagsaver
from helpers import QUICK, ford, qlda, write_story

from experiments import harness, tuning
from experiments.speed import commands, workloads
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
    story["passages"]["bank"]["choices"][1]["to"] = "swept"
    game, grid = str(write_story(tmp_path, story)), [{"value_rate": r} for r in (1e30, 0, 0.01)]
    flags.FLAGS.mark_as_parsed()
    with flagsaver.flagsaver(out=str(tmp_path), workers=1):
        trials = [(rate, harness.seeds_of("ford", game, [0], **QUICK, **rate)) for rate in grid]
        assert tuning.best("ford", trials) == {"value_rate": 0.01}
    assert "non-finite" in capsys.readouterr().out


def test_the_pytorch_peer_computes_our_loss():
    torch = pytest.importorskip("torch", reason="needs the extra 'peers'")
    from experiments.speed import kernels, torch_qlda

    ours = kernels.random_pass("lighthouse")
    [window] = ours.for_torch(128)
    theirs, _ = torch_qlda.Learner(**jax.device_get(ours.params)).loss(window, torch.ones(16, 40))
    assert theirs.item() == pytest.approx(ours.run(128), rel=1e-4)


@pytest.mark.parametrize("name", commands.WORKLOADS)
def test_the_benchmarks_stories_are_valid(tmp_path, capsys, name):
    workloads.write_story(tmp_path / "story.json", commands.WORKLOADS[name])
    assert "Best possible  4\n" in qlda(capsys, "check", f"--game={tmp_path}/story.json")[1]


def test_the_negotiations_convert():
    from experiments.deal_or_no_deal import decisions

    line = (
        "<input> 1 4 4 1 1 2 </input> <dialogue> THEM: hats ? <eos> YOU: deal <eos> "
        "THEM: <selection> </dialogue> <output> "
        "item0=1 item1=0 item2=1 item0=0 item1=4 item2=0 </output>"
    )
    [row] = decisions(line, 0, "train")
    assert (row["action"], row["reward"]) == ("deal", 6)
    assert row["observation"].endswith("ball_count_1 ball_value_2\nhats ?")
