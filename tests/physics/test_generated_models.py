"""Generated robots and pairs of shapes, against MuJoCo."""

import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from physics_oracle import assert_fields_agree, scattered_states

from toddle.physics.collision.driver import CLOSED_FORMS

SHAPES = ("sphere", "capsule", "ellipsoid", "cylinder", "box")


class RobotWriter:
    def __init__(self, seed):
        self.random, self.scalar_joints, self.bodies = np.random.default_rng(seed), [], []

    def numbers(self, low, high, count=1):
        return " ".join(map(str, self.random.uniform(low, high, count)))

    def sometimes(self, text):
        return text if self.random.random() < 0.4 else ""

    def placement(self):
        return f'pos="{self.numbers(-0.15, 0.15, 3)}" ' + self.sometimes(f'quat="{self.numbers(-1, 1, 4)}"')

    def softness(self, suffix=""):
        solref = self.random.choice([f"{self.numbers(0.002, 0.05)} {self.numbers(0.5, 2)}", "-2000 -60"])
        solimp = f"{self.numbers(0.5, 0.99, 2)} {self.numbers(0.001, 0.2)} {self.numbers(0.1, 0.9)}"
        power = self.random.choice([1, 2, 3.5])
        return self.sometimes(f' solref{suffix}="{solref}" solimp{suffix}="{solimp} {power}" ')

    def geom(self, shape):
        # Spheres and capsules also touch each other.
        return f"""<geom type="{shape}" size="{self.numbers(0.05, 0.15, 3)}" {self.placement()} {self.softness()}
            conaffinity="{int(shape in SHAPES[:2]) * 2}" contype="{1 + int(shape in SHAPES[:2]) * 2}"
            condim="{self.random.choice([1, 3, 3, 4, 6])}" priority="{self.random.integers(-1, 2)}"
            friction="{self.numbers(0.3, 1.5)} {self.numbers(0.01, 0.05, 2)}"
            {self.sometimes('margin="0.02" gap="0.01"')}/>"""

    def joint(self, kind):
        if kind in ("free", "ball"):
            extras = 'frictionloss="0.2"', 'stiffness="2"', 'range="0 0.3"' * (kind == "ball")
            return f'<joint type="{kind}" damping="0.1" armature="0.01" {" ".join(map(self.sometimes, extras))}/>'
        self.scalar_joints.append(name := f"joint{len(self.scalar_joints)}")
        extras = 'range="-0.1 0.2" margin="0.01"', 'stiffness="5" springref="0.1"', 'ref="0.05"', 'damping="0.5"'
        extras += 'frictionloss="0.5"', 'actuatorfrcrange="-1 2"', 'actuatorgravcomp="true"'
        return f"""<joint name="{name}" type="{kind}" axis="{self.numbers(-1, 1, 3)}" armature="0.01"
            pos="{self.numbers(-0.1, 0.1, 3)}" {" ".join(map(self.sometimes, extras))}
            {self.softness("limit")} {self.softness("friction")}/>"""

    def body(self, kinds, children=""):
        self.bodies.append(name := f"body{len(self.bodies)}")
        site, lift = f'<site name="{name}" {self.placement()}/>', self.sometimes('gravcomp="0.7"')
        parts = [*map(self.joint, kinds), self.geom(self.random.choice(SHAPES)), site]
        return f'<body name="{name}" {self.placement()} {lift}>{"".join(parts)}{children}</body>'

    def limb(self, length):
        choices = [["hinge"], ["hinge"], ["slide"], ["ball"], ["slide", "hinge"], ["hinge", "hinge"], []]
        return self.body(choices[self.random.integers(len(choices))], self.limb(length - 1)) if length else ""

    def actuator(self, target):
        kinds = 'motor gear="3"', 'position kp="20" kv="2"', 'velocity kv="3" gear="-2"'
        kinds += ('general gaintype="affine" gainprm="2 1 -0.3" biastype="affine" biasprm="1 -2 -1"',)
        limits = self.sometimes('ctrlrange="-0.5 1" ') + self.sometimes('forcerange="-3 2"')
        own = self.sometimes(' damping="0.1" armature="0.002"') * target.startswith("joint")
        return f"<{self.random.choice(kinds)} {target} {limits} {own}/>"

    def tendon(self, kind, path):
        extras = 'range="0.1 0.3" margin="0.01"', 'stiffness="20"', 'springlength="0.1 0.2"', 'damping="2"'
        extras = (
            *map(self.sometimes, (*extras, 'frictionloss="0.5"')),
            self.softness("limit"),
            self.softness("friction"),
        )
        return f'<{kind} name="{kind}" {" ".join(extras)}>{path}</{kind}>'

    def mechanism(self):
        """Tendons, equalities and actuators. The first body hangs on a hinge, below another that does."""
        other, third = self.random.choice([*self.bodies[1:], "target"], 2, replace=False)
        first, last, site = self.scalar_joints[0], self.scalar_joints[-1], '<site site="{}"/>'.format
        path = site("body0") + site(other) + site("target" if other != "target" else third)
        path += self.sometimes(f'<pulley divisor="2"/>{site(third)}{site("body0")}')
        gears = f'<joint joint="{first}" coef="-2"/><joint joint="{last}" coef="0.5"/>'
        anchor, polynomial = f'anchor="{self.numbers(-0.1, 0.1, 3)}"', f'polycoef="{self.numbers(-1, 1, 5)}"'
        pose = self.sometimes(f'relpose="{self.numbers(-0.2, 0.2, 7)}"')
        equalities = self.random.permutation([
            f'connect body1="body0" body2="{other}" {anchor}', f'connect site1="{third}" site2="body0"',
            f'weld body1="body0" body2="{third}" {anchor} {pose} torquescale="0.5"',
            f'weld site1="{other}" site2="body0"',
            f'joint joint1="{first}" joint2="{last}" {polynomial}', f'joint joint1="{last}" {polynomial}',
            f'tendon tendon1="spatial" tendon2="fixed" {polynomial}',
        ])[: self.random.integers(3)]  # fmt: skip
        targets = [*(f'joint="{joint}"' for joint in self.scalar_joints), 'tendon="fixed"', 'tendon="spatial"']
        return f"""<tendon>{self.tendon("fixed", gears)}{self.tendon("spatial", path)}</tendon>
            <equality>{"".join(f"<{equality} {self.softness()}/>" for equality in equalities)}</equality>
            <actuator>{"".join(map(self.actuator, targets))}
              <velocity site="{other}" gear="{self.numbers(-1, 1, 6)}"/></actuator>"""

    def xml(self, integrator, cone, root):
        robot = self.body(root, self.body(["hinge"], self.body(["hinge"])) + self.limb(2))
        other = self.body(["slide", "hinge"]) if self.sometimes("another tree") else ""
        fluid = self.sometimes('density="50" viscosity="0.5" wind="1 0 0.5"') * (integrator != "implicitfast")
        return f"""<mujoco><compiler angle="radian"/>
            <option timestep="0.004" integrator="{integrator}" cone="{cone}" {fluid} {self.sometimes('impratio="5"')}/>
            <worldbody>
              <geom type="plane" size="0 0 1" pos="0 0 -0.15" condim="1" {self.sometimes('zaxis="0.2 0.1 1"')}/>
              {self.sometimes('<geom type="plane" size="0 0 1" pos="0.2 0 0" zaxis="-1 0.3 0"/>')}{robot}{other}
              <body name="target" mocap="true" {self.placement()}><site name="target" {self.placement()}/></body>
            </worldbody>{self.mechanism()}</mujoco>"""


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32),
    integrator=st.sampled_from(["Euler", "RK4", "implicitfast"]),
    cone=st.sampled_from(["pyramidal", "elliptic"]),
    root=st.sampled_from([["free"], ["slide", "hinge", "slide"], ["ball"], []]),
    nstep=st.integers(0, 1),
)
def test_generated_robots_agree(seed, integrator, cone, root, nstep):
    model = mujoco.MjModel.from_xml_string(RobotWriter(seed).xml(integrator, cone, root))
    assert_fields_agree(model, scattered_states(model, 8, 0.2, seed), nstep)


@pytest.mark.parametrize("kinds", [kinds for kinds in CLOSED_FORMS if "mesh" not in kinds], ids="-".join)
def test_each_pair_of_shapes_agrees(kinds):
    first, second = f'<geom type="{kinds[0]}" size="0.3 0.2 0.25"/>', f'<geom type="{kinds[1]}" size="0.2 0.35 0.1"/>'
    if kinds[0] != "plane":
        first = f'<body pos="0 0.1 0"><freejoint/>{first}</body>'
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><worldbody>{first}<body pos="0 0 0.2"><freejoint/>{second}</body></worldbody></mujoco>'
    )
    spread = np.resize([0.15, 0.15, 0.15, 1, 1, 1], model.nv)
    touching = assert_fields_agree(model, scattered_states(model, 200, spread), nstep=0, on_request=True)["ncon"] > 0
    assert 0.2 < touching.mean() < 1


def test_implicit_damping_stops_where_a_force_is_clamped():
    limits = ("", ""), ('actuatorfrcrange="-1 1"', ""), ("", 'forcerange="-1 1"')
    bodies = "".join(
        f'<body><joint name="j{i}" {joint}/><geom size="0.1" contype="0"/></body>'
        for i, (joint, _) in enumerate(limits)
    )
    servos = "".join(f'<velocity joint="j{i}" kv="1" {servo}/>' for i, (_, servo) in enumerate(limits))
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><option integrator="implicitfast"/>
        <worldbody>{bodies}</worldbody><actuator>{servos}</actuator></mujoco>"""
    )
    assert_fields_agree(model, scattered_states(model, 32, 1), nstep=2)


@pytest.mark.parametrize(
    "flag",
    ["constraint", "equality", "frictionloss", "limit", "contact", "gravity", "clampctrl", "refsafe", "eulerdamp"],
)
def test_what_is_disabled_has_no_effect(flag):
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><option><flag {flag}="disable"/></option><worldbody><geom type="plane" size="0 0 1"/>
          <body><joint name="j" type="slide" range="0 1" damping="50" frictionloss="9" solreflimit="0.001 1"/>
            <geom size="0.1"/></body>
        </worldbody><equality><joint joint1="j"/></equality>
        <actuator><motor joint="j" gear="50" ctrlrange="-0.1 0.1"/></actuator></mujoco>"""
    )
    assert_fields_agree(model, scattered_states(model, 32, 0.2), nstep=1)


def test_a_cart_whose_wheels_cannot_meet_drives_as_in_mujoco():
    wheels = "".join(
        f"""<body pos="{x} {y} 0" zaxis="0 1 0"><joint name="{x}{y}" frictionloss="0.01"/>
        <geom type="cylinder" size="0.06 0.02"/></body>"""
        for x in (-0.1, 0.1)
        for y in (-0.1, 0.1)
    )
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><option integrator="implicitfast" cone="elliptic"/><worldbody><geom type="plane" size="0 0 1"/>
          <body pos="0 0 0.06"><freejoint/><geom type="box" size="0.15 0.07 0.02"/>{wheels}</body></worldbody>
          <actuator><velocity joint="0.10.1"/><velocity joint="0.1-0.1"/></actuator></mujoco>"""
    )
    spread = [1, 1, 0.003, 0.02, 0.02, 0.5, 1, 1, 1, 1]
    assert assert_fields_agree(model, scattered_states(model, 32, spread), nstep=3)["ncon"].max() >= 4


@pytest.mark.parametrize("integrator", ["Euler", "RK4", "implicitfast"])
def test_actuators_with_a_state_agree(integrator):
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><option integrator="{integrator}"/>
        <worldbody><body><joint name="j"/><geom size="0.1"/></body></worldbody><actuator>
          <position joint="j" timeconst="0.01" kv="0.1" ctrlrange="-1 1"/><motor joint="j"/>
          <intvelocity joint="j" actrange="-0.5 0.5"/>
          <general joint="j" dyntype="filter" dynprm="0.02" gaintype="affine" gainprm="1 0.2 -0.1"/>
        </actuator></mujoco>"""
    )
    assert_fields_agree(model, scattered_states(model, 32, 1), nstep=2)


def test_lone_bodies_tumble_and_are_driven_as_in_mujoco():
    """The first body is one whose inertia MuJoCo stores. The second is lopsided, and has a part fixed to it."""
    box, gear = '<geom type="box" size="0.1 0.2 0.05" contype="0" {}/>'.format, 'gear="1 -2 3 0.4 0.5 -0.6"'
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><option integrator="implicitfast" timestep="0.02"/><worldbody>
          <body><freejoint name="even"/>{box("")}<site name="rotor" pos="0.1 0 0.1" euler="10 20 30"/></body>
          <body><joint name="odd" type="free" damping="0.1" armature="0.01" stiffness="3"/>{box('pos="0.1 0 0"')}
            <body pos="0 0.3 0.1">{box("")}</body></body>
          <body><joint name="ball" type="ball" range="0 60" stiffness="2"/>{box("")}</body>
        </worldbody><actuator>
          <velocity site="rotor" {gear}/><velocity joint="odd" {gear}/><motor jointinparent="even" {gear}/>
          <motor joint="ball" {gear} damping="0.1"/><motor jointinparent="ball" {gear} armature="0.01"/>
        </actuator></mujoco>"""
    )
    states = scattered_states(model, 32, 1.5)
    assert_fields_agree(model, states | {"qvel": states["qvel"] * 5}, nstep=1)
