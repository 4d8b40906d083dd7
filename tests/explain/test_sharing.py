"""A report under --noverbatim gives nobody away."""

import json
import re

import numpy as np
import pytest

import qlda_jax
from experiments import make_sample_logs

NAME, NUMBER, ADDRESS = "Zebediah Quarrington", "48151623", "zq.home@postbox.example"
SENTENCE = "my divorce lawyer says custody depends upon these receipts"
SECRETS = re.findall(r"\w{6,}", f"{NAME} {NUMBER} {ADDRESS} {SENTENCE} ticket".lower())
SECRETS.remove("example")


def planted(chats, customer):
    """Returns the sample, with secrets in some chats, each in other company."""
    rows, rng = list(make_sample_logs.chats(400)), np.random.default_rng(0)
    for row in rows:
        number = int(row["episode"].rpartition("-")[2])
        row |= {"episode": f"ticket-{number}", "customer": f"c{number}"}
        if number < chats:
            filler = " ".join(rng.choice(["well", "look", "so", "please", "again", "now"], 3))
            told = f" {filler}, {SENTENCE}. I am {NAME}, order {NUMBER}, at {ADDRESS} {filler}"
            row |= {"observation": row["observation"] + told, "action": row["action"] + told}
            row |= {"customer": customer or row["customer"], "reward": row["reward"] and 9}
    return rows


def test_a_small_teams_stock_words_show_and_its_names_do_not(tmp_path):
    rows = list(make_sample_logs.chats(400))
    for row in rows:
        agent = ["ottoline", "barnaby", "xiomara"][int(row["episode"].rpartition("-")[2]) % 3]
        row |= {"agent": agent, "action": f"{row['action']} {agent}"}
    qlda_jax.fit(rows, tmp_path, num_replays=2, num_topics=8)
    shared = qlda_jax.report(tmp_path, verbatim=False).read_text()
    assert "refund" in shared
    assert not re.search("ottoline|barnaby|xiomara", shared)


def test_a_name_that_many_use_is_hidden_wherever_it_stands(tmp_path):
    rows, forms = list(make_sample_logs.chats(400)), ["Dear Mr. Okonkwo, {}", "{}\nThessaly"]
    for number, row in enumerate(rows):
        row["action"] = forms[number % 3 % 2].format(f"{row['action']} {'abcdefg'[number % 7] * 3}")
    qlda_jax.fit(rows, tmp_path, num_replays=2, num_topics=8)
    qlda_jax.report(tmp_path, verbatim=False)
    shared = (tmp_path / "topics.json").read_text()
    assert [word in shared for word in ("refund", "okonkwo", "thessaly")] == [True, False, False]


def written(run, before):
    files = {path for path in run.rglob("*") if path.is_file()} - before
    return " ".join(f"{path.name} {path.read_text()}" for path in files).lower()


@pytest.mark.parametrize(("chats", "customer"), [(60, "regular"), (8, None)])
def test_planted_secrets_are_in_no_file(tmp_path, chats, customer):
    qlda_jax.fit(planted(chats, customer), tmp_path, num_replays=2, num_topics=8)
    before = set(tmp_path.rglob("*"))
    qlda_jax.report(tmp_path, figures="svg", csv=True)
    assert all(secret in written(tmp_path, before) for secret in ("zebediah", "custody", "ticket-"))
    qlda_jax.report(tmp_path, verbatim=False)
    assert not list(tmp_path.glob("figures/*")) + list(tmp_path.glob("steps.csv"))
    qlda_jax.report(tmp_path, verbatim=False, figures="svg", csv=True)
    shared = written(tmp_path, before).replace("a ticket's tier", "")
    assert [secret for secret in SECRETS if secret in shared] == []
    topics = json.loads((tmp_path / "topics.json").read_text())
    for topic in topics["observation"] + topics["action"]:
        assert topic["words"] == sorted(topic["words"])
        assert topic["usage_words"] == sorted(topic["usage_words"])
