"""Scores a walker's answers to queries: filtered Hits@k and MRR, its paths and its rules."""

import collections
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from qlda_jax.data.tables.report import report_table
from qlda_jax.envs.graphs.triples import KnowledgeGraph

_CUTS = (1, 3, 10)
_NUM_SHOWN = 40
_RULES_PER_RELATION = 3


class Answer(NamedTuple):
    """How one query went."""

    query: list[int]  # Source, relation, answer.
    ranks: range  # Those that the answer may hold among its ties; none if no path reached it.
    entity: int  # The walker's first answer.
    path: list[int]  # The likeliest edges to that.


def judge(
    query: list[int], known: Collection[int], chances: np.ndarray, paths: np.ndarray
) -> Answer:
    """Ranks the answer by the entities' `chances` `[E]`, leaving out the other `known` answers."""
    chances = chances.copy()
    chances[[entity for entity in known if entity != query[2]]] = 0
    own, best = chances[query[2]], int(chances.argmax())
    tied = np.isclose(chances, own, rtol=1e-5, atol=0)
    first = 1 + int(np.sum((chances > own) & ~tied))
    ranks = range(first, first + int(tied.sum()) * bool(own > 0))
    return Answer(query, ranks, best, paths[best].tolist() if chances[best] > 0 else [])


def scores(answers: Sequence[Answer]) -> dict[str, float]:
    """Returns the means to expect if ties are broken at random. An unreached answer scores 0."""
    rows = [
        [*(np.mean(ranks <= cut) for cut in _CUTS), np.mean(1 / ranks)]
        for answer in answers
        if len(ranks := np.array(answer.ranks))
    ]
    names = [*(f"hits_at_{cut}" for cut in _CUTS), "mrr"]
    totals = np.reshape(rows, (-1, len(names))).sum(0)
    return dict(zip(names, (totals / len(answers)).tolist(), strict=True))


def summarize(graph: KnowledgeGraph, ours: list[Answer], random: list[Answer]) -> dict[str, Any]:
    """Returns the scores of a policy and of a random walker, with tables for the report."""
    ours_scores, random_scores = scores(ours), scores(random)
    rows = [
        [name, *(f"{value:.3f}" for value in own.values())]
        for name, own in (("This policy", ours_scores), ("A random walker", random_scores))
    ]
    note = f"{len(ours):,} queries. Other known answers are left out of the ranking."
    columns = ["Walker", *(f"Hits@{cut}" for cut in _CUTS), "MRR"]
    table = report_table("Answers to held-out queries", note, columns, rows, shareable=True)
    return {
        **ours_scores,
        **{f"random_{name}": value for name, value in random_scores.items()},
        "exhibits": [table, _rules(graph, ours), _paths(graph, ours)],
    }


def _moves(graph: KnowledgeGraph, path: list[int]) -> list[tuple[str, str]]:
    """Returns each move's arrow and the entity it reaches. Staying put is no move."""
    arrows = [f"—{name}→" for name in graph.relations] + [f"←{name}—" for name in graph.relations]
    edges = graph.edges[path].tolist()
    return [(arrows[r], graph.entities[to]) for _, r, to in edges if r < len(arrows)]


def _rules(graph: KnowledgeGraph, answers: list[Answer]) -> dict[str, Any]:
    used: Any = collections.defaultdict(lambda: collections.defaultdict(list))
    for answer in answers:
        if answer.path:
            rule = " · ".join(arrow for arrow, _ in _moves(graph, answer.path))
            used[answer.query[1]][f"X {rule or 'is'} Y"].append(answer.entity == answer.query[2])
    rows = [
        [f"X —{graph.relations[relation]}→ Y", rule, len(right), sum(right)]
        for relation in sorted(used, key=lambda r: -sum(map(len, used[r].values())))
        for rule, right in sorted(used[relation].items(), key=lambda x: -len(x[1]))[
            :_RULES_PER_RELATION
        ]
    ]
    note = "A rule is the relations along the likeliest path to the first answer."
    columns = ["Query", "Rule", "Used", "Right"]
    return report_table("Each relation's most used rules", note, columns, rows)


def _paths(graph: KnowledgeGraph, answers: list[Answer]) -> dict[str, Any]:
    rows = []
    for (source, relation, truth), ranks, _, path in answers[:: -(-len(answers) // _NUM_SHOWN)]:
        start = graph.entities[source]
        walk = " ".join([start, *(" ".join(move) for move in _moves(graph, path))])
        query = f"{start} —{graph.relations[relation]}→ ?"
        rows.append([query, walk, graph.entities[truth], ranks[0] if ranks else "unreached"])
    columns = ["Query", "Path to the first answer", "True answer", "Its rank"]
    return report_table("Answers and their paths", "An even sample of the queries.", columns, rows)
