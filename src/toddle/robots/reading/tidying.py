"""Editing a URDF's XML where MuJoCo would refuse it or misread it, though its meaning is plain."""

import re
from xml.etree.ElementTree import Element, SubElement

from toddle.core.errors import InputError
from toddle.robots.reading.repairs import Repairs

_MOMENTS = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz")
_SINGLE_NUMBERS = "value radius length lower upper effort velocity damping friction multiplier offset".split()
_COUNTS = dict.fromkeys([*_SINGLE_NUMBERS, *_MOMENTS], 1) | dict.fromkeys(["xyz", "rpy", "size", "scale"], 3)
"""How many numbers each attribute holds."""
_ONCE = set("axis child color dynamics geometry inertia inertial limit mass material mimic origin parent".split())
_WITH_NUMBERS = set("axis box capsule cylinder dynamics inertia limit mass mesh mimic origin sphere".split())
_NUMBER = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?|nan)", re.IGNORECASE)
_SCALAR_JOINTS = ("revolute", "continuous", "prismatic")
THINNEST = 1e-4
"""Metres. MuJoCo has no shape without a volume."""


def tidy(robot: Element, repairs: Repairs) -> None:
    """Edit `robot`, and leave only the elements that MuJoCo reads."""
    robot[:] = [child for child in robot if child.tag in ("link", "joint", "material", "mujoco")]
    _use_visuals_if_nothing_collides(robot, repairs)
    are_drawn = robot.find("mujoco/compiler[@discardvisual='false']") is not None
    unread = set() if are_drawn else set(robot.iterfind("link/visual//*"))
    for part in robot:
        if part.tag != "mujoco":
            _drop_repeats(part, repairs)
            _mend_colours(part)
        if part.tag in ("link", "joint"):
            _mend_numbers(part, unread, repairs)
    names: set[str | None] = set()
    for link in robot.findall("link"):
        _complete_inertial(link)
        _mend_shapes(link, names, unread, repairs)
    _drop_frames_above_the_base(robot, repairs)
    _drop_idle_mimics(robot, repairs)


def _name(part: Element) -> str:
    return part.get("name", "")


def _use_visuals_if_nothing_collides(robot: Element, repairs: Repairs) -> None:
    for link in robot.findall("link[visual]") if robot.find("link/collision/geometry/*") is None else []:
        link.extend(_copy_as("collision", visual) for visual in link.findall("visual"))
        repairs.add("Nothing in the file collides, so these links collide as they are drawn", _name(link))


def _copy_as(tag: str, element: Element) -> Element:
    copy = Element(tag, element.attrib)
    copy.extend(_copy_as(child.tag, child) for child in element)
    return copy


def _drop_repeats(part: Element, repairs: Repairs) -> None:
    """Keep the first of each element that may appear once, as ROS does."""
    for element in part.iter():
        for child in [child for child in element if child.tag in _ONCE and child is not element.find(child.tag)]:
            element.remove(child)
            repairs.add(f"Kept only the first <{child.tag}> of", _name(part))


def _mend_colours(part: Element) -> None:
    for material in part.iter("material"):
        material.attrib.setdefault("name", "")
        material[:] = [colour for colour in material.findall("color") if _are_numbers(colour.get("rgba", ""), 4)]


def _are_numbers(text: str, count: int) -> bool:
    return len(words := text.split()) == count and all(map(_NUMBER.fullmatch, words))


def _mend_numbers(part: Element, unread: set[Element], repairs: Repairs) -> None:
    """Read commas, stray points and surplus numbers, which PyBullet passes over."""
    for element in (each for each in part.iter() if each.tag in _WITH_NUMBERS and each not in unread):
        for attribute, text in element.items():
            if not (count := _COUNTS.get(attribute)) or _are_numbers(text, count):
                continue
            words = text.split() if len(text.split()) >= count else text.replace(",", " ").split()
            words = [word.rstrip(",.").replace(",", ".") for word in words]
            mended = " ".join((words * 3 if attribute == "scale" and len(words) == 1 else words)[:count])
            if _are_numbers(mended, count):
                element.set(attribute, mended)
                repairs.add(f'Read {attribute}="{" ".join(text.split())}" as "{mended}" in', _name(part))


def _complete_inertial(link: Element) -> None:
    """Write what is missing or NaN as zero, for `mend_inertias` to find."""
    for inertial in link.findall("inertial"):
        if _name(link) == "world":
            inertial.clear()
        for tag, attributes in (("mass", ["value"]), ("inertia", _MOMENTS)):
            element = SubElement(inertial, tag) if (found := inertial.find(tag)) is None else found
            for name in attributes:
                if element.get(name, "").strip().lower().lstrip("+-") in ("", "nan"):
                    element.set(name, "0")


def _mend_shapes(link: Element, names: set[str | None], unread: set[Element], repairs: Repairs) -> None:
    for shape in [child for child in link if child.tag in ("collision", "visual")]:
        if (geometry := shape.find("geometry/*")) is None:
            link.remove(shape)
        elif geometry not in unread:
            if shape.get("name") in names:  # MuJoCo would print a warning, and do the same.
                shape.attrib.pop("name", None)
            names.add(shape.get("name"))
            for attribute in {"size", "radius", "length"} & set(geometry.attrib):
                sizes = geometry.attrib[attribute].split()
                if (mended := [str(THINNEST) if _is_zero(size) else size for size in sizes]) != sizes:
                    geometry.set(attribute, " ".join(mended))
                    repairs.add("Gave 0.1 mm to a shape of size 0 in", _name(link))


def _is_zero(word: str) -> bool:
    return _are_numbers(word, 1) and float(word) == 0


def _drop_frames_above_the_base(robot: Element, repairs: Repairs) -> None:
    """Put in the world what hangs by a floating or planar joint from empty links, such as `odom` and `map`."""
    for joint in robot.findall("joint[parent][child]"):
        parent, kind = _end(joint, "parent"), joint.get("type")
        if joint not in robot or kind not in ("floating", "planar") or (parent, kind) == ("world", "floating"):
            continue
        joints, links = _joined_to(robot, parent, without=joint)
        frames = [link for link in robot.findall("link") if _name(link) in links - {"world"}]
        if any(each.get("type") != "fixed" for each in joints) or any(
            frame.find("collision") is not None for frame in frames
        ):
            if kind == "floating":
                raise InputError(
                    f'The joint "{_name(joint)}" is floating, so nothing holds "{_end(joint, "child")}" to '
                    f'"{parent}". Give it another type, or remove it with the links that are not the robot\'s.'
                )
            continue
        robot[:] = [part for part in robot if part not in (*frames, *joints)]
        if robot.find("link[@name='world']") is None:
            SubElement(robot, "link", name="world")
        joint.set("type", "fixed")
        joint[:] = [Element("parent", link="world"), *joint.findall("child"), *joint.findall("origin")]
        repairs.add(f"Left out the {kind} joint from an empty link to the base", _name(joint))


def _end(joint: Element, end: str) -> str:
    return next((element.get("link", "") for element in joint.findall(end)), "")


def _joined_to(robot: Element, link: str, without: Element) -> tuple[list[Element], set[str]]:
    """Return the joints and the names of the links that stay joined to `link` when one joint is cut."""
    ends = {joint: {_end(joint, "parent"), _end(joint, "child")} for joint in robot.findall("joint")}
    joints: list[Element] = []
    links = {link}
    while reached := [joint for joint in ends if joint not in (*joints, without) and ends[joint] & links]:
        joints += reached
        links = links.union(*(ends[joint] for joint in reached))
    return joints, links


def _drop_idle_mimics(robot: Element, repairs: Repairs) -> None:
    """MuJoCo makes an equality constraint of each `<mimic>` that stays."""
    moving = {_name(joint) for joint in robot.findall("joint") if joint.get("type") in _SCALAR_JOINTS}
    for joint in robot.findall("joint"):
        for mimic in joint.findall("mimic"):
            if _name(joint) not in moving:
                joint.remove(mimic)
            elif mimic.get("joint") not in moving - {_name(joint)}:
                joint.remove(mimic)
                repairs.add("Left out a <mimic> that names no other moving joint, in", _name(joint))
