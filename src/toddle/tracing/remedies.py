"""What a user can do about each reason that an environment is not compiled."""

import re

_REWRITE = "Write that line with plain numbers, lists and NumPy arrays"
_REMEDIES = {
    # The first pattern that is found in a reason gives its remedy.
    "depends on earlier|metric": "Set it anew in `reset`, and keep it a plain number",
    "seed|numbers twice|it draws": "Call `super().reset(seed=seed)`, and draw only from `self.np_random`",
    "another task": "Draw what differs in `reset`, or from a fixed seed in the constructor",
    "second copy": "Let the constructor run while another copy is open",
    "the biped|camera": "Use one of the biped's own tasks, without a camera",
    "MuJoCo|mujoco|physics": "Keep to the parts of MuJoCo that docs/compiling.md lists",
    "which is not Python": "Keep other libraries' objects out of `reset` and `step`, or stay with the real environment",
    "the source of|cannot be read as": "Keep the class in a .py file, and start again after editing it",
    "its reset cannot": "Make that once in the constructor, and let `reset` only choose or fill in numbers",
    "the limit is|too many|passed \\S+$|more than \\S+ deep|chooses among|over \\S+ items": (
        "Use a smaller size of the task, or do less in each step"
    ),
    "long list": "Keep its items as tuples of numbers, or as the rows of a NumPy array",
    "^a loop": "Let the loop change only numbers, and the items of lists and arrays",
    "on every path|meets an error|^it raised": "Mend that error, or avoid it with an `if`",
    "a `try`": "Test for that case with an `if`",
    "held elsewhere|share|writes to (?!a file)|refer to each other": "Give each name its own copy",
    "a file|imports": "Do that in the constructor",
    "a generator, `map`": "Write `list(...)` around it",
    "is a generator": "Return a list, in place of `yield`",
    "Python's `|`case`|decorated|errstate|keywords": "Write it with `if`, `for` and plain calls",
    r"\btext\b|type [<>|]?[US]\d|type str": "Use whole numbers or an Enum in place of text",
    "type object|part of an array of type": "Give the array a numeric dtype, or keep plain attributes",
    "no one type|sometimes|computed in": "Write `float(...)` or `int(...)` around it",
    r"\b(table|series|row)\b": "Turn the table into a NumPy array in the constructor",
    "order that varies|dict's key|defaultdict": "Use a dict with fixed keys, or a list or an array",
    "attribute|property|own way": "Read and set each attribute by its name",
    "options|output array|several results|overwrite": "Call it with only its usual arguments",
    "depends? on the state|changes during": "Give it a fixed size, and mask the part that is not in use",
    "^it (calls|makes|uses|applies|compares|copies|changes|takes|asks|loops|computes|rounds|does) ": _REWRITE,
}
_OWN_REMEDY = re.compile(r"\. (?=(?:Call|Copy|Give|Keep|Loop|Take|Use|Write) )")


def with_remedy(reason: str) -> tuple[str, str | None]:
    """Return the reason and its remedy, which may be the reason's own last sentence. A test finds any that has none."""
    if len(parts := _OWN_REMEDY.split(reason, maxsplit=1)) == 2:
        return parts[0], parts[1]
    return reason, next((remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, reason)), None)
