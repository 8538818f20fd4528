"""Giving a URDF's links masses and inertias that a body can have, with as little change as will do."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from toddle.core.errors import InputError
from toddle.core.mujoco_library import import_mujoco
from toddle.robots.reading.repairs import Repairs

mujoco: Any = import_mujoco()

_WATER = 1000.0
"""The density that MuJoCo assumes, in kg/m³."""
_SMALL = 1e-3
"""A massless link's share of the robot's mass, and the least share that one moment is of the largest."""
_TENSOR = [[0, 3, 4], [3, 1, 5], [4, 5, 2]]
"""The place in `fullinertia` of each entry of the tensor."""


def mend_inertias(spec: Any, repairs: Repairs) -> None:
    """Edit the spec's bodies. Links that are fixed to each other are one *part*, which needs one mass among them."""
    if spec.compiler.inertiafromgeom == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE:
        return
    unknown = [link for link in spec.bodies[1:] if not _keep_or_raise_moments(spec, link, repairs)]
    massless = []
    for part in (part for root in spec.worldbody.bodies for part in _parts(root)):
        heaviest = max(part, key=lambda link: link.mass)
        unweighed = [link for link in part if not link.explicitinertial and _shapes(link)]
        if heaviest.mass > 0:
            for link in unweighed:  # MuJoCo would add their weight in water, where the URDF means none.
                _set_inertia(link, 0, np.zeros(3))
                repairs.add("Gave no mass to links that have no <inertial>, and are fixed to one that has", link.name)
            if heaviest not in unknown and np.isnan(heaviest.fullinertia[0]) and not spec.compiler.boundinertia:
                unknown.append(heaviest)
        elif unweighed:
            for link in unweighed:
                repairs.add("Weighed as water, since they have no <inertial>", link.name)
        elif not spec.compiler.boundmass or not spec.compiler.boundinertia:
            massless.append(next(filter(_shapes, part), part[0]))
    if unknown or massless:
        _estimate(spec, unknown, massless, repairs)


def _shapes(link: Any) -> list[Any]:
    return [geom for geom in link.geoms if geom.contype]


def _parts(root: Any) -> Iterator[list[Any]]:
    """Yield each part of a tree, unless it has no joints and so is scenery."""
    tops = [root] if root.find_all(mujoco.mjtObj.mjOBJ_JOINT) else []
    for top in tops:
        part = [top]
        for link in part:
            for child in link.bodies:
                (tops if child.joints else part).append(child)
        yield part


def _keep_or_raise_moments(spec: Any, link: Any, repairs: Repairs) -> bool:
    """Mend an inertia that is nearly possible. Return False if it says nothing, so that it must be estimated."""
    if not link.explicitinertial or _mujoco_accepts(spec, link):
        return True
    if not 0 < link.mass < math.inf:
        _set_inertia(link, 0, np.zeros(3))
        repairs.add("Took an impossible mass or inertia for none in", link.name)
        return True
    if not np.isfinite(link.fullinertia).all():
        return False
    moments, axes = np.linalg.eigh(link.fullinertia[_TENSOR])
    if moments[2] < 1e-12 or moments[0] < -_SMALL * moments[2]:
        return False
    # In any body, the two smaller moments add up to at least the largest.
    moments[:2] += max(0, (1 + 1e-6) * moments[2] - moments[:2].sum()) / 2
    tensor = axes * np.maximum(moments, max(_SMALL * moments[2], 1e-13)) @ axes.T
    link.fullinertia = tensor[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
    repairs.add("Raised the smaller moments of inertia to the least that is possible in", link.name)
    return True


def _mujoco_accepts(spec: Any, link: Any) -> bool:
    """Ask MuJoCo itself, since a thin disc is possible or not by its rounding."""
    trial = mujoco.MjSpec()
    trial.memory = 2**16
    for option in ("balanceinertia", "boundmass", "boundinertia"):
        setattr(trial.compiler, option, getattr(spec.compiler, option))
    body = trial.worldbody.add_body(explicitinertial=True, mass=link.mass, ipos=link.ipos, iquat=link.iquat)
    body.fullinertia = link.fullinertia
    try:
        model = trial.compile()
    except ValueError:
        return False
    return bool(np.isfinite([*model.body_mass, *model.body_inertia[1]]).all()) and link.mass >= 0


def _set_inertia(link: Any, mass: float, moments: np.ndarray) -> None:
    link.explicitinertial, link.mass, link.inertia, link.fullinertia[0] = True, mass, moments, math.nan
    link.ipos = np.nan_to_num(link.ipos)


def _estimate(spec: Any, unknown: list[Any], massless: list[Any], repairs: Repairs) -> None:
    """Spread each link's mass evenly through its shapes, or else through a ball of water."""
    for link in unknown:
        _set_inertia(link, link.mass, np.zeros(3))
    trial = spec.copy()
    trial.compiler.boundmass = trial.compiler.boundinertia = 1e-14
    total = trial.compile().body_mass.sum()
    trial.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
    for body in trial.bodies:
        _set_inertia(body, 0, np.zeros(3))
    filled = trial.compile()
    if total < 1e-9 and not any(map(_shapes, massless)):
        raise InputError("Its links have no masses and no shapes. Give each an <inertial> and a <collision>.")
    for link in unknown + massless:
        water, mass = filled.body(link.name), link.mass
        if link in unknown:
            repairs.add("Estimated an inertia that was missing or impossible, from the mass and shapes of", link.name)
        elif total < 1e-9 and _shapes(link):
            mass = water.mass[0]
            repairs.add("Weighed as water, since no link has a mass", link.name)
        else:
            mass = _SMALL * (filled.body_mass.sum() if total < 1e-9 else total)
            repairs.add(f"Gave {mass:.2g} kg to each link that moves but has no mass", link.name)
        if _shapes(link):
            link.ipos, link.iquat = link.ipos if link in unknown else water.ipos, water.iquat
            _set_inertia(link, mass, (water.inertia + 1e-6 * water.inertia.max()) * mass / water.mass[0])
        else:
            radius = (mass / _WATER / (4 / 3 * math.pi)) ** (1 / 3)
            _set_inertia(link, mass, np.full(3, max(0.4 * mass * radius**2, 1e-13)))
