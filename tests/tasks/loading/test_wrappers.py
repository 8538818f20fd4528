"""--wrapper: what is typed, what is played, what is stored, and what a stored file may not do."""

import json
import shlex
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation
from hypothesis import given
from hypothesis import strategies as st

import toddle
from toddle.cli import main
from toddle.core.errors import InputError
from toddle.core.wrapper_call import WrapperCall
from toddle.experiments.options import GuessOptions
from toddle.policy.inputs_outputs import flattener
from toddle.report.command import command_line
from toddle.tasks.resolve import resolve_task

FULL_TRIAL = True

STACK = "gymnasium.wrappers:FrameStackObservation(stack_size=3)"
SMALL = {"samples": 4, "episodes": 2, "final_episodes": 2, "seed": 0, "workers": 1, "quiet": True, "report": False}
PAY = """
import gymnasium
open("ran", "a").close()

class Pay(gymnasium.RewardWrapper):
    def __init__(self, env, factor=1):
        super().__init__(env)
        self.factor = factor

    def reward(self, reward):
        return self.factor * reward
"""
literals = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda items: st.lists(items, max_size=3) | st.tuples(items, items) | st.dictionaries(st.integers(), items),
    max_leaves=5,
)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@given(literals, literals)
def test_any_literal_survives_being_stored(first, second):
    stored = str(WrapperCall.named(f" C:\\a b\\w.py:Name ({first!r}, size = {second!r}) "))
    call = WrapperCall.named(stored)
    assert (call.home, call.arguments(), str(call)) == ("C:\\a b\\w.py", ([first], {"size": second}), stored)


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [
        ("FlattenObservation", "module:Name"),
        ("a:B(size=open('ran', 'w'))", "literals"),
        ("a:B(1)(2)", "literals"),
        ("a:B(**{'size': 1})", "literals"),
        ("a:B(size=1, size=2)", "literals"),
        ("a:B(size=1", "module:Name"),
        ("a:B(api_key='hunter2')", "secret"),
        ("a:B(api_key=hunter2)", "literals"),
        (lambda env: env, "top of a module"),
        ("gymnasium.wrappers:FrameStackObservation", "'stack_size'. Its arguments go in brackets"),
        ("gymnasium.wrappers:FlatenObservation", 'Did you mean "FlattenObservation"'),
        ("gymnasium.wrappers:TimeLimit(5)", "--max-steps"),
        ("gymnasium.wrappers:NormalizeObservation", "--scale-observations"),
        ("builtins:repr", "not a Gymnasium environment"),
    ],
)
def test_a_wrapper_that_cannot_work_is_refused(wrapper, message, tmp_path):
    with pytest.raises(InputError, match=message) as refusal:
        toddle.guess("CartPole-v1", wrapper=wrapper, **SMALL)
    assert "hunter2" not in str(refusal.value)
    assert not (tmp_path / "ran").exists()


def test_classes_and_partials_are_stored_as_text():
    assert GuessOptions(wrappers=[partial(FrameStackObservation, stack_size=3)]).wrappers == [STACK]


def test_the_task_is_the_wrapped_environment():
    task = resolve_task("CartPole-v1", wrappers=[STACK, "gymnasium.wrappers:FlattenObservation"])
    truth = FrameStackObservation(gymnasium.make("CartPole-v1"), 3)
    assert np.array_equal(task.make_env().reset(seed=5)[0], truth.reset(seed=5)[0].ravel())
    assert (task.native, task.spec.threshold, task.spec.names_code) == (None, 475, False)
    assert task.spec.short_label == "CartPole-v1 + FrameStack(3) + Flatten"


def test_a_wrapper_that_changes_rewards_loses_the_threshold():
    spec = resolve_task("CartPole-v1", wrappers=["gymnasium.wrappers:ClipReward(max_reward=0.5)"]).spec
    assert spec.threshold is None
    assert "ClipReward" in spec.threshold_note


def test_a_wrapper_from_a_file_is_played_stored_and_run_only_when_named(tmp_path, capsys):
    (tmp_path / "pay.py").write_text(PAY)
    named = "pay.py:Pay(factor=-2)"
    run = toddle.guess("Pendulum-v1", wrappers=named, max_steps=5, engine="gym", out="run", **SMALL)
    assert (run.returns > 0).all()  # Pendulum's own rewards are negative.
    assert run.summary["wrappers"] == [named]
    assert "Pendulum-v1 + Pay(factor=-2)" in run.summary["verdict"]
    assert f"--wrapper {shlex.quote(named)}" in command_line("guess", GuessOptions, run.options)

    (tmp_path / "ran").unlink()
    assert toddle.load_run("run").task is None
    for attempt in (
        lambda: toddle.evaluate("run"),
        lambda: toddle.evaluate("run", task="Pendulum-v1"),
        lambda: toddle.replay("run", "a.gif"),
        lambda: toddle.resume("run", samples=5),
    ):
        with pytest.raises(InputError, match=r"--wrapper 'pay.py:Pay\(factor=-2\)'"):
            attempt()
    with pytest.raises(InputError, match="keeps its wrappers"):
        toddle.resume("run", samples=5, wrappers="pay.py:Pay(factor=3)")
    assert not (tmp_path / "ran").exists()

    with pytest.raises(SystemExit):
        main(["eval", "run", "--wrapper", named, "--episodes", "2", "--workers", "1", "--json"])
    assert json.loads(capsys.readouterr().out)["score"] > 0
    (tmp_path / "pay.py").write_text(PAY + "# edited")
    with pytest.raises(InputError, match="not the task as this run met it"):
        toddle.resume("run", samples=5, wrappers=named)


def test_only_gymnasiums_harmless_wrappers_run_on_a_stored_files_word():
    assert not WrapperCall.named(STACK).names_code
    for text in (
        "gymnasium.wrappers:RecordVideo('folder')",
        "gymnasium.wrappers:importlib",
        "other:FlattenObservation",
    ):
        assert WrapperCall.named(text).names_code


class Briefed(gymnasium.Env):
    observation_space = spaces.Dict({"place": spaces.Discrete(3), "mission": spaces.Text(9)})
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return {"place": 0, "mission": "go"}, {}

    def step(self, action):
        return {"place": 1, "mission": "go"}, 0.0, True, False, {}


class Listed(Briefed):
    observation_space = spaces.Dict({"place": spaces.Discrete(3), "mission": spaces.Sequence(spaces.Discrete(2))})


def test_text_beside_numbers_is_left_out_and_that_is_said():
    task = resolve_task(Briefed)
    assert flattener(task.observation_space)(task.make_env().reset()[0]).tolist() == [1, 0, 0]
    assert 'do not read the text "mission"' in task.notes[0]


def test_an_entry_point_registers_its_namespace(tmp_path, monkeypatch):
    (tmp_path / "plugged-1.dist-info").mkdir()
    (tmp_path / "plugged-1.dist-info/METADATA").write_text("Name: plugged\nVersion: 1")
    (tmp_path / "plugged-1.dist-info/entry_points.txt").write_text("[gymnasium.envs]\nPlugged = plugged:register")
    register = "gymnasium.register('Plugged/Pole-v0', 'gymnasium.envs.classic_control:CartPoleEnv', 1, False, 9)"
    (tmp_path / "plugged.py").write_text(f"import gymnasium\ndef register(): {register}")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("Plugged/Pole-v0", "plugged:Plugged/Pole-v0"):
        assert resolve_task(name).spec.max_steps == 9
        del gymnasium.registry["Plugged/Pole-v0"]


def test_the_wrapper_that_an_error_suggests_works():
    with pytest.raises(InputError, match="--wrapper") as refusal:
        resolve_task(Listed)
    _, suggested = shlex.split(str(refusal.value).splitlines()[-1])
    assert resolve_task(Listed, wrappers=[suggested]).observation_space.size == 3


@pytest.mark.parametrize(("name", "module"), [("MiniGrid-Nowhere-v0", "minigrid"), ("Nowhere-v0", "my_package")])
def test_an_unknown_id_suggests_its_module(name, module):
    with pytest.raises(InputError, match=f"module:Id, as in {module}:{name}"):
        resolve_task(name)
