"""Logs, split and tokenised. The vocabulary is that of the training episodes alone."""

import hashlib
from typing import NamedTuple

import numpy as np

from qlda_jax import splits, tables
from qlda_jax.config import LogsConfig
from qlda_jax.errors import QldaError, at
from qlda_jax.logs.reading import read_logs
from qlda_jax.logs.stored import HeldOut
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus, texts_of
from qlda_jax.text.tokens import make_tokenizer
from qlda_jax.training.episodes import Episodes
from qlda_jax.training.players import Played

_KEPT_STEPS = 50_000  # Of the training and of the test episodes, in the run directory.


class Part(NamedTuple):
    """The episodes of one split, and their texts."""

    episodes: Episodes
    met: Sides[Corpus]

    @classmethod
    def of(cls, played: Played, met: Sides[Corpus]) -> "Part":
        """Reads held-out episodes with the vocabularies of `met`, which stay as they are."""
        own = Sides(*(side.emptied(closed=True) for side in met))
        return cls(played.episodes.translate(played.texts, own), own)

    def sample(self) -> tuple[np.ndarray, Played]:
        """Returns the episodes that a run keeps, and their numbers: all, or a fixed sample."""
        chosen = self.episodes.sample(_KEPT_STEPS, np.random.default_rng(0))
        return chosen, Played(self.episodes.select(chosen), texts_of(self.met))


class Dataset(NamedTuple):
    """What `fit` works on."""

    train: Part
    validation: Part
    test: Part
    fingerprint: str
    held_out: HeldOut
    owners: dict[str, np.ndarray]


def load_dataset(data: tables.Data, config: LogsConfig) -> Dataset:
    """Reads, splits and tokenises logs."""
    tokenizer = make_tokenizer(config.tokenizer)
    with at(tables.name_of(data)):
        logs = read_logs(data, config)
        (episodes, texts), ids, marks, groups, *_ = logs
        if groups and config.group_pattern:
            raise QldaError("give group_column or group_pattern, not both")
        if groups:
            groups = [group or f"episode {own}" for group, own in zip(groups, ids, strict=True)]
        elif config.group_pattern:
            groups = splits.groups_by_pattern(ids, config.group_pattern)
        dealt = np.array(
            splits.deal(groups or ids, marks, config.validation_share, config.test_share)
        )
    train, *held_out = (
        episodes.select(np.flatnonzero(dealt == name))
        for name in (splits.TRAIN, splits.VALIDATION, splits.TEST)
    )
    met = Sides(Corpus(tokenizer=tokenizer), Corpus(tokenizer=tokenizer))
    train = train.translate(texts, met)
    digest = hashlib.sha256(b"".join(x.tobytes() for x in (*episodes, dealt)))
    for text in (*texts.observation, *texts.action):
        digest.update(text.encode(errors="surrogatepass") + b"\xff")
    validation, test = (Part.of(Played(own, texts), met) for own in held_out)
    chosen, played = test.sample()
    chosen = np.flatnonzero(dealt == splits.TEST)[chosen]
    shown = HeldOut(played, [logs.names[own] for own in chosen], logs.steps_of(chosen))
    owners = {
        name: np.unique(own, return_inverse=True)[1][dealt == splits.TRAIN]
        for name, own in {"groups": groups or ids, **logs.people}.items()
    }
    return Dataset(Part(train, met), validation, test, digest.hexdigest(), shown, owners)
