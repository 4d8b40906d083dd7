"""The fast linear algebra of runs on logs, against plain dense twins."""

import numpy as np
import pytest
import scipy.sparse

from qlda_jax.logs import ridge
from qlda_jax.logs.advice import familiarity
from qlda_jax.logs.effects import estimation
from qlda_jax.text.corpus import Corpus, counts_of


def plain_ridge(features, targets, penalty):
    centred = features - features.mean(0)
    system = centred.T @ centred + penalty * np.eye(features.shape[1])
    weights = np.linalg.solve(system, centred.T @ targets)
    return ridge.Linear(weights, targets.mean() - features.mean(0) @ weights)


@pytest.mark.parametrize(("shape", "unit"), [((300, 40), 1), ((120, 400), 1e30), ((50, 1), 1e-30)])
def test_a_tuned_ridge_has_the_penalty_that_predicts_best(shape, unit):
    rng = np.random.default_rng(0)
    features = 1.0 * (rng.random(shape) < 0.2)
    targets = 1e4 + features @ rng.normal(size=shape[1]) + rng.normal(0, 2, shape[0])
    masks = ridge.folds_of(np.arange(shape[0]))[:2]

    def error(penalty):
        fits = ((plain_ridge(features[~own], targets[~own], penalty), own) for own in masks)
        return sum(np.sum((fit(features) - targets)[own] ** 2) for fit, own in fits)

    best = min(ridge._PENALTIES, key=error)
    found = ridge.tuned(scipy.sparse.csr_array(features), unit * targets, masks)
    for ours, rows in zip(found, (slice(None), ~masks[0]), strict=True):
        expected = plain_ridge(features[rows], targets[rows], best)(features)
        assert ours(features) / unit == pytest.approx(expected, abs=0.01 * targets.std())


@pytest.mark.parametrize(("width", "targets"), [(0, [1.0, 2, 6]), (3, [3.0, 3, 3])])
def test_a_ridge_with_nothing_to_learn_predicts_the_mean(width, targets):
    features = scipy.sparse.csr_array(np.eye(3, width))
    assert ridge.fit(features, np.array(targets), 1.0)(features).tolist() == [3, 3, 3]


@pytest.mark.parametrize("layout", [np.float32, scipy.sparse.csr_array])
def test_each_target_is_foretold_from_the_other_folds_with_its_own_penalty(layout):
    rng, folds = np.random.default_rng(1), [slice(start, start + 200) for start in (0, 200, 400)]
    features = np.tile(1.0 * (rng.random((600, 30)) < 0.3), 2)  # Stock texts repeat columns.
    targets = features @ rng.normal(size=(60, 3)) * [1, 0.05, 0] + rng.normal(size=(600, 3))
    centred, targets = features - features.mean(0), targets - targets.mean(0)
    left = np.tile(targets, (len(estimation._PENALTIES) + 1, 1, 1))
    for own, penalty in zip(left, estimation._PENALTIES, strict=False):
        for rows in folds:
            x, y = (np.delete(each, rows, 0) for each in (centred, targets))
            own[rows] -= centred[rows] @ np.linalg.solve(x.T @ x + penalty * np.eye(60), x.T @ y)
    best = np.sum(left**2, 1).argmin(0)
    given = centred if layout is np.float32 else features
    found = estimation.Foreteller(layout(given), folds).residuals(np.float32(targets))
    assert len(set(best)) == 3
    assert found == pytest.approx(np.choose(best, left), abs=1e-3)


def test_similarity_is_the_cosine_to_the_closest_logged_reply(monkeypatch):
    monkeypatch.setattr(familiarity, "_BLOCK", 2000)
    rng = np.random.default_rng(2)
    texts = [" ".join(f"w{own}" for own in rng.zipf(1.3, 12) % 200) for _ in range(400)]
    corpus, asked = Corpus(texts[:300]), [*texts[290:], "", "wholly new w1"]
    logged = counts_of(corpus).toarray()
    rarity = 1 + np.log(301 / (1 + np.sum(logged > 0, 0)))
    counts = [[text.split().count(word) for word in corpus.vocabulary] for text in asked]
    ours, theirs = (
        own / np.linalg.norm(own, axis=1, keepdims=True).clip(1e-9)
        for own in (counts * rarity, logged * rarity)
    )
    judge = familiarity.Familiarity(corpus, np.arange(300))
    unfamiliar, similarity, unread = zip(*judge.verdicts(asked), strict=True)
    assert similarity == pytest.approx(np.max(ours @ theirs.T, 1), abs=2e-6)
    assert (similarity[0], unfamiliar[0], unread[-1]) == (1, False, ("wholly", "new"))
    assert unfamiliar[-2:] == (True, True)
    assert tuple(judge.unfamiliar(asked)) == unfamiliar
