"""Looks for faults in a game: breaches of the protocol, and likely slips in a story."""

from qlda_jax._util.errors import QldaError
from qlda_jax.envs.lockstep import Transcript, play_episodes, random_chooser
from qlda_jax.envs.simulator import Simulator
from qlda_jax.envs.stories.story import Story
from qlda_jax.text.tokens import tokenize

_NUM_REPEATED = 20


def check_contract(simulator: Simulator, num_episodes: int) -> list[Transcript]:
    """Plays at random, and returns the episodes if each turn is valid and seeds repeat."""
    seeds = range(min(num_episodes, _NUM_REPEATED))
    alone = play_episodes(simulator, seeds, random_chooser(), num_copies=1)
    again = play_episodes(simulator, seeds[::-1], random_chooser(), num_copies=1)[::-1]
    _compare(simulator, alone, again, "reset(seed) must restore all state and fix all chance")
    together = play_episodes(simulator, range(num_episodes), random_chooser(), num_copies=8)
    _compare(simulator, alone, together, "copies of the game must share no state")
    return together


def story_warnings(story: Story) -> list[str]:
    """Returns what is allowed in a story but probably not meant."""
    passages, graph, reached = story.script.passages, story.graph, set(story.passage_names)
    warnings = [f"passage {name!r} cannot be reached" for name in passages if name not in reached]
    if graph.num_choices.all():
        warnings.append("no ending can be reached")
    bags = [tuple(sorted(tokenize(text))) for text in story.actions]
    for name, first, count in zip(
        story.passage_names, graph.first_choice, graph.num_choices, strict=True
    ):
        if len({bags[text] for text in graph.choice_text[first : first + count]}) < count:
            warnings.append(
                f"passage {name!r} has choices with the same words, which agents cannot tell apart"
            )
    return list(dict.fromkeys(warnings))


def _compare(
    simulator: Simulator, expected: list[Transcript], actual: list[Transcript], rule: str
) -> None:
    for one, other in zip(expected, actual, strict=False):
        for step, turns in enumerate(zip(one.turns, other.turns, strict=False)):
            if turns[0] != turns[1]:
                raise QldaError(
                    f"{simulator.name}: seed {one.seed} and the same choices gave "
                    f"two different turns at step {step}: {rule}"
                )
