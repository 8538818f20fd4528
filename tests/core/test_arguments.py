"""A task gets its arguments as they were given, now and after they were stored."""

import json
import math

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toddle
from toddle.cli import main
from toddle.core.arguments import typed_value
from toddle.core.files import plain
from toddle.core.task_spec import TaskSpec

SIMPLE = st.none() | st.booleans() | st.integers() | st.floats() | st.text("ab$")
VALUES = st.recursive(
    SIMPLE,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text("ab") | st.integers() | st.tuples(st.integers(), st.integers()), inner, max_size=3)
    ),
    max_leaves=8,
)


class Capped(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, cap=None, missing=math.nan):
        self.pay = min(5.0, 1.0 if cap is None else cap) * math.isnan(missing)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([0]), {}

    def step(self, action):
        return np.float32([0]), self.pay, True, False, {}


@given(VALUES)
def test_any_argument_survives_strict_json(value):
    spec = TaskSpec(name="Test-v0", env_args={"x": value})
    again = TaskSpec(**json.loads(json.dumps(plain(spec.model_dump()), allow_nan=False)))
    assert repr(again.env_args) == repr({"x": value})
    assert again == spec


def test_inf_and_nan_reach_the_task_in_every_command(tmp_path):
    task, out = f"{__name__}:Capped", str(tmp_path / "run")
    small = [
        "--samples",
        "2",
        "--final-episodes",
        "4",
        "--engine",
        "gym",
        "--workers",
        "1",
        "--no-report",
        "--out",
        out,
    ]
    with pytest.raises(SystemExit, match="0"):
        main(["guess", task, "--env-arg", "cap=inf", "--env-arg", "missing=nan", *small])
    run = toddle.resume(out, task=task, samples=4, workers=1, report=False)
    assert (run.returns == 5).all()
    assert toddle.evaluate(out, task, episodes=2, workers=1)["score"] == 5
    assert (toddle.guess(**run.options).returns == 5).all()


def test_an_argument_that_cannot_be_stored_is_refused():
    with pytest.raises(toddle.InputError, match="env_args: a set cannot be stored"):
        toddle.guess(Capped, env_args={"cap": {1}})


@pytest.mark.parametrize("text", ['{"knee": -1.2, "on": [true]}', "{knee = -1.2, on = [true]}"])
def test_a_table_may_be_typed_as_json_or_toml(text):
    assert typed_value(text) == {"knee": -1.2, "on": [True]}
