"""`to_sb3` beside Stable-Baselines3's own `DummyVecEnv` of `Monitor`s."""

import sys
from importlib.util import find_spec

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import vector as vector_wrappers
from vector_envs import CellWalk, DictWalk, Walk

import toddle

ENGINES = ["gym", "native"]
needs_sb3 = [pytest.mark.sb3, pytest.mark.skipif(not find_spec("stable_baselines3"), reason="needs the sb3 extra")]


class FromZero(Walk):
    action_space = gymnasium.spaces.Discrete(3)

    def push(self, action):
        return action - 1.0


def with_sb3(test):
    return needs_sb3[0](needs_sb3[1](test))


def dummy(make, count):
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import DummyVecEnv

    return DummyVecEnv([lambda: Monitor(make())] * count)


def assert_same_steps(ours, theirs, steps=25):
    """Step both with the same actions, and return the infos of the episodes' last steps."""
    np.testing.assert_equal((ours.reset(), ours.reset_infos), (dict_or(theirs.reset()), theirs.reset_infos))
    theirs.action_space.seed(0)
    last = []
    for _ in range(steps):
        actions = np.array([theirs.action_space.sample() for _ in range(ours.num_envs)])
        actions = np.round(actions * 4) / 4 if actions.dtype.kind == "f" else actions
        got, wanted = ours.step(actions), theirs.step(actions)
        for info in (*got[3], *wanted[3]):
            assert info.get("episode", {}).pop("t", 0) >= 0
        np.testing.assert_equal((got, ours.reset_infos), ((dict_or(wanted[0]), *wanted[1:]), theirs.reset_infos))
        assert [part.dtype for part in got[1:3]] == [part.dtype for part in wanted[1:3]]
        last += [info for info in got[3] if "episode" in info]
    return last


def dict_or(observations):
    return dict(observations) if isinstance(observations, dict) else observations


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    with pytest.raises(toddle.InputError, match=r'pip install "\.\[sb3\]"'):
        toddle.to_sb3(toddle.make_vec("CartPole-v1", 2, engine="gym"))


@with_sb3
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("kind", "mode"), [(Walk, "NextStep"), (FromZero, "SameStep"), (DictWalk, "Disabled")])
def test_it_steps_as_a_dummy_vec_env_of_monitors(kind, mode, engine):
    ours = toddle.to_sb3(toddle.make_vec(kind, 3, engine=engine, autoreset_mode=mode))
    last = assert_same_steps(ours, dummy(kind, 3))
    assert {info["TimeLimit.truncated"] for info in last} == {False, True}


@with_sb3
def test_a_wrappers_observations_reach_the_terminal_observation():
    envs = toddle.make_vec(Walk, 3, engine="gym", autoreset_mode="Disabled")
    ours = toddle.to_sb3(vector_wrappers.TransformObservation(envs, lambda x: x + 1))
    assert assert_same_steps(
        ours, dummy(lambda: gymnasium.wrappers.TransformObservation(Walk(), lambda x: x + 1, None), 3)
    )


@with_sb3
@pytest.mark.parametrize("mode", ["SameStep", "Disabled"])
def test_episodes_keep_the_returns_that_were_recorded_below_a_reward_wrapper(mode):
    envs = vector_wrappers.RecordEpisodeStatistics(toddle.make_vec(Walk, 2, engine="gym", autoreset_mode=mode))
    ours = toddle.to_sb3(vector_wrappers.TransformReward(envs, lambda rewards: 0 * rewards))
    ours.reset()
    infos = [ours.step(np.float32([[1, 0], [0, 0]]))[3] for _ in range(4)]
    assert [info[0]["episode"]["r"] for info in infos[1::2]] == [2.5, 2.5]
    assert not any("episode" in info[1] for info in infos)


@with_sb3
def test_what_cannot_be_right_is_refused():
    envs = toddle.make_vec(Walk, 2, engine="gym")
    with pytest.raises(toddle.InputError, match="reset on the next step"):
        toddle.to_sb3(vector_wrappers.RecordEpisodeStatistics(envs))
    with pytest.raises(toddle.InputError, match=r"what toddle\.make_vec returns"):
        toddle.to_sb3(Walk())
    with pytest.raises(toddle.InputError, match=r"counts from 0, but the task has the space Discrete\(5, start=-2\)"):
        toddle.to_sb3(toddle.make_vec(CellWalk, 2, engine="gym"))
    ours = toddle.to_sb3(envs)
    ours.set_options([{"a": 1}, {"a": 2}])
    with pytest.raises(toddle.InputError, match="same options"):
        ours.reset()


@with_sb3
def test_seeds_options_attributes_and_methods_reach_the_chosen_environments():
    ours, theirs = (
        toddle.to_sb3(toddle.make_vec("CartPole-v1", 3, engine="gym")),
        dummy(lambda: gymnasium.make("CartPole-v1"), 3),
    )
    for envs in (ours, theirs):
        envs.seed(5)
        envs.set_options({"low": -0.01, "high": 0.01})
        envs.env_method("set_wrapper_attr", "gravity", 20.0, indices=[2])
    ours.set_attr("force_mag", 3.0, indices=0)
    theirs.envs[0].unwrapped.force_mag = 3.0
    np.testing.assert_equal(ours.reset(), theirs.reset())
    np.testing.assert_equal(ours.step(np.ones(3, int))[0], theirs.step(np.ones(3, int))[0])
    assert ours.get_attr("gravity", [-1, 0]) == [20.0, 9.8]
    assert ours.has_attr("reset") and not ours.has_attr("nothing")
    assert ours.env_is_wrapped(gymnasium.wrappers.TimeLimit) == [True] * 3


@with_sb3
def test_masks_go_where_maskable_ppo_looks_for_them():
    ours = toddle.to_sb3(toddle.make_vec("Taxi-v4", 2, mask=True, engine="gym"))
    states, real = ours.reset(), gymnasium.make("Taxi-v4").unwrapped
    assert ours.observation_space == real.observation_space and ours.has_attr("action_masks")
    np.testing.assert_equal(ours.env_method("action_masks"), [real.action_mask(state) > 0 for state in states])


@with_sb3
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.filterwarnings("error:Evaluation environment")
def test_ppo_learns_and_its_episodes_are_logged_and_scored(engine):
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy

    torch.set_num_threads(1)
    envs = toddle.to_sb3(toddle.make_vec(FromZero, 64, engine=engine))
    model = PPO("MlpPolicy", envs, n_steps=8, batch_size=512, learning_rate=0.01, gamma=0.9, seed=0, device="cpu")
    model.learn(4096)
    # The best play steps forward, waits there, and steps over the edge last.
    assert evaluate_policy(model, envs, 64)[0] >= 4.5
    assert np.mean([episode["r"] for episode in model.ep_info_buffer]) > 3
