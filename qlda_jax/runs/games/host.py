"""Plays a game on the host, with one compiled call per step for all its copies."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from qlda_jax._util import signals
from qlda_jax._util.compiling import compiled
from qlda_jax.agents.base import AgentState, Params, View, initial_state
from qlda_jax.data.episodes import NO_CHOICE, Episodes, Played
from qlda_jax.envs.lockstep import Transcript, play_episodes, random_chooser
from qlda_jax.envs.protocol import Turn
from qlda_jax.learners.acting import Actor, Exploration, forcing
from qlda_jax.learners.graph import Novelty
from qlda_jax.learners.td.packing import BLOCK
from qlda_jax.runs.games.notes import Notes, view_cues
from qlda_jax.runs.games.players import Player, Sample
from qlda_jax.runs.probing.rollouts import Rollouts, Trials, luck_at
from qlda_jax.text.bags import Sides, capacity
from qlda_jax.text.corpus import Corpus, hash_texts
from qlda_jax.text.cues.bank import CueBank, stacked

_MOST_RANDOM_EPISODES = 1000


class HostPlayer(Player):
    """Plays a simulator's copies in lockstep."""

    def play(self, exploration: Exploration, sample: Sample) -> Played:
        seeds = _seeds(sample.generator(), sample.size, sample.fold)
        return _played(self.transcripts(exploration, seeds, fold=sample.fold))

    def explore(
        self,
        exploration: Exploration,
        num_episodes: int,
        rng: np.random.Generator,
        novelty: Novelty | None,
        num_pairs: int,
        bank: CueBank | None,
    ) -> tuple[Played, Sides[np.ndarray]]:
        """Plays a round of training, which begins with a `Match` against the kept parameters.

        Also returns the numbers in `bank` of each step's and each action's groups of cues.
        """
        seeds, snapshot = _seeds(rng, num_episodes - num_pairs, "train"), self.snapshot
        split = snapshot.corpora.action.tokenizer
        theirs, ours = (Notes(bank, split, kept=True) if bank else None for _ in range(2))
        rival = self.transcripts(
            Exploration(), seeds[:num_pairs], params=snapshot.kept, notes=theirs
        )
        training: Any = {"params": snapshot.params, "novelty": novelty, "num_greedy": num_pairs}
        own = self.transcripts(exploration, seeds, notes=ours, **training)
        both = (notes.steps for notes in (theirs, ours) if notes)
        steps = [step for noted in both for number in sorted(noted) for step in noted[number]]
        return _played(rival + own), stacked(steps)

    def bounds(self, sample: Sample) -> tuple[np.ndarray, float | None]:
        seeds = _seeds(sample.generator(), sample.size, sample.fold)[:_MOST_RANDOM_EPISODES]
        lanes = self.config.num_copies
        episodes = play_episodes(self.game, seeds, random_chooser(), lanes, sample.fold)
        return np.array([own.total_reward for own in episodes]), self.game.optimal_return

    def transcripts(
        self,
        exploration: Exploration,
        seeds: list[int],
        *,
        fold: str = "train",
        forced: Mapping[tuple[int, int], int] = {},
        params: Params | None = None,
        novelty: Novelty | None = None,
        num_greedy: int = 0,
        notes: Notes | None = None,
    ) -> list[Transcript]:
        """Plays an episode per seed. `forced` holds choices by episode and time."""
        snapshot, num_lanes = self.snapshot, self.config.num_copies
        actor = Actor(self.agent, params or snapshot.policy_params)
        states, num_actions = initial_states(self.agent, num_lanes), snapshot.sizes.num_actions
        if self.agent.independent_actions:  # Padding costs little, and each size is compiled.
            num_actions = BLOCK if num_actions <= BLOCK else 2 * BLOCK
        reads_cues = any(snapshot.sizes.num_cues)
        if reads_cues and not notes:
            notes = Notes(CueBank(snapshot.cues), snapshot.corpora.action.tokenizer)

        def choose(playing: dict[int, Transcript]) -> list[int]:
            nonlocal states, num_actions
            signals.check_stop()
            turns, lanes = [Turn("", ())] * num_lanes, list(playing)
            number, seed, time, imposed = columns = np.zeros((4, num_lanes), int)
            for lane, episode in playing.items():
                turns[lane], moment = episode.turns[-1], (episode.number, len(episode.choices))
                columns[:, lane] = episode.number, episode.seed, moment[1], forced.get(moment, -1)
            num_actions = capacity(max(len(turn.actions) for turn in turns), num_actions)
            view = view_turns(turns, snapshot.corpora, snapshot.sizes.width, num_actions)
            if notes:
                steps = notes.read(playing)
                if reads_cues:
                    view = view._replace(cues=view_cues(notes.bank, steps, view.offered))
            push = forcing(imposed, num_actions) * view.offered
            if novelty:
                push, slots = novelty.offer(jax.device_get(states.history), time == 0, view.hashes)
                push *= exploration.bonus
            inputs = (states, time == 0, view, push, luck_at(seed, time), number >= num_greedy)
            choice, states = _act(actor, rule, *inputs)
            chosen = np.asarray(choice)[lanes]
            if novelty:
                np.add.at(novelty.visits, slots[lanes, chosen], 1)
            return chosen.tolist()

        rule = jax.device_put(jax.tree.map(np.float32, exploration._replace(bonus=None)))
        played = play_episodes(self.game, seeds, choose, num_lanes, fold)
        if notes:
            notes.read({})
        return played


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
        played = self._player.transcripts(self._player.greedy, trials.seed.tolist(), forced=forced)
        episodes, passages = _episodes(played, self._ids), self._ids.observation
        endings = [passages.setdefault(own.turns[-1].text, len(passages)) for own in played]
        for texts, ids in zip(self.texts, self._ids, strict=True):
            texts[:] = ids
        self.effort += len(episodes.choice)
        return episodes, np.array(endings)


def _seeds(rng: np.random.Generator, count: int, fold: str) -> list[int]:
    """The test fold has the upper half of the seeds, so it shares none with another."""
    return (rng.integers(2**30, size=count) + (fold == "test") * 2**30).tolist()


def view_turns(
    turns: list[Turn], corpora: Sides[Corpus], width: Sides[int], num_actions: int
) -> View:
    """Returns what the agent sees in each lane."""
    observations = [turn.text for turn in turns]
    actions = [action for turn in turns for action in turn.actions]
    offered = np.arange(num_actions) < np.array([len(turn.actions) for turn in turns])[:, None]

    def spread(rows: np.ndarray) -> np.ndarray:
        padded = np.zeros((*offered.shape, *rows.shape[1:]), rows.dtype)
        padded[offered] = rows
        return padded

    return View(
        corpora.observation.encode(observations, len(observations), width.observation),
        jax.tree.map(spread, corpora.action.encode(actions, len(actions), width.action)),
        offered,
        Sides(hash_texts(observations), spread(hash_texts(actions))),
    )


def _played(transcripts: list[Transcript]) -> Played:
    ids: Sides[dict[str, int]] = Sides({}, {})
    return Played(_episodes(transcripts, ids), Sides(*map(list, ids)))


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


@compiled(num_static=2, brief=True)
def initial_states(agent: Any, num_lanes: int) -> AgentState:
    """Returns the states of episodes that have not begun."""
    return initial_state(agent, num_lanes)


@compiled(num_static=0)
def _act(actor: Actor, exploration: Exploration, *lanes: Any) -> tuple[jax.Array, AgentState]:
    return actor.act(exploration, *lanes)[:2]
