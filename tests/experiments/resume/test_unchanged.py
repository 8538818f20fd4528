"""`resume` refuses a task whose data has changed, and takes no rounding for a change."""

import json
import sys

import gymnasium
import numpy as np
import pytest

import toddle
from toddle.engines.gym.inline import InlineGymEngine
from toddle.experiments import reference_episodes
from toddle.experiments.resume import unchanged
from toddle.runs.store import Store

FULL_TRIAL = True

QUIET = {"quiet": True, "report": False}
SMALL = {"episodes": 1, "final_episodes": 4, "hidden": (), "seed": 0, "engine": "gym", **QUIET}
DATA = {"start": 0.5, "wind": 0.01, "fee": 0.0, "length": 30, "prize": 1.0, "rounding": 0.0, "chaos": False}
TASK_FILE = """
import gymnasium, pathlib

def make():
    env = gymnasium.make("Pendulum-v1", max_episode_steps=3)
    word = pathlib.Path(__file__).with_name("word.txt").read_text()
    return gymnasium.wrappers.TransformReward(env, lambda reward: reward + {bonus})
"""


class Copycat(gymnasium.Env):
    """Only a policy that follows the sign of its first input at every step wins the prize."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.right, self.x = 0, 0, DATA["start"] * self.np_random.uniform(0.1, 1)
        return self.look(), {}

    def look(self):
        self.sign = self.np_random.choice([-9, 9])
        return np.float32([self.sign, self.x])

    def step(self, action):
        self.steps += 1
        self.right += action[0] * self.sign > 0
        self.x += DATA["wind"] + DATA["rounding"]
        reward = DATA["prize"] * (self.right == DATA["length"]) - DATA["fee"]
        if DATA["chaos"]:
            reward = self.x = (7 * float(self.x) + float(action[0]) / 99) % 1
        return self.look(), reward, self.steps == DATA["length"], False, {}


@pytest.fixture(autouse=True)
def brief_replays(without_workers, monkeypatch):
    monkeypatch.setattr("toddle.tasks.trial.episodes._MOST_EPISODES", 4)
    monkeypatch.setattr(reference_episodes, "_MOST_EPISODES", 4)
    monkeypatch.setattr(unchanged, "differs_between_processes", lambda task: False)


def guessed(folder, task=Copycat):
    return toddle.guess(task, samples=6, out=folder, **SMALL)


def as_version_3(folder):
    record = json.loads((folder / "run.json").read_text())
    del record["checksum"], record["arrays"]["reference-0"], record["libraries"]["python"]
    (folder / "run.json").write_text(json.dumps(record | {"version": 3, "first_version": 3}))


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"start": 0.6}, "another observation at its reset"),
        ({"wind": 0.011}, "another observation at step 1"),
        ({"fee": 1e-6}, "another reward at step 1"),
        ({"length": 31}, "another ending at step 30"),
        ({"prize": 2.0}, "a stored return of 1 is now 2"),
    ],
)
def test_changed_data_is_refused_and_changes_nothing(change, found, elsewhere, tmp_path, monkeypatch):
    guessed(tmp_path)
    before = (tmp_path / "run.json").read_bytes()
    for name, value in change.items():
        monkeypatch.setitem(DATA, name, value)
    if elsewhere:
        monkeypatch.setattr(reference_episodes, "_platform", lambda: "another")
    with pytest.raises(toddle.InputError, match=found):
        toddle.resume(tmp_path, task=Copycat, samples=9, **QUIET)
    assert (tmp_path / "run.json").read_bytes() == before


@pytest.mark.parametrize("change", ["wind", "prize"])
def test_a_study_with_changed_data_is_refused(change, tmp_path, monkeypatch):
    toddle.study({"command": "guess", "seeds": 1}, task=Copycat, samples=6, out=tmp_path, **SMALL)
    toddle.resume(tmp_path, task=Copycat, seeds=2, **QUIET)
    monkeypatch.setitem(DATA, change, 3.0)
    with pytest.raises(toddle.InputError, match="data that it reads"):
        toddle.resume(tmp_path, task=Copycat, seeds=3, **QUIET)


def test_a_run_that_stopped_before_any_result_is_checked_too(tmp_path, monkeypatch):
    with monkeypatch.context() as stop, pytest.raises(SystemExit):
        stop.setattr(InlineGymEngine, "play", lambda *_: sys.exit())
        guessed(tmp_path)
    monkeypatch.setitem(DATA, "wind", 0.01001)
    with pytest.raises(toddle.InputError, match="another observation"):
        toddle.resume(tmp_path, task=Copycat, **QUIET)


def test_rounding_that_chaos_magnifies_is_no_change(tmp_path, monkeypatch):
    monkeypatch.setitem(DATA, "chaos", True)
    returns = guessed(tmp_path).returns
    monkeypatch.setitem(DATA, "rounding", 2e-16)
    monkeypatch.setattr(reference_episodes, "_platform", lambda: "another")
    assert abs(toddle.guess(Copycat, samples=6, **SMALL).returns - returns).max() > 0.1
    assert len(toddle.resume(tmp_path, task=Copycat, samples=9, **QUIET).returns) == 9


def test_an_older_run_is_checked_by_its_returns_and_then_gains_reference_episodes(tmp_path, monkeypatch):
    as_version_3(guessed(tmp_path).folder)
    with monkeypatch.context() as edit, pytest.raises(toddle.InputError, match="a stored return"):
        edit.setitem(DATA, "fee", 0.1)
        toddle.resume(tmp_path, task=Copycat, samples=9, **QUIET)
    toddle.resume(tmp_path, task=Copycat, samples=9, **QUIET)
    assert "reference-0" in Store.open(tmp_path).names


class Unseeded(Copycat):
    toddle_independence = "none"


def test_a_run_that_cannot_be_replayed_resumes_and_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("toddle.engines.gym.inline.refuse_unless_spreadable", lambda task: None)
    guessed(tmp_path, Unseeded)
    assert len(toddle.resume(tmp_path, task=Unseeded, samples=9, report=False).returns) == 9
    assert "cannot be replayed" in capsys.readouterr().err


def test_a_changed_file_is_refused_unless_each_process_has_its_own_episodes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(unchanged, "differs_between_processes", reference_episodes.differs_between_processes)

    def resumed(name, bonus):
        (file := tmp_path / f"{name}.py").write_text(TASK_FILE.format(bonus=bonus))
        (tmp_path / "word.txt").write_text("one")
        guessed(tmp_path / name, f"{file}:make")
        (tmp_path / "word.txt").write_text("three")
        return toddle.resume(tmp_path / name, task=f"{file}:make", samples=9, report=False)

    with pytest.raises(toddle.InputError, match="another reward"):
        resumed("counted", "len(word)")
    assert len(resumed("hashed", "hash(word)").returns) == 9
    assert "Each process plays other episodes" in capsys.readouterr().err


def test_an_edited_policy_is_not_taken_for_a_changed_task(tmp_path):
    file = guessed(tmp_path).folder / "policy.json"
    policy = json.loads(file.read_text())
    del policy["checksum"]
    file.write_text(json.dumps(policy | {"genome": [0, 0, 0]}))
    assert len(toddle.resume(tmp_path, task=Copycat, samples=9, **QUIET).returns) == 9


def test_a_script_from_another_python_is_judged_by_the_replay(tmp_path, monkeypatch):
    def script(source):
        exec(
            f"class Task(Copycat):\n    def close(self): {source}",
            scope := {"__name__": "__main__", "Copycat": Copycat},
        )
        return scope["Task"]

    guessed(tmp_path, script("pass"))
    with pytest.raises(toddle.InputError, match="not the task as this run met it"):
        toddle.resume(tmp_path, task=script("return 1"), samples=9, **QUIET)
    as_version_3(tmp_path)
    assert len(toddle.resume(tmp_path, task=script("return 1"), samples=9, **QUIET).returns) == 9
    monkeypatch.setitem(DATA, "wind", 0.5)
    with pytest.raises(toddle.InputError, match="data that it reads"):
        toddle.resume(tmp_path, task=script("return 1"), samples=12, **QUIET)
