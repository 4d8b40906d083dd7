"""Rolls stories out inside `jit`. A lane that finishes an episode starts the next at once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlda_jax._util.compiling import program
from qlda_jax.agents.base import Agent, Params
from qlda_jax.data.episodes import NO_CHOICE, Episodes, Steps
from qlda_jax.envs.stories.solver import solve
from qlda_jax.envs.stories.story import Graph, Story
from qlda_jax.learners.acting import Mind, act, fresh_minds, view_of
from qlda_jax.runs.exploration import Exploration, fingerprints, visit_slots
from qlda_jax.runs.games.players import Actor, Played, Player, Sizes
from qlda_jax.runs.probing.stories import StoryRollouts
from qlda_jax.text.bags import Bag, Sides, round_up
from qlda_jax.text.corpus import Corpus

_CHUNK_STEPS = 16


class _Lanes(NamedTuple):
    state: jax.Array  # [B]
    time: jax.Array  # [B] choices made; -1 between episodes
    episode: jax.Array  # [B]
    num_started: jax.Array  # []
    minds: Mind
    exploration: Exploration


class _World(NamedTuple):
    graph: Graph
    banks: Sides[Bag]
    fingerprints: Sides[np.ndarray]
    max_steps: int
    num_episodes: int


class StoryPlayer(Player):
    """Plays a story on the device."""

    def __init__(self, story: Story, num_lanes: int) -> None:
        self._texts = Sides(story.observations, story.actions)
        self._fingerprints = Sides(*map(fingerprints, self._texts))
        whole = Sides(*map(Corpus, self._texts))
        self.reserved = Sizes(
            num_texts=Sides(*(round_up(len(side), 64) for side in whole)),
            num_words=Sides(*(round_up(len(side.vocabulary), 128) for side in whole)),
            width=Sides(*(round_up(side.width, 8) for side in whole)),
            num_actions=int(story.graph.num_choices.max()),
        )
        self._story, self._num_lanes = story, num_lanes
        self._graph = jax.device_put(story.graph)

    def bounds(self, rng: np.random.Generator, num_episodes: int) -> tuple[float, float]:
        solution = solve(self._story.graph, self._story.max_steps)
        return solution.random_return, solution.optimal_return

    def rollouts(self, actor: Actor) -> StoryRollouts:
        return StoryRollouts(self._story, actor, self._banks(actor))

    def _banks(self, actor: Actor) -> Sides[Bag]:
        sides = zip(self._texts, actor.met, self.reserved.width, strict=True)
        return Sides(*(met.encode(own, len(own), width) for own, met, width in sides))

    def play(
        self, actor: Actor, num_episodes: int, rng: np.random.Generator, test: bool = False
    ) -> Played:
        banks = self._banks(actor)
        world = _World(self._graph, banks, self._fingerprints, self._story.max_steps, num_episodes)
        idle = np.full(self._num_lanes, -1, np.int32)
        minds = fresh_minds(actor.agent, self._num_lanes)
        lanes = (idle + 1, idle, idle, np.int32(0), minds, actor.exploration)
        world, lanes = jax.device_put((world, _Lanes._make(lanes)))
        chunks = []
        while lanes.num_started.item() < num_episodes or np.max(np.asarray(lanes.time)) >= 0:
            seed = rng.integers(2**31, dtype=np.int32)
            lanes, chunk = _roll(
                actor.agent, self.reserved.num_actions, actor.params, world, lanes, seed
            )
            chunks.append(jax.device_get(chunk))
        steps, episode, state, arrival = jax.tree.map(
            lambda *x: np.concatenate(x).reshape(-1, *x[0].shape[2:]), *chunks
        )
        # Rewards are looked up here, where they keep their double precision.
        rewards = self._story.graph.reward
        reward = rewards[arrival] * (steps.choice != NO_CHOICE) + rewards[state] * steps.first
        episodes = Episodes.from_steps(steps._replace(reward=reward), episode)
        return Played(episodes, self._texts)


@program(num_static=2)
def _roll(
    agent: Agent,
    num_actions: int,
    params: Params,
    world: _World,
    lanes: _Lanes,
    seed: jax.Array,
) -> tuple[_Lanes, tuple[Steps, jax.Array, jax.Array, jax.Array]]:
    """Plays `_CHUNK_STEPS` steps. Returns them with their episode, state and next state."""
    graph = jax.tree.map(jnp.asarray, world.graph)
    num_outcomes = graph.chances.shape[1]

    def follow(choice: jax.Array, gumbel: jax.Array) -> jax.Array:
        return graph.targets[choice, jnp.argmax(jnp.log(graph.chances[choice]) + gumbel, -1)]

    def step(lanes: _Lanes, gumbel: jax.Array) -> tuple[_Lanes, tuple]:
        for_start, for_outcome, for_choice = jnp.split(gumbel, [num_outcomes, 2 * num_outcomes], 1)
        number = lanes.num_started + jnp.cumsum(lanes.time < 0) - 1
        first = (lanes.time < 0) & (number < world.num_episodes)
        time = jnp.where(first, 0, lanes.time)
        episode = jnp.where(first, number, jnp.where(time < 0, -1, lanes.episode))
        state = jnp.where(first, follow(jnp.zeros_like(time), for_start), lanes.state)
        playing = (time >= 0) & (time < world.max_steps)

        slot = jnp.arange(num_actions)
        choices = graph.first_choice[state, None] + slot
        actions = jnp.where(slot < graph.num_choices[state, None], graph.choice_text[choices], -1)
        observation = graph.text[state]
        view = view_of(world.banks, observation, jnp.where(playing[:, None], actions, -1))
        slots = visit_slots(
            world.fingerprints[0][observation, None], world.fingerprints[1][actions]
        )
        penalty, push = lanes.exploration.repeat_penalty, lanes.exploration.push(slots, for_choice)
        choice, minds = act(agent, params, penalty, lanes.minds, first, view, slots, push)
        visits = jnp.asarray(lanes.exploration.visits).at[minds.recent[:, -1]].add(playing)
        exploration = lanes.exploration._replace(visits=visits)

        arrival = follow(graph.first_choice[state] + choice, for_outcome)
        ended = playing & (graph.num_choices[arrival] == 0)
        time = jnp.where(playing & ~ended, time + 1, -1)
        lanes = _Lanes(arrival, time, episode, lanes.num_started + first.sum(), minds, exploration)
        row = (
            observation,
            actions,
            jnp.where(playing, choice, NO_CHOICE),
            0.0 * time,
            first,
            ended,
        )
        return lanes, (Steps._make(row), episode, state, arrival)

    shape = (_CHUNK_STEPS, len(lanes.time), 2 * num_outcomes + num_actions)
    return jax.lax.scan(step, lanes, jax.random.gumbel(jax.random.key(seed), shape))
