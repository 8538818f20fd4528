"""Which differences between a compiled and a real step an audit of MuJoCo's physics lets pass."""

import numpy as np
import pytest

from toddle.engines.audited.replays import Disagreement, Replays, converging
from toddle.engines.audited.steps import StepAuditor
from toddle.engines.base import Batch
from toddle.engines.choose import open_engine
from toddle.policy.architecture import Architecture
from toddle.tasks.resolve import resolve_task
from toddle.tracing.environment import trace_environment

mujoco = pytest.importorskip("mujoco")
from gymnasium.envs.mujoco.inverted_pendulum_v5 import InvertedPendulumEnv  # noqa: E402

BONUS_STEP = 7


class PaysOneBonus(InvertedPendulumEnv):
    def reset_model(self):
        self.steps = 0
        return super().reset_model()

    def step(self, action):
        observation, *_ = super().step(action)
        self.steps += 1
        if self.steps == BONUS_STEP:
            return observation, 5.0, False, False, {}
        return observation, 1.0, False, False, {}


@pytest.fixture(scope="module")
def traced_task():
    task = resolve_task(PaysOneBonus, max_steps=200)
    return task, trace_environment(task, task.make_env(), {})


def replay_with_errors(traced_task, monkeypatch, wrong_steps):
    """The real environment pays 1 too much in these steps."""
    task, traced = traced_task
    step = traced.env.step

    def wrong_step(action):
        observation, reward, *rest = step(action)
        return observation, reward + (traced.env.unwrapped.steps in wrong_steps), *rest

    monkeypatch.setattr(traced.env, "step", wrong_step)
    auditor = StepAuditor(Replays(task, traced))
    auditor.replay(lambda *_: np.zeros(1, np.float32), seed=0)
    return auditor.steps


def test_a_rare_difference_on_a_known_branch_passes(traced_task, monkeypatch):
    assert replay_with_errors(traced_task, monkeypatch, {20, 90}) == 200


@pytest.mark.parametrize(("wrong_steps", "named"), [({BONUS_STEP}, BONUS_STEP), ({20, 40, 60, 80}, 80)])
def test_one_on_a_new_branch_or_in_two_per_cent_of_steps_fails(traced_task, monkeypatch, wrong_steps, named):
    with pytest.raises(Disagreement, match=f"after step {named}, the reward"):
        replay_with_errors(traced_task, monkeypatch, wrong_steps)


def test_steps_are_compared_under_a_solver_that_converges_and_the_model_keeps_its_own():
    env = resolve_task("Humanoid-v5").make_env()
    options = env.unwrapped.model.opt
    with converging(env):
        assert options.solver == mujoco.mjtSolver.mjSOL_NEWTON
    assert options.solver == mujoco.mjtSolver.mjSOL_PGS


def test_chaotic_gaits_on_the_nominal_biped_score_alike_on_both_engines():
    """On exactly one body, rounding alone gave these networks 932 and 919 compiled, but 836 and 0 in MuJoCo."""
    task, chaotic = resolve_task("toddle/Biped-v0"), [1502, 2053]
    network = Architecture(inputs=task.observation_space.size, outputs=task.action_space.size)
    genomes = np.random.default_rng(0).normal(size=(3000, network.size)).astype(np.float32)[chaotic]
    with open_engine(task, "native", None) as engine:
        for genome in genomes:
            real = engine.play(Batch(network, genome[None], np.zeros(1, np.uint64), 60, real=True))
            assert real.returns.std() > 20
        assert engine.audit.agrees
