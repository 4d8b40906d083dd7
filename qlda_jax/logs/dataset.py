"""Logs, split and tokenised. The vocabulary is that of the training episodes alone."""

import dataclasses
import hashlib
import pathlib
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from qlda_jax._util.errors import QldaError, at
from qlda_jax.data import tables
from qlda_jax.data.episodes import Episodes, Played
from qlda_jax.data.splits import TEST, TRAIN, VALIDATION, TooFewGroups
from qlda_jax.logs import covariates
from qlda_jax.logs.copies import find_copies, joined
from qlda_jax.logs.effects.talks import rows_of
from qlda_jax.logs.grouping import Split, split_logs
from qlda_jax.logs.importing.chats import INSTRUCTIONS, skipped_roles
from qlda_jax.logs.importing.reading import Logs, read_logs
from qlda_jax.logs.importing.traits import Trait
from qlda_jax.logs.notes import LEFT_OUT, warn
from qlda_jax.logs.people import AGENT, CUSTOMER
from qlda_jax.logs.settings import LogsConfig
from qlda_jax.logs.stored import COVARIATES, HeldOut
from qlda_jax.runs.parts import tokenizer_of
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus, texts_of

SAMPLE = pathlib.Path(__file__).with_name("synthetic_support.csv")
_KEPT_STEPS = 50_000  # Of the training and of the test episodes, in the run directory.
_ADJUSTED = "-adjusted"  # Ends the fingerprint of a run with covariates.


class Part(NamedTuple):
    """The episodes of one split, and their texts."""

    episodes: Episodes
    corpora: Sides[Corpus]

    @classmethod
    def of(cls, played: Played, corpora: Sides[Corpus]) -> Part:
        """Reads held-out episodes with the vocabularies of `corpora`, which stay as they are."""
        own = Sides(*(side.emptied(closed=True) for side in corpora))
        return cls(played.episodes.translate(played.texts, own), own)

    def vocabularies(self, chosen: np.ndarray) -> Sides[dict[str, bool]]:
        """Returns some episodes' words in order of arrival, and whether several of them use each.

        A word of one episode, such as an order number, would let the model learn it by heart.
        """
        episodes, found = self.episodes.select(chosen), []
        owners = (episodes.episode, np.repeat(episodes.episode, episodes.num_actions))
        sides = zip(self.corpora, (episodes.observation, episodes.actions), owners, strict=True)
        for corpus, ids, owner in sides:
            first, last = np.full(len(corpus), len(chosen)), np.full(len(corpus), -1)
            np.minimum.at(first, ids, owner)
            np.maximum.at(last, ids, owner)
            known, order = list(corpus.vocabulary), {}
            since, until = np.full(len(known), len(chosen)), np.full(len(known), -1)
            for texts, sizes, words in corpus.words_of(_renumbered(ids)[1]):
                order.update(dict.fromkeys(words[until[words] < 0].tolist()))
                np.minimum.at(since, words, np.repeat(first[texts], sizes))
                np.maximum.at(until, words, np.repeat(last[texts], sizes))
            shared = (since < until).tolist()
            found.append({known[word]: shared[word] for word in order})
        return Sides(*found)

    def select(self, chosen: np.ndarray, vocabularies: Sides[list[str]]) -> Part:
        """Returns some episodes with just their texts, read with these vocabularies."""
        episodes = self.episodes.select(chosen)
        ids, texts = zip(*map(_renumbered, (episodes.observation, episodes.actions)), strict=True)
        corpora = Sides(*map(Corpus.subset, self.corpora, texts, vocabularies))
        return Part(episodes._replace(observation=ids[0], actions=ids[1]), corpora)

    def sample(self, most_steps: int = _KEPT_STEPS) -> tuple[np.ndarray, Played]:
        """Returns all episodes or a fixed sample, and their numbers."""
        chosen = self.episodes.sample(most_steps, np.random.default_rng(0))
        return chosen, Played(self.episodes, texts_of(self.corpora)).select(chosen)


class Sample(NamedTuple):
    """Some episodes of a split, and the group of each."""

    played: Played
    groups: np.ndarray


class Dataset(NamedTuple):
    """What `fit` works on.

    Attributes:
      train, validation, test: The splits, with what covariates add taken out of the rewards.
      fingerprint: Of the episodes and their deal.
      held_out: The test episodes that a run keeps.
      kept: The training episodes that it keeps, with their rewards as logged.
      owners, test_owners: Arrays over the kept episodes, as `stored.read_owners` describes.
      groups: For each split, the independent unit of each episode.
      test_known: `Split.known` of the test episodes.
      test_outcomes: Their last rewards, as logged.
      notes: What was left out, and how the rest was split.
      acting: The roles that act, in chats.
      skipped: The roles that are not read.
    """

    train: Part
    validation: Part
    test: Part
    fingerprint: str
    held_out: HeldOut
    kept: Played
    owners: dict[str, np.ndarray]
    test_owners: dict[str, np.ndarray]
    groups: list[np.ndarray]
    test_known: np.ndarray
    test_outcomes: np.ndarray
    notes: list[str]
    acting: frozenset[str]
    skipped: frozenset[str]

    def sample(self, split: int, most_steps: int = _KEPT_STEPS) -> Sample:
        """Returns episodes of the first, second or third split; by default those that are kept."""
        chosen, played = self[:3][split].sample(most_steps)
        return Sample(played, self.groups[split][chosen])

    def part_of(self, played: Played) -> Part:
        """As `Part.of`, but the texts of one split are not tokenised again."""
        episodes = played.episodes
        for _, corpora in (self.validation, self.train):
            if rows := rows_of(played.texts, Sides(*(side.ids for side in corpora))):
                ids = rows.observation[episodes.observation], rows.action[episodes.actions]
                own = Part(episodes._replace(observation=ids[0], actions=ids[1]), corpora)
                words = Sides(*(list(side.vocabulary) for side in corpora))
                return own.select(np.arange(len(episodes.length)), words)
        return Part.of(played, self.train.corpora)


class Survey(NamedTuple):
    """Logs that have been read, tokenised and searched for copies."""

    logs: Logs
    whole: Part
    copies: np.ndarray  # A number per episode, which copies share.

    @classmethod
    def of(cls, data: tables.Data, config: LogsConfig) -> Survey:
        """Reads logs."""
        tokenizer, logs = tokenizer_of(config), read_logs(data, config)
        episodes, texts = logs.played
        whole = Part(episodes, Sides(*(Corpus.of_distinct(own, tokenizer) for own in texts)))
        return cls(logs, whole, find_copies(*whole))

    def split(self, config: LogsConfig, regroup: bool = True) -> Split:
        """Deals the episodes. If they are too few, the error says what was left out."""
        try:
            return split_logs(self.logs, self.copies, config, regroup)
        except TooFewGroups as error:
            lost = (note for note in self.logs.notes if note.startswith(LEFT_OUT))
            raise QldaError(" ".join([f"{error}.", *lost])) from None

    def evidence(self, split: Split) -> covariates.Evidence:
        """Returns the training episodes on which covariates are chosen and fitted."""
        train = split.members(TRAIN)
        train = train[np.sort(np.unique(self.copies[train], return_index=True)[1])]
        return covariates.Evidence.of(self.whole.episodes, self.whole.corpora.action, train)

    def confounders(self, split: Split, adjusts: bool = True) -> list[Trait]:
        """Returns the columns to adjust for, and adds them to the split's notes."""
        traits = [t for t in self.logs.traits if t.named or covariates.crosses(t, split.groups)]
        if not traits:
            return []
        if adjusts:
            traits = covariates.choose(traits, self.evidence(split))
            note = "Values, R² and findings are adjusted for {}, taken as known before the chat."
        else:
            traits = list(filter(self.evidence(split).confounds, traits))
            note = (
                "This run began without adjusting for {}, by which both the replies and the "
                "outcome differ. Its values and findings may mislead: fit again in a new directory."
            )
        if traits:
            split.notes.append(note.format(", ".join(trait.column for trait in traits)))
        return traits * adjusts

    def fingerprint(self, split: Split) -> str:
        """Identifies the episodes and their deal."""
        episodes, texts = self.logs.played
        digest = hashlib.sha256(b"".join(x.tobytes() for x in (*episodes, split.dealt)))
        for text in (*texts.observation, *texts.action):
            digest.update(text.encode(errors="surrogatepass") + b"\xff")
        return digest.hexdigest()


def located(data: tables.Data) -> tables.Data:
    """Returns the bundled sample's file for its name, and any other logs as they are."""
    return SAMPLE if isinstance(data, str) and data == SAMPLE.stem else data


def load_dataset(data: tables.Data, config: LogsConfig, begun: Collection[str] = ()) -> Dataset:
    """Reads, splits and tokenises logs. `begun` holds the fingerprints of runs to resume."""
    with at(tables.name_of(data)):
        survey = Survey.of(data, config)
        split = survey.split(config)
        words = survey.whole.vocabularies(split.members(TRAIN))
        num_rare = sum(not shared for side in words for shared in side.values())
        num_rare *= not config.rare_words
        fingerprint = survey.fingerprint(split) + "-shared-words" * bool(num_rare)
        resumes = not begun or {fingerprint, fingerprint + _ADJUSTED} & set(begun)
        if not resumes and (same := _as_begun(data, config, survey, begun)):
            (survey, split, config), num_rare = same, 0
            words = survey.whole.vocabularies(split.members(TRAIN))
            fingerprint = survey.fingerprint(split)
        traits = survey.confounders(split, adjusts=fingerprint not in begun)
    logs, members = survey.logs, [split.members(name) for name in (TRAIN, VALIDATION, TEST)]
    notes = [*logs.notes, *split.notes]
    warn(notes)
    if num_rare:
        notes.append(f"The model ignores words that only one training episode has: {num_rare:,}.")
    kept = Sides(*([word for word in side if side[word] or not num_rare] for side in words))
    parts = [survey.whole.select(own, kept) for own in members]
    (trained, sample), (chosen, played) = parts[0].sample(), parts[2].sample()
    trained, chosen = members[0][trained], members[2][chosen]
    shown = HeldOut(played, [logs.names[own] for own in chosen], logs.steps_of(chosen))
    everyone = _owners(survey, split)
    owners = [{name: own[some] for name, own in everyone.items()} for some in (trained, chosen)]
    outcomes = parts[2].episodes.reward[parts[2].episodes.last]
    if traits:
        known = covariates.features(traits)
        for own, some in zip(owners, (trained, chosen), strict=True):
            own[COVARIATES] = known[some].toarray()
        whole = covariates.adjusted(survey.whole.episodes, known, survey.evidence(split))
        parts = [
            part._replace(episodes=part.episodes._replace(reward=whole.reward[whole.steps_of(own)]))
            for part, own in zip(parts, members, strict=True)
        ]
    return Dataset(
        parts[0],
        parts[1],
        parts[2],
        fingerprint + _ADJUSTED * bool(traits),
        shown,
        sample,
        owners[0],
        owners[1],
        groups=[everyone["groups"][own] for own in members],
        test_outcomes=outcomes,
        test_known=split.known[members[2]],
        notes=notes,
        acting=logs.understood.acting,
        skipped=skipped_roles(logs.understood.acting, config.system_prompts),
    )


def _as_begun(
    data: tables.Data, config: LogsConfig, survey: Survey, begun: Collection[str]
) -> tuple[Survey, Split, LogsConfig] | None:
    """A run begun by 0.2.0 keeps its deal, all its words and its system prompts."""
    for prompts in (False, True):
        if prompts and INSTRUCTIONS.intersection(survey.logs.understood.roles):
            config = dataclasses.replace(config, system_prompts=True)
            survey = Survey.of(data, config)
        if survey.fingerprint(split := survey.split(config, regroup=False)) in begun:
            return survey, split, config
    return None


def _renumbered(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the ids numbered in order of arrival, and the old id of each new one."""
    old, first, which = np.unique(ids, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return np.argsort(order).astype(np.int32)[which], old[order]


def _owners(survey: Survey, split: Split) -> dict[str, np.ndarray]:
    owners = {"groups": joined(split.groups, survey.copies)}
    for kind in (CUSTOMER, AGENT):
        for number, person in enumerate((p for p in survey.logs.people if p.kind == kind), 1):
            owners[f"{kind}_{number}"] = tables.numbered(person.codes.tolist())[0]
    return owners
