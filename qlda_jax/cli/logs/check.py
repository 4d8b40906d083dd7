"""Shows how logs are understood: `qlda check --logs`."""

import collections
import shlex
from typing import Any

import numpy as np

from qlda_jax._util.errors import at
from qlda_jax._util.printable import shorten
from qlda_jax.cli.terminal import say
from qlda_jax.data.splits import TEST, TRAIN, VALIDATION
from qlda_jax.data.tables import list_names
from qlda_jax.logs.dataset import Survey, located
from qlda_jax.logs.grouping import Split
from qlda_jax.logs.importing import columns
from qlda_jax.logs.importing.reading import Logs
from qlda_jax.logs.notes import counted
from qlda_jax.logs.settings import LogsConfig

_MOST_STEPS, _MOST_CHARACTERS, _MOST_VALUES = 8, 300, 10


def check_logs(given: dict[str, Any], config: LogsConfig) -> None:
    """Prints what `fit` would make of the logs."""
    with at(given["logs"]):
        survey = Survey.of(located(given["logs"]), config)
        _say_reading(given["logs"], survey.logs)
        split = survey.split(config)
        survey.confounders(split)
    _say_split(survey, split)
    say()
    for note in (*survey.logs.notes, *split.notes):
        say(note)
    _say_episode(survey.logs, split)
    guessed = columns.guessed(survey.logs.understood.layout, config)
    if survey.logs.understood.layout.shape == columns.CHATS:
        guessed.pop("episode", None)  # Naming it would deal the chats by id, not by content.
    say()
    say("Flags to add: none is needed." + " These were inferred:" * bool(guessed))
    if guessed:
        say(f"  {shlex.join(f'--{purpose}_column={name}' for purpose, name in guessed.items())}")
    say(f"Next: {shlex.join(['qlda', 'fit', *map(_flag, given.items()), '--workdir=runs/logs'])}")


def _flag(setting: tuple[str, Any]) -> str:
    return "--{}={}".format(*setting)


def _row(label: str, text: str) -> None:
    say(f"{label:14} {shorten(text, 1000)}")


def _say_reading(name: str, logs: Logs) -> None:
    (shape, column), num_rows, unread, roles, acting = logs.understood
    episodes = logs.played.episodes
    say(f"{name}: {counted(num_rows, 'row')}, each a {shape}")
    _row("Columns", ", ".join(p if p == own else f"{own} as {p}" for p, own in column.items()))
    if unread:
        _row("Other columns", list_names(unread))
    _row("Episodes" if shape == columns.DECISIONS else "Chats", f"{len(logs.ids):,} to learn from")
    each = " to ".join(f"{n:,}" for n in sorted({episodes.length.min(), episodes.length.max()}))
    _row("Turns", f"{counted(len(episodes.choice), 'decision')}, {each} in an episode")
    if roles:
        for label, acts in (("Acting roles", True), ("Other roles", False)):
            own = (f"{role[:25]} ({n:,})" for role, n in roles.items() if (role in acting) == acts)
            _row(label, list_names(own))
    returns = episodes.returns
    counts = sorted(collections.Counter(returns.tolist()).items())
    spread = f"from {returns.min():g} to {returns.max():g}"
    if len(counts) <= _MOST_VALUES:
        spread = ", ".join(f"{value:g} ({count:,})" for value, count in counts)
    _row("Outcomes", f"{spread}; mean {returns.mean():.4g}")


def _say_split(survey: Survey, split: Split) -> None:
    extra = len(survey.copies) - len(np.unique(survey.copies))
    _row("Copies", f"{extra:,} beyond the first of each set" if extra else "none")
    if named := sorted({person.column for person in survey.logs.people if person.kind}):
        _row("People", list_names(named))
    _row("Groups", f"{len(np.unique(split.groups)):,}")
    sizes = (f"{len(split.members(name)):,} {name}" for name in (TRAIN, VALIDATION, TEST))
    _row("Splits", ", ".join(sizes))


def _say_episode(logs: Logs, split: Split) -> None:
    """Shows a training episode of middling length."""
    (episodes, texts), train = logs.played, split.members(TRAIN)
    shown = train[np.argsort(episodes.length[train], kind="stable")[len(train) // 2]]
    episode = episodes.select(np.array([shown]))
    say()
    say(f"One episode as the model reads it ({shorten(logs.names[shown], 80)}):")
    hidden = range(_MOST_STEPS - 1, len(episode.chosen) - 1)
    for step, (seen, said) in enumerate(zip(episode.observation, episode.chosen, strict=True)):
        if step in hidden:
            if step == hidden[0]:
                say(f"  … {counted(len(hidden), 'more decision')}")
            continue
        say(f"  observation  {shorten(texts.observation[seen], _MOST_CHARACTERS)}")
        say(f"  action       {shorten(texts.action[said], _MOST_CHARACTERS)}")
        if episode.reward[step] or step == len(episode.chosen) - 1:
            say(f"  reward       {episode.reward[step]:g}")
