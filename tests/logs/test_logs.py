"""Reading logs as people save them."""

import csv
import gzip
import io
import json

import numpy as np
import pytest

from qlda_jax import QldaError
from qlda_jax.data import splits
from qlda_jax.data.export import decisions
from qlda_jax.logs.dataset import load_dataset
from qlda_jax.logs.importing.reading import read_logs
from qlda_jax.runs.kinds import make_config

COLUMNS = ["episode", "step", "observation", "action", "reward"]
CELLS = [
    ["a", 0, "", 'Hello, "you"; there', 0],
    ["a", 1, "two\nlines", "né", 1.5],
    ["b", 0, "hi", "NA", -0.25],
    ["b", 1, "x", "y", 0],
    ["b", 10, "x", "z", 2],
]
ROWS = [dict(zip(COLUMNS, cells, strict=True)) for cells in CELLS]
HEAD = "episode,observation,action,reward\n"


def table(cells=CELLS, header=COLUMNS, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *cells])
    return text.getvalue()


def read(data, **settings):
    logs = read_logs(data, make_config(settings, "logs"))
    return [
        (logs.names[r["episode"]], r["observation"], r["action"], r["reward"])
        for r in decisions(logs.played)
    ]


def saved(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


CLEAN = [(episode, *rest) for episode, _, *rest in CELLS]
JSON_LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", table()),
        ("shuffled.csv", table([CELLS[i] for i in (4, 1, 2, 0, 3)])),
        (
            "interleaved.csv",
            table(
                [[c[0], *c[2:]] for c in (CELLS[i] for i in (2, 0, 3, 1, 4))],
                HEAD.strip().split(","),
            ),
        ),
        (
            "german.csv",
            table([[*c[:4], str(c[4]).replace(".", ",")] for c in CELLS], delimiter=";"),
        ),
        ("windows.CSV", table().replace("\n", "\r\n").encode("utf-8-sig")),
        ("excel.txt", table(delimiter="\t").encode("utf-16")),
        ("headers.csv", table(header=[" Episode", "STEP ", "Observation", "Action", " Reward "])),
        ("title.csv", "Support chats, March,,,\n\n" + table()),
        ("blanks.csv", table([[], *CELLS[:2], [""] * 5, *CELLS[2:], []])),
        ("blank_rewards.csv", table([[*c[:4], c[4] or ""] for c in CELLS])),
        ("packed.tsv.gz", gzip.compress(table(delimiter="\t").encode(), mtime=0)),
        ("indented.json", json.dumps(ROWS, indent=2)),
        ("plain.jsonl", "\ufeff" + JSON_LINES.replace('"reward"', '"Reward"', 1) + "\n"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, name, content):
    assert read(saved(tmp_path, name, content)) == CLEAN


def test_rows_frames_parquet_and_renamed_columns(tmp_path):
    assert read(iter(ROWS)) == CLEAN
    renamed = saved(tmp_path, "a.csv", table(header=["Chat ID", *COLUMNS[1:]]))
    assert read(renamed, episode_column="chat_id") == CLEAN
    pytest.importorskip("pyarrow", reason="needs the extra 'parquet'")
    frame = pytest.importorskip("pandas").DataFrame(ROWS).replace({"": None})
    frame.to_parquet(tmp_path / "a.parquet")
    assert read(frame) == read(tmp_path / "a.parquet") == CLEAN


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD + "a,x,y,1\na,x,y,\n", "line 3: reward is blank on an episode's last row"),
        (HEAD + 'a,"x\nx",y,1\nb,x,y,good\n', "line 4: reward is 'good'; expected a finite number"),
        (HEAD + "a,x,y,inf\n", "line 2: reward is 'inf'"),
        (HEAD + 'a,x,y,"1,000"\n', "line 2: .* may stand for thousands"),
        (HEAD + 'a,x,y,"1,5"\nb,x,y,1.000\n', "line 3: .* may stand for thousands"),
        (HEAD + "a,x,well, no,1\n", "line 2: 5 cells, but the header has 4"),
        (HEAD + "a,x,two\nlines,1\n", "line 3: 2 cells"),
        (HEAD + 'a,"x,y,1\nb,x,y,1\n', "line 2: a quote is not closed"),
        (HEAD + "NULL,x,y,1\n", "line 2: episode is 'NULL'; expected an id"),
        (HEAD + ",x,y,1\n", "line 2: episode is ''"),
        (HEAD + "a,x,y,1\na,x,y,1\nb,x,y,2\nb,x,y,2\n", "line 2: episodes repeat one reward"),
        (HEAD + "a,x,y,1\n" + HEAD, "line 3: reward is 'reward'"),
        ("a,x,y,1\n" + HEAD + "b,x,y,1\n", "line 1: a row stands above the header"),
        ("step," + HEAD + "0,a,x,y,1\n0,a,x,y,2\n", "line 3: line 2 has the same episode and step"),
        ("split," + HEAD + "test,a,x,y,0\ntrain,a,x,y,2\n", "line 3: episode 'a' has split 'test'"),
        ("Reward," + HEAD + "1,a,x,y,1\n", "two columns are named reward"),
        ("episode,observation,reply,reward\n", r"no column action \(found: episode, obs"),
        (HEAD + "a,x,y,1\nTotal,,,1\n", "line 3: episode 'Total' has no text"),
        (HEAD, "there are no rows"),
        ((HEAD + "a,é,y,1\n").encode("latin-1"), "line 2: not UTF-8"),
    ],
)
def test_an_ambiguous_file_names_the_line_and_the_cause(tmp_path, content, message):
    with pytest.raises(QldaError, match=message):
        read(saved(tmp_path, "logs.csv", content))


@pytest.mark.parametrize("number", ["1,200.75", "1.200,75", "1\xa0200,75"])
def test_thousands_are_read_where_a_decimal_mark_follows(number):
    assert read([ROWS[0] | {"reward": number}])[0][3] == 1200.75


def test_an_outcome_on_every_row_counts_once_when_asked(tmp_path):
    path = saved(tmp_path, "logs.csv", HEAD + "a,x,y,1\na,x,y,1\nb,x,y,2\nb,x,y,2\n")
    assert [row[3] for row in read(path, rewards="outcome")] == [0, 1, 0, 2]


def test_chats_become_decisions():
    def chat(*turns):
        return [{"role": role, "content": text} for role, text in turns]

    parts = [{"type": "text", "text": "c"}, {"type": "image"}]
    talk = chat(
        ("system", "a"),
        ("user", "b"),
        ("Agent", parts),
        ("agent", "d"),
        ("user", "e"),
        ("agent", "f"),
        ("user", "bye"),
    )
    rows = [
        {"episode": 1, "messages": talk, "outcome": True},
        {"episode": 2, "messages": chat(("user", "x")), "outcome": 0},
    ]
    assert read(rows, role="agent") == [("1", "b", "c\nd", 0), ("1", "e", "f", 1)]
    notes = read_logs(rows, make_config({}, "logs")).notes
    assert "Left out: 1 chat for lack of a decision (the first is on row 2)." in notes
    with pytest.raises(QldaError, match="The roles are: agent, system, user"):
        read(rows, role="clerk")


def test_groups_stay_together_and_held_out_words_stay_out():
    rows = [
        {"episode": f"{n}-{side}", "observation": f"w{n}", "action": "go", "reward": n}
        for n in range(50)
        for side in "ab"
    ]
    config = make_config({"group_pattern": "(.*)-[ab]"}, "logs")
    dataset = load_dataset(rows, config)
    groups = [set(part.episodes.reward) for part in dataset[:3]]
    assert list(map(len, groups)) == [36, 4, 10]
    assert set(dataset.test.corpora.observation.vocabulary) == {f"w{n:.0f}" for n in groups[0]}
    assert load_dataset(list(np.random.default_rng(0).permutation(rows)), config)[3] == dataset[3]
    with pytest.raises(QldaError, match="has rows in both test and train"):
        splits.deal(["g", "g"], ["test", "train"], 0.1, 0.1)
