"""Whole runs and studies on tasks whose true scores are known."""

import math
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from guess_stores import guess_store
from scipy import stats

import toddle
from toddle.analysis.guessing import summarise
from toddle.core.spaces import Choices
from toddle.experiments import guess as experiment
from toddle.experiments.guess_checks import constant_outputs
from toddle.lanes import where
from toddle.policy.architecture import Architecture
from toddle.policy.priors import Guesses
from toddle.report.text import score_line
from toddle.studies.playing import repeat

pytestmark = pytest.mark.usefixtures("without_workers")


class OneStep(toddle.NativeTask):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Box(-1.0, 1.0, (1,))
    max_steps = 1

    def reset(self, random):
        return random.uniform(-1, 1), random.uniform(-1, 1)


class Crash(OneStep):
    """Every policy is worth 1 - 0.005 * 1000 = -4."""

    def step(self, state, action, random):
        return state, where(random.random() < 0.005, -999.0, 1.0), False


class Goal(OneStep):
    """Following the sign of the first input earns exactly the threshold, which float32 cannot hold."""

    threshold = 0.7

    def reset(self, random):
        return where(random.random() < 0.5, -1.0, 1.0), random.uniform(-1, 1)

    def step(self, state, action, random):
        return state, where(action[0] * state[0] > 0, 0.7, 0.0), False


class Unstable(OneStep):
    """Pushing pays, but then 60% of episodes diverge."""

    def step(self, state, action, random):
        return state, where((abs(action[0]) > 0.05) & (random.random() < 0.6), np.nan, abs(action[0])), False


class Maze(gym.Env):
    """Right, then left, earns 1. One episode in five, by its seed, has a metric named like a study's column."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return np.float32([0]), {}

    def step(self, action):
        right = action != self.place
        won, self.place = right and self.place == 1, 1
        info = {"repeat": 7.0} if self.np_random.random() < 0.2 else {}
        return np.float32([1]), float(won), bool(won or not right), False, info


MAZE = {"max_steps": 2, "threshold": 1, "samples": 100, "episodes": 2, "seed": 0, "workers": 1}


@pytest.mark.parametrize("threshold", [0, 5, None])
def test_a_rare_crash_is_never_solved_and_no_interval_hides_it(threshold):
    for seed in range(20):
        summary = toddle.guess(Crash, samples=100, final_episodes=100, threshold=threshold, seed=seed).summary
        assert summary["finding"] not in ("solved", "trivial")
        assert all(score["low"] < 0 for score in (summary["champion"], *summary["baselines"].values()))


@pytest.mark.parametrize("engine", ["native", "gym"])
def test_returns_at_the_threshold_solve_the_task_on_both_engines(engine):
    summary = toddle.guess(Goal, samples=100, seed=0, engine=engine, workers=1).summary
    assert summary["finding"] == "solved"
    assert summary["confirmed"]["fraction"] > 0.5


def test_a_deterministic_maze_is_solved_and_only_the_champion_plays_on():
    run = toddle.guess(Maze, **MAZE)
    champion, baselines = run.summary["champion"], run.summary["baselines"]
    assert run.summary["finding"] == "solved" and champion["solved"]
    assert "could have been missed" in run.summary["verdict"]
    assert (champion["episodes"], baselines["random"]["episodes"], baselines["constant"]["episodes"]) == (956, 100, 100)
    had = champion["metric_episodes"]["repeat"]
    assert had == pytest.approx(0.2 * 956, abs=40)
    assert f"repeat 7 (in the {had} episodes that had it)" in score_line(champion)


def test_further_episodes_are_those_of_one_long_batch():
    short, long = (toddle.guess(Crash, samples=1, threshold=-50, final_episodes=n, seed=0) for n in (10, 956))
    np.testing.assert_equal(short.store.get("champion"), long.store.get("champion"))


def test_the_verdict_says_why_the_threshold_went():
    store = guess_store([[1.0, 2.0]])
    note = "The threshold of 475 is for episodes of 500 steps."
    store.record = store.record.changed(task=store.record.task.changed(threshold_note=note))
    assert note in summarise(store, None)["verdict"]


def test_retried_solvers_take_no_more_than_a_chunk(monkeypatch):
    monkeypatch.setattr("toddle.experiments.guess_checks.CHUNK_EPISODES", 5000)
    run = toddle.guess(Goal, samples=100, episodes=1000, seed=0)
    assert run.summary["solved"]["count"] > 5
    assert run.store.get("confirmation")["returns"].shape == (5, 1000)


def test_the_gym_engine_is_given_a_bounded_number_of_genes(monkeypatch):
    monkeypatch.setattr(experiment, "CHUNK_GENES", 40)
    run = toddle.guess(Maze, engine="gym", **MAZE)
    assert max(len(chunk["returns"]) for chunk in run.store.chunks("returns")) == 10


def test_constant_actions_take_memory_in_proportion_to_the_choices():
    space = Choices(counts=(5000,), starts=(0,), shape=())
    tracemalloc.start()
    outputs = constant_outputs(space)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert outputs.argmax(axis=1).tolist() == list(range(16))
    assert peak < 20e6


@pytest.mark.parametrize("bias", [False, True])
def test_furutas_priors_have_the_gain_and_count_the_bias(bias):
    network, fans = Architecture(inputs=3, outputs=2, bias=bias), 5 + bias
    reach = 5 / 3 * math.sqrt(6 / fans)
    truths = {"normal": stats.norm(0, 5 / 3 * math.sqrt(2 / fans)), "uniform": stats.uniform(-reach, 2 * reach)}
    for name, truth in truths.items():
        genomes = Guesses(network, f"furuta-{name}", 1.0, 0, range(10_000)).draw()
        assert stats.kstest(genomes.ravel(), truth.cdf).pvalue > 0.001


def test_a_cell_whose_champions_fail_ranks_last_and_is_named():
    variants = [{"name": "wild", "prior_scale": 100}, {"name": "gentle", "prior_scale": 0.001}]
    file = {"options": {"task": Unstable, "method": "guess", "budget": 300}, "variant": variants}
    summary = toddle.study(file, seeds=5, seed=0, quiet=True).summary
    assert summary["verdict"].startswith("“gentle” is best")
    assert "60% for “wild”" in summary["verdict"]
    assert summary["cells"][0]["failure_share"] == pytest.approx(0.6, abs=0.03)


def test_a_studys_curve_ends_at_its_champion():
    study = toddle.study({"options": {"task": "CartPole-v0", "budget": 100, "final_episodes": 5}}, seeds=3, seed=0)
    table = study.store.table("cell-0")
    np.testing.assert_allclose(table["fresh_score"][:, -1], table["score"], rtol=1e-6)


def maze_study(engine="gym", **file):
    options = {name: value for name, value in MAZE.items() if name != "episodes"}
    file = {
        "command": "guess",
        "options": {"task": Maze, "engine": engine},
        "vary": {"episodes": [1, 2, 3]},
        "seeds": 1,
    } | file
    return toddle.study(file, quiet=True, **options)


def test_no_metric_or_option_takes_the_place_of_a_column():
    study = maze_study(metric="repeat", seeds=2)
    rows = study.table("repeats")
    assert [(row["repeat"], row["metric:repeat"]) for row in rows] == [(0, 7), (1, 7)] * 3
    assert [(row["option:episodes"], row["episodes"]) for row in rows[::2]] == [("1", 100), ("2", 200), ("3", 300)]
    had = sum(cell["metric_episodes"]["repeat"] for cell in study.summary["cells"])
    assert f"Only {had:,} of the {6 * 956:,} fresh episodes had repeat" in study.summary["verdict"]


def test_a_lone_repeat_speaks_for_its_cell_only_if_it_replicates(monkeypatch):
    assert maze_study().summary["verdict"].startswith("Guessing solves the task in 3 of 3 cells")

    def fails(*_):
        yield from ()
        return False

    monkeypatch.setattr(repeat, "replicate", fails)
    assert maze_study().summary["verdict"].startswith("No cell is shown to solve the task")


def test_a_study_sized_to_a_time_pays_for_its_claim_once():
    study = maze_study("auto", fit_seconds=60)
    assert [row["champion_episodes"] for row in study.table("repeats")] == [956, 100, 100]
    assert study.summary["verdict"].startswith("Guessing solves the task, as")
