import json
import subprocess
import sys

import numpy as np
import pytest
from native_tasks import Breaks, Echo, Noise
from user_envs import Line

import toddle
from toddle import InputError
from toddle.experiments import guess as experiment


@pytest.mark.parametrize(("task", "samples"), [("CartPole-v0", 3000), (Line, 30)])
def test_seed_zero_repeats_on_any_workers_and_leaves_the_global_generator_alone(task, samples):
    runs = []
    for workers in (1, 2):
        np.random.seed(5 * workers)
        before = np.random.get_state()
        runs.append(toddle.guess(task, samples=samples, episodes=3, final_episodes=10, seed=0, workers=workers))
        np.testing.assert_equal(np.random.get_state(), before)
    np.testing.assert_array_equal(runs[0].returns, runs[1].returns)
    assert runs[0].summary["champion"] == runs[1].summary["champion"]
    assert runs[0].summary["seed"] == 0


def test_a_short_run_is_the_start_of_a_long_one_whatever_the_chunks(monkeypatch):
    long = toddle.guess("CartPole-v0", samples=2000, seed=1)
    assert not np.array_equal(toddle.guess("CartPole-v0", samples=2000, seed=2).returns, long.returns)
    np.testing.assert_array_equal(toddle.guess("CartPole-v0", samples=500, seed=1).returns, long.returns[:500])
    monkeypatch.setattr(experiment, "CHUNK_EPISODES", 3000)
    chunked = toddle.guess("CartPole-v0", samples=2000, seed=1)
    assert chunked.store.record.tables["returns"] > 10
    assert chunked.summary | {"search_seconds": 0} == long.summary | {"search_seconds": 0}
    assert long.summary["total_steps"] == long.returns.sum(dtype=float)


def test_pure_noise_gives_a_champion_near_the_mean():
    champion = toddle.guess(Noise, samples=5000, episodes=2, seed=0).summary["champion"]
    assert champion["search_score"] > 3
    assert abs(champion["score"]) < 4 * 2 / np.sqrt(1000)


@pytest.mark.parametrize("part", ["state", "reward"])
def test_failures_never_win_and_are_counted(part):
    run = toddle.guess(Breaks, env_args={"part": part}, samples=100, episodes=2, seed=0)
    assert 0 < np.isnan(run.returns).sum() < 200
    assert run.summary["failures"]["episodes"] == np.isnan(run.returns).sum()
    assert (run.summary["champion"]["score"], run.summary["champion"]["failures"]) == (2, 0)
    json.dumps(run.summary, allow_nan=False)


def test_baselines_have_their_closed_forms():
    """Echo pays 10.8 times (first action + 2 * second), for actions in [0, 1] and [-3, 5]."""
    baselines = toddle.guess(Echo, samples=1, final_episodes=20_000, seed=0).store.get("baselines")
    np.testing.assert_allclose(baselines["constant"], 10.8 * 11, rtol=1e-5)
    np.testing.assert_allclose(baselines["constant_action"], [1, 5])
    assert baselines["random"].mean() == pytest.approx(10.8 * 2.5, abs=0.5)
    assert baselines["random"].var() == pytest.approx(sum((1 + t / 10) ** 2 for t in range(8)) * 257 / 12, rel=0.05)


def test_scaled_observations_give_the_same_actions_in_a_new_process(tmp_path):
    run = toddle.guess("Pendulum-v1", scale_observations=True, samples=50, seed=0, out=tmp_path / "r", report=False)
    assert not np.allclose(run.policy.scaling.gain, 1)
    code = "import sys, toddle; print(toddle.Policy.load(sys.argv[1]).act([0.6, 0.8, 0.1]).tolist())"
    printed = subprocess.check_output([sys.executable, "-c", code, run.folder / "policy.json"], text=True)
    assert printed.strip() == f"{run.policy.act([0.6, 0.8, 0.1]).tolist()}"


def test_nothing_is_written_until_the_run_is_saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = toddle.guess("Pendulum-v1", env_args={"g": 2.0}, max_steps=30, samples=20, seed=0)
    assert not list(tmp_path.iterdir())
    run.save("kept", report=False)
    again = toddle.load_run("kept")
    assert again.summary == run.summary
    np.testing.assert_array_equal(again.returns, run.returns)
    stored = toddle.evaluate("kept", seed=1)
    assert stored == toddle.evaluate(run.policy, "Pendulum-v1", seed=1)
    assert stored["score"] == pytest.approx(run.summary["champion"]["score"], rel=0.1)
    with pytest.raises(InputError, match="never overwrites"):
        run.save("kept")
    with pytest.raises(InputError, match="other observations"):
        toddle.evaluate(run, "CartPole-v1")


@pytest.mark.parametrize("hidden", ["5,5", "5x5", "5, 5", "[5, 5]", "5 5", [5, 5], (5.0, "5"), np.array([5, 5])])
def test_options_as_people_type_them(hidden):
    options = toddle.guess("CartPole-v0", hidden=hidden, samples="1e1", episodes=2.0, **{"max-steps": "9"}).options
    assert [options[name] for name in ("hidden", "samples", "episodes", "max_steps")] == [[5, 5], 10, 2, 9]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hiden": 4}, 'Did you mean "hidden"'),
        ({"prior": "nromal"}, 'Did you mean "normal"'),
        ({"samples": 0}, "samples: should be greater than or equal to 1"),
        ({"samples": "10.000"}, "ambiguous"),
        ({"samples": 2.5}, "samples"),
        ({"samples": True}, "whole number"),
        ({"seed": -1}, "seed"),
        ({"threshold": float("nan")}, "finite"),
        ({"hidden": "4,,4"}, "hidden"),
        ({"hidden": [2] * 33}, "at most 32"),
        ({"hidden": "2000,2000"}, "limit is 1,000,000"),
        ({"samples": 10**9, "episodes": 10**6}, "GB"),
        ({"recurrent": "elman"}, "needs a hidden layer"),
        ({"stochastic": True}, "continuous"),
        ({"max_steps": 5, "max-steps": 6}, "twice"),
    ],
)
def test_bad_options_are_refused_before_any_work(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        toddle.guess("Pendulum-v1", out=tmp_path / "run", **options)
    assert not list(tmp_path.iterdir())
