"""Environments whose models have equalities and mocap bodies, or obstacles, from their Python to the engine."""

import pytest

from toddle.engines.choose import open_engine
from toddle.experiments.payoff import Payoff
from toddle.tasks.resolve import resolve_task

mujoco = pytest.importorskip("mujoco")
from gymnasium.envs.mujoco.inverted_pendulum_v5 import InvertedPendulumEnv  # noqa: E402

CRANE = """<mujoco><option timestep="0.01"/><worldbody><body name="target" mocap="true" pos="0 0 1"/>
  <body><joint name="rail" type="slide" axis="1 0 0"/><geom size="0.1"/>
    <body name="pole"><joint name="pivot" axis="0 1 0" {}/><geom size="0.1" pos="0 0 1"/></body></body>{}</worldbody>
  <equality><connect body1="pole" body2="target" anchor="0 0 1"/></equality>
  <actuator><motor joint="rail" gear="20" ctrlrange="-3 3"/></actuator></mujoco>"""


class Tethered(InvertedPendulumEnv):
    """The pole's tip is tied to a target that drifts, for as long as the action is positive."""

    def reset_model(self):
        self.model.body_pos[3, 2] = self.np_random.uniform(0, 0.1)
        mujoco.mj_setConst(self.model, self.data)
        return super().reset_model()

    def step(self, action):
        self.data.eq_active[0] = action[0] > 0
        self.data.mocap_pos[0, 0] += 0.002
        return super().step(action)


@pytest.fixture
def crane(tmp_path):
    def task(joint="", world=""):
        (file := tmp_path / "crane.xml").write_text(CRANE.format(joint, world))
        return resolve_task(Tethered, {"xml_file": str(file)}, max_steps=20)

    return task


def test_an_episode_may_switch_an_equality_and_move_its_target(crane):
    with open_engine(crane(), "native", 1) as engine:
        assert engine.audit.agrees
        assert engine.traced.untraced_reset is None


def test_a_refusal_gives_each_obstacle_and_blames_no_line(crane):
    task = crane('damping="1 2"', '<body name="lift" mocap="true" pos="0 5 0"><geom size="0.1"/></body>')
    with open_engine(task, "auto", 1) as engine:
        assert engine.reason == (
            "It cannot be compiled, because compiled physics does not support nonlinear dampers (joint 'pivot'). "
            "Give `damping` one number. Nor does it support a mocap body that collides (body 'lift'). "
            "Give its geoms a `contype` and `conaffinity` of 0, or take `mocap` out if it never moves."
        )


def test_a_model_that_is_too_large_is_not_called_too_small_a_job(crane, monkeypatch):
    assert Payoff.of(crane()).freedoms == 2
    monkeypatch.setattr("toddle.physics.support.MOST_DOFS", 1)
    assert Payoff.of(crane()).freedoms == 0
