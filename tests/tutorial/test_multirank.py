"""Ranking across scenarios, against hand calculations, exact sums and search."""

import dataclasses
import functools
import json
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import as_flags, metrics, qlda
from scipy.special import expit

import qlda_jax
from experiments.multirank import tiny_shop
from qlda_jax.tutorial.multirank import market, rankers, scoring, shop

TINY = f"python:{tiny_shop.__name__}:make"
SMALL = {"num_replays": 100, "episodes_per_replay": 1024, "eval_episodes": 2000, "num_units": 8}
SMALL |= {
    "actor_rate": 0.005,
    "critic_rate": 0.01,
    "batch_size": 128,
    "discount": 1.0,
    "noise": 0.3,
}


@functools.cache
def server(simulator):
    """Serves customers with fixed weights by scenario."""
    own = market.open_market(simulator, 1.0)

    def visit(weights, key):
        found = own.serve(lambda _, page, __: (None, weights[page.scenario]), None, None, key)
        return found, own.gmv(found)

    def serve(weights, count):
        return jax.vmap(visit, (None, 0))(weights, jax.random.split(jax.random.key(0), count))

    return jax.jit(serve, static_argnums=1)


def test_rewards_and_targets_by_hand():
    clicked, left = np.array([[1], [1], [0], [0], [1], [0]], bool), np.arange(6) > 2
    paid, scenario = np.array([[7.5], *[[0]] * 5]), np.array([0, 1, 0, 1, 0, -1])
    visit = market.Visit(scenario, None, None, None, clicked, paid, left)
    assert visit.reward.tolist() == [7.5, 1, -1, -5, -5, 0]
    values = jnp.arange(1.0, 6)
    assert rankers.next_values(values, jnp.array([0, 0, -1, 0, 0])).tolist() == [2, 4, 0, 5, 0]
    assert rankers.next_values(values, jnp.array([0, 1, 1, 0, 1])).tolist() == [4, 3, 5, 0, 0]


def test_only_coupling_lets_one_scenario_change_the_other():
    first, other = np.random.default_rng(0).normal(size=(2, 2, 6))
    for coupling in (0.0, 1.0):
        serve = server(shop.Shop(coupling))
        for changed in range(2):
            mixed = np.where(np.arange(2)[:, None] == changed, other, first)
            same = (serve(first, 4000)[1] == serve(mixed, 4000)[1]).all(0)
            assert same.tolist() == [s != changed and not coupling for s in range(2)]


def test_customers_attend_to_the_top_and_differ():
    """With no weights the order is random, so only the position bias parts the places."""
    visits = jax.device_get(server(shop.Shop(1.0))(np.zeros((2, 6)), 4000)[0])
    clicks = visits.clicked.sum((0, 1))
    assert clicks / clicks[0] == pytest.approx([1, 0.7, 0.5, 0.35], abs=0.08)
    women, style = visits.observation[:, 0, 2] > 0, (visits.shown[..., 4] * visits.clicked)
    assert style[women].sum() > 100 > -100 > style[~women].sum()
    assert not visits.clicked[:, 1:][visits.left[:, :-1].cumsum(1) > 0].any()


def test_a_purchase_has_the_chance_that_the_docs_state():
    known = {"taste": 2.0, "budget": 0.5, "is_exact": 1.0, "purchases": np.array([1.0, 0])}
    customer = shop.Customer(**dict.fromkeys(shop.Customer._fields, 0) | known)
    clicking, buying, price = shop._chances(customer, np.array([[1.0, 1, 1, 1, 1, 1]] * 4))
    odds = np.exp(1 + 0.6 + 1 - 0.15 - 1.5)
    assert clicking[1] == pytest.approx(0.7 * odds / (1 + 2.55 * odds))
    assert buying[0] == pytest.approx(expit(0.7 + 0.3 + 0.6 + 0.15 - 0.4 - 1.5 - 1))
    assert price[0] == pytest.approx(30 * np.exp(0.5))


def test_the_tiny_shop_earns_its_exact_sum_and_the_interval_of_a_gain_covers():
    pair = np.array([[[-0.3, 1], [1, 0.5]], [[0, 1], [0, 1]]])
    ours, theirs = (np.array(server(tiny_shop.TinyShop())(own, 100_000)[1]).sum(1) for own in pair)
    exact = [tiny_shop.exact_gmv(*own[:, None]).item() for own in pair]
    assert [ours.mean(), theirs.mean()] == pytest.approx(exact, rel=0.015)
    found = map(scoring.relative_gain, *(x.reshape(400, -1) for x in (ours, theirs)))
    covered = [low < exact[0] / exact[1] - 1 < high for _, (low, high) in found]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.035)


def test_seeds_vmap_and_each_finds_the_weights_that_search_does():
    """Nothing is observed here, so only the message tells the critic what main search did."""
    algorithm = qlda_jax.make_multirank(TINY, **SMALL | {"num_replays": 200})

    def train(key):
        state, _ = jax.lax.scan(lambda s, _: algorithm.step(s), algorithm.init(key), length=200)
        visits = algorithm.greedy().serve(state.params, jax.random.split(key, 64))
        return visits.weights[visits.scenario[:, 1].argmax()]

    for weights in jax.jit(jax.vmap(train))(jax.random.split(jax.random.key(0), 3)).tolist():
        assert tiny_shop.gap_closed(dict(enumerate(dict(enumerate(x)) for x in weights))) > 0.9


@dataclasses.dataclass(frozen=True)
class Relay:
    """Three scenarios, in turn. Each ranks 8 random items by one of two features.

    The first page shows a sign, which says whether the last page pays for high `a` or low. The
    first item's `b` costs its own scenario 1, and earns the second 2.
    """

    features = ("a", "b")
    observed = ("sign", "last_b")
    empirical_weights: ClassVar = {name: {"a": 1, "b": 0} for name in ("first", "second", "third")}
    num_pages, num_shown = 3, 1

    def reset(self, key):
        drawn = jax.random.uniform(key, (3, 9, 2), minval=-1)
        return self._page((jnp.int32(0), drawn[:, :8], jnp.sign(drawn[0, 8, :1]), jnp.zeros(1)))

    def step(self, state, shown, key):
        time, items, sign, before = state
        a, b = items[time][shown].T
        paid = 3 + jnp.stack([-b, 2 * before, sign * a])[time]
        return *self._page((time + 1, items, sign, b)), qlda_jax.Response(paid > 0, paid, False)

    def _page(self, state):
        time, items, sign, before = state
        return state, qlda_jax.Page(
            time, jnp.append(sign * (time == 0), before * (time == 1)), items[time]
        )


@pytest.mark.parametrize(
    ("settings", "helps", "remembers"),
    [
        ({"method": "ma_rdpg", "messages": False}, True, False),
        ({"method": "ddpg"}, False, True),
        ({"method": "l2r"}, False, False),
    ],
)
def test_a_central_critic_helps_others_and_messages_carry_a_cue(settings, helps, remembers):
    algorithm = qlda_jax.make_multirank(Relay(), **SMALL | settings)

    def train(key):
        state, _ = jax.lax.scan(lambda s, _: algorithm.step(s), algorithm.init(key), length=100)
        return algorithm.evaluate(state, key, 512).mean(0) - 3

    first, second, third = jax.jit(train)(jax.random.key(0)).tolist()
    best = 7 / 9  # The mean of the highest of 8 uniform numbers.
    assert (-first, second / 2) == pytest.approx([best if helps else -best] * 2, abs=0.15)
    assert third == pytest.approx(best * remembers, abs=0.15)


def test_a_run_resumes_extends_sweeps_and_reports(tmp_path, capsys):
    def interrupt(row):
        if row["replay"] == 3:
            raise KeyboardInterrupt

    settings, hit = SMALL | {"num_replays": 6, "actor_rate": 0.02}, tmp_path / "hit"
    flags = [f"--simulator={TINY}", *as_flags(settings)]
    status, out, _ = qlda(capsys, "sweep", f"--workdir={tmp_path}/s", "--sweep=seed=0,1", *flags)
    assert (status, "dev_gmv_total" in out) == (0, True)
    with pytest.raises(KeyboardInterrupt):
        qlda_jax.multirank(hit, TINY, on_replay=interrupt, **settings)
    status, out, _ = qlda(capsys, "multirank", f"--workdir={hit}", "--explain", *flags)
    assert (status, "simulated test customers" in out) == (0, True)
    assert metrics(hit) == metrics(tmp_path / "s/seed=0") != metrics(tmp_path / "s/seed=1")

    summary, page = (
        json.loads((hit / "summary.json").read_text()),
        (hit / "report.html").read_text(),
    )
    assert summary["gmv_total"] == pytest.approx(summary["gmv_main"] + summary["gmv_in_shop"])
    learned = [np.array([list(own.values())]) for own in summary["weights"].values()]
    assert summary["gmv_total"] == pytest.approx(tiny_shop.exact_gmv(*learned).item(), rel=0.1)
    assert f">{summary['gmv_in_shop']:.4g}<" in page
    assert f">{summary['weights']['in_shop']['price']:.2f}<" in page

    longer = qlda_jax.multirank(hit, TINY, **settings | {"num_replays": 8})
    assert (len(metrics(hit)), (hit / "report.html").exists()) == (8, False)
    assert longer["empirical_gmv_total"] == summary["empirical_gmv_total"]
    kept = qlda_jax.multirank(tmp_path / "kept", TINY, empirical="main", **settings)
    assert (kept["gain_main"], kept["weights"]["main"]["quality"]) == pytest.approx((0, 1))
    assert kept["gain_in_shop"] > 0
    assert "has no agent" in qlda(capsys, "play", f"--workdir={hit}", "--game=lighthouse")[2]


def test_the_examples_in_the_docs(tmp_path, monkeypatch):
    from test_docs import example

    monkeypatch.chdir(tmp_path)
    (tmp_path / "stalls.py").write_text(example("multirank.md", "python"))
    summary = qlda_jax.multirank("run", "python:stalls:Stalls", method="ew", eval_episodes=100)
    assert list(summary["weights"]) == ["feed", "search", "basket"]
    assert summary["gmv_total"] == summary["empirical_gmv_total"] > 0
    code = example("multirank.md", "python", 1)
    exec(code.replace("jax.jit(jax.vmap(train))(", "jax.eval_shape(jax.vmap(train), "), names := {})
    assert names["gmv"].shape == (4, 1000, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observed": ("a",)}, r"Page.observation has the shape \(2,\), not \(1,\)"),
        ({"num_shown": 9}, r"Page.items has the shape \(8, 2\), not \(9, 2\)"),
        ({"num_pages": 0}, "num_pages: there must be 1 to"),
        ({"empirical_weights": {"x": {"c": 1}}}, "'c', which is no feature"),
        ({"empirical_weights": {"x": {"a": 0}}}, "not all 0"),
        ({"empirical_weights": [[1, 0]]}, "must map each scenario"),
        ({"reset": lambda self, key: 1 / 0}, "ZeroDivisionError"),
    ],
)
def test_a_faulty_simulator_is_named_before_anything_is_written(tmp_path, change, message):
    with pytest.raises(qlda_jax.QldaError, match=f"^Faulty: .*{message}"):
        qlda_jax.multirank(tmp_path / "run", type("Faulty", (Relay,), change)())
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--coupling=2"], "coupling must be a finite number from 0 to 1"),
        (["--method=l2r", "--nomessages"], "messages has no effect with method=l2r"),
        (["--empirical=feed"], "the scenarios are main, in_shop"),
        (["--simulator=mall"], "simulator must be shop or"),
    ],
)
def test_a_bad_flag_gets_one_line(tmp_path, capsys, flags, message):
    status, _, err = qlda(capsys, "multirank", f"--workdir={tmp_path}/run", *flags)
    assert (status > 0, err.count("\n"), (tmp_path / "run").exists()) == (True, 1, False)
    assert message in err
