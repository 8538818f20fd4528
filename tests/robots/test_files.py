"""Robots' files as people have them. Each is held to the same robot written plainly, or to a closed form."""

import hashlib
import shutil
from pathlib import Path

import mujoco
import numpy as np
import pytest
import trimesh

import toddle
from toddle.robots.files import RobotFile
from toddle.robots.reading.joints import Mimic, UrdfJoint

BOX, BALL = '<box size="0.4 0.2 0.1"/>', '<sphere radius="0.05"/>'
XACRO = 'xmlns:xacro="http://www.ros.org/wiki/xacro"'
CORNERS = np.array([[0, 0, 0], [0.4, 0, 0], [0, 0.2, 0], [0, 0, 0.1]])
FACES = np.array([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])
WEDGE = trimesh.Trimesh(CORNERS, FACES)


def inertial(mass=1, moments=(0.01, 0.01, 0.01), ixy=0):
    ixx, iyy, izz = moments
    tensor = f'ixx="{ixx}" iyy="{iyy}" izz="{izz}" ixy="{ixy}" ixz="0" iyz="0"'
    return f'<inertial><mass value="{mass}"/><inertia {tensor}/></inertial>'


def link(name, shape=BALL, weight=None, more=""):
    collision = f"<collision><geometry>{shape}</geometry></collision>" if shape else ""
    return f'<link name="{name}">{inertial() if weight is None else weight}{collision}{more}</link>'


def joint(child, parent="deck", kind="continuous", y="0.2", more=""):
    return (
        f'<joint name="{child}_joint" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="0 {y} 0"/><axis xyz="0 1 0"/><limit effort="0.5" velocity="10"/>{more}</joint>'
    )


DECK, LEFT, RIGHT = link("deck", BOX), link("left") + joint("left"), link("right") + joint("right", y="-0.2")


def urdf(*parts, head=""):
    return f'<robot name="cart" {head}>\n' + "\n".join(parts) + "\n</robot>"


CART = urdf(DECK, LEFT, RIGHT)


def with_mesh(reference, more=""):
    return urdf(link("deck", f'<mesh filename="{reference}"/>', more=more), LEFT)


@pytest.fixture
def write(tmp_path, monkeypatch):
    for name in ("ROS_PACKAGE_PATH", "AMENT_PREFIX_PATH", "GZ_SIM_RESOURCE_PATH", "GAZEBO_MODEL_PATH"):
        monkeypatch.delenv(name, raising=False)

    def write(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    return lambda content, name="cart.urdf": RobotFile(write(name, content))


def assert_is_the_cart(file):
    spec = mujoco.MjSpec.from_string(CART)
    spec.compiler.fusestatic = False
    plain = spec.compile()
    for field in ("body_mass", "body_inertia", "body_pos", "geom_size", "jnt_type", "jnt_axis", "jnt_actfrcrange"):
        np.testing.assert_array_equal(getattr(file.model, field), getattr(plain, field), field)
    assert file.is_urdf and file.joints["right_joint"].velocity == 10


def assert_has_the_corners(file, corners=CORNERS):
    data = mujoco.MjData(file.model)
    mujoco.mj_kinematics(file.model, data)
    found = file.model.mesh_vert @ data.geom_xmat[0].reshape(3, 3).T + data.geom_xpos[0]
    distances = np.linalg.norm(found[:, None] - corners, axis=2)
    assert distances.min(axis=0).max() < 1e-6 and distances.min(axis=1).max() < 1e-6


@pytest.mark.parametrize(
    "content",
    [
        urdf(DECK, LEFT, RIGHT, head='xmlns="http://www.ros.org"'),
        urdf("<!-- ---- <link> ---- -->", DECK, LEFT, RIGHT),
        urdf(DECK, LEFT, RIGHT, '<gazebo><sensor:camera name="a & b < c"/>&nbsp;</gazebo>'),
        '\n<!-- A licence. -->\n<?xml version="1.0"?>\n<!DOCTYPE robot>' + CART,
        CART.replace('" type', '"type') + "<robot/>\0",
        ('<?xml version="1.0" encoding="utf-8"?><!-- Größe -->' + CART).encode("latin-1"),
        ('<?xml version="1.0" encoding="gb2312"?><!-- 小车 -->' + CART).encode("gb2312"),
        '<?xml version="1.0" encoding="utf-16"?>' + CART,
        CART.replace("</link>", '<visual><geometry><sphere radius="${r}"/></geometry></visual></link>'),
        CART.encode("utf-16"),
        CART.encode("utf-8-sig"),
        urdf(
            link("deck", BOX, more='<collision/><visual><material><color rgba="red"/></material></visual>'), LEFT, RIGHT
        ),
    ],
    ids=range(12),
)
def test_a_urdf_is_read_though_its_xml_is_untidy(read, content):
    assert_is_the_cart(file := read(content, "cart.xml"))
    assert file.repairs == []


@pytest.mark.parametrize(
    ("plain", "written", "repair"),
    [
        ('"0 0.2 0"', '"0, 0.2, 0"', 'Read xyz="0, 0.2, 0" as "0 0.2 0" in: left_joint.'),
        ('"0 0.2 0"', '"0,0.2,0"', 'as "0 0.2 0"'),
        ('"0 0.2 0"', '"0 0,2 0"', 'as "0 0.2 0"'),
        ('"0 0.2 0"', '"0 0.2. 0 0"', 'as "0 0.2 0"'),
        ('<axis xyz="0 1 0"/>', '<axis xyz="0 1 0"/><axis xyz="1 0 0"/>', "first <axis> of: left_joint, right_joint."),
        ("collision>", "visual>", "collide as they are drawn: deck, left, right."),
    ],
)
def test_slips_of_the_pen_are_mended_and_listed(read, plain, written, repair):
    assert_is_the_cart(file := read(CART.replace(plain, written)))
    assert len(file.repairs) == 1 and repair in file.repairs[0]


def test_joints_are_kept_as_written_and_a_mimic_is_a_constraint(read):
    follower = link("right") + joint("right", more='<mimic joint="left_joint" multiplier="-2" offset="0.1"/>')
    idle = link("lamp") + joint("lamp", more='<mimic joint="gone"/>')
    control = (
        '<joint name="right_joint"><state_interface/></joint><joint name="lamp_joint"><command_interface/></joint>'
    )
    motors = f'<transmission><joint name="left_joint"/></transmission><ros2_control>{control}</ros2_control>'
    file = read(urdf(DECK, LEFT, follower, idle, motors))
    assert file.joints == {
        "left_joint": UrdfJoint("continuous", None, None, 0.5, 10, True, None),
        "right_joint": UrdfJoint("continuous", None, None, 0.5, 10, False, Mimic("left_joint", -2, 0.1)),
        "lamp_joint": UrdfJoint("continuous", None, None, 0.5, 10, True, None),
    }
    assert file.has_transmissions and file.model.neq == 1 and "lamp_joint" in file.repairs[0]
    data = mujoco.MjData(file.model)
    data.joint("left_joint").qvel = 5
    mujoco.mj_step(file.model, data, 200)
    assert abs(angle := data.joint("left_joint").qpos[0]) > 0.1
    assert data.joint("right_joint").qpos[0] == pytest.approx(0.1 - 2 * angle, abs=1e-3)


@pytest.mark.parametrize("kind", ["floating", "planar"])
def test_empty_links_above_the_base_are_left_out(read, kind):
    frames = '<link name="map"/><link name="odom"/>' + joint("odom", "map", "fixed")
    assert_is_the_cart(read(urdf(DECK, LEFT, RIGHT, frames, joint("deck", "odom", kind, y="0"))))


def left_wheel(read, weight, shape=BALL):
    file = read(urdf(DECK, link("left", shape, weight), joint("left")))
    assert len(file.repairs) == 1 and file.repairs[0].endswith(": left.")
    return file.model.body("left")


@pytest.mark.parametrize(
    "weight",
    [
        inertial(2, (0, 0, 0)),
        inertial(2, (1e-20, 1e-20, 1e-20)),
        inertial(2, (1e-5, 1e-5, 1e-5), ixy=1),
        inertial(2, ("nan", "nan", "nan")),
        '<inertial><mass value="2"/></inertial>',
    ],
    ids=range(5),
)
def test_an_inertia_that_says_nothing_is_that_of_the_shape(read, weight):
    wheel = left_wheel(read, weight, BOX)
    assert wheel.mass == 2
    np.testing.assert_allclose(sorted(wheel.inertia), np.array([0.05, 0.17, 0.2]) * 2 / 12, 1e-4)


def test_impossible_moments_are_raised_no_more_than_they_must_be(read):
    np.testing.assert_allclose(left_wheel(read, inertial(2, (1, 2, 5))).inertia, [5, 3, 2], 1e-5)
    np.testing.assert_allclose(left_wheel(read, inertial(2, (0, 1, 1))).inertia, [1, 1, 0], atol=2e-3)


@pytest.mark.parametrize(
    ("weight", "shape"), [("", ""), (inertial(0, (0, 0, 0)), BALL), (inertial(0), "")], ids=range(3)
)
def test_a_massless_link_that_moves_gets_a_thousandth_of_the_robots_mass(read, weight, shape):
    assert left_wheel(read, weight, shape).mass == pytest.approx(1e-3)


def test_a_link_with_no_inertial_weighs_as_water_only_if_nothing_fixed_to_it_has_a_mass(read):
    assert left_wheel(read, "").mass == pytest.approx(1000 * 4 / 3 * np.pi * 0.05**3)
    weight = link("weight", "", inertial(3)) + joint("weight", kind="fixed")
    assert read(urdf(link("deck", BOX, ""), weight, LEFT)).model.body_mass.sum() == 4


def test_any_inertias_give_a_robot_that_can_be_set_free_and_keeps_its_masses(read):
    random = np.random.default_rng(0)
    for _ in range(20):
        masses = random.choice([-1, 0, 1e-6, 2], 4)
        parts = []
        for index, mass in enumerate(masses):
            weight = inertial(mass, random.choice([-1, 0, 0, 1e-18, 1e-3, 1], 3), random.choice([0, 0, 1e-3]))
            parts.append(link(f"l{index}", random.choice(["", BALL, BOX]) if index else BOX, weight))
            kind = random.choice(["fixed", "continuous"]) if index < 3 else "continuous"
            parts += [joint(f"l{index}", f"l{random.integers(index)}", kind)] if index else []
        file = read(urdf(*parts))
        file.spec.body("l0").add_freejoint()
        model = file.compile()
        assert all(model.body(f"l{index}").mass == mass for index, mass in enumerate(masses) if mass > 0)
        assert np.isfinite(model.dof_invweight0).all() and (model.dof_M0 > 0).all()


PACKAGE = "<package><name>{}</name></package>"


@pytest.mark.parametrize(
    ("reference", "place", "variable"),
    [
        ("package://cart/meshes/a.stl", "ws/src/clone/meshes", None),
        ("model://cart/meshes/a.stl", "ws/src/clone/meshes", None),
        ("file://$(find cart)/meshes/a.stl", "ws/src/clone/meshes", None),
        ("package://its_old_name/meshes/a.stl", "ws/src/clone/meshes", None),
        ("package://meshes/a.stl", "ws/src/clone/meshes", None),
        ("meshes/a.stl", "ws/src/clone/meshes", None),
        (r"..\meshes\a.stl", "ws/src/clone/meshes", None),
        ("package://parts/a.stl", "ws/src/parts", None),
        ("package://listed/a.stl", "ws/src/deep/down", None),
        ("package://parts/a.stl", "opt/share/parts", "AMENT_PREFIX_PATH"),
        ("package://parts/a.stl", "opt/parts", "ROS_PACKAGE_PATH"),
        ("package://far/a.stl", "opt/deep/down", "ROS_PACKAGE_PATH"),
        ("model://parts/a.stl", "opt/parts", "GZ_SIM_RESOURCE_PATH"),
        ("file://{}/my%20meshes/a.stl", "my meshes", None),
    ],
)
def test_a_mesh_is_found_as_ros_finds_it_or_round_the_file(write, tmp_path, monkeypatch, reference, place, variable):
    for folder, name in {"ws/src/clone": "cart", "ws/src/deep/down": "listed", "opt/deep/down": "far"}.items():
        write(f"{folder}/package.xml", PACKAGE.format(name))
    write(f"{place}/a.stl", WEDGE.export(file_type="stl"))
    write("ws/src/clone/visual/a.stl", trimesh.creation.box().export(file_type="stl"))
    if variable:
        monkeypatch.setenv(variable, str(tmp_path / "opt"))
    path = write("ws/src/clone/urdf/cart.urdf", with_mesh(reference.format(tmp_path.as_posix())))
    before = set(tmp_path.rglob("*"))
    assert_has_the_corners(file := RobotFile(path))
    assert file.repairs == [] and set(tmp_path.rglob("*")) == before


def test_a_mesh_is_found_by_its_name_only_where_that_is_sure(write, read):
    write("assets/collision/A.STL", WEDGE.export(file_type="stl"))
    write("assets/visual/a.stl", trimesh.creation.box().export(file_type="stl"))
    assert_has_the_corners(file := read(with_mesh("C:/Users/ada/collision/a.stl")))
    assert '"assets/collision"' in file.repairs[0]
    with pytest.raises(toddle.InputError, match=r"missing: a\.stl"):
        read(with_mesh("a.stl"))


def test_another_packages_mesh_is_not_taken_for_the_robots_own(write, read):
    write("cart/meshes/a.stl", WEDGE.export(file_type="stl"))
    camera = '<collision><geometry><mesh filename="package://camera/meshes/a.stl"/></geometry></collision>'
    with pytest.raises(toddle.InputError, match=r"copy of camera .* ROS_PACKAGE_PATH"):
        read(with_mesh("package://cart/meshes/a.stl", camera), "cart/cart.urdf")


COLLADA = """<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset><unit meter="0.01"/><up_axis>Y_UP</up_axis></asset>
<library_geometries><geometry id="g"><mesh>
<source id="s"><float_array id="f" count="12">0 0 0 40 0 0 0 20 0 0 0 10</float_array><technique_common>
<accessor source="#f" count="4" stride="3"><param name="X"/><param name="Y"/><param name="Z"/></accessor>
</technique_common></source><vertices id="v"><input semantic="POSITION" source="#s"/></vertices>
<lines count="1"><input semantic="VERTEX" source="#v" offset="0"/><p>0 1</p></lines>
<triangles count="4"><input semantic="VERTEX" source="#v" offset="0"/><p>0 2 1 0 1 3 0 3 2 1 2 3</p></triangles>
</mesh></geometry></library_geometries>
<library_visual_scenes><visual_scene id="w"><node><translate>100 0 0</translate>
<node><rotate>0 0 1 90</rotate><instance_geometry url="#g"/></node></node></visual_scene></library_visual_scenes>
<scene><instance_visual_scene url="#w"/></scene></COLLADA>"""


def test_a_collada_mesh_has_its_unit_and_its_nodes_but_not_its_up_axis_as_in_ros(write, read):
    write("a.DAE", COLLADA)
    assert_has_the_corners(read(with_mesh("a.DAE")), CORNERS[:, [1, 0, 2]] * (-1, 1, 1) + (1, 0, 0))


@pytest.mark.parametrize("kind", ["stl_ascii", "ply", "off", "glb", "gltf"])
def test_other_meshes_are_read(write, read, kind):
    name, content = f"model.{kind.removesuffix('_ascii')}", WEDGE.export(file_type=kind)
    for file, data in (content if kind == "gltf" else {name: content}).items():
        write(file, data)
    assert_has_the_corners(read(with_mesh(name)), CORNERS[:, [0, 2, 1]] * (1, -1, 1) if "gl" in kind else CORNERS)


def test_shapes_with_no_volume_are_thickened_or_left_out(write, read):
    write("flat.stl", trimesh.Trimesh(CORNERS * (1, 1, 0), FACES[:1]).export(file_type="stl"))
    write("empty.stl", bytes(84))
    write("text.stl", "solid frame\r\nendsolid frame\r\n")
    shapes = ['<mesh filename="empty.stl"/>', '<mesh filename="text.stl"/>', '<sphere radius="0"/>']
    file = read(with_mesh("flat.stl", "".join(f"<collision><geometry>{s}</geometry></collision>" for s in shapes)))
    assert [repair.split(": ")[-1] for repair in file.repairs] == ["deck.", "flat.stl.", "empty.stl, text.stl."]
    assert file.model.ngeom == 3 and file.model.geom_aabb[0, 3:].min() < 1e-4


@pytest.mark.parametrize("options", ["", '<mujoco><compiler discardvisual="false"/></mujoco>'])
def test_a_missing_mesh_that_is_only_drawn_is_left_out(read, options):
    visual = '<visual><geometry><mesh filename="package://gone/skin.dae" scale="1 1 1"/></geometry></visual>'
    assert_is_the_cart(file := read(urdf(options, link("deck", BOX, more=visual), LEFT, RIGHT)))
    assert len(file.repairs) == 1 and file.repairs[0].endswith("only drawn: skin.dae.")


def test_mjcf_may_lack_a_mesh_only_if_it_neither_collides_nor_weighs(read):
    mjcf = """<mujoco><asset><mesh file="skin.stl"/></asset><worldbody><body><joint/><geom size="1" mass="2"/>
    <geom type="mesh" mesh="skin" {}/></body></worldbody></mujoco>""".format
    file = read(mjcf('contype="0" conaffinity="0" density="0"'), "a.xml")
    assert file.model.ngeom == 1 and file.model.body_mass.sum() == 2 and "skin.stl" in file.repairs[0]
    for needed in ('density="0"', 'contype="0" conaffinity="0"'):
        with pytest.raises(toddle.InputError, match=r"missing: skin\.stl"):
            read(mjcf(needed), "a.xml")


WHEEL = f'<xacro:macro name="wheel" params="side y">{link("${side}")}{joint("${side}", y="${y}")}</xacro:macro>'


@pytest.mark.parametrize("head", [XACRO, ""])
def test_macros_left_in_a_urdf_are_expanded(read, head):
    assert_is_the_cart(read(urdf(DECK, LEFT, WHEEL, '<xacro:wheel side="right" y="-0.2"/>', head=head)))


@pytest.fixture
def package(write):
    write("cart/urdf/wheel.xacro", urdf("<!-- -- -->", WHEEL))
    write("cart/config/sizes.yaml", "wheels: {sides: left right, track: !millimeters 400}")
    return write(
        "cart/urdf/cart.urdf.xacro",
        urdf(
            '<xacro:arg name="scale" default="$(optenv CART_SCALE 1)"/>',
            '<xacro:include filename="$(find cart)/urdf/wheel.xacro"/>',
            '<xacro:include filename="$(find extras)/more.xacro" optional="true"/>',
            """<xacro:property name="wheels" value="${xacro.load_yaml('../config/sizes.yaml').wheels}"/>""",
            '<xacro:property name="half" value="${wheels.track * $(arg scale) / math.sqrt(4)}"/>',
            "<gazebo><plugin>$(find controllers)/gains.yaml</plugin></gazebo>",
            DECK,
            '<xacro:wheel side="${wheels.sides.split()[0]}" y="${half}"/>',
            '<xacro:if value="$(eval scale > 0)"><xacro:wheel side="right" y="${[-y for y in [half]][0]}"/></xacro:if>',
            head=XACRO,
        ),
    )


def test_a_package_of_xacro_is_a_task_wherever_it_lies(package, tmp_path):
    assert_is_the_cart(file := RobotFile(package))
    fingerprint = file.fingerprint()
    moved = Path(shutil.move(tmp_path / "cart", tmp_path / "renamed")) / "urdf" / package.name
    assert RobotFile(moved).fingerprint() == fingerprint
    assert toddle.robot_env(moved).action_space.shape == (2,)


def test_xacro_takes_arguments_that_it_knows(package):
    assert toddle.robot_env(package, xacro_args={"scale": 2}).unwrapped.model.body("left").pos[1] == 0.4
    with pytest.raises(toddle.InputError, match=r'no argument "scael". Did you mean "scale"'):
        RobotFile(package, {"scael": 2})


def test_the_fingerprint_covers_all_that_xacro_read(package, monkeypatch):
    seen = {RobotFile(package).fingerprint()}
    for name in ("wheel.xacro", "../config/sizes.yaml"):
        (path := package.parent / name).write_text(path.read_text() + "\n")
        seen.add(RobotFile(package).fingerprint())
    monkeypatch.setenv("CART_SCALE", "2")
    file = RobotFile(package)
    assert len(seen | {file.fingerprint()}) == 4 and file.model.body("left").pos[1] == 0.4
    assert file.repairs == ["Gave its xacro these environment variables: CART_SCALE."]


def test_a_plain_urdfs_fingerprint_is_the_one_that_runs_have_stored(write, read):
    paths = [write("meshes/a.stl", WEDGE.export(file_type="stl"))]
    write("skin.stl", "Only drawn.")
    file = read(with_mesh("meshes/a.stl", '<visual><geometry><mesh filename="skin.stl"/></geometry></visual>'))
    lines = sorted(f"{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()}" for path in [*paths, file.path])
    assert file.fingerprint() == hashlib.sha256("\0".join(lines).encode()).hexdigest()


@pytest.mark.parametrize(
    "expression",
    [
        "${(lambda: ().__class__)()}",
        "${(x for x in [1]).gi_frame}",
        "${(lambda: __builtins__)()}",
        "${python.vars(str)}",
        "${python['type'](1)}",
        "${'a'.format()}",
        "${str.format}",
        "${python.root}",
        "${open}",
        "$(env CART_SECRET_KEY)",
        "$(eval [x.denominator for x in [sin]])",
        "${xacro.load_yaml('.private/hosts.yml')}",
        "${xacro.load_yaml('notes.txt')}",
        "${xacro.load_yaml('sly.yaml')}",
    ],
)
def test_an_expression_reaches_neither_the_interpreter_nor_private_files(write, read, monkeypatch, expression):
    monkeypatch.setenv("CART_SECRET_KEY", "made up")
    write(".private/hosts.yml", "a: 1")
    write("notes.txt", "a: 1")
    write("sly.yaml", 'a: !degrees "len([x.__class__ for x in (lambda: [().__class__])()])"')
    with pytest.raises(toddle.InputError, match=r"toddle (does not )?lets? |'type'|'open' is not defined"):
        read(urdf(DECK, WHEEL, f'<link name="{expression}"/>', head=XACRO))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CART[:-3], "not XML: .* line 5"),
        (CART.replace("0 -0.2 0", "0 far 0"), "'xyz'.* in <joint name=\"right_joint\">"),
        (urdf(WHEEL), "only defines macros"),
        (urdf(DECK, '<xacro:wheel side="left"/>'), "unknown macro name: xacro:wheel"),
        (urdf(DECK, WHEEL, '<wheel side="left" y="1"/>'), "Write <xacro:wheel>"),
        (urdf(DECK, '<xacro:include filename="$(find arm)/arm.xacro"/>'), "no arm.xacro of the package arm"),
        (urdf(DECK, '<xacro:include filename="$(find arm)/*.xacro"/>'), "of the package arm"),
        (urdf(DECK, '<xacro:include filename="cart.urdf"/>'), "without end"),
        (urdf(WHEEL, link("$(arg prefix)deck")), 'xacro_args={"prefix": "VALUE"}'),
        (urdf('<link name="deck"/><link name="left"/>', joint("left")), "no masses and no shapes"),
        (urdf(DECK, link("ball"), joint("ball", kind="floating")), 'nothing holds "ball" to "deck"'),
        (with_mesh("pointer.stl"), "git lfs pull"),
        (with_mesh("cut.stl"), r"Cannot read the mesh .*cut\.stl"),
        (with_mesh("cut.dae"), r"Cannot read the mesh .*cut\.dae"),
        (with_mesh("part.step"), r"toddle reads \.stl"),
    ],
    ids=range(15),
)
def test_what_cannot_be_mended_is_named(write, read, content, message):
    write("pointer.stl", "version https://git-lfs.github.com/spec/v1")
    write("cut.stl", WEDGE.export(file_type="stl")[:-30])
    write("cut.dae", COLLADA.replace("0 2 1 0 1 3", "0 2 9 0 1 3"))
    write("part.step", "ISO-10303-21;")
    with pytest.raises(toddle.InputError, match=message):
        read(content)
