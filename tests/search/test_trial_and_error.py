"""The Gaussian process over a map, against scikit-learn and plain sampling."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toddle.search import trial_and_error as method
from toddle.search.trial_and_error import Belief, MapModel


def test_the_posterior_is_scikit_learns(monkeypatch):
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import Matern

    monkeypatch.setattr(method, "_WHOLE_MAP", 0.0)
    monkeypatch.setattr(method, "_ONE_ELITE", 0.0)
    random = np.random.default_rng(0)
    places, prior = random.random((40, 3)), np.linspace(0, 100, 40)
    tried, scores = np.array([39, 7, 20, 7]), np.array([10.0, 50, 80, 40])
    kernel = (100 * method._NEIGHBOURHOOD) ** 2 * Matern(method._LENGTH, nu=2.5)
    theirs = GaussianProcessRegressor(kernel, alpha=(100 * method._ONE_TRIAL) ** 2, optimizer=None)
    mean, deviation = theirs.fit(places[tried], scores - prior[tried]).predict(places, return_std=True)
    np.testing.assert_allclose(MapModel(prior, places).belief(tried, scores), [prior + mean, deviation])


def test_the_expected_gain_is_that_of_sampling():
    belief = Belief(np.array([100.0, 90, 60]), np.array([5.0, 20, 30]))
    samples = np.random.default_rng(0).normal(belief.mean[1:], belief.deviation[1:], (200_000, 2))
    assert belief.expected_gain(np.array([0])) == pytest.approx(np.maximum(samples - 100, 0).mean(axis=0).max(), 0.02)
    assert belief.expected_gain(np.arange(3)) == 0


def test_a_few_trials_leave_the_part_of_a_map_that_no_longer_works():
    places = np.random.default_rng(0).random((1000, 2))
    prior = 300 - 100 * places[:, 0] - 50 * places[:, 1]
    truth = prior * (places[:, 0] > 0.4)
    model, tried = MapModel(prior, places), np.empty(0, int)
    for _ in range(15):
        tried = np.append(tried, model.belief(tried, truth[tried]).most_promising())
    # The 50 that score best in simulation all fail.
    assert not truth[np.argsort(-prior)[:50]].any()
    assert truth[model.belief(tried, truth[tried]).best_of(tried)] > 0.85 * truth.max()


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 3), st.floats(-1e4, 1e4)), max_size=40), st.sampled_from([0.0, 1e-6, 300]))
def test_trials_never_add_doubt(trials, size):
    model = MapModel(size * np.array([1, -1, 0, 1]), np.array([[0.0], [0], [0.5], [1]]))
    tried, scores = np.array([elite for elite, _ in trials], int), np.array([score for _, score in trials])
    before, after = model.belief(tried[:-1], scores[:-1]), model.belief(tried, scores)
    assert np.isfinite(after).all() and (after.deviation <= before.deviation * (1 + 1e-9)).all()
