"""Finds episodes that are copies or near-copies of each other.

Copies share wording that few other episodes have. Stock exchanges share only what many have.
A phrase is three words in a row, once the repeats within each turn are dropped.

Axes: E episodes, P pairs of episodes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph

from qlda_jax.data.episodes import Episodes
from qlda_jax.text.bags import Sides, ranges
from qlda_jax.text.corpus import Corpus

_FEW = 10  # Episodes. Wording that more of them use is stock.
_LEAST_PHRASES = 4  # Rare ones that near-copies share.
_PHRASE_SHARE = 0.2  # Of the shorter one's phrases.
_WORD_SHARE, _NEARLY_ALL = 0.65, 0.9  # Of the longer one's words, or else of the shorter one's.
_SHORT = 6  # Turns. Longer chats do not agree by chance, even in stock turns.
_LONG = 15  # Phrases of its own, from which a chat that recurs with one outcome is no stock.
_CHANCE = 0.01  # Of meeting an episode again by drawing its turns and its outcome anew.
_EPISODE_BITS = np.uint64(23)
_EPISODE_MASK = np.uint64(2**23 - 1)
_BLOCK = 2**19  # Words or phrases at a time, to keep the memory small.


class _Wording(NamedTuple):
    """Texts as runs of word ids that both sides share, and episodes as runs of texts."""

    words: np.ndarray
    starts: np.ndarray  # [texts + 1]
    texts: np.ndarray  # [2 · steps]
    first: np.ndarray  # [E + 1]

    def sizes(self) -> np.ndarray:
        """Returns the words in each episode, `[E]`."""
        return np.add.reduceat(np.diff(self.starts)[self.texts], self.first[:-1])

    def of(self, episodes: np.ndarray) -> np.ndarray:
        """Returns the words of some episodes, end to end."""
        first = self.first[episodes]
        texts = self.texts[ranges(first, self.first[episodes + 1] - first)]
        return self.words[ranges(self.starts[texts], self.starts[texts + 1] - self.starts[texts])]


def find_copies(episodes: Episodes, corpora: Sides[Corpus]) -> np.ndarray:
    """Returns a number per episode, which copies and near-copies share."""
    wording, count = _wording(episodes, corpora), len(episodes.length)
    few, outcomes = int(np.clip(count // 10, 3, _FEW)), episodes.returns
    exact = _exact_pairs(wording, outcomes, few)
    return _components(count, np.hstack([exact, _near_pairs(wording, outcomes, few)]))


def joined(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns the finest numbering under which things agree if they do in either of two."""
    return _components(len(ones), np.hstack([_pairs_of(ones), _pairs_of(others)]))


def _components(count: int, pairs: np.ndarray) -> np.ndarray:
    """Returns a number for each of `count` things, shared by those that `pairs` `[2, P]` link."""
    links = scipy.sparse.coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def _pairs_of(labels: np.ndarray) -> np.ndarray:
    """Returns pairs `[2, P]` that link each thing to the first with its label."""
    _, first, which = np.unique(labels, return_index=True, return_inverse=True)
    return np.stack([first[which], np.arange(len(labels))])


def _wording(episodes: Episodes, corpora: Sides[Corpus]) -> _Wording:
    (_, heard, one), (_, said, other) = (side.sparse() for side in corpora)
    known = dict(corpora.observation.vocabulary)
    shared = np.array(
        [known.setdefault(w, len(known)) for w in corpora.action.vocabulary], np.int32
    )
    texts = np.stack([episodes.observation, episodes.chosen + len(corpora.observation)], 1).ravel()
    return _Wording(
        np.concatenate([heard, shared[said]]),
        np.concatenate([one, other[1:] + one[-1]]),
        texts,
        2 * np.append(0, np.cumsum(episodes.length)),
    )


def _exact_pairs(wording: _Wording, outcomes: np.ndarray, few: int) -> np.ndarray:
    """Links episodes with the same words and outcome, unless chance would repeat them too."""
    count, first, sizes = len(outcomes), wording.first[:-1], np.diff(wording.starts)
    text_hash = np.zeros(len(sizes), np.uint64)
    for block in _blocks(sizes):
        starts = wording.starts[block[0] : block[-1] + 2]
        sums = np.cumsum(_mixed(wording.words[starts[0] : starts[-1]]))
        text_hash[block] = np.diff(np.append(np.uint64(0), sums)[starts - starts[0]])
    turn = (np.arange(len(wording.texts)) - np.repeat(first, np.diff(wording.first))).astype("u8")
    turns = _mixed(text_hash[wording.texts] + turn)
    whole = np.add.reduceat(turns, first) + _mixed((outcomes + 0.0).view(np.uint64))
    if (times := _occurrences(whole)).max() < 2:
        return np.zeros((2, 0), int)
    others = _occurrences(turns) - np.repeat(times, np.diff(wording.first))
    log_chance = np.add.reduceat(np.log((others + 0.01) / count), first)
    log_chance += np.log(_occurrences(outcomes) - times + 1)
    copied = (times <= few) & (log_chance < np.log(_CHANCE))
    # By chance, episodes that occur k - 1 times are about as many as those that occur k times.
    classes = np.bincount(times)[1:] / np.arange(1, times.max() + 1)
    if (usual := classes.argmax()) and classes[usual] >= max(20, 5 * classes[usual - 1]):
        copied |= usual < few
    return _pairs_of(whole)[:, copied & (times > 1)]


def _near_pairs(wording: _Wording, outcomes: np.ndarray, few: int) -> np.ndarray:
    count, phrases = len(outcomes), _phrases(wording)
    (num_all, num_rare), keys = np.zeros((2, count), int), []
    # A phrase votes for each episode that has it and the next that does. So pairs stay few.
    for owner, users, starts in _runs(phrases):
        num_all += np.bincount(owner, minlength=count)
        num_rare += np.bincount(owner[users <= few], minlength=count)
        votes = np.flatnonzero(~starts & (users <= max(few, count // 5)))
        keys.append(2 * (owner[votes - 1] * count + owner[votes]) + (users[votes] <= few))
    pairs, shared, rare = _tally(keys, count)
    plausible = shared >= _PHRASE_SHARE * num_all[pairs].min(0)
    plausible |= rare >= _PHRASE_SHARE * num_rare[pairs].min(0).clip(1)
    pairs, rare = pairs[:, plausible], rare[plausible]
    of_longer, of_shorter = _word_shares(wording, pairs)
    alike = (of_longer >= _WORD_SHARE) | (of_shorter >= _NEARLY_ALL)
    near = alike & (rare >= np.maximum(_LEAST_PHRASES, _PHRASE_SHARE * num_rare[pairs].min(0)))
    # Chats put together from a stock of rare sentences link up into a web, which is no copy.
    family = _components(count, pairs[:, near])
    near &= (np.bincount(family)[family[pairs[0]]] <= 3 * _FEW) | (of_longer >= _NEARLY_ALL)
    near &= ~_is_stock(wording, family)[pairs].all(0)
    family = _components(count, pairs[:, alike])
    repeated = _is_one_chat(family, outcomes, phrases, few)[family[pairs[0]]]
    return pairs[:, near | (alike & repeated)]


def _is_stock(wording: _Wording, family: np.ndarray) -> np.ndarray:
    """Returns which episodes are short and have no turn that only their own family uses."""
    num_turns, num_texts = np.diff(wording.first), len(wording.starts) - 1
    user = np.repeat(family, num_turns)
    one_user = np.zeros(num_texts, family.dtype)
    one_user[wording.texts] = user
    shared = np.zeros(num_texts, bool)
    shared[wording.texts[one_user[wording.texts] != user]] = True
    return np.logical_and.reduceat(shared[wording.texts], wording.first[:-1]) & (
        num_turns <= _SHORT
    )


def _is_one_chat(
    family: np.ndarray, outcomes: np.ndarray, phrases: np.ndarray, few: int
) -> np.ndarray:
    """Returns which large families are long, in words of their own, and have one outcome."""
    sizes = np.bincount(family)
    means = np.bincount(family, outcomes) / sizes
    spread = np.bincount(family, (outcomes - means[family]) ** 2) / sizes
    suspect, own = (sizes > few) & (spread <= 0.1 * outcomes.var()), np.zeros(len(sizes), int)
    for owner, users, starts in _runs(phrases) if suspect.any() else ():
        first = np.flatnonzero(starts)
        low, high = (f.reduceat(family[owner], first) for f in (np.minimum, np.maximum))
        own += np.bincount(low[(low == high) & (users[first] > few / 2)], minlength=len(sizes))
    return suspect & (own >= _LONG)


def _phrases(wording: _Wording) -> np.ndarray:
    """Returns each phrase's hash with its episode in the low bits, sorted."""
    sizes = wording.sizes()
    phrases, end = np.empty((sizes - 2).clip(0).sum(), np.uint64), 0
    for block in _blocks(sizes):
        words, owner = _mixed(wording.of(block)), np.repeat(block.astype(np.uint64), sizes[block])
        hashes = words[:-2] * np.uint64(5) + words[1:-1] * np.uint64(3) + words[2:]
        own = (hashes << _EPISODE_BITS | owner[2:])[owner[:-2] == owner[2:]]
        phrases[end : (end := end + len(own))] = own
    phrases.sort()
    return phrases


def _runs(phrases: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yields uses of phrases: the episode, how many use the phrase, and if it is the first."""
    start = 0
    while start < len(phrases):
        last = phrases[min(start + _BLOCK, len(phrases)) - 1] | _EPISODE_MASK
        block = phrases[start : (start := int(np.searchsorted(phrases, last, "right")))]
        block = block[np.append(True, block[1:] != block[:-1])]
        starts = np.append(True, (block[1:] ^ block[:-1]) > _EPISODE_MASK)
        users = np.diff(np.flatnonzero(starts), append=len(block))
        yield (block & _EPISODE_MASK).view(np.int64), np.repeat(users, users), starts


def _tally(keys: list[np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the pairs `[2, P]` with enough votes, their votes, and those by rare phrases."""
    votes = np.concatenate([np.zeros(0, int), *keys])
    keys.clear()
    votes.sort()
    enough = [np.zeros(0, int)]
    for start in range(0, len(votes), _BLOCK):
        pairs = votes[start : start + _BLOCK + _LEAST_PHRASES - 1] >> 1
        later = pairs[_LEAST_PHRASES - 1 :]
        enough.append(np.unique(later[later == pairs[: len(later)]]))
    pair = np.unique(np.concatenate(enough))
    first, middle, end = (np.searchsorted(votes, 2 * pair + own) for own in range(3))
    return np.stack(np.divmod(pair, count)), end - first, end - middle


def _word_shares(wording: _Wording, pairs: np.ndarray) -> np.ndarray:
    """Returns the share of the longer and of the shorter one's distinct words that both use."""
    sizes, shares = wording.sizes(), np.zeros(pairs.shape)
    shape = int(wording.words.max(initial=0)) + 1
    for block in _blocks(sizes[pairs].sum(0)):
        bags = []
        for side in pairs[:, block]:
            words, starts = wording.of(side), np.append(0, np.cumsum(sizes[side]))
            bag = (np.ones(len(words), bool), words, starts)
            bags.append(scipy.sparse.csr_array(bag, (len(side), shape)))
            bags[-1].sum_duplicates()
        distinct = np.sort([np.diff(bag.indptr) for bag in bags], 0)[::-1]
        shares[:, block] = np.diff((bags[0] * bags[1]).indptr) / distinct
    return shares


def _blocks(sizes: np.ndarray) -> list[np.ndarray]:
    """Cuts things of these sizes into runs of about `_BLOCK` in all."""
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // _BLOCK)) + 1
    return np.split(np.arange(len(sizes)), cuts) if len(sizes) else []


def _occurrences(values: np.ndarray) -> np.ndarray:
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[which]


def _mixed(values: np.ndarray) -> np.ndarray:
    """Scrambles integers, so that sums of them hardly ever agree by chance."""
    mixed = (values.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(32)
    mixed *= np.uint64(0xD6E8FEB86659FD93)
    return mixed ^ mixed >> np.uint64(29)
