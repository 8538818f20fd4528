"""Boards as people index them, against the real environment."""

import pytest
from small_envs import assert_agrees, small_env, trace

from toddle.tracing.errors import Untraceable

CASES = {
    "an array, row by row": ("np.zeros((N, N, 2))", "b[y][x][a % 2] += t", "b[x][y][0] + b[y][x][1]"),
    "a window of an array": ("np.ones((N, N))", "b[y % 3 : y % 3 + 2, 1:3] *= t", "b[a, 1] + b[3, a]"),
    "lists of lists": ("[[0] * N for _ in range(N)]", "b[y][x] += t", "b[x][y] + 2 * b[y][x]"),
    "rows that drop": (
        "[[i] * N for i in range(N)]",
        "b[y][x] = -1; self.b = b = [[t] * N] + b[:a] + b[a + 1 :]",
        "b[y][x] + b[2][x]",
    ),
}


def board(name, size):
    made, change, reward = CASES[name]
    step = f"b, y, x = self.b, a * t % N, (a + t // 2) % 3\n{change}\nreturn {reward}"
    return small_env(step, f"self.b = {made}", module=f"N = {size}")


@pytest.mark.parametrize("name", CASES)
def test_a_board_gives_the_real_rewards(name):
    assert_agrees(board(name, 20))


def test_an_arrays_code_does_not_grow_with_it():
    small, large = (trace(board("an array, row by row", size)).dynamics for size in (20, 100))
    assert large.step.size <= small.step.size + 5 and large.reset.size <= small.reset.size + 5


@pytest.mark.parametrize("holder", ["[window]", "{0: window}"])
def test_a_window_that_a_container_holds_is_not_changed_as_a_copy(holder):
    step = f"window = self.b[a : a + 2]; held = {holder}; held[0] += t; return self.b.sum()"
    with pytest.raises(Untraceable, match="writes to a view"):
        assert_agrees(small_env(step, "self.b = np.ones(5)"))
