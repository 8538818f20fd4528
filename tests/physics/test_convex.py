"""The pairs of shapes that MuJoCo gives to GJK and EPA, and height fields, against MuJoCo."""

import mujoco
import numpy as np
import pytest
from contact_oracle import differences, our_contacts, shallow_poses, their_contacts, two_shapes
from physics_oracle import assert_fields_agree, scattered_states

from toddle.lanes.llvm.machine import Compiled
from toddle.physics import fields_in_use, obstacle


def converged(model):
    model.opt.ccd_tolerance, model.opt.ccd_iterations = 1e-11, 200
    return model


@pytest.mark.parametrize(
    ("kinds", "most_contacts"),
    [
        ("sphere-ellipsoid", 1),
        ("ellipsoid-box", 1),
        ("capsule-cylinder", 2),
        ("capsule-mesh", 2),
        ("cylinder-box", 4),
        ("box-mesh", 4),
        ("hfield-capsule", 4),
        ("hfield-box", 5),
    ],
)
def test_each_contact_agrees_in_float32(kinds, most_contacts):
    model = converged(two_shapes(kinds.split("-"), margin=0.001))
    poses = shallow_poses(model, 60)
    theirs = their_contacts(model, poses)
    assert max(map(len, theirs)) >= most_contacts
    # The path of MuJoCo's search decides which end of a box's or a prism's edge comes first.
    errors = differences(our_contacts(model, poses, np.float32), theirs, in_order=kinds != "hfield-box")
    # Where faces overlap in more than four corners, rounding may choose between quadrilaterals of equal area.
    is_tied = np.array([len(contacts) == 4 for contacts in theirs]) & ~(errors[:, 1] < 1e-4)
    assert is_tied.sum() <= 2
    assert (errors[:, 2] < 5e-4).all()
    assert (errors[~is_tied, :2] < (1e-6, 1e-4)).all()


def test_a_face_gives_one_contact_without_multiccd():
    model = two_shapes(["capsule", "mesh"])
    poses = shallow_poses(model, 30)
    assert max(map(len, their_contacts(model, poses))) == 2
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_MULTICCD
    assert differences(our_contacts(model, poses), their_contacts(model, poses)).max() < 1e-6


def test_a_sphere_whose_centre_has_sunk_into_a_height_field_agrees():
    model = converged(two_shapes(["hfield", "sphere"], margin=0.002))
    poses = shallow_poses(model, 40, depth=0.09)
    # Deep in a height field's rim, MuJoCo may push a shape out through the side.
    poses = poses[(np.abs(poses[:, :2]) < 0.35).all(axis=1)]
    theirs = their_contacts(model, poses)
    assert min(contacts[:, 0].min() for contacts in theirs) < -0.07
    assert differences(our_contacts(model, poses), theirs).max() < 1e-5


def test_every_field_agrees_on_a_curved_surface():
    model = converged(two_shapes(["capsule", "cylinder"], margin=0.002))
    states = scattered_states(model, 40, 0) | {"qpos": shallow_poses(model, 40, depth=0.01)}
    assert assert_fields_agree(model, states, nstep=0, tolerance=1e-3)["ncon"].all()


def test_feet_and_other_parts_share_a_height_field(monkeypatch, no_cache):
    monkeypatch.setattr("toddle.physics.contact._MOST_FLOOR_POINTS", 0)
    heights = " ".join(map(str, np.random.default_rng(0).random(21 * 21)))
    legs = "".join(
        f'<body><joint type="slide"/><geom pos="{x} 0 -0.02" size="0.1" conaffinity="0"/></body>' for x in (-0.2, 0.2)
    )
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><asset><hfield name="it" nrow="21" ncol="21" size="0.5 0.5 0.01 0.1" elevation="{heights}"/></asset>
        <worldbody><geom type="hfield" hfield="it" pos="0 0.1 0" euler="1 0 20"/>
          <body pos="0 0 0.105"><freejoint/><geom size="0.1" conaffinity="0"/>{legs}</body></worldbody></mujoco>"""
    )
    states = scattered_states(model, 16, [0.05, 0.05, 0.005, 0.1, 0.02, 1, 0.01, 0.01])
    assert assert_fields_agree(model, states, nstep=0)["ncon"].max() > 12


def test_too_many_contacts_are_thinned_out():
    model = two_shapes(["hfield", "sphere"], roughness=0.0005, rows=90)
    poses = np.array([[0.01, 0.02, 0.04, 1, 0, 0, 0]])
    assert len((theirs := their_contacts(model, poses))[0]) == mujoco.mjMAXCONPAIR
    assert differences(our_contacts(model, poses, run=lambda *both: Compiled(both[0])(both[1])), theirs).max() < 1e-6


def test_a_change_to_the_heights_would_be_noticed():
    model = two_shapes(["hfield", "sphere"])
    assert obstacle(model) is None
    assert {"hfield_data", "hfield_size"} <= set(fields_in_use(model))
