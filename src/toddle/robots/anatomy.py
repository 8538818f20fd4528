"""Telling a robot's wheels, casters and legs from its geometry, and whether it could walk at all."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from toddle.core.mujoco_library import colliding
from toddle.robots.files import mujoco
from toddle.robots.geometry import UP, geoms_of, outline, posed, reaches_round, vertical_extent

PARALLEL = 0.9
"""Two axes count as parallel above this cosine."""
_SCALAR = int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)
_ROUND = 0.65
"""A wheel reaches at least this share of its radius in every direction. A square one reaches 0.71."""


def scalar_joints(model: Any) -> list[int]:
    """Return the hinges and sliders."""
    return [joint for joint, kind in enumerate(model.jnt_type.tolist()) if kind in _SCALAR]


def is_hinge(model: Any, joint: int) -> bool:
    return bool(model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE)


def joint_of(model: Any, actuator: int) -> int | None:
    """Return the hinge or slider that the actuator drives, if it drives just one."""
    joint = int(model.actuator_trnid[actuator, 0])
    direct = int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    return joint if model.actuator_trntype[actuator] in direct and model.jnt_type[joint] in _SCALAR else None


def joint_name(model: Any, joint: int) -> str:
    return model.joint(joint).name or f"joint {joint}"


def body_name(model: Any, body: int) -> str:
    return model.body(body).name or f"#{body}"


@dataclass(frozen=True)
class Leg:
    """A limb that folds in a plane, by a hip and a knee with parallel axes."""

    joints: list[int]
    """All its driven hinges but a wheel's, from the trunk outward."""
    hip: int
    knee: int
    ankle: int | None
    """A third parallel hinge."""
    wheel: int | None
    length: float


class Anatomy:
    """The robot whose top body is `base`, measured in the pose that it was last given."""

    def __init__(self, model: Any, base: int, qpos: np.ndarray) -> None:
        self.model, self.base, self.data = model, base, posed(model, qpos)
        self.solid = geoms_of(model, base) & colliding(model)
        bodies = model.jnt_bodyid
        self.joints = [
            joint for joint in scalar_joints(model) if model.body_rootid[bodies[joint]] == base != bodies[joint]
        ]
        """The hinges and sliders between its own bodies."""
        self.driven = {joint_of(model, index) for index in range(model.nactuator)}
        self._radii: dict[int, float | None] = {}
        self._carries = np.eye(model.nbody, dtype=bool)
        """Whether the row's body is the column's, or lies between it and the world."""
        for body in range(1, model.nbody):
            self._carries[:, body] |= self._carries[:, model.body_parentid[body]]

    def pose(self, qpos: np.ndarray) -> None:
        posed(self.model, qpos, self.data)

    def moved_geoms(self, joint: int) -> np.ndarray:
        """Return whether each geom collides and is carried by the joint."""
        return self.solid & self._carries[self.model.jnt_bodyid[joint], self.model.geom_bodyid]

    def beyond(self, joint: int) -> list[int]:
        """Return the joints that this one carries."""
        carried = self._carries[self.model.jnt_bodyid[joint], self.model.jnt_bodyid]
        return [other for other in self.joints if other > joint and carried[other]]

    def leading_to(self, body: int) -> list[int]:
        return [joint for joint in self.joints if self._carries[self.model.jnt_bodyid[joint], body]]

    def bottom(self, geoms: np.ndarray) -> float:
        return vertical_extent(self.model, self.data, geoms)[0] if geoms.any() else math.inf

    def bottoms(self) -> dict[int, float]:
        """Return the z of the lowest point of each geom that collides."""
        geoms = np.arange(self.model.ngeom)
        return {geom: self.bottom(geoms == geom) for geom in geoms[self.solid].tolist()}

    def top(self) -> float:
        """Return the z of its highest point. A model may give shapes to its feet alone, so its masses count too."""
        drawn = vertical_extent(self.model, self.data, geoms_of(self.model, self.base))[1]
        return max(drawn, float(self.data.xipos[self.model.body_rootid == self.base, 2].max()))

    def is_upright(self, joint: int) -> bool:
        return bool(abs(self.data.xaxis[joint] @ UP) > PARALLEL)

    def radius(self, joint: int) -> float | None:
        """Return the radius of what a hinge carries, if that is round about its axis."""
        if joint not in self._radii:
            self._radii[joint] = self._measure_radius(joint)
        return self._radii[joint]

    def _measure_radius(self, joint: int) -> float | None:
        if not (is_hinge(self.model, joint) and (geoms := self.moved_geoms(joint)).any()):
            return None
        points, radii = outline(self.model, self.data, geoms)
        reaches = reaches_round(points - self.data.xanchor[joint], radii, self.data.xaxis[joint])
        return float(reaches.max()) if reaches.min() > _ROUND * reaches.max() else None

    def is_wheel(self, joint: int) -> bool:
        """Whether it turns without limits, and carries something round. That may have rollers, but is not steered."""
        beyond = self.beyond(joint)
        steers = beyond and (self.is_upright(joint) or self.driven.intersection(beyond))
        return not (self.model.jnt_limited[joint] or steers) and self.radius(joint) is not None

    def is_alone(self, joint: int) -> bool:
        """Whether it is its limb's only joint, as a propeller's or a rotary leg's is."""
        return not self.beyond(joint) and self.leading_to(self.model.jnt_bodyid[joint]) == [joint]

    def casters(self) -> list[int]:
        """Return each swivel that has no limits and carries only a wheel that trails it, and that wheel."""
        found = []
        for swivel in self.joints:
            beyond = self.beyond(swivel)
            if self.model.jnt_limited[swivel] or not self.is_upright(swivel) or len(beyond) != 1:
                continue
            if self.is_wheel(wheel := beyond[0]):
                trail = np.cross(self.data.xanchor[wheel] - self.data.xanchor[swivel], self.data.xaxis[wheel]) @ UP
                found += [swivel, wheel] * bool(abs(trail) > (self.radius(wheel) or 0) / 20)
        return found

    def limbs(self) -> list[list[int]]:
        """Return the joints that lead to each outermost part that collides, without those that two such parts share."""
        paths = {tuple(self.leading_to(body)) for body in np.unique(self.model.geom_bodyid[self.solid])}
        ends = sorted(
            path for path in paths if path and not any(other != path and path[-1] in other for other in paths)
        )
        return [[joint for joint in path if sum(joint in other for other in ends) == 1] for path in ends]

    def folding_limbs(self) -> list[Leg]:
        """Return the limbs that could be legs, wherever they point."""
        return [leg for limb in self.limbs() if (leg := self._as_leg(limb))]

    def legs(self) -> list[Leg]:
        """Return those of the `folding_limbs` that reach lowest, if they are two or more and it has no other wheels."""
        limbs = self.folding_limbs()
        if len(limbs) < 2 or set(self.ground_wheels()) - {limb.wheel for limb in limbs}:
            return []
        lowest = {limb.hip: self.data.xanchor[limb.hip, 2] - limb.length for limb in limbs}
        usual = sorted(limbs, key=lambda limb: lowest[limb.hip])[1]
        legs = [
            limb
            for limb in limbs
            if max(abs(lowest[limb.hip] - lowest[usual.hip]), abs(limb.length - usual.length)) < 0.3 * usual.length
        ]
        return legs if len(legs) > 1 else []

    def ground_wheels(self) -> list[int]:
        """Return the wheels that are among its lowest parts."""
        bottom = self.bottom(self.solid)
        wheels = [joint for joint in self.joints if self.is_wheel(joint) and not self.is_upright(joint)]
        return [joint for joint in wheels if self.bottom(self.moved_geoms(joint)) - bottom < (self.radius(joint) or 0)]

    def tip(self, knee: int, wheel: int | None) -> np.ndarray:
        """Return the end of a leg: its wheel's axle, or else the point farthest from the knee's axis."""
        if wheel is not None:
            return self.data.xanchor[wheel].copy()
        points, radii = outline(self.model, self.data, self.moved_geoms(knee))
        distances = np.linalg.norm(np.cross(points - self.data.xanchor[knee], self.data.xaxis[knee]), axis=1) + radii
        return points[distances > 0.99 * distances.max()].mean(axis=0)

    def _as_leg(self, limb: list[int]) -> Leg | None:
        axes, anchors = self.data.xaxis, self.data.xanchor
        wheel = limb[-1] if limb and self.is_wheel(limb[-1]) else None
        hinges = [joint for joint in limb if joint != wheel and joint in self.driven and is_hinge(self.model, joint)]
        groups = [
            [other for other in hinges if abs(axes[joint] @ axes[other]) > PARALLEL] for joint in reversed(hinges)
        ]
        if len(group := max(groups, key=len, default=[])) < 2:
            return None
        hip, knee, ankle, *_ = *group, None
        assert hip is not None and knee is not None
        links = anchors[knee] - anchors[hip], self.tip(knee, wheel) - anchors[knee]
        thigh, shank = np.linalg.norm(np.cross(links, axes[knee]), axis=1)
        is_leg = min(thigh, shank) > (thigh + shank) / 10
        return Leg(hinges, hip, knee, ankle, wheel, float(thigh + shank)) if is_leg else None

    def why_it_cannot_walk(self, was_fixed: bool) -> str | None:
        """Return the reason, if it is plain from the body. `was_fixed` says that the file gave the base no joint."""
        model, name = self.model, body_name(self.model, self.base)
        own = [joint for joint in range(model.njnt) if model.jnt_bodyid[joint] == self.base]
        slides = (model.jnt_type[own] == mujoco.mjtJoint.mjJNT_SLIDE) & (abs(self.data.xaxis[own, 0]) > 1e-6)
        if not (slides | (model.jnt_type[own] == mujoco.mjtJoint.mjJNT_FREE)).any():
            roots = {model.body_rootid[model.jnt_bodyid[joint]] for joint in self.driven if joint is not None}
            if len(roots) > 1:
                return (
                    f"its {len(roots)} limbs are each jointed to the world, as when MuJoCo saves a URDF and fuses its "
                    "trunk. Give the URDF itself, or put the trunk and the limbs in one <body> with a <freejoint/>"
                )
            return f'its base "{name}" is held to the world, and cannot move along x'
        spinners = {joint for joint in self.joints if self.is_alone(joint) and self.is_upright(joint)}
        has_thrusters = (model.actuator_trntype == mujoco.mjtTrn.mjTRN_SITE).all()
        if model.nactuator and (has_thrusters or self.driven <= {j for j in spinners if not model.jnt_limited[j]}):
            return "it looks like a drone, since its motors drive no leg and no wheel"
        if was_fixed and self._is_arm():
            return f'it looks like an arm, since it has no legs or wheels, and rises from its base "{name}"'
        return None

    def _is_arm(self) -> bool:
        """A snake has no legs either, but most of it lies on the ground."""
        model, centre = self.model, self.data.subtree_com[self.base, 2]
        bodies = np.unique(model.body_weldid[model.geom_bodyid[self.solid]])
        bottoms = {body: self.bottom(self.solid & (model.body_weldid[model.geom_bodyid] == body)) for body in bodies}
        foot = bottoms.pop(model.body_weldid[self.base], self.data.xpos[self.base, 2])
        if foot > centre or not bottoms or max(map(len, map(self.leading_to, bottoms))) < 3 or self.ground_wheels():
            return False
        has_legs = any(self.data.xanchor[leg.hip, 2] - leg.length < foot - leg.length / 2 for leg in self.legs())
        raised = [bottom > foot + (centre - foot) / 10 for bottom in bottoms.values()]
        return not has_legs and bool(np.mean(raised) > 0.5)
