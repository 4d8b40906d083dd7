"""Plays thousands of a story's trials in step. The agent reads each distinct history once."""

import jax
import numpy as np

from qlda_jax._util.compiling import compiled
from qlda_jax.agents.base import AgentState
from qlda_jax.data.episodes import NO_CHOICE, Episodes
from qlda_jax.envs.stories.story import Story
from qlda_jax.learners.acting import Actor, Exploration, forcing
from qlda_jax.runs.games.host import initial_states
from qlda_jax.runs.probing.rollouts import Rollouts, Trials, luck_at, scramble
from qlda_jax.text.bags import Sides

_NUM_LANES = 32
_STEPS_PER_DECISION = 32  # What following the graph costs, against a decision of the agent.


class StoryRollouts(Rollouts):
    """The greedy policy at a story."""

    least_budget, first_batch = 60_000, 256

    def __init__(self, story: Story, actor: Actor, greedy: Exploration) -> None:
        self.texts = Sides(story.observations, story.actions)
        self._story, self._actor, self._greedy = story, actor, greedy
        self._thresholds = np.cumsum(story.graph.chances, 1)
        self._num_outcomes = np.count_nonzero(story.graph.chances, 1)
        self._slots = np.arange(story.graph.num_choices.max())

    def play(self, trials: Trials) -> tuple[Episodes, np.ndarray]:
        graph, count = self._story.graph, len(trials.seed)
        # Chance is numbered by the draw, so that a detour does not change the luck that follows.
        luck, playing, history = scramble(trials.seed), np.arange(count), np.zeros(count, int)

        def follow(choice: np.ndarray) -> np.ndarray:
            last = self._num_outcomes[choice] - 1
            luck[playing] += last > 0
            draw = scramble(luck[playing]) / 2.0**64
            outcome = np.sum(self._thresholds[choice] <= draw[:, None], 1)
            return graph.targets[choice, np.minimum(outcome, last)]

        state = follow(np.zeros(count, int))
        agents = jax.device_get(initial_states(self._actor.agent, 1))
        rows, last_state = [], np.zeros(count, int)
        for time in range(self._story.max_steps):
            forced = np.where(trials.time[playing] == time, trials.choice[playing], -1).max(1)
            choice, tied, which, after = self._decide(agents, history, not time, state, forced)
            if (ties := tied.sum(1)[which]).max() > 1:  # Each trial breaks them by its own luck.
                rank = np.minimum(luck_at(trials.seed[playing], time) * ties, ties - 1).astype(int)
                forced = np.argmax(np.cumsum(tied, 1)[which] > rank[:, None], 1)
                choice, _, which, after = self._decide(agents, history, not time, state, forced)
            agents = after
            arrival = follow(graph.first_choice[state] + choice[which])
            reward = graph.reward[arrival] + graph.reward[state] * (not time)
            rows.append((playing, state, choice[which], reward))
            self.effort += len(playing) / _STEPS_PER_DECISION
            last_state[playing], goes_on = arrival, graph.num_choices[arrival] > 0
            playing, state, history = playing[goes_on], arrival[goes_on], which[goes_on]
            if not len(playing):
                break
        rows.append((playing, state, np.full(len(state), NO_CHOICE), np.zeros(len(state))))
        episode, *columns = map(np.concatenate, zip(*rows, strict=True))
        order = np.argsort(episode, kind="stable")
        state, choice, reward = (column[order] for column in columns)
        actions = self._offered(np.arange(len(graph.text))).astype(np.int32)[state]
        per_step = (graph.text[state], graph.num_choices[state], actions[actions >= 0], choice)
        return Episodes(np.bincount(episode), *per_step, reward), graph.text[last_state]

    def _offered(self, state: np.ndarray) -> np.ndarray:
        graph = self._story.graph
        real = self._slots < graph.num_choices[state, None]
        return np.where(
            real, graph.choice_text[(graph.first_choice[state, None] + self._slots) * real], -1
        )

    def _decide(
        self,
        agents: AgentState,
        parent: np.ndarray,
        first: bool,
        state: np.ndarray,
        forced: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, AgentState]:
        """Returns choices and best actions by distinct case, each trial's case, and the states."""
        keys = (parent * len(self._story.graph.text) + state) * (len(self._slots) + 1) + forced + 1
        _, one, which = np.unique(keys, return_index=True, return_inverse=True)
        parent, state, forced = parent[one], state[one], forced[one]
        observation, actions = self._story.graph.text[state], self._offered(state)
        lanes = (
            jax.tree.map(lambda x: x[parent], agents),
            np.full(len(state), first),
            observation,
            actions,
            forcing(forced, len(self._slots)),
        )
        results = []
        for start in range(0, len(state), _NUM_LANES):
            own = np.arange(start, start + _NUM_LANES) % len(state)
            batch = jax.tree.map(lambda x, own=own: x[own], lanes)
            results.append(_act(self._actor, self._greedy, *batch))
        self.effort += _NUM_LANES * len(results)
        choice, tied, agents = jax.tree.map(lambda *parts: np.concatenate(parts), *results)
        return choice, tied, which, agents


@compiled(num_static=0)
def _act(
    actor: Actor,
    greedy: Exploration,
    agents: AgentState,
    first: jax.Array,
    observation: jax.Array,
    actions: jax.Array,
    push: jax.Array,
) -> tuple[jax.Array, jax.Array, AgentState]:
    made = actor.act(
        greedy, agents, first, actor.texts.view(observation, actions), push, 0.0 * first
    )
    return made.choice, made.chances > 0, made.state
