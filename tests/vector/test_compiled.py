"""What only the compiled vector environment can get wrong."""

from contextlib import ExitStack
from functools import cache

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st
from native_tasks import Echo
from scipy.stats import chisquare
from vector_envs import CellWalk, Walk, assert_same, exact_actions, play

import toddle
from toddle.engines.base import AuditFailure
from toddle.engines.compiled import stepper
from toddle.vector import audit, episodes


def compiled(task, count, **options):
    return toddle.make_vec(task, count, engine="native", **options)


@pytest.fixture(scope="module")
def opened():
    """Give `opened(task, count, mode)`, which compiles each task once."""
    with ExitStack() as stack:
        made = cache(lambda task, count: stack.enter_context(compiled(task, count)))

        def in_mode(task, count, mode=AutoresetMode.NEXT_STEP):
            made(task, count).autoreset_mode = mode
            return made(task, count)

        yield in_mode


@pytest.fixture
def eager_audit(monkeypatch):
    """The audit then never waits for the clock."""
    monkeypatch.setattr(audit, "_SHARE", 1e9)
    monkeypatch.setattr(audit.RunningAudit, "spend", lambda self, seconds: None)


def test_hopper_steps_as_mujoco_does_from_the_same_states():
    arguments, count = {"exclude_current_positions_from_observation": False}, 12
    real, errors, ends = gymnasium.make("Hopper-v5", **arguments).unwrapped, [], 0
    with compiled("Hopper-v5", count, env_args=arguments, autoreset_mode="SameStep") as envs:
        envs.action_space.seed(0)
        before, first_info = envs.reset(seed=0)
        assert first_info.keys() == SyncVectorEnv([lambda: real]).reset()[1].keys()
        for _ in range(40):
            after, rewards, terminated, _, info = envs.step(actions := envs.action_space.sample())
            # An observation clips speeds at 10, and is then not the whole state.
            for i in np.flatnonzero(np.abs(before).max(axis=1) < 10):
                real.reset()
                real.set_state(before[i, :6], before[i, 6:])
                seen, reward, has_fallen, _, expected = real.step(actions[i])
                ours, own = (info["final_obs"][i], info["final_info"]) if terminated[i] else (after[i], info)
                assert (terminated[i], ours.dtype) == (has_fallen, seen.dtype)
                numbers = [own[name][i] - value for name, value in expected.items()]
                errors.append(np.abs([*(ours - seen), rewards[i] - reward, *numbers]).max())
                ends += has_fallen
            before = after
    assert len(errors) > 300 and ends > 5
    assert np.quantile(errors, 0.99) < 1e-3


def test_a_slippery_lake_moves_by_its_own_table_of_chances():
    table, counts = gymnasium.make("FrozenLake-v1").unwrapped.P, np.zeros(3)
    with compiled("FrozenLake-v1", 200) as envs:
        envs.action_space.seed(0)
        (before, _), ended = envs.reset(seed=0), np.zeros(200, bool)
        for _ in range(30):
            after, rewards, terminated, _, info = envs.step(actions := envs.action_space.sample())
            assert not after[ended].any()
            for i in np.flatnonzero(~ended):
                ways = table[before[i]][actions[i]]
                places = [way[1:] for way in ways]
                place = places.index((after[i], rewards[i], terminated[i]))
                assert info["prob"][i] == pytest.approx(ways[place][0])
                counts[place] += len(set(places)) == 3
            before, ended = after, terminated
    assert counts.sum() > 2000 and chisquare(counts).pvalue > 1e-3


class Exact(gymnasium.Env):
    """float32 would spoil each of its numbers, and its info has every shape."""

    observation_space = spaces.Dict(x=spaces.Box(-9, 9, (2,), np.float64), n=spaces.Box(0, 2**62, (1,), np.int64))
    action_space = spaces.Box(-1, 1, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        self.x, self.n = np.array([0.1, 1 / 3]), 2**60 + 1
        return self.observe(), {"first": 1, "parts": {"x": self.x}}

    def step(self, action):
        self.x, self.n = self.x + action[0], self.n + 1
        info = {"parts": {"x": self.x, "signs": np.sign(self.x).astype(np.int8)}, "n": self.n}
        if action[0] > 0.1:
            info["more"] = {"gain": action[0], "is_large": bool(action[0] > 0.5)}
        return self.observe(), self.x[0], self.n % 4 == 0, False, info

    def observe(self):
        return {"n": np.array([self.n]), "x": self.x.copy()}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_digit_and_every_shape_of_info_is_kept(opened, mode):
    actions = np.random.default_rng(0).choice([0.1, -0.3, 0.7, 0.2], (12, 3, 1))
    theirs = SyncVectorEnv([Exact] * 3, autoreset_mode=mode)
    assert_same(play(opened(Exact, 3, mode), 0, actions), play(theirs, 0, actions))


def test_it_says_what_its_info_lacks(capsys):
    class Chatty(Walk):
        lifetime = 0

        def step(self, action):
            self.lifetime += 1
            *results, info = super().step(action)
            return *results, info | {"lifetime": self.lifetime, "mood": "good"}

    with compiled(Chatty, 2) as envs:
        envs.reset()
        assert set(envs.step(np.zeros((2, 2)))[4]) == {
            "position",
            "steps",
            "forward",
            "_position",
            "_steps",
            "_forward",
        }
    assert "lacks info['lifetime'], info['mood']" in " ".join(capsys.readouterr().err.split())


class Hoard(Walk):
    """Only actions far outside the space make its list long, so no trial with random ones can find that."""

    def reset(self, *, seed=None, options=None):
        self.items = []
        return super().reset(seed=seed)

    def push(self, action):
        left = abs(float(action[1]))
        while left > 1:
            left -= 1
            self.items.append(left)
        return float(action[0]) + sum(self.items) / 2**16


@pytest.mark.parametrize("mode", AutoresetMode)
def test_episodes_go_on_unchanged_when_the_task_is_compiled_again_with_more_room(mode):
    theirs = SyncVectorEnv([Hoard] * 9, autoreset_mode=mode)
    actions = exact_actions(theirs, 0, 14)
    actions[9, :, 1] = np.arange(9) * 12
    with compiled(Hoard, 9, autoreset_mode=mode) as envs:
        before = envs._episodes.stepper
        assert_same(play(envs, 0, actions), play(theirs, 0, actions))
        assert envs._episodes.stepper is not before
        envs.reset()
        with pytest.raises(toddle.RunError, match=r'passed .*line.*engine="gym"'):
            envs.step(np.full((9, 2), 5000))


class Geared(Walk):
    gear = 1.0

    def push(self, action):
        return self.gear * float(action[0]) if action[1] > 5 else float(action[0])


def test_the_audit_follows_the_users_actions_into_a_new_branch(eager_audit, monkeypatch):
    actions = np.full((40, 2), 0.25, np.float32)
    with compiled(Geared, 40) as envs:
        # Compiled code still has the old gear, which only one environment will use.
        monkeypatch.setattr(Geared, "gear", 1.5)
        envs.reset(seed=0)
        first = envs.audit.episodes
        for _ in range(3):
            envs.step(actions)
        assert envs.audit.agrees and envs.audit.episodes > first
        actions[33, 1] = 6
        with pytest.raises(AuditFailure, match=r"after step 4, position was 1.125, and compiled it was 1 .*line"):
            envs.step(actions)
        assert not envs.audit.agrees
        with pytest.raises(AuditFailure):
            envs.reset()


def test_the_audit_waits_until_stepping_has_earned_its_time(monkeypatch):
    now = [0.0]

    def clock():
        now[0] += 1e-3
        return now[0]

    def slow_replay(self, *episode, replay=audit.RunningAudit._replay):
        now[0] += 0.1
        spent.append(0.1)
        replay(self, *episode)
        self.seconds += 0.1

    spent = []
    with compiled(Walk, 2) as envs:
        monkeypatch.setattr("toddle.vector.compiled.perf_counter", clock)
        monkeypatch.setattr(audit.RunningAudit, "_replay", slow_replay)
        envs.reset(seed=0)
        for _ in range(10_000):
            envs.step(np.zeros((2, 2)))
    # By this clock a step takes a thousandth of a second.
    assert 0.03 < sum(spent) / (10 + sum(spent)) <= 0.05


def test_an_error_of_the_environments_own_names_its_line_and_a_reset_recovers():
    class Strict(Walk):
        def push(self, action):
            if abs(action[0]) > 1:
                raise ValueError("too hard")
            return float(action[0])

    with compiled(Strict, 20) as envs:
        envs.reset()
        with pytest.raises(toddle.RunError, match=r'In environment 17, .*raise ValueError\("too hard"\)'):
            envs.step(np.outer(np.arange(20) == 17, [2, 0]))
        with pytest.raises(toddle.InputError, match="Reset all"):
            envs.step(np.zeros((20, 2)))
        envs.reset()
        assert envs.step(np.ones((20, 2)))[0].tolist() == [[1, 1]] * 20


@pytest.mark.parametrize(
    ("task", "actions", "message"),
    [
        (Walk, [[0, 0], [0, np.nan]], "environment 1 holds nan, and not a finite float32"),
        (Walk, [[-np.inf, 0], [0, 0]], "environment 0 holds -inf"),
        (CellWalk, [0, 2], "environment 1 holds 2, and not a whole number from -1 to 1"),
        (CellWalk, [0.5, 0], "environment 0 holds 0.5"),
        (CellWalk, [0, np.nan], "environment 1 holds nan"),
    ],
)
def test_bad_actions_are_refused_and_spoil_nothing(opened, task, actions, message):
    envs, theirs = opened(task, 2), SyncVectorEnv([task] * 2)
    envs.reset(), theirs.reset()
    with pytest.raises(toddle.InputError, match=message):
        envs.step(actions)
    assert_same(envs.step(good := exact_actions(theirs, 0, 1)[0]), theirs.step(good))


def test_what_needs_real_environments_is_refused_with_the_way_round():
    with compiled(Walk, 2) as envs:
        for misuse in (
            lambda: envs.reset(options={"low": 1}),
            lambda: envs.call("observe"),
            lambda: envs.set_attr("edge", 3),
        ):
            with pytest.raises(toddle.InputError, match='use engine="gym"'):
                misuse()
        assert envs.get_attr("action_space") == (Walk.action_space,) * 2


def test_a_task_that_does_not_compile_plays_after_one_line(capsys):
    class Worded(Walk):
        observation_space = spaces.Dict(where=Walk.observation_space, order=spaces.Text(9))

        def observe(self):
            return {"where": super().observe(), "order": "walk"}

    with toddle.make_vec(Worded, 2) as envs:
        assert (envs.engine, envs.reset()[0]["order"]) == ("gym", ("walk", "walk"))
        assert "holds the text 'order'" in envs.engine_reason
    assert " ".join(capsys.readouterr().err.split()).count("runs on real environments") == 1
    with pytest.raises(toddle.InputError, match="holds the text 'order'"):
        compiled(Worded, 2)


def test_threads_share_a_step_without_changing_it(monkeypatch):
    monkeypatch.setattr(stepper, "_OPERATIONS_WORTH_A_HELPER", 0)
    monkeypatch.setattr(stepper, "_OPERATIONS_A_TICKET", 0)
    with compiled("CartPole-v1", 1001, workers=1) as alone, compiled("CartPole-v1", 1001, workers=3) as shared:
        actions = exact_actions(alone, 0, 100)
        assert_same(play(shared, 0, actions), play(alone, 0, actions))


@settings(max_examples=15)
@given(steps=st.integers(0, 40), mode=st.sampled_from(AutoresetMode))
def test_a_snapshot_goes_on_as_the_environments_would_have(opened, steps, mode):
    envs = opened("CartPole-v1", 11, mode)
    actions = exact_actions(envs, steps, steps + 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(episodes, "_STEPS_BETWEEN_TRIMS", 3)
        envs._episodes._until_trim = 1
        seen = play(envs, steps, actions[:steps])[-1][0]
    snapshot, following = envs.snapshot(), envs.step(actions[-1])
    envs.reset(seed=99)
    assert_same(envs.restore(snapshot), seen)
    assert_same(envs.step(actions[-1]), following)


def test_a_native_task_plays_as_its_own_environment_does():
    theirs = SyncVectorEnv([Echo("multi-discrete").make_env] * 3)
    actions = exact_actions(theirs, 0, 20)
    with compiled(Echo, 3, env_args={"actions": "multi-discrete"}) as envs:
        for ours, expected in zip(play(envs, 0, actions), play(theirs, 0, actions), strict=True):
            assert ours[-1].keys() == expected[-1].keys()
            for pair in zip([*ours[:-1], *ours[-1].values()], [*expected[:-1], *expected[-1].values()], strict=True):
                np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-6, strict=True)


def test_the_biped_begins_as_the_real_one_of_that_seed():
    with compiled("toddle/BipedWalk-v0", 3) as ours, toddle.make_vec("toddle/BipedWalk-v0", 3, engine="gym") as real:
        actions = exact_actions(real, 0, 2)
        for found, expected in zip(play(ours, 5, actions), play(real, 5, actions), strict=True):
            np.testing.assert_allclose(found[0], expected[0], atol=0.02)
            assert {key: x.dtype for key, x in found[-1].items()} == {key: x.dtype for key, x in expected[-1].items()}
            np.testing.assert_allclose(found[-1]["distance_mm"], expected[-1]["distance_mm"], atol=0.2)


class Posed(gymnasium.Wrapper):
    def render(self):
        return self.unwrapped.data.xpos.copy()


def test_a_picture_shows_the_compiled_simulation_however_far_the_real_one_has_strayed():
    real = gymnasium.make("InvertedPendulum-v5").unwrapped
    with compiled("InvertedPendulum-v5", 2, wrappers=[Posed], render_mode="rgb_array") as envs:
        envs.reset(seed=0)
        envs.action_space.seed(0)
        for step in range(30):
            seen = envs.step(envs.action_space.sample())[0][0]
            if step % 3:
                real.set_state(seen[:2], seen[2:])
                np.testing.assert_array_equal(envs.render()[0], real.data.xpos)
