"""Python and NumPy that are easy to trace wrongly. Each case gives the real rewards, or a refusal with its reason."""

from contextlib import suppress

import numpy as np
import pytest
from small_envs import assert_agrees, small_env, trace

from toddle.tracing.episodes import pool
from toddle.tracing.errors import Untraceable

TABLE = """
import pandas as pd
TABLE = pd.DataFrame({"x": np.arange(20.0) ** 2, "n": np.arange(20), "up": np.arange(20) % 3 == 0, "size": 7})
GAPS = pd.Series([1, np.nan, 3, 4] * 5)
DAY = pd.Timestamp("2020-01-15")
"""
JOB = """
@dataclasses.dataclass
class Job:
    late: int = dataclasses.field(kw_only=True, default=0)
    work: int = 0
"""
ONLY_REAL = "self.unused = datetime.date(2020, 1, 1)\n"
"""In `reset`, this makes episodes begin from a pool."""

COMPILED = {
    "a set and a frozenset": ("return {a} == frozenset({1})",),
    "a view of a changed constant array": ("b = np.zeros(4); b[0] = 1; c = b.reshape(2, 2); c[0, 1] = t; return b[1]",),
    "any stops early": ("seen = []; any(seen.append(i) or i == a for i in range(3)); return len(seen)",),
    "all stops before an error": ("return all(i < a and 1 / (2 - i) > 0 for i in range(3))",),
    "next stops drawing": ("return next((i for i in range(4) if random.random() < 0.5), 9) + random.random()",),
    "a dict changes in its loop": ("d = {0: 1, 1: 2}; s = 0\nfor k, v in d.items(): d[1] = t; s += v\nreturn s",),
    "a reversed list changes in its loop": ("b = [1, 2]; s = 0\nfor v in reversed(b): b[0] = t; s += v\nreturn s",),
    "a list times NumPy's integer": ("return len([1, 2] * np.int64(a))",),
    "an output array with a mask": ("return np.divide([1.0, 2], [0, 2], out=np.full(2, 5.0), where=[False, True])[0]",),
    "a safe division": ("b = np.array([a, t]); return np.divide(1, b, out=np.zeros(2), where=b != 0).sum()",),
    "an output array by position": ("b = np.array([t, 9.0]); np.clip(b, 0, 3, b); return b.sum()",),
    "a deep copy keeps shared rows": ("g = copy.deepcopy([[0]] * 2); g[0][0] = t; return g[1][0]",),
    "a deep copy of an object": ("j = Job(t); k = copy.deepcopy(j); k.work += a; return j.work * k.work", "", "", JOB),
    "a copy of a defaultdict": ("return copy.copy(defaultdict(int))[1] + t",),
    "keyword-only fields": ("return Job(t).work", "", "", JOB),
    "a swap through a view": ("b = np.array([t, a]); b[np.array([a % 2, 1 - a % 2])] = b; return b[0]",),
    "printing to stderr": ("print(t, file=sys.stderr); return t",),
    "float64 beside float32": (
        "self.c = self.c + np.float32(1) if t > 99 else self.c + 0.01\nreturn self.c - 1e6",
        "self.c = 1e6",
    ),
    "a date's own flags": ("return t if DAY.is_month_end else -t", "", "", TABLE),
    "a flag in a row": ("return ~TABLE.iloc[t]['up'] + 0", "", "", TABLE),
    "reductions of nothing": ("b = np.array([t, a, 1])[:a]; return np.any(b == 1) + 2 * np.all(b > 1) + b.sum()",),
    "the mean of a growing list": ("if a: self.b.append(t)\nreturn np.mean(self.b) + np.sum(self.b)", "self.b = [0.5]"),
    "arrays of mixed floats": ("x = np.float32(t / 7) if a else 0.1; return np.array([x, x]).sum() / 3",),
    "asarray changes the type": ("b = np.asarray(np.array([t]), float); b[0] += 0.5; return b[0]",),
    "NumPy's global generator with a pool": ("return np.random.normal()", ONLY_REAL),
    "either precision in the state": (
        "old, self.x = self.x, np.float32(t) * (2 if a else np.int64(3)) if t % 3 else np.float32(1); return old",
        "self.x = 0.5",
    ),
    "the mean of flags": ("return np.mean([a > 0, t > 3, True])",),
    "a table's row in the state": (
        "return self.row['x'] * a + self.row.n",
        "self.row = TABLE.sample(1).iloc[0]",
        "",
        TABLE,
    ),
    "a traced row in the state": (
        "old, self.row = self.row, TABLE.iloc[t + a]; return old['x']",
        "self.row = TABLE.iloc[self.np_random.integers(9)]",
        "",
        TABLE,
    ),
    "a frozenset in the state": (
        "return (t, a) in self.walls",
        "self.walls = frozenset((i, random.randrange(3)) for i in range(6))",
    ),
    "the least of a set": ("self.s.add(t * a % 5); return min(self.s) + 10 * sorted(self.s)[-1]", "self.s = set()"),
    "a large array that resets rarely change": (
        "return self.big[t]",
        ONLY_REAL + "self.big[:9] = seed > 100",
        "self.big = np.zeros(200)",
    ),
}
REFUSED = {
    "a generator is kept": ("kept in a variable", "g = (i + t for i in range(3)); return sum(g) + sum(g)"),
    "a zip is kept": ("kept in a variable", "z = zip([t], [a]); return len(list(z)) + len(list(z))"),
    "keys are kept": ("kept in a variable", "d = {}; k = d.keys(); d[1] = 1; return len(k)"),
    "a loop changes its generator": (
        "loops over a generator",
        "for v in (t * i for i in range(3)): t += v\nreturn t",
    ),
    "new keys from the state": ("new key", "self.d[t % 2, a] = t; return len(self.d)", "self.d = {}"),
    "keys in the order of their path": (
        "order",
        "d = {}\nif a: d['x'] = 1; d['y'] = 2\nelse: d['y'] = 2; d['x'] = 1\nreturn list(d.values())[0]",
    ),
    "a key that goes and comes back": (
        "order",
        "if a: self.d.pop('x', 0)\nelse: self.d['x'] = 1\nreturn list(self.d.values())[0]",
        "self.d = {'x': 1, 'y': 2}",
    ),
    "a caught error": ("cannot catch", "try: return {}[t]\nexcept KeyError: return 0"),
    "a fixed seed": ("same way", "return np.random.random()", "np.random.seed(3)"),
    "a long program": ("instructions", "b = np.arange(3500.0) + t; return np.einsum('i,i', np.sin(b), b)"),
    "endless work": ("never ends", "if t > 99:\n while True: np.zeros(4000)[a] = t\nreturn 0"),
    "text as a key": ("key is text", "d = {f'{a}': 1}; return d.get(f'{t}', 0)"),
    "a window changes": ("view", "b = np.arange(9.0); w = b[a : a + 2]; b += t; return w[0]"),
    "a chosen row changes": ("view", "b = np.ones((3, 2)); w = b[a].reshape(-1); b += t; return w[0]"),
    "a window is kept": (
        "held elsewhere",
        "self.b += 1; r = self.w[0]; self.w = self.b[a : a + 2]; return r",
        "self.b, self.w = np.arange(9.0), np.zeros(2)",
    ),
    "whole numbers or floats": ("whole numbers", "b = np.array([1 if a else 0.5]); b[0] = 0.7; return b[0]"),
    "a foreign truth": ("truth", "return 1 if self.wait else 2", "", "self.wait = datetime.timedelta(0)"),
    "a foreign equality": ("compares", "return self.c == {0: t}", "", "self.c = Counter({0: 1})"),
    "a row's name": ("name", "return TABLE.iloc[t].name == 3", "", "", TABLE),
    "a row's size": ("size", "return TABLE.iloc[t].size", "", "", TABLE),
    "a window of a series with gaps": ("rows", "return np.mean(GAPS.iloc[t : t + 3])", "", "", TABLE),
    "a series through a ufunc": ("rows", "return np.sqrt(TABLE.x.iloc[t : t + 3]).std()", "", "", TABLE),
    "a truth as an index": ("truth", "return np.array([1, 2])[a > 0].sum()"),
    "errors that NumPy raises": (
        "errstate",
        "try:\n with np.errstate(all='raise'): return np.float64(t) / a\nexcept FloatingPointError: return 0",
    ),
    "an error that earlier episodes cause": (
        "earlier",
        "self.life += 1\ntry: assert self.life < 20\nexcept AssertionError: return 0\nreturn 1",
        "",
        "self.life = 0",
    ),
    "ties in an unstable sort": ("equal", "return np.argsort(np.arange(20) % (a + 2))[1]"),
    "two generators with one seed": (
        "same seed",
        "return self.rng.random() - self.np_random.random()",
        "self.rng = np.random.default_rng(seed)",
    ),
    "a class that makes its own instances": (
        "makes",
        "return One() is One()",
        "",
        "",
        "class Once(type):\n def __call__(cls): return cls\nclass One(metaclass=Once): pass",
    ),
}
UNTOUCHED = {
    "an output array by position": "np.clip(self.b, 5, 6, self.b)",
    "nan_to_num in place": "np.nan_to_num(self.b, copy=False)",
    "a median in place": "np.median(self.b, overwrite_input=True)",
    "a number's own operator": "self.loud + 1",
    "an array of objects": "np.sum(self.objects)",
}
LOUD = """
class Loud(float):
    def __add__(self, other):
        CALLS.append(other)
        return 0.0
CALLS = []
"""


@pytest.mark.parametrize("name", COMPILED)
def test_it_gives_the_real_rewards(name, monkeypatch):
    monkeypatch.setattr(pool, "POOL_SIZE", 512)
    assert_agrees(small_env(*COMPILED[name]))


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused(name):
    reason, *source = REFUSED[name]
    with pytest.raises(Untraceable) as refusal:
        assert_agrees(small_env(*source))
    assert reason in refusal.value.reason


@pytest.mark.parametrize("name", UNTOUCHED)
def test_tracing_a_branch_that_was_never_taken_changes_nothing(name):
    init = "self.b, self.loud, self.calls = np.array([3, np.nan, 1]), Loud(1), CALLS\n"
    init += "self.objects = np.array([Loud(1), None], object)"
    env = small_env(f"if t > 99: {UNTOUCHED[name]}\nreturn 0", init=init, module=LOUD)
    with suppress(Untraceable):
        trace(env)
    np.testing.assert_array_equal(env.b, [3, np.nan, 1])
    assert not env.calls


def test_a_slow_pool_is_announced(monkeypatch, capsys):
    monkeypatch.setattr(pool, "_LONGEST_SILENT_SECONDS", 0)
    trace(small_env("return t", ONLY_REAL))
    assert "runs it 8,192 times" in capsys.readouterr().err
