"""Walks a knowledge graph inside `jit`, and answers queries by beam search.

Axes: E entities, M edges, B lanes, T steps of a path, A padded edges of an entity.
"""

import collections
import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlda_jax.agents.base import Agent
from qlda_jax.agents.base import Params
from qlda_jax.agents.base import View
from qlda_jax.envs.graphs.game import KnowledgeGame
from qlda_jax.text.bags import Bag
from qlda_jax.text.bags import Sides
from qlda_jax.text.bags import round_up
from qlda_jax.text.corpus import Corpus
from qlda_jax.envs.graphs import scores as link_scores
from qlda_jax.learners.acting import read
from qlda_jax._util.compiling import program
from qlda_jax.data.episodes import Episodes
from qlda_jax.runs.games.players import Actor
from qlda_jax.runs.games.players import Played
from qlda_jax.runs.games.players import Player
from qlda_jax.runs.games.players import Practice
from qlda_jax.runs.games.players import Sizes

_WALKS_PER_QUERY = 8  # In training, so that each has the others as its baseline.
_BEAM_WIDTH = 100
_SOFTENING = 1.5  # On the temperature while ranking, so that more paths have a say.
_BEAM_QUERIES = 8


class _World(NamedTuple):
    edges: jax.Array  # [M, 3]
    first_edge: jax.Array  # [E + 1]
    num_relations: int
    parts: tuple[Bag, ...]  # The texts of sources, questions and places.
    actions: Bag  # [M, W]


@dataclasses.dataclass(frozen=True)
class _Uniform(Agent):
    def init(self, key: jax.Array, vocabulary_sizes: Sides[int], num_actions: int) -> Params:
        return {}

    def q_values(self, params: Params, memory: Any, view: View) -> tuple[jax.Array, None]:
        return jnp.zeros(view.offered.shape), None


class GraphPlayer(Player):
    """Plays a knowledge graph on the device."""

    def __init__(self, game: KnowledgeGame, num_lanes: int) -> None:
        self._game, self._num_lanes = game, num_lanes
        self._action_texts, self._action_ids = np.unique(game.actions, return_inverse=True)
        self._texts = Sides(
            [*game.sources, *game.questions, *game.places], self._action_texts.tolist()
        )
        self.reserved = Sizes(
            num_texts=Sides(2**15, round_up(len(self._action_texts), 64)),
            num_words=Sides(*(round_up(len(Corpus(side).vocabulary), 64) for side in self._texts)),
            width=Sides(3, 2),
            num_actions=int(np.diff(game.first_edge).max()),
        )
        self._known: tuple[Any, Any] = (None, None)

    def bounds(self, rng: np.random.Generator, num_episodes: int) -> tuple[float, None]:
        world = self._world(Sides(Corpus(), Corpus()))
        played = self._play(_Uniform(), {}, world, 1.0, num_episodes, rng, test=True)
        return float(played.episodes.returns.mean()), None

    def play(
        self, actor: Actor, num_episodes: int, rng: np.random.Generator, test: bool = False
    ) -> Played:
        world, temperature = self._world(actor.met), actor.exploration.temperature
        return self._play(actor.agent, actor.params, world, temperature, num_episodes, rng, test)

    def practice(self, actor: Actor, num_episodes: int, rng: np.random.Generator) -> Practice:
        world, temperature = self._world(actor.met), actor.exploration.temperature
        walker = (actor.agent, actor.params, world, temperature)
        return Practice(self._play(*walker, num_episodes, rng, test=False, guided=True), True)

    def assess(self, actor: Actor, temperature: float) -> dict[str, Any]:
        game, world = self._game, self._world(actor.met)
        temperature *= _SOFTENING
        known = game.answers(*game.graph.queries)

        def search(agent: Agent, params: Params) -> list[link_scores.Answer]:
            queries, found = game.graph.queries[game.fold], []
            static = (agent, self.reserved.num_actions, game.max_steps)
            for start in range(0, len(queries), _BEAM_QUERIES):
                own = queries[start : start + _BEAM_QUERIES]
                padded = np.resize(own, (_BEAM_QUERIES, 3))
                beams = jax.device_get(
                    _search(*static, params, world, temperature, padded, self._rivals(padded))
                )
                for query, *beam in zip(own.tolist(), *beams, strict=False):
                    found.append(link_scores.judge(query, known[query[0], query[1]], *beam))
            return found

        ours, random = search(actor.agent, actor.params), search(_Uniform(), {})
        return link_scores.summarize(game.graph, ours, random)

    def _play(
        self,
        agent: Agent,
        params: Params,
        world: _World,
        temperature: Any,
        num_episodes: int,
        rng: np.random.Generator,
        test: bool,
        guided: bool = False,
    ) -> Played:
        game, lanes = self._game, self._num_lanes
        pool = game.graph.queries[game.fold if test else "train"]
        repeats = 1 if test else _WALKS_PER_QUERY
        count = round_up(num_episodes, lanes)
        drawn = rng.integers(len(pool), size=-(-count // repeats))
        queries = pool[drawn.repeat(repeats)[:count]]
        static, walks = (agent, self.reserved.num_actions, game.max_steps, guided), []
        for own in queries.reshape(-1, lanes, 3):
            seed = rng.integers(2**31, dtype=np.int32)
            walks.append(
                _walk(*static, params, world, np.float32(temperature), own, self._rivals(own), seed)
            )
        columns = (np.concatenate(x)[:num_episodes] for x in zip(*walks, strict=True))
        return self._played(queries[:num_episodes], *columns)

    def _played(
        self, queries: np.ndarray, edges: np.ndarray, slot: np.ndarray, reward: np.ndarray
    ) -> Played:
        """Turns the edges on offer `[B, T, A]`, -1 where there is none, into episodes."""
        taken = self._game.graph.edges[np.take_along_axis(edges, slot[..., None], -1)[..., 0]]
        offered = edges >= 0
        choice = np.sum(offered & (np.arange(edges.shape[-1]) < slot[..., None]), -1)
        ids: dict[tuple[int, ...], int] = collections.defaultdict(lambda: len(ids))
        asked = zip(queries.tolist(), taken[..., 0].tolist(), strict=True)
        observation = [ids[s, r, place] for (s, r, _), places in asked for place in places]
        columns: tuple[Any, ...] = (np.full(len(slot), slot.shape[1]), observation, offered.sum(-1))
        columns += (self._action_ids[edges[offered]], choice)
        episodes = Episodes._make(
            [*(np.ravel(x).astype(np.int32) for x in columns), reward.ravel().astype(float)]
        )
        return Played(
            episodes, Sides([self._game.observation(*key) for key in ids], self._texts.action)
        )

    def _rivals(self, queries: np.ndarray) -> np.ndarray:
        """Returns `[B, E]`: each query's other answers in the training triples."""
        rivals = np.zeros((len(queries), len(self._game.places)), bool)
        for lane, (source, relation, answer) in enumerate(queries.tolist()):
            rivals[lane, list(self._game.training_answers[source, relation] - {answer})] = True
        return rivals

    def _world(self, met: Sides[Corpus]) -> _World:
        """Returns the graph with its texts in the words met, which soon stop changing."""
        game, key = self._game, [list(side.vocabulary) for side in met]
        if key != self._known[0]:
            texts = (game.sources, game.questions, game.places)
            parts = tuple(met.observation.encode(own, len(own), 1) for own in texts)
            actions = met.action.encode(game.actions, len(game.actions), 2)
            graph = (game.graph.edges, game.first_edge, len(game.graph.relations))
            self._known = key, jax.device_put(_World(*graph, parts, actions))  # type: ignore[arg-type]
        return self._known[1]


def _look(
    world: _World, num_actions: int, query: jax.Array, place: jax.Array, rivals: jax.Array
) -> tuple[View, jax.Array]:
    """Returns the view at an entity, and its edges `[A]`: not the query's own, nor to `rivals`."""
    source, relation, answer = query
    parts = map(Bag.take, world.parts, (source, relation, place))
    edges = world.first_edge[place] + jnp.arange(num_actions)
    _, label, target = world.edges[edges].T
    hidden = (place == source) & (label == relation) & (target == answer)
    hidden |= (place == answer) & (label == relation + world.num_relations) & (target == source)
    hidden |= rivals[target] & (label != 2 * world.num_relations)
    edges = jnp.where((edges < world.first_edge[place + 1]) & ~hidden, edges, -1)
    observation = jax.tree.map(lambda *x: jnp.concatenate(x), *parts)
    return View(observation, world.actions.take(edges), edges >= 0), edges


@program(num_static=4)
def _walk(
    agent: Agent,
    num_actions: int,
    num_steps: int,
    guided: bool,
    params: Params,
    world: _World,
    temperature: jax.Array,
    queries: jax.Array,
    rivals: jax.Array,
    seed: jax.Array,
) -> tuple[jax.Array, ...]:
    """Returns the edges on offer `[B, T, A]`, and the slots taken and the rewards `[B, T]`.

    The last step may not go on to `rivals` `[B, E]`: right answers other than the one rewarded.
    """

    def lane(query: jax.Array, rivals: jax.Array, chances: jax.Array) -> tuple[jax.Array, ...]:
        def step(carry: tuple, inputs: tuple) -> tuple[tuple, tuple[jax.Array, ...]]:
            (place, memory), (time, chance) = carry, inputs
            view, edges = _look(world, num_actions, query, place, rivals & (time == num_steps - 1))
            target = world.edges[edges, 2]
            q, features = read(agent, params, memory, False, view)
            # One uniform draw per step: noise for each of hundreds of edges costs far more.
            weights = jnp.exp((q - q.max()) / jnp.maximum(temperature, 1e-20))
            right = (target == query[2]) & (time == num_steps - 1)
            success = jnp.sum(weights * right) / weights.sum()
            weights = jnp.where(guided & (success > 0), weights * right, weights)
            below = jnp.cumsum(weights)
            slot = jnp.argmax((below >= chance * below[-1] * (1 - 1e-6)) & (weights > 0))
            reward = success if guided else right[slot]
            return (target[slot], agent.remember(params, features, slot)), (edges, slot, reward)

        start = (query[0], agent.initial_memory())
        return jax.lax.scan(step, start, (jnp.arange(num_steps), chances))[1]

    chances = jax.random.uniform(jax.random.key(seed), (len(queries), num_steps))
    return jax.vmap(lane)(queries, rivals, chances)


@program(num_static=3)
def _search(
    agent: Agent,
    num_actions: int,
    num_steps: int,
    params: Params,
    world: _World,
    temperature: float,
    queries: jax.Array,
    rivals: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Returns each entity's chance `[B, E]` of ending a walk, and its best path `[B, E, T]`."""
    num_entities = len(world.first_edge) - 1

    def lane(query: jax.Array, rivals: jax.Array) -> tuple[jax.Array, jax.Array]:
        def expand(place: jax.Array, memory: Any, last: bool) -> tuple[jax.Array, jax.Array, Any]:
            view, edges = _look(world, num_actions, query, place, rivals & last)
            q, features = read(agent, params, memory, False, view)
            return jax.nn.softmax(q / jnp.maximum(temperature, 1e-6)), edges, features

        places, chances, paths = query[:1], jnp.ones(1), jnp.zeros((1, 0), int)
        memory = jax.tree.map(lambda x: x[None], agent.initial_memory())
        for time in range(num_steps):
            shares, edges, features = jax.vmap(expand, (0, 0, None))(
                places, memory, time == num_steps - 1
            )
            chances, edges = (chances[:, None] * shares).ravel(), edges.ravel()
            targets = world.edges[edges, 2]
            if time < num_steps - 1:
                chances, best = jax.lax.top_k(chances, min(_BEAM_WIDTH, len(chances)))
                origin, slot = jnp.divmod(best, num_actions)
                own = jax.tree.map(lambda x, origin=origin: x[origin], features)
                memory = jax.vmap(agent.remember, (None, 0, 0))(params, own, slot)
                places, paths = targets[best], jnp.column_stack([paths[origin], edges[best]])
        is_top = chances == jax.ops.segment_max(chances, targets, num_entities)[targets]
        best = jax.ops.segment_max(jnp.arange(len(edges)) * is_top, targets, num_entities).clip(0)
        paths = jnp.column_stack([paths[best // num_actions], edges[best]])
        return jax.ops.segment_sum(chances, targets, num_entities), paths

    return jax.vmap(lane)(queries, rivals)
