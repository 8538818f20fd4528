import shlex

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from toddle.cli import commands, main
from toddle.core.files import plain
from toddle.core.validation import parse
from toddle.experiments.options import GuessOptions
from toddle.report.command import command_line

VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)


def stored(**options):
    return plain(parse(GuessOptions, options).model_dump(exclude={"out"}))


def read_back(command):
    """The options that the real command line makes of it."""
    found = {}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="0"):
        patch.setattr("signal.signal", lambda *_: None)
        patch.setattr("toddle.api.guess.guess", lambda task, **options: found.update(stored(task=task, **options)))
        patch.setattr(commands, "run_and_show", lambda work, *_: work())
        main(shlex.split(command)[1:])
    return found


@settings(derandomize=True, max_examples=60, deadline=None)
@given(VALUES, st.floats(-1e20, 1e20), st.booleans(), st.lists(st.integers(1, 9), max_size=2))
@example(["True", "1", "it's $HOME; `ls`", "\x7f"], -110.0, False, [])
@example("True", 0.0, True, [4, 4])
@example("9.8", 1e-7, True, [])
def test_the_command_line_reads_back_the_same_options(argument, threshold, bias, hidden):
    options = stored(
        task="my envs/é.py:Env", env_args={"key": argument}, threshold=threshold, bias=bias, hidden=hidden, seed=0
    )
    assert repr(read_back(command_line("guess", GuessOptions, options))) == repr(options)


def test_defaults_and_options_without_effect_are_left_out():
    options = stored(task="CartPole-v1", seed=0, workers=7, samples=10_000)
    assert command_line("guess", GuessOptions, options) == "toddle guess CartPole-v1 --seed 0"


@pytest.mark.parametrize(
    ("options", "call"),
    [
        ({"task": "__main__:Maze"}, "toddle.guess(Maze, seed=1)"),
        ({"task": "lab:run.<locals>.<lambda>"}, "toddle.guess(your_task, seed=1)"),
        ({"task": "Lake-v1", "env_args": {"map": None}}, "toddle.guess('Lake-v1', env_args={'map': None}, seed=1)"),
    ],
)
def test_what_no_shell_can_say_is_given_in_python(options, call):
    assert command_line("guess", GuessOptions, stored(seed=1, **options)) == call
