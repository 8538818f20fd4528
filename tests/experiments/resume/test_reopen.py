"""However a run is stopped, it ends as an unbroken one does."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count

import numpy as np
import pytest
from searching import SCORE_METHODS
from toy_tasks import Aim

import toddle
from toddle.core.errors import InputError, RunError
from toddle.engines.base import Engine
from toddle.engines.compiled.native import NativeEngine
from toddle.runs.store import Store

pytestmark = pytest.mark.usefixtures("without_workers")

QUIET = {"quiet": True, "report": False, "workers": 1}
SMALL = {"hidden": (2,), "seed": 0, "final_episodes": 20, **QUIET}
TASK_FILE = """
import gymnasium

def make():
    return gymnasium.make("CartPole-v1", max_episode_steps=20)
"""


def result(run):
    summary = {name: value for name, value in run.summary.items() if name not in ("run", "search_seconds")}
    stored = run.policy.stored().model_dump()
    table = run.store.table("generations") or run.store.table("returns")
    return summary, stored, {name: values.tolist() for name, values in table.items() if name != "seconds"}


def interrupt(monkeypatch, batches):
    """Make the native engine raise KeyboardInterrupt at each of these calls."""
    calls, play = count(1), NativeEngine.play

    def interrupting(engine, batch):
        if next(calls) in batches:
            raise KeyboardInterrupt
        return play(engine, batch)

    monkeypatch.setattr(NativeEngine, "play", interrupting)


@pytest.mark.parametrize("method", SCORE_METHODS)
def test_extending_a_finished_run_equals_a_straight_one(method, tmp_path):
    toddle.evolve("Acrobot-v1", method=method, budget=900, out=tmp_path / "run", **SMALL)
    extended = toddle.resume(tmp_path / "run", budget=2500, **QUIET)
    assert result(extended) == result(toddle.evolve("Acrobot-v1", method=method, budget=2500, **SMALL))


def test_a_robot_saves_after_every_trial_and_repeats_none(monkeypatch, tmp_path):
    options = {"settings": {"guesses": 4, "population": 4}, "episodes": 1, "generations": 4, "target": -100, **SMALL}
    straight = toddle.evolve("Acrobot-v1", **options)
    monkeypatch.setattr(Engine, "checkpoint_seconds", 0)
    monkeypatch.setattr(NativeEngine, "first_batch", lambda *_: 1)
    # Every second batch is interrupted, so the run ends only if each single trial is kept.
    interrupt(monkeypatch, range(1, 34, 2))
    with pytest.raises(KeyboardInterrupt):
        toddle.evolve("Acrobot-v1", out=tmp_path / "run", **options)
    for _ in range(16):
        with pytest.raises(KeyboardInterrupt):
            toddle.resume(tmp_path / "run", **QUIET)
    assert Store.open(tmp_path / "run").record.progress["generations"] >= 3
    assert result(toddle.resume(tmp_path / "run", **QUIET)) == result(straight)


def test_a_run_from_a_policy_resumes_without_its_file(tmp_path):
    toddle.evolve("Acrobot-v1", budget=300, **SMALL).policy.save(origin := tmp_path / "origin.json")
    options = {"start_from": origin, "seed": 1, **QUIET}
    straight = toddle.evolve("Acrobot-v1", budget=900, **options)
    toddle.evolve("Acrobot-v1", budget=300, out=tmp_path / "run", **options)
    origin.unlink()
    assert result(toddle.resume(tmp_path / "run", budget=900, **QUIET)) == result(straight)


def test_a_reached_target_is_kept_until_a_higher_one_is_given(tmp_path):
    first = toddle.evolve("Acrobot-v1", target=-150, out=tmp_path / "run", **SMALL)
    with pytest.raises(InputError, match="higher --target"):
        toddle.resume(tmp_path / "run", budget=10**6, **QUIET)
    second = toddle.resume(tmp_path / "run", target=-85, **QUIET).summary
    assert second["stopped_by"] == "target" and second["generations"] > first.summary["generations"]


def test_a_guess_run_resumes_and_extends(monkeypatch, tmp_path):
    straight = toddle.guess("CartPole-v1", samples=300, **SMALL)
    monkeypatch.setattr(NativeEngine, "first_batch", lambda *_: 5)
    interrupt(monkeypatch, [2])
    with pytest.raises(KeyboardInterrupt):
        toddle.guess("CartPole-v1", samples=100, out=tmp_path / "run", **SMALL)
    assert toddle.resume(tmp_path / "run", **QUIET).returns.shape == (100, 20)
    assert result(toddle.resume(tmp_path / "run", samples=300, **QUIET)) == result(straight)


@pytest.mark.parametrize("writes", [5, 6, 7, 8])
def test_a_full_disk_loses_nothing_that_was_saved(writes, monkeypatch, tmp_path):
    calls, fsync = count(), os.fsync

    def filling(file):
        if next(calls) >= writes:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(file)

    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"):
        patch.setattr(Engine, "checkpoint_seconds", 0)
        patch.setattr(os, "fsync", filling)
        toddle.evolve("Acrobot-v1", budget=500, out=tmp_path / "run", **SMALL)
    resumed = toddle.resume(tmp_path / "run", **QUIET)
    assert result(resumed) == result(toddle.evolve("Acrobot-v1", budget=500, **SMALL))


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_killed_command_resumes_and_a_live_one_holds_its_folder(sent, status, tmp_path):
    folder = tmp_path / "run"
    often = "from toddle.engines.base import Engine; Engine.checkpoint_seconds = 0.02; import toddle.cli as c; c.main()"
    options = ["--hidden=2", "--seed=0", "--final-episodes=20", "--workers=1", "--seconds=100", f"--out={folder}"]
    with subprocess.Popen(
        [sys.executable, "-c", often, "evolve", "Acrobot-v1", *options], stderr=subprocess.PIPE
    ) as child:
        try:
            while child.poll() is None and not (folder / "policy.json").exists():
                time.sleep(0.01)
            with pytest.raises(InputError, match="Another process"):
                toddle.resume(folder)
        finally:
            child.send_signal(sent)
        assert child.wait() == status
        assert sent == signal.SIGKILL or b"toddle resume" in child.stderr.read()
    budget = Store.open(folder).record.progress["episodes"] + 2000
    resumed = toddle.resume(folder, budget=budget, **QUIET)
    assert result(resumed) == result(toddle.evolve("Acrobot-v1", budget=budget, **SMALL))


def test_a_task_file_must_be_named_again_and_unchanged(tmp_path):
    (file := tmp_path / "short.py").write_text(TASK_FILE)
    task, folder = f"{file}:make", tmp_path / "run"
    toddle.evolve(task, engine="gym", generations=1, out=folder, **SMALL)
    with pytest.raises(InputError, match=f"toddle resume {folder} .*--task"):
        toddle.resume(folder, generations=2, **QUIET)
    assert toddle.resume(folder, task=task, generations=2, **QUIET).summary["generations"] == 2
    file.write_text(TASK_FILE.replace("20", "20, sutton_barto_reward=True"))
    with pytest.raises(InputError, match="not the task as this run met it"):
        toddle.resume(folder, task=task, generations=3, **QUIET)


def test_a_changed_robot_file_is_refused(tmp_path):
    pytest.importorskip("mujoco")
    from toddle.biped.robot import Robot

    (file := tmp_path / "robot.toml").write_text(Robot().toml())
    options = SMALL | {"method": "hill-climb", "final_episodes": 2, "env_args": {"robot": str(file)}}
    options["engine"] = "mujoco"
    toddle.evolve("toddle/Biped-v0", generations=1, out=tmp_path / "run", **options)
    file.write_text(Robot().toml().replace("4.8", "6.0"))
    with pytest.raises(InputError, match="robot file"):
        toddle.resume(tmp_path / "run", generations=2, **QUIET)


@pytest.mark.parametrize("stopped_at_once", [False, True])
def test_a_run_keeps_the_mirror_of_the_policy_that_it_started_from(stopped_at_once, monkeypatch, tmp_path):
    pytest.importorskip("mujoco")
    from toddle.biped.engines.mujoco import MujocoEngine
    from toddle.biped.robot import Robot

    def stop(*_):
        raise KeyboardInterrupt

    (file := tmp_path / "robot.toml").write_text(Robot(right_hip={"low": 0, "high": 180}).toml())
    options = {"start_from": "walker", "env_args": {"robot": str(file)}, "max_steps": 6, "method": "hill-climb"}
    options |= {"seed": 0, "final_episodes": 2, "engine": "mujoco", **QUIET}
    straight = toddle.evolve("toddle/Biped-v0", generations=2, **options)
    assert straight.policy.architecture.mirror.steps != straight.policy.task.details["mirror"]["steps"]
    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        if stopped_at_once:
            patch.setattr(MujocoEngine, "play", stop)
        toddle.evolve("toddle/Biped-v0", generations=1, out=tmp_path / "run", **options)
    assert result(toddle.resume(tmp_path / "run", generations=2, **QUIET)) == result(straight)


class Walk(toddle.Searcher):
    def __init__(self, start, settings=None):
        super().__init__(start, settings)
        self.place = np.zeros(start.size)

    def ask(self):
        self.place = self.place + self.random.normal(size=self.start.size)
        return [self.place]

    def tell(self, scores):
        pass


def test_a_users_searcher_resumes_when_given_again(tmp_path):
    toddle.evolve(Aim, method=Walk, engine="gym", generations=3, out=tmp_path / "run", **SMALL)
    with pytest.raises(InputError, match="method=Walk"):
        toddle.resume(tmp_path / "run", task=Aim, generations=6, **QUIET)
    resumed = toddle.resume(tmp_path / "run", task=Aim, method=Walk, generations=6, **QUIET)
    assert result(resumed) == result(toddle.evolve(Aim, method=Walk, engine="gym", generations=6, **SMALL))


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({}, None),
        ({"budget": 50}, "is at .* already"),
        ({"samples": 5}, "has no --samples"),
        ({"task": "Pendulum-v1", "budget": 900}, "not the task"),
        ({"method": "es", "budget": 900}, "keeps its method"),
        ({"hidden": 4}, "not known"),
    ],
)
def test_a_resume_that_cannot_or_need_not_work_changes_nothing(asked, message, tmp_path):
    toddle.evolve("Acrobot-v1", budget=200, out=tmp_path / "run", **SMALL)
    before = json.loads((tmp_path / "run" / "run.json").read_text())
    if message:
        with pytest.raises(InputError, match=message):
            toddle.resume(tmp_path / "run", **asked, **QUIET)
    else:
        toddle.resume(tmp_path / "run", **QUIET)
    assert json.loads((tmp_path / "run" / "run.json").read_text()) == before
