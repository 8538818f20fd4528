"""Models whose numbers differ from lane to lane, against MuJoCo, with and without `mj_setConst`."""

import copy
from operator import attrgetter

import mujoco
import numpy as np
import pytest
from physics_oracle import assert_fields_agree, scattered_states, theirs, write_fields

from toddle.core.errors import InputError
from toddle.lanes.graph import Graph
from toddle.lanes.operations import FLOAT64
from toddle.lanes.values import lane
from toddle.physics import CONSTANT_SOURCES, VARIABLE_FIELDS, Physics
from toddle.physics.collision.bounds import surely_bounded
from toddle.physics.model import LaneModel

# It has each kind of `sameframe`, trees of one and of several boxes, a listed pair, and a lone body.
# It also has each kind of equality and tendon, and a mocap body.
XML = """<mujoco><option density="20" viscosity="0.3" wind="1 0 0.5" timestep="0.006"/>
  <default><geom margin="0.01" gap="0.02" condim="1"/></default>
  <worldbody><geom name="floor" type="plane" size="0 0 1" conaffinity="3"/><geom size="0.15" pos="0.2 0 0.1"/>
    <body name="target" mocap="true" pos="0.1 0 0.3"><site name="a" pos="0 0.1 0" euler="0 20 0"/></body>
    <body name="base" pos="0 0 0.15">
      <joint name="k" type="slide" range="-0.1 0.1" frictionloss="1" stiffness="9" solreflimit="-900 -40"/>
      <joint name="j" axis="0 1 0" range="-20 20" damping="0.1" armature="0.01"/><site/><site pos="0.1 0 0"/>
      <geom size="0.1"/><geom type="capsule" size="0.04 0.1" pos="0.1 0.1 0" euler="40 20 0"/>
      <body name="arm" pos="-0.2 0 0" gravcomp="0.5"><joint name="l"/>
        <site pos="-0.1 0 0" euler="10 0 30"/><site name="b" pos="0 0.1 0.1" euler="0 40 0"/>
        <geom name="box" type="box" size="0.05 0.1 0.15" pos="-0.1 0 0" euler="10 0 30" contype="2" conaffinity="0"/>
      </body></body>
    <body pos="0 0.2 0.1"><freejoint/><geom name="ball" size="0.1" condim="3" solref="-3000 -50"/></body>
  </worldbody>
  <contact><pair geom1="ball" geom2="box" condim="3" gap="0.01"/></contact>
  <tendon>
    <fixed name="gears" range="-0.1 0.1"><joint joint="j" coef="2"/><joint joint="l" coef="1"/></fixed>
    <spatial name="cord" stiffness="9" damping="1" frictionloss="1"><site site="a"/><site site="b"/></spatial>
  </tendon>
  <equality>
    <connect body1="arm" body2="target" anchor="0.1 0 0"/><weld body1="arm" body2="base" anchor="0 0.1 0"/>
    <weld site1="a" site2="b"/><tendon tendon1="cord" tendon2="gears"/>
    <joint joint1="l" joint2="k" polycoef="0.1 2 1 0.5 0.2"/>
  </equality>
  <actuator><position joint="j" timeconst="0.02" ctrlrange="-1 1" forcerange="-1 1" armature="0.01" damping="0.1"/>
    <motor tendon="cord"/><motor site="b" gear="1 2 3 4 5 6"/></actuator></mujoco>"""
SHAPES = {"body_pos", "body_quat", "body_ipos", "body_iquat", "geom_size", "geom_pos", "geom_quat"}


@pytest.fixture
def model():
    return mujoco.MjModel.from_xml_string(XML)


def drawn(model, names, count):
    random, overrides = np.random.default_rng(0), {}
    for name in sorted(names):
        nominal = np.array(attrgetter(name)(model))
        values = nominal * random.uniform(0.7, 1.5, (count, *nominal.shape))
        if name.endswith(("pos", "quat", "qpos0")):
            values = nominal + random.normal(0, 0.2 if name.endswith("quat") else 0.04, values.shape)
        if name.endswith("quat"):
            values /= np.linalg.norm(values, axis=-1, keepdims=True)
        if name.startswith("body_"):
            values[:, 0] = nominal[0]
        if name in ("body_ipos", "body_iquat"):
            values[:, -1] = nominal[-1]  # mj_setConst would refuse this of the lone body.
        overrides[name] = values
    return overrides


def test_every_variable_field_agrees(model):
    overrides = drawn(model, VARIABLE_FIELDS, 64)
    assert assert_fields_agree(model, scattered_states(model, 64, 0.1), 1, overrides)["ncon"].max() > 3


def test_outdated_constants_are_used_as_mujoco_uses_them(model):
    # Without mj_setConst, MuJoCo's centres of mass would be wrong, and the tracer refuses to read those.
    overrides, states = drawn(model, VARIABLE_FIELDS - {"body_mass"}, 256), scattered_states(model, 256, 0.1)
    outdated = assert_fields_agree(model, states, 0, overrides, set_constants=False)
    assert (outdated["ncon"] != theirs(model, states, 0, overrides)["ncon"]).mean() > 0.2


def test_a_model_that_was_changed_once_keeps_its_outdated_constants(model):
    assert all(surely_bounded(LaneModel(model), geom) for geom in range(model.ngeom))
    write_fields(model, drawn(model, {*SHAPES, "body_inertia"}, 1), 0)
    model.geom_size *= 1.3
    assert_fields_agree(model, scattered_states(model, 128, 0.1), 0)


def test_constants_are_those_of_mj_set_const(model):
    overrides, real = drawn(model, VARIABLE_FIELDS, 2), copy.copy(model)
    for name in SHAPES - {"geom_size"}:
        overrides[name][1] = getattr(model, name)
    for number in range(2):
        write_fields(real, overrides, number)
        mujoco.mj_setConst(real, mujoco.MjData(real))
        with Graph(FLOAT64).recording():
            own = {name: values[number] for name, values in overrides.items()}
            constants = Physics(model, float_type=FLOAT64).varied(own, set_constants=False).constants()
            for name in CONSTANT_SOURCES:
                numbers = [lane(value).constant for value in constants[name].flat]
                np.testing.assert_allclose(numbers, getattr(real, name).ravel(), 1e-9, 1e-12, err_msg=name)


@pytest.mark.parametrize(
    ("name", "factor", "reason"),
    [("body_quat", 2, "body_quat whose length"), ("jnt_range", 0, "two limits"), ("geom_solref", [1, -1], "mixed")],
)
def test_numbers_that_are_not_supported_are_named(model, name, factor, reason):
    with Graph().recording(), pytest.raises(InputError, match=reason):
        Physics(model, {name: getattr(model, name) * factor})
