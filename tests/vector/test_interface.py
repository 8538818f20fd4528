"""What every engine's vector environment does, beside Gymnasium's `SyncVectorEnv`."""

import runpy
from functools import cache
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as vector_wrappers
from hypothesis import given, settings
from hypothesis import strategies as st
from vector_envs import WALKS, DictWalk, Walk, assert_same, exact_actions, play

import toddle

ENGINES = ["gym", "native"]
every_engine = pytest.mark.parametrize("engine", ENGINES)
COUNT = 5


@pytest.fixture(scope="module")
def opened():
    """Give `opened(kind, engine, mode)`, which makes each vector environment once, and sets its mode each time."""
    made = []

    @cache
    def make(kind, engine):
        made.append(toddle.make_vec(kind, COUNT, engine=engine, workers=2 if kind is DictWalk else 1))
        assert made[-1].engine == engine
        return made[-1]

    def in_mode(kind, engine, mode=AutoresetMode.NEXT_STEP):
        make(kind, engine).autoreset_mode = mode
        return make(kind, engine)

    yield in_mode
    for envs in made:
        envs.close()


masks = st.lists(st.booleans(), min_size=COUNT, max_size=COUNT).map(np.array)


@every_engine
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", WALKS)
@settings(max_examples=5, deadline=None)
@given(seed=st.integers(0, 2**32), early_resets=st.dictionaries(st.integers(0, 19), masks, max_size=3))
def test_it_gives_what_sync_vector_env_gives(opened, kind, mode, engine, seed, early_resets):
    ours, theirs = opened(kind, engine, mode), SyncVectorEnv([kind] * COUNT, autoreset_mode=mode)
    for name in ("observation_space", "action_space", "single_observation_space", "single_action_space", "metadata"):
        assert getattr(ours, name) == getattr(theirs, name)
    actions = exact_actions(theirs, seed, 20)
    # Nothing is compared before the end, so an array that a later step overwrote would show.
    assert_same(play(ours, seed, actions, early_resets), play(theirs, seed, actions, early_resets))


@every_engine
@pytest.mark.parametrize("name", ["Pendulum-v1", "FrozenLake-v1"])
def test_an_environments_episodes_depend_on_neither_the_workers_nor_the_others(name, engine):
    def rows(count, workers, first):
        with toddle.make_vec(name, count, engine=engine, workers=workers, max_steps=4) as envs:
            envs.reset(seed=10 + first)
            steps = [envs.step(np.ones(envs.action_space.shape, envs.action_space.dtype))[:4] for _ in range(15)]
        return [[column[3 - first : 6 - first] for column in step] for step in steps]

    assert_same(rows(3, 1, first=3), rows(19, 2, first=0))


@every_engine
def test_seeds_repeat_episodes(engine):
    with toddle.make_vec("Pendulum-v1", 3, engine=engine) as envs:
        starts = envs.reset(seed=7)[0]
        assert len(np.unique(starts, axis=0)) == 3
        assert_same(envs.reset(seed=[9, 8, np.int64(7)])[0], starts[::-1])
        following = envs.reset()[0]
        assert not np.isin(following, starts).any()
        envs.reset(seed=[9, 8, 7])
        assert_same(envs.reset(seed=[None, 7, None])[0], np.stack([following[0], starts[0], following[2]]))
        assert (envs.spec.id, envs.engine, envs.engine_reason) == ("Pendulum-v1", engine, None)


@every_engine
@pytest.mark.parametrize(
    "wrap",
    [
        vector_wrappers.NormalizeObservation,
        vector_wrappers.NormalizeReward,
        vector_wrappers.FlattenObservation,
        vector_wrappers.ClipAction,
        vector_wrappers.DictInfoToList,
        lambda envs: vector_wrappers.RescaleAction(envs, np.float32([-2, -2]), np.float32([2, 2])),
        lambda envs: vector_wrappers.ClipReward(envs, -1, 1),
    ],
)
def test_gymnasiums_wrappers_work_on_it(opened, wrap, engine):
    ours, theirs = opened(Walk, engine), SyncVectorEnv([Walk] * COUNT)
    actions = exact_actions(theirs, 0, 15)
    assert_same(play(wrap(ours), 0, actions), play(wrap(theirs), 0, actions))


@every_engine
@pytest.mark.parametrize("mode", AutoresetMode)
def test_gymnasium_records_its_episodes(opened, mode, engine):
    # `SyncVectorEnv` takes `reset_mask` out of the caller's options, so this wrapper would forget all its episodes.
    like = AutoresetMode.SAME_STEP if mode is AutoresetMode.DISABLED else mode
    pair = opened(Walk, engine, mode), SyncVectorEnv([Walk] * COUNT, autoreset_mode=like)
    ours, theirs = map(vector_wrappers.RecordEpisodeStatistics, pair)
    for envs in (ours, theirs):
        play(envs, 0, exact_actions(theirs, 0, 15))
    assert len(ours.return_queue) > COUNT
    assert (ours.return_queue, ours.length_queue) == (theirs.return_queue, theirs.length_queue)


@every_engine
def test_the_first_environment_is_rendered(engine, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    real = gymnasium.make("CartPole-v1", render_mode="rgb_array")
    real.reset()
    with toddle.make_vec("CartPole-v1", 3, engine=engine, render_mode="rgb_array") as envs:
        envs.reset(seed=0)
        for _ in range(5):
            real.unwrapped.state = envs.step(np.array([1, 0, 0]))[0][0]
        first, *others = envs.render()
    assert (first != real.render()).mean() < 1e-4
    assert [(frame.shape, frame.any()) for frame in others] == [(first.shape, False)] * 2


@every_engine
def test_every_frame_of_a_robot_has_a_picture(engine):
    size = {"width": 32, "height": 32}
    with toddle.make_vec("InvertedPendulum-v5", engine=engine, env_args=size, render_mode="rgb_array") as envs:
        envs.reset(seed=0)
        for _ in range(3):
            envs.step(np.ones((1, 1)))
            assert envs.render()[0].any()


@every_engine
def test_a_mask_is_the_second_part_of_an_observation(engine):
    real = gymnasium.make("Taxi-v4").unwrapped
    with toddle.make_vec("Taxi-v4", 3, engine=engine, mask=True) as envs:
        envs.reset(seed=0)
        observations = envs.step(np.array([0, 1, 2]))[0]
    assert observations in envs.observation_space
    assert_same(observations[1], np.array([real.action_mask(state) for state in observations[0]]))


@every_engine
@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda envs: envs.step(np.zeros(2)), r"shape \(5, 2\), a row for each environment, not \(2,\)"),
        (lambda envs: envs.step([[0, 0], [0]]), r"an array of shape \(5, 2\)"),
        (lambda envs: envs.step(None), "should be numbers"),
        (lambda envs: envs.reset(seed=[1, 2]), "5 environments, but 2 seeds"),
        (lambda envs: envs.reset(seed=-1), "whole number from 0 up"),
        (lambda envs: envs.reset(seed=1.5), "whole number from 0 up"),
        (lambda envs: envs.reset(options={"reset_mask": np.ones(5)}), "array of 5 booleans"),
        (lambda envs: envs.reset(options={"reset_mask": np.zeros(5, bool)}), "at least one"),
        (lambda envs: envs.set_attr("edge", [1, 2]), "5 environments, but 2 values"),
        (lambda envs: envs.get_attr("egde"), 'no attribute "egde"'),
        (lambda envs: envs.render(), "render_mode="),
    ],
)
def test_misuse_is_refused_and_spoils_nothing(opened, engine, misuse, message):
    envs = opened(Walk, engine)
    envs.reset(seed=0)
    with pytest.raises(toddle.InputError, match=message):
        misuse(envs)
    assert envs.step(np.ones((COUNT, 2), np.float32))[0].tolist() == [[1.5, 1]] * COUNT


@every_engine
def test_calls_out_of_order_are_refused(engine):
    envs, actions = toddle.make_vec(Walk, 2, engine=engine, autoreset_mode="Disabled"), np.float32([[0, 0], [1, 1]])
    with pytest.raises(toddle.InputError, match="Reset all the environments before you step"):
        envs.step(actions)
    with pytest.raises(toddle.InputError, match="Reset all the environments"):
        envs.reset(options={"reset_mask": np.array([True, False])})
    envs.reset()
    with pytest.raises(toddle.InputError, match="episode of environment 1 has ended"):
        for _ in range(3):
            envs.step(actions)
    envs.close()
    with pytest.raises(toddle.InputError, match="have been closed"):
        envs.reset()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_envs": 0}, "num_envs: should be greater than or equal to 1"),
        ({"autoreset_mode": "same"}, "'NextStep', 'SameStep' or 'Disabled'"),
        ({"engine": "natve"}, 'Did you mean "native"'),
        ({"max_step": 5}, 'Did you mean "max_steps"'),
        ({"render_mode": "rgb"}, 'no render mode "rgb"'),
        ({"env_args": {"gravty": 1}}, 'no argument "gravty"'),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(toddle.InputError, match=message):
        toddle.make_vec("CartPole-v1", **arguments)


def test_the_example_learns(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "policy_gradient.py"), run_name="__main__")
    first, *_, last = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert first < 30 and last > 475
