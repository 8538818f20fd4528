from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import toddle
from toddle.tasks.classic.pendulum import Pendulum
from toddle.tasks.resolve import resolve_task

EXAMPLES = Path(__file__).parents[2] / "examples"


def failed(task, twin=None, **env_args):
    return [check.name for check in toddle.check_task(task, twin, env_args) if check.passed is False]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["swing_up.py:SwingUp", "quadrotor.py:Quadrotor"])
def test_the_tutorials_tasks_pass_our_checks_and_gymnasiums(name):
    assert failed(f"{EXAMPLES / name}") == []
    check_env(resolve_task(f"{EXAMPLES / name}").make_env().unwrapped)


class Short(Pendulum):
    max_steps = 20


def real(g=10.0):
    return gymnasium.make("Pendulum-v1", max_episode_steps=20, g=g)


class Sloppy(Short):
    observation_space = gymnasium.spaces.Box(-1, 1, (3,))

    def reset(self, random):
        return np.random.default_rng().uniform(0, 1), 0.0


def test_each_kind_of_mistake_is_found():
    assert failed(Short, real) == []
    assert failed(Short, lambda: real(g=9.81)) == ["Compiled steps equal the twin's"]
    assert failed(Short, "Pendulum-v1") == ["The twin has the same spaces and step limit"]
    found = failed(Sloppy, real)
    assert {"Observations stay in their space", "A seed repeats an episode", "Starts match the twin's"} <= set(found)
    assert "Compiled returns match the twin's" in found
