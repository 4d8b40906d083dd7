"""An agent's run between two replays, as the host holds it and a checkpoint stores it."""

from typing import Any, NamedTuple

import jax
import numpy as np

from qlda_jax._util.compiling import compiled
from qlda_jax.agents.base import Agent, Params
from qlda_jax.data.episodes import Episodes
from qlda_jax.learners.algorithm import Learning
from qlda_jax.learners.base import Learner
from qlda_jax.runs import checkpoints
from qlda_jax.runs.config import Config
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus, texts_of
from qlda_jax.text.tokens import make_tokenizer


class Sizes(NamedTuple):
    """The capacities that fix the shapes of compiled code."""

    num_texts: Sides[int]
    num_words: Sides[int]
    width: Sides[int]
    num_actions: int


class Snapshot(NamedTuple):
    """All that a policy, a report or the next replay needs."""

    params: Params
    learner_state: Any
    replay: Episodes
    corpora: Sides[Corpus]  # The texts of those episodes, and all the words met.
    sizes: Sizes
    reward_scale: float = 1.0  # Q is in units of this.
    metrics: tuple[dict[str, Any], ...] = ()  # A row per finished replay.
    reward_offset: float = 0.0  # The return for which a Q of 0 stands.
    kept: Params | None = None  # What the policy uses in place of `params`, if anything.

    @property
    def policy_params(self) -> Params:
        """The parameters that act."""
        return self.params if self.kept is None else self.kept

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
        facts = {name: getattr(self, name) for name in ("texts", "sizes", *_FACTS, "metrics")}
        facts["vocabularies"] = [list(side.vocabulary) for side in self.corpora]
        facts["has_kept"] = self.kept is not None
        tree = dict(zip(_ARRAYS, (*self[:3], self.kept), strict=True))
        checkpoints.save(directory.checkpoints, len(self.metrics), tree, facts)


_ARRAYS, _FACTS = ("params", "optimizer", "replay", "kept"), ("reward_scale", "reward_offset")


def load_snapshot(
    directory: RunDirectory, config: Config, agent: Agent, learner: Learner | None = None
) -> Snapshot | None:
    """Reads the newest sound checkpoint, if any. Without a learner, it leaves that one's state."""
    if not (checkpoint := checkpoints.newest(directory.checkpoints)):
        return None
    facts, tokenizer = checkpoint.facts, make_tokenizer(config.tokenizer)
    *per_side, num_actions = facts["sizes"]
    sizes = Sizes._make([*map(Sides._make, per_side), num_actions])
    params = jax.eval_shape(lambda: agent.init(jax.random.key(0), sizes.num_words, num_actions))
    shapes = (params, learner and jax.eval_shape(learner.init, params), Episodes.empty())
    kept = params if facts.get("has_kept") else None
    tree = checkpoint.fill(dict(zip(_ARRAYS, (*shapes, kept), strict=True)))
    corpora = Sides(*map(Corpus, facts["texts"], facts["vocabularies"], [tokenizer] * 2))
    snapshot = Snapshot(tree["params"], tree["optimizer"], tree["replay"], corpora, sizes)
    scalars = {name: facts[name] for name in _FACTS if name in facts}
    return snapshot._replace(metrics=tuple(facts["metrics"]), kept=tree["kept"], **scalars)


def first_snapshot(learning: Learning, config: Config, sizes: Sizes) -> Snapshot:
    """Returns a run that has met nothing."""
    corpora = Sides(*(Corpus(tokenizer=make_tokenizer(config.tokenizer)) for _ in Sides._fields))
    params, own = _init(sizes.num_words, sizes.num_actions, learning, config.seed)
    return Snapshot(params, own, Episodes.empty(), corpora, sizes)


def resized(stored: Any, fresh: Any) -> Any:
    """Copies each stored array into the leading corner of its `fresh` one."""

    def copied(old: Any, new: Any) -> jax.Array:
        result, corner = np.array(new), tuple(map(slice, map(min, old.shape, new.shape)))
        result[corner] = np.asarray(old)[corner]
        return jax.device_put(result)

    return fresh if stored is None else jax.tree.map(copied, stored, fresh)


def with_words(snapshot: Snapshot, agent: Agent, seed: int, old: Sides[int]) -> Snapshot:
    """Admits the words of the corpora from `old` on."""
    if old == snapshot.num_known:
        return snapshot
    return snapshot._replace(params=_admit(agent, snapshot.params, seed, old, snapshot.num_known))


@compiled(num_static=2)
def _init(num_words: Sides[int], num_actions: int, learning: Learning, seed: int) -> Any:
    return learning.init(jax.random.key(seed), num_words, num_actions)


@compiled(num_static=1)
def _admit(agent: Agent, params: Params, seed: int, old: Sides[int], new: Sides[int]) -> Params:
    return agent.admit_words(params, jax.random.key(seed), old, new)
