"""The whole state of a run between two replays, and how it grows with the texts met."""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from qlda_jax.agents.base import Agent
from qlda_jax.agents.base import Params
from qlda_jax.runs.config import Config
from qlda_jax._util.errors import QldaError
from qlda_jax.text.bags import Sides
from qlda_jax.text.bags import capacity
from qlda_jax.text.bags import round_up
from qlda_jax.text.corpus import Corpus
from qlda_jax.text.corpus import texts_of
from qlda_jax.text.tokens import make_tokenizer
from qlda_jax._util.compiling import compiled
from qlda_jax._util.compiling import is_batched
from qlda_jax.data.episodes import Episodes
from qlda_jax.runs.exploration import Exploration
from qlda_jax.runs.games.players import Actor
from qlda_jax.runs.games.players import Played
from qlda_jax.runs.games.players import Sizes
from qlda_jax.learners.optimizers import Rates
from qlda_jax.learners.optimizers import make_optimizer


class TrainState(NamedTuple):
    """All that the next replay needs. Random draws derive from the seed and the replay's number."""

    params: Params
    optimizer_state: optax.OptState
    replay: Episodes
    met: Sides[Corpus]  # The texts of the replay memory.
    sizes: Sizes
    reward_scale: float  # Q is in units of this.
    metrics: tuple[dict[str, Any], ...]  # A row per finished replay.
    reward_offset: float = 0.0  # The return for which a Q of 0 stands.
    kept: Params | None = None  # What the policy uses in place of `params`, if anything.

    @property
    def policy_params(self) -> Params:
        """The parameters that act."""
        return self.params if self.kept is None else self.kept

    @property
    def num_known(self) -> Sides[int]:
        """The sizes of the vocabularies."""
        return Sides(*(len(side.vocabulary) for side in self.met))

    @property
    def texts(self) -> Sides[list[str]]:
        """The texts by their ids."""
        return texts_of(self.met)

    def actor(self, agent: Agent, exploration: Exploration) -> Actor:
        """Returns the policy of these parameters."""
        return Actor(agent, self.policy_params, self.met, self.sizes, exploration)


def initial_state(agent: Agent, config: Config, sizes: Sizes) -> TrainState:
    """Returns the state before any episode."""
    params, optimizer_state = initialize(
        agent, config.optimizer, sizes.num_words, sizes.num_actions, config.seed
    )
    tokenizer = make_tokenizer(config.tokenizer)
    met = Sides(Corpus(tokenizer=tokenizer), Corpus(tokenizer=tokenizer))
    return TrainState(params, optimizer_state, Episodes.empty(), met, sizes, 1.0, ())


def first_arrays(
    agent: Agent, optimizer: str, num_words: Sides[int], num_actions: int, seed: int
) -> tuple[Params, optax.OptState]:
    """Returns initial parameters and optimiser state at these capacities."""
    params = agent.init(jax.random.key(seed), num_words, num_actions)
    # A weakly typed leaf would turn strong in the first update, and compile everything twice.
    params = jax.tree.map(lambda x: x.astype(x.dtype), params)
    return params, make_optimizer(optimizer, Rates(0.0, 0.0, 0.0, 0.0)).init(params)


initialize = compiled(num_static=4)(first_arrays)


def add_episodes(state: TrainState, agent: Agent, config: Config, played: Played) -> TrainState:
    """Adds episodes to the replay memory, and makes room for their new words."""
    known, met = state.num_known, Sides(*(side.copy() for side in state.met))
    replay = Episodes.join([state.replay, played.episodes.translate(played.texts, met)])
    scale = max(abs(replay.returns.max()), np.abs(replay.reward).max())
    scale = float(scale) if config.scale_rewards and scale > 0 else 1.0
    state = state._replace(replay=replay, met=met, reward_scale=scale)
    return make_room(state, agent, config, known, replay.num_actions.max())


def make_room(
    state: TrainState, agent: Agent, config: Config, old: Sides[int], num_actions: int
) -> TrainState:
    """Grows the capacities to hold the texts met, and admits the words from `old` on."""
    met, new = state.met, state.num_known
    needed = Sizes(Sides(*map(len, met)), new, Sides(*(side.width for side in met)), num_actions)
    sizes = jax.tree.map(_grown, needed, state.sizes)
    arrays = (state.params, state.optimizer_state)
    if (sizes.num_words, sizes.num_actions) != (state.sizes.num_words, state.sizes.num_actions):
        larger = initialize(
            agent, config.optimizer, sizes.num_words, sizes.num_actions, config.seed
        )
        arrays = jax.tree.map(_into_corner, arrays, larger)
    params, optimizer_state = arrays
    if new != old:
        params = _admit_words(agent, params, config.seed, old, new)
    return state._replace(params=params, optimizer_state=optimizer_state, sizes=sizes)


def with_sample(state: TrainState, episodes: Episodes) -> TrainState:
    """Returns a state that remembers only these episodes and their texts, and all its words."""
    met = Sides(*(side.emptied() for side in state.met))
    return state._replace(replay=episodes.translate(state.texts, met), met=met)


def check_finite(arrays: Any, replay: int) -> None:
    """Raises if a replay, counted from 0, has left anything but finite numbers."""
    if not all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(arrays)):
        raise QldaError(
            f"training turned non-finite in replay {replay + 1}; "
            "lower the learning rates or step_size, in a new directory"
        )


def _grown(needed: int, size: int) -> int:
    """Most texts arrive in the first replay, so a tight fit lasts; after that, sizes double."""
    if needed <= size:
        return size
    roomy = max(int(needed) * 9 // 8, 2 * size)
    if is_batched():  # Only runs of one size share a call, and coarse sizes mostly agree.
        return capacity(roomy, size)
    # Round sizes let other seeds find their compiled code in the cache.
    return round_up(roomy, 2 ** max(0, roomy.bit_length() - 4))


def _into_corner(small: jax.Array, large: jax.Array) -> jax.Array:
    result = np.array(large)
    result[tuple(map(slice, small.shape))] = small
    return jax.device_put(result)


@compiled(num_static=1)
def _admit_words(
    agent: Agent, params: Params, seed: int, old: Sides[int], new: Sides[int]
) -> Params:
    return agent.admit_words(params, jax.random.key(seed), old, new)
