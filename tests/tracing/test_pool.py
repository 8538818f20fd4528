"""Resets that run for real: all that they change is carried into the compiled episode, or is refused by name."""

import numpy as np
import pytest
from small_envs import small_env, trace

from toddle.lanes.interpreter import interpret
from toddle.tracing.episodes import pool
from toddle.tracing.errors import Untraceable
from toddle.tracing.paths.trace import LIST_LENGTH

SIZE, RARE = 30, 27
"""The pool's size here, and the one reset that is unusual. It is not among those that are surveyed first."""
MODULE = """
import functools, mujoco, pandas as pd
GAIN, LEVEL, GRID = 1.0, None, np.zeros(3)
class Thing:
    gain = 1.0
    def __init__(self, x=1.0): self.x = x
    def pay(self): return 1.0
class Special(Thing): pass
SHARED = Thing()
def first_of(table): return table.iloc[0]
def cell():
    x = 0
    def put(new):
        nonlocal x
        x = new
    return put, lambda: x
def load(mass=1):
    return mujoco.MjModel.from_xml_string(f'''<mujoco><option timestep="0.02"/><worldbody>
        <geom type="plane" size="0 0 1" condim="1"/><body pos="0 0 0.11"><joint name="j" type="slide"/>
        <geom size="0.1" mass="{mass}" condim="1"/></body></worldbody></mujoco>''')
"""
ROBOT = "self.model = load(); self.data = mujoco.MjData(self.model)"
FALL = "mujoco.mj_step(self.model, self.data); return self.data.qvel[0]"
TABLE = "self.table = pd.DataFrame({'a': [1.0, 2.0]})"


def robot(change, step=FALL, init=""):
    return f"{ROBOT}\n{init}", f"mujoco.mj_resetData(self.model, self.data)\n{change}", step


# Each has the bodies of __init__, reset and step. In reset, `rare` is true once in the pool.
CARRIED = {
    "a global": ("", "global GAIN; GAIN = 1.0 + rare", "return GAIN"),
    "a global array": ("", "GRID[1] = rare", "return np.linalg.norm(GRID)"),
    "a global object made anew": ("", "global LEVEL; LEVEL = Thing(1.0 + rare)", "return LEVEL.x"),
    "a class attribute": ("self.it = Special()", "Thing.gain = 1.0 + rare", "return self.it.gain"),
    "a closure": ("self.put, self.get = cell()", "self.put(int(rare))", "return self.get()"),
    "a lasting object": ("self.it = (Thing(),)", "self.it[0].x = 1.0 + rare", "return self.it[0].x"),
    "a global object by two names": (
        "", "SHARED.x = 0.0; self.it = SHARED if rare else Thing(0.0)", "self.it.x += 1; return SHARED.x",
    ),
    "lists of many lengths": (
        "", "self.b = [0.5 * seed, None, seed][: 1 + seed % 3]", "return len(self.b) + (self.b[-1] or 0)",
    ),
    "dicts with other keys": ("", "self.d = {seed % 3: seed, 'x': -0.0}", "return self.d.get(0, -1)"),
    "a variable that only a rare start reads": (
        "self.gain = 0", "self.mode = rare; self.gain = seed", "return self.gain if self.mode else 0",
    ),
    "a fraction among whole numbers": ("", "self.x = 0.5 if rare else seed", "return self.x"),
    "a choice of tables": (
        f"{TABLE}; self.tables = self.table, self.table * 2", "self.table = self.tables[rare]",
        "return self.table['a'].sum()",
    ),
    "options": robot("self.model.opt.gravity[2] = -1 - seed; self.model.opt.viscosity = 9.0 * rare"),
    "the time step, a size and a force": robot(
        "self.model.opt.timestep = 0.02 + rare / 50; self.model.geom_size[1, 0] = 0.09 + seed / 1000\n"
        "self.data.qfrc_applied[0] = -rare"
    ),
    "a lone body's mass, sometimes with mj_setConst": robot(
        "self.model.body_mass[1] = 1; mujoco.mj_setConst(self.model, self.data); self.model.body_mass[1] += seed\n"
        "if rare: mujoco.mj_setConst(self.model, self.data)"
    ),
    "a colour": robot("self.model.geom_rgba[1, 0] = rare", "return self.model.geom(1).rgba[0]"),
}  # fmt: skip
REFUSED = {
    "`big`": ("self.big = np.zeros(6000)", "self.big[7] = rare", "return self.big[7]"),
    "table in `table`": (TABLE, "self.table.loc[0, 'a'] = 1.0 + rare", "return self.table['a'].iloc[t % 2]"),
    "table in `first`": (
        "self.first = functools.partial(first_of, pd.Series([1.0]))", "self.first.args[0][0] = 1.0 + rare",
        "return self.first()",
    ),
    "arguments of `pay`": (
        "self.pay = functools.partial(Thing, x=1)", "self.pay.keywords['x'] = 1 + rare", "return self.pay().x",
    ),
    "class of a Thing": ("self.it = Thing()", "if rare: self.it.__class__ = Special", "return self.it.gain"),
    "makes `table` anew": ("", TABLE, "return self.table['a'].sum()"),
    "`gain` of the class Special": ("self.it = Special()", "if rare: Special.gain = 2.0", "return self.it.gain"),
    "`pay` of the class Thing": ("self.it = Thing()", "if rare: Thing.pay = lambda _: 2.0", "return self.it.pay()"),
    "`pay` in too many ways": ("", "self.pay = functools.partial(abs, seed)", "return self.pay()"),
    "changes `a` in place": (
        "", "self.a = [0]; self.b = self.a if rare else [0]", "self.a[0] += 1; return self.b[0]",
    ),
    "order": ("", "self.d = {'b': 2, 'a': 1} if rare else {'a': 1, 'b': 2}", "return list(self.d.values())[0]"),
    "makes `model` and `data` anew": ("", ROBOT, FALL),
    "changes geom_margin": robot("self.model.geom_margin[1] = rare / 10"),
    "changes opt.disableflags": robot("self.model.opt.disableflags = 16 * rare"),
    "`qvel` and `speed` share": robot("", f"self.speed[0] += 1; {FALL}", "self.speed = self.data.joint('j').qvel"),
}  # fmt: skip


@pytest.fixture(autouse=True)
def small_pool(monkeypatch):
    monkeypatch.setattr(pool, "POOL_SIZE", SIZE)


def pooled_env(init, reset, step):
    return small_env(step, f"datetime.date(2020, 1, 1); rare = seed == {RARE}\n{reset}", init, MODULE)


@pytest.mark.parametrize("name", CARRIED)
def test_every_start_plays_as_in_a_plain_loop(name):
    dynamics, env = trace(pooled_env(*CARRIED[name])).dynamics, pooled_env(*CARRIED[name])
    starts, seeds = np.unique(pool.pool_number(np.arange(1000, dtype=np.uint64)), return_index=True)
    state, rewards, expected = interpret(dynamics.reset, [seeds, 0], SIZE), [], []
    for number in (1, 2, 3):
        *state, reward, _, _ = interpret(dynamics.step, [*state, seeds, 0, number, 0])
        rewards.append(reward)
    for start in starts.tolist():
        env.reset(seed=start)
        expected.append([env.step(0)[1] for _ in rewards])
    assert expected[RARE] != expected[RARE - 1]
    np.testing.assert_allclose(np.transpose(rewards), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_carried_is_refused_by_name(reason):
    with pytest.raises(Untraceable, match=reason):
        trace(pooled_env(*REFUSED[reason]))


def test_each_start_is_played_once_though_the_state_widens_and_limits_grow():
    env = pooled_env(
        "self.seeds = []", "self.seeds.append(seed); self.x = [0.5, None] if rare else seed", "return self.x == 3"
    )
    traced = trace(env)
    traced.trace_again({LIST_LENGTH: 16})
    assert [seed for seed in env.seeds if seed > 2] == list(range(3, SIZE))
