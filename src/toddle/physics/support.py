"""Whether the compiled physics plays a model exactly. Whatever is not listed as supported is refused by name."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import mujoco
import numpy as np

from toddle.core.mujoco_library import OLDEST_MUJOCO, is_too_old
from toddle.physics import allowed
from toddle.physics.algebra import dot, is_zero, known
from toddle.physics.collision.driver import COLLIDERS, pairs
from toddle.physics.model import FREE, HINGE, SLIDE, LaneModel

_FEWEST_ITERATIONS, _LOOSEST_TOLERANCE = 20, 1e-6
"""With fewer iterations or a looser tolerance, MuJoCo's answer depends on where its solver stops."""


def obstacle(model: mujoco.MjModel) -> str | None:
    """Name the model's first unsupported feature, in words that can follow "does not support"."""
    if is_too_old(mujoco):
        return f"MuJoCo {mujoco.__version__}, which is older than {OLDEST_MUJOCO}"
    reasons = (reason for check in (_fields, _options, _joints) for reason in check(model))
    return next(reasons, None) or obstacle_in_numbers(LaneModel(model))


def obstacle_in_numbers(m: LaneModel) -> str | None:
    """Name the first unsupported feature, among those that a change to the `VARIABLE_FIELDS` can bring."""
    failed = (feature for feature, where in hazards(m) if known(where))
    return next(chain(failed, _fluid(m), _contacts(m)), None)


def hazards(m: LaneModel) -> Iterator[tuple[str, Any]]:
    """Features that are not supported, each with the lanes whose numbers have it."""
    for limited, (low, high), margin in zip(m.jnt_limited, m.jnt_range, m.jnt_margin, strict=True):
        if limited:
            yield "a joint whose two limits can act at once", high - low <= 2 * margin
    for first, second in (*m.jnt_solref, *m.dof_solref, *m.geom_solref, *m.pair_solref):
        yield "a solref of mixed signs", (first > 0) ^ (second > 0)
    for name in ("body_quat", "body_iquat", "geom_quat", "site_quat"):
        for quaternion in getattr(m, name):
            yield f"a {name} whose length is not 1", abs(dot(quaternion, quaternion) - 1) > 1e-6


def fields_in_use(model: mujoco.MjModel) -> list[str]:
    """The arrays and options whose numbers may change a step."""
    arrays = (name for name, values in _attributes(model).items() if isinstance(values, np.ndarray) and values.size)
    used = (name for name in arrays if name.startswith("bvh_") or not name.startswith(allowed.PREFIXES))
    return [*(name for name in used if name not in allowed.UNUSED), *(f"opt.{x}" for x in _attributes(model.opt))]


def _attributes(struct: object) -> dict[str, object]:
    values = {name: getattr(struct, name) for name in dir(struct) if not name.startswith("_")}
    return {name: value for name, value in values.items() if not callable(value)}


def _fields(model: mujoco.MjModel) -> Iterator[str]:
    if not model.nv:
        yield "a model without joints"
    for name, feature in allowed.ABSENT.items():
        if np.any(getattr(model, name)):
            yield f"{feature} ({name})"
    for name, values in _attributes(model).items():
        is_known = name in allowed.FIELDS or name in allowed.ABSENT or name.startswith(allowed.PREFIXES)
        if isinstance(values, np.ndarray) and values.size and not is_known and name not in allowed.CHOICES:
            yield f"the model's field {name}"
    for name, choices in allowed.CHOICES.items():
        for value in np.ravel(getattr(model.opt if hasattr(model.opt, name) else model, name)).tolist():
            if value not in map(int, choices):
                yield f"{type(choices[0])(value).name} ({name})"
    for name in dir(mujoco):
        if name.startswith("get_mjcb_") and name != "get_mjcb_time" and getattr(mujoco, name)():
            yield f"the callback {name.removeprefix('get_')}"


def _options(model: mujoco.MjModel) -> Iterator[str]:
    options = model.opt
    for name in _attributes(options):
        if name not in allowed.OPTIONS and name not in allowed.CHOICES and not _is_zero_as_required(options, name):
            yield f"the option {name}"
    for flags, kind in ((options.disableflags, mujoco.mjtDisableBit), (options.enableflags, mujoco.mjtEnableBit)):
        for bit in range(flags.bit_length()):
            if flags >> bit & 1 and (name := kind(1 << bit).name) not in allowed.FLAGS:
                yield f"the flag {name}"
    if min(options.iterations, options.ls_iterations) < _FEWEST_ITERATIONS or options.tolerance > _LOOSEST_TOLERANCE:
        yield "a solver that stops before it converges (iterations, ls_iterations, tolerance)"
    is_limbless = model.tree_dofnum[model.dof_treeid[model.jnt_dofadr[model.jnt_type == FREE]]] == 6
    if options.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST and is_limbless.any():
        yield "a free body without limbs with the implicitfast integrator"


def _fluid(m: LaneModel) -> Iterator[str]:
    is_vacuum = is_zero(m.opt.density) and is_zero(m.opt.viscosity)
    if m.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST and not is_vacuum:
        yield "a fluid with the implicitfast integrator"


def _is_zero_as_required(options: mujoco.MjOption, name: str) -> bool:
    return name in allowed.ZERO_OPTIONS and not getattr(options, name)


def _joints(model: mujoco.MjModel) -> Iterator[str]:
    scalar, limited = np.isin(model.jnt_type, (SLIDE, HINGE)), model.jnt_limited.astype(bool)
    if (limited | (model.jnt_stiffness != 0))[~scalar].any() or not scalar[model.actuator_trnid[:, 0]].all():
        yield "a limit, spring or actuator on a ball or free joint"
    if (model.actuator_ctrlnum != 1).any() or (model.actuator_outnum != 1).any() or (model.actuator_actnum > 1).any():
        yield "an actuator with several controls, forces or states"


def _contacts(m: LaneModel) -> Iterator[str]:
    # A coincidence that holds in an arbitrary pose holds in all.
    data = mujoco.MjData(model := m.compiled)
    mujoco.mj_integratePos(model, data.qpos, np.random.default_rng(0).uniform(-1, 1, model.nv), 1)
    mujoco.mj_kinematics(model, data)
    for pair in pairs(m):
        names = " and ".join(repr(model.geom(geom).name or geom) for geom in pair.geoms)
        if pair.kinds not in COLLIDERS:
            yield f"contacts between the shapes {' and '.join(pair.kinds)} (geoms {names})"
        axes = data.geom_xmat[list(pair.geoms), 2::3]
        if pair.kinds == ("capsule", "capsule") and np.linalg.norm(np.cross(*axes)) < 1e-6:
            yield f"contacts between capsules that are always parallel (geoms {names})"
        if not model.body_weldid[list(pair.bodies)].any():
            continue
        if abs(mujoco.mj_geomDistance(model, data, *pair.geoms, pair.margin + 1, None) - pair.margin) < 1e-12:
            yield f"geoms that always just touch, so that rounding decides their contact (geoms {names})"
        if not model.body_invweight0[list(pair.bodies), 0].any():
            yield f"contacts of a body that only spins about its centre of mass (geoms {names})"
