"""Loops that stay loops, and lists and their objects in memory, beside plain Python."""

from dataclasses import replace
from importlib.util import find_spec

import gymnasium as gym
import numpy as np
import pytest
from fuzzing.grammar import Generated
from fuzzing.oracle import check, fallbacks, low_thresholds
from small_envs import assert_agrees, small_env, trace

import toddle
from toddle.core.randomness import derive
from toddle.engines.base import Batch
from toddle.engines.choose import engine_class, open_engine
from toddle.lanes.llvm.buffers import Buffers
from toddle.policy.architecture import Architecture
from toddle.tasks.resolve import resolve_task
from toddle.tracing import environment
from toddle.tracing.errors import Untraceable
from toddle.tracing.objects.records import Records
from toddle.tracing.paths.templates import Columns

pytestmark = pytest.mark.usefixtures("no_cache")

COMPACT = {
    "a loop that lengthens its own long list": (
        "b = list(range(300))\nfor k in b:\n x += (k * a + t) % 7 + k * t % 5\n if k == 250: b.append(1000)",
    ),
    "a loop that shortens its list": (
        "b = list(range(20))\nfor k in b:\n if k % (a + 2) == 0: b.remove(k)\nreturn sum(b) * len(b)",
    ),
    "a list that outgrows its room in a counted loop": (
        "b = []\nfor k in range(11000): b.append(k * t)\nif a == 1: b[:] = [t] * 100\nreturn b[80]",
    ),
    "a list that outgrows the deque that it came from": (
        "for k in range(a + 4): self.w.append(k)\nb = list(self.w); b.append(7); return sum(b)",
        "self.w = deque(maxlen=20)",
    ),
    "every way out of nested loops": (
        "x = 0\nfor k in range(a + t):\n for m in range(k):\n  if m == 3: break\n  if m == a: continue\n  x += m\n"
        " else:\n  x *= 2\n  continue\n if k > 5: return x\nelse: x = -x\nreturn x + k",
    ),
    "a variable that an earlier turn set": (
        "x = 0\nfor k in range(a + t):\n if k % 2: z = k\n elif k: x += z\nreturn x",
    ),
    "a variable that only a function reads": ("def last(): return k\nfor k in range(a + t): pass\nreturn last()",),
    "a number whose type changes": (
        "s = np.uint8(1)\nfor k in range(a + t): s = s * np.uint8(77) if k < 3 else s + 0.5\nreturn s",
    ),
    "draws in a loop": ("x = 0\nwhile random.random() < 0.7: x += random.randrange(9)\nreturn x + random.random()",),
    "a search with a queue and a set": (
        "q, seen = deque([(0, 0)]), {(0, 0)}\nwhile q:\n p, r = q.popleft()\n for z in (p + 1, r), (p, r + 1):\n"
        "  if sum(z) <= a + t % 3 and z not in seen: seen.add(z); q.append(z)\nreturn len(seen)",
    ),
    "arrays that swap their names": (
        "b, c = np.zeros(300), np.ones(300)\nfor k in range(a + t): b, c = c, b; b[k] += c[k - 1] + k\n"
        "return b[t - 1] + 3 * c[t - 1]",
    ),
    "an object that changes after it is appended": (
        "while random.random() < 0.6: self.b.append(new := [t, a]); new[1] += 5\nreturn sum([k[1] for k in self.b])",
        "self.b = []",
    ),
    "objects that leave while they are looped over": (
        "if a: self.b.append(Shot(t))\nx = 0\nfor s in self.b:\n s.x += a\n if s.x > 5: self.b.remove(s); s.x *= 2\n"
        " x += s.x\nreturn x",
        "self.b = []",
    ),
    "a history that holds an array twice, which never changes": (
        "self.v += a\nif a: self.p = self.p + self.v\nself.b.append(self.p); return self.b[t // 2][0]",
        "self.b, self.p, self.v = [], np.zeros(2), np.zeros(2)",
    ),
    "a long list with two names, which never changes": (
        "return self.b[t + a] - self.c[t]",
        "self.b = self.c = [random.randrange(9) for _ in range(20)]",
    ),
    "a mask that is never true": ("b = np.arange(400) * t; b[b * 0 > 0] -= 1; return len(b[b * 0 > 0]) + b[a]",),
    "one object in two lists": (
        "b = [Shot(k) for k in range(a + t)]; c = b[::2]\nfor s in c: s.x += 9\nreturn sum([s.x for s in b])",
    ),
}
WITH_LOW_THRESHOLDS = {
    "a loop that is given up while its list moves to memory": "x = sum([s.x for s in [s for s in self.fleet if a]])",
    "an item that memory cannot hold": "b, s = [], {t}\nfor k in range(a + 1): b.append(s)\nx = b[-1] is s",
    "a copy of an object that only some paths put in a list": (
        "if a: own = [shot] * 3; own[a] = shot\nshot = copy.copy(shot); self.shots.append(shot); own = []"
    ),
}


def agrees(step, reset=""):
    check(Generated(("uint8", "int16"), reset, step, is_long=True).source, bursts=False)


@pytest.mark.parametrize("name", COMPACT)
def test_it_gives_pythons_rewards_and_is_not_unrolled(name):
    with fallbacks() as reasons:
        agrees(*COMPACT[name])
    assert not reasons


@pytest.mark.parametrize("name", WITH_LOW_THRESHOLDS)
def test_it_gives_pythons_numbers(name):
    with low_thresholds(patience=1):
        agrees(WITH_LOW_THRESHOLDS[name])


def test_a_long_loop_may_compute_powers_past_64_bits():
    assert_agrees(small_env("x = 0\nfor k in range(200): x += 2**k % 7 * (a + t) + t * k % 3\nreturn x"))


def test_a_wide_board_of_objects_fits_their_table():
    with low_thresholds(), fallbacks() as reasons:
        agrees("self.b[a][t] = Shot(t); x = self.b[t % 3][t - 1] is None", "self.b = [[None] * 17 for _ in range(3)]")
    assert not reasons


def test_an_item_may_be_held_twice_while_others_of_its_class_change():
    step = "if t < 3: self.b += [shot, shot]; self.c.append(Shot(t))\nfor s in self.c: s.move()\nx = self.b[-1].x + s.x"
    agrees(step, "self.b, self.c = [], []")


def test_an_object_that_is_held_twice_and_compared_is_refused():
    with pytest.raises(Untraceable, match="by identity, which is also held elsewhere"):
        agrees(
            "x = self.p is self.q; self.p = Shot(t); self.q = self.p if a else Shot(t)",
            "self.p, self.q = shot, Shot(0)",
        )


@pytest.mark.parametrize("held", ["self.b.append(self.p)", "self.b.append(p := [t]); self.b.append(p)"])
def test_an_item_that_is_held_twice_and_changed_is_refused(held):
    step = f"if a: {held}\nif self.b: self.b[0][0] += 1\nreturn self.p[0] + sum([k[0] for k in self.b])"
    with pytest.raises(Untraceable, match="held elsewhere"):
        agrees(step, "self.b, self.p = [], [0]")


@pytest.mark.parametrize(
    "change", ["self.p[0] += 1", "x = self.p is self.b[0]", "ours = [self.p] * 20; ours[t][0] += 1"]
)
def test_an_object_that_a_long_list_holds_too_is_refused_where_that_matters(change):
    with pytest.raises(Untraceable, match="held elsewhere"):
        agrees(f"self.b.append(self.p if a else [t])\n{change}\nx += self.b[0][0]", "self.b, self.p = [], [0]")


PASSED_ON = {
    "from name to name": "if t == 1: self.b = [self.q]\nself.p.x += t > 3\nif t == 2: self.p, self.q = self.q, shot",
    "from a long list": "self.b += [shot, shot]\nself.p.x += t > 3\nif t == 2: self.p = self.b.pop(0)",
    "by a swap": "if a == 1: self.b.append(self.p)\nself.p, self.q = self.q, self.p\nself.q.x += t > 4",
}


@pytest.mark.parametrize("name", PASSED_ON)
def test_a_shared_object_that_is_changed_only_after_it_is_passed_on_is_refused(name):
    with pytest.raises(Untraceable, match="held elsewhere"):
        agrees(f"{PASSED_ON[name]}\nif self.b: x = self.b[0].x", "self.b, self.p, self.q = [], Shot(0), Shot(1)")


SIZED = {
    "a loop": ("x = 0\nfor k in range({size} ** 2): x += (k * a + t) % 7\nreturn x", ""),
    "a while": ("x = k = 0\nwhile k < {size} ** 2: x += (k * a + t) % 7; k += 1\nreturn x", ""),
    "an array": (
        "self.b[t, a] += 1; self.b[1:] = self.b[:-1]; return self.b[t + a].sum()",
        "self.b = np.zeros(({size}, {size}), int)",
    ),
    "a board of lists": (
        "self.b[t][a] += 1; return self.b[t - a][a]",
        "self.b = [[0] * 20 for _ in range({size})]",
    ),
    "a deck": ("return self.b.pop(a)", "self.b = list(range({size} * 10)); random.shuffle(self.b)"),
}


@pytest.mark.parametrize("name", SIZED)
def test_the_code_does_not_grow_with_the_size(name):
    small, large = (trace(small_env(*(part.format(size=size) for part in SIZED[name]))).dynamics for size in (30, 60))
    assert large.step.size <= 1.05 * small.step.size < 1000


class Shot:
    def __init__(self, x):
        self.x = x


class Shooter(gym.Env):
    """Its shots come to more than a dozen, and its board lies in memory."""

    observation_space, action_space = gym.spaces.Box(0, 20, (1,)), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shots, self.board = [], np.zeros((20, 20), int)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        for _ in range(action + 1):
            self.shots.append(Shot(self.np_random.integers(9)))
        for shot in self.shots:
            shot.x += 1
            if shot.x % 3:
                self.board[shot.x % 20, action] += 1
        if self.shots[0].x > 9:
            self.shots.pop(0)
        x = self.shots[0].x % 20 if self.shots else 0
        return np.float32([x]), float(x + self.board[x, action]), False, False, {}


def play(name, **changes):
    network = Architecture(inputs=1, outputs=3)
    batch = Batch(network, np.random.default_rng(0).normal(size=(4, network.size)).astype("f"), derive(0, range(4)), 1)
    task = replace(resolve_task(Shooter, max_steps=12), **changes)
    with engine_class(name)(task, 1) if changes else open_engine(task, name, 1) as engine:
        return engine.play(batch).returns


def test_a_growing_list_is_compiled_once(monkeypatch):
    assembled, assemble = [], environment.assemble
    monkeypatch.setattr(environment, "assemble", lambda *parts: assembled.append(1) or assemble(*parts))
    assert play("native").min() > 12
    assert len(assembled) == 1


@pytest.mark.skipif(not find_spec("numba_cuda"), reason="numba_cuda is not installed")
def test_cuda_gives_the_native_returns():
    dynamics = environment.trace_environment(resolve_task(Shooter, max_steps=12), Shooter(), {}).dynamics
    np.testing.assert_array_equal(play("cuda", traced=dynamics), play("native", traced=dynamics))


def lose_stores(store):
    return lambda self, buffer, place, value, where: store(self, buffer, place, value, None)


FAULTS = {
    "a store reaches every lane": (Buffers, "_store", lose_stores),
    "a gap is not closed": (Columns, "shifted", lambda _: lambda self, *_: self),
    "an object is read from its neighbour's place": (
        Records,
        "contents_of",
        lambda contents_of: lambda self, record: contents_of(self, replace(record, index=record.index // 2 * 2)),
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_audit_catches_a_planted_fault(name, monkeypatch):
    owner, method, spoiled = FAULTS[name]
    monkeypatch.setattr(owner, method, spoiled(getattr(owner, method)))
    with pytest.raises(toddle.InputError, match="failed the audit"):
        play("native")


def test_tracing_stops_when_its_work_is_spent(monkeypatch):
    env = small_env("x = 0\nfor k in range(200): x += len(str(k)) * a\nreturn x")
    assert_agrees(env)
    monkeypatch.setattr(environment, "_WORK", 300)
    monkeypatch.setattr(environment, "_WORK_OF_A_RESET", 200)
    with pytest.raises(Untraceable, match="too many operations"):
        trace(env)
