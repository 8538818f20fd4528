"""The contacts that the compiled physics and the real MuJoCo find between two shapes."""

import sys

import mujoco
import numpy as np
from scipy.optimize import linear_sum_assignment

from toddle.lanes.interpreter import interpret
from toddle.lanes.program import Program
from toddle.physics.algebra import ZERO
from toddle.physics.collision.driver import FoundContacts, pairs
from toddle.physics.kinematics import kinematics
from toddle.physics.model import LaneModel

_SIZES = "0.12 0.08 0.1", "0.06 0.11 0.04"


def two_shapes(kinds, margin=0.0, roughness=0.04, rows=7):
    """The first shape is fixed, and the second is free."""
    random = np.random.default_rng(0)
    heights = " ".join(map(str, random.random(rows * (rows - 1))))
    turns = np.linspace(0, 2 * np.pi, 7)[:6]
    nut = [(0.09 * np.cos(turn), 0.06 * np.sin(turn), z) for turn in turns for z in (-0.03, 0.03)]
    vertices = " ".join(map(str, np.ravel([*nut, *random.normal(size=(9, 3)) * 0.02 + (0, 0, 0.07)])))
    first, second = (
        f'<geom type="{kind}" margin="{margin / 2}" '
        + (f'{kind}="it"/>' if kind in ("mesh", "hfield") else f'size="{size}"/>')
        for kind, size in zip(kinds, _SIZES, strict=True)
    )
    return mujoco.MjModel.from_xml_string(
        f"""<mujoco><asset><mesh name="it" vertex="{vertices}"/>
        <hfield name="it" nrow="{rows}" ncol="{rows - 1}" size="0.5 0.45 {roughness} 0.2"
          elevation="{heights}"/></asset>
        <worldbody>{first}<body><freejoint/>{second}</body></worldbody></mujoco>"""
    )


def shallow_poses(model, count, depth=0.002, seed=0):
    """Poses that sink up to `depth` past the first touch. In half of them, the shapes' axes are nearly parallel."""
    random, data, poses = np.random.default_rng(seed), mujoco.MjData(model), []
    is_ground = model.geom_type[0] == mujoco.mjtGeom.mjGEOM_HFIELD
    while len(poses) < count:
        turn = random.normal(size=4)
        if len(poses) % 2:
            turn = np.array([[1.0, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0]])[random.integers(3)]
            mujoco.mju_quatIntegrate(turn, random.normal(size=3), 10 ** random.uniform(-3, -1))
        data.qpos[3:] = turn / np.linalg.norm(turn)
        start = random.uniform(-1, 1, 3) * ((0.5, 0.45, 0) if is_ground else 0.05)
        way = np.eye(3)[2 if is_ground else random.integers(3)] * (1 if is_ground else random.choice([-1, 1]))
        way = way + random.normal(size=3) * (0 if is_ground else 0.3)
        inside, outside = 0.0, 0.5
        for _ in range(14):
            data.qpos[:3] = start + way * (middle := (inside + outside) / 2)
            inside, outside = (middle, outside) if len(_collide(model, data)) else (inside, middle)
        data.qpos[:3] = start + way * (inside - depth * random.uniform(0.05, 1))
        if inside:
            poses.append(data.qpos.copy())
    return np.array(poses)


def _collide(model, data):
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    return np.column_stack([data.contact.dist, data.contact.pos, data.contact.frame[:, :3]])


def their_contacts(model, poses):
    """For each pose, a row for each contact: its distance, its position and its normal."""
    data, found = mujoco.MjData(model), []
    for data.qpos in poses:
        found.append(_collide(model, data))
    return found


def our_contacts(model, poses, float_type=np.float64, run=interpret):
    def function(*qpos):
        m = LaneModel(model)
        found = FoundContacts(m, kinematics(m, qpos), pairs(m), ZERO)
        contacts = (found[rank][1] for rank in range(mujoco.mjMAXCONPAIR))
        return [found.count, *(x for contact in contacts for x in (contact.dist, *contact.pos, *contact.normal))]

    counts, *values = run(Program.trace(function, [float_type] * model.nq, np.dtype(float_type)), poses.T)
    rows = np.transpose(np.broadcast_arrays(*values)).reshape(len(poses), -1, 7)
    return [row[: int(count)] for row, count in zip(rows, counts, strict=True)]


def differences(ours, theirs, in_order=True):
    """For each pose, the largest errors of distance, position and normal. Differing counts give infinity."""
    errors = np.zeros((len(ours), 3))
    for error, a, b in zip(errors, ours, theirs, strict=True):
        if len(a) != len(b):
            error[:] = np.inf
        elif len(a):
            if not in_order:
                a = a[linear_sum_assignment(np.abs(b[:, None] - a).sum(axis=2))[1]]
            gaps = np.abs(a - b)
            error[:] = gaps[:, 0].max(), gaps[:, 1:4].max(), gaps[:, 4:].max()
    return errors


if __name__ == "__main__":
    for name in sys.argv[1:]:
        model = two_shapes(name.split("-"))
        poses = shallow_poses(model, 500).astype(np.float32)
        errors = differences(our_contacts(model, poses, np.float32), their_contacts(model, poses), in_order=False)
        agrees = (errors < (1e-5, 1e-3, 2e-2)).all(axis=1)
        print(f"{name}: {(~agrees).sum()} of 500 differ. The others' errors reach {errors[agrees].max(axis=0)}.")
