"""Finds and checks Z-machine games, and says how to launch them."""

import hashlib
import json
import pathlib
import re
from typing import NamedTuple

from qlda_jax._util.errors import QldaError
from qlda_jax.envs.simulator import Launch, bridge

_FOLDERS = {"train": ("train",), "dev": ("dev", "valid"), "test": ("test",)}
_HEADER_BYTES = 64
# The command `tw-extra-infos` as a game's dictionary holds it: 9 codes of 5 bits.
_TEXTWORLD_WORD = bytes.fromhex("6785715de6e6")


class _Made(NamedTuple):
    """A game that tw-make wrote.

    Attributes:
      digest: Of its `.z8` file.
      design: The same for two compilations of one game, whose files differ.
    """

    digest: str
    design: str
    max_score: float | None
    path: pathlib.Path


def is_named_like_one(name: str) -> bool:
    """Whether a file's name is that of a Z-machine game."""
    return bool(re.search(r"\.z[1-8]\Z", name, re.IGNORECASE))


def single_game(path: pathlib.Path) -> tuple[str, Launch]:
    """Returns what identifies a game of TextWorld's or of Jericho's, and how to launch it."""
    program = _program(path)
    if _TEXTWORLD_WORD in program:  # Even if its .json file is missing, which is then the error.
        return textworld(path)
    return _digest(program), bridge("jericho_bridge", [str(path)], {"jericho": "jericho"})


def textworld(path: pathlib.Path) -> tuple[str, Launch]:
    """Returns what identifies a TextWorld game or a folder of them, and how to launch it."""
    if not path.exists():
        raise QldaError("no such file or folder")
    if path.is_dir():
        folds = _folds(path)
        listing = {fold: [game.digest for game in games] for fold, games in folds.items()}
        identity = _digest(json.dumps(listing).encode())
    else:
        folds = dict.fromkeys(_FOLDERS, (game := _made(path),))
        identity = game.digest
    scores = {game.max_score for games in folds.values() for game in games}
    paths = {fold: [str(game.path) for game in games] for fold, games in folds.items()}
    arguments = [paths, scores.pop() if len(scores) == 1 else None]
    return identity, bridge("textworld_bridge", arguments, {"textworld": "textworld"})


def _folds(folder: pathlib.Path) -> dict[str, tuple[_Made, ...]]:
    folds = {}
    for fold, names in _FOLDERS.items():
        found = [folder / name for name in names if (folder / name).is_dir()]
        if len(found) > 1:
            raise QldaError(f"has both {'/ and '.join(names)}/; keep one")
        if found:
            # By content, so that a seed picks the same game whatever the files are called.
            folds[fold] = tuple(sorted(map(_made, found[0].rglob("*.z8")), key=lambda g: g.digest))
            if not folds[fold]:
                raise QldaError(f"{found[0].name}/ holds no .z8 game")
        elif fold != "dev":
            raise QldaError(
                f"has no {fold}/; a folder of TextWorld games needs train/ and test/, "
                "and may have dev/ or valid/"
            )
    first: dict[str, tuple[str, _Made]] = {}
    for fold, games in folds.items():
        for game in games:
            other_fold, other = first.setdefault(game.design, (fold, game))
            if other_fold != fold:
                twins = " and ".join(str(g.path.relative_to(folder)) for g in (other, game))
                raise QldaError(f"{twins} are the same game; the sets must share none")
    return {"dev": folds["train"]} | folds


def _made(path: pathlib.Path) -> _Made:
    if _TEXTWORLD_WORD not in (program := _program(path)):  # It would never tell its score.
        raise QldaError(f"{path} was not made by a recent tw-make: it lacks `tw-extra-infos`")
    digest, described = _digest(program), path.with_suffix(".json")
    try:
        data = json.loads(described.read_bytes())
        world = sorted(json.dumps(fact, sort_keys=True) for fact in data["world"])
        design = json.dumps([world, dict(data["infos"]), data.get("objective")], sort_keys=True)
        quests = [q for q in data["quests"] if q["reward"] > 0 or not q.get("optional")]
    except FileNotFoundError:
        raise QldaError(f"{described} is missing; tw-make writes a .z8 and a .json file") from None
    except OSError as error:
        raise QldaError(f"cannot read {described}: {error.strerror}") from None
    except ValueError, LookupError, TypeError:
        raise QldaError(f"{described} is not the .json file of a TextWorld game") from None
    endless = any(quest.get("repeatable") for quest in quests)
    best = None if endless else sum(quest["reward"] for quest in quests)
    return _Made(digest, _digest(design.encode()), best, path)


def _program(path: pathlib.Path) -> bytes:
    """Reads a game whose header is sound (Z-Machine Standard 1.1, section 11)."""
    try:
        program = path.read_bytes()
    except OSError as error:
        raise QldaError(f"cannot read {path}: {error.strerror}") from None
    if len(program) < _HEADER_BYTES or not 1 <= program[0] <= 8:
        raise QldaError(f"{path.name} is not a Z-machine game")
    unit = 2 if program[0] <= 3 else 4 if program[0] <= 5 else 8
    if len(program) < (size := unit * int.from_bytes(program[0x1A:0x1C])):
        raise QldaError(f"{path} is cut short: {len(program):,} bytes of {size:,}")
    return program


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
