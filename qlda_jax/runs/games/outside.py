"""Plays outside games on the host, with one compiled call per step for all copies."""

from collections.abc import Mapping

import jax
import numpy as np

from qlda_jax.agents.base import View
from qlda_jax.envs.lockstep import Transcript
from qlda_jax.envs.lockstep import play_episodes
from qlda_jax.envs.lockstep import random_chooser
from qlda_jax.envs.protocol import Turn
from qlda_jax.envs.simulator import Simulator
from qlda_jax.text.bags import Sides
from qlda_jax.text.bags import capacity
from qlda_jax.text.corpus import Corpus
from qlda_jax.learners.acting import act
from qlda_jax.learners.acting import forcing
from qlda_jax.learners.acting import fresh_minds
from qlda_jax._util.compiling import Program
from qlda_jax.data.episodes import NO_CHOICE
from qlda_jax.data.episodes import Episodes
from qlda_jax.runs.exploration import fingerprints
from qlda_jax.runs.exploration import visit_slots
from qlda_jax.runs.games.players import Actor
from qlda_jax.runs.games.players import Played
from qlda_jax.runs.games.players import Player
from qlda_jax.runs.games.players import Rollouts
from qlda_jax.runs.games.players import Sizes
from qlda_jax.runs.games.players import Trials

_MOST_RANDOM_EPISODES = 1000
_act = Program(act, num_static=1)


class HostPlayer(Player):
    """Plays a simulator's copies in lockstep."""

    reserved = Sizes(Sides(1024, 1024), Sides(256, 64), Sides(16, 4), num_actions=2)

    def __init__(self, simulator: Simulator, num_lanes: int) -> None:
        self._simulator, self._num_lanes = simulator, num_lanes

    def bounds(self, rng: np.random.Generator, num_episodes: int) -> tuple[float, float | None]:
        seeds = _seeds(rng, min(num_episodes, _MOST_RANDOM_EPISODES), test=True)
        episodes = play_episodes(self._simulator, seeds, random_chooser(), self._num_lanes, True)
        return float(np.mean([e.total_reward for e in episodes])), self._simulator.optimal_return

    def play(
        self, actor: Actor, num_episodes: int, rng: np.random.Generator, test: bool = False
    ) -> Played:
        ids: Sides[dict[str, int]] = Sides({}, {})
        transcripts = self.transcripts(actor, _seeds(rng, num_episodes, test), rng, test)
        return Played(_episodes(transcripts, ids), Sides(*map(list, ids)))

    def rollouts(self, actor: Actor) -> Rollouts:
        return _HostRollouts(self, actor, self._num_lanes)

    def transcripts(
        self,
        actor: Actor,
        seeds: list[int],
        rng: np.random.Generator,
        test: bool = False,
        forced: Mapping[tuple[int, int], int] = {},
    ) -> list[Transcript]:
        """Plays an episode per seed. `forced` holds choices by episode and time."""
        minds = fresh_minds(actor.agent, self._num_lanes)
        visits = np.array(actor.exploration.visits)
        exploration = actor.exploration._replace(visits=visits)
        num_actions = actor.sizes.num_actions

        def choose(playing: dict[int, Transcript]) -> list[int]:
            nonlocal minds, num_actions
            turns, first = [Turn("", ())] * self._num_lanes, np.ones(self._num_lanes, bool)
            imposed = np.full(self._num_lanes, -1)
            for lane, episode in playing.items():
                turns[lane], first[lane] = episode.turns[-1], not episode.choices
                imposed[lane] = forced.get((episode.number, len(episode.choices)), -1)
            num_actions = capacity(max(len(turn.actions) for turn in turns), num_actions)
            view, slots = view_turns(turns, actor.met, actor.sizes.width, num_actions)
            gumbel = np.zeros(slots.shape, np.float32)
            gumbel[view.offered] = rng.gumbel(size=np.sum(view.offered))
            penalty, push = exploration.repeat_penalty, exploration.push(slots, gumbel)
            if forced:
                push = push + forcing(imposed, num_actions) * view.offered
            choice, minds = _act(
                actor.agent, actor.params, penalty, minds, first, view, slots, push
            )
            lanes = list(playing)
            chosen = np.asarray(choice)[lanes]
            np.add.at(visits, slots[lanes, chosen], 1)
            return chosen.tolist()

        return play_episodes(self._simulator, seeds, choose, self._num_lanes, test)


class _HostRollouts(Rollouts):
    least_budget = 3000

    def __init__(self, player: HostPlayer, actor: Actor, num_lanes: int) -> None:
        self.texts, self.first_batch = Sides([], []), min(num_lanes, 16)
        self._player, self._actor = player, actor
        self._ids: Sides[dict[str, int]] = Sides({}, {})

    def play(self, trials: Trials) -> tuple[Episodes, np.ndarray]:
        places = np.nonzero(trials.time >= 0)
        columns = (x.tolist() for x in (places[0], trials.time[places], trials.choice[places]))
        forced = {(number, time): choice for number, time, choice in zip(*columns, strict=True)}
        unused = np.random.default_rng(0)  # The policy is greedy.
        played = self._player.transcripts(self._actor, trials.seed.tolist(), unused, forced=forced)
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
    turns: list[Turn], met: Sides[Corpus], width: Sides[int], num_actions: int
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
        met.observation.encode(observations, len(observations), width.observation),
        jax.tree.map(spread, met.action.encode(actions, len(actions), width.action)),
        offered,
    )
    return view, visit_slots(fingerprints(observations)[:, None], spread(fingerprints(actions)))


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
