"""A run on an outside game: the host plays and grows the arrays, and the same learner learns."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from qlda_jax._util.compiling import Compiled, Stopwatch, compiled
from qlda_jax.data.episodes import NO_CHOICE, Episodes, Played
from qlda_jax.learners.algorithm import Learning, State
from qlda_jax.learners.graph import Graph, Novelty
from qlda_jax.learners.replay import Capacity, ReplayBuffer
from qlda_jax.learners.td.packing import BLOCK
from qlda_jax.learners.texts import Texts
from qlda_jax.runs.games.cues import ReplayCues, calls_for_cues
from qlda_jax.runs.games.host import HostPlayer
from qlda_jax.runs.games.notes import reread
from qlda_jax.runs.games.trainer import KEPT_ON_POLICY, GameTrainer
from qlda_jax.runs.snapshot import Sizes, Snapshot, first_snapshot, resized, with_words
from qlda_jax.text.bags import Sides, capacity, round_up
from qlda_jax.text.corpus import hash_texts
from qlda_jax.text.cues.bank import MOST_CUES

_FIRST_SIZES = Sizes(Sides(512, 1024), Sides(1024, 512), Sides(16, 4), num_actions=2)
_MOST_TEXTS = 20_000  # Past this many of one side, an on-policy run keeps only its episodes' texts.
_MOST_FORESIGHT = 32
_LIKELY_ROOM = 2**18, 2**22  # The most steps and actions that get room on a guess.
_plan, _judge, _learn = Compiled(Learning.plan), Compiled(Learning.judge), Compiled(Learning.learn)


class OutsideTrainer(GameTrainer):
    """Its state is a `Snapshot`."""

    _capacity = Capacity(0, 0, 0)
    _cues: ReplayCues | None = None
    _offered: tuple[Any, ...] = (None,)  # The last episodes that were offered, and the offer.

    def start(self, snapshot: Snapshot | None) -> Snapshot:
        if snapshot and snapshot.metrics:
            return snapshot
        fresh = first_snapshot(
            self.learning, self.config, snapshot.sizes if snapshot else _FIRST_SIZES
        )
        params = resized(snapshot and snapshot.params, fresh.params)
        kept = params if self.learning.keeps_best else None
        return (snapshot or fresh)._replace(
            params=params, learner_state=fresh.learner_state, kept=kept
        )

    def snapshot(self, state: Snapshot) -> Snapshot:
        return state

    def step(self, snapshot: Snapshot, schedule: range) -> Snapshot:
        watch, learning, config, rounds = Stopwatch(), self.learning, self.config, []
        done, bounds = len(snapshot.metrics), np.array([schedule.start, schedule.stop], np.int32)
        state = snapshot.resumed(
            State({}, None, jax.random.key(config.seed), 0, bounds, learning.rates)
        )
        rng = np.random.default_rng([config.seed, 0, done])
        snapshot = snapshot._replace(corpora=Sides(*(side.copy() for side in snapshot.corpora)))
        reads_cues = learning.agent.cues
        if reads_cues and not self._cues and (self.game.has_folds or any(snapshot.sizes.num_cues)):
            self._cues = ReplayCues(snapshot)
        for number in range(learning.num_rounds):
            plan = _plan(learning, state, number, snapshot.replay.reward.any())
            count, exploration, num_pairs = jax.device_get(plan[:3])
            novelty = None if exploration.bonus is None else self._novelty(snapshot)
            player = HostPlayer(self.game, config, learning.agent, snapshot)
            bank = self._cues.bank if self._cues else None
            played, cues = player.explore(
                exploration, int(count), rng, novelty, int(num_pairs), bank
            )
            if reads_cues and not self._cues and calls_for_cues(snapshot, played):
                self._cues = ReplayCues(snapshot)
                cues = reread(self._cues.bank, snapshot.corpora.action.tokenizer, played)
            if self._cues:
                known = self._cues.add(snapshot, played.episodes, cues)
                snapshot = snapshot._replace(cues=known)
            if snapshot.kept:
                both = state._replace(params=snapshot.params, kept=snapshot.kept)
                both = _judge(learning, both, played.episodes.returns, num_pairs)
                state = state._replace(kept_replay=both.kept_replay)
                snapshot = snapshot._replace(kept=both.kept)
            snapshot, episodes = self._remember(snapshot, played)
            own = state._replace(params=snapshot.params, learner_state=snapshot.learner_state)
            own, metrics = self.timer(
                _learn, learning, own, number, *self._offer(snapshot, episodes)
            )
            snapshot = snapshot._replace(params=own.params, learner_state=own.learner_state)
            steps = np.sum(played.episodes.choice != NO_CHOICE)
            rounds.append(metrics | {"return": played.episodes.reward.sum(), "steps": steps})
        if learning.learner.on_policy and max(map(len, snapshot.corpora)) > _MOST_TEXTS:
            corpora = Sides(*(side.emptied() for side in snapshot.corpora))
            replay, self._cues = snapshot.replay.translate(snapshot.texts, corpora), None
            snapshot = snapshot._replace(replay=replay, corpora=corpora)
        metrics = learning.summarize(
            state._replace(replay=done + 1),
            snapshot.num_known,
            jax.tree.map(lambda *x: np.array(x), *rounds),
        )
        snapshot = snapshot.with_metrics(self.next_rows(snapshot.metrics, metrics, watch.stop()))
        scorer = self.player(snapshot)
        rows = self.with_curve(snapshot.metrics, lambda own: scorer.play(scorer.greedy, own)[0])
        return snapshot.with_metrics(rows)

    def _novelty(self, snapshot: Snapshot) -> Novelty:
        if not len(snapshot.replay.length):
            return Novelty.blank()
        buffer, texts, *_ = self._offer(snapshot, snapshot.replay)
        return jax.tree.map(np.array, _novelty(buffer, texts, len(snapshot.metrics)))

    def _remember(self, snapshot: Snapshot, played: Played) -> tuple[Snapshot, Episodes]:
        """Adds a round, whose texts join the corpora in place. Also returns what to learn from."""
        known, corpora, old = snapshot.num_known, snapshot.corpora, snapshot.sizes
        episodes = played.episodes.translate(played.texts, corpora)
        replay = Episodes.join([snapshot.replay, episodes])
        if self.learning.learner.on_policy:
            replay = replay.select(np.arange(len(replay.length))[-KEPT_ON_POLICY:])
        else:
            episodes = replay
        widths = Sides(*(side.width for side in corpora))
        needed = Sizes(
            Sides(*map(len, corpora)), snapshot.num_known, widths, episodes.num_actions.max()
        )
        sizes = jax.tree.map(_grown, needed, old)
        if self.learning.agent.independent_actions:
            sizes = sizes._replace(num_actions=_action_room(needed.num_actions, old.num_actions))
        if self._cues:
            sizes = sizes._replace(num_cues=Sides(*map(_cue_room, snapshot.cues, old.num_cues)))
        sizes = sizes._replace(num_texts=Sides(*map(_ample, needed.num_texts, old.num_texts)))
        snapshot = snapshot._replace(replay=replay, sizes=sizes)
        if sizes._replace(num_texts=old.num_texts, width=old.width) != old:
            params, own = first_snapshot(self.learning, self.config, sizes)[:2]
            snapshot = snapshot._replace(
                params=resized(snapshot.params, params),
                learner_state=resized(snapshot.learner_state, own),
                kept=snapshot.kept and resized(snapshot.kept, params),
            )
        return with_words(snapshot, self.learning, self.config.seed, known), episodes

    def _offer(self, snapshot: Snapshot, episodes: Episodes) -> tuple[Any, ...]:
        """Returns the buffer, the texts, which of them were met, and the vocabularies' sizes."""
        if episodes is self._offered[0]:
            return self._offered[1]
        config, sizes, on_policy = self.config, snapshot.sizes, self.learning.learner.on_policy
        needed = len(episodes.choice), len(episodes.actions)
        if np.any(np.greater(needed, self._capacity[1:])):
            # With room for the rest of the run, since each new size is compiled.
            ahead = min(config.num_replays / (len(snapshot.metrics) + 1), _MOST_FORESIGHT)
            room = np.multiply(needed, 2 if on_policy else ahead)
            if not on_policy:  # Episodes grow longer as the agent learns to survive.
                steps = config.num_replays * config.episodes_per_replay * (self.game.max_steps + 1)
                likely = np.minimum([steps, steps * episodes.num_actions.max()], _LIKELY_ROOM)
                room = np.maximum(room, likely)
            self._capacity = Capacity._make([0, *(capacity(int(n), 2**14) for n in room)])
        # Draws depend on this size, so it does not depend on when the run was resumed.
        count = capacity(config.num_replays * config.episodes_per_replay, 256)
        count = capacity(len(episodes.length), 1) if on_policy else count
        room = self._capacity._replace(episodes=count)
        own, occurrences = (
            self._cues.occurrences(episodes, room) if self._cues else (episodes, None)
        )
        buffer = ReplayBuffer.of(own, room, sizes.num_actions)
        sides = list(zip(snapshot.corpora, sizes.num_texts, sizes.width, strict=True))
        bags = Sides(*(own.take(np.arange(len(own)), rows, width) for own, rows, width in sides))
        hashes = Sides(*(hash_texts(own.ids, rows) for own, rows, _ in sides))
        met = Sides(*(np.arange(rows) < len(own) for own, rows, _ in sides))
        texts = Texts(bags, hashes, occurrences=occurrences)
        offer = jax.device_put((buffer, texts, met, snapshot.num_known))
        self._offered = episodes, offer
        return offer


@compiled(num_static=0)
def _novelty(buffer: ReplayBuffer, texts: Texts, salt: int) -> Novelty:
    return Graph(buffer, texts, salt).novelty()


def _grown(needed: int, size: int) -> int:
    """Most texts arrive in the first replay, so a tight fit lasts; after that, sizes double."""
    if needed <= size:
        return size
    roomy = max(int(needed) * 9 // 8, 2 * size)
    # Round sizes let other seeds find their compiled code in the cache.
    return round_up(roomy, 2 ** max(0, roomy.bit_length() - 3))


def _ample(needed: int, size: int) -> int:
    """Room for texts costs far less than compiling again. A game with this many has many more."""
    return size if needed <= size else capacity(needed, max(2 * size, 2**15))


def _action_room(needed: int, size: int) -> int:
    """Past a few actions, the learner skips the padding, so room for more is nearly free."""
    if needed <= size or needed <= BLOCK:
        return _grown(needed, size)
    return capacity(2 * int(needed), BLOCK)


def _cue_room(known: Sequence[str], size: int) -> int:
    """The first replay meets a fraction of the cues."""
    return size if len(known) < size else min(capacity(16 * len(known), 2**12), MOST_CUES)
