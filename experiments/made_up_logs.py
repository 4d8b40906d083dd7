"""Made-up chats whose truth is known: pure noise of several kinds, or a reward for one tool."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

Row = dict[str, Any]
TOOLS = ("issue_refund", "deny_claim", "ask_for_photo", "send_voucher")
_PROBLEMS = ("came broken", "never arrived", "is the wrong colour", "was charged twice", "leaks")
_OPENINGS = ("Hello.", "Hi there,", "Good morning.", "Please help,", "")


def sentence(rng: np.random.Generator, length: int = 10, vocabulary: int = 400) -> str:
    """Returns words with Zipf's frequencies."""
    return " ".join(f"w{word}" for word in (vocabulary ** rng.random(length)).astype(int))


def chat(turns: list[str], reward: float, **more: Any) -> Row:
    """Returns a row whose turns alternate between the user and the assistant."""
    roles = ("user", "assistant")
    messages = [{"role": roles[index % 2], "content": text} for index, text in enumerate(turns)]
    return {"messages": messages, "reward": float(reward), **more}


def edited(rng: np.random.Generator, turns: list[str], share: float) -> list[str]:
    """Returns turns with a share of their words replaced."""
    return [
        " ".join(sentence(rng, 1) if rng.random() < share else word for word in turn.split())
        for turn in turns
    ]


def talk(rng: np.random.Generator, replies: int = 2) -> list[str]:
    """Returns turns of noise."""
    return [sentence(rng) for _ in range(2 * replies)]


def _independent(draw: Callable[[np.random.Generator], float]) -> Callable[..., list[Row]]:
    return lambda rng, count: [chat(talk(rng), draw(rng)) for _ in range(count)]


def _copies(share: float) -> Callable[..., list[Row]]:
    def rows(rng: np.random.Generator, count: int) -> list[Row]:
        times = rng.choice([2, 3, 5, 15])
        originals = [(talk(rng), rng.integers(1, 6)) for _ in range(count // times)]
        return [chat(edited(rng, t, share), r) for t, r in originals for _ in range(times)]

    return rows


def _regulars(column: str, sizes: list[int]) -> Callable[..., list[Row]]:
    def rows(rng: np.random.Generator, count: int) -> list[Row]:
        moods = rng.normal(size=rng.choice(sizes))
        return [
            chat(
                [f"pet{who} fond{who} {sentence(rng, 4)}", sentence(rng)] * 2,
                moods[who] + rng.normal(0, 0.3),
                **{column: f"p{who}"},
            )
            for who in rng.integers(len(moods), size=count)
        ]

    return rows


def _turn_costs(rng: np.random.Generator, count: int) -> list[Row]:
    lengths = rng.integers(1, 7, count) if rng.random() < 0.5 else [4] * count
    return [
        {
            "episode": episode,
            "observation": sentence(rng),
            "action": sentence(rng),
            "reward": -1 if step + 1 < length else int(rng.integers(1, 6)),
        }
        for episode, length in enumerate(lengths)
        for step in range(length)
    ]


def _marked(*kinds: str) -> Callable[..., list[Row]]:
    return lambda rng, count: [
        row | {"split": "test" if rng.random() < 0.2 else "train"}
        for kind in kinds
        for row in NOISE[kind](rng, count // len(kinds))
    ]


NOISE: dict[str, Callable[[np.random.Generator, int], list[Row]]] = {
    "Ratings": _independent(lambda rng: rng.integers(1, 6)),
    "Rare outcomes": _independent(lambda rng: rng.random() < 0.05),
    "Heavy tails": _independent(lambda rng: rng.lognormal(0, 2)),
    "Turn costs": _turn_costs,
    "Copies": _copies(0),
    "Near-copies": _copies(0.08),
    "Copies across a given split": _marked("Copies", "Ratings"),
    "Regular customers": _regulars("customer_id", [40, 100, 200]),
    "Regulars across a given split": _marked("Regular customers"),
    "A few agents": _regulars("assignee", [3, 8, 15]),
    "Regulars under another name": _regulars("Absender", [40, 100]),
}


def _openai(name: str, arguments: Row, call_id: str, result: str) -> list[Row]:
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": call_id, "type": "function", "function": function}
    return [
        {"role": "assistant", "content": None, "refusal": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


def _function_call(name: str, arguments: Row, call_id: str, result: str) -> list[Row]:
    call = {"name": name, "arguments": json.dumps(arguments)}
    return [
        {"role": "assistant", "content": "", "function_call": call},
        {"role": "function", "name": name, "content": result},
    ]


def _responses(name: str, arguments: Row, call_id: str, result: str) -> list[Row]:
    call = {"call_id": call_id, "name": name, "arguments": json.dumps(arguments)}
    return [
        {"type": "function_call", **call},
        {"type": "function_call_output", "call_id": call_id, "output": result},
    ]


def _anthropic(name: str, arguments: Row, call_id: str, result: str) -> list[Row]:
    call = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
    answer = {"type": "tool_result", "tool_use_id": call_id}
    return [
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [answer | {"content": [{"type": "text", "text": result}]}]},
    ]


def _sharegpt(name: str, arguments: Row, call_id: str, result: str) -> list[Row]:
    return [
        {"from": "function_call", "value": json.dumps({"name": name, "arguments": arguments})},
        {"from": "observation", "value": result},
    ]


FORMS = {
    "OpenAI tool_calls": _openai,
    "OpenAI function_call": _function_call,
    "OpenAI Responses": _responses,
    "Anthropic tool_use": _anthropic,
    "ShareGPT": _sharegpt,
}


def tool_chats(rng: np.random.Generator, count: int, form: str, closing: bool) -> list[Row]:
    """Returns chats that pay 1 for the first tool. With `closing`, a stock reply follows it."""
    rows = []
    for tool in rng.integers(len(TOOLS), size=count):
        order, call_id = int(rng.integers(10**6)), f"call_{rng.integers(10**9):x}"
        asked = f"{rng.choice(_OPENINGS)} Order {order} {rng.choice(_PROBLEMS)}."
        messages = [
            {"role": "system", "content": "You are the shop's assistant."},
            {"role": "user", "content": asked},
            *FORMS[form](TOOLS[tool], {"order": order}, call_id, "ok"),
            *[{"role": "assistant", "content": "That is done."}] * closing,
        ]
        rows.append({"messages": messages, "reward": int(tool == 0)})
    return rows


PHRASE = "here is a complimentary voucher"
ANGER = "furious"


def planted(
    rng: np.random.Generator, talks: list[list[str]], at: int, size: float, confounded: bool
) -> list[Row]:
    """Adds PHRASE to reply `at` of some talks, where it adds `size` to an outcome of spread 0.5.

    If `confounded`, a customer who opens with ANGER gets it more often, and ends 1 lower.
    """
    rows = []
    for own in talks:
        turns, angry = list(own), confounded and rng.random() < 0.15
        given = rng.random() < (0.7 if angry else 0.3)
        turns[0] += f" {ANGER}" * angry
        turns[2 * at + 1] += f" {PHRASE}" * given
        rows.append(chat(turns, size * given - angry + rng.normal(0, 0.5)))
    return rows
