"""A function that the C library lacks is found before any machine code runs."""

from functools import partial

import numpy as np
import pytest
from llvmlite import binding
from native_tasks import Noise
from small_envs import small_env

import toddle
from toddle.engines.choose import open_engine
from toddle.lanes.llvm import machine
from toddle.lanes.llvm.expansions import MATHS_SYMBOLS
from toddle.lanes.llvm.machine import Compiled
from toddle.lanes.llvm.symbols import MissingSymbolError, undefined_symbols
from toddle.lanes.operations import OPERATIONS
from toddle.lanes.program import Program
from toddle.lanes.values import apply
from toddle.tasks.resolve import resolve_task

CALLS = """
declare float @hypotf(float, float)
declare float @llvm.fma.f32(float, float, float)
define float @lanes(float %x) {
  %y = call float @hypotf(float %x, float 3.0)
  %z = call float @llvm.fma.f32(float %x, float %y, float 0.5)
  ret float %z
}
"""


@pytest.fixture
def hide(monkeypatch):
    """Takes symbols out of the C library, as far as toddle can tell."""
    hidden, address_of = set(), binding.address_of_symbol
    monkeypatch.setattr(binding, "address_of_symbol", lambda name: None if name in hidden else address_of(name))
    monkeypatch.setattr(machine, "_compile", machine._compile.__wrapped__)
    return hidden.update


def for_the_oldest_cpu(triple, source):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return (
        binding.Target.from_triple(triple).create_target_machine(jit=True).emit_object(binding.parse_assembly(source))
    )


@pytest.mark.parametrize(
    ("triple", "added"),
    [
        ("x86_64-unknown-linux-gnu", ["fmaf"]),
        ("x86_64-pc-windows-msvc-elf", ["fmaf"]),
        ("x86_64-apple-darwin", ["fmaf"]),
        ("arm64-apple-darwin", []),
        ("aarch64-unknown-linux-gnu", []),
    ],
)
def test_each_platforms_object_file_gives_the_calls_that_llvm_added_too(triple, added):
    assert undefined_symbols(for_the_oldest_cpu(triple, CALLS)) == [*added, "hypotf"]


def test_a_symbol_that_no_library_has_is_named():
    with pytest.raises(MissingSymbolError, match="needs no_such_function, which"):
        machine._compile(CALLS.replace("hypotf", "no_such_function"), ())


def test_the_list_of_maths_symbols_is_all_that_any_operation_needs(monkeypatch):
    def every_operation(*floats):
        ufuncs = {name: each.meaning for name, each in OPERATIONS.items() if isinstance(each.meaning, np.ufunc)}
        counts = {name: ufunc.nin for name, ufunc in ufuncs.items() if "d" in "".join(ufunc.types)} | {"wrap_angle": 1}
        return [apply(name, *[x, x + 1][:count]) for name, count in counts.items() for x in floats]

    sources = []
    monkeypatch.setattr(machine, "_compile", lambda source, _: sources.append(source))
    Compiled(Program.trace(every_operation, ["float32", "float64"]), 1)
    assert set(undefined_symbols(for_the_oldest_cpu("x86_64-pc-windows-msvc-elf", *sources))) == MATHS_SYMBOLS


def test_hypot_in_float32_is_numpys_and_needs_no_library(hide):
    hide(["hypotf", "hypot"])
    random, edges = np.random.default_rng(0), np.float32([0, -0.0, 1e-45, 3, -4, 3e38, np.inf, -np.inf, np.nan])
    x = (random.normal(size=20_000) * 10.0 ** random.integers(-40, 37, 20_000)).astype(np.float32)
    x, y = np.r_[x, np.repeat(edges, 9)], np.r_[x * random.normal(size=len(x)).astype(np.float32), np.tile(edges, 9)]
    with np.errstate(all="ignore"):
        expected = np.hypot(x, y)
    np.testing.assert_array_equal(Compiled(Program.trace(lambda *x: [np.hypot(*x)], ["f4"] * 2))([x, y])[0], expected)


class Roots(Noise):
    def step(self, state, action, random):
        return state, np.cbrt(action + 2), False


ordinary = partial(small_env, "return np.cbrt(np.float32(a + 2))")


@pytest.mark.parametrize("source", [Roots, ordinary])
def test_auto_plays_the_real_environment_and_names_the_symbol(source, hide):
    hide(["cbrtf"])
    task = resolve_task(source, max_steps=4)
    with open_engine(task, "auto", 1) as engine:
        assert engine.name == "gym"
        assert "needs cbrtf, which this computer's C library lacks" in engine.reason
    with pytest.raises(toddle.InputError, match=r"needs cbrtf.*Use --engine auto"):
        open_engine(task, "native", 1)


def test_a_task_that_does_not_need_the_symbol_still_compiles(hide):
    hide(["cbrtf"])
    with open_engine(resolve_task(Noise), "auto", 1) as engine:
        assert engine.name == "native"
