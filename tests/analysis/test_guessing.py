import json
from pathlib import Path

import numpy as np
import pytest
from guess_stores import guess_store
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import stats

from toddle.analysis import returns as reading
from toddle.analysis.guessing import summarise
from toddle.core.errors import InputError
from toddle.runs.store import Record, Store

REFERENCE = Path(__file__).parents[3] / "shared" / "reference" / "cartpole-v0-linear.csv"
USELESS = [[0.0, 0.1, -0.1], [0.0, 0.1, -0.1]]


def noise(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def summary_of(returns, threshold=None, **stored):
    return summarise(guess_store(returns, threshold, **stored), threshold)


@pytest.mark.parametrize("solvers", [0, 1, 37, 400])
def test_share_solved_has_the_exact_binomial_interval(solvers):
    returns = np.zeros((400, 3))
    returns[:solvers] = [9, 10, 11]
    solved = summary_of(returns, 10)["solved"]
    truth = stats.binomtest(solvers, 400).proportion_ci()
    assert solved == pytest.approx({"count": solvers, "fraction": solvers / 400, "low": truth.low, "high": truth.high})


def test_guesses_needed_is_the_geometric_quantile():
    returns = np.zeros((1000, 1))
    returns[:32] = 1
    summary = summary_of(returns, 1)
    assert summary["guesses_needed"]["estimate"] == stats.geom.ppf(0.95, 0.032) == 93
    assert summary["guesses_needed"]["low"] == stats.geom.ppf(0.95, summary["solved"]["high"])
    unsolved = summary_of(returns, 2)["guesses_needed"]
    assert (unsolved["estimate"], unsolved["high"], unsolved["low"]) == (None, None, 813)


def test_variance_split_recovers_known_components():
    returns = 1e9 + 3 * noise((20_000, 1), seed=1) + noise((20_000, 4))
    assert summary_of(returns)["variance"] == pytest.approx({"network": 0.9, "start": 0.1}, abs=0.005)
    assert summary_of(noise((5000, 2)))["variance"]["network"] < 0.03
    assert summary_of(np.full((50, 7), 0.1))["variance"] is None
    assert summary_of(noise((50, 1)))["variance"] is None


def test_chunk_sizes_change_nothing(monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_RETURNS", 500)
    returns = (noise((333, 1)) + noise((333, 7), seed=1)).astype(np.float32)
    returns[200, 3] = np.nan
    first, *others = (summary_of(returns, 1.0, chunk=chunk) for chunk in (333, 1, 71, 100))
    assert all(other == first for other in others)
    assert first["information_samples"] == 500 // 7
    assert first["mean"] == pytest.approx(np.nanmean(returns, dtype=float))
    sound = np.delete(returns, 200, axis=0).astype(float)
    ratio = stats.f_oneway(*sound).statistic
    assert first["variance"]["network"] == pytest.approx((ratio - 1) / (ratio - 1 + 7))


def test_a_thousand_by_a_thousand_is_used_whole():
    assert [block.shape for block in reading.blocks(guess_store(np.zeros((1000, 1000)), chunk=77))] == [(1000, 1000)]


def test_failures_are_counted_and_never_solve():
    summary = summary_of([[100, np.nan], [np.nan, np.nan], [0, 2]], 50)
    assert summary["failures"] == {"episodes": 3, "networks": 2}
    assert (summary["solved"]["count"], summary["mean"]) == (0, 34)
    assert "3 episodes failed" in summary["verdict"]
    assert summary_of(np.full((4, 2), np.nan), 0)["finding"] == "failed"


def confirmed_store():
    store = guess_store([[0, 0], [10, 10], [20, 20], [30, 30], [20, 20]], 10, champion=[30, 30])
    store.put("confirmation", samples=[1, 2, 3], returns=np.array([[9, 9], [12, 12], [30, 30.0]]))
    return store


def test_confirmation_serves_its_own_threshold_and_higher_ones():
    store = confirmed_store()
    shares = {threshold: summarise(store, threshold)["confirmed"] for threshold in (5, 10, 20, 40)}
    assert (shares[10]["count"], shares[10]["retried"]) == (2, 3)
    assert (shares[20]["count"], shares[20]["retried"]) == (1, 2)
    assert shares[5] is shares[40] is None


@pytest.mark.parametrize(
    ("threshold", "champion", "baselines", "finding", "words"),
    [
        (5, [9] * 1000, USELESS, "solved", "fewer than 1 in 334 episodes could have been missed"),
        (5, [9] * 500, USELESS, "unconfirmed", "too few to rule out luck and rare losses"),
        (5, [9] * 1000, USELESS, "solved", "1 in 10 random linear networks solves Toy-v0: guessing is enough"),
        (5, [1, 1.1, 0.9], USELESS, "lucky", "luck, not a solved task"),
        (5, [9, 9, np.nan], USELESS, "lucky", "fails 1 of 3"),
        (5, [9, 2, 9], USELESS, "unconfirmed", "--final-episodes"),
        (5, None, None, "unconfirmed", "no fresh episodes"),
        (50, [9, 9, 9], USELESS, "unsolved", "does not show that the task is hard"),
        (11, [12] * 1000, USELESS, "solved", "in the search, but the champion scores 12"),
        (5, [9, 9, 9], [[6] * 1000, [0] * 1000], "trivial", "random actions score 6"),
        (5, [9, 9, 9], [[0] * 1000, [7] * 1000], "trivial", "one constant action scores 7"),
        (None, [9, 9, 9], USELESS, "better", "episodes, better than the baselines"),
        (None, [0.1, 0, 0.2], USELESS, "no-better", "not clearly better"),
        (None, [-9, -9.1, -8.9], USELESS, "no-better", "worse than both baselines"),
        (None, [3, 3.1, 2.9], [[0, 0], [7, 7]], "no-better", "worse than one of the baselines"),
        (50, [-9, -9.1, -8.9], USELESS, "unsolved", "worse than both baselines"),
        (None, None, None, "unjudged", "--threshold"),
    ],
)
def test_verdicts(threshold, champion, baselines, finding, words):
    summary = summary_of([[10, 10]] + [[0, 0]] * 9, threshold, champion=champion, baselines=baselines)
    assert summary["finding"] == finding
    assert words in summary["verdict"]


def test_noise_is_not_solved_although_luck_repeats_itself():
    returns, threshold = noise((2000, 5)), 0.3
    store = guess_store(returns, threshold, champion=noise(1000, seed=1))
    lucky = np.flatnonzero(returns.mean(axis=1) >= threshold)
    store.put("confirmation", samples=lucky, returns=noise((len(lucky), 5), seed=2))
    summary = summarise(store, threshold)
    assert summary["confirmed"]["fraction"] > 0.15
    assert summary["finding"] == "lucky"


def test_a_run_with_no_networks_says_to_resume():
    with pytest.raises(InputError, match="toddle resume"):
        summarise(Store.create(Record(command="guess", options={}), None), None)


@pytest.mark.skipif(not REFERENCE.exists(), reason="the published returns are not here")
def test_published_returns():
    returns = np.loadtxt(REFERENCE, delimiter=",")
    summary = summary_of(returns, 195)
    assert summary["solved"]["count"] == (returns.sum(axis=1) >= 1950).sum() > 0
    assert summary["pic"] > summary["pic_shuffled"]
    assert summary["poic"] > summary["poic_shuffled"]


@pytest.mark.filterwarnings("error", "ignore:It looks like `register_random`")  # pyproject.toml says why.
@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=6), elements=st.floats(-1e30, 1e30) | st.just(np.nan)),
    st.none() | st.floats(-10, 10),
)
def test_any_returns_give_strict_json_and_a_verdict(returns, threshold):
    summary = summary_of(returns, threshold, champion=returns[0], baselines=[returns[0], returns[-1]])
    json.dumps(summary, allow_nan=False)
    assert summary["verdict"].endswith(".")
    assert "nan" not in summary["verdict"]
