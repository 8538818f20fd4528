import shlex
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.wrappers import TimeLimit, TransformReward
from native_tasks import Fuse
from user_envs import Endless, Line

import toddle
from toddle import InputError
from toddle.tasks.resolve import reopen_task, resolve_task

FULL_TRIAL = True


def line_with(**methods):
    return type("Changed", (Line,), methods)


@pytest.mark.parametrize(
    ("task", "arguments", "message"),
    [
        ("Cartpole-v1", {}, 'Did you mean "CartPole-v1"'),
        ("BipedWalk", {}, 'Did you mean "toddle/BipedWalk-v0"'),
        ("Pendulum-v0", {}, 'retired. Use "Pendulum-v1"'),
        ("LunarLander-v2", {}, 'retired. Use "LunarLander-v3"'),
        ("CartPole", {}, "needs a version"),
        ("what is this?", {}, "toddle tasks"),
        ("no_such_module:Env-v0", {}, "Cannot import no_such_module"),
        ("user_envs:Line(size=2)", {}, "Use user_envs:Line, and --env-arg"),
        ("user_envs:Line!", {}, 'Did you mean "Line"'),
        ("user_envs:Lines", {}, 'Did you mean "Line"'),
        ("missing.py:Env", {}, "no task file"),
        ("env.py", {}, "env.py:MyEnv"),
        ("Pendulum-v1", {"gg": 3}, 'no argument "gg". Did you mean "g"'),
        ("Pendulum-v1", {"g": "heavy"}, "failed on its first steps"),
        ("Pendulum-v1", {"max_episode_steps": 3}, "--max-steps"),
        (dict, {}, "made a dict"),
        (Line(), {}, "every worker needs its own"),
        (Endless, {}, "--max-steps"),
        (line_with(reset=lambda self: np.zeros(4)), {}, "reset takes no seed"),
        (line_with(reset=lambda self, seed: np.zeros(4)), {}, "reset does not return two"),
        (line_with(step=lambda self, action: (np.zeros(4), 0, True, {})), {}, "step does not return five"),
        (line_with(reward=lambda self, action: None), {}, "one number, not None"),
        (line_with(reward=lambda self, action: np.ones(2)), {}, "one number, not array"),
        (line_with(dress=lambda self, flat: flat[:1]), {}, "size 1, but its observation_space has size 4"),
    ],
)
def test_refusals_name_cause_and_remedy(task, arguments, message, monkeypatch):
    monkeypatch.setattr("toddle.tasks.trial.episodes._PATIENCE_SECONDS", float("inf"))
    with pytest.raises(InputError, match=message):
        resolve_task(task, arguments)


def test_a_changed_task_loses_its_threshold():
    assert resolve_task("MountainCar-v0", max_steps=200).spec.threshold == -110
    assert resolve_task("MountainCar-v0", {"goal_velocity": 0.01}).spec.threshold is None
    assert resolve_task("MountainCar-v0", max_steps=100, threshold=0).spec.threshold == 0
    summary = toddle.guess("MountainCar-v0", max_steps=100, samples=50, seed=0).summary
    assert summary["solved"] is None
    assert summary["threshold"] is None


@pytest.mark.parametrize("limit", [3, 300])
@pytest.mark.parametrize("task", ["MountainCar-v0", lambda: gymnasium.make("MountainCar-v0"), Endless])
def test_the_step_limit_moves_up_and_down(task, limit):
    env = resolve_task(task, max_steps=limit).make_env()
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(limit)] == [False] * (limit - 1) + [True]


def test_only_the_very_same_task_is_native(monkeypatch):
    class Changed(CartPoleEnv):
        pass

    assert resolve_task("gymnasium:CartPole-v1").native
    assert resolve_task(Fuse).native
    assert not resolve_task(lambda: TransformReward(Fuse().make_env(), lambda reward: -reward)).native
    assert not resolve_task(lambda: TimeLimit(CartPoleEnv(), 9)).native
    monkeypatch.setitem(gymnasium.registry, "CartPole-v1", gymnasium.envs.registration.EnvSpec("CartPole-v1", Changed))
    assert not resolve_task("CartPole-v1").native


@pytest.mark.parametrize(
    ("first_step", "engine"), [(1, "gym"), (60, "auto")], ids=["from the start", "only after the trial"]
)
def test_a_reward_in_an_array_counts_as_its_number(first_step, engine):
    def step(self, action):
        observation, reward, *_ = Line.step(self, action)
        return observation, np.array([reward]) if self.steps >= self.boxed_from else reward, self.steps >= 70, False, {}

    options = {"samples": 3, "episodes": 2, "final_episodes": 2, "workers": 1, "seed": 0, "engine": engine}
    boxed, bare = (toddle.guess(line_with(step=step, boxed_from=n), **options).returns for n in (first_step, 99))
    assert np.array_equal(boxed, bare)


SOURCE = """
from gymnasium.spaces import Box, Discrete
from toddle import NativeTask
from pay_table import PAY

class Paid(NativeTask):
    observation_space, action_space, max_steps = Box(0, 1, (1,)), Discrete(2), 10
    def reset(self, random):
        return (0.0,)
    def step(self, state, action, random):
        return state, {reward}, False
"""


@pytest.fixture
def write_task(tmp_path):
    def write(reward, pay="1"):
        folder = tmp_path / "my tasks é"
        folder.mkdir(exist_ok=True)
        (folder / "pay_table.py").write_text(f"PAY = {pay}")
        (folder / "paid.py").write_text(SOURCE.format(reward=reward), encoding="utf-8-sig", newline="\r\n")
        return f"{folder / 'paid.py'}:Paid"

    return write


@pytest.mark.parametrize("engine", ["native", "gym"])
def test_an_edited_task_or_neighbour_is_never_stale(write_task, engine):
    options = {"samples": 1, "episodes": 1, "final_episodes": 2, "engine": engine, "workers": 1}
    edits = ("PAY", "1"), ("2 * PAY", "1"), ("2 * PAY", "30")
    runs = [toddle.guess(write_task(*edit), **options) for edit in edits]
    assert [run.returns[0, 0] for run in runs] == [10, 20, 600]
    assert len({run.task.spec.fingerprint for run in runs}) == 3


@pytest.mark.parametrize(
    ("reward", "advice"),
    [
        ("1.0 if state[0] > 0 else 0.0", "where"),
        ("max(state[0], 0)", "maximum"),
        ("__import__('math').sin(state[0])", "toddle.lanes"),
        ("(1, 2)[action]", "lookup"),
    ],
)
def test_a_branch_on_lanes_gets_its_line_and_the_remedy(write_task, tmp_path, reward, advice):
    with pytest.raises(InputError, match=rf"(?s)paid.py, line 11:.*return state.*{advice}") as refusal:
        toddle.guess(write_task(reward), out=tmp_path / "run")
    assert len(str(refusal.value).splitlines()) == 3
    assert not (tmp_path / "run").exists()


def test_a_stored_task_runs_no_code_until_it_is_named_again(write_task, tmp_path):
    name = write_task("PAY")
    run = toddle.guess(name, samples=2, out=tmp_path / "run", report=False)
    write_task("PAY", pay=f"open({str(tmp_path / 'ran')!r}, 'w').write('1')")
    assert toddle.load_run(run.folder).task is None
    for attempt in (lambda: toddle.evaluate(run.folder), lambda: reopen_task(run.policy.task)):
        with pytest.raises(InputError) as refusal:
            attempt()
        assert f"--task {shlex.quote(name)}" in str(refusal.value)
    assert not (tmp_path / "ran").exists()
    assert toddle.evaluate(run.folder, name)["score"] == 10
    assert np.isfinite(run.returns).all()


def test_a_mujoco_task_names_the_package_that_it_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio", None)
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.mujoco")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(toddle.InputError, match=r'^[^\n]*imageio is not installed.*pip install "gymnasium\[mujoco\]"'):
        resolve_task("Hopper-v5")
