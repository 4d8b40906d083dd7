"""What the trainer needs from an agent."""

import abc
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp

from qlda_jax.text.bags import Bag, Sides

Params = dict[str, Any]
Memory = Any


class View(NamedTuple):
    """What an agent sees at one step. A is the padded number of actions."""

    observation: Bag  # [W]
    actions: Bag  # [A, W']
    offered: chex.Array  # [A]; True where the action is real


class Agent(abc.ABC):
    """A Q-function over texts, written for one step of one episode; the trainer vmaps it.

    An agent is a static argument of compiled functions: make it a frozen dataclass.
    """

    # If an action's value depends on no other action, only the chosen one is differentiated.
    independent_actions = True

    @abc.abstractmethod
    def init(self, key: jax.Array, vocabulary_sizes: Sides[int], num_actions: int) -> Params:
        """Returns initial parameters.

        The sizes are capacities. When one grows, `init` is called again and the trained values
        are copied into the leading corner of each array.
        """

    @abc.abstractmethod
    def q_values(self, params: Params, memory: Memory, view: Any) -> tuple[jax.Array, Any]:
        """Returns Q `[A]`, and whatever `remember` needs. Padded actions may get any finite Q."""

    def look_up(self, params: Params, view: View) -> Any:
        """Returns what `q_values` gets as its view.

        Training calls it for many steps at once. Rows of a word table that are gathered here cost
        the backward pass one table of gradients per update, instead of one per step.
        """
        return view

    def initial_memory(self) -> Memory:
        """Returns the memory at the start of an episode."""
        return ()

    def remember(self, params: Params, features: Any, choice: jax.Array) -> Memory:
        """Returns the memory after the action `choice`."""
        return ()

    def admit_words(
        self, params: Params, key: jax.Array, old: Sides[int], new: Sides[int]
    ) -> Params:
        """Prepares the word ids from `old` up to `new`, which texts are about to use."""
        return params

    def penalty(self, params: Params) -> jax.Array:
        """Returns the negative log prior of the parameters."""
        return jnp.zeros(())
