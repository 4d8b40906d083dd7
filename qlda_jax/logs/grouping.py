"""Splits episodes so that the test cannot flatter: what comes from one source stays together."""

import contextlib
from typing import NamedTuple

import numpy as np

from qlda_jax._util.errors import QldaError
from qlda_jax.data import splits, tables
from qlda_jax.data.splits import TEST, TRAIN, VALIDATION
from qlda_jax.logs import people
from qlda_jax.logs.copies import joined
from qlda_jax.logs.importing.reading import Logs
from qlda_jax.logs.notes import Notes, counted
from qlda_jax.logs.settings import LogsConfig

_LEAST_GROUPS = 10  # After a grouping that the user did not ask for.
_FEW_TEST_GROUPS = 8
_FLATTER = "R² may flatter; the test of signal allows for that."
_COPIES = "copies"


class Split(NamedTuple):
    """Arrays over the episodes.

    Attributes:
      dealt: The name of each one's split.
      kept: False where a held-out episode has a copy that is learned from.
      groups: A number shared by episodes that are not independent.
      known: A number shared by episodes that agree in all that should have kept them together
        and could not. A test must not credit the model for telling these apart.
      notes: How it was done.
    """

    dealt: np.ndarray
    kept: np.ndarray
    groups: np.ndarray
    known: np.ndarray
    notes: Notes

    def members(self, name: str) -> np.ndarray:
        """Returns the episodes of a split."""
        return np.flatnonzero((self.dealt == name) & self.kept)


def split_logs(logs: Logs, copies: np.ndarray, config: LogsConfig, regroup: bool = True) -> Split:
    """Deals the episodes. Without `regroup`, only the groups that the settings name decide."""
    notes, (keys, source) = Notes(), _given_groups(logs, config)
    marked = splits.marks_of_groups(keys, logs.marks)
    marks, apart = [marked.get(key, "") for key in keys], []
    try:
        dealt = _deal(tables.numbered(keys)[0], keys, marks, config, pin=False)
        notes += [f"Episodes that agree in {source} stay in one split."] * bool(source)
    except splits.TooFewGroups:
        dealt = _deal(np.arange(len(keys)), logs.ids, marks, config, pin=False)
        notes.append(
            f"There are too few groups by {source}, so the split is by episode. {_FLATTER}"
        )
        apart, keys = [tables.numbered(keys)[0]], logs.ids
    groups, ties, merged = tables.numbered(keys)[0], _ties(logs, copies, config), set()
    for index, (_, labels) in enumerate(ties):
        trial = joined(groups, labels)
        if trial.max() == groups.max():
            merged.add(index)
        elif trial.max() + 1 >= _LEAST_GROUPS and np.bincount(trial).max() <= len(trial) / 2:
            with contextlib.suppress(splits.TooFewGroups):
                dealt = _deal(trial, keys, marks, config, pin=True) if regroup else dealt
                groups, merged = trial, {*merged, index}
    kept, known = np.ones(len(keys), bool), np.zeros(len(keys), int)
    for index, (name, labels) in enumerate(ties):
        parted, about = bool(_parted(labels, dealt, TEST).any()), index in merged
        if name != _COPIES:
            notes.append(_about_column(name, about, parted))
        else:
            notes.append(_about_copies(copies, about, parted))
            if about:
                kept, parted = _without_copies(copies, dealt, notes), False
        apart += [labels] * parted
    for labels in apart:
        shared = np.where(np.bincount(labels)[labels] > 1, labels + 1, 0)
        known = np.unique(known * (len(keys) + 1) + shared, return_inverse=True)[1]
    split = Split(dealt, kept, groups, known, notes)
    notes.extend(_about_sizes(split, TEST in marks))
    return split


def _given_groups(logs: Logs, config: LogsConfig) -> tuple[list[str], str]:
    """Returns each episode's group by the settings, and what defines it."""
    if logs.groups and config.group_pattern:
        raise QldaError("give group_column or group_pattern, not both")
    if logs.groups:
        pairs = zip(logs.groups, logs.ids, strict=True)
        return [group or f"episode {own}" for group, own in pairs], config.group_column
    if config.group_pattern:
        return splits.groups_by_pattern(logs.names, config.group_pattern), "the id's pattern"
    return logs.ids, ""


def _ties(logs: Logs, copies: np.ndarray, config: LogsConfig) -> list[tuple[str, np.ndarray]]:
    """Returns what else should keep episodes together, the finest first."""
    exempt = set(map(tables.key_of, [config.group_column, *config.never_group.split(",")]))
    outcomes, found = logs.played.episodes.returns, []
    for person in logs.people:
        if tables.key_of(person.column) not in exempt and people.predicts(person, outcomes, copies):
            own = (code or (row,) for row, code in enumerate(person.codes.tolist()))
            found.append((f"column {person.column}", tables.numbered(own)[0]))
    found.sort(key=lambda tie: (-tie[1].max(), tie[0]))
    return [(_COPIES, copies)] * bool(copies.max() + 1 < len(copies)) + found


def _deal(
    groups: np.ndarray, keys: list[str], marks: list[str], config: LogsConfig, pin: bool
) -> np.ndarray:
    """A group goes by its first free episode's key, and the user's marks stand.

    With `pin`, a group that would be all of a held-out split is trained on.
    """
    name: dict[int, str] = {}
    own = [
        key if mark in (VALIDATION, TEST) else name.setdefault(group, key)
        for group, key, mark in zip(groups.tolist(), keys, marks, strict=True)
    ]
    giants = np.flatnonzero(np.bincount(groups) > config.test_share * len(groups)).tolist()
    pinned = {name[group] for group in giants if pin and group in name}
    return np.array(splits.deal(own, marks, config.validation_share, config.test_share, pinned))


def _parted(labels: np.ndarray, dealt: np.ndarray, name: str) -> np.ndarray:
    """Returns the episodes of a held-out split that share a label with one that it judges."""
    return (dealt == name) & np.isin(labels, labels[(dealt != name) & (dealt != TEST)])


def _without_copies(copies: np.ndarray, dealt: np.ndarray, notes: Notes) -> np.ndarray:
    kept = np.ones(len(dealt), bool)
    for name in (TEST, VALIDATION):
        parted = _parted(copies, dealt, name)
        if np.sum(dealt == name) - parted.sum() >= min(2, np.sum(dealt == name)):
            reason = "with a copy or near-copy among those learned from"
            notes.left_out(int(parted.sum()), f"{name} episode", reason)
            kept &= ~parted
        elif name == TEST:
            raise QldaError(
                f"{counted(int(parted.sum()), 'test episode')} of {np.sum(dealt == name):,} have "
                "copies among the others. Let a new run split them, with --split_column="
            )
    return kept


def _about_copies(copies: np.ndarray, merged: bool, parted: bool) -> str:
    sizes = np.bincount(copies)
    found = (
        f"{sizes[sizes > 1].sum():,} episodes are copies or near-copies, "
        f"in {counted(int(np.sum(sizes > 1)), 'set')}."
    )
    if parted and not merged:
        return f"{found} That leaves too few groups, so the split is by episode. {_FLATTER}"
    return found if parted else f"{found} Each set stays on one side of the test."


def _about_column(name: str, merged: bool, parted: bool) -> str:
    found = f"The {name} predicts the outcome"
    if not parted:
        return f"{found}, so episodes that agree in it stay on one side of the test."
    cause = (
        "the given split parts its values"
        if merged
        else "grouping by it would leave too few groups"
    )
    return f"{found}, but {cause}. {_FLATTER}"


def _about_sizes(split: Split, marked: bool) -> list[str]:
    train, validation, test = (split.members(name) for name in (TRAIN, VALIDATION, TEST))
    num_groups = len(np.unique(split.groups[test]))
    grouped = f", in {counted(num_groups, 'group')}" * (num_groups < len(test))
    sizes = (
        f"The split has {len(train):,} episodes to train on, {len(validation):,} to stop by and "
        f"{len(test):,} to test{grouped}{', as the logs mark them' * marked}."
    )
    few = "With so small a test, only a very strong signal can be confirmed."
    return [sizes, *[few] * (num_groups < _FEW_TEST_GROUPS)]
