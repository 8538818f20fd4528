"""Environments as people write them: their arguments, types, imports, life cycle and output."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from user_envs import Line

import toddle
from toddle.core.randomness import derive
from toddle.engines.base import Batch
from toddle.engines.gym.inline import InlineGymEngine
from toddle.engines.gym.player import Environments
from toddle.engines.rollout import roll_out
from toddle.policy.architecture import Architecture
from toddle.tasks.resolve import resolve_task

NEW_WORKERS = FULL_TRIAL = True

QUICK = {"samples": 4, "episodes": 2, "final_episodes": 2, "workers": 1, "seed": 0}


def play(task, episodes=8):
    """The engine's outcome for one random network, and that network as a policy."""
    network = Architecture(inputs=task.observation_space.size, outputs=task.action_space.size)
    batch = Batch(
        network, np.random.default_rng(0).normal(size=(1, network.size)), derive(0, 0), episodes, metrics=True
    )
    with InlineGymEngine(task, 1) as engine:
        return engine.play(batch), task.policy(network, batch.genomes[0])


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3),
        spaces.Discrete(3, start=-1, dtype=np.int16),
        spaces.MultiDiscrete([2, 3], dtype=np.int32),
        spaces.MultiBinary(2),
        spaces.Box(-1, 1, (), np.float64),
        spaces.Box(0, 5, (2,), np.uint8),
    ],
    ids=str,
)
def test_actions_have_the_type_of_a_sample_and_seeds_fit_32_bits(space):
    sample = space.sample()

    class Strict(Line):
        action_space = space

        def reset(self, *, seed=None, options=None):
            assert seed is None or (type(seed) is int and 0 <= seed < 2**31)
            return super().reset(seed=seed)

        def reward(self, action):
            return float((type(action), action.dtype, action.shape) == (type(sample), sample.dtype, sample.shape))

    task = resolve_task(Strict)
    outcome, policy = play(task)
    assert (outcome.returns == 5).all()
    assert roll_out(task, policy, 0).total == 5


@pytest.mark.parametrize("declared", [(2, 2), (4,)])
def test_fractions_in_a_space_of_integers_reach_the_network(declared):
    class Fractions(Line):
        observation_space = spaces.Box(-1, 1, declared, np.int32)

        def dress(self, flat):
            return flat.reshape(2, 2)

    np.testing.assert_array_equal(play(resolve_task(Fractions))[0].returns, play(resolve_task(Line))[0].returns)


def test_a_flag_that_is_missing_counts_as_false():
    class Sometimes(Line):
        def step(self, action):
            won = self.np_random.random() < 0.2
            return self.observe(), float(won), True, False, {"is_success": True, "time": 3.0} if won else {}

    outcome, _ = play(resolve_task(Sometimes), 100)
    np.testing.assert_array_equal(outcome.metrics["is_success"], outcome.returns)
    np.testing.assert_array_equal(outcome.metrics["time"], np.where(outcome.returns, 3, np.nan))


class Popping(Line):
    def __init__(self, config):
        self.pay = config.pop("pay", 1)

    def reward(self, action):
        return float(self.pay)


def test_a_constructor_may_change_its_arguments():
    arguments = {"config": {"pay": 3}}
    task = resolve_task(Popping, arguments)
    assert (play(task)[0].returns == 15).all()
    assert task.spec.env_args == arguments == {"config": {"pay": 3}}
    assert task.reproducible


def test_copies_of_a_heavy_environment_are_few():
    class Heavy(Line):
        def reset(self, *, seed=None, options=None):
            self.prices = np.ones(5_000_000)
            return super().reset(seed=seed)

    with closing(Environments(resolve_task(Line))) as light:
        assert light.grow(128) == 128
    with closing(Environments(replace(resolve_task(Line), make_env=Heavy))) as heavy:
        assert heavy.grow(128) <= 3


def test_an_environment_that_exits_gets_a_message():
    with pytest.raises(toddle.RunError, match=r"(?s)first steps.*test_user_environments.py.*SystemExit"):
        resolve_task(type("Leaving", (Line,), {"reward": lambda self, action: sys.exit(0)}))


def test_mujoco_leaves_no_log(tmp_path, monkeypatch):
    pytest.importorskip("mujoco")
    monkeypatch.chdir(tmp_path)
    run = toddle.guess("HalfCheetah-v5", max_steps=3, **QUICK)
    roll_out(run.task, run.policy, 0)
    assert list(tmp_path.iterdir()) == []


TASK_FILE = """
import ctypes, os, sys, time
import gymnasium
import simulator
from user_envs import Line

simulator.connect()
loaded = False
gymnasium.register("Inner-v0", f"{__name__}:Inner")

def in_worker():
    return any("loky" in word.lower() for word in sys.orig_argv)

def note(word):
    with open("notes", "a") as file:
        print(word, os.getpid(), file=file)

class Inner(Line):
    def __init__(self, fault=None):
        global loaded
        if not loaded:
            simulator.load()
            loaded = True
        os.write(1, b"simulator ready\\n")
        note("made")
        self.fault = fault

    def reward(self, action):
        if self.fault == "crash":
            ctypes.string_at(0)
        if self.fault == "raise" and in_worker():
            raise ValueError("the gearbox jammed")
        if self.fault == "hang" and in_worker():
            note("hanging")
            sum(range(10**15))
        if self.fault == "slow" and in_worker():
            note("hanging")
            time.sleep(60)
        return simulator.pay()

    def close(self):
        note("closed")

def make(fault=None):
    return gymnasium.wrappers.TransformReward(gymnasium.make("Inner-v0", fault=fault), lambda reward: 2 * reward)
"""
SIMULATOR = """
steps = []
def connect(): steps.append("connected")
def load(): steps.append("loaded")
def pay(): return float(steps == ["connected", "loaded"])
"""


@pytest.fixture
def start(tmp_path):
    """Runs the command line on a task file that drives an installed simulator through its default connection."""
    (library := tmp_path / "library").mkdir()
    (library / "simulator.py").write_text(SIMULATOR)
    (tmp_path / "env.py").write_text(TASK_FILE)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(library), *sys.path]), "PYTHONIOENCODING": "cp1252"}

    def started(*arguments):
        options = ["--samples", "30", "--episodes", "2", "--final-episodes", "2", "--workers", "1", "--no-report"]
        command = [sys.executable, "-m", "toddle", "guess", "env.py:make", *options, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes)

    return started


def notes(folder, word):
    lines = (folder / "notes").read_text().splitlines() if (folder / "notes").exists() else []
    return sorted(int(line.split()[1]) for line in lines if line.startswith(word))


def test_a_task_files_world_holds_in_workers_stdout_is_ours_and_all_is_closed(start, tmp_path):
    out, err = start("--json", "--engine", "native").communicate()
    assert json.loads(out)["champion"]["score"] == 10, err
    assert notes(tmp_path, "made") == notes(tmp_path, "closed")


def test_a_name_outside_the_terminals_encoding_is_escaped(start):
    out, err = start("--out", "歩行", "--engine", "gym").communicate()
    assert r"Run: \u6b69\u884c" in out, err


@pytest.mark.parametrize(("fault", "line"), [("raise", 32), ("crash", 30)])
def test_a_failure_gives_the_users_file_and_line(start, tmp_path, fault, line):
    process = start("--env-arg", f"fault={fault}", "--engine", "gym")
    assert f'env.py", line {line}' in process.communicate()[1]
    assert process.returncode
    if fault == "raise":
        assert notes(tmp_path, "made") == notes(tmp_path, "closed")


@pytest.mark.parametrize(("fault", "ending"), [("hang", "kill"), ("slow", "terminate")])
def test_no_worker_outlives_the_program(start, tmp_path, fault, ending):
    with start("--env-arg", f"fault={fault}", "--engine", "gym") as process:
        while not notes(tmp_path, "hanging"):
            assert process.poll() is None
            time.sleep(0.05)
        worker = psutil.Process(notes(tmp_path, "hanging")[0])
        getattr(process, ending)()
    if not gone(worker):
        worker.kill()
        pytest.fail("the worker was left running")
    if fault == "slow" and os.name == "posix":
        assert notes(tmp_path, "made") == notes(tmp_path, "closed")


def gone(process):
    for _ in range(300):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


def test_a_librarys_registration_holds_in_workers(monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Line-v0", gymnasium.envs.registration.EnvSpec("Line-v0", "user_envs:Line"))
    ours, theirs = (
        toddle.guess(source, engine="gym", **QUICK).returns for source in (lambda: gymnasium.make("Line-v0"), Line)
    )
    np.testing.assert_array_equal(ours, theirs)
