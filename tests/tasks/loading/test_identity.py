"""What is stored about a task: its threshold, its fingerprint, and whether a first-release run can go on."""

import importlib
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from habits import Habits
from native_tasks import Fuse
from user_envs import Line

import toddle
from toddle.core.randomness import derive
from toddle.experiments.resume.first_release import check_first_release, with_first_release_seeds
from toddle.tasks.loading.fingerprint import fingerprint_of
from toddle.tasks.resolve import resolve_task


def heavier():
    env = gymnasium.make("CartPole-v1")
    env.unwrapped.gravity = 20
    return env


class Judged(Fuse):
    threshold = 4.0


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (lambda: gymnasium.make("CartPole-v1", max_episode_steps=100), {}, "limit was changed from 500 to 100"),
        (lambda: wrappers.TimeLimit(gymnasium.make("CartPole-v1"), 9), {}, "limit was changed from 500 to 9"),
        (lambda: gymnasium.make("CartPole-v1").unwrapped, {}, "limit was changed from 500 to none"),
        ("CartPole-v1", {"max_steps": 100}, "limit was changed from 500 to 100"),
        (lambda: wrappers.TransformReward(gymnasium.make("CartPole-v1"), abs), {}, "wrapper TransformReward"),
        (lambda: gymnasium.Wrapper(gymnasium.make("CartPole-v1")), {}, "wrapper Wrapper"),
        (lambda: gymnasium.make("CartPole-v1", sutton_barto_reward=True), {}, "given sutton_barto_reward"),
        ("CartPole-v1", {"env_args": {"sutton_barto_reward": True}}, "given sutton_barto_reward"),
        (heavier, {}, "gravity was changed"),
        (lambda: wrappers.TransformReward(Judged().make_env(), abs), {}, "wrapper TransformReward"),
    ],
)
def test_a_changed_task_loses_its_threshold_and_says_why(source, options, cause):
    spec = resolve_task(source, **options).spec
    assert spec.threshold is None
    assert cause in spec.threshold_note
    assert resolve_task(source, threshold=1, **options).spec.threshold_note is None


@pytest.mark.parametrize(
    ("source", "threshold"),
    [
        (lambda: gymnasium.make("CartPole-v1", render_mode=None), 475),
        (lambda: wrappers.FlattenObservation(gymnasium.make("FrozenLake-v1", map_name="4x4")), 0.7),
        (Judged, 4),
        (Line, None),
    ],
)
def test_an_unchanged_task_keeps_its_threshold(source, threshold):
    spec = resolve_task(source).spec
    assert (spec.threshold, spec.threshold_note) == (threshold, None)


MODULE = """
from user_envs import Line
from prices_for_test import PAY

class Paid(Line):
    def reward(self, action):
        return {factor} * PAY
"""


def test_an_edited_module_is_not_resumed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(factor, pay):
        (tmp_path / "paid_for_test.py").write_text(MODULE.format(factor=factor))
        (tmp_path / "prices_for_test.py").write_text(f"PAY = {pay}")
        for name in ("paid_for_test", "prices_for_test"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("paid_for_test").Paid

    write(1, 1.0)
    small = {"samples": 2, "final_episodes": 2, "engine": "gym", "workers": 1, "report": False}
    run = toddle.guess("paid_for_test:Paid", out=tmp_path / "run", **small)
    for edit in ((2, 1.0), (1, 20.0)):
        for task in (write(*edit), "paid_for_test:Paid"):
            with pytest.raises(toddle.InputError, match="not the task as this run met it"):
                toddle.resume(run.folder, task=task, samples=4)
    assert resolve_task(write(1, 1.0)).spec.fingerprint == run.task.spec.fingerprint


SCRIPT = """
from user_envs import Line
PAY, calls = 1.0, 0
def pay(share=0.5):
    global calls
    calls += 1
    return PAY * share
class Base(Line):
    bonus, played = 3, 0
    def reward(self, action):
        Base.played += 1
        return pay() + self.bonus + 0 * calls
class Mine(Base):
    pass
"""


def fingerprint_in_script(text):
    exec(text, namespace := {"__name__": "__main__"})
    return fingerprint_of(namespace["Mine"], "__main__:Mine")


@pytest.mark.parametrize("edit", [("1.0", "2.0"), ("0.5", "0.6"), ("= 3", "= 4"), ("PAY * share", "PAY / share")])
def test_a_scripts_class_counts_by_its_own_code_and_constants(edit):
    assert fingerprint_in_script(SCRIPT.replace(*edit)) != fingerprint_in_script(SCRIPT)


def test_the_rest_of_a_script_and_playing_change_no_fingerprint():
    assert fingerprint_in_script(f"\n\nSAMPLES = 9\n{SCRIPT}\nMine().reward(0)") == fingerprint_in_script(SCRIPT)


class Fractions(Line):
    observation_space = gymnasium.spaces.Box(-1, 1, (2, 2), np.int32)

    def dress(self, flat):
        return flat.reshape(2, 2)


@pytest.mark.parametrize(
    ("source", "habits"),
    [
        (Habits, {"simulator": "shared"}),
        (Habits, {"simulator": "shared", "generator": "unseeded global"}),
        (Habits, {"generator": "random.seed(seed)"}),
        (Habits, {"generator": "seeded in the constructor"}),
        (Habits, {"generator": "global seeded in the constructor"}),
        (Habits, {"days": "next day"}),
        (Fractions, {}),
    ],
)
def test_wrong_returns_of_the_first_release_are_not_extended(source, habits):
    with pytest.raises(toddle.InputError, match="wrong returns"):
        check_first_release(resolve_task(source, habits), "gym")


@pytest.mark.parametrize(
    ("generator", "sentence"), [("np_random", None), ("unseeded global", "global"), ("never seeded", "many copies")]
)
def test_other_runs_of_the_first_release_go_on(generator, sentence):
    said = check_first_release(resolve_task(Habits, {"generator": generator}), "gym")
    assert sentence in said if sentence else said is None


def test_a_first_release_run_keeps_its_seeds_if_it_could_take_them():
    seeds = derive(0, range(3))
    assert with_first_release_seeds(resolve_task(Line)).reset_seeds(seeds) == seeds.tolist()
    assert with_first_release_seeds(resolve_task(Habits, {"generator": "RandomState(seed)"})).seed_bits == 31
