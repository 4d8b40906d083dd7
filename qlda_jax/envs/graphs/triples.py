"""Reads a knowledge graph from a folder of triples.

Axes: E entities, M walkable edges, Q queries.
"""

import dataclasses
import hashlib
import logging
import pathlib

import numpy as np

from qlda_jax._util.errors import QldaError, at
from qlda_jax.data import tables
from qlda_jax.envs.protocol import MAX_ACTIONS

MAX_TRIPLES = 5_000_000
_NAMES = {"train": ["train"], "dev": ["dev", "valid"], "test": ["test"], "graph": ["graph"]}
_HEADERS = {("head", "relation", "tail"), ("subject", "predicate", "object")}
_HEADERS |= {("subject", "relation", "object"), ("source", "relation", "target")}
_log = logging.getLogger(__name__)

Triple = tuple[str, str, str]


@dataclasses.dataclass(frozen=True)
class KnowledgeGraph:
    """A graph to walk, and queries (source, relation, answer) about it.

    Of R relations, number r + R is the inverse of r, and 2R is staying put.
    """

    entities: list[str]
    relations: list[str]
    edges: np.ndarray  # [M, 3] as (from, relation, to), sorted
    queries: dict[str, np.ndarray]  # [Q, 3] by fold

    @property
    def first_edge(self) -> np.ndarray:
        """Where each entity's edges begin, `[E + 1]`."""
        return np.searchsorted(self.edges[:, 0], np.arange(len(self.entities) + 1))

    @property
    def digest(self) -> str:
        """Identifies the graph and the training queries."""
        content = (
            self.entities,
            self.relations,
            self.edges.tolist(),
            self.queries["train"].tolist(),
        )
        return hashlib.sha256(repr(content).encode()).hexdigest()


def read_graph(folder: pathlib.Path) -> KnowledgeGraph:
    """Reads train, test, and optionally dev and graph. Every edge can be walked both ways."""
    if not folder.is_dir():
        raise QldaError("no such folder")
    paths = {fold: path for fold in _NAMES if (path := _find(folder, fold))}
    if missing := {"train", "test"} - set(paths):
        raise QldaError(f"the folder has no {min(missing)}.txt")
    folds = {fold: _read(path) for fold, path in paths.items()}
    facts = folds.pop("graph", folds["train"])
    forward = {relation for triples in (facts, *folds.values()) for _, relation, _ in triples}
    # MINERVA's files write the inverse of r as _r.
    walkable = {
        (o, r[1:], s) if r[0] == "_" and r[1:] in forward else (s, r, o) for s, r, o in facts
    }
    entities = sorted({name for s, _, o in (*walkable, *folds["train"]) for name in (s, o)})
    relations = sorted({r for _, r, _ in (*walkable, *folds["train"])})
    held_out = {triple for fold in ("dev", "test") for triple in folds.get(fold, ())}
    if leaks := held_out & {*walkable, *folds["train"]}:
        _log.warning("%s: %d dev or test triples are kept out of training", folder, len(leaks))
    folds["train"] = {t: line for t, line in folds["train"].items() if t not in held_out}
    if not folds["train"]:
        raise QldaError("every training triple is also a dev or test triple")

    ids = [{name: index for index, name in enumerate(names)} for names in (entities, relations)]

    def numbered(triples: dict[Triple, int]) -> np.ndarray:
        rows = []
        for triple, line in sorted(triples.items()):
            for name, kind in zip(triple, (0, 1, 0), strict=True):
                if name not in ids[kind]:
                    noun = ("entity", "relation")[kind]
                    raise QldaError(f"line {line}: the {noun} {name!r} is in no training triple")
            rows.append((ids[0][triple[0]], ids[1][triple[1]], ids[0][triple[2]]))
        return np.array(rows, np.int32).reshape(-1, 3)

    queries = {}
    for fold, triples in folds.items():
        with at(paths[fold].name):
            queries[fold] = numbered(triples)
    onward, own = numbered(dict.fromkeys(walkable - held_out, 0)), np.arange(len(entities))
    stay = np.stack([own, np.full_like(own, 2 * len(relations)), own], 1)
    back = onward[:, ::-1] + np.array([0, len(relations), 0])
    edges = np.unique(np.concatenate([onward, back, stay]), axis=0).astype(np.int32)
    if (degrees := np.bincount(edges[:, 0])).max() > MAX_ACTIONS:
        hub = entities[degrees.argmax()]
        raise QldaError(f"{hub!r} has {degrees.max():,} edges; the limit is {MAX_ACTIONS:,}")
    return KnowledgeGraph(entities, relations, edges, queries)


def _find(folder: pathlib.Path, fold: str) -> pathlib.Path | None:
    names = {
        f"{n}.{kind}{gz}" for n in _NAMES[fold] for kind in ("txt", "tsv") for gz in ("", ".gz")
    }
    found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if len(found) > 1:
        raise QldaError(f"the folder has both {found[0].name} and {found[1].name}; keep one")
    return found[0] if found else None


def _read(path: pathlib.Path) -> dict[Triple, int]:
    """Returns the distinct triples, each with its line."""
    triples: dict[Triple, int] = {}
    with at(path.name):
        for number, line in enumerate(tables.read_lines(path), 1):
            if not line.strip():
                continue
            names = tuple(name.strip() for name in line.rstrip().split("\t"))
            if len(names) != 3 or not all(names):
                raise QldaError(f"line {number}: expected source, relation and target, with tabs")
            if triples or tuple(map(str.lower, names)) not in _HEADERS:
                triples.setdefault((names[0], names[1], names[2]), number)
            if len(triples) > MAX_TRIPLES:
                raise QldaError(f"over {MAX_TRIPLES:,} triples, which is the limit")
        if not triples:
            raise QldaError("it has no triples")
    return triples
