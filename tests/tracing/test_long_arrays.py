"""Work on long arrays, and on arrays whose shape varies, against NumPy: to the bit, and in code that does not grow.

The names are those of `stand_ins.py`. Besides, `row` (20,), `board` (4, 5) and `cube` (3, 10, 9) lie in memory, and
`items` and `places` are lists in memory whose lengths vary.
"""

import re
import zlib

import numpy as np
import pytest
from small_envs import assert_agrees, small_env, trace
from stand_ins import KINDS
from tracing.test_tables import SWEEP, differences

from toddle.tracing.errors import Untraceable

_MADE = {
    "row|board": "row = long.copy(); row[k] = a; board = row.reshape(4, 5)",
    "cube": "cube = big.copy(); cube[0, k, k] = a",
    "items": "items = grown(long, 5 * k)",
    "places": "places = grown(np.arange(20) * 7 % 11 - 3, 4 * k)",
}
_MODULE = """
def grown(numbers, count):
    items = []
    for i in range(count):
        items.append(numbers[i])
    return items
"""
WHOLE = """
row + long[::-1] * 2 | board * v[:1] - board[0] | board.T > c | np.sqrt(abs(row * 1.0)) | np.power(row, k - 1)
row.astype(int) | row.astype(np.uint8) | board.T.astype(np.float32).ravel('K') | np.where(board > 0.4, board, c)
np.clip(board, 0, b) | np.clip(row, long[::-1], None) | row *= 2; row | row[1:] += row[:-1]; row | row[2:] = c; row
row[row > 0.4] = b; row | board[:] = board[::-1]; board | board[None] = w[0]; board | np.full((5, 5), c) + row[0]
np.roll(board, -1, 0) | np.roll(board, n, 1) | np.roll(board, (k, j), (0, 1)) | np.roll(board, n) | np.roll(v, -k)
np.rot90(board, n)
np.concatenate([row, u, [1]]) | np.stack([board, board * 2], -1) | np.array([row, long]) | np.tile(board, 2)
np.repeat(board, 2, 0) | np.diag(row)[:3] | board.T.flatten() | np.delete(row, 3) | np.append(row, c) | np.diff(board)
np.sum(row) | board.sum(0) | board.T.sum(1, keepdims=True) | np.sum(board, dtype=np.float32) | np.prod(board, 1)
board.max() | board.min(1) | board.any(0) | np.all(row) | np.count_nonzero(board, 1) | row.mean() | board.std(0)
np.argmax(row) | board.argmin(0) | np.cumsum(board, 0) | np.cumprod(row) | np.outer(row, v) | row.tolist()
(board > 0) @ (board.T > 0.3) | np.dot((board > 0) * 2, np.arange(5)) | np.inner((board > 0) * 0.5, board > 1)
np.sort(row) | np.argsort(row, kind='stable') | row[(long > 0) * n] | board[[k, 0], [n, 1]] | board[k, [n, 1]]
row[(long > 0) * k] = long; row | board[[k, 0], [n, 1]] = c; board | cube[k % 3, :2][1] | cube.reshape(30, 9)[n][k]
rows = cube.reshape(30, 9); rows[n][k] = c; rows[:4] | board[k : k + 1, 1:3] += 1; board
"""
CROPPED = """
row[:n] | row[n:j] | row[n:j] = c; row | board[k:n, j:] = c; board | board[k : k + 2, n] = c; board | len(row[n:])
board[k:, :n] += 1; board | board[k:, :n] = board[k:, :n] * 2; board | row[:n][k] = c; row | board[k:, :n].shape
np.sum(row[n:j]) | np.sum(board[k:, :n] > 0) | np.sum(board[k:, :3]) | row[n:].max() | row[k:n].argmin()
board[:k].any() | row[:n].mean() | row[k:].std() | np.prod(row[:n]) | board[k:, :n].T | board[k:, :n][-1, j]
row[row > 0.4] | board[board > 0.4].sum() | board[board[:, 0] > 0] | np.nonzero(board) | np.argwhere(board > 0.4)
np.max(np.where(row > 1)) | np.flatnonzero(row)[n] | row[row > 0.4] *= 2; row | row[row > 0.4] = long[row > 0.4]; row
row[row > 0.4] = v; row | some = row[row > 0]; some[some < 1] | [y for y in row[row > 1]] | row[row > 0].tolist()
np.array(items) | np.array(items, np.uint8) | np.array(items)[-2:] | np.sum(items) | np.mean(items) | np.max(items)
np.stack([np.array(items, float), np.array(items, float) * 2])[1, -1] | np.cumsum(row[: 2 * k]) | row[places]
row[places] = c; row | row[places] = long[places]; row | board[places] | np.where(row[:n] > 0, row[:n], c)
board[k : k + n, : j % 4] * m | board[k : k + n, j : j + k] += m[:1]; board | board[:n, j : j + k] = m; board
board[: j % 3, :k] += m; board | np.vstack([np.zeros((k, 5)), cube[0, :, :5][cube[0, :, 0] > 0]])
np.array([(y, 1) for y in items]) | isinstance(row[:n], np.ndarray), row[:n] is None
(board[:k] > 0.4).any(axis=1) | np.all(board[board[:, 0] > 0], -1)
"""


def _apart(text):
    return re.split(r" \| |\n", text.strip())


def wrong(case, kind=float, other=float, **options):
    made = [source for names, source in _MADE.items() if re.search(rf"\b({names})\b", case)]
    return differences("; ".join([*made, case]), kind, other, module=_MODULE, **{"lanes": 16} | options)


@pytest.mark.parametrize("cases", [WHOLE, CROPPED], ids=["whole", "cropped"])
def test_each_equals_numpy(cases):
    found = []
    for case in _apart(cases):
        turn = zlib.crc32(case.encode())
        pairs = [(kind, KINDS[(turn // 100 + 5 * place) % len(KINDS)]) for place, kind in enumerate(KINDS)]
        for kinds in pairs if SWEEP else [pairs[0] if turn % 2 else pairs[turn // 2 % len(KINDS)]]:
            found += [f"{case}, of {kinds}: {difference}" for difference in wrong(case, *kinds)[:1]]
    assert not found, "\n".join(found)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_long_sums_keep_numpys_order(kind):
    views = ["cube", "cube.T", "cube[:, ::-1, 1:]"]
    totals = [f"np.sum({view}, {axis})" for view in views for axis in (None, -1, (0, 1))]
    given = {"n": [0, 7, 8, 128, 129, 200, 257, 270]}
    assert not wrong(", ".join([*totals, "np.sum(cube.ravel()[:n])"]), kind, lanes=8, given=given)


def test_a_refusal_names_the_line_that_makes_an_array():
    with pytest.raises(Untraceable, match=r"np\.spacing.*b = "):
        trace(small_env("b = np.spacing(np.arange(400.0) + t)\nreturn b.max()"))


@pytest.mark.parametrize(
    "step",
    [
        "total = self.few.sum()\nself.few = np.flatnonzero(self.board[0] > 0.3 * a)\nreturn total",
        "total = self.few.sum()\nself.few = np.flatnonzero(self.board[:3] > 0.4 * a)\nreturn total",
        "for i in range(t):\n b = self.board[self.board > 0.1 * i]\n self.board[i, :a] += b.max()\nreturn b[-1]",
        "b = self.board[self.board > 0.1]\nwhile b.max() > 1 - t / 80:\n b = b[b < b.max()]\nreturn b.sum()",
        "row = self.board.ravel()[: 20 + a]\nself.board *= 2\nreturn row[t] + row.min()",
        "old = self.board + 1\nself.board[a, : t % 5] = t\nreturn (old - self.board).sum()",
        "part = self.board[: a + 1, :t]\npart += 1\nreturn self.board.sum() + part.sum() + part.size",
    ],
)
def test_views_and_arrays_that_outlast_a_turn_or_a_step(step):
    assert_agrees(small_env(step, "self.board, self.few = self.np_random.random((9, 6)), np.zeros(1, int)"))


GAMES = {
    "life": (
        "self.board = (self.np_random.random((N, N)) < 0.4).astype(np.uint8)",
        "self.board[a, t] = 1\n"
        "near = sum(np.roll(self.board, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)) - self.board\n"
        "self.board = ((near == 3) | ((self.board == 1) & (near == 2))).astype(np.uint8)\n"
        "return self.board.sum()",
    ),
    "food": (
        "self.board = np.zeros((N, N))",
        "free = np.argwhere(self.board == 0)\n"
        "y, x = free[self.np_random.integers(len(free))]\n"
        "self.board[y : y + a, x : x + 2] = t\n"
        "return self.board[: y + 1, x:].sum() + self.np_random.choice(np.flatnonzero(self.board == 0))",
    ),
    "cards": (
        "self.deck, self.hand = self.np_random.permutation(N * N), []",
        "self.hand += self.deck[2 * t : 2 * t + 2].tolist()\n"
        "drawn = self.np_random.choice(N * N, 40, replace=False)\n"
        "return (self.deck % 4)[np.array(self.hand, int)][-a] + self.deck[self.hand].sum() + drawn[t]",
    ),
}


@pytest.mark.parametrize("game", GAMES)
def test_code_does_not_grow_with_the_board(game):
    reset, step = GAMES[game]
    small, large = (trace(small_env(step, reset, module=f"N = {size}")) for size in (34, 64))
    assert large.untraced_reset is None
    assert large.dynamics.step.size <= small.dynamics.step.size < 2000
    assert large.dynamics.reset.size <= small.dynamics.reset.size < 2000
    assert_agrees(small_env(step, reset, module="N = 9"))
