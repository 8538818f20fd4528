import numpy as np

from toddle.analysis.comparisons import solve_curve


def test_freireichs_remission_times_give_the_textbook_curve():
    ended = [6, 6, 6, 7, 10, 13, 16, 22, 23]
    censored = [6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35]
    curve = solve_curve(np.array(ended + censored), np.arange(21) < len(ended))
    at = np.isin(curve.times, ended)
    np.testing.assert_allclose(1 - curve.share[at], [0.857, 0.807, 0.753, 0.690, 0.627, 0.538, 0.448], atol=1e-3)
    np.testing.assert_equal(curve.median(), {"median": 23, "low": 13, "high": np.nan})


def test_runs_that_never_solved_are_not_solved_at_the_budget():
    curve = solve_curve(np.array([10, 20, 100, 100, 100]), np.arange(5) < 2)
    assert np.isclose(curve.share[-1], 0.4)
    assert np.isnan(curve.median()["median"])


def test_none_or_all_solved():
    none = solve_curve(np.full(30, 100), np.zeros(30, bool))
    assert np.isnan(list(none.median().values())).all()
    assert 0.1 < none.high[-1] < 0.13
    assert solve_curve(np.full(30, 7), np.ones(30, bool)).median() == {"median": 7, "low": 7, "high": 7}
