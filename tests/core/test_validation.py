from typing import Literal

import pytest

from toddle.core.errors import InputError
from toddle.core.validation import Count, Model, parse, read_toml


@pytest.mark.parametrize(
    "line", ["task = CartPole-v1", "budget = 1,000", "bias = False", "title = “Mine”", "seed =\xa01"]
)
@pytest.mark.parametrize("ending", ["", "\r\nlast = 1\r\n"])
def test_a_slip_in_toml_is_shown_with_the_rules(tmp_path, line, ending):
    (file := tmp_path / "study.toml").write_bytes(f"first = 1\r\n{line}{ending}".encode())
    with pytest.raises(InputError, match="straight quotes") as refusal:
        read_toml(file)
    assert repr(line) in str(refusal.value)


def test_text_in_place_of_a_fixed_number_is_told_the_number():
    class Versioned(Model):
        version: Literal[1]

    with pytest.raises(InputError, match="version: should be 1, not '1'"):
        parse(Versioned, {"version": "1"})


def test_a_changed_copy_is_checked_and_remembers_what_was_given():
    class Limits(Model):
        budget: Count = 1
        seconds: float = 1.0
        generations: Count = 1

    changed = Limits(seconds=2).changed(budget="1e3")
    assert (changed.model_dump(), changed.model_fields_set) == (
        {"budget": 1000, "seconds": 2, "generations": 1},
        {"budget", "seconds"},
    )
    with pytest.raises(InputError, match='Did you mean "budget"'):
        changed.changed(budgt=5)
    with pytest.raises(InputError, match="seconds: should be a finite"):
        changed.changed(seconds=float("inf"))
