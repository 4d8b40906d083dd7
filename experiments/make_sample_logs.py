"""Writes the bundled sample of logs. It is synthetic: a seeded script makes up every chat.

python -m experiments.make_sample_logs
"""

import pathlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from qlda_jax._util import files

SAMPLE = pathlib.Path(__file__).parents[1] / "qlda_jax/logs/synthetic_support.csv"
# Each problem, and the kind of reply that solves it.
PROBLEMS = {
    "refund": ["My card was charged twice for one order.", "The invoice shows a double charge."],
    "track": ["My parcel has not arrived yet.", "The delivery is a week late, where is my parcel?"],
    "reset": ["I cannot log in to my account.", "The login page rejects my password."],
}
REPLIES = {
    "refund": ["I will refund the payment today.", "A refund of that payment is on its way."],
    "track": ["I will trace it with the courier.", "The courier will call you about the trace."],
    "reset": ["I have emailed you a reset link.", "Use the reset link that I just emailed."],
    "policy": ["Please read our terms and conditions.", "That is covered by our terms."],
}
MOODS = {
    "calm": ["All right, thanks.", "Okay, thanks for looking."],
    "cross": ["This is really annoying.", "Honestly, I am annoyed and tired of waiting."],
}
CLOSINGS = {
    "sorry": ["I am sorry for the trouble.", "We are so sorry about this."],
    "sell": ["Would you like our premium plan?", "Have you seen the premium upgrade offer?"],
    "plain": ["Goodbye for now.", "Goodbye, and have a good day."],
}


def chats(count: int = 1000, seed: int = 0) -> Iterator[dict[str, Any]]:
    """Yields two decisions per chat. The right fix adds 2 stars, and a fitting apology 1."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        problem, reply, mood, closing = (
            rng.choice(list(x)) for x in (PROBLEMS, REPLIES, MOODS, CLOSINGS)
        )
        manner = {"sorry": 1, "sell": -1, "plain": 0}[closing] * (mood == "cross")
        stars = int(np.clip(round(2 + 2 * (reply == problem) + manner + rng.normal(0, 0.4)), 1, 5))
        turns = ((PROBLEMS[problem], REPLIES[reply], None), (MOODS[mood], CLOSINGS[closing], stars))
        for step, (heard, said, reward) in enumerate(turns):
            texts = {"observation": str(rng.choice(heard)), "action": str(rng.choice(said))}
            yield {"episode": f"synthetic-{number}", "step": step, **texts, "reward": reward}


if __name__ == "__main__":
    files.write_csv(SAMPLE, chats())
