"""Converts the files of facebookresearch/end-to-end-negotiator to logs for `qlda fit`.

python -m experiments.deal_or_no_deal --source=CHECKOUT/src/data/negotiate > deals.jsonl
"""

import hashlib
import json
import pathlib
import re
from collections.abc import Iterator
from typing import Any

from absl import app, flags

from qlda_jax.logs.importing.chats import turns_of

SOURCE = flags.DEFINE_string("source", None, "The folder with train.txt, val.txt and test.txt.")
_ITEMS = ("book", "hat", "ball")


def decisions(line: str, number: int, split: str) -> Iterator[dict[str, Any]]:
    """Yields one side's decisions. The reward is its points, and 0 without a deal."""
    parts = dict(re.findall(r"<(input|dialogue|output)>(.*?)</\1>", line))
    numbers, output = list(map(int, parts["input"].split())), parts["output"].split()
    if "<disconnect>" in output:
        return
    said = [
        turn.strip().split(": ", 1)
        for turn in parts["dialogue"].split("<eos>")
        if "<selection>" not in turn
    ]
    facts = zip(_ITEMS, numbers[::2], numbers[1::2], strict=True)
    private = " ".join(f"{item}_count_{count} {item}_value_{value}" for item, count, value in facts)
    turns = turns_of([("them", private), *((who.lower(), text) for who, text in said)], {"you"})
    taken = [int(item.partition("=")[2] or 0) for item in output[:3]]
    points = sum(count * value for count, value in zip(taken, numbers[1::2], strict=True))
    # Both sides of a dialogue have the same words, and so the same group.
    group = hashlib.sha256(
        repr([split, numbers[::2], [text for _, text in said]]).encode()
    ).hexdigest()[:10]
    for step, (observation, action) in enumerate(zip(turns[::2], turns[1::2], strict=False)):
        reward = points * (step == len(turns) // 2 - 1)
        own = {"step": step, "observation": observation, "action": action, "reward": reward}
        yield {"episode": f"{split}-{number}", "dialogue": group, "split": split, **own}


def main(_: list[str]) -> None:
    for split in ("train", "val", "test"):
        for number, line in enumerate(
            pathlib.Path(SOURCE.value, f"{split}.txt").read_text().splitlines()
        ):
            for row in decisions(line, number, split):
                print(json.dumps(row))


if __name__ == "__main__":
    flags.mark_flag_as_required(SOURCE)
    app.run(main)
