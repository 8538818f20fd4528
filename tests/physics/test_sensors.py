"""Sensors, the list of contacts and the fields that MuJoCo computes on request, against MuJoCo."""

import re

import mujoco
import numpy as np
import pytest
from physics_oracle import assert_fields_agree, scattered_states

from toddle.core.errors import InputError
from toddle.lanes.cache import encoded
from toddle.lanes.program import Program
from toddle.physics import Physics

ZONES = "sphere", "capsule", "ellipsoid", "cylinder", "box"
ALL_DATA = "found force torque dist pos normal tangent"
FRAMES = [
    ("xbody", "thigh"),
    ("body", "trunk"),
    ("geom", "foot"),
    ("site", "imu"),
    ("geom", "wall"),
    ("site", "flipped"),
]
SENSORS = [
    *(f'{kind} site="imu"' for kind in ("accelerometer", "velocimeter", "gyro", "magnetometer", "rangefinder")),
    *(f'{kind} site="{site}"' for kind in ("force", "torque", "touch", "rangefinder") for site in ZONES),
    *(f'joint{kind} joint="knee"' for kind in ("pos", "vel", "actuatorfrc")),
    *(f'tendon{kind} tendon="cable"' for kind in ("pos", "vel")),
    *(f'actuator{kind} actuator="servo"' for kind in ("pos", "vel", "frc")),
    *(f'ball{kind} joint="hip"' for kind in ("quat", "angvel")),
    *(f'subtree{kind} body="{body}"' for kind in ("com", "linvel", "angmom") for body in ("world", "thigh")),
    *(
        f'frame{kind} objtype="{part}" objname="{name}" {reference}'
        for kind in ("pos", "quat", "xaxis", "yaxis", "zaxis", "linvel", "angvel", "linacc", "angacc")
        for (part, name), other in zip(FRAMES, [*FRAMES[1:], FRAMES[0]], strict=True)
        for reference in ("", 'reftype="{}" refname="{}"'.format(*other))[: 1 if "acc" in kind else 2]
    ),
    "clock", 'gyro site="imu" cutoff="0.5"', 'touch site="box" cutoff="20"',
    'contact geom1="foot" geom2="floor" reduce="mindist" num="1" data="found"',
    f'contact body1="shin" num="2" data="{ALL_DATA}"',
    f'contact subtree2="trunk" reduce="maxforce" num="2" data="{ALL_DATA}"',
    f'contact subtree1="trunk" body2="ball" reduce="mindist" data="{ALL_DATA}"',
    f'contact subtree1="thigh" reduce="netforce" num="2" data="{ALL_DATA}"',
    'contact site="capsule" data="found pos"',
]  # fmt: skip


def robot(sensors, options="", extras=""):
    zones = "".join(f'<site name="{x}" type="{x}" size="0.06 0.1 0.08" pos="0 0 -0.1" euler="30 0 9"/>' for x in ZONES)
    return mujoco.MjModel.from_xml_string(
        f"""<mujoco><option {options}/><default><geom conaffinity="0"/></default><worldbody>
          <geom name="floor" type="plane" size="1 0.5 1" conaffinity="1"/>
          <geom name="wall" type="ellipsoid" size="2 2 0.1" pos="0 0 1" contype="0"/>
          <body name="ball" pos="0.1 0 0.1"><freejoint/><geom size="0.15" conaffinity="2" condim="6"/></body>
          <body name="trunk" pos="0 0 0.15"><freejoint/><geom type="box" size="0.2 0.1 0.1" euler="0 0 20" condim="1"/>
            <site name="imu" pos="0.1 0 0.2" euler="10 120 30"/><site name="flipped" quat="-1 0 0 0"/>
            <body name="thigh" pos="0.1 0 0"><joint name="hip" type="ball"/>
              <geom type="cylinder" size="0.05 0.1" pos="0 0.1 0"/>
              <body name="shin" pos="0 0.1 0"><joint name="knee" axis="0 1 0" damping="1"/>{zones}
                <geom name="foot" type="capsule" size="0.06 0.1" contype="3" condim="4"/></body></body></body>
        </worldbody><tendon><fixed name="cable"><joint joint="knee" coef="2"/></fixed></tendon>{extras}
        <actuator><position name="servo" joint="knee" gear="2" kp="3" timeconst="0.01"/></actuator>
        <sensor>{"".join(f"<{sensor}/>" for sensor in sensors)}</sensor></mujoco>"""
    )


@pytest.mark.parametrize(
    ("options", "sensors", "nstep"),
    [
        ('cone="elliptic" impratio="3"', SENSORS, 1),
        ('integrator="RK4"', [*SENSORS[::20], "clock"], 2),
    ],
    ids=["Euler", "RK4"],
)
def test_sensors_contacts_and_late_fields_agree(options, sensors, nstep):
    model = robot(sensors, options, '<contact><pair geom1="foot" geom2="floor" friction="1 0.5"/></contact>')
    states = scattered_states(model, 48, [0.1] * 3 + [1] * 3 + [0.05] * 3 + [0.7] * 7)
    expected = assert_fields_agree(model, states | {"time": np.arange(48.0)}, nstep, on_request=nstep == 1)
    # No sensor passes by reading nothing, except those of the wall, which does not move.
    moving = [i for i, sensor in enumerate(sensors) if 'objname="wall"' not in sensor]
    assert all(expected["sensordata"][:, model.sensor_adr[i] :][:, : model.sensor_dim[i]].any() for i in moving)


def test_sensors_that_nobody_reads_record_no_code():
    def code(model):
        def step(*qpos):
            return Physics(model).step({"qpos": [*model.qpos0[:-1], *qpos]}, 2)["xpos"][-1]

        return encoded(Program.trace(step, [np.float32]))[0]

    small = '<mujoco><worldbody><geom type="plane" size="0 0 1"/><body name="b"><joint type="slide"/><site name="s"/>'
    small += '<geom size="0.1"/></body></worldbody><sensor>{}</sensor></mujoco>'
    sensors = '<accelerometer site="s"/><touch site="s"/><force site="s"/><contact body1="b"/><rangefinder site="s"/>'
    plain, sensing = (mujoco.MjModel.from_xml_string(small.format(given)) for given in ("", sensors))
    assert code(sensing) == code(plain)


@pytest.mark.parametrize(
    ("sensor", "extras", "obstacle"),
    [
        ('jointlimitfrc joint="knee"', "", "jointlimitfrc sensors"),
        ('framepos objtype="camera" objname="eye"', '<worldbody><camera name="eye"/></worldbody>', "on cameras"),
        ('contact data="linvel"', "", "contact sensors with a contact's velocity"),
        ("contact", '<contact><pair geom1="foot" geom2="floor" gap="0.1"/></contact>', "contact sensors with a gap"),
        ('rangefinder site="imu" data="dist normal"', "", "other data than the distance"),
        ("clock", '<option><flag sensor="disable"/></option>', "disabled sensors"),
    ],
)
def test_a_sensor_that_is_not_supported_is_named(sensor, extras, obstacle):
    extras += '<worldbody><body><joint name="stop" range="0 1"/><geom size="1" contype="0"/></body></worldbody>'
    physics = Physics(robot([sensor.replace("knee", "stop")], extras=extras))
    assert re.search(obstacle, physics.sensor_obstacles[0])
    if "gap" in obstacle:
        with pytest.raises(InputError, match="contacts of a model with a gap"):
            physics.contacts({}, 64)
