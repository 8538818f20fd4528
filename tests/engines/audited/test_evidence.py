"""The audit's statistics, on returns whose distributions are known."""

import numpy as np
import pytest

from toddle.engines.audited import evidence
from toddle.engines.audited.returns import (
    ReturnsAuditor,
    distance,
    independent_episodes,
    largest_distance_by_chance,
)

SHAPES = {
    "normal": lambda random, shape: random.normal(size=shape),
    "heavy tail": lambda random, shape: -random.pareto(1.2, shape),
    "rare loss": lambda random, shape: np.where(random.random(shape) < 0.03, -500.0, 10),
    "failures": lambda random, shape: np.where(random.random(shape) < 0.2, np.nan, random.integers(3, size=shape)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_bet_is_fair_whichever_member_of_a_row_is_the_real_one(shape):
    """That is all that the bound on false alarms needs."""
    values = SHAPES[shape](np.random.default_rng(0), 32)
    row = evidence.rows_of(values[:1], values[None, 1:])
    turns = np.stack([np.roll(row, place, axis=1) for place in range(32)], axis=1)
    bets = [
        *evidence.bets_on_ranks(turns, 1e-3),
        *evidence.bets_on_the_mean(turns),
        *evidence.bets_on_passing(turns, 1),
    ]
    np.testing.assert_allclose(np.exp(bets).mean(axis=1), 1)


def difference(real, rivals, threshold=None, tied=1e-4):
    return ReturnsAuditor(tied, rivals, threshold).difference(real, rivals)


@pytest.mark.parametrize("shape", SHAPES)
def test_equal_distributions_pass(shape):
    for returns in SHAPES[shape](np.random.default_rng(1), (25, 100, 8)):
        assert difference(returns[:, 0], returns[:, 1:], threshold=1) is None


def test_a_shift_within_the_tolerance_passes_however_many_episodes_show_it():
    returns = np.random.default_rng(2).normal(100, 2, (10_000, 2))
    assert difference(returns[:, 0] + 1.5, returns[:, 1:], tied=1e-2) is None
    assert difference(returns[:, 0] + 3, returns[:, 1:], tied=1e-2)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("is_real", [True, False])
def test_a_tail_that_only_one_side_has_is_found_where_the_distance_is_too_small(sign, is_real):
    random = np.random.default_rng(3)
    returns = random.normal(size=(600, 32))
    returns[:, slice(1) if is_real else slice(1, None)] += sign * 500 * (random.random((600, 31 - 30 * is_real)) < 0.04)
    assert distance(returns[:, 0], returns[:, 1], 0) < largest_distance_by_chance(600, 1e-3)
    assert "of episodes at the threshold" in difference(returns[:, 0], returns[:, 1:], threshold=100)


def test_episodes_that_repeat_anothers_luck_count_once():
    varied, keys = np.arange(12.0).reshape(3, 4), np.uint64([7, 8, 7])
    assert independent_episodes(keys, varied, varied).tolist() == [0, 2, 4, 5, 6, 7, 9, 11]
    assert independent_episodes(keys, np.ones((3, 4)), np.zeros((3, 4))).tolist() == [0, 4, 9]
