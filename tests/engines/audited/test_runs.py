"""Whole runs on a compiled environment keep the promises of every other run."""

import numpy as np
import pytest
from ordinary_envs import Inventory, Irrigation, Maze
from toy_tasks import Aim

import toddle
from toddle.tracing.known import library
from toddle.tracing.language import calls

pytestmark = pytest.mark.usefixtures("narrow_lanes")

FEW = {"episodes": 4, "final_episodes": 10, "seed": 1, "quiet": True, "report": False}
SMALL = FEW | {"max_steps": 12}


def test_workers_stopping_and_resuming_change_no_return(tmp_path):
    whole = toddle.guess(Maze, samples=600, workers=1, **FEW)
    toddle.guess(Maze, samples=70, workers=2, out=tmp_path / "run", **FEW)
    resumed = toddle.resume(tmp_path / "run", task=Maze, samples=600, quiet=True, report=False)
    assert whole.summary["engine"] == resumed.summary["engine"] == "native"
    assert whole.summary["audit"]["agrees"]
    np.testing.assert_array_equal(resumed.returns, whole.returns)
    assert resumed.summary["champion"] == whole.summary["champion"]


def test_the_champion_is_scored_in_the_real_environment_and_exports(tmp_path):
    run = toddle.evolve(Inventory, generations=5, **SMALL)
    real = toddle.evaluate(run, episodes=10, seed=1, quiet=True)
    assert (run.summary["engine"], real["engine"]) == ("native", "gym")
    exported = {}
    exec(toddle.write_export(run, tmp_path / "policy.py").read_text(), exported)
    observation = Inventory().reset(seed=0)[0]
    assert exported["act"](observation) == run.policy.act(observation)


def test_a_wrong_compilation_is_caught_and_the_real_environment_plays(monkeypatch, capsys):
    monkeypatch.setitem(calls.WRITTEN_OUT, min, library.largest)  # A planted fault.
    summary = toddle.guess(Inventory, samples=10, **SMALL | {"quiet": False}).summary
    assert summary["engine"] == "gym"
    assert "failed the audit: after step 1" in summary["engine_reason"]
    assert summary["engine_reason"] in capsys.readouterr().err
    with pytest.raises(toddle.InputError, match="failed the audit"):
        toddle.guess(Inventory, samples=10, engine="native", **SMALL)


def test_a_policy_at_an_optimum_of_zero_raises_no_false_alarm():
    summary = toddle.evolve(Aim, generations=300, hidden=(), **SMALL | {"final_episodes": 100}).summary
    assert summary["champion"]["score"] > -1e-9
    assert summary["engine"] == "native"


class Explores(Inventory):
    """Python orders the members of a set by their hashes, and compiled code by their arrival."""

    def reset(self, **arguments):
        result = super().reset(**arguments)
        self.seen, self.day_number = set(), 0
        self.lucky = frozenset((place, int(self.np_random.integers(3))) for place in range(3))
        return result

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.day_number += 1
        cell = (5 - self.day_number) % 3, int(reward > 0)
        bonus = (cell not in self.seen) + 2 * (cell in self.lucky)
        self.seen.add(cell)
        return observation, reward + bonus, *rest


def test_the_order_of_a_sets_members_raises_no_false_alarm():
    assert toddle.guess(Explores, samples=10, engine="native", **SMALL).summary["audit"]["agrees"]


def test_a_set_with_a_wrong_member_is_caught(monkeypatch):
    def add_another(self, item):
        list.append(self, (item[0] + 10, item[1]))

    monkeypatch.setattr(library.Sequences, "add", add_another)  # A planted fault.
    with pytest.raises(toddle.InputError, match=r"failed the audit: after a reset, lucky"):
        toddle.guess(Explores, samples=10, engine="native", **SMALL)


class OwnLuck(Inventory):
    """It ignores the episode's seed, and every copy of it is the same task."""

    def __init__(self):
        self.luck, self.price = np.random.default_rng(), 1.0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + self.price * self.luck.normal(), *rest


class OwnPrice(OwnLuck):
    def __init__(self):
        super().__init__()
        self.price = self.luck.uniform(1, 1.001)


@pytest.fixture
def brief_check(monkeypatch):
    monkeypatch.setattr("toddle.experiments.check._SEARCH_OPERATIONS", 1e7)
    monkeypatch.setattr("toddle.experiments.check._SCORING_SECONDS", 0)


@pytest.mark.usefixtures("brief_check")
def test_an_unseeded_environment_compiles_only_if_all_its_copies_are_one_task():
    assert toddle.check_task(OwnLuck)[0].passed
    assert "each copy of it is another task" in toddle.check_task(OwnPrice)[0].detail


@pytest.mark.usefixtures("brief_check")
def test_check_task_explains_either_outcome(monkeypatch):
    monkeypatch.setattr("toddle.tracing.episodes.pool.POOL_SIZE", 1024)
    compiles, reset, agrees, speed, size = toddle.check_task(Irrigation)
    assert (compiles.passed, reset.passed, agrees.passed) == (True, None, True)
    assert "stats.norm.cdf" in reset.detail
    assert "x the real environment's" in speed.detail and "episodes, or --seconds" in size.detail
    pytest.importorskip("Box2D")
    (refused,) = toddle.check_task("LunarLander-v3")
    assert refused.passed is False
    assert "lunar_lander.py, line" in refused.detail


def test_the_cuda_engine_plays_the_same_graph(monkeypatch):
    pytest.importorskip("numba_cuda")
    # In the simulator, each episode is a Python thread.
    monkeypatch.setattr("toddle.engines.audited.engine._MOST_RIVALS", 1)
    monkeypatch.setattr("toddle.engines.audited.engine._FIRST_NETWORKS", 40)
    native, cuda = (toddle.guess(Inventory, samples=20, engine=name, **SMALL) for name in ("native", "cuda"))
    assert cuda.summary["engine"] == "cuda"
    np.testing.assert_allclose(cuda.returns, native.returns, rtol=1e-6)
