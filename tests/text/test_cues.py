import random

import jax
import numpy as np
import pytest

from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import hash_texts
from qlda_jax.text.cues.bank import NO_CUE, WIDTHS, CueBank
from qlda_jax.text.cues.reader import REACH, Reader
from qlda_jax.text.cues.table import GameCues
from qlda_jax.text.tokens import tokenize

NOUNS = ["fig", "nut", "yam", "red plum", "red bean", "oat"]
FORMS = ["The king asks for the {}.", "A {} lies by the {}.", "Bag:\n  a {}\n", "Do not eat {}!"]


def cues_of(reader, actions):
    groups = reader.cues(actions).action
    return [{cue for own in groups[i : i + 3] for cue in own} for i in range(0, len(groups), 3)]


def random_turns(rng, count, nouns=NOUNS):
    for _ in range(count):
        said = [form.format(*rng.sample(nouns, 2)) for form in rng.choices(FORMS, k=2)]
        actions = [f"{rng.choice(['take', 'eat'])} the {noun}" for noun in rng.sample(nouns, 3)]
        yield "\n".join(said), actions


def test_a_match_names_the_words_around_it_and_whether_it_is_past():
    reader = Reader(tokenize).read("The king asks for the fig. Nobody wants a nut.")
    fig, nut, yam = cues_of(reader, ["Take the fig", "Take the nut", "Take the yam"])
    assert {'match: take _ | after "for"', 'match: take _ | somewhere after "king"'} <= fig - nut
    assert yam == {"order: ^ take", "order: take yam"}
    reader.take("Take the yam")
    fig, _, yam = cues_of(reader.read("A hall."), ["Take the fig", "Take the nut", "Take the yam"])
    assert 'earlier: take _ | after "for"' in fig
    assert not any(cue.startswith("match") for cue in fig)
    assert {"episode: take | tried 1+", "episode: take | right after take of the same"} <= yam


def test_a_count_of_tries_has_the_cues_of_the_lower_counts():
    reader, counts = Reader(tokenize).read("A door."), []
    for _ in range(5):
        reader.take("kick door")
        counts.append({c for c in cues_of(reader.read("A door."), ["kick door"])[0] if "here" in c})
    assert counts[0] < counts[1] < counts[2] == counts[4]


def test_a_heading_lasts_until_an_empty_line():
    reader = Reader(tokenize).read("Ingredients:\n  red plum\n  oat\n\nfig")
    found = cues_of(reader, ["take red plum", "take oat", "take fig"])
    assert ['match: take _ | under "ingredients"' in own for own in found] == [True, True, False]


def test_an_exit_is_known_by_where_its_room_was_named():
    reader = Reader(tokenize).read("You are in the hall.")
    reader.take("go west")
    reader.read("You are in the shed. To the east is the hall. To the west is the barn.")
    east, west = cues_of(reader, ["go east", "go west"])
    assert 'episode: go | beside what stood after "are in"' in east - west


@pytest.mark.parametrize("seed", range(5))
def test_matches_do_not_depend_on_what_things_are_called(seed):
    def matches(nouns):
        reader = Reader(tokenize)
        for text, actions in random_turns(random.Random(seed), 12, nouns):
            for own in cues_of(reader.read(text), actions):
                named = {word for noun in nouns for word in noun.split()}
                yield {cue for cue in own if named.isdisjoint(tokenize(cue))}
            reader.take(actions[0])

    assert list(matches(NOUNS)) == list(matches(["zo", "qa", "vi", "ku lo", "ku ma", "xe"]))


@pytest.mark.parametrize("seed", range(5))
def test_what_a_reader_keeps_between_steps_changes_nothing(seed):
    rng, reader = random.Random(seed), Reader(tokenize)
    for text, actions in random_turns(rng, 2 * REACH):
        twin = reader.read(text).copy()
        twin._matched = {}
        assert reader.cues(actions) == twin.cues(actions)
        assert reader.cues_of_some(actions, [2]).action == twin.cues(actions).action[-3:]
        reader.take(rng.choice(actions))


@pytest.mark.parametrize("seed", range(3))
def test_a_table_gives_the_cues_that_a_reader_does(seed):
    rng = random.Random(seed)
    turns = list(random_turns(rng, 30)) + [("A long road.", ["take the fig"] * 3)] * (REACH + 2)
    turns += [(text, ["tie fig to nut", "tie nut to fig", "eat the oat"]) for text, _ in turns[:2]]
    texts = Sides([text for text, _ in turns], [action for _, own in turns for action in own])
    known, table = GameCues(texts, tokenize).with_known(Sides((), ()))
    assert {cue.partition(":")[0] for cue in known.action} == {"order", "match", "earlier"}
    reader, bank, earlier = Reader(tokenize), CueBank(known), np.zeros(REACH, np.uint32)
    look_up = jax.jit(type(table).rows)
    for text, actions in turns:
        hashes = Sides(hash_texts([text])[0], hash_texts(actions))
        wanted = bank.rows_of([reader.read(text).cues(actions)]).action[0]
        for ours, theirs in zip(look_up(table, hashes, earlier).action, wanted, strict=True):
            assert sorted(filter(None, ours.tolist())) == sorted(filter(None, theirs.tolist()))
        earlier = np.append(hashes.observation, earlier[:-1])
        reader.take(actions[0])


def test_a_table_declines_an_agent_that_knows_the_episode():
    cues = GameCues(Sides(["a fig"], ["take fig"]), tokenize)
    assert cues.table(Sides([], ["episode: take | tried 1+"])) is None
    assert cues.with_known(Sides([], ["episode: take | tried 1+"]))[0].action == [""]


def test_a_bank_learns_recurring_cues_and_reads_the_first_known_ones():
    shelf = CueBank(Sides([], ["c"])).shelves.action
    many = tuple(f"x{n}" for n in range(2 * WIDTHS.action))
    numbers = np.array(shelf.numbers([("a", "b", "c"), ("a",), ("b", "d"), (*many, "c")]))
    assert list(shelf.recurring(numbers[:, None], np.array([0, 0, 1, 2]), 2)) == ["b"]
    shelf.learn(["c", "b"])
    assert shelf.rows(numbers)[:, :2].tolist() == [[2, 1], [NO_CUE] * 2, [2, NO_CUE], [1, NO_CUE]]
