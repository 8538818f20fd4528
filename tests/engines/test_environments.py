"""A compiled task stepped from outside, beside real Gymnasium, and audited on the caller's own actions."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from native_tasks import Noise

from toddle.engines.audited.replays import Disagreement, Replays
from toddle.engines.audited.steps import StepAuditor
from toddle.engines.compiled.environments import CompiledEnvironments
from toddle.tasks.dynamics import native_dynamics
from toddle.tasks.resolve import resolve_task
from toddle.tracing.environment import trace_environment

LIMIT, CLIFF = 6, 2


class Ledge(gymnasium.Env):
    """A walker terminates over either edge. The step limit truncates the others, and some do both at once."""

    observation_space, action_space = gymnasium.spaces.Box(-9, 9, (1,)), gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.place += int(action) - 1
        return np.array([self.place], np.float32), self.place / 4, abs(self.place) > CLIFF, False, {"far": self.place}


@pytest.fixture(scope="module")
def ledge():
    task = resolve_task(Ledge, max_steps=LIMIT)
    return task, trace_environment(task, task.make_env(), {})


def test_states_last_between_calls_and_each_environment_ends_as_the_real_one_does(ledge):
    (task, traced), count, ends = ledge, 37, set()
    compiled = CompiledEnvironments(traced.dynamics, count)
    real = gymnasium.vector.SyncVectorEnv([task.make_env] * count, autoreset_mode="Disabled")
    compiled.reset(np.arange(count))
    real.reset(seed=0)
    for actions in np.random.default_rng(0).integers(3, size=(40, count)):
        observations, *expected, info = real.step(actions)
        result = compiled.step(actions[:, None])
        np.testing.assert_array_equal(result, expected)
        np.testing.assert_array_equal(compiled.observations(), observations)
        np.testing.assert_array_equal(compiled.report().metrics[:, 0], info["far"])
        ends |= set(zip(result.terminated, result.truncated, strict=True))
        if (ended := result.terminated | result.truncated).any():
            compiled.reset(0, ended)
            real.reset(options={"reset_mask": ended})
    assert len(ends) == 4


def test_an_episode_depends_only_on_its_seed_and_a_step_limit_truncates_it():
    def play(seeds):
        environments = CompiledEnvironments(native_dynamics(Noise()), len(seeds), max_steps=3)
        environments.reset(seeds)
        return np.array([environments.step(np.zeros((len(seeds), 1))) for _ in range(3)])

    seeds = np.arange(21, dtype=np.uint64) + 2**63
    rewards, terminated, truncated = play(seeds).swapaxes(0, 1)
    np.testing.assert_array_equal(play(seeds[[17, 3]])[:, 0], rewards[:, [17, 3]])
    assert len(np.unique(rewards)) == rewards.size
    assert not terminated.any() and (truncated.T == [False, False, True]).all()


def audit(task, traced, actions):
    auditor, waiting = StepAuditor(Replays(task, traced)), iter(np.array(actions))
    auditor.replay(lambda *_: next(waiting, None), seed=0)
    return auditor.steps


def test_the_audit_follows_recorded_actions_and_tells_the_two_ends_apart(ledge):
    task, traced = ledge
    assert [audit(task, traced, actions) for actions in ([2, 0], [2] * 9, [1] * 9)] == [2, CLIFF + 1, LIMIT]
    step = traced.dynamics.step
    swapped = replace(step, outputs=[*step.outputs[:-2], *step.outputs[:-3:-1]])
    with pytest.raises(Disagreement, match="after step 3, `terminated` was 1, and compiled it was 0"):
        audit(task, replace(traced, dynamics=replace(traced.dynamics, step=swapped)), [2] * 9)
