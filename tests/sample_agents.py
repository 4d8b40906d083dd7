"""A plug-in agent for the tests, as in docs/agents.md."""

import dataclasses

import jax.numpy as jnp

import qlda_jax


@dataclasses.dataclass(frozen=True)
class WordPairs(qlda_jax.Agent):
    def init(self, key, vocabulary_sizes, num_actions):
        return {"pairs": jnp.zeros(vocabulary_sizes)}

    def q_values(self, params, memory, view):
        observation, actions = view.observation, view.actions
        weights = observation.counts @ params["pairs"][observation.words]
        return (weights[actions.words] * actions.counts).sum(1), None


def make(config):
    return WordPairs()
