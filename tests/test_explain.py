"""Reasons, findings, and the report in a real browser."""

import csv
import json
import shutil
import types
import xml.etree.ElementTree

import numpy as np
import pytest
import scipy.stats
from helpers import QUICK, ford, qlda, write_story

import qlda_jax
from qlda_jax.explain import findings
from qlda_jax.text.bags import Sides
from qlda_jax.training.episodes import Episodes

QUAY = "Gulls quarrel over the fish crates on the quay."
CHOICES = ["Step into the inn.", "Take the lane to the moor.", "Go down to the boats."]
NASTY = "</script><script>window.hit=1</script> \"'$x_1$ {{7*7}} \x1b[2J <img src=x onerror=hit=1>"


@pytest.fixture
def policy(quick_run):
    policy = qlda_jax.load(quick_run)
    policy.act("The last ferry leaves you on the quay.", ["Walk along the quay."])
    return policy


def test_the_terms_add_up_to_q_and_to_the_margin(policy):
    reasons = policy.explain(QUAY, CHOICES)
    assert reasons.values == policy.values(QUAY, CHOICES)
    assert [reasons.choice, reasons.rival] == list(np.argsort(reasons.values)[:0:-1])
    totals = [reasons.contributions(action).sum() for action in range(3)]
    assert totals == pytest.approx(reasons.q, abs=1e-4)
    for rival in {0, 1, 2} - {reasons.choice}:
        margin = reasons.values[reasons.choice] - reasons.values[rival]
        assert sum(pair.contribution for pair in reasons.pairs(rival)) == pytest.approx(
            margin, abs=1e-4
        )


def test_a_words_effect_is_what_deleting_it_does_and_so_is_memorys(policy):
    texts = ["gulls quay crates", "step into inn", "lane moor"]

    def margin(texts):
        return -np.diff(policy.values(texts[0], texts[1:]))[0]

    reasons = policy.explain(texts[0], texts[1:], choice=0)
    assert len(reasons.words) == 8
    for word, place, effect in reasons.words:
        where = ("observation", "choice", "rival").index(place)
        cut = [text.replace(word, "") if i == where else text for i, text in enumerate(texts)]
        assert effect == pytest.approx(margin(texts) - margin(cut), abs=1e-4)
    remembered = margin(texts)
    policy.reset()
    assert reasons.memory == pytest.approx(remembered - margin(texts), abs=1e-4)
    assert abs(reasons.memory) > 1e-4


def planted(effect, seed):
    """600 episodes of one step. In situation 1 of 3, action 2 of 3 adds `effect`."""
    rng = np.random.default_rng(seed)
    ids = Sides(*rng.integers(3, size=(2, 600)))
    returns = rng.normal(size=600) + effect * ((ids[0] == 1) & (ids[1] == 2))
    ones = np.ones(600, int)
    episodes = Episodes(ones, ids[0], ones, ids[1], 0 * ones, returns)
    theta = Sides(*(np.eye(3)[own] for own in ids))
    return types.SimpleNamespace(
        episodes=episodes,
        outcomes=returns,
        ids=ids,
        theta=theta,
        leading=ids,
        episode=np.arange(600),
    )


def test_a_planted_pattern_is_found_with_welchs_interval_and_noise_is_not():
    evidence = planted(2, 0)
    best = findings.find(evidence)[0][0]
    assert (best.situation, best.action) == (1, 2)
    there, took = evidence.ids[0] == 1, evidence.ids[1] == 2
    samples = evidence.outcomes[there & took], evidence.outcomes[there & ~took]
    assert best.interval == pytest.approx(
        scipy.stats.ttest_ind(*samples, equal_var=False).confidence_interval()
    )
    assert sum(any(findings.find(planted(0, seed))) for seed in range(40)) <= 4


@pytest.fixture(scope="module")
def nasty_run(tmp_path_factory):
    folder, story = tmp_path_factory.mktemp("nasty"), ford() | {"title": NASTY}
    story["passages"]["bank"]["text"] += NASTY
    story["passages"]["bank"]["choices"][0]["text"] += NASTY + "w" * 300
    qlda_jax.train(write_story(folder, story), folder / "run", **QUICK, num_topics=3)
    (folder / "run/topic_names.yaml").write_text(f"s0: {json.dumps(NASTY)}\nA1: no\n", "utf-8-sig")
    qlda_jax.report(folder / "run", figures="svg", csv=True)
    return folder / "run"


def test_topics_figures_and_steps(nasty_run):
    topics, policy = json.loads((nasty_run / "topics.json").read_text()), qlda_jax.load(nasty_run)
    for side, listed in enumerate((topics["observation"], topics["action"])):
        assert [topic["id"] for topic in listed] == [0, 1, 2]
        assert sum(topic["share"] for topic in listed) == pytest.approx(1)
        for topic, column in zip(listed, np.asarray(policy.params["topics"][side]).T, strict=True):
            ranked = [column[policy.vocabularies[side][word]] for word in topic["words"]]
            assert ranked == sorted(column, reverse=True)[: len(ranked)]
    assert topics["action"][1]["name"] == "no"
    figures = list(nasty_run.glob("figures/*.svg"))
    assert {"curve", "values", "chain", "good_1"} <= {path.stem for path in figures}
    for path in figures:
        assert not [e for e in xml.etree.ElementTree.parse(path).iter() if e.tag.endswith("script")]
    first = next(csv.DictReader((nasty_run / "steps.csv").read_text().splitlines()))
    bank = json.loads((nasty_run / "trained_story.json").read_text())["passages"]["bank"]
    reasons = policy.explain(bank["text"], [choice["text"] for choice in bank["choices"]])
    assert [float(first[f"S{k}"]) for k in range(3)] == pytest.approx(reasons.theta[0], abs=1e-4)
    assert min(abs(float(first["q"]) - q) for q in reasons.q) < 1e-4


@pytest.mark.parametrize("names", ["S99: far", "- S0", "S0: [a", "S0: {a: b}"])
def test_bad_names_get_one_line(nasty_run, tmp_path, capsys, names):
    run = shutil.copytree(nasty_run, tmp_path / "run")
    (run / "topic_names.yaml").write_text(names)
    status, _, err = qlda(capsys, "explain", f"--workdir={run}")
    assert (status, err.count("\n")) == (1, 1)
    assert "topic_names.yaml: " in err


def test_an_agent_without_topics_gets_a_report_too(tmp_path):
    qlda_jax.train(write_story(tmp_path, ford()), tmp_path / "run", **QUICK, agent="drrn")
    assert "Wade in." in qlda_jax.report(tmp_path / "run").read_text()
    assert json.loads((tmp_path / "run/topics.json").read_text()) == {
        "observation": [],
        "action": [],
    }


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with api.sync_playwright() as playwright:
        no_network = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=program, args=no_network)


def opened(browser, path, width):
    page, faults = (
        browser.new_context(offline=True, viewport={"width": width, "height": 800}).new_page(),
        [],
    )
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:")) or faults.append(request),
    )
    page.goto(path.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    return page, faults


@pytest.mark.parametrize("width", [360, 1280])
def test_the_viewer_works_by_mouse_and_keyboard(browser, quick_run, tmp_path, width):
    page, faults = opened(
        browser, qlda_jax.report(shutil.copytree(quick_run, tmp_path / "run")), width
    )

    def showing():
        return [
            page.locator(f".{kind}:visible").get_attribute("aria-label")
            for kind in ("episode", "step")
        ]

    assert showing() == ["Good 1", "Step 1"]
    page.get_by_role("tab", name="Bad 1").click()
    page.get_by_role("tab", name="Step 2", exact=True).click()
    assert showing() == ["Bad 1", "Step 2"]
    for key in ("Home", "ArrowLeft", "Shift+Tab", "Home", "ArrowRight"):
        page.keyboard.press(key)
    assert showing() == ["Good 2", "Step 1"]
    assert not faults


def test_text_stays_text_in_the_browser(browser, nasty_run):
    page, faults = opened(browser, nasty_run / "report.html", 360)
    shown = NASTY.replace("\x1b", "\\x1b")
    assert page.locator("h1").inner_text() == shown
    assert shown in page.locator(".step:visible .passage").inner_text()
    assert (page.locator("script").count(), page.evaluate("window.hit"), faults) == (1, None, [])
