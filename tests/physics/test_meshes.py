"""Convex meshes on a plane, against MuJoCo."""

import mujoco
import numpy as np
import pytest
from physics_oracle import assert_fields_agree, ours, scattered_states, theirs
from scipy.spatial.transform import Rotation

RANDOM = np.random.default_rng(0)
_TURNS = np.linspace(0, 2 * np.pi, 23, endpoint=False)
_DOME = RANDOM.uniform(-0.2, 0.2, (60, 2))
CLOUDS = {
    "tetrahedron": RANDOM.normal(size=(4, 3)) * 0.15,
    "pebble": (lambda x: x / np.linalg.norm(x, axis=1, keepdims=True) * [0.2, 0.15, 0.1])(RANDOM.normal(size=(400, 3))),
    "wheel": [(0.2 * np.cos(turn), 0.17 * np.sin(turn), z) for turn in _TURNS for z in (-0.05, 0.05)],
    # MuJoCo merges the triangles of so flat a dome into a few faces.
    "sole": [*np.c_[_DOME, 0.01 * (_DOME**2).sum(axis=1)], (0, 0, 0.1)],
}


def model_of(*clouds, attributes=""):
    meshes = "".join(
        f'<mesh name="{x}" vertex="{" ".join(map(str, np.ravel(CLOUDS[x])))}" {attributes}/>' for x in clouds
    )
    geoms = "".join(f'<geom type="mesh" mesh="{name}" margin="0.01"/>' for name in clouds)
    return mujoco.MjModel.from_xml_string(
        f"""<mujoco><asset>{meshes}</asset><worldbody><geom type="plane" size="0 0 1" zaxis="0 0.001 1"/>
        <body pos="0 0 0.02"><freejoint/>{geoms}</body></worldbody></mujoco>"""
    )


@pytest.mark.parametrize("attributes", ["", 'maxhullvert="12"'])
def test_meshes_rest_on_the_same_vertices(attributes):
    model = model_of(*CLOUDS, attributes=attributes)
    turned, level = (
        scattered_states(model, 100, [0.1, 0.1, z, tilt, tilt, 3]) for z, tilt in ((0.1, 2), (0.03, 0.004))
    )
    states = {name: np.concatenate([turned[name], level[name]]) for name in turned}
    counts = assert_fields_agree(model, states, nstep=0, on_request=True)["ncon"]
    assert counts.min() < len(CLOUDS)
    assert counts.max() > 10


def test_float32_tells_apart_two_faces_that_are_nearly_level():
    # At this tilt in the mesh's own frame, MuJoCo does not merge the two.
    tilt, keel = np.pi - 2.635, np.array([[-1, 0, 3e-4], [0, -1, 0], [1, 0, 3e-4], [0, 1, 0], [0, 0, 1]]) / 10
    vertices = " ".join(map(str, Rotation.from_euler("y", tilt).apply(keel).ravel()))
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><asset><mesh name="keel" vertex="{vertices}"/></asset><worldbody><geom type="plane" size="0 0 1"/>
        <body pos="0 0 -0.005"><freejoint/><geom type="mesh" mesh="keel" euler="0 {-np.degrees(tilt)} 0"/></body>
        </worldbody></mujoco>"""
    )
    assert model.nmeshpoly == 6
    states = scattered_states(model, 100, [0, 0, 1e-3, 2e-4, 2e-4, 0])
    actual, expected = ours(model, states, 0, float_type=np.float32)["qacc"], theirs(model, states, 0)["qacc"]
    assert (np.abs(actual - expected).max(axis=1) < 1e-3 * np.abs(expected).max(axis=1)).mean() > 0.95
