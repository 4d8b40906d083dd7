"""The gain from following advice, on episodes that the advice did not learn from."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.special

from qlda_jax.data.episodes import Played
from qlda_jax.logs.dataset import Sample
from qlda_jax.logs.effects.talks import HEARD, HEARD_EARLIER, Talks, keys_of
from qlda_jax.logs.gain import histories, states
from qlda_jax.logs.gain.decisions import Correction, Decisions, with_stock_offers
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus

_NUM_CUES, _LEAST_USES = 300, 20
_PLENTY = 100  # Episodes that follow the advice throughout, with which none need piecing together.
_LEAST_CHOOSING = 0.5  # The share of episodes in which there is anything to choose.

Row = dict[str, Any]


def estimate_gains(
    train: Played,
    held_out: Sequence[Sample],
    corpora: Sides[Corpus],
    advise_fn: Callable[[Played], np.ndarray],
) -> list[Row]:
    """Returns the keys of summary.json about the gain, for each set of held-out episodes.

    Args:
      train: Episodes from which to model the logged choices and what follows them.
      held_out: Episodes on which to measure.
      corpora: Whose vocabularies to read with.
      advise_fn: Returns which of each step's offers is advised.
    """
    parts = [train, *(own.played for own in held_out)]
    played, sizes = Played.join(*parts), [len(own.episodes.length) for own in parts]
    if played.episodes.num_actions.max() < 2:
        played = with_stock_offers(played, sizes[0])
    episodes = played.episodes
    if np.mean(np.maximum.reduceat(episodes.num_actions, episodes.start) > 1) < _LEAST_CHOOSING:
        return [_declined("most episodes have neither candidates nor stock replies")] * len(
            held_out
        )
    talks, part = Talks(played, corpora), np.repeat(np.arange(len(sizes)), sizes)
    codes = talks.commonest(0, _LEAST_USES, _NUM_CUES)
    cues = np.append(keys_of(HEARD, codes), keys_of(HEARD_EARLIER, codes))
    decisions = Decisions.of(talks, episodes.first_action + advise_fn(played), cues, sizes[0])
    return [
        _estimate(decisions._replace(held_out=part == number), own.groups)
        for number, own in enumerate(held_out, 1)
    ]


def _estimate(decisions: Decisions, groups: np.ndarray) -> Row:
    if len(np.unique(groups)) < histories.LEAST_EFFECTIVE:
        return _declined("there are too few groups of held-out episodes")
    if decisions.follows.all():
        return _declined("the logged replies are those that it would advise")
    kept = np.logical_and.reduceat(decisions.follows, decisions.episodes.start)[decisions.held_out]
    first, second = (histories, states) if kept.sum() >= _PLENTY else (states, histories)
    if not (chosen := first.correction(decisions)) or chosen.horizon:
        chosen = second.correction(decisions) or chosen
    if not chosen:
        return _declined("too few held-out episodes gave the replies that it would advise")
    return _summarise(decisions, chosen, np.unique(groups, return_inverse=True)[1])


def _declined(reason: str) -> Row:
    return {"gain": None, "gain_declined": reason}


def _summarise(decisions: Decisions, chosen: Correction, groups: np.ndarray) -> Row:
    episodes, own, values = decisions.episodes, decisions.held_out, chosen.values
    misses = chosen.weights * (episodes.reward + decisions.next_of(values) - values)
    modelled = (values[episodes.start] - episodes.returns)[own]
    gains = modelled + np.add.reduceat(misses, episodes.start)[own]

    def error(each: np.ndarray) -> float:
        return np.linalg.norm(np.bincount(groups, each - each.mean())) / (len(each) - 1)

    freedom = max(min(groups.max(), chosen.effective - 1), 4)
    spread = max(error(gains), np.sqrt(max(chosen.least_error**2 - error(modelled) ** 2, 0)))
    # A rare ending may not be among the episodes that count, so allow for one.
    spread = np.hypot(spread, np.ptp(episodes.returns) / chosen.effective)
    reach = float(scipy.special.stdtrit(freedom, 0.975) * spread + chosen.unknown)
    gain = float(gains.mean())
    return {
        "gain": gain,
        "gain_interval": [gain - reach, gain + reach],
        "gain_replies": chosen.horizon,
        "gain_effective_episodes": round(chosen.effective),
        "logged_return": float(episodes.returns[own].mean()),
    }
