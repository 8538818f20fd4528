"""The pairs of shapes that MuJoCo gives to GJK and EPA, and height fields, against MuJoCo."""

import mujoco
import numpy as np
import pytest
from contact_oracle import differences, our_contacts, shallow_poses, their_contacts, two_shapes
from physics_oracle import assert_fields_agree, scattered_states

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
    errors = differences(our_contacts(model, poses, np.float32), theirs)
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


@pytest.mark.parametrize(
    ("kinds", "depth", "tolerance"), [("hfield-sphere", 0.07, 1e-4), ("capsule-cylinder", 0.01, 1e-3)]
)
def test_every_field_agrees(kinds, depth, tolerance):
    model = converged(two_shapes(kinds.split("-"), margin=0.002))
    poses = shallow_poses(model, 40, depth)
    # Deep in a height field's rim, MuJoCo may push a shape out through the side.
    poses = poses[(np.abs(poses[:, :2]) < 0.35).all(axis=1)]
    states = scattered_states(model, len(poses), 0) | {"qpos": poses}
    assert assert_fields_agree(model, states, nstep=0, tolerance=tolerance)["ncon"].all()


def test_a_change_to_the_heights_would_be_noticed():
    model = two_shapes(["hfield", "sphere"])
    assert obstacle(model) is None
    assert {"hfield_data", "hfield_size"} <= set(fields_in_use(model))
