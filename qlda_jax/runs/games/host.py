"""Plays a game on the host, with one compiled call per step for all its copies."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from qlda_jax._util import signals
from qlda_jax._util.compiling import compiled
from qlda_jax.agents.base import View
from qlda_jax.data.episodes import NO_CHOICE, Episodes, Played
from qlda_jax.envs.lockstep import Transcript, play_episodes, random_chooser
from qlda_jax.envs.protocol import Turn
from qlda_jax.learners.acting import Actor, AgentState, Exploration, forcing
from qlda_jax.learners.texts import NUM_SLOTS, hash_texts, visit_slots
from qlda_jax.runs.games.players import Player
from qlda_jax.runs.probing.rollouts import Rollouts, Trials
from qlda_jax.text.bags import Sides, capacity
from qlda_jax.text.corpus import Corpus

_MOST_RANDOM_EPISODES = 1000


class HostPlayer(Player):
    """Plays a simulator's copies in lockstep."""

    def play(
        self,
        exploration: Exploration,
        num_episodes: int,
        rng: np.random.Generator,
        test: bool = True,
    ) -> Played:
        ids: Sides[dict[str, int]] = Sides({}, {})
        transcripts = self.transcripts(exploration, _seeds(rng, num_episodes, test), rng, test)
        return Played(_episodes(transcripts, ids), Sides(*map(list, ids)))

    def bounds(self, rng: np.random.Generator, num_episodes: int) -> tuple[float, float | None]:
        seeds = _seeds(rng, min(num_episodes, _MOST_RANDOM_EPISODES), test=True)
        episodes = play_episodes(self.game, seeds, random_chooser(), self.config.num_copies, True)
        return float(np.mean([e.total_reward for e in episodes])), self.game.optimal_return

    def transcripts(
        self,
        exploration: Exploration,
        seeds: list[int],
        rng: np.random.Generator,
        test: bool = False,
        forced: Mapping[tuple[int, int], int] = {},
    ) -> list[Transcript]:
        """Plays an episode per seed. `forced` holds choices by episode and time."""
        snapshot, num_lanes = self.snapshot, self.config.num_copies
        actor, states = (
            Actor(self.agent, snapshot.policy_params),
            initial_states(self.agent, num_lanes),
        )
        num_actions, visits = snapshot.sizes.num_actions, self._visits(exploration)

        def choose(playing: dict[int, Transcript]) -> list[int]:
            nonlocal states, num_actions
            signals.check_stop()
            turns, first = [Turn("", ())] * num_lanes, np.ones(num_lanes, bool)
            imposed = np.full(num_lanes, -1)
            for lane, episode in playing.items():
                turns[lane], first[lane] = episode.turns[-1], not episode.choices
                imposed[lane] = forced.get((episode.number, len(episode.choices)), -1)
            num_actions = capacity(max(len(turn.actions) for turn in turns), num_actions)
            view, slots = view_turns(turns, snapshot.corpora, snapshot.sizes.width, num_actions)
            push = exploration.push(visits, slots) + forcing(imposed, num_actions) * view.offered
            lanes = (states, first, view, slots, push, rng.random(num_lanes))
            choice, states = _act(actor, rule, *lanes)
            chosen = np.asarray(choice)[list(playing)]
            np.add.at(visits, slots[list(playing), chosen], 1)
            return chosen.tolist()

        rule = jax.device_put(jax.tree.map(np.float32, exploration._replace(bonus=None)))
        return play_episodes(self.game, seeds, choose, num_lanes, test)

    def _visits(self, exploration: Exploration) -> np.ndarray:
        replay = self.snapshot.replay
        if exploration.bonus is None:
            return np.zeros(NUM_SLOTS, int)
        passages, actions = map(hash_texts, self.snapshot.texts)
        slots = visit_slots(passages[replay.observation], actions[replay.chosen])
        return np.bincount(slots[replay.choice != NO_CHOICE], minlength=NUM_SLOTS)


class HostRollouts(Rollouts):
    """The greedy policy's trials, on a game that the host plays."""

    least_budget = 3000

    def __init__(self, player: HostPlayer) -> None:
        self.texts, self.first_batch = Sides([], []), min(player.config.num_copies, 16)
        self._player = player
        self._ids: Sides[dict[str, int]] = Sides({}, {})

    def play(self, trials: Trials) -> tuple[Episodes, np.ndarray]:
        places = np.nonzero(trials.time >= 0)
        columns = (x.tolist() for x in (places[0], trials.time[places], trials.choice[places]))
        forced = {(number, time): choice for number, time, choice in zip(*columns, strict=True)}
        unused = np.random.default_rng(0)  # The policy is greedy.
        played = self._player.transcripts(
            self._player.greedy, trials.seed.tolist(), unused, forced=forced
        )
        episodes, passages = _episodes(played, self._ids), self._ids.observation
        endings = [passages.setdefault(own.turns[-1].text, len(passages)) for own in played]
        for texts, ids in zip(self.texts, self._ids, strict=True):
            texts[:] = ids
        self.effort += len(episodes.choice)
        return episodes, np.array(endings)


def _seeds(rng: np.random.Generator, count: int, test: bool) -> list[int]:
    """Training and evaluation draw from different halves of the seeds, so they never share one."""
    return (rng.integers(2**30, size=count) + test * 2**30).tolist()


def view_turns(
    turns: list[Turn], corpora: Sides[Corpus], width: Sides[int], num_actions: int
) -> tuple[View, np.ndarray]:
    """Returns what the agent sees in each lane, and the actions' visit slots."""
    observations = [turn.text for turn in turns]
    actions = [action for turn in turns for action in turn.actions]
    offered = np.arange(num_actions) < np.array([len(turn.actions) for turn in turns])[:, None]

    def spread(rows: np.ndarray) -> np.ndarray:
        padded = np.zeros((*offered.shape, *rows.shape[1:]), rows.dtype)
        padded[offered] = rows
        return padded

    view = View(
        corpora.observation.encode(observations, len(observations), width.observation),
        jax.tree.map(spread, corpora.action.encode(actions, len(actions), width.action)),
        offered,
    )
    return view, visit_slots(hash_texts(observations)[:, None], spread(hash_texts(actions)))


def _episodes(transcripts: list[Transcript], ids: Sides[dict[str, int]]) -> Episodes:
    """Numbers the texts by `ids`, which gain those that are new."""
    length, turns, choice, reward = [], [], [], []
    for transcript in transcripts:
        cut_off = bool(transcript.turns[-1].actions)
        rewards = [turn.reward for turn in transcript.turns[1:]]
        rewards[0] += transcript.turns[0].reward
        length.append(len(rewards) + cut_off)
        turns += transcript.turns[: length[-1]]
        choice += transcript.choices + [NO_CHOICE] * cut_off
        reward += rewards + [0.0] * cut_off
    observation = [ids.observation.setdefault(t.text, len(ids.observation)) for t in turns]
    actions = [ids.action.setdefault(a, len(ids.action)) for t in turns for a in t.actions]
    columns = (length, observation, [len(turn.actions) for turn in turns], actions, choice)
    return Episodes._make([*(np.array(x, np.int32) for x in columns), np.array(reward)])


@compiled(num_static=2)
def initial_states(agent: Any, num_lanes: int) -> AgentState:
    """Returns the states of episodes that have not begun."""
    return AgentState.initial(agent, num_lanes)


@compiled(num_static=0)
def _act(actor: Actor, exploration: Exploration, *lanes: Any) -> tuple[jax.Array, AgentState]:
    return actor.act(exploration, *lanes)[:2]
