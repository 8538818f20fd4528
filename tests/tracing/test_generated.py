"""Environments that Hypothesis writes as source. Each must give the real rewards in whole episodes, or be refused."""

from textwrap import indent

from hypothesis import assume, given, note, settings
from hypothesis import strategies as st
from small_envs import assert_agrees, small_env

from toddle.tracing.errors import Untraceable

RESET = """
self.n, self.x, self.f = int(self.np_random.integers(4)), self.np_random.uniform(-1, 1), np.float32(0.5)
self.v, self.grid = np.zeros(3), np.arange(6).reshape(2, 3)
self.items, self.recent, self.seen, self.d = [1], deque([0.0], maxlen=3), set(), {0: 0.5, 1: 2}
"""
REWARD = """
numbers = [self.n, self.x, self.f, *self.v, *self.grid.ravel(), len(self.seen), n, x]
sums = [sum(self.items), self.items[-1], sum(self.recent), self.d[0], self.d[1], self.d.get(2, -1)]
return sum([float(number) * (place + 1) for place, number in enumerate(numbers + sums)])
"""
"""It shows every part of the state."""


def filled(templates, **parts):
    """One of the templates, with each `{name}` in it drawn anew from that strategy."""

    @st.composite
    def source(draw):
        head, *fields = draw(st.sampled_from(templates)).split("{")
        return head + "".join(draw(parts[name]) + rest for name, rest in (field.split("}") for field in fields))

    return source()


def wholes(depth):
    if not depth:
        leaves = "a t n self.n 0 2 -3 len(self.items) self.items[0] random.randint(-2,2) self.np_random.integers(3)"
        return st.sampled_from(leaves.split())
    templates = [
        *("({i} + {i})", "({i} - {i})", "({i} * {i} % 7)", "({i} // 2)", "abs({i})", "min({i}, {i})", "({i} & 5)"),
        *("int({f})", "round({f})", "({i} if {c} else {i})", "self.grid[{i} % 2, {i} % 3]", "(4, 1, 7)[{i} % 3]"),
        *("self.items[{i} % len(self.items)]", "int(np.argmax(self.v))", "self.items.count({i})", "int({c})"),
    ]
    return wholes(0) | filled(templates, **parts(depth - 1))


def floats(depth):
    if not depth:
        leaves = "x self.x self.f 0.1 -1.5 self.v[1] self.recent[0] self.d[a%2] random.random() np.random.normal()"
        return st.sampled_from(leaves.split())
    templates = [
        *("({f} + {f})", "({f} - {i})", "({f} * {f})", "({i} / 4)", "({f} % 1.5)", "max({f}, {f})", "max({i}, {f})"),
        *("np.float32({f})", "float({f})", "math.tanh({f})", "np.clip({f}, -1, 2)", "({f} if {c} else {f})"),
        *("self.v[{i} % 3]", "self.v.sum()", "np.mean(self.recent)", "self.d.get({i}, {f})", "self.v[: {i} % 4].sum()"),
    ]
    return floats(0) | filled(templates, **parts(depth - 1))


def conditions(depth):
    if not depth:
        return st.sampled_from(["a", "a == 1", "t > 3", "self.x > 0", "n % 2", "random.random() < 0.4"])
    templates = [
        *("({i} < {i})", "({f} >= {f})", "({i} == {i})", "(0 <= {i} < 3)", "({c} and {c})", "({c} or {c})"),
        *("(not {c})", "({i} in self.items)", "(({i}, a) in self.seen)", "any(k > {i} for k in self.items)"),
    ]
    return conditions(0) | filled(templates, **parts(depth - 1))


def parts(depth):
    return {name: st.deferred(lambda x=x: x(depth)) for name, x in (("i", wholes), ("f", floats), ("c", conditions))}


def blocks(depth, in_loop=False):
    templates = [
        *("n = {i} % 9", "x = {f}", "self.n = {i} % 11 - 5", "self.x = min({f}, 9)", "self.f += np.float32(t) / 8"),
        *("self.f = max({f}, -9)", "self.v[{i} % 3] = {f}", "self.v *= 0.5", "self.v = np.roll(self.v, 1)"),
        *("self.grid[{i} % 2][{i} % 3] += 1", "self.grid[:, 0] = {i}", "row = self.grid[a % 2]; row[1] = {i}"),
        *("self.items[-1] = {i}", "if len(self.items) < 4: self.items.append({i})", "self.items.reverse()"),
        *("if len(self.items) > 1: self.items.pop(0)", "self.recent.append({f})", "self.seen.add(({i} % 2, a))"),
        *("self.d[{i} % 2] = {f}", "self.d[2] = {i}", "self.d.pop(2, None)", "if {c}: return {f}"),
        *(("if {c}: break", "if {c}: continue") if in_loop else ()),
    ]
    inner = {}
    if depth:
        templates += ["if {c}:\n{block}", "if {c}:\n{block}\nelse:\n{block}"] * 4
        templates += ["for n in range({i} % 3):\n{body}", "for n in self.items[:]:\n{body}"] * 2
        templates += [f"k{depth} = a\nwhile k{depth} < 2:\n    k{depth} += 1\n{{body}}"] * 2
        inner = {"block": blocks(depth - 1, in_loop), "body": blocks(depth - 1, True)}
        inner = {name: block.map(lambda source: indent(source, "    ")) for name, block in inner.items()}
    return st.lists(filled(templates, **parts(2), **inner), min_size=1 + depth, max_size=3 + depth).map("\n".join)


@settings(max_examples=30)
@given(blocks(2))
def test_whole_episodes_give_the_real_rewards(block):
    note(block)
    try:
        assert_agrees(small_env(f"n, x = 1, 0.25\n{block}{REWARD}", RESET), relative=1e-6)
    except Untraceable:
        # Hypothesis fails the test if most examples end here.
        assume(False)
