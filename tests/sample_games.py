"""Outside games for the tests: a sound one, and ones that misbehave."""

import os
import random
import signal
import subprocess
import sys
import time
from typing import ClassVar

import numpy as np

from qlda_jax import Turn


class Doors:
    """A sign names the door to take. The other doors lead back to the sign, at a cost."""

    max_steps = 6
    optimal_return = 1

    def reset(self, seed):
        self.doors = random.Random(seed).sample(["red", "green", "blue"], 3)
        self.right = random.Random(seed + 1).choice(self.doors)
        return self.sign(0)

    def step(self, index):
        return Turn("Daylight.", [], 1) if self.doors[index] == self.right else self.sign(-0.5)

    def sign(self, reward):
        return Turn(f"The sign says {self.right}.", [f"open {d}" for d in self.doors], reward)


class Growing(Doors):
    """Late in training, it has more doors and many more words."""

    num_resets = 0

    def reset(self, seed):
        Growing.num_resets += 1
        super().reset(seed)
        if Growing.num_resets > 200:
            self.doors += [" ".join(f"w{seed % 7}x{i}x{j}" for j in range(9)) for i in range(6)]
        return self.sign(0)


class Chatty(Doors):
    def step(self, index):
        print('{"result": []}')
        os.write(1, b"\xff\n")
        text, actions, reward, _ = super().step(index)
        return text, np.array(actions), np.float32(reward)


class Faulty(Doors):
    """Starts a process of its own. Fails as the environment says, once `train` is in replay 2."""

    num_resets = 0

    def reset(self, seed):
        if not Faulty.num_resets:
            helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
            with open(os.environ["PID_FILE"], "w") as file:
                file.write(f"{os.getpid()} {helper.pid}")
        Faulty.num_resets += 1
        return super().reset(seed)

    def step(self, index):
        fault = os.environ["FAULT"] if Faulty.num_resets > 100 else ""
        if fault == "raise":
            raise KeyError("cellar")
        if fault == "hang":
            time.sleep(300)
        if fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "exit":
            sys.exit(3)
        nonsense = {"nan": ("", ["a"], float("nan")), "none": None, "object": object()}
        return nonsense[fault] if fault in nonsense else super().step(index)


class Unseeded(Doors):
    def reset(self, seed):
        return super().reset(random.SystemRandom().getrandbits(30))


class Entangled(Doors):
    def reset(self, seed):
        turn = super().reset(seed)
        Entangled.right = vars(self).pop("right")
        return turn


class Endless:
    """Pays 1 for each step, and stops itself after three."""

    def reset(self, seed):
        self.time = 0
        return Turn("A road.", ["walk"])

    def step(self, index):
        self.time += 1
        return Turn("A road.", ["walk"], 1, cut_off=self.time == 3)


class Recorded(Doors):
    """Notes the fold and the seed of each episode. Its dev fold pays a tenth of the others."""

    calls: ClassVar = []

    def reset(self, seed, fold="train"):
        self.calls.append((fold, seed))
        self.scale = 0.1 if fold == "dev" else 1
        return super().reset(seed)

    def reset_dev(self, seed):
        return self.reset(seed, "dev")

    def reset_test(self, seed):
        return self.reset(seed, "test")

    def step(self, index):
        turn = super().step(index)
        return turn._replace(reward=self.scale * turn.reward)


class Slow(Doors):
    """Is in the middle of a step at almost any time."""

    def step(self, index):
        time.sleep(0.002)
        return super().step(index)
