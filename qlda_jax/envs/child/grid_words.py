"""Puts into words what the agent of a MiniGrid or BabyAI environment observes, and no more."""

from typing import Any

from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT, OBJECT_TO_IDX, STATE_TO_IDX

_COMPASS = ("east", "south", "west", "north")
_DOOR_STATES = {index: state for state, index in STATE_TO_IDX.items()}
_WALL = OBJECT_TO_IDX["wall"]
_NOTHING = (OBJECT_TO_IDX["unseen"], OBJECT_TO_IDX["empty"])


def describe(observation: dict[str, Any]) -> str:
    """Returns the mission, the heading, what is carried, and what is in view, nearest first."""
    columns = observation["image"].tolist()
    middle, last = len(columns) // 2, len(columns[0]) - 1
    # By steps ahead and to the right. The agent's own cell shows what it carries.
    cells = {
        (last - row, column - middle): cell
        for column, own in enumerate(columns)
        for row, cell in enumerate(own)
        if cell[0] not in _NOTHING
    }
    carried = cells.pop((0, 0), None)
    lines = [
        observation["mission"],
        f"You face {_COMPASS[observation['direction']]}.",
        f"You carry {_thing(*carried) if carried else 'nothing'}.",
    ]
    walls_told = set()
    for ahead, right in sorted(cells, key=lambda place: (place[0] + abs(place[1]), place)):
        if cells[ahead, right][0] == _WALL:
            way = (ahead > 0, right > 0, right < 0)
            if (ahead and right) or way in walls_told:
                continue
            walls_told.add(way)
        lines.append(f"You see {_thing(*cells[ahead, right])} {_place(ahead, right)}.")
    return "\n".join(lines)


def _thing(kind: int, colour: int, state: int) -> str:
    name = IDX_TO_OBJECT[kind]
    if name not in ("wall", "lava", "goal"):
        name = f"{IDX_TO_COLOR[colour]} {name}"
    if kind == OBJECT_TO_IDX["door"]:
        name = f"{_DOOR_STATES[state]} {name}"
    return name if name == "lava" else f"an {name}" if name[0] in "aeiou" else f"a {name}"


def _place(ahead: int, right: int) -> str:
    ways = ((ahead, "forward"), (abs(right), "right" if right > 0 else "left"))
    return " and ".join(f"{n} step{'s' * (n > 1)} {way}" for n, way in ways if n)
