"""Plays TextWorld's games, with the turns that `textworld.start` gives.

That function describes the room and searches the rules at every step, which is four fifths of its
time. A game of tw-make's has no chance in it, so here each is done once per state of the world,
and a line of play that was met before needs no interpreter at all.
"""

import dataclasses
import functools
import re
import struct
import warnings
from typing import Any, NamedTuple

import jericho
import textworld
from textworld.generator.inform7 import Inform7Game

_MOST_REMEMBERED = 200_000
_MOST_GAMES = 1000
# The prompt, and the status line with its move counter.
_STATUS = re.compile(r"\n>[^\n]*\s*\Z")
_COUNTERS = re.compile(r"<score>\n(-?\d+).*?</moves>", re.DOTALL)
_TRACE = re.compile(r"\[([^]]+)\]\n?")
_ENDING = re.compile(r"\*\*\* (The End|You lost!) \*\*\*")


class _Rules:
    """A game's logic. A state is the set of facts in which it differs from the start."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.game = textworld.Game.load(path[: -len("z8")] + "json")
        self.inform = Inform7Game(self.game)
        self.actions: dict[Any, Any] = {}  # States share one object for each action.


class _View(NamedTuple):
    room: str
    inventory: str


@dataclasses.dataclass(frozen=True, eq=False)
class _Moment:
    """A point in a line of play."""

    response: str
    view: _View
    changes: frozenset
    score: int
    ended: bool


_rules = functools.lru_cache(_MOST_GAMES)(_Rules)
_starts: dict[_Rules, tuple[_Moment, Any]] = {}
_moments: dict[tuple[_Moment, str], _Moment] = {}
_views: dict[tuple[_Rules, frozenset, bytes], _View] = {}


class Bridge:
    """One copy. A turn's text is the objective, the last response, the room and the inventory."""

    _now: _Moment
    _commands: list[str]

    def __init__(self, folds: dict[str, list[str]], optimal_return: float | None) -> None:
        self._folds, self.optimal_return = folds, optimal_return
        self._machine: Any = None
        self._loaded: str | None = None

    def reset(self, seed: int) -> tuple[str, list[str], float]:
        """Starts one of the training games. Its opening is left out: it is mostly a banner."""
        return self._reset(seed, "train")

    def reset_dev(self, seed: int) -> tuple[str, list[str], float]:
        """Starts one of the games for tuning."""
        return self._reset(seed, "dev")

    def reset_test(self, seed: int) -> tuple[str, list[str], float]:
        """Starts one of the held-out games."""
        return self._reset(seed, "test")

    def step(self, index: int) -> tuple[str, list[str], float]:
        """Takes an action. The reward is the change in score."""
        before, command = self._now, self._commands[index]
        if (before, command) in _moments:
            self._now = _moments[before, command]
            self._unplayed.append(command)
        else:
            self._now = _remember(_moments, (before, command), self._play(command))
        return self._turn(self._now.score - before.score)

    def _reset(self, seed: int, fold: str) -> tuple[str, list[str], float]:
        paths = self._folds[fold]
        self._rules = _rules(paths[seed % len(paths)])
        start = _starts.get(self._rules)
        self._now, self._saved = start or _remember(_starts, self._rules, self._boot(), _MOST_GAMES)
        self._unplayed: list[str] = []  # What the interpreter is behind by, from `_saved` if set.
        return self._turn(0)

    def _turn(self, reward: float) -> tuple[str, list[str], float]:
        now = self._now
        self._commands = [] if now.ended else _admissible(self._rules, now.changes)[1]
        parts = (self._rules.game.objective, now.response, *now.view)
        return "\n".join(dict.fromkeys(p.strip() for p in parts if p)), self._commands, reward

    def _load(self) -> None:
        self._loaded = self._rules.path
        with warnings.catch_warnings():  # Jericho reads no score here; the game prints it.
            warnings.simplefilter("ignore", jericho.UnsupportedGameWarning)
            if self._machine is None:
                self._machine = jericho.FrotzEnv(self._loaded, seed=1)
            else:
                self._machine.close()
                self._machine.load(self._loaded, seed=1)

    def _boot(self) -> tuple[_Moment, Any]:
        self._load()
        for command in ("tw-extra-infos score", "tw-trace-actions"):
            self._send(command)
        return _Moment(
            "", self._view(frozenset()), frozenset(), 0, False
        ), self._machine.get_state()

    def _play(self, command: str) -> _Moment:
        if self._saved:
            if self._loaded != self._rules.path:
                self._load()
            self._machine.set_state(self._saved)
        for earlier in self._unplayed:
            self._send(earlier)
        self._saved, self._unplayed = None, []
        before = self._machine.get_state()
        output, changes = self._send(command), self._now.changes
        for trace in _TRACE.findall(output):
            event, succeeded, _ = trace.partition(" - succeeded")
            if succeeded and "(" not in event:
                changes = _after(self._rules, changes, event)
        ended, counters = bool(_ENDING.search(output)), _COUNTERS.search(output)
        view = self._last_view(before, command) if ended else self._view(changes)
        score = int(counters[1]) if counters else self._now.score
        return _Moment(_prose(output), view, changes, score, ended)

    def _view(self, changes: frozenset) -> _View:
        saved = self._machine.get_state()
        # The facts don't say in which order things are listed.
        key = self._rules, changes, _object_tree(saved[0])
        if key in _views:
            return _views[key]
        texts = []
        for command in ("look", "inventory"):
            texts.append(_prose(self._send(command)).strip())
            self._machine.set_state(saved)
        return _remember(_views, key, _View(*texts))

    def _last_view(self, before: Any, command: str) -> _View:
        """An ended game takes no command, so its last step is repeated with the view asked for."""
        self._machine.set_state(before)
        tags = ("description", "inventory")
        for tag in tags:
            self._send(f"tw-extra-infos {tag}")
        output = self._send(command)
        found = (re.search(f"<{tag}>(.*?)</{tag}>", output, re.DOTALL) for tag in tags)
        texts = zip(found, self._now.view)
        return _View(*(_prose(new[1]).strip() if new else old for new, old in texts))

    def _send(self, command: str) -> str:
        return self._machine.step(command)[0]


def _remember(memory: dict, key: Any, value: Any, most: int = _MOST_REMEMBERED) -> Any:
    if len(memory) >= most:
        memory.clear()
    memory[key] = value
    return value


def _prose(output: str) -> str:
    return _STATUS.sub("", _TRACE.sub("", _COUNTERS.sub("", output)))


def _object_tree(memory: Any) -> bytes:
    """Returns each object's parent, sibling and child (Z-Machine Standard 1.1, section 12.3.2)."""
    first = struct.unpack_from(">H", memory, 0x0A)[0] + 126
    end = struct.unpack_from(">H", memory, first + 12)[0]  # Inform puts the properties next.
    return memory[first:end].reshape(-1, 14)[:, 6:12].tobytes()


@functools.lru_cache(_MOST_REMEMBERED)
def _admissible(rules: _Rules, changes: frozenset) -> tuple[list[Any], list[str]]:
    """Returns the actions that the rules allow, and their commands."""
    state, knowledge = rules.game.world.state.copy(), rules.game.kb
    for fact in changes:
        (state.remove_fact if state.is_fact(fact) else state.add_fact)(fact)
    held = {fact.name for fact in state.facts}
    possible = [r for r in knowledge.rules.values() if all(p.name in held for p in r.preconditions)]
    found = state.all_applicable_actions(possible, knowledge.types.constants_mapping)
    actions = [rules.actions.setdefault(action, action) for action in found]
    return actions, sorted(set(rules.inform.gen_commands_from_actions(actions)))


@functools.lru_cache(_MOST_REMEMBERED)
def _after(rules: _Rules, changes: frozenset, event: str) -> frozenset:
    """Returns the state after something that the interpreter says has happened."""
    action = rules.inform.detect_action(event, _admissible(rules, changes)[0])
    if action is None:
        return changes
    at_start = rules.game.world.state.is_fact
    changed = {f for f in action.added if not at_start(f)} | set(filter(at_start, action.removed))
    return changes.difference(action.added, action.removed) | changed
