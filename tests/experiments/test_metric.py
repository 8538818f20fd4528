"""--metric, on tasks whose rates are known in closed form."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from scipy.stats import binomtest

import toddle
from toddle.analysis.scores import mean_return
from toddle.core.errors import InputError
from toddle.core.metric import Metric
from toddle.lanes import where
from toddle.tasks.resolve import resolve_task
from toddle.tasks.trial import metrics

pytestmark = pytest.mark.usefixtures("without_workers")

SMALL = {"seed": 0, "workers": 1, "quiet": True}


class Coins(gymnasium.Env):
    """Three tosses. Action 1 pays, and action 0 gives the better coin: heads with a chance of 0.6, against 0.1."""

    observation_space = spaces.Box(0, 1, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.tosses = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.tosses += 1
        info = {"cost": 2.0 * action}
        if self.np_random.random() < (0.1 if action else 0.6):
            info["heads"] = True
            info["prize"] = 5.0
        if self.tosses == 1:
            info["first"] = True
        return np.ones(1, np.float32), 100.0 * action, self.tosses == 3, False, info


class Veteran(Coins):
    played = 0

    def step(self, action):
        self.played += 1
        return *super().step(action)[:4], {"seasoned": self.played > 0}


class NativeCoin(toddle.NativeTask):
    observation_space, action_space, max_steps, threshold = Coins.observation_space, Coins.action_space, 3, 300

    def reset(self, random):
        return (0.0,)

    def step(self, state, action, random):
        return (where(random.random() < 0.6 - 0.5 * action, 1.0, 0.0),), 100.0 * action, False

    def metrics(self, state):
        return {"heads": state[0]}


@pytest.mark.parametrize(
    ("task", "engine", "metric", "best", "random"),
    [
        (NativeCoin, "native", "heads", 0.6, 0.35),
        (Coins, "gym", "heads", 0.6, 0.35),
        (Coins, "native", "heads", 0.6, 0.35),
        (Coins, "native", "any:heads", 1 - 0.4**3, 1 - 0.65**3),
    ],
)
def test_guess_gives_its_verdict_on_the_rate(task, engine, metric, best, random):
    run = toddle.guess(task, metric=metric, engine=engine, samples=30, episodes=200, final_episodes=1000, **SMALL)
    summary, champion = run.summary, run.summary["champion"]
    assert set(np.unique(run.returns)) == {0, 1}
    assert run.returns.mean(axis=1).max() == pytest.approx(best, abs=0.12)
    assert champion["score"] == pytest.approx(best, abs=0.05)
    assert summary["baselines"]["random"]["score"] == pytest.approx(random, abs=0.05)
    assert (champion["low"], champion["high"]) == pytest.approx(binomtest(champion["count"], 1000).proportion_ci())
    assert champion["metrics"]["return"] == 0
    assert (summary["threshold"], summary["finding"], summary["metric"]) == (None, "no-better", metric)
    span, words = ("episode", "at any step") if ":" in metric else ("last step", "at the last step")
    assert summary["metric_of"] == span
    assert f"the share of episodes in which heads is true {words}" in summary["verdict"]
    assert (summary["audit"] is not None) == (task is Coins and engine == "native")


def test_evolve_searches_by_the_metric_and_eval_keeps_or_changes_it(tmp_path):
    run = toddle.evolve(NativeCoin, metric="-heads", threshold=-0.2, hidden=(), budget=2000, **SMALL)
    assert run.summary["champion"]["score"] == pytest.approx(-0.1, abs=0.04)
    assert run.summary["champion"]["solved"]
    assert "minus" in repr(run)
    run.policy.save(tmp_path / "policy.json")
    again = toddle.evaluate(tmp_path / "policy.json", NativeCoin, **SMALL)
    assert again["low"] < -0.1 < again["high"]
    assert toddle.evaluate(run, metric="return", **SMALL)["score"] == 300


def test_a_resumed_run_keeps_its_metric(tmp_path):
    options = {"metric": "heads", "report": False, **SMALL}
    toddle.guess(NativeCoin, samples=10, out=tmp_path / "run", **options)
    resumed = toddle.resume(tmp_path / "run", task=NativeCoin, samples=20, report=False, quiet=True)
    assert np.array_equal(resumed.returns, toddle.guess(NativeCoin, samples=20, **options).returns)


@pytest.mark.parametrize(("metric", "total"), [("sum:cost", 4), ("mean:cost", 4 / 3), ("any:first", True)])
def test_totals_of_an_episode(metric, total):
    env = resolve_task(Coins, metric=metric).make_env()
    for _ in range(2):
        env.reset(seed=0)
        assert [env.step(action)[4] for action in (1, 1, 0)][-1][metric] == total


def test_a_metric_that_is_not_compiled_plays_in_the_real_environment():
    summary = toddle.guess(Veteran, metric="seasoned", samples=2, episodes=1, final_episodes=2, **SMALL).summary
    assert (summary["engine"], summary["mean"]) == ("gym", 1)
    assert "seasoned" in summary["engine_reason"]


@pytest.mark.parametrize(
    ("metric", "threshold", "message"),
    [
        ("haeds", None, 'Did you mean "heads"'),
        ("any:haeds", None, 'Did you mean "heads"'),
        ("first", None, "not at an episode's last step. Use --metric any:first"),
        ("heads", 90, "from 0 to 1"),
        ("-heads", 0.1, "from -1 to 0"),
    ],
)
def test_a_metric_that_cannot_judge_is_refused(metric, threshold, message, monkeypatch):
    monkeypatch.setattr(metrics, "_MOST_EPISODES", 30)
    with pytest.raises(InputError, match=message):
        resolve_task(Coins, threshold=threshold, metric=metric)


def test_a_rate_of_none_or_all_has_an_interval_with_width():
    bound = 1 - 0.025 ** (1 / 50)
    assert mean_return(np.zeros(50), Metric("heads"))["high"] == pytest.approx(bound)
    assert mean_return(-np.ones(50), Metric("heads", sign=-1))["high"] == pytest.approx(bound - 1)
    assert mean_return(np.zeros(50))["high"] == 0
