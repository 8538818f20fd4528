"""What stops a model from compiling, in words: each feature, the parts that have it, and the way round."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import mujoco

_MOST_PARTS = 8
"""So many parts are named for one feature, and the rest are counted."""
_NOUNS = {"jnt": "joint", "eq": "equality"}


class Obstacle(NamedTuple):
    feature: str
    """Words that can follow "does not support"."""
    remedy: str
    """A sentence without its full stop. It begins with Give, Keep, Take or Use, by which the tracer knows it."""
    kind: str | None = None
    """The prefix of the fields that describe the part, such as `jnt`. With `geoms`, the part is a pair of them."""
    part: Any = None

    def at(self, kind: str, part: Any) -> Obstacle:
        return self._replace(kind=kind, part=part)


def described(model: mujoco.MjModel, obstacles: Iterable[Obstacle]) -> str | None:
    """Give each feature once, with its parts and its remedy. The text can follow "does not support"."""
    parts: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for feature, remedy, kind, part in obstacles:
        parts[feature, remedy] |= {_name(model, kind, part): None} if kind else {}
    sentences = [f"{feature}{_bracketed(list(names))}. {remedy}" for (feature, remedy), names in parts.items()]
    return ". Nor does it support ".join(sentences) or None


def _bracketed(names: list[str]) -> str:
    rest = [f"and {len(names) - _MOST_PARTS} more"] if len(names) > _MOST_PARTS else []
    return f" ({', '.join(names[:_MOST_PARTS] + rest)})" if names else ""


def _name(model: mujoco.MjModel, kind: str, part: Any) -> str:
    """Name a part as its file does. One without a name is known by the body that it belongs to."""
    match kind:
        case "geoms":
            return " with ".join(_name(model, "geom", geom) for geom in part)
        case "pair":
            return _name(model, "geoms", (model.pair_geom1[part], model.pair_geom2[part]))
        case "geom" if model.geom_bodyid[part]:
            return _name(model, "body", model.geom_bodyid[part])
        case "dof":
            return _name(model, "jnt", model.dof_jntid[part])
        case "wrap":
            return _name(model, "tendon", int((model.tendon_adr <= part).sum()) - 1)
    noun = _NOUNS.get(kind, kind)
    if name := mujoco.mj_id2name(model, mujoco.mju_str2Type(noun), part):
        return f"{noun} {name!r}"
    if kind in ("jnt", "geom", "site"):
        return f"a {noun} of {_name(model, 'body', getattr(model, f'{kind}_bodyid')[part])}"
    if kind == "eq":
        # Only a connect or a weld says what kind of object it holds. Other equalities are named for theirs.
        held = mujoco.mju_type2Str(model.eq_objtype[part]) or mujoco.mjtEq(model.eq_type[part]).name[5:].lower()
        return f"an equality of {_name(model, held.replace('joint', 'jnt'), model.eq_obj1id[part])}"
    return f"{noun} number {part}"
