"""Answering queries by walking a knowledge graph, as a text game (Das et al. 2018).

The observation is the query and the current entity, the actions are its edges and staying put,
and the reward is 1 for ending on the answer.
"""

import collections
import functools
import pathlib
import re

import numpy as np

from qlda_jax._util.errors import QldaError
from qlda_jax.envs.graphs.triples import KnowledgeGraph, read_graph
from qlda_jax.envs.protocol import Turn
from qlda_jax.envs.simulator import LocalSimulator

_NUM_PROBES = 200
_MOSTLY = 0.98


class KnowledgeGame(LocalSimulator):
    """The walk on a graph. `max_steps` is the length of every path.

    Attributes:
      graph: The edges and the queries.
      fold: The fold of queries that scores a policy.
      sources, questions, places: The parts of an observation, by entity or relation.
      actions: The text of each edge.
    """

    def __init__(self, name: str, graph: KnowledgeGraph, fold: str) -> None:
        self.graph, self.fold = graph, fold
        entities, relations = _as_words(graph.entities), _as_words(graph.relations)
        self.sources, self.places = ([f"{role}_{e}" for e in entities] for role in ("from", "at"))
        self.questions = [f"ask_{relation}" for relation in relations]
        moves = [f"{way}_{relation}" for way in ("via", "back") for relation in relations] + [
            "stay"
        ]
        self.actions = [f"{moves[r]} to_{entities[to]}" for _, r, to in graph.edges.tolist()]
        self.first_edge = graph.first_edge
        super().__init__(name, functools.partial(_Walk, self))
        self.max_steps, self.fingerprint = _path_length(graph), graph.digest

    def observation(self, source: int, relation: int, place: int) -> str:
        """Returns the text of a query at an entity."""
        return f"{self.sources[source]} {self.questions[relation]} {self.places[place]}"

    def answers(self, *folds: str) -> dict[tuple[int, int], set[int]]:
        """Returns the answers that these folds know for each source and relation."""
        known = collections.defaultdict(set)
        for fold in folds:
            for source, relation, answer in self.graph.queries[fold].tolist():
                known[source, relation].add(answer)
        return known

    @functools.cached_property
    def training_answers(self) -> dict[tuple[int, int], set[int]]:
        """The answers that training may know."""
        return self.answers("train")


def open_graph(name: str) -> KnowledgeGame:
    """Opens `kg:FOLDER`, or `kg:FOLDER:fold=dev` to be scored on the dev queries."""
    folder = name.removeprefix("kg:")
    fold = "dev" if folder.endswith(":fold=dev") else "test"
    graph = read_graph(pathlib.Path(folder.removesuffix(":fold=dev")).expanduser())
    if fold not in graph.queries:
        raise QldaError("the folder has no dev.txt")
    return KnowledgeGame(name, graph, fold)


class _Walk:
    """One copy on the host, for `play` and `check`. Training walks inside `jit`."""

    def __init__(self, game: KnowledgeGame) -> None:
        self._game = game

    def reset(self, seed: int, fold: str = "train") -> Turn:
        queries = self._game.graph.queries[fold]
        self.query = queries[np.random.default_rng(seed).integers(len(queries))].tolist()
        self._steps_left = self._game.max_steps
        return self._arrive(self.query[0])

    def reset_test(self, seed: int) -> Turn:
        return self.reset(seed, self._game.fold)

    def step(self, index: int) -> Turn:
        self._steps_left -= 1
        return self._arrive(int(self._game.graph.edges[self._offered[index], 2]))

    def _arrive(self, place: int) -> Turn:
        game, (source, relation, answer) = self._game, self.query
        text, count = game.observation(source, relation, place), len(game.graph.relations)
        if not self._steps_left:
            return Turn(text, (), float(place == answer))
        hidden = ([source, relation, answer], [answer, relation + count, source])
        rivals = game.training_answers[source, relation] - {answer} if self._steps_left == 1 else ()
        self._offered = [
            index
            for index in range(game.first_edge[place], game.first_edge[place + 1])
            if (edge := game.graph.edges[index].tolist()) not in hidden
            and (edge[2] not in rivals or edge[1] == 2 * count)
        ]
        return Turn(text, [game.actions[index] for index in self._offered])


def _as_words(names: list[str]) -> list[str]:
    """Returns a distinct single token for each name."""
    words = [re.sub("[^a-z0-9]+", "_", name.lower()).strip("_") for name in names]
    if all(words) and len(set(words)) == len(words):
        return words
    return [f"{word}_{index}".lstrip("_") for index, word in enumerate(words)]


def _path_length(graph: KnowledgeGraph) -> int:
    """Returns 2 if nearly all training answers lie that near without their own edge, else 3."""
    first, queries = graph.first_edge, graph.queries["train"]

    def near(entity: int, hidden: list[int]) -> set[int]:
        edges = graph.edges[first[entity] : first[entity + 1], 1:]
        return set(edges[(edges != hidden).any(1), 1].tolist())

    probes = queries[:: -(-len(queries) // _NUM_PROBES)].tolist()
    met = [bool(near(s, [r, o]) & near(o, [r + len(graph.relations), s])) for s, r, o in probes]
    return 2 if np.mean(met) >= _MOSTLY else 3
