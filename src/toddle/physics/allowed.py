"""The parts of an MjModel that the compiled physics knows."""

import mujoco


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
