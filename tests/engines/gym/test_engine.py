"""What only real environments in worker processes can get wrong."""

import os
import subprocess
import sys
import time

import gymnasium
import numpy as np
import pytest
from user_envs import Fragile, Grid, Line, Named, Paired, Reusing

import toddle
from toddle.core.randomness import derive
from toddle.engines.base import Batch
from toddle.engines.choose import open_engine
from toddle.engines.gym.player import GymPlayer
from toddle.policy.architecture import Architecture
from toddle.policy.priors import Guesses
from toddle.tasks.resolve import resolve_task

NEW_WORKERS = FULL_TRIAL = True


def batch_for(task, keys):
    network = Architecture(inputs=task.observation_space.size, outputs=task.action_space.size)
    genomes = Guesses(network, "normal", 1.0, 3, range(1)).draw().repeat(len(keys), axis=0)
    return Batch(network, genomes, derive(0, keys), 1, metrics=True)


def play_here(task, keys, slots):
    return GymPlayer(task).play(batch_for(task, keys), range(len(keys)), slots)


@pytest.mark.parametrize("kind", [Grid, Named, Paired, Reusing])
def test_every_observation_space_equals_its_flat_form(kind, tmp_path):
    task, flat = resolve_task(kind), play_here(resolve_task(Line), range(7), slots=1)
    np.testing.assert_array_equal(play_here(task, range(7), slots=3).returns, flat.returns)
    assert flat.metrics[0] == {"steps": 5}

    batch = batch_for(task, [0])
    task.policy(batch.architecture, batch.genomes[0]).save(tmp_path / "policy.json")
    policy, env, total = toddle.Policy.load(tmp_path / "policy.json"), kind(), 0
    observation, _ = env.reset(seed=int(derive(batch.keys, 0)[0]) >> 33)
    for _ in range(5):
        observation, reward, *_ = env.step(policy.act(observation))
        total += reward
    assert total == flat.returns[0]


@pytest.mark.parametrize("name", ["LunarLander-v3", "BipedalWalker-v3"])
def test_seeds_a_b_a_in_one_environment(name):
    pytest.importorskip("Box2D")
    first, _, again = play_here(resolve_task(name, max_steps=300), [1, 2, 1], slots=1).returns
    assert first == again


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("raise", r"(?s)user_envs.py.*in reward.*the gearbox jammed"),
        ("crash", r"(?s)worker died.*user_envs.py.*in reward.*SIGSEGV"),
        ("kill", r"(?s)worker died.*SIGKILL"),
    ],
)
def test_a_failing_worker_is_explained_and_finished_work_is_kept(how, message, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_PARENT", str(os.getpid()))
    with pytest.raises(toddle.RunError, match=message):
        toddle.guess(Fragile, env_args={"how": how, "after": 100}, episodes=2, workers=1, out=tmp_path / "run")
    kept = toddle.load_run(tmp_path / "run").returns
    assert len(kept) > 0
    assert (kept == 5).all()


def test_an_episode_that_never_ends_asks_for_a_limit(monkeypatch):
    monkeypatch.setattr("toddle.engines.gym.round.LONGEST_UNLIMITED_EPISODE", 3)
    with pytest.raises(toddle.InputError, match="--max-steps"):
        play_here(resolve_task(Line), [0], slots=1)


class Clocked(Line):
    def step(self, action):
        self.stepped_at = time.time()
        return super().step(action)


def test_the_native_engine_refuses_what_it_cannot_play():
    with pytest.raises(toddle.InputError, match="--engine auto"):
        open_engine(resolve_task(Clocked), "native", 1)


SCRIPT = """
import multiprocessing, gymnasium, toddle, user_envs
multiprocessing.set_start_method("spawn")
BONUS = 7.0
class Mine(user_envs.Line):
    def reward(self, action):
        return BONUS
gymnasium.register("Mine-v0", "__main__:Mine")
for task, engine in ((Mine, "native"), ("Mine-v0", "gym")):
    print(toddle.guess(task, samples=4, episodes=2, final_episodes=2, engine=engine, workers=1).returns.mean())
"""


def test_an_environment_defined_in_main_without_a_guard(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["35.0", "35.0"], done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]


def test_wrappers_that_change_behaviour_are_kept():
    def doubled():
        return gymnasium.wrappers.TransformReward(
            gymnasium.make("MountainCar-v0", max_episode_steps=7), lambda r: 2 * r
        )

    assert play_here(resolve_task(doubled), [0], slots=1).returns == [-14]
