"""An agent's run between two replays, as the host holds it and a checkpoint stores it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from qlda_jax._util.compiling import compiled
from qlda_jax.agents.base import Agent, Params, init_params
from qlda_jax.data.episodes import Episodes
from qlda_jax.learners.algorithm import Learning, State
from qlda_jax.learners.base import Learner
from qlda_jax.runs import checkpoints
from qlda_jax.runs.config import Config
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.parts import tokenizer_of
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus, texts_of


class Sizes(NamedTuple):
    """The capacities that fix the shapes of compiled code."""

    num_texts: Sides[int]
    num_words: Sides[int]
    width: Sides[int]
    num_actions: int
    num_cues: Sides[int] = Sides(0, 0)


class Snapshot(NamedTuple):
    """All that a policy, a report or the next replay needs."""

    params: Params
    learner_state: Any
    replay: Episodes
    corpora: Sides[Corpus]  # The texts of those episodes, and all the words met.
    sizes: Sizes
    reward_scale: float = 1.0  # The policy's Q is in units of this.
    metrics: tuple[dict[str, Any], ...] = ()  # A row per finished replay.
    reward_offset: float = 0.0  # The return for which a Q of 0 stands.
    kept: Params | None = None  # The best parameters before the newest, if any are kept.
    discount: float | None = None  # Of the policy's values, if the learner chose it.
    lent: Sequence[Any] = ()  # After a warm start, the scale, offset and discount at that time.
    cues: Sides[Sequence[str]] = Sides((), ())  # Those that the agent knows, by their rows from 1.

    @property
    def best_replay(self) -> int:
        """The replay whose parameters act, where the learner says so."""
        return self.metrics[-1].get("best_replay", 0) if self.metrics else 0

    @property
    def policy_params(self) -> Params:
        """The parameters that act."""
        return self.kept if self.kept and self.best_replay < len(self.metrics) else self.params

    def with_metrics(self, rows: tuple[dict[str, Any], ...]) -> Snapshot:
        """Takes the rows of a run on a game, and from them the units of its policy."""
        best = rows[-1].get("best_replay", len(rows)) if rows else 0
        scale, offset, discount = self.lent or (1.0, 0.0, None)
        if best:
            scale, offset = rows[best - 1]["reward_scale"], 0.0
            discount = rows[best - 1].get("discount")
        return self._replace(
            metrics=rows, reward_scale=scale, reward_offset=offset, discount=discount
        )

    def resumed(self, state: State) -> State:
        """Returns a state that has come as far as this snapshot."""
        done = len(self.metrics)
        return state._replace(
            replay=np.int32(done),
            kept_replay=np.int32(min(self.best_replay, max(done - 1, 0))),
            lent_scale=np.float32(self.lent[0] if self.lent else 0),
        )

    def on_loan(self) -> Snapshot:
        """Returns the policy and its words, for another run to start from."""
        units = {name: getattr(self, name) for name in _UNITS}
        start = (self.policy_params, None, Episodes.empty(), self.corpora, self.sizes)
        return Snapshot(*start, lent=list(units.values()), cues=self.cues, **units)

    @property
    def num_known(self) -> Sides[int]:
        """The sizes of the vocabularies."""
        return Sides(*(len(side.vocabulary) for side in self.corpora))

    @property
    def texts(self) -> Sides[list[str]]:
        """The texts by their ids."""
        return texts_of(self.corpora)

    def save(self, directory: RunDirectory) -> None:
        """Writes a checkpoint."""
        facts = {
            name: getattr(self, name) for name in ("texts", "sizes", "cues", *_FACTS, "metrics")
        }
        facts["vocabularies"] = [list(side.vocabulary) for side in self.corpora]
        facts["has_kept"] = self.kept is not None
        tree = dict(zip(_ARRAYS, (*self[:3], self.kept), strict=True))
        checkpoints.save(directory.checkpoints, len(self.metrics), tree, facts)


_ARRAYS = ("params", "optimizer", "replay", "kept")
_UNITS = ("reward_scale", "reward_offset", "discount")
_FACTS = (*_UNITS, "lent")


def load_snapshot(
    directory: RunDirectory, config: Config, agent: Agent, learner: Learner | None = None
) -> Snapshot | None:
    """Reads the newest sound checkpoint, if any. Without a learner, it leaves that one's state."""
    if not (checkpoint := checkpoints.newest(directory.checkpoints)):
        return None
    facts, tokenizer = checkpoint.facts, tokenizer_of(config)
    stored: Any = (Sides._make(own) if isinstance(own, list) else own for own in facts["sizes"])
    sizes = Sizes(*stored)
    room = (sizes.num_words, sizes.num_actions, sizes.num_cues)
    params = jax.eval_shape(lambda: init_params(agent, jax.random.key(0), *room))
    shapes = (params, learner and jax.eval_shape(learner.init, params), Episodes.empty())
    kept = params if facts.get("has_kept") else None
    tree = checkpoint.fill(dict(zip(_ARRAYS, (*shapes, kept), strict=True)))
    corpora = Sides(*map(Corpus, facts["texts"], facts["vocabularies"], [tokenizer] * 2))
    snapshot = Snapshot(tree["params"], tree["optimizer"], tree["replay"], corpora, sizes)
    scalars = {name: facts[name] for name in _FACTS if name in facts}
    scalars["cues"] = Sides._make(facts.get("cues", snapshot.cues))
    return snapshot._replace(metrics=tuple(facts["metrics"]), kept=tree["kept"], **scalars)


def first_snapshot(learning: Learning, config: Config, sizes: Sizes) -> Snapshot:
    """Returns a run that has met nothing."""
    corpora = Sides(*(Corpus(tokenizer=tokenizer_of(config)) for _ in Sides._fields))
    params, own = _init(sizes.num_words, sizes.num_actions, sizes.num_cues, learning, config.seed)
    return Snapshot(params, own, Episodes.empty(), corpora, sizes)


def resized(stored: Any, fresh: Any) -> Any:
    """Copies each stored array into the leading corner of the `fresh` one in its place, if any."""
    by_path = dict(jax.tree.leaves_with_path(stored))

    def copied(path: Any, new: Any) -> jax.Array:
        old = by_path.get(path, new)
        result, corner = np.array(new), tuple(map(slice, map(min, old.shape, new.shape)))
        result[corner] = np.asarray(old)[corner]
        return jax.device_put(result)

    return jax.tree.map_with_path(copied, fresh)


def with_words(snapshot: Snapshot, learning: Learning, seed: int, old: Sides[int]) -> Snapshot:
    """Admits the words of the corpora from `old` on."""
    if old == snapshot.num_known:
        return snapshot
    params, kept = _admit(learning, snapshot.params, snapshot.kept, seed, old, snapshot.num_known)
    return snapshot._replace(params=params, kept=kept)


@compiled(num_static=3, brief=True)
def _init(words: Sides[int], actions: int, cues: Sides[int], learning: Learning, seed: int) -> Any:
    return learning.init(jax.random.key(seed), words, actions, cues)


@compiled(num_static=0)
def _admit(learning: Learning, params: Params, kept: Params | None, seed: int, *sizes: Any) -> Any:
    return learning.with_words(params, kept, jax.random.key(seed), *sizes)
