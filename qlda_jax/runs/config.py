"""Every setting of an agent and its training. It does not import JAX.

A setting's further keywords, such as `paper` or `logs_sarsa`, are its defaults under that recipe,
kind of run, learner, agent or task. `format_1` is for runs begun in that format.
"""

import dataclasses

from qlda_jax._util.settings import PLUGIN
from qlda_jax._util.settings import setting

TOKENIZERS = ("standard", "split_underscores", "chinese", "japanese", PLUGIN)


@dataclasses.dataclass(frozen=True)
class Config:
    """The settings of a run. `kinds.make_config` fills in the defaults and checks the values."""

    recipe: str = setting(
        "default",
        "Whose values the other settings start from.",
        choices=("default", "paper"),
        only="game",
    )
    agent: str = setting(
        "qlda", "The Q-function.", choices=("qlda", "drrn", "ma_dqn", "minerva", PLUGIN)
    )
    learner: str = setting(
        "q_learning",
        "Learn the values of the best actions, the values of those taken, or a policy.",
        logs="sarsa",
        minerva="reinforce",
        choices=("q_learning", "sarsa", "reinforce"),
    )
    seed: int = setting(0, "Seed of every random choice.", most=2**31 - 1)
    tokenizer: str = setting(
        "standard",
        "How texts are split into words.",
        format_1="split_underscores",
        choices=TOKENIZERS,
    )
    warm_start: str = setting("", "A run whose parameters this one starts from.", only="game")

    num_replays: int = setting(
        20,
        "Rounds of playing and learning (D); for logs, the most epochs.",
        minerva=16,
        logs_sarsa=40,
        logs_q_learning=10,
        least=1,
        most=100_000,
    )
    episodes_per_replay: int = setting(
        200,
        "Episodes played in each round (M).",
        reinforce=1024,
        minerva=51_200,
        least=1,
        most=1_000_000,
        only="game",
    )
    eval_episodes: int = setting(
        1000, "Episodes that score the final policy.", least=1, most=1_000_000, only="game"
    )
    probe_share: float = setting(
        0.2,
        "Steps that gather the report's findings, as a share of those trained on; 0 is none.",
        most=1000,
        only="game",
    )
    max_steps: int = setting(
        0,
        "Choices after which an episode is cut off; 0 is the game's own limit.",
        most=10_000,
        only="game",
    )
    num_copies: int = setting(
        16, "Copies of the game that play at once.", minerva=512, least=1, most=4096, only="game"
    )

    num_topics: int = setting(
        20,
        "Observation topics (K), or a network's units per layer.",
        minerva=64,
        least=1,
        most=2000,
    )
    num_action_topics: int = setting(0, "Action topics; 0 means as many as num_topics.", most=2000)
    num_layers: int = setting(2, "Hidden layers of DRRN and MA-DQN.", least=1, most=16)
    inference_steps: int = setting(
        5, "Mirror-descent iterations (L).", paper=10, least=1, most=1000
    )
    step_rule: str = setting(
        "scaled",
        "Mirror descent's step: scaled to the text, fixed (Algorithm 2) or searched (Algorithm 3).",
        paper="line_search",
        choices=("scaled", "fixed", "line_search"),
    )
    step_size: float = setting(1.0, "Mirror descent's step size (δ).", positive=True)
    smoothing: float = setting(
        0.02,
        "Added to θ in the Dirichlet prior, to bound it when α < 1.",
        paper=1e-3,
        positive=True,
    )
    initial_alpha: float = setting(1.001, "The first Dirichlet parameter (α₁).", positive=True)
    topic_prior: float = setting(
        1.0, "Dirichlet prior on the topics (β); 1 is none.", paper=1.001, positive=True
    )
    topic_noise: float = setting(
        1.0, "Spread of a new word's initial log-probabilities.", paper=0.2, most=10
    )
    initial_chain: float = setting(
        1.0,
        "The first weight of W from each topic to one action topic.",
        paper=0.0,
        format_1=0.0,
        logs=0.0,
    )

    scale_rewards: bool = setting(
        True,
        "Learn in units of the largest reward or return met; for logs, of the returns' spread.",
        paper=False,
        reinforce=False,
    )
    temperature: float = setting(
        0.07,
        "Temperature of softmax exploration (τ).",
        paper=1.0,
        format_1=0.04,
        minerva=1.0,
        only="game",
    )
    bonus: float = setting(
        2.0,
        "Exploration adds this / √(1 + visits) to Q.",
        paper=0.0,
        format_1=1.5,
        reinforce=0.0,
        only="game",
    )
    fade_exploration: bool = setting(
        True,
        "Lower temperature and bonus, or the entropy bonus, to 0 over the run.",
        paper=False,
        only="game",
    )
    entropy_bonus: float = setting(
        0.3, "Weight of the policy's entropy under REINFORCE.", minerva=0.2, only="game"
    )
    rarity_weight: float = setting(
        0.5,
        "A step's loss is weighted by its visits to the minus this power.",
        paper=0.0,
        most=1,
        only="game",
    )
    repeat_penalty: float = setting(
        0.2,
        "The most that an action loses for having been taken at this text in this episode.",
        paper=0.0,
        logs=0.0,
        only="game",
    )
    discount: float = setting(
        0.99, "Discount per step (γ).", paper=0.9, logs_sarsa=1.0, minerva=1.0, most=1
    )
    trace_decay: float = setting(0.8, "λ of the λ-returns.", paper=0.0, logs_sarsa=0.5, most=1)
    trace_tolerance: float = setting(0.02, "Traces stop at actions this far below the best.")
    action_gap: float = setting(
        0.8,
        "Share of an action's shortfall taken off its target.",
        paper=0.0,
        sarsa=0.0,
        reinforce=0.0,
        most=0.99,
    )
    gap_limit: float = setting(0.2, "The largest shortfall that action_gap counts.")
    word_dropout: float = setting(
        0.3,
        "Share of steps that hide half of the action's words, while values are learned.",
        paper=0.0,
        most=1,
    )
    reward_variance: float = setting(
        0.5, "Variance of rewards in the loss (σ_r²).", paper=3.2, positive=True
    )

    passes_per_replay: int = setting(
        12,
        "Times in a round that targets are refreshed; with window=0, epochs; REINFORCE's updates.",
        paper=10,
        reinforce=32,
        minerva=100,
        least=1,
        most=100_000,
        only="game",
    )
    updates_per_pass: int = setting(
        16, "Gradient steps in a pass; unused with window=0.", least=1, most=10_000
    )
    batch_size: int = setting(
        16, "Lanes of episodes in a gradient step.", paper=1, minerva=512, least=1, most=4096
    )
    window: int = setting(
        8, "Steps per lane in a gradient step; 0 is a whole episode.", paper=0, most=10_000
    )
    optimizer: str = setting(
        "adam",
        "Adam on log Φ, or the paper's RMSProp on Φ.",
        paper="rmsprop",
        choices=("adam", "rmsprop"),
    )
    topic_rate: float = setting(0.03, "Learning rate of Φ.", paper=1e-4)
    word_rate: float = setting(
        0.04,
        "How far a pass moves the observation topics towards the texts' words; 0 is reward alone.",
        paper=0.0,
        format_1=0.0,
        logs_sarsa=0.02,
        most=1,
    )
    action_word_rate: float = setting(
        0.0,
        "The same for the action topics, whose θ must stay loose to carry memory.",
        logs_sarsa=0.02,
        most=1,
    )
    value_rate: float = setting(0.01, "Learning rate of U.", paper=1.0)
    chain_rate: float = setting(
        0.003, "Learning rate of W; 0 keeps W at 0, for no memory.", paper=1e-2, logs_sarsa=0.015
    )
    network_rate: float = setting(0.003, "Learning rate of agents other than Q-LDA.", paper=1e-3)
    decay_share: float = setting(
        0.4,
        "Last share of training, over which the rates fall to 0.",
        paper=0.0,
        logs_sarsa=0.0,
        most=1,
    )


def _column(name: str, about: str) -> str:
    return setting(name, f"The column of {about}.")


@dataclasses.dataclass(frozen=True)
class LogsConfig(Config):
    """The settings of a run on logs: also how they are read and split."""

    episode_column: str = _column("episode", "episode ids")
    observation_column: str = _column("observation", "what the speaker had just read")
    action_column: str = _column("action", "what the speaker said")
    reward_column: str = _column("reward", "rewards, or of a chat's outcome")
    step_column: str = _column("step", "numbers or times that order an episode's rows, if any")
    split_column: str = _column("split", "train, validation or test, if there is one")
    candidates_column: str = _column("candidates", "lists of the actions on offer, if there is one")
    messages_column: str = _column("messages", "a chat's messages")
    role_column: str = _column("role", "a message's speaker; in a list of messages, its key")
    text_column: str = _column("text", "a message's text; in a list of messages, its key")
    role: str = setting("assistant", "In chats, the role that acts; part several by commas.")
    system_prompts: bool = setting(False, "Read system prompts as part of the observation.")
    rewards: str = setting(
        "auto",
        "Whether each row has a reward of its own, or repeats its episode's outcome.",
        choices=("auto", "steps", "outcome"),
    )
    outcomes: str = setting("", "A second table that holds the outcomes, joined by episode id.")
    outcome_words: str = setting(
        "", "The good one of two words, or each word's worth: solved=1,escalated=0,pending="
    )
    encoding: str = setting("", "Of text files that are not UTF-8 or UTF-16, such as cp1252.")
    sheet: str = setting("", "The sheet of a workbook, if several have the columns.")
    dates: str = setting(
        "auto",
        "How to read a date such as 01/02/2026.",
        choices=("auto", "day_first", "month_first", "year_first"),
    )
    group_column: str = setting("", "Episodes that agree in this column stay in one split.")
    group_pattern: str = setting(
        "", "The same for ids that agree in this regular expression's first group: (.*)-[ab]"
    )
    never_group: str = setting(
        "", "Columns that must not group episodes though they predict the outcome; part by commas."
    )
    rare_words: bool = setting(False, "Also learn from words that only one training episode has.")
    validation_share: float = setting(
        0.1, "Share held out to stop training, unless rows are marked so.", positive=True, most=0.5
    )
    test_share: float = setting(
        0.2, "Share held out for the scores, unless rows are marked so.", positive=True, most=0.5
    )
    patience: int = setting(4, "Epochs without a better validation score before it stops.", least=1)


# Those on which the episodes and their split depend.
READING_SETTINGS = (
    "tokenizer",
    *(name for name in LogsConfig.__annotations__ if name != "patience"),
)


@dataclasses.dataclass(frozen=True)
class LabelConfig:
    """The settings of a policy that labels the items of a sequence."""

    task: str = setting(
        "distill", "What the policy decides.", choices=("distill", "phrases", "denoise", "segment")
    )
    seed: int = setting(0, "Seed of every random choice.", most=2**31 - 1)
    tokenizer: str = setting("standard", "How texts are split into words.", choices=TOKENIZERS)
    vectors: str = setting("", "Pretrained word vectors: a GloVe-format file or hf:MODEL.")
    keywords: str = setting("", "For segment: a table with the columns topic and keywords.")
    text_column: str = _column("text", "texts")
    label_column: str = _column("label", "labels; for segment, of topics that serve only to score")
    split_column: str = _column("split", "train, validation or test, if there is one")
    group_column: str = setting("", "The column of bags or of dialogues. [bag, dialogue]")

    num_replays: int = setting(
        8, "Epochs in all.", distill=12, denoise=14, segment=10, least=1, most=10_000
    )
    model_epochs: int = setting(
        2, "The first epochs, which train the model alone.", denoise=4, segment=6, least=1
    )
    policy_epochs: int = setting(1, "The next, which train the policy alone.")
    embedding_size: int = setting(96, "Size of a word's vector in the model.", least=1, most=4096)
    num_units: int = setting(
        64, "Units of an LSTM, or filters of the CNN.", denoise=128, least=1, most=4096
    )
    batch_size: int = setting(
        64, "Sequences in a gradient step.", denoise=8, segment=8, least=1, most=4096
    )
    num_samples: int = setting(
        3,
        "Labellings of each sequence: the greedy one, and draws.",
        denoise=8,
        segment=16,
        least=2,
        most=64,
    )
    dropout: float = setting(
        0.4, "Share of dimensions, and twice the share of words, hidden in training.", most=0.95
    )
    model_rate: float = setting(0.002, "Learning rate of the model.")
    embedding_rate: float = setting(
        0.003, "Learning rate of the words' own vectors.", denoise=0.0003
    )
    policy_rate: float = setting(0.01, "Learning rate of the policy.", distill=0.003, denoise=0.03)
    entropy_bonus: float = setting(0.0, "Weight of the policy's entropy.")
    structure_weight: float = setting(
        0.5,
        "Weight in the reward of the labelling's shape (γ).",
        phrases=0.1,
        denoise=0.6,
        segment=3.0,
    )
