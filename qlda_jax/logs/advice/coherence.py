"""Whether a reply fits this point of a dialogue, whatever it would bring.

The score is the log of how much likelier the reply is here than anywhere. Canonical correlations
between what came before and what was said are fitted first. Then a logistic regression on other
episodes weighs them, and the words that a reply repeats, to tell real replies from random ones.

Axes: N steps, O offered replies, K canonical pairs.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array

from qlda_jax.data.episodes import Played
from qlda_jax.logs import ridge
from qlda_jax.logs.effects.talks import Talks, spans_of
from qlda_jax.text.tf_idf import idf

_MOST_GRAMS, _LEAST_USES = 1000, 3
_PLACES = ((1.0, 1000), (0.5, 400), (0.7, 500), (0.7, 500))  # Each one's weight and grams.
_PENALTY, _NUM_BANDS = 10.0, 6  # Band b has 2**b canonical pairs.
_BANDS = np.eye(_NUM_BANDS).repeat(2 ** np.arange(_NUM_BANDS), 0)
_LENGTHS = np.array([1, 2, 3, 5, 8, 12, 18, 28, 45])  # In words.
_SPARSE = 0.01  # The share of a product's terms below which sparse arithmetic is the faster.
_BLOCK = 4096  # Steps that are made dense at a time.
_NUM_STRANGERS = 4
_STRONG = 2.0  # The weight on a feature that stands alone.
_EARLY = 0.15  # The added chance that a reply ends a chat which is not due to end.
_CAUTION = 4.0  # Against ending a chat early: a goodbye's value is mostly what it gives away.
_CLEAR = 3.0  # Standard errors by which real replies must score above random ones.


class Coherence(NamedTuple):
    """A fitted model."""

    cues: np.ndarray
    grams: np.ndarray
    before: ridge.Linear  # To [K + 1]; the last says whether the chat is due to end.
    reply: ridge.Linear
    correlations: np.ndarray  # [K]
    endings: ridge.Linear  # Whether a reply is a chat's last, from all of `ending_grams`.
    ending_grams: np.ndarray
    rarity: np.ndarray  # Of each word of the replies.
    heard_as: np.ndarray  # Its id on the other side.
    weights: np.ndarray

    @classmethod
    def fit(cls, train: Talks, other: Talks) -> Coherence:
        """Learns from two sets of episodes. Where replies were on offer, all of those fit."""
        rng, episodes = np.random.default_rng(0), train.episodes
        cues = train.cues(_LEAST_USES, [most for _, most in _PLACES])
        grams = train.commonest(1, _LEAST_USES, _MOST_GRAMS)
        said = episodes.actions[episodes.first_action + rng.integers(episodes.num_actions)]
        ends = np.isin(np.arange(len(train)), episodes.last) * 1.0
        x, y = _context(train, cues), _reply(train, grams)[said]
        canonical = _canonical(x, y, ends)
        words = np.arange(len(train.corpora.action.vocabulary))
        rarity = idf(train.has(1, words)[said].sum(0), len(train))
        heard = train.corpora.observation.vocabulary
        heard_as = np.array([heard.get(w, -1) for w in train.corpora.action.vocabulary], np.int64)
        every = train.commonest(1, 2)
        replies = train.unit(train.has(1, every))[train.ids.action]
        # Above 0 is likelier than usual to be a last reply, and 1 is certain.
        excess = (ends - ends.mean()) / max(1 - ends.mean(), 1e-9)
        endings, _ = ridge.tuned(replies, excess, ridge.folds_of(train.episode)[:1])
        parts = (*canonical, endings, every, rarity, heard_as)
        model = cls(cues, grams, *parts, np.zeros(0))
        talks = Talks(_with_strangers(other.played, rng), other.corpora, other.grams)
        real = np.isin(np.arange(len(talks.episodes.actions)), talks.episodes.first_action + 1)
        rows = np.setdiff1d(np.arange(len(real)), talks.episodes.taken)
        features, real = model._features(talks)[rows], real[rows]
        weights = ridge.logistic(features, real * 1.0, -np.log(_NUM_STRANGERS))
        # With so few cases for each weight, this much is gained from noise too.
        logits = features @ weights - np.log(_NUM_STRANGERS)
        gain = np.logaddexp(0, -np.log(_NUM_STRANGERS)) + real * np.log(_NUM_STRANGERS)
        gain = 2 * np.sum(gain - np.logaddexp(0, logits) + real * logits)
        clear = gain > len(weights) + _CLEAR * np.sqrt(2 * len(weights))
        return model._replace(weights=weights * clear)

    def __call__(self, talks: Talks) -> tuple[np.ndarray, np.ndarray]:
        """Scores the offered replies `[O]`, and says which would end the chat before its time."""
        features = self._features(talks)
        early = features[:, -1] / _STRONG * self.weights.any()
        return features @ self.weights - _CAUTION * early, early > _EARLY

    def _features(self, talks: Talks) -> np.ndarray:
        step, said = talks.offered_at, talks.episodes.actions
        u, v = (
            self.before(_context(talks, self.cues))[step],
            self.reply(_reply(talks, self.grams))[said],
        )
        due, u, v = u[:, -1].clip(0, 1), u[:, :-1], v[:, :-1]
        has, grams = talks.has_some(1, self.ending_grams)
        ends = ridge.Linear(self.endings.weights[grams], self.endings.offset)(talks.unit(has))
        ends = ends[said].clip(0, 1)
        bands = _BANDS[: u.shape[1]]
        a, b = u * self.correlations, v * self.correlations
        cosine = np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b) + 1e-9)
        heard = talks.has(0, self.heard_as)[talks.ids.observation]
        words = talks.has(1, np.arange(len(rarity := self.rarity)))
        own, reply = words[talks.ids.action], talks.unit(words, rarity)[said] * rarity
        places, squares = (heard, talks.previous(own), *map(talks.earlier, (heard, own))), rarity**2
        lengths = np.sqrt([place @ squares for place in places]).T[step]
        repeated = np.transpose([talks.overlaps(reply, x) for x in places]) / (lengths + 1e-9)
        strong = np.column_stack(
            [cosine, repeated, repeated**2, ends, due, ends**2, cosine**0, ends * (1 - due)]
        )
        return np.hstack(
            [(u * v) @ bands / 4, (v * v) @ bands / 8, (u * u) @ bands / 8, _STRONG * strong]
        )


def _with_strangers(played: Played, rng: np.random.Generator) -> Played:
    """Offers at each step its logged reply, one of those on offer there, and some from anywhere."""
    episodes = played.episodes
    fitting = episodes.actions[episodes.first_action + rng.integers(episodes.num_actions)]
    return played.offering(np.c_[fitting, rng.choice(fitting, (len(fitting), _NUM_STRANGERS))])


def _canonical(
    x: csr_array, y: csr_array, ends: np.ndarray
) -> tuple[ridge.Linear, ridge.Linear, np.ndarray]:
    """Returns the sides' projections, each with its regression of `ends`, and the correlations."""

    def covariance(a: csr_array, b: csr_array) -> np.ndarray:
        if a.nnz * b.nnz < _SPARSE * len(ends) ** 2 * a.shape[1] * b.shape[1]:
            product = (a.T @ b).toarray()
        else:
            product = np.zeros((a.shape[1], b.shape[1]), np.float32)
            for start in range(0, len(ends), _BLOCK):
                rows = slice(start, start + _BLOCK)
                own = a[rows].astype("f").toarray()
                # BLAS does half the work for an array's product with itself.
                product += own.T @ (own if b is a else b[rows].astype("f").toarray())
        return product - np.outer(a.sum(0), b.mean(0))

    def whitened(root: np.ndarray, own: np.ndarray, trans: str = "N") -> np.ndarray:
        return scipy.linalg.solve_triangular(root, own, trans, lower=True)

    roots = [np.linalg.cholesky(covariance(a, a) + _PENALTY * np.eye(a.shape[1])) for a in (x, y)]
    joint = whitened(roots[1], whitened(roots[0], covariance(x, y)).T).T
    size = joint.shape[1]
    squares, right = scipy.linalg.eigh(
        joint.T @ joint, subset_by_index=[max(size + 1 - 2**_NUM_BANDS, 0), size - 1]
    )
    correlations, right = np.sqrt(squares[::-1].clip(1e-9)), right[:, ::-1] * np.sqrt(len(ends))

    def projection(root: np.ndarray, own: np.ndarray, a: csr_array) -> ridge.Linear:
        weights = whitened(root, np.c_[own, whitened(root, (ends - ends.mean()) @ a)], "T")
        offsets = np.append(np.zeros(own.shape[1]), ends.mean()) - a.mean(0) @ weights
        return ridge.Linear(weights.astype(np.float32), offsets)

    left = joint @ right / correlations
    return projection(roots[0], left, x), projection(roots[1], right, y), correlations


def _context(talks: Talks, cues: np.ndarray) -> csr_array:
    has, (*spans, steps) = talks.before(cues), spans_of(cues)
    weights = (weight for weight, _ in _PLACES)
    blocks = [weight * talks.unit(has[:, own]) for weight, own in zip(weights, spans, strict=True)]
    heard = _form(talks.texts.observation)[talks.ids.observation]
    said = talks.previous(_form(talks.texts.action)[talks.ids.action])
    return talks.beside([has[:, steps], *blocks, heard, 0.7 * said])


def _reply(talks: Talks, grams: np.ndarray) -> csr_array:
    return talks.beside([talks.unit(talks.has(1, grams)), _form(talks.texts.action)])


def _form(texts: list[str]) -> np.ndarray:
    """Returns each text's length, and whether it asks or exclaims."""
    form = np.zeros((len(texts), len(_LENGTHS) + 3))
    lengths = [len(text.split()) for text in texts]
    form[np.arange(len(texts)), _LENGTHS.searchsorted(lengths, "right")] = 0.4
    form[:, -2] = [0.4 * ("?" in text or "？" in text or "؟" in text) for text in texts]
    form[:, -1] = [0.4 * ("!" in text or "！" in text) for text in texts]
    return form
