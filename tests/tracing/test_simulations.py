"""MuJoCo environments, with their own Python traced, against the real ones."""

import tempfile
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box

import toddle
from toddle.engines.choose import open_engine
from toddle.tasks.catalogue import TRACED
from toddle.tasks.resolve import resolve_task
from toddle.tracing.environment import trace_environment
from toddle.tracing.errors import Untraceable

mujoco = pytest.importorskip("mujoco")
from gymnasium.envs.mujoco import MujocoEnv  # noqa: E402
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv  # noqa: E402
from gymnasium.envs.mujoco.inverted_pendulum_v5 import InvertedPendulumEnv  # noqa: E402


class OwnReward(InvertedPendulumEnv):
    """Reads named parts and the clock, and pushes the pole."""

    def step(self, action):
        self.data.body("pole").xfrc_applied[0] = self.np_random.normal()
        observation, _, terminated, _, _ = super().step(action)
        reward = self.data.body("pole").xipos[2] - abs(self.data.joint("slider").qvel[0]) * self.model.body_mass[1]
        return observation, reward, terminated, self.data.time > 0.5, {}


class ChangesItsModel(InvertedPendulumEnv):
    def step(self, action):
        self.model.jnt_axis[1, 0] = action[0] / 100
        return super().step(action)


class Reshaped(InvertedPendulumEnv):
    """Draws its shape and colour in `reset`, and gravity in `step`."""

    def reset_model(self):
        model, draw = self.model, self.np_random.uniform
        model.body("pole").pos[0], model.body_ipos[2, 2], model.qpos0[1] = draw(-0.1, 0.1), draw(0.2, 0.4), draw(0, 0.1)
        model.jnt_range[0], model.jnt_solref[0, 0] = (-draw(0.01, 0.05), draw(0.01, 0.05)), draw(0.04, 0.1)
        model.geom_size[2, 1], model.geom_rgba[2, 0], model.opt.gravity[0] = draw(0.2, 0.4), draw(), 0
        model.opt.timestep, model.opt.viscosity = draw(0.01, 0.02), 0.0
        mujoco.mj_setConst(model, self.data)
        return super().reset_model()

    def step(self, action):
        self.model.opt.gravity[0] += self.np_random.normal()
        self.model.opt.viscosity += 0.1
        return super().step(action)


class LosesItsQuaternion(InvertedPendulumEnv):
    def reset_model(self):
        self.model.body_quat[2, 2] = self.np_random.uniform(0, 0.1)
        return super().reset_model()


class Randomised(HopperEnv):
    """Draws masses, friction and a motor's gear in each episode, by field and by name."""

    sets_constants = True

    def reset_model(self):
        self.model.body_mass[1:] = self.np_random.uniform(1, 8, 4)
        self.model.body("foot").inertia[:] = self.np_random.uniform(0.05, 0.1)
        self.model.geom_friction[:, 0] = self.np_random.uniform(0.2, 1)
        self.model.actuator(1).gear[0] = self.np_random.uniform(100, 300)
        if self.sets_constants:
            mujoco.mj_setConst(self.model, self.data)
        return super().reset_model()


class RandomisedWithoutConstants(Randomised):
    sets_constants = False


class ReadsAStaleCentre(RandomisedWithoutConstants):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.data.subtree_com[1, 0], *rest


class DriftingMass(InvertedPendulumEnv):
    def step(self, action):
        self.model.body_mass[2] *= 1.001
        return super().step(action)


class Senses(MujocoEnv):
    """A sled with a leg, which observes what `read` gives after each step."""

    XML = """<mujoco><option timestep="0.01"/><worldbody><geom name="floor" type="plane" size="0 0 1"/>
      <body name="sled" pos="0 0 0.06"><joint type="slide"/><joint type="slide" axis="1 0 0"/><site name="imu"/>
        <geom name="left runner" size="0.05"/><geom name="right runner" size="0.05" pos="0.25 0 0.005"/>
        <body name="leg" pos="0.1 0 0.06"><joint name="hip" axis="0 1 0" damping="0.1" range="-90 90"/>
          <geom name="foot" size="0.03" pos="0 0 -0.1"/><site name="sole" size="0.04" pos="0 0 -0.1"/></body></body>
      </worldbody><contact><pair geom1="foot" geom2="left runner"/></contact><actuator><motor joint="hip"/></actuator>
      <sensor><jointlimitfrc name="stop" joint="hip"/><accelerometer name="imu" site="imu"/><touch site="sole"/>
        <subtreelinvel body="sled"/></sensor></mujoco>"""

    def __init__(self, read, read_first=lambda env: 0.0):
        with tempfile.NamedTemporaryFile("w", suffix=".xml") as file:
            print(self.XML, file=file, flush=True)
            super().__init__(file.name, 2, None)
        self.read, self.read_first, self.force = read, read_first, np.zeros(6)
        self.runners = {self.model.geom(name).id for name in ("left runner", "right runner")}
        self.observation_space = Box(-np.inf, np.inf, (len(read(self)),), np.float64)

    def reset_model(self):
        self.set_state(self.np_random.uniform(-0.02, 0.02, 3) * [1, 1, 70], self.np_random.uniform(-1, 1, 3))
        return np.zeros(self.observation_space.shape)

    def step(self, action):
        reward = self.read_first(self)
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, self.frame_skip)
        return np.array(self.read(self), float), reward, False, False, {}


def many_readings(env):
    model, data, contact = env.model, env.data, env.data.contact
    load, push, slip, first, others = 0.0, np.zeros(3), np.zeros(6), -1.0, np.zeros(model.nbody)
    for i in range(data.ncon):
        c = data.contact[i]
        others[model.geom_bodyid[c.geom2]] += c.pos[0] * c.dist
        if {c.geom1, c.geom2} == {0, 1} or c.geom[1] in env.runners:
            mujoco.mj_contactForce(model, data, i, env.force)
            load += env.force[0]
            push += c.frame.reshape(3, 3).T @ env.force[:3]
    for c in contact[: data.ncon]:
        if "runner" in model.geom(c.geom2).name:
            first = c.pos[0]
            mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_GEOM, c.geom2, slip, 1)
            break
    names = [mujoco.mj_id2name(model, mujoco.mjtObj.mjOBJ_GEOM, c.geom2) == "foot" for c in contact]
    mujoco.mj_objectAcceleration(model, data, mujoco.mjtObj.mjOBJ_SITE, 1, turning := np.zeros(6), flg_local=0)
    return [
        load, *push, *slip, first, *others, *turning, len(contact), any(names), np.sum(contact.dist),
        (contact.geom == 3).any(axis=1).any() if contact else -1,
        np.isin(contact.geom2[contact.geom1 == 0], [1, 2]).all(),
        sum(3 in pair for pair in contact.geom), *data.sensor("imu").data, *data.sensordata[4:],
        *data.body("leg").cfrc_int, *data.cfrc_ext[1], *data.subtree_angmom[1],
    ]  # fmt: skip


def resizes_a_site(env):
    env.model.site_size[1, 0] = env.np_random.uniform()
    return 0.0


class KeepsAnArray(InvertedPendulumEnv):
    def __init__(self, view):
        super().__init__()
        self.kept = view(self.data)

    def step(self, action):
        before = float(self.kept[-1])
        observation, _, *rest = super().step(action)
        return observation, before, *rest


class ReadsItLater(KeepsAnArray):
    def step(self, action):
        observation, _, *rest = InvertedPendulumEnv.step(self, action)
        return observation, self.kept.sum(), *rest


@pytest.mark.parametrize(
    ("source", "arguments"),
    [
        ("InvertedDoublePendulum-v5", {}),
        ("Reacher-v5", {"reward_dist_weight": 3}),
        pytest.param("Reacher-v4", {}, marks=pytest.mark.filterwarnings("ignore:.*out of date")),
        ("Hopper-v5", {"terminate_when_unhealthy": False}),
        (OwnReward, {}),
        (Reshaped, {}),
        (Randomised, {"terminate_when_unhealthy": False}),
        (RandomisedWithoutConstants, {"terminate_when_unhealthy": False}),
    ],
)
def test_it_compiles_and_passes_its_audit(source, arguments):
    with open_engine(resolve_task(source, arguments, max_steps=40), "native", 1) as engine:
        assert engine.audit.agrees
        assert engine.traced.has_physics
        assert engine.traced.untraced_reset is None


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (ChangesItsModel, "changes jnt_axis of MuJoCo's model"),
        (LosesItsQuaternion, "a body_quat whose length is not 1"),
        (ReadsAStaleCentre, "subtree_com after changing body_mass without mujoco.mj_setConst"),
        (DriftingMass, "depends on earlier ones, through body_mass"),
    ],
)
def test_what_the_physics_lacks_is_named(source, reason):
    with pytest.raises(toddle.InputError, match=reason):
        open_engine(resolve_task(source, max_steps=5), "native", 1)


def test_sensors_and_contacts_are_read_as_in_mujoco():
    task = resolve_task(partial(Senses, many_readings, lambda env: env.data.sensordata[4]), max_steps=6)
    with open_engine(task, "native", 1) as engine:
        assert engine.audit.agrees
        assert engine.traced.untraced_reset is None


@pytest.mark.parametrize(
    ("read", "read_first", "reason"),
    [
        (lambda env: [0.0], lambda env: env.data.sensor("stop").data[0], "sensor 'stop', .* jointlimitfrc sensors"),
        (lambda env: env.data.sensordata[1:], resizes_a_site, "touch sensors after a change to site_size"),
        (lambda env: [0.0], lambda env: env.data.ncon, "contacts without mujoco.mj_step or mujoco.mj_forward before"),
        (lambda env: [sum(c.mu for c in env.data.contact)], lambda env: 0.0, "it uses mu of"),
    ],
)
def test_a_reading_that_the_physics_lacks_is_named(read, read_first, reason):
    with pytest.raises(Untraceable, match=reason):
        trace_environment(resolve_task(partial(Senses, read), max_steps=5), Senses(read, read_first), {}, False)


@pytest.mark.parametrize("kind", [KeepsAnArray, ReadsItLater])
@pytest.mark.parametrize("view", [lambda data: data.qfrc_inverse[1:], lambda data: data.joint("hinge").qfrc_inverse])
def test_a_kept_array_that_the_physics_lacks_is_named(kind, view):
    with pytest.raises(Untraceable, match="reads MuJoCo's qfrc_inverse"):
        trace_environment(resolve_task("InvertedPendulum-v5"), kind(view), {})


@pytest.mark.parametrize("name", TRACED)
def test_each_task_that_is_listed_as_native_traces(name):
    task = resolve_task(name, max_steps=3)
    assert trace_environment(task, task.make_env(), {}).untraced_reset is None


def test_workers_change_no_return():
    options = {"samples": 60, "episodes": 3, "final_episodes": 5, "seed": 0, "quiet": True, "max_steps": 30}
    one, two = (toddle.guess("InvertedDoublePendulum-v5", workers=workers, **options) for workers in (1, 2))
    assert one.summary["engine"] == "native"
    np.testing.assert_array_equal(one.returns, two.returns)
