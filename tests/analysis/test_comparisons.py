from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.calibration import SHAPES, coverage, false_claims, power
from toddle.analysis import comparisons
from toddle.analysis.comparisons import chances_of_winning, compare, holm, iqm, iqm_interval, repeats_needed


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("cells", "repeats"), [(2, 5), (2, 12), (4, 30)])
def test_identical_cells_are_rarely_called_different(shape, cells, repeats):
    assert false_claims(shape, cells, repeats, studies=300) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / 300)


@pytest.mark.parametrize("shape", SHAPES)
def test_intervals_cover_at_the_fewest_repeats_that_get_one(shape):
    assert coverage(shape, comparisons.FEWEST_FOR_INTERVAL, studies=250) >= 0.92


def test_the_difference_that_a_study_says_it_could_see_is_mostly_seen():
    assert 0.72 <= power(20, studies=400) <= 0.9


def test_too_few_repeats_give_no_claim_and_no_interval_even_when_tied_within_cells():
    for repeats in (1, 2, 3):
        (found,) = compare([np.full(repeats, 500.0), np.full(repeats, 9.0)], [(0, 1)])
        assert (found.probability, found.different) == (1, False)
    assert np.isnan(iqm_interval(np.arange(9.0), np.random.default_rng(0))).all()


@pytest.mark.parametrize("cells", [2, 3, 10])
def test_the_repeats_needed_are_just_enough(cells):
    pairs = list(combinations(range(cells), 2))
    needed = repeats_needed(len(pairs))
    for repeats, found in ((needed - 1, False), (needed, True)):
        groups = [100.0 * cell + np.arange(repeats) for cell in range(cells)]
        assert {each.different for each in compare(groups, pairs)} == {found}


def test_equal_scores_and_scores_that_rank_last():
    groups = [np.full(12, 500.0), np.full(12, 500.0), np.full(12, -np.inf)]
    level, ahead = compare(groups, [(0, 1), (0, 2)])
    assert (level.probability, level.p, ahead.probability, ahead.different) == (0.5, 1, 1, True)
    assert iqm_interval(groups[0], np.random.default_rng(0)) == (500, 500)
    low, high = iqm_interval(np.append(np.arange(9.0), [-np.inf] * 3), np.random.default_rng(0))
    assert (low, np.isfinite(high)) == (-np.inf, True)


def test_holms_correction():
    np.testing.assert_allclose(holm(np.array([0.01, 0.04, 0.03, 0.005])), [0.03, 0.06, 0.06, 0.02])


scores = st.lists(st.integers(0, 4).map(float), min_size=2, max_size=5).map(np.array)


@given(scores, scores)
def test_the_probability_counts_pairs_and_a_claim_holds_under_every_permutation(a, b):
    (found,) = compare([a, b], [(0, 1)])
    assert found.probability == pytest.approx((np.sign(a[:, None] - b).mean() + 1) / 2)
    if found.different:
        assert stats.mannwhitneyu(a, b, method=stats.PermutationMethod()).pvalue <= 0.05


def test_chances_of_winning():
    groups = [np.array([0.0, 3.0]), np.array([1.5]), np.array([-np.inf])]
    np.testing.assert_allclose(chances_of_winning(groups, 3, np.random.default_rng(0)), [0.5, 0.5, 0], atol=0.02)


def two_cells():
    return np.random.default_rng(1).normal(size=(2, 60)).round(1) + np.array([[0.5], [0]])


@pytest.mark.parametrize("repeats", [3, 10, 13, 60])
def test_estimates_agree_with_rliable(repeats):
    metrics, (a, b) = pytest.importorskip("rliable.metrics"), two_cells()
    assert iqm(a[:repeats]) == pytest.approx(metrics.aggregate_iqm(a[:repeats, None]))
    theirs = metrics.probability_of_improvement(a[:repeats, None], b[:, None])
    assert compare([a[:repeats], b], [(0, 1)])[0].probability == pytest.approx(theirs)


def test_the_interval_is_rliables_a_little_widened():
    # From rliable 1.2's get_interval_estimates with 20,000 resamples. That module cannot be imported beside pandas 3.
    theirs, ours = (0.2633, 0.69), iqm_interval(two_cells()[0], np.random.default_rng(0))
    np.testing.assert_allclose(ours, theirs, atol=0.025)
    assert np.ptp(ours) > np.ptp(theirs)
