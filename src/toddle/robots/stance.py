"""Finding a pose that stands, for a robot whose file has none.

Each leg is folded in its own plane by the law of cosines. Nothing is searched for or simulated, and angles are rounded,
so every machine finds the same pose.
"""

import math
from typing import Any

import numpy as np

from toddle.robots.anatomy import PARALLEL, Anatomy, Leg
from toddle.robots.files import mujoco
from toddle.robots.geometry import UP, outline

type Turn = tuple[float, float, float]

_EXTENSIONS, _BIPED_EXTENSIONS = (0.75, 0.85, 0.65, 0.55, 0.93), (0.93, 0.85, 0.97, 0.75)
"""The distances from hip to foot to try, in order, as shares of the leg's length."""
_ROOM = math.radians(15)
"""A joint should be this far from its limits, so that it can move both ways."""
_PLAIN_BEND = math.radians(8)
_STRAIGHT = 0.97
"""A leg that is extended by more than this share cannot push."""
_TURNS_UP: dict[tuple[int, bool], Turn] = {
    (0, True): (0, -90, 0),
    (0, False): (0, 90, 0),
    (1, True): (90, 0, 0),
    (1, False): (-90, 0, 0),
}
"""The turn that makes an axis point up, by its number and whether it is the positive one."""


def turned(qpos: np.ndarray, address: int, degrees: Turn) -> np.ndarray:
    """Return the pose with the free joint at `address` turned about the world's x, then y, then z."""
    qpos, turn = qpos.copy(), np.zeros(4)
    mujoco.mju_euler2Quat(turn, np.radians(degrees), "XYZ")
    mujoco.mju_mulQuat(qpos[address + 3 : address + 7], turn, qpos[address + 3 : address + 7].copy())
    return qpos


def find_turn(robot: Anatomy, qpos: np.ndarray, address: int) -> Turn:
    """Return the turn that puts the legs below the trunk, and their knees' or the wheels' axes across x."""
    robot.pose(qpos)
    roll, pitch, _ = _turn_up(robot)
    robot.pose(turned(qpos, address, (roll, pitch, 0)))
    legs = robot.legs()
    hinges = [leg.knee for leg in legs] or [joint for joint in robot.ground_wheels() if joint in robot.driven]
    if not hinges or _sprawls(robot, legs) or (abs(robot.data.xaxis[hinges, 0]) < PARALLEL).any():
        return roll, pitch, 0
    # Either end may be its front. A biped's knees point forward, and those of most other robots point back.
    if legs and _crouch(robot, turned(qpos, address, (roll, pitch, -90))) is not None:
        anchors = robot.data.xanchor
        if all((anchors[leg.knee, 0] > anchors[leg.hip, 0]) != (len(legs) == 2) for leg in legs):
            return roll, pitch, 90
    return roll, pitch, -90


def _turn_up(robot: Anatomy) -> Turn:
    """Four or more hips lie in a plane, and the feet are below it."""
    if len(limbs := robot.folding_limbs()) < 4:
        return 0, 0, 0
    hips = robot.data.xanchor[[limb.hip for limb in limbs]]
    drops = (hips - [robot.tip(limb.knee, limb.wheel) for limb in limbs]) / [[limb.length] for limb in limbs]
    axis = int(np.ptp(hips, axis=0).argmin())
    if axis == 2 or abs(np.sign(drops[:, axis]).sum()) < len(limbs) or abs(drops[:, axis]).min() < 0.5:
        return 0, 0, 0
    return _TURNS_UP[axis, bool(drops[0, axis] > 0)]


def find_angles(robot: Anatomy, qpos: np.ndarray) -> dict[str, float]:
    """Return the angles that differ in a pose that could walk. There are none if `qpos` will do, or if nothing will."""
    robot.pose(qpos)
    model, legs = robot.model, robot.legs()
    if not legs or _could_walk(robot, legs, qpos) or (found := _crouch(robot, qpos)) is None:
        return {}
    angles = {joint: found[model.jnt_qposadr[joint]] for leg in legs for joint in leg.joints}
    moved = [joint for joint, angle in angles.items() if abs(angle - qpos[model.jnt_qposadr[joint]]) > 1e-3]
    if not all(model.joint(joint).name for joint in moved):
        return {}
    return {model.joint(joint).name: _rounded(model, joint, angles[joint]) for joint in moved}


def _rounded(model: Any, joint: int, angle: float) -> float:
    return float(np.clip(round(angle, 3) + 0.0, *_limits(model, joint)))


def _limits(model: Any, joint: int) -> np.ndarray:
    return model.jnt_range[joint] if model.jnt_limited[joint] else np.array([-np.inf, np.inf])


def _room(model: Any, joints: list[int], qpos: np.ndarray) -> float:
    """Return the least distance of these joints inside their limits, up to `_ROOM`."""
    gaps = [(qpos[model.jnt_qposadr[joint]] - _limits(model, joint)) * (1, -1) for joint in joints]
    return min(_ROOM, float(np.min(gaps)))


def _sprawls(robot: Anatomy, legs: list[Leg]) -> bool:
    """Whether the legs go out to the sides like an insect's, and not down like a dog's."""
    if len(legs) < 3:
        return False
    headings = np.cross(robot.data.xaxis[[leg.knee for leg in legs]], UP)
    headings /= np.linalg.norm(headings, axis=1, keepdims=True) + 1e-12
    swivels = any(robot.is_upright(joint) for leg in legs for joint in leg.joints if joint < leg.hip)
    return bool((abs(headings @ (np.eye(3)[0] if swivels else headings[0])) < PARALLEL).any())


def _could_walk(robot: Anatomy, legs: list[Leg], qpos: np.ndarray) -> bool:
    """Whether it stands with bent knees, and with each foot under its hip unless it sprawls."""
    sprawls, anchors = _sprawls(robot, legs), robot.data.xanchor
    for leg in legs:
        thigh, shank = _links(robot, leg, len(legs) == 2)
        if np.linalg.norm(thigh + shank) > _STRAIGHT * (np.linalg.norm(thigh) + np.linalg.norm(shank)):
            return False
        drop = anchors[leg.hip, 2] - _sole(robot, leg)[2]
        if drop < leg.length / 4 or not (sprawls or math.hypot(*(thigh + shank)[:2]) < drop / 3):
            return False
    return _stands(robot, legs) and all(_room(robot.model, [leg.hip, leg.knee], qpos) > _ROOM / 3 for leg in legs)


def _stands(robot: Anatomy, legs: list[Leg]) -> bool:
    """Whether all its feet are level, and all but its lower legs is above them."""
    soles, length = [_sole(robot, leg)[2] for leg in legs], legs[0].length
    rest = robot.solid & ~np.any([robot.moved_geoms(leg.knee) for leg in legs], axis=0)
    return bool(np.ptp(soles) < length / 20 and robot.bottom(rest) > max(soles) + length / 20)


def _sole(robot: Anatomy, leg: Leg) -> np.ndarray:
    """Return the middle of the foot's lowest part."""
    points, radii = outline(robot.model, robot.data, robot.moved_geoms(leg.knee))
    heights = points[:, 2] - radii
    low = points[heights < heights.min() + leg.length / 100]
    return np.append((low.min(axis=0) + low.max(axis=0))[:2] / 2, heights.min())


def _links(robot: Anatomy, leg: Leg, is_biped: bool) -> np.ndarray:
    """Return the thigh and the shank, as vectors in the leg's plane. A biped's shank ends at its ankle."""
    anchors, axis = robot.data.xanchor, robot.data.xaxis[leg.knee]
    end = anchors[leg.ankle] if is_biped and leg.ankle is not None else robot.tip(leg.knee, leg.wheel)
    links = np.array([anchors[leg.knee] - anchors[leg.hip], end - anchors[leg.knee]])
    return links - np.outer(links @ axis, axis)


def _crouch(robot: Anatomy, qpos: np.ndarray) -> np.ndarray | None:
    """Return the standing pose that leaves the joints most room, and leave the robot in it. None if there is none."""
    robot.pose(qpos)
    model, legs, start = robot.model, robot.legs(), qpos.copy()
    for leg in legs:
        for joint in set(leg.joints) - {leg.hip, leg.knee, leg.ankle}:
            if len(legs) > 2 and _room(model, [joint], qpos) < _ROOM / 3:
                start[model.jnt_qposadr[joint]] = model.jnt_range[joint].mean()
    best, most = None, 0.0
    for extension in _BIPED_EXTENSIONS if len(legs) == 2 else _EXTENSIONS:
        found, room = _folded(robot, legs, start, extension)
        if room > most and _stands(robot, legs):
            best, most = found, room
        if most == _ROOM:
            break
    if best is not None:
        robot.pose(best)
    return best


def _folded(robot: Anatomy, legs: list[Leg], start: np.ndarray, extension: float) -> tuple[np.ndarray, float]:
    """Return a pose with level feet about the centre of mass, and the room that it leaves. The robot is left in it."""
    robot.pose(start)
    data, is_biped, sprawls, qpos = robot.data, len(legs) == 2, _sprawls(robot, legs), start.copy()
    folds = [_Fold(robot, leg, start, is_biped, sprawls) for leg in legs]
    if is_biped and any(fold.links.sum(axis=0)[2] > -fold.lengths.max() / 4 for fold in folds):
        return start, -1  # Two limbs that do not hang down are not legs.
    targets = np.array([fold.natural_target(extension) for fold in folds])
    for _ in range(6):
        room = min([fold.reach(target, qpos) for fold, target in zip(folds, targets, strict=True)])
        robot.pose(qpos)
        soles = np.array([_sole(robot, leg) for leg in legs])
        targets[:, 2] += soles[:, 2].mean() - soles[:, 2]
        if not sprawls:
            targets[:, :2] += data.subtree_com[robot.base, :2] - soles[:, :2].mean(axis=0)
    return qpos, room


class _Fold:
    """Puts the end of one leg at a point in its plane. Points are measured from the hip."""

    def __init__(self, robot: Anatomy, leg: Leg, start: np.ndarray, is_biped: bool, sprawls: bool) -> None:
        data, self._model, self._start, self._sprawls = robot.data, robot.model, start, sprawls
        self._joints = [leg.hip, leg.knee, *([leg.ankle] if is_biped and leg.ankle is not None else [])]
        self._axis, self.links = data.xaxis[leg.knee].copy(), _links(robot, leg, is_biped)
        self.lengths = np.linalg.norm(self.links, axis=1)
        self._signs = np.sign(data.xaxis[self._joints] @ self._axis)
        self._bend = self._angle(*self.links)
        # A positive bend puts the knee on this side of a leg that points down.
        side = np.cross(self._axis, UP)
        outward = np.sign(side @ (data.xanchor[leg.hip] - data.subtree_com[robot.base]))
        self._outward = side * outward
        if sprawls:
            self._usual_side = outward
        elif (2 if is_biped else 1) * _PLAIN_BEND < abs(self._bend) < math.pi - _PLAIN_BEND:
            self._usual_side = np.sign(self._bend)
        else:
            self._usual_side = np.sign(side[0]) * (1 if is_biped else -1)

    def natural_target(self, extension: float) -> np.ndarray:
        """A dog's foot is under its hip. An insect's thigh is about level, and its foot is under its knee."""
        if self._sprawls:
            return self._outward * self.lengths[0] * 0.9 - UP * self.lengths[1] * (extension + 0.15)
        return -UP * self.lengths.sum() * extension

    def reach(self, target: np.ndarray, qpos: np.ndarray) -> float:
        """Set the leg's angles in `qpos`, and return their room. The knee bends the usual way if its limits allow."""
        side = self._usual_side or 1
        usual, other = (self._bent(target - self._axis * (target @ self._axis), way) for way in (side, -side))
        best = max(usual, other, key=lambda pose: _room(self._model, self._joints, pose))
        addresses = self._model.jnt_qposadr[self._joints]
        qpos[addresses] = best[addresses]
        return _room(self._model, self._joints, best)

    def _bent(self, target: np.ndarray, side: float) -> np.ndarray:
        (thigh, shank), qpos = self.lengths, self._start.copy()
        bend = side * math.acos(np.clip((target @ target - thigh**2 - shank**2) / (2 * thigh * shank), -1, 1))
        hip = self._angle(self.links[0], target) - math.atan2(shank * math.sin(bend), thigh + shank * math.cos(bend))
        knee = bend - self._bend
        # An ankle undoes both turns, which keeps the sole as level as the file has it.
        for joint, sign, turn in zip(self._joints, self._signs, (hip, knee, -hip - knee), strict=False):
            address = self._model.jnt_qposadr[joint]
            middle = self._model.jnt_range[joint].mean() if self._model.jnt_limited[joint] else qpos[address]
            qpos[address] = middle + math.remainder(qpos[address] + sign * turn - middle, math.tau)
        return qpos

    def _angle(self, first: np.ndarray, second: np.ndarray) -> float:
        return math.atan2(self._axis @ np.cross(first, second), first @ second)
