"""A small game of our own behind the interface of jvking/text-games, for Python 2.7 and 3."""

import pickle
import random


class StoryNode(object):
    pass


class MachineOfDeathSimulator(object):
    """A coin is tossed in the open, and calling it rightly pays."""

    def __init__(self, doShuffle, doParaphrase=False):
        self.shuffle, self.verb = doShuffle, "Say " if doParaphrase else "Call "
        self.Restart()

    def Restart(self):
        self.coin = self.call = None
        self.unread = True

    def Read(self):
        if not self.unread:
            raise RuntimeError("Read() changes the state: once per step")
        self.unread = False
        if self.call:
            return "THE END", [], 20 if self.call == self.coin else -20
        self.coin, self.calls = random.choice(["heads", "tails"]), ["heads", "tails"]
        if self.shuffle:
            random.shuffle(self.calls)
        return "The coin shows\\n" + self.coin, [self.verb + c for c in self.calls], -0.1

    def Act(self, playerInput):
        self.call, self.unread = self.calls[playerInput], True


class SavingJohnSimulator(MachineOfDeathSimulator):
    def __init__(self, doShuffle):
        pickle.loads(b"c__main__\nStoryNode\n.")
        MachineOfDeathSimulator.__init__(self, doShuffle)
