"""What runs on all games share: their start, their rows of metrics, their scores and findings."""

import abc
import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from qlda_jax._util import files
from qlda_jax._util.compiling import UpdateTimer
from qlda_jax._util.errors import QldaError, at
from qlda_jax.agents.settings import AGENTS
from qlda_jax.data.episodes import Episodes
from qlda_jax.envs.catalog import has_findings
from qlda_jax.envs.stories.script import script_data
from qlda_jax.envs.stories.story import Story
from qlda_jax.learners.base import Metrics, with_rates
from qlda_jax.runs.config import Config
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.games import scoring
from qlda_jax.runs.games.players import Sample
from qlda_jax.runs.loop import Row, State, Trainer, check_finite
from qlda_jax.runs.parts import make_learning
from qlda_jax.runs.snapshot import Snapshot, load_snapshot
from qlda_jax.text.bags import Sides

KEPT_ON_POLICY = 128  # Episodes: only the report and the pull towards the words read them.


class GameTrainer(Trainer):
    """A run on an open game."""

    def __init__(self, name: str, game: Any, config: Config) -> None:
        self.name, self.game, self.config, self.fingerprint = name, game, config, game.fingerprint
        self.learning, self.timer = make_learning(config, game.max_steps), UpdateTimer()

    @abc.abstractmethod
    def start(self, snapshot: Snapshot | None) -> State:
        """Returns the first state, or a snapshot's. One without a learner's state is only lent."""

    @abc.abstractmethod
    def snapshot(self, state: State) -> Snapshot:
        """Returns the state as a checkpoint holds it."""

    def begin(self, directory: RunDirectory) -> State:
        learning = self.learning
        if isinstance(self.game, Story) and not directory.story.exists():
            files.write_json(directory.story, script_data(self.game.script))
        learner = with_rates(learning.learner, learning.rates)
        snapshot = load_snapshot(directory, self.config, learning.agent, learner)
        if not snapshot and self.config.warm_start:
            with at("warm_start"):
                snapshot = self._borrowed(RunDirectory(self.config.warm_start))
        return self.start(snapshot)

    def next_rows(self, rows: tuple[Row, ...], metrics: Metrics, times: Row) -> tuple[Row, ...]:
        """Returns the rows of metrics.jsonl after a replay, unless it went wrong."""
        row = {name: np.asarray(value).item() for name, value in metrics.items()}
        if not np.isfinite(row["behavior_return_mean"]):
            raise QldaError(f"{self.name} gave a bad text id or reward; qlda check shows which")
        check_finite(row.pop("finite"), len(rows))
        episodes = (rows[-1]["episodes"] if rows else 0) + self.config.episodes_per_replay
        row = {"replay": len(rows) + 1, "episodes": episodes, **row}
        return (*rows, row | times)

    @property
    def curve_sample(self) -> Sample:
        """The greedy episodes after each replay, from which nothing is learned."""
        size = round(self.config.curve_share * self.config.episodes_per_replay, 6)
        return Sample("dev", self.config.seed, math.ceil(size))

    def with_curve(
        self, rows: tuple[Row, ...], play_fn: Callable[[Sample], Episodes]
    ) -> tuple[Row, ...]:
        """Adds their mean return to the last row."""
        if not (sample := self.curve_sample).size:
            return rows
        mean = math.fsum(play_fn(sample).returns) / sample.size
        return (*rows[:-1], rows[-1] | {"greedy_return_mean": mean})

    def save(self, state: State, directory: RunDirectory) -> None:
        self.snapshot(state).save(directory)

    def conclude(self, state: State, directory: RunDirectory) -> Row:
        player, curve = self.player(state), [row["behavior_return_mean"] for row in state.metrics]
        return scoring.score(player) | {
            "behavior_return_mean": curve[-1],
            "train_episodes": state.metrics[-1]["episodes"],
            "met_reward": any(curve) or bool(player.snapshot.replay.reward.any()),
        }

    def dev_scores(self, state: State, summary: Row) -> Row:
        return {} if "dev_return_mean" in summary else scoring.dev_score(self.player(state))

    def follow_up(self, state: State, directory: RunDirectory) -> None:
        """A story is stored as data, which `explain` plays for itself."""
        share = self.config.probe_share
        if directory.story.exists() or not share or not has_findings(self.name):
            return
        if not directory.probe.exists() or files.read_json(directory.probe).get("share") != share:
            evidence = scoring.gather_evidence(self.player(state))
            directory.discard_report()
            files.write_json(directory.probe, evidence | {"share": share})

    def still_holds(self, summary: Row) -> bool:
        return summary.get("eval_episodes") == self.config.eval_episodes

    def player(self, state: State) -> scoring.Player:
        """Returns what plays this state's policy."""
        return scoring.make_player(
            self.game, self.config, self.learning.agent, self.snapshot(state)
        )

    def _borrowed(self, other: RunDirectory) -> Snapshot:
        """Returns another run's parameters and texts."""
        theirs, ours = other.read_record().config, self.config
        for name in ("agent", "num_topics", "num_action_topics", "num_layers", "tokenizer"):
            if (value := getattr(theirs, name, None)) != getattr(ours, name):
                raise QldaError(f"{other.path} has {name}={value}, not {getattr(ours, name)}")
        lender: Any = self.learning.agent
        if ours.agent in AGENTS and "most_repeats" in vars(lender):
            lender = dataclasses.replace(lender, most_repeats=theirs.most_repeats)
        if not (lent := load_snapshot(other, ours, lender)):
            raise QldaError(f"{other.path}: the run has no checkpoint yet")
        if not lender.cues:
            sizes = lent.sizes._replace(num_cues=Sides(0, 0))
            lent = lent._replace(cues=Sides((), ()), sizes=sizes)
        return lent.on_loan()
