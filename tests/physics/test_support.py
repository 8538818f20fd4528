"""What is not supported is refused by name."""

import mujoco
import pytest

from toddle.core.errors import InputError
from toddle.physics import Physics, obstacle, support

CORD = '<tendon><spatial {}><site site="fixed"/><site site="moving"/></spatial></tendon>'

EGG = '<geom type="ellipsoid" size="1 1 1.5"/>'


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
        ({"extra": '<option integrator="implicit"/>'}, "the `implicit` integrator"),
        ({"extra": '<option integrator="discrete"/>'}, "the `discrete` integrator"),
        ({"extra": '<option noslip_iterations="3"/>'}, "noslip_iterations"),
        ({"extra": '<option iterations="1"/>'}, "iterations"),
        ({"extra": '<option fricmix="min"/>'}, "fricmix"),
        ({"extra": '<option density="1" integrator="implicitfast"/>'}, "fluid"),
        ({"extra": '<option><flag override="enable"/></option>'}, "mjENBL_OVERRIDE"),
        ({"extra": '<option><flag damper="disable"/></option>'}, "mjDSBL_DAMPER"),
        ({"extra": '<equality><weld body1="body"/></equality>', "joint": 'type="slide"'}, "cannot turn"),
        ({"extra": CORD.format('springlength="0 1" damping="1"')}, "a damped cable"),
        ({"extra": CORD.format('range="0 1"')}, "no joint stretches"),
        ({"extra": CORD.format('armature="1"')}, "a tendon's armature"),
        ({"extra": '<actuator><motor site="moving" refsite="fixed"/></actuator>'}, "refsite"),
        ({"extra": '<actuator><general joint="joint" dyntype="user"/></actuator>'}, "a `user` actuator"),
        ({"extra": '<actuator><position joint="joint"/></actuator>', "joint": 'type="ball"'}, "a ball joint"),
        ({"joint": 'damping="1 2"'}, "nonlinear dampers"),
        ({"geom": 'size="0.1" adhesion="1"'}, "adhesion"),
        ({"geom": 'size="1"', "joint": 'type="slide" axis="1 0 0"'}, "just touch"),
        ({"world": EGG, "extra": '<option><flag nativeccd="disable"/></option>'}, "nativeccd"),
        ({"world": EGG, "extra": '<option ccd_iterations="5"/>'}, "ccd_iterations"),
        ({"world": '<body mocap="true"><geom size="1"/></body>'}, "mocap"),
        ({"world": '<geom type="capsule" size="1 1"/>', "geom": 'type="capsule" size="0.1 1"'}, "parallel"),
    ],
)
def test_a_feature_is_named(changes, name):
    model = robot(**changes)
    assert name in obstacle(model)
    with pytest.raises(InputError, match=name):
        Physics(model)


def test_every_obstacle_is_named_once_with_its_parts_and_a_way_round():
    links = "".join(
        f'<body name="link{i}" pos="{i} 0 0"><joint/><geom size="0.1" pos="0 0.1 0" adhesion="1"/></body>'
        for i in range(10)
    )
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><option noslip_iterations="1"/><worldbody>{links}<site name="a" pos="0 5 1"/>
          <body name="arm" pos="0 5 0"><joint name="elbow" range="0 9" damping="1 2"/>
            <joint axis="1 0 0" damping="1 2"/><geom name="g" size="0.1" pos="0.1 0 0"/>
            <site name="b" pos="0 0 -1"/></body></worldbody>
          <equality><joint joint1="elbow" solref="1 -1"/></equality>
          <tendon><spatial name="cord"><site site="a"/><geom geom="g"/><site site="b"/></spatial></tendon>
          <actuator><muscle name="biceps" joint="elbow" lengthrange="0 1"/></actuator></mujoco>"""
    )
    named = ", ".join(f"body 'link{i}'" for i in range(8))
    assert obstacle(model).split(". Nor does it support ") == [
        "nonlinear dampers (joint 'elbow', a joint of body 'arm'). Give `damping` one number",
        f"adhesion ({named}, and 2 more). Take that out of the model",
        "a tendon that wraps round a sphere (tendon 'cord'). Use sites for its path",
        "a `muscle` actuator (actuator 'biceps'). "
        "Use a `motor`, `position` or `velocity` actuator on a joint, a tendon or a site",
        "the option noslip_iterations. Keep it at MuJoCo's default",
        "a solref of mixed signs (an equality of joint 'elbow'). Give its two numbers the same sign",
    ]


def chains(*lengths):
    link = '<body name="link{}.{}" pos="0.1 0 0"><joint/><geom size="0.01" contype="0"/>'.format
    bodies = "".join("".join(link(c, i) for i in range(n)) + "</body>" * n for c, n in enumerate(lengths))
    return mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{bodies}</worldbody></mujoco>")


def test_the_limits_on_size_are_stated():
    assert not any(support.oversize(chains(50, 30)))
    assert obstacle(chains(50, 31)).startswith("more than 80 degrees of freedom, and this model has 81. Take out")
    assert "50 degrees of freedom in one chain, and 51 carry its tip (body 'link1.50')" in obstacle(chains(2, 51))


def test_a_loop_that_hangs_on_a_ball_and_then_a_slider_is_named():
    model = mujoco.MjModel.from_xml_string(
        """<mujoco><worldbody><body name="strut"><joint type="ball"/><joint type="slide"/><geom size="1"/></body>
        </worldbody><equality><connect body1="strut" anchor="1 0 0"/></equality></mujoco>"""
    )
    assert "a slider after its ball joint (body 'strut')" in obstacle(model)


def test_a_site_that_moved_without_new_constants_is_named():
    model = robot('<equality><connect site1="moving" site2="fixed"/></equality>')
    assert obstacle(model) is None
    model.site("moving").pos[0] = 0.1
    assert "has moved without mujoco.mj_setConst (site 'moving')" in obstacle(model)
    mujoco.mj_setConst(model, mujoco.MjData(model))
    assert obstacle(model) is None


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
