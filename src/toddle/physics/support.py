"""Whether the compiled physics plays a model exactly. Whatever is not listed as supported is refused by name."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import mujoco
import numpy as np

from toddle.core.mujoco_library import OLDEST_MUJOCO, colliding, is_too_old
from toddle.physics.algebra import Vector, dot, is_zero, known
from toddle.physics.blocks import leaves
from toddle.physics.collision.driver import CLOSED_FORMS, COLLIDERS, pairs
from toddle.physics.equality import CONNECT, WELD, bodies_of, weights_of
from toddle.physics.model import BALL, ON_JOINTS, ON_SITE, ON_TENDON, LaneModel
from toddle.physics.obstacles import Obstacle, described

_FEWEST_ITERATIONS, _LOOSEST_TOLERANCE = 20, 1e-6
"""With fewer iterations or a looser tolerance, MuJoCo's answer depends on where its solver stops."""

MOST_DOFS, MOST_CHAINED_DOFS = 80, 50
"""A step's code grows with the degrees of freedom, and with the cube of those in one chain. At these limits it takes
minutes to compile."""


def _names(**groups: str) -> frozenset[str]:
    return frozenset(f"{prefix}_{name}" for prefix, names in groups.items() for name in names.split())


_WITHOUT = "Take that out of the model"
_APART = "turn these contacts off with `contype` and `conaffinity`"
_SIMPLER = "Use a `motor`, `position` or `velocity` actuator"
COUNTS = {
    "nflex": (Obstacle("deformable bodies", "Use rigid bodies and joints"), ["flex_vertadr"]),
    "nplugin": (
        Obstacle("plugins", _WITHOUT),
        ["body_plugin", "geom_plugin", "actuator_plugin", "sensor_plugin"],
    ),
    "nhistory": (
        Obstacle("delays and histories", "Keep earlier values in the environment's own Python"),
        ["actuator_historyadr", "sensor_historyadr"],
    ),
    "nplastic": (Obstacle("plastic springs", "Take `springyield` out"), ["jnt_plasticadr", "tendon_plasticadr"]),
}
"""The counts that must be zero. Each has its obstacle, and the fields that are -1 for the parts without it."""

ABSENT = {
    "actuator_actearly": Obstacle("activations that act early", "Take `actearly` out"),
    **dict.fromkeys(
        ("jnt_stiffnesspoly", "tendon_stiffnesspoly"), Obstacle("nonlinear springs", "Give `stiffness` one number")
    ),
    **dict.fromkeys(
        ("dof_dampingpoly", "tendon_dampingpoly", "actuator_dampingpoly"),
        Obstacle("nonlinear dampers", "Give `damping` one number"),
    ),
    "geom_surfacevel": Obstacle("moving surfaces", "Take `surfacevel` out"),
    "geom_fluid": Obstacle("the ellipsoid model of fluids", "Take `fluidshape` out"),
    "pair_solreffriction": Obstacle("a separate solref for friction", "Take `solreffriction` out"),
    **dict.fromkeys(("geom_adhesion", "pair_adhesion"), Obstacle("adhesion", _WITHOUT)),
    "tendon_armature": Obstacle("a tendon's armature", "Give the armature to a joint"),
    "tendon_capnum": Obstacle("capstan friction", "Use the tendon's `frictionloss`"),
    "tendon_actfrclimited": Obstacle("a tendon's `actuatorfrcrange`", "Use each actuator's `forcerange`"),
}
"""The fields that must be zero, each with the obstacle that it stands for."""

CHOICES = {
    "integrator": [getattr(mujoco.mjtIntegrator, f"mjINT_{name}") for name in ("EULER", "RK4", "IMPLICITFAST")],
    "cone": [mujoco.mjtCone.mjCONE_PYRAMIDAL, mujoco.mjtCone.mjCONE_ELLIPTIC],
    "solver": [getattr(mujoco.mjtSolver, f"mjSOL_{name}") for name in ("NEWTON", "CG", "PGS")],
    "jnt_type": [getattr(mujoco.mjtJoint, f"mjJNT_{name}") for name in ("FREE", "BALL", "SLIDE", "HINGE")],
    "wrap_type": [getattr(mujoco.mjtWrap, f"mjWRAP_{name}") for name in ("JOINT", "SITE", "PULLEY")],
    "eq_type": [getattr(mujoco.mjtEq, f"mjEQ_{name}") for name in ("CONNECT", "WELD", "JOINT", "TENDON")],
    "actuator_trntype": [getattr(mujoco.mjtTrn, f"mjTRN_{x}") for x in ("JOINT", "JOINTINPARENT", "TENDON", "SITE")],
    "actuator_dyntype": [getattr(mujoco.mjtDyn, f"mjDYN_{x}") for x in ("NONE", "INTEGRATOR", "FILTER", "FILTEREXACT")],
    "actuator_gaintype": [mujoco.mjtGain.mjGAIN_FIXED, mujoco.mjtGain.mjGAIN_AFFINE],
    "actuator_biastype": [mujoco.mjtBias.mjBIAS_NONE, mujoco.mjtBias.mjBIAS_AFFINE],
}
"""Options and fields that must have one of these values."""
_OTHER_CHOICES = {
    "integrator": ("the `{}` integrator", "Use `Euler`, `RK4` or `implicitfast`"),
    "wrap": ("a tendon that wraps round a {}", "Use sites for its path"),
    "eq": ("a `{}` equality", _WITHOUT),
    "actuator": ("a `{}` actuator", f"{_SIMPLER} on a joint, a tendon or a site"),
}
"""How another value is named, and the way round it."""

FIELDS = {"qpos0", "qpos_spring", "exclude_signature"} | _names(
    body="""bvhadr bvhnum conaffinity contype dofadr dofnum geomadr geomnum gravcomp inertia invweight0 ipos iquat
        jntadr jntnum margin mass mocapid parentid plugin pos quat rootid sameframe simple subtreemass treeid user
        weldid""",
    jnt="""actfrclimited actfrcrange actgravcomp actuatorid axis bodyid dofadr group limited margin plasticadr pos
        qposadr range solimp solref springyield stiffness user""",
    dof="M0 Madr armature bodyid damping frictionloss invweight0 jntid length parentid simplenum solimp solref treeid",
    tree="bodyadr bodynum dofadr dofnum sleep_policy",
    geom="""aabb bodyid castshadow conaffinity condim contype dataid friction gap group margin matid plugin pos priority
        quat rbound rgba sameframe size solimp solref type user""",
    site="bodyid dataid group matid pos quat rgba sameframe size type user",
    pair="dim friction gap geom1 geom2 margin signature solimp solref",
    eq="active0 data obj1id obj2id objtype solimp solref",
    tendon="""actfrcrange actuatorid adr capadr damping frictionloss group invweight0 length0 lengthspring limited
        margin matid num plasticadr range rgba slipadr solimp_fri solimp_lim solref_fri solref_lim springyield stiffness
        tensionref treeid treenum type user width""",
    wrap="capstan objid prm",
    actuator="""acc0 actadr actlimited actnum actrange armature biasprm cranklength ctrladr ctrllimited ctrlnum
        ctrlrange ctrlspec damping delay dynprm forcelimited forcerange gainprm gear group history historyadr length0
        lengthrange outadr outnum plugin trnid user""",
)
"""Arrays that the stages use, or that have no effect without a feature that is refused."""

RENEWED = _names(actuator="acc0 length0", dof="length", tree="sleep_policy")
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
"""Arrays for drawing, sensing, names and memory layout. The colliders read those of meshes and height fields."""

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
    """Say all that stops the model from compiling, and the ways round, in words that can follow "does not support"."""
    if is_too_old(mujoco):
        return f"MuJoCo {mujoco.__version__}, which is older than {OLDEST_MUJOCO}. Use a newer one"
    found = [each for check in (_fields, _options, _actuators, _mocaps, _loops) for each in check(model)]
    if too_large := list(oversize(model)):
        # Even to list such a model's contacts would take long.
        return described(model, too_large + found)
    # A feature that is refused brings fields of its own, which would tell the user nothing more.
    return described(model, [*(found or _unknown_fields(model)), *_in_numbers(LaneModel(model))])


def oversize(model: mujoco.MjModel) -> Iterator[Obstacle]:
    """Yield an obstacle if the model is too large to compile."""
    remedy, chained = "Take out joints that need not move, or stay with the real environment", [0] * (model.nv + 1)
    for dof, parent in enumerate(model.dof_parentid):
        chained[dof] = chained[parent] + 1
    if model.nv > MOST_DOFS:
        yield Obstacle(f"more than {MOST_DOFS} degrees of freedom, and this model has {model.nv}", remedy)
    elif (longest := max(chained)) > MOST_CHAINED_DOFS:
        feature = f"more than {MOST_CHAINED_DOFS} degrees of freedom in one chain, and {longest} carry its tip"
        yield Obstacle(feature, remedy, "body", model.dof_bodyid[chained.index(longest)])


def obstacle_in_numbers(m: LaneModel) -> str | None:
    """As `obstacle`, for the features that a change to the `VARIABLE_FIELDS` can bring."""
    return described(m.compiled, _in_numbers(m))


def _in_numbers(m: LaneModel) -> Iterator[Obstacle]:
    return chain((hazard for hazard, where in hazards(m) if known(where)), _fluid(m), _contacts(m))


def hazards(m: LaneModel) -> Iterator[tuple[Obstacle, Any]]:
    """List the obstacles that depend on the model's numbers, each with the lanes that have it."""
    narrow = Obstacle("a joint or tendon whose two limits can act at once", "Give it a range of over twice its margin")
    for kind in ("jnt", "tendon"):
        fields = (getattr(m, f"{kind}_{name}") for name in ("limited", "range", "margin"))
        for part, (limited, (low, high), margin) in enumerate(zip(*fields, strict=True)):
            if limited:
                yield narrow.at(kind, part), high - low <= 2 * margin
    mixed = Obstacle("a solref of mixed signs", "Give its two numbers the same sign")
    for name in (
        "jnt_solref",
        "dof_solref",
        "geom_solref",
        "pair_solref",
        "eq_solref",
        "tendon_solref_lim",
        "tendon_solref_fri",
    ):
        for part, (first, second) in enumerate(getattr(m, name)):
            yield mixed.at(_kind(name), part), (first > 0) ^ (second > 0)
    for name in ("body_quat", "body_iquat", "geom_quat", "site_quat"):
        stretched = Obstacle(f"a {name} whose length is not 1", "Give it a unit quaternion")
        for part, quaternion in enumerate(getattr(m, name)):
            yield stretched.at(_kind(name), part), abs(dot(quaternion, quaternion) - 1) > 1e-6
    yield from _tendon_hazards(m)
    yield from _equality_hazards(m)


def _tendon_hazards(m: LaneModel) -> Iterator[tuple[Obstacle, Any]]:
    cable = Obstacle("a damped cable", "Take its damping out, or give its `springlength` a lower end above 0")
    still = Obstacle("a limit or friction on a tendon that no joint stretches in the model's own pose", _WITHOUT)
    for tendon, (shortest, longest) in enumerate(m.tendon_lengthspring):
        if m.tendon_type[tendon] == mujoco.mjtTendon.mjTENDON_SPATIAL:
            is_unusual = (m.total_tendon_damping[tendon] != 0) | (m.tendon_stiffness[tendon] < 0)
            yield cable.at("tendon", tendon), (shortest == 0) & (longest > 0) & is_unusual
        if m.tendon_limited[tendon] or not is_zero(m.tendon_frictionloss[tendon]):
            yield still.at("tendon", tendon), m.tendon_invweight0[tendon] < mujoco.mjMINVAL


def _equality_hazards(m: LaneModel) -> Iterator[tuple[Obstacle, Any]]:
    rigid = Obstacle(
        "an equality between bodies whose centres of mass cannot move, or a weld between bodies that cannot turn",
        "Use an equality between their joints",
    )
    stale = Obstacle("an equality at a site that has moved without mujoco.mj_setConst", "Use that call after the move")
    current = LaneModel(m.compiled, m.overrides, is_current=True)
    for eq, kind in enumerate(m.eq_type):
        if kind in map(int, CHOICES["eq_type"]):
            yield from ((rigid.at("eq", eq), weight < mujoco.mjMINVAL) for weight in weights_of(m, eq))
        for site in (m.eq_obj1id[eq], m.eq_obj2id[eq]) if m.eq_objtype[eq] == mujoco.mjtObj.mjOBJ_SITE else ():
            used, given = (Vector(leaves([x.site_pos[site], x.site_frame[site]])) for x in (m, current))
            yield stale.at("site", site), dot(used - given, used - given) > 1e-10


def fields_in_use(model: mujoco.MjModel) -> list[str]:
    """The arrays and options whose numbers may change a step."""
    arrays = (name for name, values in _attributes(model).items() if isinstance(values, np.ndarray) and values.size)
    used = (
        name for name in arrays if name.startswith(("bvh_", "hfield_", "mesh_vert")) or not name.startswith(PREFIXES)
    )
    return [*(name for name in used if name not in UNUSED), *(f"opt.{x}" for x in _attributes(model.opt))]


def _attributes(struct: object) -> dict[str, object]:
    values = {name: getattr(struct, name) for name in dir(struct) if not name.startswith("_")}
    return {name: value for name, value in values.items() if not callable(value)}


def _kind(field: str) -> str:
    return field.partition("_")[0]


def _fields(model: mujoco.MjModel) -> Iterator[Obstacle]:
    if not model.nv:
        yield Obstacle("a model without joints", "Give a body a joint")
    for count, (found, names) in COUNTS.items():
        if getattr(model, count):
            yield found
            yield from (found.at(_kind(x), part) for x in names for part in np.flatnonzero(getattr(model, x) >= 0))
    for name, found in ABSENT.items():
        yield from (found.at(_kind(name), part) for part in np.nonzero(getattr(model, name))[0])
    for name, choices in CHOICES.items():
        is_option = hasattr(model.opt, name)
        for part, value in enumerate(np.ravel(getattr(model.opt if is_option else model, name)).tolist()):
            if value not in map(int, choices):
                feature, remedy = _OTHER_CHOICES.get(_kind(name), (f"the {name} `{{}}`", _WITHOUT))
                found = Obstacle(feature.format(type(choices[0])(value).name.partition("_")[2].lower()), remedy)
                yield found if is_option else found.at(_kind(name), part)
    for name in dir(mujoco):
        if name.startswith("get_mjcb_") and name != "get_mjcb_time" and getattr(mujoco, name)():
            yield Obstacle(f"the callback {name.removeprefix('get_')}", "Keep its work in the environment's `step`")


def _unknown_fields(model: mujoco.MjModel) -> Iterator[Obstacle]:
    for name, values in _attributes(model).items():
        is_known = name in FIELDS or name in ABSENT or name in CHOICES or name.startswith(PREFIXES)
        if isinstance(values, np.ndarray) and values.size and not is_known:
            yield Obstacle(f"the model's field {name}", "Use a newer toddle, or an older MuJoCo")


def _options(model: mujoco.MjModel) -> Iterator[Obstacle]:
    options, usual = model.opt, "Keep it at MuJoCo's default"
    for name in _attributes(options):
        if name not in OPTIONS and name not in CHOICES and not _is_zero_as_required(options, name):
            yield Obstacle(f"the option {name}", usual)
    for flags, kind in ((options.disableflags, mujoco.mjtDisableBit), (options.enableflags, mujoco.mjtEnableBit)):
        for bit in range(flags.bit_length()):
            if flags >> bit & 1 and (name := kind(1 << bit).name) not in FLAGS:
                yield Obstacle(f"the flag {name}", usual)
    if min(options.iterations, options.ls_iterations) < _FEWEST_ITERATIONS or options.tolerance > _LOOSEST_TOLERANCE:
        yield Obstacle(
            "a solver that stops before it converges",
            f"Give `iterations` and `ls_iterations` at least {_FEWEST_ITERATIONS}, "
            f"and `tolerance` at most {_LOOSEST_TOLERANCE:g}",
        )


def _fluid(m: LaneModel) -> Iterator[Obstacle]:
    is_vacuum = is_zero(m.opt.density) and is_zero(m.opt.viscosity)
    if m.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST and not is_vacuum:
        yield Obstacle("a fluid with the implicitfast integrator", "Use `Euler` or `RK4`")


def _is_zero_as_required(options: mujoco.MjOption, name: str) -> bool:
    return name in ZERO_OPTIONS and not getattr(options, name)


def _actuators(model: mujoco.MjModel) -> Iterator[Obstacle]:
    for i, (kind, (target, reference)) in enumerate(zip(model.actuator_trntype, model.actuator_trnid, strict=True)):
        if model.actuator_ctrlnum[i] != 1 or model.actuator_outnum[i] != 1 or model.actuator_actnum[i] > 1:
            yield Obstacle("an actuator with several controls, forces or states", _SIMPLER, "actuator", i)
        if kind == ON_SITE and reference >= 0:
            yield Obstacle("an actuator with a `refsite`", "Use actuators on the joints", "actuator", i)
        if kind == ON_TENDON and model.actuator_armature[i]:
            yield ABSENT["tendon_armature"].at("actuator", i)
        if kind in ON_JOINTS and model.jnt_type[target] == BALL and model.actuator_biastype[i] != 0:
            yield Obstacle("a servo on a ball joint", "Use a `motor`, or three hinges", "actuator", i)


def _mocaps(model: mujoco.MjModel) -> Iterator[Obstacle]:
    remedy = "Give its geoms a `contype` and `conaffinity` of 0, or take `mocap` out if it never moves"
    for geom in np.flatnonzero(colliding(model) & (model.body_mocapid[model.body_rootid[model.geom_bodyid]] >= 0)):
        yield Obstacle("a mocap body that collides", remedy, "geom", geom)


def _loops(model: mujoco.MjModel) -> Iterator[Obstacle]:
    """With a slider after a ball joint in one body, MuJoCo's `mj_jacDot` is not the true derivative."""
    m = LaneModel(model)
    joined = [body for eq, kind in enumerate(m.eq_type) if kind in (CONNECT, WELD) for body in bodies_of(m, eq)]
    for joint in sorted({m.dof_jntid[dof] for body in joined for dof in m.dofs_moving(body)}):
        if m.jnt_type[joint] == BALL and joint + 1 in m.joints_of(m.jnt_bodyid[joint]):
            feature = "a connect or weld that hangs on a body with a slider after its ball joint"
            yield Obstacle(feature, "Give the slider a body of its own", "body", m.jnt_bodyid[joint])


def _contacts(m: LaneModel) -> Iterator[Obstacle]:
    # A coincidence that holds in an arbitrary pose holds in all.
    data = mujoco.MjData(model := m.compiled)
    mujoco.mj_integratePos(model, data.qpos, np.random.default_rng(0).uniform(-1, 1, model.nv), 1)
    mujoco.mj_kinematics(model, data)
    for pair in pairs(m):
        found = partial(Obstacle, kind="geoms", part=pair.geoms)
        if pair.kinds not in COLLIDERS:
            yield found(f"contacts between the shapes {' and '.join(pair.kinds)}", f"Use other shapes, or {_APART}")
            continue
        if pair.kinds not in CLOSED_FORMS:
            if m.disables("NATIVECCD"):
                yield found("contacts from libccd (the flag nativeccd is disabled)", "Keep that flag enabled")
            if model.opt.ccd_iterations < _FEWEST_ITERATIONS or model.opt.ccd_tolerance > _LOOSEST_TOLERANCE:
                feature = "a search for contacts that stops before it converges (ccd_iterations, ccd_tolerance)"
                yield found(feature, "Keep those options at their defaults")
        axes = data.geom_xmat[list(pair.geoms), 2::3]
        if pair.kinds == ("capsule", "capsule") and np.linalg.norm(np.cross(*axes)) < 1e-6:
            yield found("contacts between capsules that are always parallel", f"Give one a slight tilt, or {_APART}")
        if not model.body_weldid[list(pair.bodies)].any():
            continue
        if abs(mujoco.mj_geomDistance(model, data, *pair.geoms, pair.margin + 1e-3, None) - pair.margin) < 1e-12:
            feature = "geoms that always just touch, so that rounding decides their contact"
            yield found(feature, f"Give them a gap, or {_APART}")
        if not model.body_invweight0[list(pair.bodies), 0].any():
            feature = "contacts of a body that only spins about its centre of mass"
            yield found(feature, f"Take that centre slightly off the axis, or {_APART}")
