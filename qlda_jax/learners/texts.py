"""The table of texts as an agent may read it, and the vocabulary that grows as texts are met.

Axes: D texts of one side, V words, W word slots of a text, A padded actions, P parts of a passage.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from qlda_jax.agents.base import View
from qlda_jax.text.bags import Bag, Sides, capacity, round_up
from qlda_jax.text.corpus import Corpus, hash_texts
from qlda_jax.text.cues.table import CueTable
from qlda_jax.text.tokens import Tokenizer


class Occurrences(NamedTuple):
    """One side's texts as they came up in episodes, each with the cues that it had there."""

    text: Any  # [N]
    groups: Any  # [N, P]
    rows: Any  # [G, W] of each group's cues

    def cues(self, ids: Any) -> jax.Array:
        """Returns `[..., P · W]` rows."""
        return self.rows[self.groups[ids] * (ids >= 0)[..., None]].reshape(*ids.shape, -1)


class Texts(NamedTuple):
    """Turns text ids into bags of words.

    Attributes:
      bags: `[D, W]`. A word that the agent does not know has the count 0.
      hashes: `[D]`, of the texts' content, so that counts of visits depend on no numbering.
      cues: For an agent that reads them in a game made of arrays.
      occurrences: For one that reads them in another game. Ids then stand for these.
    """

    bags: Sides[Bag]
    hashes: Any = None
    cues: CueTable | None = None
    occurrences: Sides[Occurrences] | None = None

    @classmethod
    def of(cls, texts: Sides[Sequence[str]], corpora: Sides[Corpus], widths: Sides[int]) -> Texts:
        """Writes texts in the words of the corpora."""
        rows = [round_up(len(own), 64) for own in texts]
        bags = map(Corpus.encode, corpora, texts, rows, widths)
        return cls(Sides(*bags), Sides(*map(hash_texts, texts, rows)))

    def view(self, observation: Any, actions: Any) -> View:
        """Looks up ids `[...]` or `[..., P]`, and `[..., A]`."""
        if self.occurrences:
            cues = Sides(*map(Occurrences.cues, self.occurrences, (observation, actions)))
            plain = self._replace(occurrences=None)
            return plain.view(*self._text_ids(observation, actions))._replace(cues=cues)
        bags = jax.tree.map(jnp.asarray, self.bags)
        passage = bags.observation.take(observation)
        if observation.ndim == actions.ndim:
            passage = jax.tree.map(lambda x: x.reshape(*actions.shape[:-1], -1), passage)
        hashes = self.hashes and self.hashes_of(observation, actions)
        return View(passage, bags.action.take(actions), actions >= 0, hashes)

    def hashes_of(self, observation: Any, actions: Any) -> Sides[jax.Array]:
        """Returns the hashes `[...]` and `[..., A]` of those ids."""
        passages, own = jax.tree.map(jnp.asarray, self.hashes)
        observation, actions = self._text_ids(observation, actions)
        return Sides(passages[observation].reshape(*actions.shape[:-1], -1).sum(-1), own[actions])

    def _text_ids(self, *ids: Any) -> tuple[Any, ...]:
        if not self.occurrences:
            return ids
        sides = zip(self.occurrences, ids, strict=True)
        return tuple(jnp.where(own >= 0, side.text[own], -1) for side, own in sides)

    def marks(self, observations: jax.Array, actions: jax.Array) -> Sides[jax.Array]:
        """Returns `[D]` for each side: whether a text is among these ids."""

        def side(bag: Bag, ids: jax.Array) -> jax.Array:
            return jnp.zeros(len(bag.words) + 1, bool).at[ids.ravel()].set(True)[:-1]

        return Sides(*map(side, self.bags, (observations, actions)))

    def known_by(self, word_rows: Sides[jax.Array]) -> Texts:
        """Renumbers the words by their rows `[V]` in the parameters; -1 is a word not met yet."""

        def side(bag: Bag, rows: jax.Array) -> Bag:
            return Bag(jnp.maximum(rows[bag.words], 0), bag.counts * (rows[bag.words] >= 0))

        return self._replace(bags=Sides(*map(side, self.bags, word_rows)))


def game_texts(
    texts: Sides[Sequence[str]], tokenizer: Tokenizer, more_words: Sides[Iterable[str]]
) -> tuple[Texts, Sides[list[str]]]:
    """Returns all of a game's texts, and the words by their ids there.

    Words are in alphabetical order, on which a passage that is never visited has no influence.
    """
    split = functools.cache(tokenizer)
    sides = zip(texts, more_words, strict=True)
    words = Sides(*(sorted({*more, *(w for t in own for w in split(t))}) for own, more in sides))
    corpora = Sides(*(Corpus((), own, split) for own in words))
    widths = Sides(*(text_width(own, split) for own in texts))
    return Texts.of(texts, corpora, widths), words


def text_width(texts: Iterable[str], tokenizer: Tokenizer) -> int:
    """Returns a round number of slots that holds the distinct words of any of these texts."""
    width = max(len(set(tokenizer(text))) for text in texts)
    return min(capacity(width, 1), round_up(width, 8))


def admit(rows: jax.Array, bag: Bag, met: jax.Array) -> jax.Array:
    """Gives the next free rows `[V]` to the new words of the texts that are marked `met` `[D]`."""
    used = jnp.zeros(len(rows), bool).at[bag.words].max((bag.counts > 0) & met[:, None])
    new = used & (rows < 0)
    return jnp.where(new, rows.max() + jnp.cumsum(new), rows)
