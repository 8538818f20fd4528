"""Whether the compiled physics plays a model exactly. Whatever is not listed as supported is refused by name."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import mujoco
import numpy as np

from toddle.core.mujoco_library import OLDEST_MUJOCO, is_too_old
from toddle.physics.algebra import dot, is_zero, known
from toddle.physics.collision.driver import COLLIDERS, pairs
from toddle.physics.model import FREE, HINGE, SLIDE, LaneModel

_FEWEST_ITERATIONS, _LOOSEST_TOLERANCE = 20, 1e-6
"""With fewer iterations or a looser tolerance, MuJoCo's answer depends on where its solver stops."""


def _names(**groups: str) -> frozenset[str]:
    return frozenset(f"{prefix}_{name}" for prefix, names in groups.items() for name in names.split())


ABSENT = {
    "neq": "equality constraints",
    "nflex": "deformable bodies",
    "nmocap": "mocap bodies",
    "nplugin": "plugins",
    "nhistory": "delays and histories",
    "nplastic": "plastic springs",
    "actuator_actearly": "activations that act early",
    "body_gravcomp": "gravity compensation",
    "jnt_stiffnesspoly": "nonlinear springs",
    "dof_dampingpoly": "nonlinear dampers",
    "geom_surfacevel": "moving surfaces",
    "geom_fluid": "the ellipsoid model of fluids",
    "pair_solreffriction": "a separate solref for friction",
    **dict.fromkeys(_names(geom="adhesion", pair="adhesion"), "adhesion"),
    **dict.fromkeys(sorted(_names(actuator="damping dampingpoly armature")), "an actuator's own damping or armature"),
    **dict.fromkeys(
        sorted(_names(tendon="limited stiffness stiffnesspoly damping dampingpoly armature frictionloss")),
        "tendons that exert force",
    ),
}
"""The fields that must be zero, each with the feature that it stands for."""

CHOICES = {
    "integrator": [getattr(mujoco.mjtIntegrator, f"mjINT_{name}") for name in ("EULER", "RK4", "IMPLICITFAST")],
    "cone": [mujoco.mjtCone.mjCONE_PYRAMIDAL, mujoco.mjtCone.mjCONE_ELLIPTIC],
    "solver": [getattr(mujoco.mjtSolver, f"mjSOL_{name}") for name in ("NEWTON", "CG", "PGS")],
    "jnt_type": [getattr(mujoco.mjtJoint, f"mjJNT_{name}") for name in ("FREE", "BALL", "SLIDE", "HINGE")],
    "wrap_type": [mujoco.mjtWrap.mjWRAP_JOINT],
    "actuator_trntype": [mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT],
    "actuator_dyntype": [getattr(mujoco.mjtDyn, f"mjDYN_{x}") for x in ("NONE", "INTEGRATOR", "FILTER", "FILTEREXACT")],
    "actuator_gaintype": [mujoco.mjtGain.mjGAIN_FIXED, mujoco.mjtGain.mjGAIN_AFFINE],
    "actuator_biastype": [mujoco.mjtBias.mjBIAS_NONE, mujoco.mjtBias.mjBIAS_AFFINE],
}
"""Options and fields that must have one of these values."""

FIELDS = {"qpos0", "qpos_spring", "exclude_signature"} | _names(
    body="""bvhadr bvhnum conaffinity contype dofadr dofnum geomadr geomnum inertia invweight0 ipos iquat jntadr jntnum
        margin mass mocapid parentid plugin pos quat rootid sameframe simple subtreemass treeid user weldid""",
    jnt="""actfrclimited actfrcrange actgravcomp actuatorid axis bodyid dofadr group limited margin plasticadr pos
        qposadr range solimp solref springyield stiffness user""",
    dof="M0 Madr armature bodyid damping frictionloss invweight0 jntid length parentid simplenum solimp solref treeid",
    tree="bodyadr bodynum dofadr dofnum sleep_policy",
    geom="""aabb bodyid castshadow conaffinity condim contype dataid friction gap group margin matid plugin pos priority
        quat rbound rgba sameframe size solimp solref type user""",
    site="bodyid dataid group matid pos quat rgba sameframe size type user",
    pair="dim friction gap geom1 geom2 margin signature solimp solref",
    tendon="""actfrclimited actfrcrange actuatorid adr capadr capnum group invweight0 length0 lengthspring margin matid
        num plasticadr range rgba slipadr solimp_fri solimp_lim solref_fri solref_lim springyield tensionref treeid
        treenum type user width""",
    wrap="capstan objid prm",
    actuator="""acc0 actadr actlimited actnum actrange biasprm cranklength ctrladr ctrllimited ctrlnum
        ctrlrange ctrlspec delay dynprm forcelimited forcerange gainprm gear group history historyadr length0
        lengthrange outadr outnum plugin trnid user""",
)
"""Arrays that the stages use, or that have no effect without a feature that is refused."""

RENEWED = _names(actuator="acc0 length0", dof="length", tendon="invweight0 length0 lengthspring", tree="sleep_policy")
"""`mj_setConst` computes these fields too, but the compiled physics does not."""
UNUSED = RENEWED | _names(
    geom="castshadow group matid rgba user", site="group matid rgba size user", tendon="group matid rgba user width",
    body="user", jnt="group user", actuator="user",
)  # fmt: skip
"""The arrays among the `FIELDS` that never change a step."""

PREFIXES = (
    "cam_", "light_", "mat_", "tex_", "skin_", "mesh_", "hfield_", "sensor_", "key_", "numeric_", "text_", "tuple_",
    "name", "bvh_", "oct_", "B_", "D_", "M_", "ten_J_", "mapM2", "mapD2",
)  # fmt: skip
"""Arrays for drawing, sensing, names and memory layout. Meshes and height fields are refused where they collide."""

OPTIONS = frozenset((
    "timestep", "gravity", "wind", "density", "viscosity", "impratio", "magnetic", "jacobian", "disableflags",
    "enableflags", "iterations", "tolerance", "ls_iterations", "ls_tolerance", "noslip_tolerance", "sleep_tolerance",
    "ccd_iterations", "ccd_tolerance", "sdf_initpoints", "sdf_iterations",
    "o_friction", "o_margin", "o_solimp", "o_solref",
))  # fmt: skip
ZERO_OPTIONS = frozenset(("noslip_iterations", "disableactuator", "fricmix", "solmix"))

FLAGS = _names(
    mjDSBL="""CONSTRAINT EQUALITY FRICTIONLOSS LIMIT CONTACT GRAVITY CLAMPCTRL WARMSTART FILTERPARENT REFSAFE SENSOR
        MIDPHASE EULERDAMP AUTORESET ISLAND MULTICCD NATIVECCD""",
    mjENBL="ENERGY",
)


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
    used = (name for name in arrays if name.startswith("bvh_") or not name.startswith(PREFIXES))
    return [*(name for name in used if name not in UNUSED), *(f"opt.{x}" for x in _attributes(model.opt))]


def _attributes(struct: object) -> dict[str, object]:
    values = {name: getattr(struct, name) for name in dir(struct) if not name.startswith("_")}
    return {name: value for name, value in values.items() if not callable(value)}


def _fields(model: mujoco.MjModel) -> Iterator[str]:
    if not model.nv:
        yield "a model without joints"
    for name, feature in ABSENT.items():
        if np.any(getattr(model, name)):
            yield f"{feature} ({name})"
    for name, values in _attributes(model).items():
        is_known = name in FIELDS or name in ABSENT or name.startswith(PREFIXES)
        if isinstance(values, np.ndarray) and values.size and not is_known and name not in CHOICES:
            yield f"the model's field {name}"
    for name, choices in CHOICES.items():
        for value in np.ravel(getattr(model.opt if hasattr(model.opt, name) else model, name)).tolist():
            if value not in map(int, choices):
                yield f"{type(choices[0])(value).name} ({name})"
    for name in dir(mujoco):
        if name.startswith("get_mjcb_") and name != "get_mjcb_time" and getattr(mujoco, name)():
            yield f"the callback {name.removeprefix('get_')}"


def _options(model: mujoco.MjModel) -> Iterator[str]:
    options = model.opt
    for name in _attributes(options):
        if name not in OPTIONS and name not in CHOICES and not _is_zero_as_required(options, name):
            yield f"the option {name}"
    for flags, kind in ((options.disableflags, mujoco.mjtDisableBit), (options.enableflags, mujoco.mjtEnableBit)):
        for bit in range(flags.bit_length()):
            if flags >> bit & 1 and (name := kind(1 << bit).name) not in FLAGS:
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
    return name in ZERO_OPTIONS and not getattr(options, name)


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
