import os
import subprocess
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from toddle.core.errors import RunError
from toddle.engines import rollout
from toddle.engines.rollout import roll_out
from toddle.policy.architecture import Architecture
from toddle.tasks.resolve import resolve_task


class Counter(gymnasium.Env):
    """Observes its step, and draws it, in arrays that it reuses."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}
    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Discrete(2)

    def __init__(self, render_mode=None, fault=None):
        self.render_mode, self.fault = render_mode, fault
        self.state, self.screen, self.info = np.zeros(1, np.float32), np.zeros((10, 10, 3), np.uint8), {}

    def reset(self, *, seed=None, options=None):
        self.state[0] = self.info["step"] = 0
        return self.state, self.info

    def step(self, action):
        self.state += 1
        self.info["step"] += 1
        late = self.state[0] == 150
        if late and self.fault == "step":
            raise ZeroDivisionError("a fault in the dynamics")
        return self.state, np.nan if late and self.fault == "nan" else 1.0, False, False, self.info

    def render(self):
        print("chatter")
        if self.fault == "render" and self.state[0] > 3:
            raise ImportError("Unable to load EGL library")
        self.screen[:] = self.state[0]
        return None if self.fault == "blank" else self.screen


class Slow(Counter):
    metadata = {"render_modes": ["rgb_array", "rgb_array_list"], "render_fps": 20}

    def render(self):
        return [super().render()] * 3


class Unseen(Counter):
    metadata = {"render_modes": []}


def played(source, steps=200, fault=None, **options):
    task = resolve_task(source, {"fault": fault} if fault else {}, min(steps, 100))  # The trial must not meet a fault.
    task = replace(task, make_env=replace(task.make_env, max_steps=steps))
    network = Architecture(inputs=task.observation_space.size, outputs=task.action_space.size)
    policy = task.policy(network, np.random.default_rng(0).normal(size=network.size))
    return roll_out(task, policy, 5, **options), policy


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1"])
def test_a_trace_is_the_episode_that_gymnasium_plays(name):
    episode, policy = played(name, 30, film=True)
    env = gymnasium.make(name, max_episode_steps=30, render_mode="rgb_array")
    observations, rewards, ended = [env.reset(seed=5)[0]], [], False
    first_frame = env.render()
    while not ended:
        observation, reward, terminated, truncated, _ = env.step(policy.act(observations[-1]))
        observations.append(observation)
        rewards.append(reward)
        ended = terminated or truncated
    assert np.array_equal(episode.observations, observations)
    assert np.array_equal(episode.rewards, rewards)
    assert np.array_equal(episode.footage.frames[0], first_frame)
    assert len(episode.actions) == len(episode.infos) - 1 == len(rewards)


def test_long_films_are_thinned_evenly_and_reused_arrays_copied(capsys):
    environment = dict(os.environ)
    episode, _ = played(Counter, film=True, film_bytes=30 * 300)
    assert [frame[0, 0, 0] for frame in episode.footage.frames] == list(range(0, 201, 8))
    assert episode.footage.fps * 8 == pytest.approx(20 * episode.footage.speed)
    assert [info["step"] for info in episode.infos] == list(episode.observations[:, 0]) == list(range(201))
    assert capsys.readouterr().out == ""
    assert dict(os.environ) == environment


def test_a_task_with_long_steps_can_give_several_frames_for_each():
    assert len(played(Slow, 4, film=True)[0].footage.frames) == 15


@pytest.mark.parametrize(
    ("source", "fault", "words"),
    [(Unseen, None, "render mode"), (Counter, "render", "apt install libegl1"), (Counter, "blank", "take render_mode")],
)
def test_a_film_that_fails_costs_only_the_film(source, fault, words):
    episode, _ = played(source, fault=fault, film=True)
    assert (episode.total, episode.footage) == (200, None)
    assert words in episode.no_film


def test_a_fault_in_the_dynamics_is_not_blamed_on_drawing():
    with pytest.raises(RunError, match="a fault in the dynamics"):
        played(Counter, fault="step", film=True)


def test_failed_and_overlong_episodes_say_so(monkeypatch):
    failed, _ = played(Counter, fault="nan")
    assert np.isnan(failed.total)
    assert "failed after 150 steps" in failed.outcome
    monkeypatch.setattr(rollout, "MOST_STEPS", 50)
    assert played(Counter)[0].outcome == "a return of 50 in its first 50 steps"


@pytest.mark.parametrize("drivers", [{}, {"__EGL_VENDOR_LIBRARY_FILENAMES": "none.json"}], ids=["as found", "no EGL"])
def test_mujoco_films_or_says_what_to_install_without_a_display(drivers):
    pytest.importorskip("mujoco")
    script = (
        "from engines.test_rollout import played\n"
        "episode, _ = played('InvertedPendulum-v5', 3, film=True)\n"
        "assert episode.footage.frames[0].std() > 5 if episode.footage else 'install' in episode.no_film"
    )
    bare = {name: value for name, value in os.environ.items() if "DISPLAY" not in name and name != "MUJOCO_GL"}
    bare["PYTHONPATH"] = os.path.dirname(os.path.dirname(__file__))
    done = subprocess.run([sys.executable, "-c", script], env=bare | drivers, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert "Traceback" not in done.stderr
