"""Plays the simulators of jvking/text-games through their Read, Act and Restart methods.

Python 2.7 must be able to run this file, so its types are in comments.
"""

import importlib
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

# Class, its arguments (shuffle, paraphrase), and the time limit of the paper's Appendix E.3.
GAMES = {
    "savingjohn": ("SavingJohnSimulator", (True,), 100),
    "machineofdeath": ("MachineOfDeathSimulator", (True, False), 500),
    "machineofdeath_paraphrased": ("MachineOfDeathSimulator", (True, True), 500),
}


class Bridge(object):
    """One simulator, with shuffled actions. Its chance is seeded by the process that hosts it."""

    def __init__(self, name):
        # type: (str) -> None
        module = importlib.import_module("MySimulator")
        # Saving John's pickle was written by a script, so it looks for its class there.
        vars(sys.modules["__main__"])["StoryNode"] = getattr(module, "StoryNode", None)
        class_name, arguments, self.max_steps = GAMES[name]
        self.simulator = getattr(module, class_name)(*arguments)

    def reset(self, seed):
        # type: (int) -> Any
        """Starts an episode."""
        self.simulator.Restart()
        return self.read()

    def step(self, index):
        # type: (int) -> Any
        """Takes an action."""
        self.simulator.Act(index)
        return self.read()

    def read(self):
        # type: () -> Any
        """Returns the turn. Reading changes the state, so it happens once per step."""
        text, actions, reward = self.simulator.Read()
        return text.replace("\\n", "\n"), list(actions), reward
