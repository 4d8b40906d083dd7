"""Scores rankers beside the empirical weights, on the same customers, and says what they learned.

Axes: N customers, S scenarios, P pages, O observed values, F ranking features.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qlda_jax._util.compiling import Compiled, compiled
from qlda_jax._util.errors import QldaError
from qlda_jax.agents.base import Params
from qlda_jax.data.tables.report import report_table
from qlda_jax.runs.loop import Row
from qlda_jax.tutorial.multirank.algorithm import Multirank
from qlda_jax.tutorial.multirank.market import Market, Visit

DEV, TEST = 2, 3  # What a seed's key folds in. Splitting it for training has used 0 and 1.
_NUM_DESCRIBED = 4096  # Customers whose pages show what the weights became.
_LEAST_SPREAD, _LEAST_CORRELATION = 0.01, 0.5
_Z = 1.96

serve = Compiled(Multirank.serve)


def gmv_of(algorithm: Multirank, params: Params, seed: int, fold: int, count: int) -> np.ndarray:
    """Returns the GMV `[N, S]` of a fold's first customers. They depend on the seed alone."""
    found = np.empty((count, len(algorithm.rankers.market.scenarios)), np.float32)
    for start in range(0, count, size := algorithm.num_customers):
        own = _gmv(algorithm.rankers.market, _visits(algorithm, params, seed, fold, start))
        found[start : start + size] = np.asarray(own)[: count - start]
    if not np.isfinite(found).all():
        raise QldaError("the simulator gave a non-finite sum paid while the run was scored")
    return found


def conclude(algorithm: Multirank, params: Params, seed: int, count: int, title: str) -> Row:
    """Returns the summary of the test customers, with its verdict and exhibits."""
    market, rows = algorithm.rankers.market, []
    ours = theirs = gmv_of(algorithm, params, seed, TEST, count)
    if learns := bool(algorithm.knobs.learns.any()):
        theirs = gmv_of(algorithm.empirical(), params, seed, TEST, count)
    scores: Row = {"eval_episodes": count}
    for name, own, base in zip(
        (*market.scenarios, "total"), *(_with_total(x) for x in (ours, theirs)), strict=True
    ):
        gain, interval = relative_gain(own, base)
        scores |= {f"gmv_{name}": float(own.mean()), f"empirical_gmv_{name}": float(base.mean())}
        scores |= {f"gain_{name}": gain}
        shown = "" if gain is None else percent(gain, *interval)
        rows.append([name, f"{own.mean():.4g}", f"{base.mean():.4g}", shown][: 4 if learns else 2])
    verdict = f"{title}, on {count:,} simulated test customers: GMV is {rows[-1][1]} per customer."
    if learns:
        verdict += f" The empirical weights earn {rows[-1][2]}"
        verdict += f", so the gain is {shown}." if shown else "."
        verdict += " That is within chance." * (bool(shown) and interval[0] <= 0 <= interval[1])
    note = "What a simulated test customer paid, on average. " + learns * (
        "The empirical weights served the same customers. Brackets hold a 95% interval over "
        "customers; another seed would learn other weights."
    )
    columns = ["Scenario", title, "Empirical weights", "Gain"][: len(rows[0])]
    starts = range(0, min(count, _NUM_DESCRIBED), algorithm.num_customers)
    visits = jax.device_get([_visits(algorithm, params, seed, TEST, start) for start in starts])
    weights, tables = _describe(market, jax.tree.map(lambda *x: np.concatenate(x), *visits))
    return scores | {
        "gain_total_interval": interval,
        "weights": weights,
        "verdict": verdict,
        "exhibits": [report_table("GMV by scenario", note, columns, rows, True), *tables],
    }


def relative_gain(ours: np.ndarray, theirs: np.ndarray) -> tuple[float | None, list[float]]:
    """Returns the ratio of paired means less 1, and its 95% interval by the delta method."""
    if not (base := theirs.mean()):
        return None, []
    ratio = ours.mean() / base
    reach = _Z * np.std(ours - ratio * theirs, ddof=1) / np.sqrt(len(ours)) / abs(base)
    return float(ratio - 1), [float(ratio - 1 - reach), float(ratio - 1 + reach)]


def percent(mean: float, low: float, high: float) -> str:
    """Formats a share with its interval."""
    return "{} [{}, {}]".format(*(format(x, "+z.2%") for x in (mean, low, high)))


def _with_total(gmv: np.ndarray) -> list[np.ndarray]:
    return [*gmv.T.astype(float), gmv.sum(1, dtype=float)]


def _describe(market: Market, visits: Visit) -> tuple[Row, list[Row]]:
    """Returns the mean weights by scenario and feature, and a table for each scenario."""
    means: Row = {}
    tables: list[Row] = []
    simulator = market.simulator
    note = (
        "Weights have length 1 and differ by page. The last column names the observed value that "
        f"a weight follows most closely, if their correlation is at least ±{_LEAST_CORRELATION}."
    )
    columns = ["Feature", "Empirical", "Mean", "Middle 80% of pages", "Follows"]
    for index, scenario in enumerate(market.scenarios):
        if not (pages := visits.scenario == index).any():
            continue
        rows, means[scenario] = [], {}
        for feature in np.flatnonzero(market.used[index]):
            name, own = simulator.features[feature], visits.weights[pages][:, feature].astype(float)
            means[scenario][name] = float(own.mean())
            rows.append(
                [
                    name,
                    *(f"{x:z.2f}" for x in (market.empirical[index, feature], own.mean())),
                    "{:z.2f} to {:z.2f}".format(*np.quantile(own, [0.1, 0.9])),
                    _followed(own, visits.observation[pages], simulator.observed),
                ]
            )
        title = f"Weights in {scenario}"
        tables.append(report_table(title, note * (not tables), columns, rows, True))
    return means, tables


def _followed(weight: np.ndarray, observations: np.ndarray, names: Any) -> str:
    if weight.std() < _LEAST_SPREAD or not len(names):
        return ""
    covariances = (weight - weight.mean()) @ (observations - observations.mean(0)) / len(weight)
    correlations = covariances / weight.std() / observations.std(0).clip(1e-6)
    best = np.abs(correlations).argmax()
    is_close = abs(correlations[best]) >= _LEAST_CORRELATION
    return f"{names[best]} ({correlations[best]:+.2f})" * bool(is_close)


def _visits(algorithm: Multirank, params: Params, seed: int, fold: int, start: int) -> Visit:
    """Serves as many as a replay does, so that training's program is the only one."""
    customers = _customers(algorithm.num_customers, *np.int32([seed, fold, start]))
    return serve.timed(algorithm.greedy(), params, customers)[0]


@compiled(num_static=1)
def _customers(count: int, seed: Any, fold: Any, start: Any) -> jax.Array:
    key = jax.random.fold_in(jax.random.key(seed), fold)
    return jax.vmap(jax.random.fold_in, (None, 0))(key, start + jnp.arange(count))


@compiled(num_static=1)
def _gmv(market: Market, visits: Visit) -> jax.Array:
    return jax.vmap(market.gmv)(visits)
