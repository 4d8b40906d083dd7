"""Chats, times and outcomes in the shapes that assistants and help desks export."""

import csv
import datetime
import json

import numpy as np
import pytest
from test_logs import read, saved, table

from experiments.made_up_logs import FORMS
from qlda_jax import QldaError
from qlda_jax.data import tables
from qlda_jax.logs.importing.reading import read_logs
from qlda_jax.runs.kinds import make_config

DESK = ["ticket", "created_at", "speaker", "text", "csat"]
WORDS = ["kettle", "né", '"yes"', "a,b", "c;d", "two\nlines", "NA", "007", "=1+1", "[x", "水", "{}"]
TIMES = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%SZ",
    "%d.%m.%Y %H:%M",
    "%m/%d/%Y %I:%M %p",
    "%d/%m/%y %H:%M",
    "%y-%m-%d %H:%M",
    "%b %d, %Y %I:%M %p",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%Y年%m月%d日 %H:%M",
]


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def chat(*messages, **more):
    return {"messages": list(messages), "reward": 1, **more}


def rated(*cells):
    talk = [said("user", "q"), said("assistant", "a")]
    return [chat(*talk, episode=number, reward=cell) for number, cell in enumerate(cells)]


def notes(data, **settings):
    return " ".join(read_logs(data, make_config(settings, "logs")).notes)


def random_chats(rng):
    """Returns ids, turns and ratings, of which some are missing."""

    def turn():
        return " ".join(["so", *rng.choice(WORDS, rng.integers(1, 5))])

    ratings = [None if n and rng.random() < 0.3 else rng.integers(-4, 9) / 2 for n in range(12)]
    return [
        (f"c{n:02}", [turn() for _ in range(2 * rng.integers(1, 4))], rating)
        for n, rating in enumerate(ratings)
    ]


def listed(turns, role="role", text="content", names=("user", "assistant")):
    return [{role: names[index % 2], text: turn} for index, turn in enumerate(turns)]


def desk_rows(chats, rng, spell):
    """Returns a shuffled row per message. Each chat passes the midnight that ends January."""
    start = datetime.datetime(2026, 1, 31, 23, 59)
    times = [spell(start + datetime.timedelta(minutes=7 * n)) for n in range(6)]
    rows = [
        [name, times[n], ("Customer", "Agent", "customer", "AGENT:")[n % 4], turn, rating]
        for name, turns, rating in chats
        for n, turn in enumerate(turns)
    ]
    return [rows[n] for n in rng.permutation(len(rows))]


def text_shapes(chats, rng, folder):
    """Yields the chats as each kind of text file, with the settings that it needs."""

    def lines(name, rows):
        return saved(folder, name, "".join(json.dumps(row) + "\n" for row in rows))

    plain = [{"id": n, "messages": listed(turns), "outcome": r} for n, turns, r in chats]
    yield lines("plain.jsonl", plain), {}
    yield saved(folder, "list.json", json.dumps(plain, indent=1)), {}
    yield saved(folder, "answer.json", json.dumps({"count": 12, "data": plain})), {}
    share = ("from", "value", ("human", "gpt"))
    rows = [{"id": n, "conversations": listed(t, *share), "meta": {"csat": r}} for n, t, r in chats]
    yield lines("sharegpt.jsonl", rows), {}
    own = ("wer", "was", ("Kunde", "Berater"))
    rows = [{"nr": n, "verlauf": listed(t, *own), "note": r} for n, t, r in chats]
    names = dict(episode="nr", messages="verlauf", reward="note", role="wer", text="was")
    yield (
        lines("own.jsonl", rows),
        {f"{p}_column": n for p, n in names.items()} | {"role": own[2][1]},
    )
    cells = [[n, json.dumps(listed(turns)), r] for n, turns, r in chats]
    yield saved(folder, "nested.csv", table(cells, ["Chat ID", "Messages", "Rating"])), {}
    cells = [[n, r] for n, _, r in chats[::-1] if r is not None] + [["stranger", 1]]
    second = saved(folder, "ratings.csv", table(cells, ["id", "rating"]))
    bare = [{"id": n, "messages": listed(turns)} for n, turns, _ in chats]
    yield lines("bare.jsonl", bare), {"outcomes": str(second)}
    cells = [
        [n, step, *turns[step : step + 2], r if step + 2 == len(turns) else None]
        for n, turns, r in chats
        for step in range(0, len(turns), 2)
    ]
    yield saved(folder, "decisions.tsv", table(cells, delimiter="\t", quoting=csv.QUOTE_ALL)), {}
    for form in TIMES:
        rows = desk_rows(chats, rng, lambda time, form=form: time.strftime(form))
        yield saved(folder, "desk.csv", table(rows, DESK, delimiter=rng.choice([",", ";"]))), {}
    rows = desk_rows(chats, rng, lambda time: int(time.timestamp()))
    yield saved(folder, "unix.csv", table(rows, DESK).encode("gb18030")), {"encoding": "gb18030"}


def library_shapes(chats, rng, folder):
    """Yields the chats as a workbook, data frames and Parquet."""
    xlsxwriter, pandas, _ = map(pytest.importorskip, ("xlsxwriter", "pandas", "pyarrow"))
    rows = desk_rows(chats, rng, lambda time: time)
    with xlsxwriter.Workbook(folder / "a.xlsx", {"default_date_format": "d/m/yy h:mm"}) as book:
        book.add_worksheet("About").write("A1", "Exported on Monday")
        sheet = book.add_worksheet("Messages")
        for number, row in enumerate([["Support, January"], [], DESK, *rows]):
            sheet.write_row(number, 0, row)
    yield folder / "a.xlsx", {}
    yield pandas.DataFrame(rows, columns=DESK), {}
    nested = [{"id": n, "messages": listed(t), "meta": {"csat": r}} for n, t, r in chats]
    yield pandas.DataFrame(nested), {}
    frame = pandas.DataFrame(nested).assign(month=[n % 3 for n in range(len(chats))])
    frame.to_parquet(folder / "parts", partition_cols=["month"])
    yield folder / "parts", {}
    yield pandas.read_parquet(folder / "parts"), {}


@pytest.mark.parametrize("shapes", [text_shapes, library_shapes])
@pytest.mark.parametrize("seed", range(5))
def test_every_shape_of_one_data_set_gives_the_same_episodes(tmp_path, seed, shapes):
    chats = random_chats(rng := np.random.default_rng(seed))
    expected = [
        (name, *turns[step : step + 2], rating * (step + 2 == len(turns)))
        for name, turns, rating in chats
        for step in range(0, len(turns), 2)
        if rating is not None
    ]
    for data, settings in shapes(chats, rng, tmp_path):
        assert sorted(read(data, **settings), key=lambda row: row[0]) == expected, data


@pytest.mark.parametrize("form", FORMS)
def test_a_call_is_an_action_and_its_result_is_an_observation(form):
    called = FORMS[form]("refund", {"order": 7, "why": "né\nx"}, "call_9x", '{"paid": [1, 2]}')
    rows = [chat(said("system", "Be kind."), said("user", "q"), *called, said("assistant", "a"))]
    assert [row[1:] for row in read(rows)] == [
        ("q", "refund(order: 7, why: né\nx)", 0),
        ("paid: 1, 2", "a", 1),
    ]
    assert notes(rows) == "Left out: 1 system prompt."
    assert read(rows, system_prompts=True)[0][1] == "Be kind.\nq"


def test_parts_without_text_are_counted_and_refusals_are_read():
    picture = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
    found = {"type": "web_search_result", "title": "Kettles", "encrypted_content": "AAAA"}
    rows = [
        chat(
            said("user", [{"type": "text", "text": "q"}, {"type": "image_url", "image_url": {}}]),
            said("assistant", None, refusal="No."),
            said("user", [{"type": "input_audio", "input_audio": {"data": "AAAA"}}]),
            said("assistant", [{"type": "thinking"}, {"type": "refusal", "refusal": "Never."}]),
            said("user", [{"type": "tool_result", "content": [picture, found]}]),
            {"type": "web_search_call", "id": "ws_1", "action": {"query": "kettle"}},
            said("tool", [{"type": "file", "name": "a.txt"}]),
            said("assistant", None),
        )
    ]
    assert [row[1:3] for row in read(rows)] == [
        ("q", "No."),
        ("", "Never."),
        ("title: Kettles, type: web_search_result", "web_search_call(query: kettle)"),
        ("name: a.txt, type: file", ""),
    ]
    for counted in ("2 images", "1 audio clip", "1 reasoning block", "or tool call: 1"):
        assert counted in notes(rows)


def test_two_serving_roles_are_never_mixed_up_in_silence():
    talk = [said("user", "q"), said("bot", "a"), said("user", "r"), said("agent", "b")]
    with pytest.raises(QldaError, match=r"--role.* agent, bot, user"):
        read([chat(*talk)])
    assert [row[2] for row in read([chat(*talk)], role="bot,agent")] == ["a", "b"]
    assert "Messages of bot are read as observations" in notes([chat(*talk)], role="agent")


@pytest.mark.parametrize(
    ("times", "settings", "expected"),
    [
        (["2026-01-05T09:30-01:00", "2026-01-05T10:00Z"], {}, "ba"),
        (["Nov 1 2026 1:50 AM EDT", "Nov 1 2026 1:10 AM EST"], {}, "ab"),
        (["Jan 5 2026 11:00 GMT+2", "Jan 5 2026 10:00 GMT+0"], {}, "ab"),
        (["01/02/2026", "02/01/2026"], {"dates": "day_first"}, "ba"),
        (["01/02/2026", "02/01/2026"], {"dates": "month_first"}, "ab"),
        (["01/02/2026", "02/01/2026"], {}, "line 3: .* set --dates=day_first"),
        (["13/02/2026", "02/13/2026"], {}, "line 3: .* with the day first"),
        (["2026-01-05T09:30", "2026-01-05T10:00Z"], {}, "line 3: .* an offset from UTC"),
        (["23:59", "00:01"], {}, "line 2: .* may pass midnight"),
        (["2026-01-05", ""], {}, "line 3: step is blank"),
        (["2026-01-05", "soon"], {}, "line 3: .* expected a number or a time"),
    ],
)
def test_times_order_steps_or_name_what_is_unclear(tmp_path, times, settings, expected):
    path = saved(tmp_path, "a.csv", table([[1, times[n], "q", "ab"[n], n] for n in range(2)]))
    if len(expected) == 2:
        assert "".join(row[2] for row in read(path, **settings)) == expected
    else:
        with pytest.raises(QldaError, match=expected):
            read(path, **settings)


@pytest.mark.parametrize(
    ("cells", "words", "expected"),
    [
        ([0, None, "", "N/A", float("nan"), "4,5"], "", {"0": 0, "5": 4.5}),
        (["Yes", "no", True], "", {"0": 1, "1": 0, "2": 1}),
        (["Solved", "escalated ", "Not rated", None], "solved", {"0": 1, "1": 0}),
        (["good", "unknown"], "good", {"0": 1}),
        (["good", "bad", "offered"], "good=1,bad=-1,offered=", {"0": 1, "1": -1}),
        ([0, 3], "0=", {"1": 3}),
    ],
)
def test_unrated_is_never_zero(cells, words, expected):
    assert {row[0]: row[3] for row in read(rated(*cells), outcome_words=words)} == expected


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (rated("good", "bad"), {}, "--outcome_words=bad=NUMBER,good=NUMBER"),
        (rated("good", "bad", "offered"), {"outcome_words": "good"}, "row 2: .*offered=NUMBER"),
        (rated("good", "bad"), {"outcome_words": "fine"}, r"no outcome is 'fine' \(found: bad"),
        (rated(None), {}, "no episode has both a reply and an outcome"),
        ([{"messages": [], "csat": 1, "nps": 2}], {}, "csat, nps: say which is the outcome"),
        ([{"messages": []}], {}, "--reward_column, or a second file with --outcomes"),
        ([chat({"x": "user"})], {}, "row 1: .*--role_column and --text_column"),
    ],
)
def test_an_error_names_the_flag_to_add(rows, settings, message):
    with pytest.raises(QldaError, match=message):
        read(rows, **settings)


def test_ids_without_a_partner_are_counted(tmp_path):
    rows = [{"episode": row["episode"], "messages": row["messages"]} for row in rated(0, 0, 0)]
    second = str(saved(tmp_path, "b.csv", "episode,csat\n2.0,5\n7,1\n8,1\n0,0\n"))
    assert [(row[0], row[3]) for row in read(rows, outcomes=second)] == [("0", 0), ("2", 5)]
    for counted in ("2 ids of the second file", "lacks the ids of 1 of"):
        assert counted in notes(rows, outcomes=second)
    saved(tmp_path, "b.csv", "episode,csat\n2,5\n2,1\n")
    with pytest.raises(QldaError, match=r"b.csv: line 3: .* line 2 has another"):
        read(rows, outcomes=second)


def test_a_repeated_rating_is_not_added_up_though_a_cell_is_blank(tmp_path):
    cells = [[n, step, "q", "a", 1 + n % 5] for n in range(20) for step in range(1 + n % 3)]
    cells[1][4] = ""
    path = saved(tmp_path, "a.csv", table(cells))
    with pytest.raises(QldaError, match="--rewards=outcome"):
        read(path)
    assert sum(row[3] for row in read(path, rewards="outcome")) == 60
    assert "the sum of reward" in notes(path, rewards="steps")


@pytest.mark.parametrize("separator", ["\t", ","])
def test_stray_quotes_merge_no_rows(tmp_path, separator):
    text = 'chat,from,text,outcome\na,user,"Hello,\na,agent,Hi,\nb,user,Bye",\nb,agent,Hi,yes\n'
    with pytest.raises(QldaError, match="line 2: a quote joins the lines up to 4"):
        read(saved(tmp_path, "a.csv", text.replace(",", separator)))


def test_a_letter_whose_lines_have_as_many_commas_as_a_row_is_read(tmp_path):
    letter = "Hi,\nthanks, bye, Ann"
    rows = [["a", "user", letter, ""], ["a", "agent", "Hi", 1], ["b", "user", "Hi", ""]]
    path = saved(tmp_path, "a.csv", table(rows, ["chat", "from", "text", "outcome"]))
    assert read(path) == [("a", letter, "Hi", 1)]


def test_a_json_list_is_read_through_a_small_window(tmp_path, monkeypatch):
    rows = rated(*range(40), float("nan"))
    path = saved(tmp_path, "a.json", json.dumps(rows, indent=1))
    for size in (1, 7, 100):
        monkeypatch.setattr(tables.text_files, "_CHUNK", size)
        assert read(path) == read(rows)
    saved(tmp_path, "a.json", '[\n{"a": 1},\n{"a": 2}\n{"a": 3}]')
    with pytest.raises(QldaError, match="line 4: expected a comma"):
        read(path)


def test_parquet_columns_that_are_not_used_are_not_read(tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet", reason="needs the extra 'parquet'")
    import pyarrow

    rows = [row | {"screen": np.random.default_rng(0).bytes(9000)} for row in rated(1, 2)]
    parquet.write_table(pyarrow.Table.from_pylist(rows), path := tmp_path / "a.parquet")
    group = parquet.read_metadata(path).row_group(0)
    with path.open("r+b") as file:
        file.seek(group.column(group.num_columns - 1).dictionary_page_offset)
        file.write(b"\xff" * 100)
    with pytest.raises(OSError):
        parquet.read_table(path)
    assert read(path) == read(rated(1, 2))


def test_too_many_rows_are_refused_before_all_are_read(monkeypatch):
    monkeypatch.setattr(tables.reading, "MAX_ROWS", 2000)
    with pytest.raises(QldaError, match="over 2,000 rows"):
        read(iter(lambda: rated(1)[0], None))


def six_chats():
    """Six chats on six days, in order."""
    return [
        {
            "ticket": chat,
            "created_at": f"2026-01-{chat + 10} 10:0{turn}",
            "speaker": ("customer", "agent")[turn % 2],
            "text": f"turn {turn} of {chat}",
            "csat": chat % 3,
        }
        for chat in range(1, 7)
        for turn in range(4)
    ]


def test_newest_first_is_read_from_the_end_or_asked_about():
    rows, clean = six_chats(), read(six_chats())
    numbered = [row | {"created_at": "2026-01-01", "message_id": n} for n, row in enumerate(rows)]
    assert read(numbered[::-1]) == clean
    nested = [
        {"episode": n + 1, "csat": (n + 1) % 3, "messages": rows[4 * n : 4 * n + 4][::-1]}
        for n in range(6)
    ]
    assert read(nested) == clean
    by_day = [row | {"created_at": row["created_at"][:10]} for row in rows]
    assert read(sorted(by_day, key=lambda row: -row["ticket"])) == clean
    with pytest.raises(QldaError, match="may be backwards"):
        read(by_day[::-1])


def test_overlapping_exports_and_internal_notes_add_no_words():
    rows = [row | {"public": True} for row in six_chats()]
    messy = [*rows, *rows[6:14], rows[1] | {"text": "What a bore.", "public": False}]
    assert read(messy) == read(rows) == read([row | {"public": False} for row in rows])
    assert "1 internal note" in notes(messy)
    assert "8 rows repeating" in notes(messy)


def test_a_ratings_own_number_is_not_taken_for_the_chats_id(tmp_path):
    rows = [{key: cell for key, cell in row.items() if key != "csat"} for row in six_chats()]
    (ratings := tmp_path / "ratings.csv").write_text("id,about,csat\n1,4,5\n2,6,1\n3,1,2\n")
    with pytest.raises(QldaError, match="id and about may each name the chat"):
        read(rows, outcomes=str(ratings))
    ratings.write_text("id,remark,csat\n4,fine,5\n6,slow,1\n1,,2\n")
    assert "whose id is joined to ticket" in notes(rows, outcomes=str(ratings))
