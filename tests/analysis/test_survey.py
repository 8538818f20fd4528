from itertools import combinations

import numpy as np
import pytest
from guess_stores import guess_store
from hypothesis import given, settings
from hypothesis import strategies as st

from toddle.analysis import returns as reading
from toddle.analysis import survey as surveying
from toddle.analysis.survey import expected_best, score_counts, survey


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([-np.inf, 0, 1, 2]), st.integers(-9, 9)), max_size=6))
def test_expected_best_is_the_mean_over_every_pick(others):
    networks = [(1.0, 3), *others]
    counts = np.arange(1, len(networks) + 1)
    truth = [
        np.mean(
            [
                np.mean([score for rank, score in pick if rank == max(pick)[0]])
                for pick in combinations(networks, count)
                if max(pick)[0] > -np.inf
            ]
        )
        for count in counts
    ]
    assert expected_best(*np.array(networks).T, counts) == pytest.approx(truth)


def test_luck_lifts_only_the_curve_that_the_search_sees():
    returns = np.random.default_rng(0).normal(size=(20_000, 4))
    curve = survey(guess_store(returns), 20_000).curve
    assert np.abs(curve.held_out[curve.counts <= 100]).max() < 0.1
    assert curve.seen[1] == pytest.approx(0.5 / np.sqrt(np.pi), abs=0.01)  # the larger of two normal draws
    assert curve.seen[-1] == pytest.approx(returns.mean(axis=1).max())


def test_a_large_run_is_thinned_but_its_records_and_histogram_are_whole(monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_RETURNS", 200)
    monkeypatch.setattr(surveying, "SHOWN_NETWORKS", 100)
    monkeypatch.setattr(surveying, "CURVE_NETWORKS", 300)
    returns = np.random.default_rng(0).normal(size=(1000, 3))
    returns[20, 0] = np.nan
    store, scores = guess_store(returns, chunk=77), returns.mean(axis=1)
    seen = survey(store, 1000)
    assert list(seen.shown.samples) == [sample for sample in range(0, 1000, 10) if sample != 20]
    assert seen.shown.deviations == pytest.approx(returns[seen.shown.samples].std(axis=1, ddof=1))
    assert seen.record_scores == pytest.approx(np.unique(np.fmax.accumulate(scores)))
    assert scores[seen.record_samples] == pytest.approx(seen.record_scores)
    assert (seen.curve.counts[-1], seen.lowest_score) == (300, np.nanmin(scores))
    assert score_counts(store, np.linspace(seen.lowest_score, seen.record_scores[-1], 9)).sum() == 999
