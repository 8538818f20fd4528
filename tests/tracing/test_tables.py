"""Every entry in the tables of known functions, against the real function: in value to the bit, in type and in errors.

`stand_ins.py` says what the names in the cases are. Each case runs on a few kinds of number in NumPy's interpreter.
With `SWEEP=1` in the environment it runs on every kind, and on many more inputs, as machine code.
"""

import builtins
import math
import os
import re
import zlib
from collections import deque

import numpy as np
import pytest
from small_envs import small_module
from stand_ins import IMPORTS, KINDS, Comparison, names_in

from toddle.lanes.arrays import UFUNCS
from toddle.lanes.interpreter import interpret
from toddle.lanes.llvm.machine import Compiled
from toddle.tracing.errors import Untraceable
from toddle.tracing.known import attributes, generators, library, sums
from toddle.tracing.language import calls, methods
from toddle.tracing.objects import tables
from toddle.tracing.objects.numbers import MATH
from toddle.tracing.objects.scalars import UFUNC_OF
from toddle.tracing.paths.values import NUMBER_KINDS

SWEEP = bool(os.environ.get("SWEEP"))
ARGUMENTS = {
    "v | m.T": "np.copy np.ravel np.flip np.sum np.prod np.mean np.max np.min np.amax np.amin np.any np.all np.argmax "
    "np.argmin np.cumsum np.cumprod np.diff np.linalg.norm np.var np.std np.ptp np.diag np.round np.around np.average "
    "np.zeros_like np.ones_like np.shape np.ndim np.size np.nan_to_num np.atleast_2d np.count_nonzero len list tuple "
    "copy.copy copy.deepcopy",
    "v": "np.sort np.argsort np.nonzero np.argwhere np.flatnonzero np.where",
    "v[:0]": "np.sum np.prod np.mean np.max np.any np.all np.argmax np.cumsum np.var np.linalg.norm np.sort sum max",
    "a": "np.sum np.mean np.max np.any np.round np.nan_to_num np.std abs bool type callable",
    "v | [a, b, c] | [b, n, x, a][:k]": "sum max min sorted any all math.fsum",
    "m, 0 | m, axis=-1": "np.sum np.prod np.mean np.max np.min np.any np.all np.cumsum np.var np.std np.flip np.argmax "
    "np.argmin np.ptp np.average",
    "m, 1, keepdims=True | m, keepdims=True | m, (0, 1)": "np.sum np.prod np.mean np.max np.any np.var",
    "v, dtype=int | v, dtype=np.uint8 | m, 0, np.float32": "np.sum np.prod np.cumsum np.cumprod np.mean",
    "v, initial=1 | m, 1, initial=2": "np.sum np.prod np.max np.min",
    "v, ddof=1 | m, 0, ddof=2": "np.var np.std",
    "v, 1 | v, 2 | v, np.inf | m, axis=1 | m, 'fro' | m, axis=0, keepdims=True | long[:9]": "np.linalg.norm",
    "v, weights=w | v, None, u": "np.average",
    "v, kind='stable'": "np.argsort",
    "m": "np.transpose np.flipud np.fliplr np.rot90 np.trace np.diagonal",
    "m[:1]": "np.squeeze",
    "v, 0 | m, 1 | v, 3": "np.expand_dims np.delete np.take",
    "v, 1 | v, k": "np.roll np.tile np.repeat",
    "v, 2 | v, 3": "np.split np.array_split np.diff",
    "v, (1, 3) | v, (2, 2)": "np.reshape np.broadcast_to",
    "v, w | v, u": "np.append np.dot np.inner np.outer np.cross np.matmul np.isclose np.allclose np.array_equal",
    "a, c | v, x, 0.1, 0.2 | [x, y], z": "np.isclose",
    "[v, u] | (w, w) | [v, [x, n, p]]": "np.concatenate np.stack np.hstack np.vstack np.column_stack",
    "a | [a, c, p] | m.T": "np.array np.asarray np.asanyarray np.ascontiguousarray np.atleast_1d np.isscalar",
    "v, int | v, np.uint8 | v, np.float32 | v, bool | [a, c], np.int8 | [a, x], float": "np.array np.asarray",
    "v, 0, 1 | v, a, b | a, 0.2, c | v, None, c | v, min=1 | v, u, 2 | v, -1, 300": "np.clip",
    "v > 0, v, 0 | p, a, c | u, v, 1.5 | u, n, j": "np.where",
    "v, 1 | a, 2 | v, -1": "np.round np.around",
    "a | a, 0 | a, 1 | a, 2 | a, 12": "round",
    "v, nan=2, posinf=3, neginf=np.float64(-3)": "np.nan_to_num",
    "[0, 0.5, 1], v | [0, 0.5, 0.5, np.nan], a, 'right' | np.sort(v), c": "np.searchsorted",
    "v, [0, 1] | m, v | [0, 1], v, invert=True | v, []": "np.isin",
    "a, [0, 0.5, 1] | v, [0, 0.5, 1], True | a, [2, 1, 0.5] | a, [2, 1, 0.5], right=True": "np.digitize",
    "a, [0, 0.5, 1], [1, 5, 2] | x, [0, 0, 1, 1], [y, 1, z, 2] | v, [0, 1], u[:2], -1, 7 | x, [1], [y]": "np.interp",
    "2, a | 2, a, int | (1, 2), a, np.float32": "np.full",
    "v, 1 | m, [(0, 1), (2, 0)], constant_values=3 | m.T, (1, 2), constant_values=c | m, 1, 'edge' | v, k, 'wrap'": (
        "np.pad"
    ),
    "v, c | v, n": "np.full_like",
    "n, (2, 3) | v, (5, 7)": "np.unravel_index",
    "k": "np.zeros np.ones np.arange np.eye",
    "0, 1, k": "np.linspace",
    "a, b | a, c | [a, b, c], key=abs | [a][:k], default=x": "max min",
    "[x, n, y], key=abs | [n, j, x], reverse=True | [(n, x), (j, y)]": "sorted",
    "[x, y, z], a | [x] * 10 | [n, x, j, y, p, z] | [x, y, z, a, x, y] | [[x], [y]], []": "sum",
    "a, 2 | 7, a | a, c": "divmod pow",
    "a, 0.3 | a, c | x, y, rel_tol=0.5, abs_tol=0.1": "math.isclose",
    "(x, y), (n, 1) | v, w | v, (1, 2)": "math.dist",
    "a, b | x, 2 | x, 0.5 | 10, a": "math.atan2 math.pow math.fmod math.copysign math.hypot math.log",
    "x | x, y, z | x * 1e-200, y * 1e-200 | x * 1e200, y": "math.hypot",
    "a, float | a, np.floating | v, (list, np.ndarray)": "isinstance",
    "float, x": "typing.cast",
    "'ij,j->i', m[:, :2] > 0, v[:2] | 'i,j', v > 0, w + 1": "np.einsum",
    "m[:, :2], v[:2] > 0 | v[:2] > 0, m": "np.dot np.matmul",
}
"""Lists of arguments, apart by `|`, and the functions that take each."""
OF_ARRAYS = """
v.dot(w) | v.clip(0, 1) | v.repeat(2) | v.take(1) | m.T.flatten() | v.astype(int) | a.astype(np.float32) | m.tolist()
a.item() | v.item() | v.fill(c); v | m.reshape(3, 2) | m.transpose() | m.T.copy().ravel('K') | (m.T * 2).ravel('K')
np.add.reduce(m) | np.multiply.reduce(v) | np.maximum.reduce(m, 1) | np.minimum.reduce(m) | m[m > 0.4] | v[[k, 0]]
v[n] | v[k:] | v[k] = c; v | v[:] = u; v | v[v > 0] = c; v | v[[k, 0]] = b; v | v += u; v | v *= x; v | v //= 2; v
np.copyto(v, u); v | np.copyto(v, n); v | np.add(w, u, out=v); v | np.add(w, 1, out=v, where=u > 0); v | a in v
np.add(v, w, dtype=float) | np.clip(w, 0, 1, v); v | np.empty(k).shape | np.empty_like(w).dtype | np.sum([x, y, n][:k])
np.mean([x, y, z][:k]) | a ** 3 | v ** 3 | a ** -2 | v ** -1 | v ** 0.5 | a ** k | 2 ** a | 2 ** -k | 10 ** (k - 1)
3 ** n | n ** 40 | n << j | n * 1103515245 | n * 2 ** 10 + j * 2 ** 10 | n * 2047 - j * 2047 | v < 2 ** 63
a == -1 | v < 300 | v + 300 | np.log(x) / np.log(10) | np.sum(long) | np.mean(long) | np.std(long) | sum(long.tolist())
"""
OF_CONTAINERS = """
list(range(k)) | list(range(5, k, -1)) | list(zip(items, (1, 2))) | list(enumerate(items, n)) | items[slice(k)]
list(reversed(items)) | list(map(abs, items)) | list(filter(None, items)) | sorted(set(items)) | len(frozenset(items))
list(itertools.product(items, (1, k))) | list(itertools.combinations(items, 2)) | list(itertools.chain(items, q))
defaultdict(int)['a'] + n | items.index(k) | items.count(n) | items.extend(q) | items.remove(k) | items.sort()
items.reverse() | items.pop(n) | items.pop() | items.insert(n, 5) | items.clear() | items.copy() | items.append(j)
list.append(items, n) | q.popleft() | q.pop() | q.appendleft(n) | q.append(n) | q.extend(items) | q.insert(k, 1)
s.add(1) | s.discard(1) | s.remove(k) | s.update(items) | d.get('c', j) | d.pop('a') | d.pop('c') | d.pop('c', j)
d.setdefault('c', j) | d.update(b=j) | d.clear() | d.copy() | list(d.items()) | list(d.keys()) | list(d.values())
dict(d) | OrderedDict([('a', j)], b=n) | deque(items, 2) | getattr(box, 'e') | hasattr(box, 'e') | setattr(box, 'e', j)
vars(box)['e'] | vars(box).update(e=j) | 'f' in vars(box) | s == {k, 2} | s != {1, 2} | s <= {1, 2, k} | s >= {k}
sorted(s & {k, 1})
items < [k, j] | items + [k] | items * k | k in items | k in s | k in {1: 2} | (n, j) == (k, j) | items[k:] | items[n]
"""
_CONTAINERS = (
    "items, d, box = [j, n, 2], dict(a=j, b=n), SimpleNamespace(e=n); q, s = deque(items, 3), {{n, 2}}; "
    "{}, items, d, q, sorted(s), box.e"
)
"""What a call may have changed is compared too."""
WITHOUT_A_NUMBER = {*calls.SILENT, print, str, repr, format, generators.is_known}
WITHOUT_A_NUMBER |= {sums.add_compensated, sums.compensated_total, attributes.has_own, attributes.read_own}
WITHOUT_A_NUMBER |= {library.as_index, library.rows_at, library.put_rows, attributes.write_own, next}
"""Messages, text that compiled code cannot read, and what only the stand-ins call."""

ULPS = {
    r"\b(a|arc)?(sin|cos|tan|tan2|tanh)\(|\b(exp|log)\(": 4,
    r"pow(er)?\(|\*\* (-1|2|0.5)\b": 1,
}
"""The series are within a few last bits, and a square or a root is rounded rightly where C's `pow` may not be."""
STOPS = {
    "": ["computed in float16"],
    r"astype|dtype=|array\(|where|full|pad|copyto|fill|\] = |np\.u?(int|long)": ["did not fit"],
    r"\b(int|round|floor|ceil|trunc)\(": ["did not fit int64"],
    "tolist|item": ["did not fit int64"],
    "sorted|sort": ["sorted NaN", "argsort met equal numbers"],
    r"round\(v, -1": ["did not fit"],
    "reciprocal": ["divided by zero"],
    r"pow|\*\* [a-z]": ["may be a float was too large"],
    r"sum\(long.tolist": ["outgrew 64 bits"],
    "fsum": ["too far apart"],
}
"""Where compiled code may stop though the real function goes on. A float that no whole type holds is one such case."""
_SIGN_OF_ZERO_VARIES = r"max|min|clip|sort|ptp"
"""In NumPy it depends on the processor."""


def _apart(text):
    return re.split(r" \| |\n", text.strip())


def _all_cases():
    named = [(name, given) for given, names in ARGUMENTS.items() for name in names.split()]
    of_two = {name for name, _ in named} - {"math.log"}
    named += [(name, "a") for function in MATH if (name := f"math.{function.__name__}") not in of_two]
    named += [(f"np.{kind.__name__}", "a | v") for kind in NUMBER_KINDS if issubclass(kind, np.generic)]
    named += [("int", "a | v[:1]"), ("float", "a")]
    operands = {1: "a | v", 2: "a, b | a, c | v, u | v, 2 | x, a"}
    named += [(f"operator.{function.__name__}", operands[ufunc.nin]) for function, ufunc in UFUNC_OF.items()]
    ufuncs = [ufunc for name in UFUNCS if type(ufunc := getattr(np, name, None)) is np.ufunc]
    named += [(f"np.{ufunc.__name__}", {1: "a | v", 2: "a, c | v, w"}[ufunc.nin]) for ufunc in ufuncs]
    cases = [f"{name}({each})" for name, given in named for each in _apart(given)]
    cases += [f"v.{name}()" for name in methods.AS_FUNCTIONS - {"dot", "clip", "repeat", "take"}]
    return sorted({*cases, *_apart(OF_ARRAYS), *map(_CONTAINERS.format, _apart(OF_CONTAINERS))})


CASES = _all_cases()


def as_machine_code(program, inputs, lanes):
    return Compiled(program)(inputs, lanes)


def kinds_for(source):
    """Pairs of the kind under test and the other kind. The quick run spreads the kinds over the cases."""
    if not set(names_in(source)) - set("xyznjkp"):
        return [(float, float)]
    turn = zlib.crc32(source.encode())
    pairs = [(kind, KINDS[(turn // 100 + 5 * place) % len(KINDS)]) for place, kind in enumerate(KINDS)]
    return pairs if SWEEP else [(float, float), pairs[1 + turn % (len(KINDS) - 1)]]


def differences(source, kind=float, other=float, **options):
    stops = [part for pattern, parts in STOPS.items() if re.search(pattern, source) for part in parts]
    ulps = max([count for pattern, count in ULPS.items() if re.search(pattern, source)], default=0)
    options = {"lanes": 300, "run": as_machine_code} | options if SWEEP else options
    try:
        comparison = Comparison(source, kind, other, **options)
    except Untraceable as refusal:
        return [] if any(part in refusal.reason for part in stops) else [f"refused: {refusal.reason}"]
    return list(comparison.differences(ulps, stops, not re.search(_SIGN_OF_ZERO_VARIES, source)))


@pytest.mark.parametrize("share", range(8))  # In one piece, it could keep one core busy after the other has finished.
def test_each_equals_the_real_function(share):
    found = [
        f"{source}, of {kind.__module__}.{kind.__name__} and {other.__name__}: {wrong[0]}"
        for source in CASES[share::8]
        for kind, other in kinds_for(source)
        if (wrong := differences(source, kind, other))
    ]
    assert not found, "\n".join(found)


def test_every_entry_has_a_case():
    module = vars(small_module(IMPORTS))
    names = {word for source in CASES for word in re.findall(r"([\w.]+)\(", source)}
    called = {eval(name, module) for name in names if name.partition(".")[0] in {*module, *vars(builtins)}}
    assert {*calls.STAND_INS, *library.WRITTEN_OUT} - called == WITHOUT_A_NUMBER
    assert {name for name in UFUNCS if getattr(np, name) not in called} == set()


@pytest.mark.parametrize(
    ("owner", "kind"), [("v", np.ndarray), ("[x]", list), ("deque([x])", deque), ("{n}", set), ("{1: x}", dict)]
)
def test_every_method_has_a_case_or_is_refused(owner, kind):
    called = {name for source in CASES for name in re.findall(r"\b(?:v|m|a|T|items|q|s|d)\.(\w+)\(", source)}
    for name in {name for name in dir(kind) if name[0] != "_" and callable(getattr(kind, name))} - called:
        with pytest.raises(Untraceable, match=f"it calls {name} of"):
            Comparison(f"{owner}.{name}()")


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_sums_follow_the_layout_in_memory(kind):
    views = [
        "big",
        "big.T",
        "big[:, ::-1, 1:]",
        "big.transpose(1, 0, 2)[::2] * 2",
        "np.broadcast_to(big[0, 0], (9, 9))",
    ]
    totals = [f"np.sum({view}, {axis})" for view in views for axis in (None, 0, -1, (0, 1))]
    totals += [
        "np.trace(big[0])",
        "np.sum(big[:, 1:], dtype=float)",
        "np.var(big.T)",
        "np.sum(big[1, k : k + 3, k : k + 4])",
    ]
    assert not differences(", ".join(totals), kind, lanes=6)


@pytest.mark.parametrize("most", [7, 20, 270])
def test_sums_of_lists_whose_length_varies(most):
    source = f"items = big.ravel().tolist(); items = prefix(items[:{most}], n); np.sum(items), np.mean(items)"
    module = "def prefix(items, n):\n    return [item for _, item in zip(range(n), items)]"
    assert not differences(source, lanes=most + 1, given={"n": np.arange(most + 1)}, module=module)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64"])
def test_reductions_of_a_series(dtype):
    module = f"import pandas\nseries = pandas.Series(np.random.default_rng(0).normal(0, 9, 60).astype('{dtype}'))"
    reductions = [f"rows.{name}(), np.{name}(rows)" for name in sorted(tables.REDUCTIONS)]
    source = f"rows = series.iloc[n : n + 20]; {', '.join(reductions)}"
    assert not differences(source, given={"n": np.arange(32)}, module=module)


@pytest.mark.parametrize(
    ("source", "x"),
    [
        ("math.sin(x), np.cos(x)", np.arange(-24, 25) * math.pi / 2),
        ("math.sin(x), math.cos(2 * x)", np.array([1, 5, 7, 11, -37]) * math.pi / 6),
        ("math.tan(x)", np.arange(-29, 30, 2) * math.pi / 4),
        ("math.asin(x), math.acos(x), math.atan(x // 1), math.atan2(x, abs(x))", [0, 0.5, -0.5, 1, -1, 0.5**0.5]),
        ("math.exp(x)", np.log(np.arange(1, 49))),
        ("math.log(x)", np.exp(np.arange(-9, 20))),
        ("math.log(x, 10), math.log(x) / math.log(10), math.log10(x)", 10.0 ** np.arange(-20, 21)),
        ("math.log(x, 3), np.log(x) / np.log(2), math.log2(x)", [3**5, 3**10, 3**13, 8, 2**29, 2**31]),
        ("10 ** int(x), 10.0 ** x, 2 ** x, x ** 3, math.sqrt(x * x)", np.arange(-15, 16)),
    ],
)
def test_round_results_of_machine_code_are_those_of_the_c_library(source, x):
    assert not list(Comparison(source, lanes=len(x), run=as_machine_code, given={"x": x}).differences())


@pytest.mark.parametrize("item", ["y if p else np.float64(y)", "y if p else 1"])
def test_a_sum_of_numbers_whose_types_vary_is_right_or_stops(item):
    comparison = Comparison(f"sum([{item}, x, z, {item}, x, x])", lanes=300, run=interpret)
    assert not list(comparison.differences(stops=["may be either"]))
    assert comparison.agreed > 30
