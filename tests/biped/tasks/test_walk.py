import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from toddle.core.errors import InputError

PAPER, WALK = "toddle:toddle/Biped-v0", "toddle:toddle/BipedWalk-v0"


def walk(env, seed=0, push_at=None):
    """A scripted gait: the hips swing a quarter of a cycle from the ankles."""
    observation, _ = env.reset(seed=seed)
    total = 0.0
    for move in range(1000):
        if move == push_at:
            env.unwrapped.body.physics.qvel[:, :6] = 2, 0, 0, 0, 15, 0
        hip, ankle = 30 * np.array([(0, 1), (1, 0), (0, -1), (-1, 0)][move % 4])
        action = np.sign(np.array([-hip, ankle, -hip, ankle]) - observation[:4]).astype(np.float32)
        observation, reward, terminated, truncated, info = env.step(action)
        total += reward
        if terminated or truncated:
            return total, info, move + 1
    raise AssertionError("the episode did not end")


@pytest.mark.parametrize("name", [PAPER, WALK])
def test_gymnasiums_checker_passes(name):
    with gymnasium.make(name) as env:
        check_env(env.unwrapped, skip_render_check=name == WALK)


@pytest.mark.parametrize("first", ["import toddle; assert 'numpy' not in sys.modules", "pass"])
def test_the_ids_are_registered_whichever_is_imported_first(first):
    code = f"import sys; {first}; import gymnasium; gymnasium.make('{PAPER}')"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("moves", [20, 7])
def test_the_papers_return_is_its_three_terms_at_any_step_limit(moves):
    total, info, made = walk(gymnasium.make(PAPER, **({} if moves == 20 else {"max_episode_steps": moves})))
    assert made == moves and info["servo_changes"] == 4 * moves - 2
    assert total == pytest.approx(max(info["sonar_gain_mm"] + info["servo_changes"] - info["tilt"], 0))


def test_the_walks_return_is_the_true_distance():
    env = gymnasium.make(WALK)
    total, info, _ = walk(env)
    physics = env.unwrapped.body.physics
    ankles = (physics.body("left_foot").xpos + physics.body("right_foot").xpos)[0] / 2
    assert total == pytest.approx(info["distance_mm"]) == pytest.approx(1000 * ankles[0], abs=1)
    assert total > 100 and info["fallen"] is False


@pytest.mark.parametrize("name", [PAPER, WALK])
def test_a_fall_ends_the_episode_and_forfeits_everything(name):
    total, info, made = walk(gymnasium.make(name), push_at=12)
    assert total == 0 and info["fallen"] is True and info["distance_mm"] > 100 and made < 16


@pytest.mark.parametrize("name", [PAPER, WALK])
def test_a_diverged_simulation_is_never_a_score(name):
    env = gymnasium.make(name).unwrapped
    env.reset(seed=0)
    env.body.physics.qvel[:] = np.inf
    _, reward, terminated, _, _ = env.step(np.zeros(4))
    assert np.isnan(reward) and terminated


def test_a_seed_gives_one_episode_whatever_came_before():
    env = gymnasium.make(WALK)
    first, other, again = (walk(env, seed) for seed in (2**64 - 1, 0, 2**64 - 1))
    assert first == again and first[0] != other[0]


def test_the_robot_file_and_time_step_reach_the_physics_and_are_stored(tmp_path):
    (tmp_path / "mine.toml").write_text("[frame]\nbox_mass_g = 1000\n[left_hip]\nhigh = 150")
    env = gymnasium.make(WALK, robot=tmp_path / "mine.toml", timestep=0.002).unwrapped
    details = env.toddle_details
    assert env.body.model.opt.timestep == 0.002
    assert "mine.toml (1.37 kg" in details["description"] and "2 ms" in details["description"]
    assert details["robot"]["frame"]["box_mass_g"] == 1000 and details["reach"] == [[-30] * 4, [60, 30, 30, 30]]
    assert env.observation_space == gymnasium.make(WALK).observation_space


@pytest.mark.parametrize(
    "arguments",
    [{"timestep": 0}, {"timestep": 5}, {"timestep": "fast"}, {"timestep": np.nan}, {"robot": 3}, {"robot": "no.toml"}],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InputError, match=r"timestep|robot|no\.toml"):
        gymnasium.make(WALK, **arguments)


def test_a_film_has_frames_within_each_move():
    with gymnasium.make(WALK, render_mode="rgb_array_list") as env:
        env.reset(seed=0)
        env.step(np.ones(4, np.float32))
        frames = np.array(env.render(), int)
        assert len(frames) - 1 == pytest.approx(0.3 * env.metadata["render_fps"]) and env.render() == []
    assert np.abs(np.diff(frames[:4], axis=0)).mean(axis=(1, 2, 3)).min() > 0.1
