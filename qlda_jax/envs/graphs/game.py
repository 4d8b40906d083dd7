"""Answering queries by walking a knowledge graph, as a text game (Das et al. 2018).

The observation is the query and the current entity, the actions are its edges and staying put,
and the reward is 1 for ending on the answer.
"""

import collections
import functools
import pathlib
import re
from typing import Any

import jax
import numpy as np

from qlda_jax._util.errors import QldaError
from qlda_jax.envs.graphs import scores
from qlda_jax.envs.graphs.rules import GraphRules
from qlda_jax.envs.graphs.search import search
from qlda_jax.envs.graphs.triples import KnowledgeGraph, read_graph
from qlda_jax.envs.protocol import CompiledGame

DEV_SUFFIX = ":fold=dev"
_NUM_PROBES = 200
_MOSTLY = 0.98
_SOFTENING = 1.5  # On the temperature while ranking, so that more paths have a say.
_QUERIES_AT_ONCE = 8


class KnowledgeGame(CompiledGame):
    """The walk on a graph, scored on the queries of `fold`. Every path has `max_steps`."""

    repeats = 8

    has_prose = False

    def __init__(self, graph: KnowledgeGraph, fold: str, max_steps: int = 0) -> None:
        self.graph, self.fold = graph, fold
        self.fingerprint = graph.digest + DEV_SUFFIX * (fold == "dev")
        self.folds = ("dev", "test") if "dev" in graph.queries else ("test",)
        self.max_steps = max_steps or _path_length(graph)
        entities, relations = _as_words(graph.entities), _as_words(graph.relations)
        roles = (("from", entities), ("ask", relations), ("at", entities))
        self.observations = [f"{role}_{name}" for role, names in roles for name in names]
        moves = [*(f"{way}_{name}" for way in ("via", "back") for name in relations), "stay"]
        distinct, self._edge_text = np.unique(graph.edges[:, 1:], axis=0, return_inverse=True)
        self.actions = [f"{moves[move]} to_{entities[to]}" for move, to in distinct.tolist()]

    @functools.cached_property
    def rules(self) -> GraphRules:
        graph, num_relations = self.graph, len(self.graph.relations)

        def with_answers(queries: np.ndarray) -> np.ndarray:
            known, own = (x[:, :2] @ [num_relations, 1] for x in (graph.queries["train"], queries))
            first = np.searchsorted(known, own)
            return np.column_stack([queries, first, np.searchsorted(known, own, "right") - first])

        train, dev, test = (
            with_answers(graph.queries.get(fold, graph.queries["train"]))
            for fold in ("train", "dev", self.fold)
        )
        tables: Any = (graph.edges, graph.first_edge, self._edge_text, train, dev, test)
        most = int(np.diff(graph.first_edge).max()), int(train[:, 4].max())
        return GraphRules(*tables, num_relations, self.max_steps, *most)  # type: ignore[call-arg]

    def assess(self, actor: Any, temperature: float) -> dict[str, Any]:
        known = collections.defaultdict(set)
        queries = self.rules.test
        rules = jax.device_put(self.rules)
        for source, relation, answer in np.vstack([*self.graph.queries.values()]).tolist():
            known[source, relation].add(answer)

        def answers(temperature: float) -> list[scores.Answer]:
            found = []
            for start in range(0, len(queries), _QUERIES_AT_ONCE):
                own = queries[start : start + _QUERIES_AT_ONCE]
                beams = search(rules, actor, temperature, np.resize(own, (_QUERIES_AT_ONCE, 5)))
                for query, *beam in zip(own[:, :3].tolist(), *jax.device_get(beams), strict=False):
                    found.append(scores.judge(query, known[query[0], query[1]], *beam))
            return found

        return scores.summarize(self.graph, answers(temperature * _SOFTENING), answers(1e30))


def open_graph(name: str, max_steps: int = 0) -> KnowledgeGame:
    """Opens `FOLDER`, or `FOLDER:fold=dev` to be scored on the dev queries."""
    fold = "dev" if name.endswith(DEV_SUFFIX) else "test"
    graph = read_graph(pathlib.Path(name.removesuffix(DEV_SUFFIX)).expanduser())
    if fold not in graph.queries:
        raise QldaError("the folder has no dev.txt")
    return KnowledgeGame(graph, fold, max_steps)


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
    corpora = [bool(near(s, [r, o]) & near(o, [r + len(graph.relations), s])) for s, r, o in probes]
    return 2 if np.mean(corpora) >= _MOSTLY else 3
