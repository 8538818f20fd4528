"""Real environments in workers: the same results as in one process, and no process left behind."""

import gc
import os
import random
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from vector_envs import Walk, assert_same, exact_actions, play

import toddle

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


def real(task, count, workers, **options):
    return toddle.make_vec(task, count, engine="gym", workers=workers, **options)


class Ragged(Walk):
    """Its info has entries that come and go, or change their type, and its observations have text."""

    observation_space = spaces.Dict(state=Walk.observation_space, mission=spaces.Text(5))

    def step(self, action):
        *outcome, info = super().step(action)
        info["drawn"] = 1 if action[0] > 0 else self.np_random.random()
        if action[1] > 0:
            info["more"] = {"word": "far", "row": np.arange(3) * self.steps}
        return *outcome, info

    def observe(self):
        return {"state": super().observe(), "mission": "go"}


class Thrifty(Walk):
    """Uses one array and one dict for all its steps, keeps its action, and spoils it."""

    def __init__(self):
        self.observation, self.info = np.zeros(2, np.float32), {"trail": []}

    def reset(self, *, seed=None, options=None):
        self.info["trail"].clear()
        return super().reset(seed=seed)[0], self.info

    def step(self, action):
        outcome = super().step(action)[:4]
        self.info["trail"].append(self.position)
        action[:] = 0
        return *outcome, self.info

    def observe(self):
        self.observation[:] = super().observe()
        return self.observation


class Gambler(Walk):
    def push(self, action):
        return random.random() - np.random.normal()


class Squatter(Walk):
    """All its copies in a process share one position."""

    position = property(lambda self: Squatter.shared, lambda self, value: setattr(Squatter, "shared", value))


class Fragile(Walk):
    trouble = None

    def step(self, action):
        if self.trouble == "error":
            raise KeyError("the wheel came off")
        if self.trouble == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        if self.trouble == "interrupt":
            os.kill(self.parent, signal.SIGINT)
            time.sleep(0.3)
        return super().step(action)

    def process(self):
        return os.getpid()

    def lock(self):
        return threading.Lock()


def have_ended(processes):
    def alive(process):
        try:
            return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 20
    while any(map(alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not any(map(alive, processes))


@pytest.mark.parametrize(("task", "workers"), [(Ragged, 3), ("Hopper-v5", 2), ("BipedalWalker-v3", 1)])
def test_random_tasks_give_what_sync_vector_env_gives(task, workers):
    def make():
        return gymnasium.make(task, max_episode_steps=7) if isinstance(task, str) else task()

    if task == "BipedalWalker-v3":
        pytest.importorskip("Box2D")
    with real(task, 4, workers, max_steps=7) as ours:
        theirs = SyncVectorEnv([make] * 4)
        for mode in AutoresetMode:
            ours.autoreset_mode = theirs.autoreset_mode = theirs.metadata["autoreset_mode"] = mode
            actions, early = exact_actions(theirs, 0, 16), {2: np.arange(4) == 3}
            assert_same(play(ours, 3, actions, early), play(theirs, 3, actions, early))


def test_an_environment_that_reuses_its_arrays_changes_neither_results_nor_actions():
    with real(Thrifty, 1, 1, autoreset_mode="SameStep") as envs:
        first, second = play(envs, 0, actions := np.ones((2, 1, 2), np.float32))[1:]
    assert actions.all()
    assert (first[0].tolist(), first[4]["trail"][0]) == ([[1.5, 1]], [1.5])
    assert (second[4]["final_obs"][0].tolist(), second[4]["final_info"]["trail"][0]) == ([3, 2], [1.5, 3])


def test_each_environment_has_the_global_generators_to_itself():
    def positions(count, workers):
        with real(Gambler, count, workers) as envs:
            assert envs.workers == workers
            return np.array([given[0][:3, 0] for given in play(envs, 1, np.zeros((12, count, 2)))])

    np.random.seed(0)
    alone = positions(3, 1)
    assert np.random.random() == np.random.RandomState(0).random()
    assert_same(alone, positions(4, 2))
    assert len(set(alone[1])) == 3


def test_copies_that_share_state_get_a_process_each():
    theirs = SyncVectorEnv([Walk] * 2)
    with real(Squatter, 2, 1) as envs:
        assert_same(play(envs, 0, actions := exact_actions(theirs, 0, 10)), play(theirs, 0, actions))
    with pytest.raises(toddle.InputError, match="needs a process of its own"):
        real(Squatter, 1000, None)


def test_cheap_steps_are_played_in_this_process():
    with real("CartPole-v1", 8, None) as envs:
        assert envs.workers == 1


def test_options_attributes_and_methods_reach_the_workers():
    with real("CartPole-v1", 3, 2) as ours:
        theirs = gymnasium.make_vec("CartPole-v1", 3, "sync")
        for envs in (ours, theirs):
            envs.set_attr("gravity", [1.0, 2.0, 3.0])
            envs.call("set_wrapper_attr", "force_mag", value=5.0)
        assert_same(*(envs.reset(seed=0, options={"low": 0.1, "high": 0.2}) for envs in (ours, theirs)))
        assert_same(*(envs.step(np.ones(3, int)) for envs in (ours, theirs)))
        assert ours.get_attr("gravity") == (1.0, 2.0, 3.0)


@pytest.mark.parametrize("workers", [1, 2])
def test_an_error_shows_the_users_line_and_a_reset_recovers(workers):
    with real(Fragile, 2, workers) as envs:
        envs.reset()
        envs.set_attr("trouble", [None, "error"])
        with pytest.raises(toddle.RunError, match=r"(?s)test_real\.py.*in step.*the wheel came off"):
            envs.step(np.ones((2, 2)))
        with pytest.raises(toddle.InputError, match="Reset all"):
            envs.step(np.ones((2, 2)))
        envs.set_attr("trouble", None)
        assert play(envs, 0, np.ones((1, 2, 2)))[1][0].tolist() == [[1.5, 1]] * 2


def test_workers_outlive_ctrl_c_and_what_cannot_be_sent_but_not_a_crash(request):
    # A process that was started in the background ignores Ctrl-C.
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )
    envs = real(Fragile, 2, 2)
    processes = envs.call("process")
    with pytest.raises(toddle.RunError, match="cannot leave its worker"):
        envs.call("lock")
    with pytest.raises(toddle.InputError, match="cannot be sent"):
        envs.set_attr("trouble", threading.Lock())
    envs.set_attr("parent", os.getpid())
    envs.set_attr("trouble", [None, "interrupt"])
    envs.reset()
    with pytest.raises(KeyboardInterrupt):
        envs.step(np.ones((2, 2)))
    assert not envs.reset()[0].any()
    envs.set_attr("trouble", ["crash", None])
    with pytest.raises(toddle.RunError, match=r"(?s)A worker died.*Segmentation fault.*in step"):
        envs.step(np.ones((2, 2)))
    assert have_ended(processes)
    envs.close()


def test_workers_end_when_their_environments_are_collected():
    processes = real(Fragile, 2, 2).call("process")
    gc.collect()
    assert have_ended(processes)


SCRIPT = """
import os, sys, gymnasium, toddle

class Own(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None): return 0, {}
    def step(self, action): return int(action), 1.0, True, False, {}
    def process(self): return os.getpid()
    def close(self): open(f"closed-{os.getpid()}", "w").close()

envs = toddle.make_vec(Own, 2, engine="gym", workers=2)
print(*envs.call("process"), flush=True)
"""


@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), 9)"])
def test_a_script_needs_no_guard_and_leaves_no_worker(ending, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT + ending)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    processes = list(map(int, done.stdout.split()))
    assert (len(set(processes)), done.returncode) == (2, -9 if ending else 0), done.stderr
    assert have_ended(processes)
    assert all((tmp_path / f"closed-{process}").exists() for process in processes)
