"""An agent's training state in a checkpoint."""

import functools

import jax

from qlda_jax.agents.base import Agent
from qlda_jax.runs.config import Config
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus
from qlda_jax.text.tokens import make_tokenizer
from qlda_jax.runs import checkpoints
from qlda_jax.data.episodes import Episodes
from qlda_jax.runs.games.players import Sizes
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.snapshot import TrainState
from qlda_jax.runs.snapshot import first_arrays


def save_state(directory: RunDirectory, state: TrainState) -> None:
    """Writes a checkpoint."""
    facts = {
        "texts": state.texts,
        "vocabularies": [list(side.vocabulary) for side in state.met],
        "sizes": state.sizes,
        "reward_scale": state.reward_scale,
        "reward_offset": state.reward_offset,
        "metrics": state.metrics,
        "has_kept": state.kept is not None,
    }
    tree = {
        "params": state.params,
        "optimizer": state.optimizer_state,
        "replay": state.replay,
        "kept": state.kept,
    }
    checkpoints.save(directory.checkpoints, len(state.metrics), tree, facts)


def restore_state(directory: RunDirectory, agent: Agent, config: Config) -> TrainState | None:
    """Returns the state of the newest sound checkpoint, or None if none was ever saved."""
    if not (checkpoint := checkpoints.newest(directory.checkpoints)):
        return None
    facts, tokenizer = checkpoint.facts, make_tokenizer(config.tokenizer)
    *per_side, num_actions = facts["sizes"]
    sizes = Sizes._make([*map(Sides._make, per_side), num_actions])
    static = (agent, config.optimizer, sizes.num_words, sizes.num_actions)
    params, optimizer_state = jax.eval_shape(functools.partial(first_arrays, *static), config.seed)
    kept = params if facts.get("has_kept") else None
    tree = checkpoint.fill(
        {"params": params, "optimizer": optimizer_state, "replay": Episodes.empty(), "kept": kept}
    )
    return TrainState(
        params=tree["params"],
        optimizer_state=tree["optimizer"],
        replay=tree["replay"],
        met=Sides(*map(Corpus, facts["texts"], facts["vocabularies"], [tokenizer] * 2)),
        sizes=sizes,
        reward_scale=facts["reward_scale"],
        metrics=tuple(facts["metrics"]),
        reward_offset=facts.get("reward_offset", 0.0),
        kept=tree["kept"],
    )
