"""Machine code beside plain Python: on generated environments, and on the kinds of code where they have differed.

`PYTHONPATH=tests python -m fuzzing` generates them for any length of time.
"""

from contextlib import suppress

import pytest
from fuzzing.grammar import Generated, generate
from fuzzing.oracle import check

from toddle.engines.compiled.subroutines import is_large
from toddle.lanes.llvm import lowering
from toddle.tracing.errors import Untraceable

pytestmark = [pytest.mark.usefixtures("no_cache"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

AGREEING = {
    "a table of zeros of both signs": "x = math.copysign(1, [0.0, -0.0, *[0.0] * 6][a])",
    "a loop that changes its deque": "q = deque([1, 2])\nfor k in q: q[1] = 9 + a; x += k",
    "a loop that changes its chosen list": "b = [1, 2]\nfor k in b if a else [4, 5]: b[1] = 9; x += k",
    "a loop that grows its dict": "d = {0: 1, 1: 2}\nfor k in d:\n    if a and t > 2: d[5] = 1",
    "a loop that grows its dict's view": "d = {0: 1, 1: 2}\nfor k in d.values():\n    if a and t > 2: d[5] = 1",
    "a loop that grows its set": "s = {1, 2}\nfor k in s:\n    if a and t > 2: s.add(7)",
    "a loop that grows its deque": "q = deque([1, 2])\nfor k in q:\n    if a and t > 2 and k == 1: q.append(7)",
    "an insertion into a full deque": "q = deque([1, 2], maxlen=2)\nif a and t > 2: q.insert(0, 5)",
    "a float32 times Python's float or NumPy's": "x = float(np.float32(0.7) * (np.float64(0.1) if a else 0.3))",
    "a float32 beside Python's float or NumPy's": "x = np.float32(0.1) > (np.float64(0.1) if a else 0.1)",
    "a byte times Python's int or NumPy's": "x = float(U(200) * (np.int64(3) if a else 3))",
    "bytes times a whole number or a float": "x = float((np.array([200], U) * (3 if a else 0.5))[0])",
    "types that vary in the state": "x = float(U(200) + self.n); self.n = np.int64(t * 9) if a else 99",
    "a division by zero that only Python's numbers mind": "x = (np.int64(3) if a else 3) // (a - 1)",
    "bits of a number that is a float elsewhere": "y = t if a else 0.5\nif a > 1: n = y & 1",
    "a sum that only Python's floats compensate": "x = sum([np.float64(0.1) if a else 0.1] * 10)",
    "a slice whose end may be None": "x = len([1, 2, 3][: -a or None])",
    "a uint64 as a key": "x = np.uint64(a) - np.uint64(1) in dict(zip(range(-1, 5), range(6)))",
    "a float32 as a key": "y = np.float32(0.1) * a; x = (y in {0.1: 1}) + 2 * ((y, 1) in {(0.1, 1)})",
    "a defaultdict with first items": "x = defaultdict(int, {0: 7})[a % 1]",
    "rounding Python's float or NumPy's": "x = round(np.float64(2.675) if a else 2.675, 2)",
    "a named tuple as a key": "for k in {Point(1, 2): 3}: x += k.y + a",
    "a sum of a generator that changes things": "x = sum(tick() + a for _ in range(3))",
    "a list extended by a generator of other things": "b = [1]; b.extend(k + a for k in (1, 2)); x = sum(b)",
}
REFUSED = {
    "a search that stops a generator": "x = a in (tick() for _ in range(3))",
    "a search that stops a map": "x = any(map(lambda _: tick() > a, range(3)))",
    "generators that take turns": "x = sum([k * m for k, m in zip((tick() for _ in 'ab'), (tick() for _ in 'ab'))])",
    "a key between a generator's items": "x = max((tick() for _ in range(3)), key=lambda _: -tick())",
    "a list extended by a generator of itself": "b = [1]; b.extend(b[-1] + a for _ in range(3)); x = sum(b)",
    "a list added to by a generator of itself": "b = [1]; b += (b[-1] + a for _ in range(3)); x = sum(b)",
    "a loop that changes what its generator reads": "for k in itertools.chain(x for _ in range(3)): x += k",
    "an iterator in a list": "b = [zip([1, a], [2, 3])]; x = len(list(b[0])) + len(list(b[0]))",
}


def source_of(step):
    return Generated(("uint8", "int16"), "", step).source


def test_generated_environments_give_pythons_numbers():
    large = []
    for seed in range(1, 11):
        print("Seed", seed)
        with suppress(Untraceable):
            large.append(is_large(check(generate(seed).source, bursts=seed % 4 == 0).dynamics))
    assert len(large) >= 8, "too many were refused"
    assert set(large) == {False, True}


@pytest.mark.parametrize("name", AGREEING)
def test_it_gives_pythons_numbers_and_errors(name):
    check(source_of(AGREEING[name]), bursts=False)


@pytest.mark.parametrize("name", REFUSED)
def test_items_that_python_makes_one_at_a_time_are_refused_where_that_matters(name):
    with pytest.raises(Untraceable, match=r"Write `list\(\.\.\.\)` around it"):
        check(source_of(REFUSED[name]))


def test_the_oracle_sees_wrong_machine_code(monkeypatch):
    monkeypatch.setitem(lowering._BY_SIGN, "right_shift", ("lshr", "lshr"))
    with pytest.raises(AssertionError, match="wrong value: reward"):
        check(source_of("x = float(V(-a) >> 1)"))
