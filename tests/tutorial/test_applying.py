"""`label --apply` gives back the whole table, classes do not split, and the report is plain."""

import csv
import functools
import json
import shutil
import unicodedata

import numpy as np
import pandas as pd
import pytest
from helpers import TESTS, qlda

import qlda_jax
from qlda_jax.data import tables
from qlda_jax.text.tokens import make_tokenizer
from qlda_jax.tutorial.labeling.rows import read_keywords, read_rows
from qlda_jax.tutorial.labeling.settings import LabelConfig

CAFE = [unicodedata.normalize(form, "café") for form in ("NFC", "NFD")]
ADDED = ["predicted", "probability", "kept"]
NAMES = ["id", "", "label", "split", "note", "note", "Note ", "predicted", "kept", "kept_2", "名"]
CELLS = ["", "", " ", " padded ", "007", "+1", "-1e-5", "-.5", "NaN", 'a "b", c', "x\ny", "x\r\ny"]
CELLS += ["a;b", "{'k': 1}", *CAFE, "\u202eabc"]
FORMULAS = ["=1+1", "+A1", "-1+1", "@x"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return shutil.copytree(TESTS / "stored/format_2/label", tmp_path_factory.mktemp("run") / "run")


@functools.cache
def alone(run, text):
    """The chance that a text gets in a table of its own, by which its row is recognised."""
    if text.strip():
        return pytest.approx(qlda_jax.apply_labels(run, [{"text": text}])[0]["probability"])
    return None


def chances(rows):
    return [float(row[-2]) if row[-2] else None for row in rows]


def applied(capsys, run, path):
    output = path.with_name(f"out-{path.stem}.csv")
    found = qlda(capsys, "label", f"--workdir={run}", f"--apply={path}", f"--output={output}")
    assert found == (0, "", "")
    with output.open(newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("seed", range(18))
def test_every_row_and_column_comes_back_in_order(run, tmp_path, capsys, seed):
    rng = np.random.default_rng(seed)
    names = rng.choice(NAMES, rng.integers(5), replace=False).tolist()
    names.insert(place := rng.integers(len(names) + 1), "Text")
    table = rng.choice(CELLS + FORMULAS, (rng.integers(1, 12), len(names))).astype(object)
    table[:, place] = rng.choice(
        ["sorry", " sorry,\nyes", "=refund", "refund", "", " "], len(table)
    )
    table[rng.random(len(table)) < 0.2] = ""
    with (tmp_path / "in.csv").open("w", newline="") as file:
        style = {"delimiter": ",;\t"[seed % 3], "quoting": seed % 2}
        csv.writer(file, **style).writerows([names, *table])

    header, *rows = applied(capsys, run, tmp_path / "in.csv")
    escaped = [[f"'{x}" if x in (*FORMULAS, "=refund") else x for x in row] for row in table]
    assert [row[:-3] for row in rows] == escaped
    assert len(set(header)) == len(names) + 3
    for index, (name, own) in enumerate(zip(names + ADDED, header, strict=True)):
        assert own.startswith(f"{name}_") if name in (names + ADDED)[:index] else own == name
    assert chances(rows) == [alone(run, text) for text in table[:, place]]
    assert alone(run, "sorry") != alone(run, "refund").expected


def test_an_empty_line_is_a_row_and_spaces_before_a_quote_are_none_of_it(run, tmp_path, capsys):
    (tmp_path / "a.csv").write_text('text\nsorry\n""\n\nrefund\n')
    assert [row[0] for row in applied(capsys, run, tmp_path / "a.csv")[1:]] == [
        *("sorry", "", "", "refund")
    ]
    (tmp_path / "b.csv").write_text('id,text\n1, "sorry, yes"\n')
    assert applied(capsys, run, tmp_path / "b.csv")[1][:-3] == ["1", "sorry, yes"]


@pytest.mark.parametrize("kind", ["rows", "frame", "jsonl", "parquet", "xlsx"])
def test_other_sources_come_back_whole(run, tmp_path, capsys, kind):
    rows = [
        {"n": 1, "text": "sorry", "note": "x" * 300},
        {"n": None, "text": None, "note": None},
        {"n": 3, "text": "refund", "note": "y"},
    ]
    frame, path = pd.DataFrame(rows), tmp_path / f"in.{kind}"
    if kind == "jsonl":
        path.write_text("\n".join(json.dumps(row if row["n"] else {}) for row in rows))
    elif kind == "parquet":
        pytest.importorskip("pyarrow", reason="needs the extra 'parquet'")
        frame.to_parquet(path)
    elif kind == "xlsx":
        frame.to_excel(path, index=False, engine="xlsxwriter")
    found = qlda_jax.apply_labels(run, {"rows": iter(rows), "frame": frame}.get(kind, path))
    assert [list(row) for row in found] == [[*rows[0], *ADDED]] * 3
    assert [{name: row[name] or None for name in rows[0]} for row in found] == rows
    assert [row["probability"] for row in found] == [alone(run, x["text"] or "") for x in rows]
    if path.exists():
        assert [row[0] for row in applied(capsys, run, path)] == ["n", "1", "", "3"]


def test_objects_stay_objects_and_an_error_names_its_line(run, tmp_path, capsys):
    path = tmp_path / "in.jsonl"
    path.write_text('{"text": "sorry", "meta": {"tags": ["é"]}}\n{}\n')
    assert qlda_jax.apply_labels(run, path)[0]["meta"] == {"tags": ["é"]}
    assert applied(capsys, run, path)[1][1] == '{"tags": ["é"]}'
    path.write_text(f'{{}}\n{{}}\n{{"text": "{"a " * 5000}"}}')
    with pytest.raises(qlda_jax.QldaError, match=r"in\.jsonl: line 3: the text has over 4,096"):
        qlda_jax.apply_labels(run, path)


def test_names_match_in_any_unicode_form(tmp_path):
    labels = [CAFE[1], "bar", CAFE[0], "ＢＡＲ", CAFE[1].upper()]
    given = [{"text": "a", "label": x, "bag": CAFE[i % 2]} for i, x in enumerate(labels)]
    table = tables.read_table(given, given[0], [["text"]])
    rows = read_rows(table, LabelConfig(), "bag", None)
    assert (rows.classes, rows.targets) == (["bar", CAFE[0]], [1, 0, 1, 0, 1])
    assert rows.groups == [CAFE[0]] * 5
    (tmp_path / "k.csv").write_text(f"topic,keywords\n{CAFE[1]},cup\n{CAFE[0]},bean\n")
    found = read_keywords(str(tmp_path / "k.csv"), make_tokenizer("standard"))
    assert found == {CAFE[0]: [["cup"], ["bean"]]}


def test_the_report_names_the_task_its_colours_and_its_baselines(run):
    summary = json.loads((run / "summary.json").read_text())
    page = qlda_jax.report(run).read_text()
    assert "The task: distill" in page
    assert "blue</span> word was kept" in page
    assert f"all the words</td><td>{summary['baseline_accuracy']:.1%}" in page
    assert f"that better</td><td>{summary['random_deletion_accuracy']:.1%}" in page


def test_copies_in_another_case_or_form_are_dealt_as_one():
    texts = [f"{own} au lait" for own in (*CAFE, "CAFÉ")] + ["tea"]
    data = [{"text": text, "label": "ab"[row % 2]} for row, text in enumerate(texts)]
    table = tables.read_table(data, ["text", "label"], [["text", "label"]])
    originals = read_rows(table, LabelConfig(), "", None).originals
    assert [originals.index(own) for own in originals] == [0, 0, 0, 3]
