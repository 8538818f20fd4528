import pytest
from hypothesis import given
from hypothesis import strategies as st

from toddle.core.task_identity import TaskIdentity


@pytest.mark.parametrize(
    ("name", "identity", "source"),
    [
        ("ALE/Pong-v5", TaskIdentity("ALE/Pong-v5"), None),
        (r"C:\mazes (old)\maze.py:Maze", TaskIdentity("Maze", r"C:\mazes (old)\maze.py"), None),
        ("__main__:Maze", TaskIdentity("Maze", "__main__"), "Maze"),
        ("maze:Maze(size=9)", TaskIdentity("Maze", "maze", "partial", "size=9"), "functools.partial(Maze, size=9)"),
        ("maze:Maze[size=9]", TaskIdentity("Maze", "maze", "instance", "size=9"), "your_task"),
        ("maze:f.<locals>.<lambda> #2", TaskIdentity("f.<locals>.<lambda>", "maze", number=2), "your_task"),
    ],
)
def test_a_name_and_its_record(name, identity, source):
    assert (TaskIdentity.named(name), str(identity), identity.python_source) == (identity, name, source)


@given(st.text("a:()[] #12\n{}"))
def test_any_name_is_written_out_as_it_was(name):
    assert str(TaskIdentity.named(name)) == name
