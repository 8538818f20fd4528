"""A last action that outlives `reset` is forgotten in every engine. Nothing else that outlives it is."""

import linecache

import gymnasium as gym
import numpy as np
import pytest
from small_envs import small_env

from toddle.core.randomness import derive
from toddle.engines.base import Batch
from toddle.engines.choose import open_engine
from toddle.policy.architecture import Architecture
from toddle.tasks.resolve import resolve_task
from toddle.tasks.task import Independence

STICKY = "if self.np_random.random() < 0.25: a = self.last\nself.last = a\nreturn a"
JERK = "cost = abs(a - self.last); self.last = a; return cost"

# Each has the bodies of step, reset and __init__.
FORGOTTEN = {
    "sticky actions": (STICKY, "", "self.last = 1"),
    "a cost of change": (JERK, "", "self.last = 1"),
    "none at first": ("same = self.last == 'abc'[a]; self.last = 'abc'[a]; return same", "", "self.last = None"),
    "an array, in place": ("cost = self.last.sum(); self.last[:] = a; return cost", "", "self.last = np.ones(2)"),
    "in a part": (JERK.replace("self.", "self.it."), "", "self.it = type('Part', (), {})(); self.it.last = 1"),
}
KEPT = {
    "a count": ("self.last += 1; return self.last",),
    "a sum of actions": ("self.last += a; return self.last",),
    "a running mean": ("self.last += 0.5 * (a - self.last); return self.last",),
    "a record": ("self.last = max(self.last, a * t); return self.last",),
    "a deck": ("self.last = (self.last + 1) % 3; return self.last",),
    "a level that one action raises": ("if a == 2: self.last = 1\nreturn self.last",),
    "a score that the first step reads": ("old, self.last = self.last, a * t; return old * (t == 1)",),
    "a last action that reset reads": ("self.last = a; return self.level", "self.level = self.last"),
}


def task_of(step, reset="", init="self.last = 0", steps=10):
    kind = type(small_env(step, reset, init))
    return resolve_task(lambda: kind(), max_steps=steps), kind


@pytest.mark.parametrize("name", FORGOTTEN)
def test_each_episode_is_that_of_a_new_environment(name):
    task, kind = task_of(*FORGOTTEN[name])
    assert task.independence is Independence.FULL
    assert "last action in `last`" in task.notes[0]
    lasting = task.make_env()
    for seed, actions in enumerate(np.random.default_rng(0).integers(3, size=(30, 3))):
        ours, new = ([env.reset(seed=seed), *map(env.step, actions)][1:] for env in (lasting, kind()))
        assert [step[1] for step in ours] == [step[1] for step in new]


@pytest.mark.parametrize("name", KEPT)
def test_what_earlier_episodes_decide_is_kept(name):
    assert not task_of(*KEPT[name])[0].notes


def test_a_repeated_game_is_played_in_order():
    task, _ = task_of(JERK, steps=1)
    assert not task.notes
    assert task.independence is Independence.NONE


def test_an_environment_may_insist_on_its_order():
    task, _ = task_of(JERK, init="self.last = 0; self.toddle_independence = 'none'")
    assert not task.notes
    assert type(task.make_env()) is gym.wrappers.TimeLimit


@pytest.mark.usefixtures("narrow_lanes")
def test_compiled_episodes_and_those_of_workers_begin_alike(tmp_path):
    source = "".join(linecache.getlines(type(small_env(*FORGOTTEN["an array, in place"])).__module__))
    (file := tmp_path / "env.py").write_text(source)
    task = resolve_task(f"{file}:Small", max_steps=10)
    always = np.float32(np.hstack([np.zeros((3, 3)), np.eye(3)]))
    batch = Batch(Architecture(inputs=1, outputs=3), always, derive(0, range(3)), 2)
    for name in ("native", "gym"):
        with open_engine(task, name, 1) as engine:
            assert engine.play(batch).returns.tolist() == [[2 + 9 * 2 * action] * 2 for action in range(3)]
