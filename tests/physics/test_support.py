"""What is not supported is refused by name."""

import mujoco
import pytest

from toddle.core.errors import InputError
from toddle.physics import Physics, obstacle, support


def robot(extra="", joint="", geom='size="0.1"', world=""):
    return mujoco.MjModel.from_xml_string(
        f"""<mujoco><worldbody><geom type="plane" size="0 0 1"/>{world}<site name="fixed"/>
          <body name="body" pos="0 0 1"><joint name="joint" {joint}/>
            <geom pos="0.2 0 0" {geom}/><site name="moving"/></body>
        </worldbody>{extra}</mujoco>"""
    )


def test_a_plain_robot_with_a_sensor_and_a_camera_is_supported():
    assert obstacle(robot('<sensor><gyro site="moving"/></sensor>', world="<camera/><light/>")) is None


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"extra": '<option integrator="implicit"/>'}, "mjINT_IMPLICIT"),
        ({"extra": '<option integrator="discrete"/>'}, "mjINT_DISCRETE"),
        ({"extra": '<option noslip_iterations="3"/>'}, "noslip_iterations"),
        ({"extra": '<option iterations="1"/>'}, "iterations"),
        ({"extra": '<option fricmix="min"/>'}, "fricmix"),
        ({"extra": '<option density="1" integrator="implicitfast"/>'}, "fluid"),
        ({"extra": '<option><flag override="enable"/></option>'}, "mjENBL_OVERRIDE"),
        ({"extra": '<option><flag damper="disable"/></option>'}, "mjDSBL_DAMPER"),
        ({"extra": '<equality><weld body1="body"/></equality>'}, "equality"),
        ({"extra": '<tendon><spatial><site site="fixed"/><site site="moving"/></spatial></tendon>'}, "mjWRAP_SITE"),
        ({"extra": '<tendon><fixed stiffness="1"><joint joint="joint" coef="1"/></fixed></tendon>'}, "tendon_stiff"),
        ({"extra": '<actuator><motor site="moving"/></actuator>'}, "mjTRN_SITE"),
        ({"extra": '<actuator><general joint="joint" dyntype="user"/></actuator>'}, "mjDYN_USER"),
        ({"joint": 'type="ball" range="0 30"'}, "ball"),
        ({"joint": 'damping="1 2"'}, "nonlinear dampers"),
        ({"geom": 'size="0.1" adhesion="1"'}, "adhesion"),
        ({"geom": 'size="1"', "joint": 'type="slide" axis="1 0 0"'}, "just touch"),
        ({"world": '<body mocap="true"/>'}, "mocap"),
        ({"world": '<geom type="ellipsoid" size="1 1 1"/>'}, "sphere and ellipsoid"),
        ({"world": '<geom type="capsule" size="1 1"/>', "geom": 'type="capsule" size="0.1 1"'}, "parallel"),
    ],
)
def test_a_feature_is_named(changes, name):
    model = robot(**changes)
    assert name in obstacle(model)
    with pytest.raises(InputError, match=name):
        Physics(model)


@pytest.mark.parametrize(("known", "name"), [("FIELDS", "dof_armature"), ("OPTIONS", "impratio")])
def test_what_a_newer_mujoco_adds_is_named(monkeypatch, known, name):
    monkeypatch.setattr(support, known, getattr(support, known) - {name})
    assert name in obstacle(robot())


def test_a_callback_is_named():
    model = robot()
    mujoco.set_mjcb_passive(lambda *_: None)
    try:
        assert "mjcb_passive" in obstacle(model)
    finally:
        mujoco.set_mjcb_passive(None)
