"""Random environments, as source. All their arithmetic is such that compiled code must give Python's very bits.

A template's `$name` is filled from the templates of that name: `i` gives a whole number, `f` a float, `s` a float32,
`u` a number of a small whole type, `c` a condition, `l` a new list of whole numbers, `v` a new array of three floats,
`b` a new array of four small whole numbers, `w` a word, `m` a number of any type, and `block` some statements.
"""

import random
import re
from textwrap import indent
from typing import NamedTuple

from fuzzing import long_grammar

WHOLE_TYPES = "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"

_SOURCE = """
import copy, dataclasses, enum, itertools, math, random
from collections import OrderedDict, defaultdict, deque, namedtuple
import gymnasium as gym
import numpy as np

U, V = np.{types[0]}, np.{types[1]}
Point, count = namedtuple("Point", "x y"), 0
TABLE, PRICES = np.array([[3, 120, 0], [7, 1, 99], [0, 0, 64]], V), np.array([0.1, -0.0, 0.7, 2.5, 0.3, 1e-3, -4, 0.0])
MOVES, WALLS = {{0: (0, 1), 1: (1, 0), 2: (-1, 0), 3: (0, -1), 5: (2, 2)}}, {{(0, 1), (2, 2), (1, 0), (-1, 1), (3, 0)}}

class Gear(enum.IntEnum):
    LOW, MID, HIGH = range(3)

class Phase(enum.Enum):
    DAY, NIGHT = 0, 1

@dataclasses.dataclass
class Tank:
    level: int = 0
    heat: float = 0.5

    @property
    def full(self):
        return self.level > 2

    def fill(self, amount=1, *, most=5):
        if self.level + amount > most:
            return False
        self.level += amount
        return True

class LeakyTank(Tank):
    def fill(self, amount=1, **options):
        self.heat *= 0.9
        return super().fill(amount - 1, **options)

def first_above(items, bound):
    for place, item in enumerate(items):
        if item > bound:
            return place
    return -1

def spread(first, *others, scale=1):
    return scale * (max(first, *others) - min(first, *others))

def triangle(k):
    return 0 if k <= 0 else k + triangle(k - 1)

def tick():
    global count
    count = (count + 1) % 7
    return count
{module}
class Generated(gym.Env):
    observation_space, action_space = gym.spaces.Box(-9, 9, (3,)), gym.spaces.Discrete(3)

    def __init__(self):
        self.rng = np.random.default_rng(7)

    def reset(self, *, seed=None, options=None):
        global count
        super().reset(seed=seed)
        self.t = count = a = t = 0
        n, x = 1, 0.25
{locals}
{state}
{reset}
        return self.observe(), {{}}

    def step(self, action):
        self.t += 1
        reward, ended = self.play(int(action), self.t), self.t > 4 and action == 2
        return self.observe(), reward, ended, False, {{"digest": self.digest()}}

    def observe(self):
        return np.array([self.t % 3, self.t * self.t % 5, self.digest() > 0], np.float32)

    def digest(self):
        total = 0.0
        for number in [count, {shown}]:
            total = total * 1.25 + float(number)
        return total

    def play(self, a, t):
        n, x = 1, 0.25
{locals}
{step}
        return float(x) + int(n){shown_locals}
"""

_STATE = {
    "dice": ("random.Random(seed)", "0"),
    "legacy": ("np.random.RandomState(seed)", "0"),
    "n": ("int(self.np_random.integers(4))", "self.n"),
    "x": ("self.np_random.uniform(-1, 1)", "self.x"),
    "f": ("np.float32(0.1)", "self.f"),
    "u": ("U(100)", "self.u"),
    "m": ("0", "self.m"),
    "on": ("False", "self.on"),
    "v": ("np.array([0.1, -2.0, 0.7])", "*self.v"),
    "tiles": ("np.full(10, 0.1)", "*self.tiles"),
    "singles": ("np.full(9, 0.1, np.float32)", "*self.singles"),
    "grid": ("np.arange(6).reshape(2, 3)", "*self.grid.ravel()"),
    "mask": ("np.array([True, False, True])", "*self.mask"),
    "bytes": ("np.array([0, 1, 120, 77], U)", "*self.bytes"),
    "board": ("np.zeros(70, V)", "self.board[self.t * 7]"),
    "items": ("[1, 3]", "sum(self.items), self.items[-1]"),
    "rows": ("[[0, 1], [2, 3]]", "*self.rows[0], *self.rows[1]"),
    "recent": ("deque([0.1], maxlen=3)", "self.recent[0], self.recent[-1], len(self.recent)"),
    "queue": ("deque()", "sum(self.queue)"),
    "seen": ("set()", "len(self.seen)"),
    "marks": ("{1}", "len(self.marks)"),
    "d": ("{0: 0.5, 1: 2.0}", "self.d[0], self.d[1], self.d.get(2, -1)"),
    "stock": ("{'idle': 1, 'run': 0, 'stop': 4}", "*self.stock.values()"),
    "tally": ("defaultdict(int, {0: 1, 1: 0})", "len(self.tally), self.tally[0]"),
    "mode": ("'idle'", "self.mode == 'run'"),
    "goal": ("None", "self.goal is None or self.goal"),
    "gear": ("Gear.LOW", "self.gear.value"),
    "phase": ("Phase.DAY", "self.phase.value"),
    "at": ("Point(0, 1)", "*self.at"),
    "tank": ("Tank()", "self.tank.level, self.tank.heat"),
    "tanks": ("[Tank(1), LeakyTank(2)]", "*[tank.level + tank.heat for tank in self.tanks]"),
}
"""Each attribute's first value, and the numbers that show it. An environment has only those that its code names."""

_TEMPLATES = {
    "i": r"""
        a ¦ a ¦ t ¦ t ¦ n ¦ self.n ¦ self.n ¦ 0 ¦ 2 ¦ -3 ¦ count ¦ tick() ¦ len(self.items) ¦ self.items[0] ¦ self.at.x
        random.randint(-2, 2) ¦ self.np_random.integers(3) ¦ self.dice.randrange(4) ¦ int(self.rng.integers(-1, 3))
        self.legacy.randint(5) ¦ np.random.randint(1, 4) ¦ self.tank.level ¦ self.gear.value ¦ len(self.queue)
        ($i + $i) ¦ ($i - $i) ¦ ($i * $i) ¦ ($i // 2) ¦ ($i // ($i or 3)) ¦ ($i % ($i or -2)) ¦ (-$i) ¦ (~$i) ¦ abs($i)
        ($i & 5) ¦ ($i | $i) ¦ ($i ^ $i) ¦ ($i << $i % 4) ¦ ($i >> $i % 3) ¦ (($i) ** 2) ¦ (2 ** ($i % 5))
        divmod($i, -3)[$i % 2] ¦ min($i, $i) ¦ max($i, $i, $i) ¦ ($i if $c else $i) ¦ ($i and $i) ¦ ($i or $i) ¦ int($c)
        (bool($c) + bool($c)) ¦ (n := $i % 9) ¦ int($f) ¦ round($f) ¦ math.floor($f) ¦ math.ceil($f) ¦ (int($u) % 1000)
        round(8 * math.tanh($f)) ¦ int(np.sign($i)) ¦ self.grid[$i % 2, $i % 3] ¦ self.grid[$i % 2].sum()
        self.grid.T[$i % 3][-1] ¦ (self.grid @ self.grid[$i % 2])[0] ¦ (4, 1, 7)[$i % 3] ¦ (4, 1, 7)[$i]
        MOVES[$i % 4][$i % 2] ¦ MOVES.get($i, (9, 8))[1] ¦ self.rows[$i % 2][$i % 2] ¦ self.items[$i % len(self.items)]
        self.items[-1 - $i % len(self.items)] ¦ $l.count($i) ¦ [*$l, 2].index(2) ¦ len($l) ¦ sum($l)
        max($l, default=$i) ¦ min($l + [$i], key=abs) ¦ ($l or [5])[0] ¦ ($l + [$i])[$i % 2 - 1] ¦ first_above($l, $i)
        spread($i, $i, *$l, scale=$i) ¦ triangle(3) ¦ next((k for k in $l if k > $i), -1)
        sum(k * $i for k in $l if $c) ¦ len(set($l)) ¦ len({k % 3 for k in $l}) ¦ max(self.marks, default=0)
        len(range($i % 4)) ¦ int(np.argmax($v)) ¦ int($b.argmin()) ¦ int(np.count_nonzero($b)) ¦ self.mask.sum()
        int(np.searchsorted([0, 0.5, 1], $f)) ¦ np.clip($i, -1, $i % 4) ¦ int($b.sum() % 1000)
        len(np.where($v > $f)[0]) ¦ int(np.argsort($v, kind='stable')[$i % 3]) ¦ self.stock[$w]
        sum(self.stock.values()) ¦ len($w) ¦ self.tally[$i % 2] ¦ self.tally[2] ¦ (self.goal or $i) ¦ int(Gear($i % 3))
        (self.gear + $i) ¦ self.tanks[$i % 2].level ¦ max(self.tanks, key=lambda tank: tank.level).level
        Point($i, $i)[$i % 2] ¦ (lambda k, m=$i: k - m + n)($i) ¦ (min, max)[$i % 2]($i, $i)
        {'p': $i, 'q': $i}['pq'[$i % 2]] ¦ getattr(self.tank, 'size', $i) ¦ random.choice([$i, $i, 4])
        int(self.np_random.choice(3, p=[0.25, 0.5, 0.25])) ¦ self.dice.randint(0, $i % 3) ¦ int($m) ¦ round($m)
        len($l[1::2]) ¦ int(self.singles.argmax())
    """,
    "f": r"""
        x ¦ x ¦ self.x ¦ self.x ¦ 0.1 ¦ -1.5 ¦ 0.7 ¦ (t / 10) ¦ self.v[1] ¦ self.recent[0] ¦ self.d[a % 2]
        self.tank.heat ¦ random.random() ¦ self.np_random.uniform(-2, 2) ¦ self.rng.random() ¦ self.dice.uniform(0, 3)
        self.legacy.rand() ¦ self.tiles.sum() ¦ np.mean(self.tiles) ¦ sum(self.tiles) ¦ sum(self.tiles.tolist())
        np.mean(self.recent) ¦ sum(self.recent) ¦ ($f + $f) ¦ ($f - $i) ¦ ($f * $f) ¦ ($i / 4) ¦ ($f / (abs($f) + 1))
        ($f / $i) ¦ ($f % 1.5) ¦ ($f // -0.3) ¦ (-$f) ¦ abs($f) ¦ max($f, $f) ¦ min($f, $i) ¦ ($f if $c else $f)
        ($f if $c else $i) ¦ ($f or $f) ¦ float($s) ¦ float($u) ¦ ($f * bool($c)) ¦ math.sqrt(abs($f))
        math.copysign($f, $f) ¦ math.fmod($f, 0.7) ¦ np.clip($f, -1, 2) ¦ np.floor($f) ¦ np.round($f, 1)
        np.maximum($f, $f) ¦ np.square($f) ¦ float(np.where($c, $f, $f)) ¦ (2.0 ** -($i % 5)) ¦ (2 ** -($i % 5))
        PRICES[$i % 8] ¦ $v[$i % 3] ¦ $v.sum() ¦ $v.max() ¦ np.mean($v) ¦ np.prod($v) ¦ $v[: $i % 4].sum()
        $v[self.mask].sum() ¦ $b.mean() ¦ sum([$f, $f, $f, 0.1]) ¦ sum([0.1] * ($i % 4), $f) ¦ sum(k / 10 for k in $l)
        np.sum([$f, $f, $i]) ¦ (self.tiles * $f).sum() ¦ self.tiles[$i % 3 :].sum()
        self.tiles.reshape(2, 5).sum(axis=$axis)[$i % 2] ¦ np.cumsum(self.tiles)[$i % 10] ¦ self.d.get($i, $f)
        max(self.d.values()) ¦ float($m) ¦ float($m) ¦ float(np.array([$m, $m]).sum()) ¦ round($f, 2)
        math.fsum([$f, 0.1]) ¦ $v.std() ¦ math.hypot($f, $i) ¦ float($s * $f) ¦ float($s + $i) ¦ float($u * ($i % 9))
        float((self.singles * $f)[0]) ¦ float(($b + $i % 9)[2]) ¦ sorted([$f, $f, $f])[1] ¦ self.tanks[$i % 2].heat
    """,
    "s": r"""
        self.f ¦ self.f ¦ np.float32(0.3) ¦ self.singles.sum() ¦ self.singles.mean() ¦ np.float32($f) ¦ ($s + $s)
        ($s * float($f)) ¦ ($s - int($i)) ¦ ($s / 3) ¦ abs($s) ¦ max($s, $s) ¦ ($s if $c else $s) ¦ np.sqrt(abs($s))
        np.hypot($s, $s) ¦ np.clip($s, -1, 0.7) ¦ self.singles[$i % 9] ¦ $v.astype(np.float32).sum() ¦ ($s % 0.3)
    """,
    "u": r"""
        self.u ¦ self.u ¦ U(113) ¦ self.bytes[a] ¦ U(t) ¦ ($u + $u) ¦ ($u - $u) ¦ ($u * $u) ¦ ($u + 100) ¦ ($u * 3)
        ($u // $u) ¦ ($u % $u) ¦ (-$u) ¦ (~$u) ¦ abs($u) ¦ ($u - int($i % 9)) ¦ ($u << $u % 9) ¦ ($u >> int($i % 70))
        ($u ^ $u) ¦ ($u & 15) ¦ ($u ** 2) ¦ max($u, $u) ¦ np.minimum($u, 50) ¦ ($u if $c else $u) ¦ U(int($i % 100))
        np.int64($i).astype(U) ¦ $b[$i % 4] ¦ $b.max() ¦ $b.sum().astype(U) ¦ TABLE[$i % 3, $i % 3].astype(U)
        ($u.astype(V) * V(77)).astype(U) ¦ ($u + bool($c)) ¦ sum($b) ¦ np.clip($u, 3, 90) ¦ U(abs($f) % 100)
    """,
    "c": r"""
        a ¦ (a == 1) ¦ (t > 3) ¦ (self.x > 0) ¦ (n % 2) ¦ self.on ¦ (random.random() < 0.4) ¦ (self.rng.random() < 0.5)
        self.tank.full ¦ (self.goal is None) ¦ (self.phase is Phase.DAY) ¦ (self.gear == Gear.MID) ¦ bool(self.queue)
        self.mask[a] ¦ (self.tiles.sum() >= 1) ¦ (sum(self.tiles.tolist()) == 1) ¦ (self.tiles.mean() <= 0.1)
        (self.singles.sum() > 0.9) ¦ ($i < $i) ¦ ($f >= $f) ¦ ($i == $i) ¦ ($i != $f) ¦ (0 <= $i < 3) ¦ ($i < $i <= $i)
        ($u > $u) ¦ ($u < $i) ¦ ($m < $m) ¦ ($m == $m) ¦ ($s == $f) ¦ ($s <= 0.1) ¦ ($u >= TABLE[a, 1]) ¦ ($c and $c)
        ($c or $c) ¦ (not $c) ¦ (bool($c) ^ bool($c)) ¦ (bool($c) is True) ¦ (not $l) ¦ ($c if $c else $c) ¦ ($i in $l)
        ($i not in (0, 2)) ¦ (($i, a) in self.seen) ¦ (($i, $i) in WALLS) ¦ ($i in MOVES) ¦ ($i in self.d)
        ($i in self.marks) ¦ ($i in range(1, $i % 4)) ¦ (self.at in WALLS) ¦ ($l == $l) ¦ ($l < $l)
        (($i, $i) >= ($i, $i)) ¦ (self.at == ($i, $i)) ¦ any(k > $i for k in $l) ¦ all($c for k in $l) ¦ any([$c, $c])
        ($v > $f).any() ¦ np.all($b) ¦ np.array_equal($b, $b) ¦ ($w == $w) ¦ ($w in ('run', 'stop')) ¦ (self.goal == $i)
        self.tank.fill($i % 3) ¦ self.tanks[$i % 2].fill(most=$i) ¦ isinstance(self.tanks[$i % 2], LeakyTank)
        math.isclose($f, $f, abs_tol=0.5) ¦ (self.gear > $i) ¦ (Tank($i) == self.tank)
    """,
    "l": r"""
        self.items[:] ¦ list(self.items) ¦ [a, t] ¦ [] ¦ list(self.queue) ¦ sorted(self.marks) ¦ self.rows[a % 2].copy()
        list(self.at) ¦ [$i, $i, $i] ¦ ($l + $l) ¦ ([$i] * ($i % 3)) ¦ $l[1:] ¦ $l[:-1] ¦ $l[::-1] ¦ $l[$i % 3 :]
        $l[: $i] ¦ $l[$i : $i] ¦ $l[::2] ¦ $l[: $i or None] ¦ [*$l, $i] ¦ sorted($l)
        sorted($l, key=lambda k: k % 3, reverse=True) ¦ list(reversed($l)) ¦ list(range($i % 4))
        list(range($i % 3, -1, -1)) ¦ [k + $i for k in $l] ¦ [k for k in $l if k != $i]
        [k * m for k in $l for m in (1, $i) if $c] ¦ ($l if $c else $l) ¦ [k - m for k, m in zip($l, $l)]
        [k * m for k, m in enumerate($l, $i)] ¦ list(map(abs, $l)) ¦ list(filter(None, $l))
        list(itertools.chain($l, $l)) ¦ self.grid[$i % 2].tolist() ¦ [k for k, m in self.d.items() if m > $f]
        list(tuple($l)) ¦ [k for k, m in zip((tick() for _ in range(3)), $l)] ¦ list(deque($l, maxlen=2))
        np.flatnonzero($v > $f).tolist()
    """,
    "v": r"""
        self.v.copy() ¦ (self.v * 0.1) ¦ np.array([x, a, 0.1]) ¦ self.np_random.uniform(-1, 1, 3)
        self.tiles[2:5].copy() ¦ np.array([$f, $f, 0.3]) ¦ ($v + $v) ¦ ($v * $f) ¦ ($v - self.grid[$i % 2]) ¦ np.abs($v)
        np.clip($v, -1, $f) ¦ np.roll($v, $i % 3) ¦ np.where($v > $f, $v, $f) ¦ np.sort($v) ¦ np.cumsum($v) ¦ $v[::-1]
        $v[[$i % 3, 0, $i % 3]] ¦ ($v if $c else $v) ¦ np.diff($b / 10) ¦ np.concatenate([$v[:1], $v[1:]])
        np.minimum($v, $v) ¦ np.full(3, float($f)) ¦ ($v * self.mask) ¦ np.stack([$v, $v]).mean(axis=0)
    """,
    "b": r"""
        self.bytes.copy() ¦ (self.bytes + 100) ¦ np.arange(4, dtype=U) ¦ self.np_random.integers(0, 100, 4, dtype=U)
        ($b + $b) ¦ ($b - $u) ¦ ($b * $b) ¦ ($b // 3) ¦ ($b >> 1) ¦ (~$b) ¦ np.maximum($b, $u)
        np.where($b > $i, $b, 7) ¦ np.sort($b) ¦ np.array([$u, $u, 0, 1], U) ¦ ($b.astype(V) - 9).astype(U)
        np.cumsum($b).astype(U) ¦ np.rot90($b.reshape(2, 2), $i % 4).flatten()
    """,
    "w": r"""
        self.mode ¦ 'run' ¦ 'idle' ¦ ('idle', 'run', 'stop')[$i % 3] ¦ ($w if $c else $w)
        max(self.stock, key=self.stock.get)
    """,
    "m": r"""
        self.m ¦ self.m ¦ a ¦ 0.1 ¦ (a > 0) ¦ np.float32(0.1) ¦ U(100) ¦ np.int64(t) ¦ np.float64(0.7) ¦ $i ¦ $f ¦ $s
        $u ¦ ($m if $c else $m) ¦ ($m if $c else $m) ¦ ($m + $m) ¦ ($m * $m) ¦ ($m / 3) ¦ ($m // 2) ¦ abs($m)
        max($m, $m) ¦ ($m or $m) ¦ [$m, $m][$i % 2] ¦ sum([$m, $m, $m]) ¦ np.minimum($m, $m) ¦ np.clip($m, 0, 9)
    """,
    "axis": "0 ¦ 1",
    "statement": r"""
        n = $i % 9 ¦ x = $f ¦ x += $f ¦ self.m = $m ¦ self.m += $m ¦ x = float($m) ¦ n, x = $i % 9, n / 2
        n = self.n = $i % 5 ¦ self.n = $i % 11 - 5 ¦ self.x = min($f, 9) ¦ self.on = $c
        n, *rest = $l + [$i]; x = len(rest) / 2 ¦ self.f = $s ¦ self.f += np.float32(t) / 8 ¦ self.u = $u ¦ self.u += $u
        x = float($u) ¦ self.v[$i % 3] = $f ¦ self.v *= 0.5 ¦ self.v = $v ¦ self.v += $v ¦ self.v[self.v > $f] = $f
        self.v[1:] = self.v[:-1] ¦ self.v[[$i % 3, $i % 3]] += 1 ¦ np.clip($v, -1, 1, out=self.v)
        self.v[0], self.v[$i % 3] = self.v[$i % 3], self.v[0] ¦ self.tiles[$i % 10] = $i % 3 / 10
        self.singles[$i % 9] += $f ¦ self.mask[$i % 3] = $c ¦ self.mask = $v > $f ¦ self.mask ^= $v < 0
        self.grid[$i % 2][$i % 3] += 1 ¦ self.grid[:, 0] = $i % 9 ¦ row = self.grid[a % 2]; row[1] = $i % 9
        self.grid[$i % 2, $i % 3 :] = $i % 9 ¦ self.grid[$i % 2, 0] = $f % 9 ¦ self.bytes[$i % 4] = $u
        self.bytes[$i % 4] += 100 ¦ self.bytes -= $b ¦ self.bytes = $b ¦ self.bytes[a] = $i ¦ self.bytes[$b > $u] = 1
        self.bytes.fill($u) ¦ self.np_random.shuffle(self.bytes) ¦ self.board[$i % 70] -= 1 ¦ self.items[-1] = $i % 9
        self.items[$i % len(self.items)] += 1 ¦ if len(self.items) < 4: self.items.append($i % 9) ¦ self.items.reverse()
        if len(self.items) > 1: n = self.items.pop($i % 2) ¦ self.items.sort()
        self.items = [k % 9 for k in $l][:2] + [a] ¦ if len(self.items) < 4: self.items.insert($i, a)
        if a in self.items[1:]: self.items.remove(a) ¦ del self.items[2:] ¦ self.items[:1] = [a]
        if len(self.items) < 3: self.items += [a, t] ¦ other = self.items if $c else [0]; other[0] = $i % 9
        self.rows.reverse() ¦ self.rows[$i % 2][$i % 2] = $i % 9 ¦ row = self.rows[$i % 2]; row[0] += 1
        self.rows[$i % 2] = [$i % 9, a]
        other = copy.deepcopy(self.rows); other[a % 2][0] = t; n = other[0][0] + self.rows[0][0]
        self.rows = [list(k) for k in zip(*self.rows)] ¦ self.recent.append($f) ¦ self.recent.appendleft($f)
        self.recent.extend([$f, $f]) ¦ self.queue.clear() ¦ if len(self.queue) < 4: self.queue.append($i % 9)
        if self.queue: n = self.queue.popleft() ¦ self.seen.add(($i % 2, a % 2)) ¦ self.seen.discard(($i % 2, 0))
        self.marks.add($i % 4) ¦ self.marks.discard($i) ¦ self.marks.update([a, 2]) ¦ self.d[$i % 2] = $f
        self.d[2] = $f ¦ x = self.d.pop(2, $f) ¦ x = self.d.setdefault(2, $f) ¦ self.d.update({1: $f})
        self.stock[$w] += 1 ¦ self.stock = {k: (m + $i) % 9 for k, m in self.stock.items()} ¦ self.tally[$i % 2] += 1
        self.mode = $w ¦ self.goal = $i % 4 if $c else None ¦ self.gear = Gear($i % 3)
        self.phase = Phase.NIGHT if $c else Phase.DAY ¦ self.at = Point($i % 4, self.at.x)
        self.at = self.at._replace(y=a) ¦ self.tank.heat = $f ¦ self.tank = Tank($i % 4)
        self.tanks[$i % 2].level = $i % 4 ¦ self.tanks.reverse() ¦ self.tank = copy.copy(self.tanks[0])
        if $c: return $f ¦ if $c: return $i ¦ if $c: return $s ¦ assert $c or t < 7 ¦ if $c and t > 6: raise ValueError
        print(f'{x:.2f}', $i)
    """,
    "compound": r"""
        if $c:\n$block ¦ if $c:\n$block ¦ if $c:\n$block\nelse:\n$block
        if $c:\n$block\nelif $c:\n$block\nelse:\n$block ¦ for n in range($i % 3):\n$body ¦ for n in $l:\n$body
        for n, x in enumerate($v):\n$body ¦ for n in (2, $i):\n$body\nelse:\n$block ¦ for n, m in zip($l, $l):\n$body
        for tank in self.tanks:\n    tank.fill($i % 3)\n$body ¦ for n in self.items:\n$body
        for n in reversed(self.items):\n$body ¦ for n, x in self.d.items():\n$body ¦ for n in self.queue:\n$body
        for row in self.grid:\n    row[0] = n\n$body ¦ $k = a\nwhile $k < 2:\n    $k += 1\n$body
        $k = 0\nwhile $k < 3 and $c:\n    $k += 1\n$body\nelse:\n$block
        $k = 0\nwhile True:\n    $k += 1\n    if $k > 2 or $c: break\n$body
        try:\n$block\nexcept IndexError:\n    n = 7
        match $i:\n    case 0 | 2:\n$cases\n    case -1:\n$cases\n    case _:\n$cases
        match $w:\n    case 'run':\n$cases ¦ match self.gear:\n    case Gear.LOW:\n$cases\n    case Gear.HIGH:\n$cases
        def inner(k=$i):\n    nonlocal n, x\n$function\n    return k\nif $c: n = inner()
        with np.errstate(all='ignore'):\n$block
    """,
}
"""Templates are parted by `¦` and by the ends of lines."""
_LARGE_STEP = "for _ in range(6): self.board[self.np_random.integers(70)] += 50"
"""It takes a step past the size at which it becomes a subroutine."""
_IN_LOOPS = ["if $c: break", "if $c: continue"]
_SHARE_OF_LONG_TEMPLATES = 0.7


class Generated(NamedTuple):
    types: tuple[str, str]
    reset: str
    step: str
    is_long: bool = False
    """Whether it may use what `long_grammar` defines."""

    @property
    def source(self):
        named = set(re.findall(r"self\.(\w+)", f"{self.reset} {self.step}"))
        state = {name: parts for name, parts in (_STATE | long_grammar.STATE).items() if name in named}
        first = "\n".join(f"self.{name} = {value}" for name, (value, _) in state.items())
        blocks = {"state": first, "reset": self.reset, "step": self.step, "locals": long_grammar.LOCALS * self.is_long}
        return _SOURCE.format(
            types=self.types,
            module=long_grammar.MODULE,
            shown=", ".join(shown for _, shown in state.values()),
            shown_locals=long_grammar.SHOWN_LOCALS * self.is_long,
            **{name: indent(text, " " * 8) for name, text in blocks.items()},
        )


def generate(seed, is_long=False):
    writer = _Writer(seed, is_long)
    step = writer.block(writer.random.choice([0, 1, 1, 2]), [], writer.random.randint(2, 5))
    if seed % 8 == 0:
        step = f"{_LARGE_STEP}\n{step}"
    reset = writer.block(1, [], 1) if seed % 4 == 1 else ""
    return Generated(tuple(writer.random.choices(WHOLE_TYPES, k=2)), "" if "return" in reset else reset, step, is_long)


def _choices(templates, attributes):
    """The templates of each name that use only these attributes."""
    return {
        name: [
            template.strip().replace(r"\n", "\n")
            for template in re.split(r"¦|\n", text.strip())
            if attributes.issuperset(re.findall(r"self\.(\w+)", template))
        ]
        for name, text in templates.items()
    }


class _Writer:
    def __init__(self, seed, is_long):
        """Each environment uses a few of the attributes, so that its statements often meet in them."""
        self.random = random.Random(seed)
        used = {"t", "rng", "np_random", *self.random.sample(sorted(_STATE), 2 if is_long else 7)}
        used |= set(self.random.sample(sorted(long_grammar.STATE), 4) if is_long else ())
        self.short, self.long = _choices(_TEMPLATES, used), _choices(long_grammar.TEMPLATES if is_long else {}, used)

    def choices(self, name):
        is_long = name in self.long and (name not in self.short or self.random.random() < _SHARE_OF_LONG_TEMPLATES)
        return (self.long if is_long else self.short)[name]

    def expression(self, name, depth):
        is_leaf = depth <= 0 or self.random.random() < (0.5 if self.long else 0.3)
        templates = [x for x in self.choices(name) if not is_leaf or "$" not in x]
        template = self.random.choice(templates or [x for x in self.short[name] if "$" not in x])
        return re.sub(r"\$(\w+)", lambda field: self.expression(field[1], depth - 1), template)

    def block(self, depth, exits, length):
        return "\n".join(self.statement(depth, exits) for _ in range(length))

    def statement(self, depth, exits):
        def fill(field):
            if (name := field[1]) == "k":
                return f"turn{depth}"
            if name not in ("block", "body", "cases", "function"):
                return self.expression(name, self.random.randint(1, 3))
            inner = {"body": _IN_LOOPS * 4, "function": []}.get(name, exits)
            return indent(self.block(depth - 1, inner, self.random.randint(1, 2)), " " * (8 if name == "cases" else 4))

        is_compound = depth > 0 and self.random.random() < 0.5
        templates = self.choices("compound") if is_compound else self.choices("statement") + exits
        return re.sub(r"\$(\w+)", fill, self.random.choice(templates))
