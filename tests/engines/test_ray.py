"""A real cluster of two nodes, on loopback."""

import socket
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toddle
from toddle.core.randomness import derive, skipping
from toddle.engines.base import Batch
from toddle.engines.choose import open_engine
from toddle.engines.ray.cluster import local_node, private_start
from toddle.policy.architecture import Architecture
from toddle.tasks.resolve import resolve_task

ray = pytest.importorskip("ray")

TASK_FILE = """
import os, time, gymnasium, numpy as np
from helper import GOAL

class Logged(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))
    def __init__(self, log=None, pause=0.0, breaks=False, victim=None):
        self.log, self.pause, self.breaks, self.victim = log, pause, breaks, victim
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.node = os.environ.get("RAY_RAYLET_PID")
        if self.node and self.log:
            with open(os.path.join(self.log, self.node), "a+") as file:
                print(seed, file=file)
                file.seek(0)
                awaits_death = self.node == self.victim and len(file.readlines()) >= 40
            time.sleep(60 if awaits_death else self.pause)
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), {}
    def step(self, action):
        if self.node and self.breaks:
            raise OSError("the cable came out")
        return np.zeros(1, np.float32), self.np_random.normal() - abs(action[0] - GOAL), True, False, {"a": action[0]}
"""


@pytest.fixture(scope="module")
def cluster():
    from ray.cluster_utils import Cluster

    with private_start():
        nodes = Cluster()
        try:
            # By default Ray takes 15 s to give a silent node up.
            watchful = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
            nodes.add_node(num_cpus=1, _system_config=watchful, **local_node())
            nodes.add_node(num_cpus=1, **local_node())
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()


@pytest.fixture
def task(tmp_path):
    (tmp_path / "helper.py").write_text("GOAL = 0.5")
    (tmp_path / "env.py").write_text(TASK_FILE)
    return f"{tmp_path}/env.py:Logged"


def untimed(run):
    summary = {key: value for key, value in run.summary.items() if "seconds" not in key}
    return summary | {"cells": [cell | {"search_seconds": None} for cell in summary.get("cells", ())]}


@given(st.integers(0, 2**64 - 1), st.integers(0, 10**7))
def test_keys_can_skip_episodes(key, count):
    assert derive(skipping(np.array([key], np.uint64), count), 3) == derive(key, count + 3)


def test_a_cluster_that_is_not_there_is_refused_at_once(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{unused.getsockname()[1]}", "locl"):
            with pytest.raises(toddle.InputError, match="Cannot reach a Ray cluster"):
                toddle.guess("CartPole-v1", ray=address, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_study_on_the_cluster_equals_the_local_one_and_nothing_leaves_loopback(cluster):
    options = {"task": "CartPole-v1", "budget": 200, "final_episodes": 20, "seed": 0}
    file = {"seeds": 2, "options": options, "vary": {"method": ["cma", "guess"]}}
    assert untimed(toddle.study(file, ray=cluster.address)) == untimed(toddle.study(file))
    assert not ray.is_initialized()
    ends, words = [], []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # the study's workers are leaving
            ends += [end for link in child.net_connections() for end in (link.laddr, link.raddr) if end]
            words += child.cmdline()
    assert {end.ip.removeprefix("::ffff:") for end in ends} == {"127.0.0.1"}
    assert not any("dashboard.py" in word for word in words)


def test_one_genomes_episodes_are_shared_out_and_a_tasks_error_comes_back(cluster, task):
    ray.init(cluster.address, log_to_driver=False)  # To show logs, Ray would replace `print` for all later tests.
    batch = Batch(Architecture(inputs=1, outputs=1), np.ones((1, 2), np.float32), derive(0, 0), 9, metrics=True)
    for each in (batch, replace(batch, moments=True)):
        with (
            open_engine(found := resolve_task(task), "gym", 1) as alone,
            open_engine(found, "gym", None, ray=cluster.address) as spread,
        ):
            ours, theirs = alone.play(each), spread.play(each)
            assert spread.workers == 2
        np.testing.assert_equal(
            [ours.returns, ours.steps, ours.observed, ours.metrics],
            [theirs.returns, theirs.steps, theirs.observed, theirs.metrics],
        )
    with pytest.raises(toddle.RunError, match="the cable came out"):
        toddle.guess(task, env_args={"breaks": True}, samples=4, episodes=1, engine="gym", ray=cluster.address)


def test_a_traced_environment_plays_the_same_episodes(cluster):
    task = f"{Path(__file__).parents[1] / 'ordinary_envs.py'}:Inventory"
    options = {"samples": 50, "episodes": 4, "final_episodes": 10, "seed": 1, "max_steps": 12, "engine": "native"}
    local, spread = (toddle.guess(task, ray=address, **options) for address in (None, cluster.address))
    np.testing.assert_array_equal(spread.returns, local.returns)
    assert spread.summary["champion"] == local.summary["champion"]
    assert spread.summary["audit"] == local.summary["audit"]


def test_a_node_killed_in_mid_run_changes_no_result(cluster, task, tmp_path):
    (log := tmp_path / "log").mkdir()
    (victim,) = cluster.worker_nodes
    played_there = log / str(victim.all_processes["raylet"][0].process.pid)
    options = {
        "engine": "gym",
        "samples": 150,
        "episodes": 2,
        "final_episodes": 4,
        "seed": 0,
        "env_args": {"log": str(log), "pause": 0.01, "victim": played_there.name},
    }
    finished = threading.Event()

    def kill_once_it_is_busy():
        while not finished.wait(0.01):
            if played_there.exists() and len(played_there.read_text().split()) >= 40:
                return cluster.remove_node(victim, allow_graceful=False)
        return None

    (killer := threading.Thread(target=kill_once_it_is_busy)).start()
    try:
        run = toddle.guess(task, ray=cluster.address, out=tmp_path / "run", report=False, **options)
    finally:
        finished.set()
        killer.join()
    assert not cluster.worker_nodes
    (survivor,) = set(log.iterdir()) - {played_there}
    assert set(played_there.read_text().split()[20:]) & set(survivor.read_text().split()), "no share was played again"
    local = toddle.guess(task, workers=1, **options)
    np.testing.assert_array_equal(run.returns, local.returns)
    assert untimed(run) | {"run": None} == untimed(local)
    assert "ray" not in run.options
