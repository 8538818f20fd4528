import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from toddle.analysis.champion import Judge
from toddle.analysis.scores import describe_episodes, reaches
from toddle.analysis.solved import ERROR, Claim, Losses, attempt_error, lower_bound


def decided(claim, draw):
    returns = np.empty(0)
    while owed := claim.episodes_owed(returns):
        returns = np.append(returns, draw(owed))
    return returns


def test_float32_returns_reach_the_threshold_that_they_were_rounded_from():
    assert reaches(np.float32([0.7, -0.1, 0.6999]), 0.7).tolist() == [True, False, False]
    assert reaches(np.float32(-0.1), -0.1) and reaches(sum([0.1] * 10), 1)
    assert not reaches(999_999, 1_000_000) and not reaches(-1e-30, 0) and not reaches(np.nan, 0)


def test_the_attempts_of_any_run_spend_no_more_than_the_error():
    assert 0.999 * ERROR < sum(map(attempt_error, range(1, 10_000))) < ERROR


@pytest.mark.parametrize("rewards", [3, 30, 300])
def test_the_bound_on_a_sparse_reward_is_close_to_clopper_and_pearsons(rewards):
    returns = 1.0 * (np.arange(1000) < rewards)
    assert lower_bound(returns, 0.025) == pytest.approx(stats.binomtest(rewards, 1000).proportion_ci().low, rel=0.03)


def test_the_bound_is_the_dirichlet_quantile():
    random = np.random.default_rng(0)
    returns = -random.lognormal(size=300)
    widened = np.append(returns, returns.mean() - 4 * (returns.mean() - returns.min()))
    means = random.dirichlet(np.ones(301), 20_000) @ widened
    assert np.mean(means < lower_bound(returns, 0.02)) == pytest.approx(0.02, abs=0.005)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(arrays(float, st.integers(1, 50), elements=st.integers(-1000, 1000)), st.floats(1e-100, 1e100))
def test_the_bound_is_between_the_worst_and_the_mean_in_any_unit(returns, unit):
    bound = lower_bound(returns, 0.01)
    assert returns.min() <= bound <= returns.mean()
    assert lower_bound(returns * unit, 0.01) / unit == pytest.approx(bound, abs=1e-6)


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda random, size: 1 - 1000 * (random.random(size) < 0.005), -4),
        (lambda random, size: 1.0 * (random.random(size) < 0.01), 0.01),
        (lambda random, size: -random.pareto(2.1, size), -1 / 1.1),
    ],
    ids=["rare loss", "sparse reward", "heavy tail"],
)
def test_ten_attempts_at_a_target_above_the_truth_seldom_confirm_it(draw, mean):
    random, claims = np.random.default_rng(0), [Claim(Losses(mean + 1e-4), attempt_error(k)) for k in range(1, 11)]
    false = [any(claim.holds(decided(claim, lambda n: draw(random, n))) for claim in claims) for _ in range(300)]
    assert np.mean(false) <= ERROR


def test_more_episodes_are_played_only_while_the_claim_is_at_stake():
    claim = Claim(Losses(475))
    assert len(decided(claim, lambda count: np.full(count, 400))) == 100
    assert len(decided(claim, lambda count: np.full(count, np.nan))) == 100
    returns = decided(claim, lambda count: np.full(count, 500))
    assert claim.holds(returns) and not claim.holds(returns[:-1])
    assert 0.995 ** len(returns) < ERROR and len(returns) < 1000


def searched(loss_share, loss):
    """The losses of a search in which half of the networks are bad, and the others earn 1 but for a loss."""
    returns, losses = np.repeat([[1.0], [-50]], 5000, axis=0).repeat(20, axis=1), Losses(0.5)
    returns[: round(loss_share * 100_000), 0] = -loss
    losses.add(returns)
    return losses


def test_a_rare_loss_that_the_search_saw_must_be_ruled_out():
    claim = Claim(searched(0.001, 10_000))
    assert not claim.holds(np.ones(1000))
    assert Judge(claim).mean_return(np.ones(1000))["low"] == pytest.approx(1 - 0.001 * 10_001)
    assert len(returns := decided(claim, np.ones)) >= 10_000 and claim.holds(returns)


@pytest.mark.parametrize(("share", "loss"), [(0, 0), (0.001, 10), (0.04, 10_000)], ids=["none", "small", "common"])
def test_losses_that_are_harmless_or_plainly_escaped_hold_nothing_up(share, loss):
    assert Claim(searched(share, loss)).holds(np.ones(1000))


def test_a_metric_that_some_episodes_lack_is_counted():
    returns, metrics = np.array([1, 1, 1, np.nan]), {"all": [2, 2, 2, np.nan], "some": [5, np.nan, np.nan, 5]}
    score = describe_episodes(returns, {name: np.array(values) for name, values in metrics.items()})
    assert (score["metrics"], score["metric_episodes"]) == ({"all": 2, "some": 5}, {"some": 1})
