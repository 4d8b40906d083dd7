import gzip
import json

import numpy as np
import pytest
import yaml
from helpers import ford, qlda, story_of, write_story

from experiments import generate
from qlda_jax.envs.catalog import BUNDLED
from qlda_jax.envs.contract import story_warnings
from qlda_jax.envs.stories import story as story_module
from qlda_jax.envs.stories.script import parse_script, read_script, script_data
from qlda_jax.envs.stories.solver import solve

FORD = json.dumps(ford(), indent=1)


def by_recursion(script, targets, flags, steps_left, combine):
    """The expected return, straight from the definition of the format."""
    total = 0
    for name, chance in targets.items():
        passage = script.passages[name]
        values = [
            by_recursion(script, c.to, flags - c.clears | c.sets, steps_left - 1, combine)
            for c in passage.choices
            if steps_left and c.requires <= flags and c.unless.isdisjoint(flags)
        ]
        total += chance * (passage.reward + (combine(values) if values else 0))
    return total


def test_the_solver_on_the_ford_by_hand():
    # Wading is worth 4. A random player wades within two steps three times in four.
    assert solve(story_of(ford()).graph, 2) == pytest.approx((4, 3))


@pytest.mark.parametrize("seed", [*range(5), "lighthouse"])
def test_the_solver_agrees_with_recursion(seed):
    bundled = seed in BUNDLED
    script = read_script(BUNDLED[seed]) if bundled else parse_script(generate.maze(seed, depth=3))
    limit = 8 if bundled else 5
    expected = [by_recursion(script, script.start, frozenset(), limit, f) for f in (max, np.mean)]
    assert solve(story_module.build_story(script).graph, limit) == pytest.approx(expected)


def test_flags_open_and_close_choices():
    hall = [
        {"text": "Take the key.", "to": "hall", "unless": "key", "sets": "key"},
        {"text": "Drop the key.", "to": "hall", "requires": ["key"], "clears": "key"},
        {"text": "Unlock the door.", "to": "out", "requires": "key"},
    ]
    passages = {
        "hall": {"text": "", "reward": -1, "choices": hall},
        "out": {"text": "", "reward": 9},
    }
    story = story_of({"start": "hall", "passages": passages})
    assert story.graph.num_choices.tolist() == [1, 2, 0]
    assert solve(story.graph, 100).optimal_return == 7


def test_the_bundled_story_is_large_sound_and_survives_being_stored():
    script = read_script(BUNDLED["lighthouse"])
    story = story_module.build_story(script)
    assert len(story.observations) >= 60
    assert story_warnings(story) == []
    assert parse_script(script_data(script)) == script


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.json", FORD.replace("\n", "\r\n").encode("utf-8-sig")),
        ("wide.JSON", FORD.encode("utf-16")),
        ("keys.json", FORD.replace('"text"', '"Text"').replace('"to"', '"TO "').encode()),
        ("packed.json.gz", gzip.compress(FORD.encode())),
        ("plain.yml", yaml.dump(ford(), sort_keys=False).encode()),
        ("bom.yaml", ("# Ford\n---\n" + yaml.dump(ford(), sort_keys=False)).encode("utf-8-sig")),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_script(tmp_path / name) == parse_script(ford())


def test_yaml_leaves_texts_and_names_as_written(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "start: 01\npassages:\n"
        "  01: {text: 10:30, choices: [{text: No, to: 1}]}\n"
        "  1:\n    text: null\n    reward: 1e3\n    choices:\n"
    )
    first, last = read_script(tmp_path / "s.yaml").passages.values()
    assert (first.text, first.choices[0].text, first.choices[0].to) == ("10:30", "No", {"1": 1})
    assert (last.text, last.reward, last.choices) == ("", 1000, ())


@pytest.mark.parametrize("suffix", ["json", "yaml"])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"to": "bank"', '"to": "bnak"', "choice 2: there is no passage 'bnak' (did you mean"),
        ("0.7", "0.6", "passage 'bank': choice 1: probabilities sum to 0.9, not 1"),
        ("0.3", "-0.3", "the probability of 'swept' is negative"),
        ('"swept": {', '"across": {', "duplicate passage 'across'"),
        ('"reward": 10', '"reward": "ten"', "passage 'across': reward must be a finite number"),
        ('"reward": 10', '"reward": true', "reward must be a finite number"),
        ('"reward": 10', '"reward": NaN', "reward must be a finite number"),
        ('"reward": 10', '"reward": 1e30', "beyond the limit"),
        ('"reward": 10', '"rewrad": 10', "unknown field 'rewrad' (did you mean 'reward'?)"),
        ('"text": "Wait.",', "", "the field 'text' is missing"),
        ('"text": "Wait."', '"text": []', "text must be text, not a list"),
        ('"to": "bank"', '"to": "bank", "requires": "boat"', "no choice sets the flag 'boat'"),
        ('"start": "bank"', '"start": "across"', "cannot start at an ending"),
        ('"max_steps": 100', '"max_steps": 0', "max_steps must be a whole number"),
        ('"max_steps": 100', '"format_version": 2', "format_version is 2; this release reads 1"),
        ('"Ford",', '"Ford"', "line 3, column 2"),
        ('"Ford"', "[" * 500_000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_story_gets_one_line_with_the_cause(tmp_path, capsys, suffix, old, new, message):
    path = tmp_path / f"story.{suffix}"
    path.write_text(FORD.replace(old, new))
    status, out, err = qlda(capsys, "train", f"--game={path}", f"--workdir={tmp_path / 'run'}")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert err.startswith(f"qlda: {path}: ")
    assert message in err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["s.json", "s.yaml", "s.json.gz"])
@pytest.mark.parametrize("content", [b"", b"[1]", '{"title": "é"}'.encode("latin-1"), b"\x00\x01"])
def test_a_file_that_is_no_story(tmp_path, capsys, name, content):
    (tmp_path / name).write_bytes(content)
    status, _, err = qlda(capsys, "check", f"--game={tmp_path / name}")
    assert (status, err.count("\n")) == (1, 1)
    assert name in err


def test_too_many_flag_combinations_are_refused(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(story_module, "MAX_STATES", 1000)
    story = ford()
    story["passages"]["bank"]["choices"] = [
        {"text": "", "to": "bank", "sets": n} for n in range(40)
    ]
    status, _, err = qlda(capsys, "check", f"--game={write_story(tmp_path, story)}")
    assert status == 1
    assert "over 1,000 combinations" in err


def test_check_reports_returns_and_likely_slips(tmp_path, capsys):
    story = ford()
    story["passages"]["island"] = {"text": "Nobody comes here."}
    story["passages"]["bank"]["choices"][1]["text"] = "In, wade!"
    status, out, _ = qlda(capsys, "check", f"--game={write_story(tmp_path, story)}")
    assert status == 0
    for part in ("Best possible  4\n", "Random play    4\n", "'island' cannot be", "same words"):
        assert part in out


def test_merge_keys_and_nulls_read_as_in_any_yaml(tmp_path, capsys):
    text = """
start: a
title: ~
passages:
  a:
    text: "null"
    choices:
      - &go {text: Go on., to: b, sets: null}
      - &far {text: Jump., to: c, sets: wet}
      - {<<: *go, text: Run.}
      - {<<: [*far, *go], unless: wet}
  b: &end {text: null, reward: 2, choices: null}
  c: {<<: *end, reward: 3}
"""
    (path := tmp_path / "merged.yaml").write_text(text)
    script = read_script(path)
    assert script == parse_script(yaml.safe_load(text), path.name)
    assert [passage.text for passage in script.passages.values()] == ["null", "", ""]
    assert script.passages["a"].choices[3].to == {"c": 1}
    path.write_text(text.replace("<<: *end", "<<: end"))
    assert "line 13, column 6: << must be" in qlda(capsys, "check", f"--game={path}")[2]
