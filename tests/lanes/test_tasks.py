"""What a native task's own code gives, compiled and as a Gymnasium environment."""

import math

import numpy as np
import pytest
from gymnasium.spaces import Box

import toddle
from toddle.lanes import clip, floor, lookup, sin, sqrt, where


def task_paying(formula, *state, **attributes):
    class OneStep(toddle.NativeTask):
        observation_space = Box(-np.inf, np.inf, (1,))
        action_space = Box(-1, 1, (2,))
        max_steps = 1

        def reset(self, random):
            return [value(random) if callable(value) else value for value in state]

        def observe(self, state):
            return [0.0]

        def step(self, state, action, random):
            return state, formula(*state), True

    return type("OneStep", (OneStep,), attributes)


def assert_pays(expected, task, tolerance=1e-6):
    compiled = toddle.guess(task, samples=5, episodes=20, final_episodes=2, quiet=True).returns
    env = task().make_env()
    plain = [env.reset(seed=seed) and env.step(np.zeros(2))[1] for seed in range(20)]
    np.testing.assert_allclose([*compiled.ravel(), *plain], expected, rtol=tolerance, atol=0)


ROTATION = np.array([[0.0, -1.0], [1.0, 0.0]])
CASES = {
    "remainder": (0, lambda x: x % 41, 41),
    "floor": (2, lambda x: floor(x / 41), 82),
    "equal": (1, lambda x: x / 7 == 3, 21),
    "truths add": (2, lambda x, y: (x > 0) + (np.sin(y) > 0), 1, 1),
    "truths invert": (1, lambda x: ~(where(x > 0, 1.0, 2.0) > 1) & ~(x < 0), lambda random: random.random()),
    "negative base": (9, lambda x, y: x**y, -3, 2),
    "zero to the zero": (1, lambda x, y: x**y, 0, 0),
    "no fused product": (0, lambda m: sqrt(m * m - clip(2 * m, -m, m) ** 2), lambda random: random.uniform(1, 2)),
    "decay": (0.99**5, lambda t: 0.99**t, 5),
    "reflected remainder": (2, lambda y: 5 % y, 3),
    "floor division": (-3, lambda x: x // 3, -7),
    "ufunc": (math.sin(1), lambda x: np.sin(x), 1),
    "np.clip": (2, lambda x: np.clip(x, -2, 2), 5),
    "array times": (12, lambda x: (np.array([1.0, 2.0]) * x).sum(), 4),
    "array of lanes": (5, lambda x, y: np.linalg.norm(np.clip(np.array([x, y], np.float32), -3, 4)), -8, 4),
    "matrix": (1, lambda x, y: np.maximum(ROTATION @ np.array([x, y]), 0).mean(), 2, 3),
    "np.where": (7, lambda x, y: np.sum(np.where(np.stack([x, y]) > 2, y, 4)), 2, 3),
    "reductions": (5, lambda *x: np.max(np.asarray(x)) + np.argmin(np.array(x)) + np.any(np.array(x) < 0), 3, -1, 2),
    "lookup": (30, lambda i: lookup([10, 20, 30, 40, 50], i), 2),
    "far angle": (math.sin(2e7), lambda x: sin(x), 2e7),
    "farther angle": (math.sin(1e10), lambda x: sin(x), 1e10),
}


@pytest.mark.parametrize("case", CASES)
def test_arithmetic_is_pythons(case):
    expected, formula, *state = CASES[case]
    assert_pays(expected, task_paying(formula, *state))


def test_a_task_may_compute_in_float64():
    assert_pays(1, task_paying(lambda x: (x + 1) - x, 2.0**40, float_type=np.float64))


@pytest.mark.parametrize(("formula", "words"), [(lambda x: max(x, 0), "`if`"), (lambda x: math.sin(x), "`math`")])
def test_what_lanes_cannot_do_is_refused_with_its_line(formula, words):
    with pytest.raises(toddle.InputError, match=rf"(?s)test_tasks.py, line \d+.*{words}"):
        toddle.guess(task_paying(formula, 1), quiet=True)
    assert np.array.__module__ == "numpy"


@pytest.mark.parametrize("size", [60, 1000])
def test_a_large_state_is_kept_between_steps(size):
    class Queue(toddle.NativeTask):
        observation_space = Box(-np.inf, np.inf, (1,))
        action_space = Box(-1, 1, (1,))
        max_steps = 90

        def reset(self, random):
            return list(range(size))

        def observe(self, state):
            return state[:1]

        def step(self, state, action, random):
            return [x + 0 * sin(x) for x in (*state[1:], state[0])], state[0], random.random() < 0.01

    run = toddle.guess(Queue, samples=300, episodes=1, quiet=True)
    lengths = run.store.table("returns")["steps"]
    np.testing.assert_array_equal(run.returns[:, 0], np.cumsum(np.arange(90) % size)[lengths - 1])
