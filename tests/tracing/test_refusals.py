"""Every refusal gives a remedy and the user's line. `small_envs.trace` checks that of each one that it meets."""

import ast
from pathlib import Path

import pytest
from small_envs import small_env, trace

import toddle
from toddle.tracing.errors import Untraceable
from toddle.tracing.remedies import with_remedy

# Each has the line that is quoted, a part of the remedy, and the bodies of step, reset and __init__.
CASES = {
    "a long statement": (
        "and datetime.date(2020, 1, t)", "plain numbers", "return (\n t > 0\n and datetime.date(2020, 1, t)\n)",
    ),
    "a long call": ("return datetime.date(2020, 1, t)", "plain numbers", "return datetime.date(\n 2020,\n 1, t\n)"),
    "a count that outlives reset": (
        "self.life += 1", "anew in `reset`", "x = t\nself.life += 1\nreturn self.life", "", "self.life = 0",
    ),
    "a fixed seed": ("np.random.seed(3)", "self.np_random", "return np.random.random()", "x = 1\nnp.random.seed(3)"),
    "twins": (
        "self.rng = np.random.default_rng(seed)", "self.np_random",
        "return self.rng.random() - self.np_random.random()", "self.rng = np.random.default_rng(seed)",
    ),
    "an array of objects": (
        "self.log[t] = a", "numeric dtype", "self.log[t] = a\nreturn 0", "", "self.log = np.zeros(9, object)",
    ),
    "its own remedy": ("return a is t", "Use `==`", "return a is t"),
    "a real error": ("if seed == 2: 1 / 0", "Mend that error", "return 0", "if seed == 2: 1 / 0"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_line_is_quoted_and_the_remedy_follows(name):
    line, remedy, *source = CASES[name]
    with pytest.raises(Untraceable) as refusal:
        trace(small_env(*source))
    assert remedy in refusal.value.sentence.partition(f": {line}). ")[2]


def test_a_size_is_blamed_on_the_busiest_line(monkeypatch):
    monkeypatch.setattr("toddle.tracing.assembly._MOST_BRANCHES", 0)
    with pytest.raises(Untraceable, match=r"limit is 0 .*: x = np.sin"):
        trace(small_env("y = t\nx = np.sin(np.sin(np.sin(np.sin(np.sin(np.sin(np.sin(t)))))))\nreturn x if a else y"))


def reasons_in(file):
    """List the reasons that a file spells out, with a digit for each part that is filled in."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("Untraceable", "Misseeded"):
            parts = getattr(node.args[0], "values", node.args[:1])
            if len(reason := "".join(x.value if isinstance(x, ast.Constant) else "9" for x in parts)) > 9:
                yield reason


def test_every_reason_in_the_source_has_a_remedy():
    files = [file for file in Path(toddle.__file__).parent.rglob("*.py") if "Untraceable" in file.read_text()]
    reasons = [reason for file in files for reason in reasons_in(file)]
    assert len(reasons) > 80
    assert [reason for reason in reasons if not with_remedy(reason)[1]] == []
