"""The bridges to TextWorld and Jericho, against the real packages."""

import json
import os
import shutil

import pytest
from helpers import LIGHT, qlda

import qlda_jax
from qlda_jax.envs import z_machine
from qlda_jax.envs.catalog import open_game
from qlda_jax.envs.lockstep import play_episodes, random_chooser
from qlda_jax.envs.simulator import Command


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Three games. The last pays 2, and the others 1."""
    textworld = pytest.importorskip("textworld", reason="needs the extra 'textworld'")
    folder = tmp_path_factory.mktemp("made")
    for seed in (1, 2, 3):
        options = textworld.GameOptions()
        options.seeds, options.path = seed, str(folder / f"{seed}.z8")
        options.nb_rooms, options.nb_objects, options.quest_length = 2, 2 * seed, 2
        game = textworld.generator.make_game(options)
        game.quests[0].reward = 1 + (seed == 3)
        textworld.generator.compile_game(game, options)
    return folder


def arrange(made, folder, **sets):
    for name, seeds in sets.items():
        (folder / name).mkdir(parents=True)
        for seed in seeds:
            for suffix in (".z8", ".json"):
                shutil.copy(made / f"{seed}{suffix}", folder / name / f"{name}{seed}{suffix}")
    return folder


def objective(made, seed):
    return json.loads((made / f"{seed}.json").read_text())["objective"].strip()


@pytest.mark.filterwarnings("ignore:Game .* is not fully supported")
def test_turns_are_those_of_textworlds_own_environment(made, tmp_path):
    import textworld

    wanted = dict.fromkeys(["admissible_commands", "description", "inventory", "score"], True)
    own = {s: textworld.start(f"{made}/{s}.z8", textworld.EnvInfos(**wanted)) for s in (2, 3)}
    with open_game(arrange(made, tmp_path, train=[2, 3], test=[1]), max_steps=30) as game:
        episodes = play_episodes(game, [*range(12), 0, 1], random_chooser(), 3)
    assert {1, 2} <= {episode.total_reward for episode in episodes}
    for episode in episodes:
        [seed] = [s for s in own if episode.turns[0].text.startswith(objective(made, s))]
        state, response, done, score = own[seed].reset(), "", False, 0
        for turn, choice in zip(episode.turns, [*episode.choices, None], strict=True):
            parts = [objective(made, seed), response, state["description"], state["inventory"]]
            assert turn.text == "\n".join(dict.fromkeys(p.strip() for p in parts if p))
            assert list(turn.actions) == ([] if done else state["admissible_commands"])
            assert (score := score + turn.reward) == state["score"]
            if choice is not None:
                state, _, done = own[seed].step(turn.actions[choice])
                response = state.feedback.rpartition("\n>")[0]


@pytest.mark.parametrize(("sets", "dev", "best"), [({"valid": [3]}, 3, None), ({}, 1, 1)])
def test_each_fold_plays_its_own_games(made, tmp_path, sets, dev, best):
    with open_game(f"textworld:{arrange(made, tmp_path, train=[1], test=[2], **sets)}") as game:
        turns = game.run([Command(0, reset, 7) for reset in ("reset", "reset_dev", "reset_test")])
    assert game.optimal_return == best
    for turn, seed in zip(turns, (1, dev, 2), strict=True):
        assert turn.text.startswith(objective(made, seed))


def test_a_folder_is_known_by_its_games(made, tmp_path):
    def identity(name, **sets):
        return z_machine.textworld(arrange(made, tmp_path / name, **sets))[0]

    first = identity("a", train=[1], dev=[2], test=[3])
    assert first == identity("b", train=[1], valid=[2], test=[3])
    assert first != identity("c", train=[1], dev=[3], test=[2])


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ({"games": [1, 2]}, "has no train/"),
        ({"train": [1], "dev": [2]}, "has no test/"),
        ({"train": [1], "test": []}, "test/ holds no .z8 game"),
        ({"train": [1], "dev": [2], "valid": [2], "test": [3]}, "has both dev/ and valid/"),
        ({"train": [1, 2], "test": [2]}, "train/train2.z8 and test/test2.z8 are the same game"),
    ],
)
def test_unsafe_folders_are_refused(made, tmp_path, capsys, sets, message):
    for path in arrange(made, tmp_path, **sets).glob("test/*.z8"):  # As if compiled another day.
        program = path.read_bytes()
        path.write_bytes(program[:0x12] + b"990101" + program[0x18:])
    status, _, err = qlda(capsys, "check", f"--game={tmp_path}")
    assert status == 1
    assert message in err


def test_wrong_files_are_named(made, tmp_path, capsys):
    program = (made / "1.z8").read_bytes()
    (tmp_path / "other.json").write_text('{"title": "A story"}')
    unknown = program.replace(z_machine._TEXTWORLD_WORD, bytes(6))
    for name, content, message in [
        ("alone.z8", program, "alone.json is missing"),
        ("other.z8", program, "other.json is not the .json file of a TextWorld game"),
        ("half.z8", program[:100_000], "is cut short: 100,000 bytes of"),
        ("page.z5", b"<html>" * 20, "page.z5 is not a Z-machine game"),
        ("unknown.z8", unknown, "Jericho does not support this game"),
    ]:
        (tmp_path / name).write_bytes(content)
        status, _, err = qlda(capsys, "check", f"--game={tmp_path / name}")
        assert status == 1
        assert message in err
    err = qlda(capsys, "check", f"--game=textworld:{tmp_path}/unknown.z8")[2]
    assert "was not made by a recent tw-make" in err


def test_one_textworld_game_is_learned(made, tmp_path):
    summary = qlda_jax.train(made / "1.z8", tmp_path, max_steps=20, num_copies=4, **LIGHT)
    assert summary["return_mean"] == summary["optimal_return"] == 1


@pytest.fixture
def nine_o_five():
    pytest.importorskip("jericho", reason="needs the extra 'jericho'")
    if not (path := os.environ.get("QLDA_TEST_905")):
        pytest.skip("QLDA_TEST_905 should name tests/data/905.z5 of Jericho's repository")
    pytest.importorskip("en_core_web_sm", reason="needs python -m spacy download en_core_web_sm")
    return path


def test_jericho_lists_actions_and_keeps_copies_apart(nine_o_five):
    with open_game(nine_o_five) as game:
        first, twin = game.run([Command(0, "reset", 0), Command(1, "reset", 1)])
        up, keys = game.run(
            [
                Command(c, "step", first.actions.index(a))
                for c, a in enumerate(["get up", "take keys"])
            ]
        )
    assert first == twin
    assert ("south" in up.actions, "take keys" in up.actions) == (True, True)
    assert ("south" in keys.actions, "take keys" in keys.actions) == (False, False)
    assert "keys" in keys.text.partition("You are carrying")[2]


def test_jerichos_walkthrough_ends_with_the_best_return(nine_o_five, monkeypatch):
    import jericho

    from qlda_jax.envs.child import jericho_bridge

    walkthrough = jericho.FrotzEnv(nine_o_five).get_walkthrough()
    monkeypatch.setattr(jericho.FrotzEnv, "get_valid_actions", lambda *_, **__: walkthrough)
    turns = [(game := jericho_bridge.Bridge(nine_o_five)).reset(0)]
    for command in walkthrough:
        turns.append(game.step(turns[-1][1].index(command)))
    assert sum(reward for *_, reward in turns) == game.optimal_return == 1
    assert turns[-1][1] == []
