"""Prints the reachable states of Machine of Death as JSON. Runs under Python 2.7."""

import collections
import json
import sys

# These are always written just before they are read, so they are no part of the state.
SCRATCH = {"alleyRandom", "busRandom", "winRandom", "firstDeath", "timeToGo"}
MAX_STATES = 400000


class Dice(object):
    """Stands in for `numpy.random.random`, which the game only uses as floor(random() * n + 1)."""

    def __init__(self, faces):
        self.faces, self.sides = list(faces), []

    def __call__(self):
        return self

    def __mul__(self, sides):
        self.sides.append(sides)
        if len(self.faces) < len(self.sides):
            self.faces.append(0)
        return self.faces[len(self.sides) - 1] + 0.5


def readings(module, game, link, variables):
    """Yields each way that reading a passage can turn out, with its chance."""
    pending = [[]]
    while pending:
        fixed = pending.pop()
        module.np.random.random = dice = Dice(fixed)
        game.current_tiddler, game.params = link, collections.defaultdict(int, variables)
        text, actions, reward = game.Read()
        chance = 1.0
        for roll, sides in enumerate(dice.sides):
            chance /= sides
            if roll >= len(fixed):
                pending.extend(dice.faces[:roll] + [face] for face in range(1, sides))  # noqa: RUF005
        after = tuple(sorted((k, v) for k, v in game.params.items() if v != 0 and k not in SCRATCH))
        yield (text, reward, tuple(zip(actions, game.current_links)), after), chance


def main(folder):
    """Searches breadth first. A choice is a list of (state, chance); the first starts the game."""
    sys.path.insert(0, folder)
    import MySimulator

    game = MySimulator.MachineOfDeathSimulator(False)
    states, ids, known, texts = [], {}, {}, {}

    def outcomes(link, variables):
        if (link, variables) not in known:
            chances = collections.Counter()
            for state, chance in readings(MySimulator, game, link, variables):
                if ids.setdefault(state, len(states)) == len(states):
                    states.append(state)
                chances[ids[state]] += chance
            known[link, variables] = list(chances.items())
        return known[link, variables]

    def number(text):
        return texts.setdefault(text, len(texts))

    choices, rows = [(0, outcomes("Start", ()))], []
    for text, reward, options, variables in states:
        if len(states) > MAX_STATES:
            sys.exit("more states than Machine of Death has; is the checkout modified?")
        rows.append((number(text), reward, len(choices), len(options)))
        choices += [(number(action), outcomes(link, variables)) for action, link in options]
    sys.stdout.write(json.dumps({"states": rows, "choices": choices}))


if __name__ == "__main__":
    main(sys.argv[1])
