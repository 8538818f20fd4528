"""The native tasks against real Gymnasium and published returns."""

import gymnasium
import numpy as np
import pytest
from scipy import stats

import toddle
from toddle.engines.compiled.environments import step_on_lanes
from toddle.tasks.dynamics import native_dynamics
from toddle.tasks.resolve import resolve_task

RANGES = {
    "CartPole-v1": ([-2.5, -3, -0.22, -3], [2.5, 3, 0.22, 3]),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "MountainCarContinuous-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "Pendulum-v1": ([-np.pi, -8], [np.pi, 8]),
    "Acrobot-v1": ([-np.pi, -np.pi, -8, -14], [np.pi, np.pi, 8, 14]),
}
VARIANTS = [
    *((name, {}) for name in RANGES),
    ("CartPole-v0", {"sutton_barto_reward": True}),
    ("MountainCar-v0", {"goal_velocity": 0.03}),
    ("MountainCarContinuous-v0", {"goal_velocity": 0.03}),
    ("Pendulum-v1", {"g": 3.7}),
]


@pytest.mark.parametrize(("name", "arguments"), VARIANTS)
def test_single_steps_from_anywhere(name, arguments):
    env, native = gymnasium.make(name, **arguments).unwrapped, resolve_task(name, arguments).native
    random = np.random.default_rng(0)
    low, high = RANGES[name.replace("CartPole-v0", "CartPole-v1")]
    states = np.float32(random.uniform(low, high, (1500, len(low)))).astype(float)
    space = env.action_space
    # Continuous actions go past their bounds too.
    actions = random.uniform(-3, 3, (1500, 1)) if space.shape else random.integers(space.n, size=(1500, 1))
    expected = []
    for state, action in zip(states, actions, strict=True):
        env.reset(seed=0)
        env.state = state.copy()
        observation, reward, terminated, _, _ = env.step(action if space.shape else int(action[0]))
        expected.append([*observation, reward, terminated])
    expected, found = np.array(expected), step_on_lanes(native_dynamics(native), states, actions)
    np.testing.assert_array_equal(found[:, -1], expected[:, -1])
    assert name == "Pendulum-v1" or 0 < expected[:, -1].mean() < 1
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=5e-5 if name == "Acrobot-v1" else 2e-6)


def test_acrobot_meets_its_speed_limits():
    env, limits = gymnasium.make("Acrobot-v1").unwrapped, np.float32([4 * np.pi, 9 * np.pi])
    states, speeds = np.random.default_rng(0).uniform(-1, 1, (200, 4)) * [3, 3, *limits], []
    for env.state in states:
        speeds.append(env.step(2)[0][4:])
    found = step_on_lanes(native_dynamics(resolve_task("Acrobot-v1").native), states, np.full((200, 1), 2))[:, 4:6]
    assert (np.abs(speeds) == limits).any(axis=0).all()
    np.testing.assert_allclose(found, speeds, atol=2e-3)


@pytest.mark.parametrize("name", ["CartPole-v0", *RANGES])
def test_starts_limits_and_thresholds(name):
    task, env, spec = resolve_task(name), gymnasium.make(name), gymnasium.spec(name)
    assert (task.spec.max_steps, task.spec.threshold) == (spec.max_episode_steps, spec.reward_threshold)
    assert task.native.action_space == env.action_space
    ours = task.native.make_env()
    for seed in range(20):
        np.testing.assert_allclose(ours.reset(seed=seed)[0], env.reset(seed=seed)[0], atol=1e-7)


@pytest.mark.parametrize("name", RANGES)
def test_returns_are_distributed_as_gymnasiums(name):
    """Under a policy that does well enough for the end of an episode to matter."""
    run = toddle.guess(name, hidden=4, samples=3000, episodes=2, final_episodes=5000, seed=0)
    env, real = gymnasium.make(name), []
    for seed in range(80):
        observation, total, ended = env.reset(seed=seed)[0], 0.0, False
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(run.policy.act(observation))
            total, ended = total + reward, terminated or truncated
        real.append(total)
    native = run.store.get("champion")["returns"]
    assert stats.ks_2samp(native, real).pvalue > 0.001
    assert abs(native.mean(dtype=float) - np.mean(real)) <= 4 * native.std() / np.sqrt(len(real))


@pytest.mark.parametrize(
    ("file", "name", "options", "most"),
    [
        ("cartpole-v0-linear", "CartPole-v0", {}, 0.04),
        ("mountaincar-linear", "MountainCar-v0", {}, 0.04),
        ("mountaincar-continuous-linear", "MountainCarContinuous-v0", {"max_steps": 500}, 0.04),
        ("pendulum-v0-hidden2", "Pendulum-v1", {"hidden": 2}, 0.06),
    ],
)
def test_published_returns(shared, file, name, options, most):
    published = np.loadtxt(shared / "reference" / f"{file}.csv", delimiter=",")
    returns = toddle.guess(name, samples=20_000, episodes=10, seed=0, **options).returns
    distance = stats.ks_2samp(returns.mean(axis=1, dtype=float), published.mean(axis=1)).statistic
    assert distance <= most
