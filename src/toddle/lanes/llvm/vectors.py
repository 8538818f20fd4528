"""LLVM values with a number for each lane, and the instructions on them that depend on the device."""

from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

import numpy as np
from llvmlite import ir

from toddle.core.errors import InputError
from toddle.lanes.control import LookupTable
from toddle.lanes.llvm.assembler import host_features
from toddle.lanes.llvm.code import BIT, FLOAT, INDEX, WORD, call, fold, offset
from toddle.lanes.operations import BOOL, FLOAT32, FLOAT64, INT32, INT64


class _Splat(ir.Constant):
    """One constant in every lane, in LLVM's short form. llvmlite would spell out each lane, which is slow."""

    def __init__(self, vector: ir.Type, scalar: ir.Constant) -> None:
        self.type, self.constant = vector, scalar

    def get_reference(self) -> str:
        return f"splat ({self.constant})"


class _WholeStore(ir.StoreInstr):
    """A store that LLVM may not merge with a blend into AVX's masked store, which is very slow on AMD's CPUs."""

    def descr(self, buf: list[str]) -> None:
        super().descr(buf)
        buf[-1] = buf[-1].replace("store", "store volatile", 1)


@cache
def _has_quick_masks() -> bool:
    return bool(host_features().get("avx512f"))


def element_type(dtype: np.dtype) -> ir.Type:
    if dtype in (FLOAT32, FLOAT64):
        return FLOAT if dtype == FLOAT32 else ir.DoubleType()
    if dtype.kind not in "biu":
        raise InputError(f"Compiled code has no numbers of type {dtype}. Use float32 or float64.")
    return BIT if dtype == BOOL else ir.IntType(8 * dtype.itemsize)


@dataclass(frozen=True)
class Vectors:
    """Where instructions go, and how many lanes each has. With one lane they are scalar, as a GPU thread needs."""

    builder: ir.IRBuilder
    width: int

    def type(self, dtype: np.dtype) -> ir.Type:
        return ir.VectorType(element_type(dtype), self.width) if self.width > 1 else element_type(dtype)

    def constant(self, number: Any, dtype: np.dtype = FLOAT32) -> ir.Constant:
        scalar = ir.Constant(element_type(dtype), float(number) if dtype.kind == "f" else int(number))
        return _Splat(self.type(dtype), scalar) if self.width > 1 else scalar

    def is_uniform(self, value: Any) -> bool:
        """Tell whether the value is one number for all lanes. A loop's counter is, and what follows from it alone."""
        return isinstance(value, ir.Value) and not isinstance(value.type, ir.VectorType)

    def like(self, value: ir.Value) -> Vectors:
        return replace(self, width=1) if self.is_uniform(value) else self

    def splat(self, value: Any) -> Any:
        """Put a uniform value in every lane. Anything else stays as it is."""
        if self.width == 1 or not self.is_uniform(value):
            return value
        vector = ir.VectorType(value.type, self.width)
        if isinstance(value, ir.Constant):
            return _Splat(vector, value)
        first = self.builder.insert_element(ir.Constant(vector, None), value, WORD(0))
        return self.builder.shuffle_vector(first, first, ir.Constant(self.type(INT32), None))

    def unsplat(self, value: Any) -> Any:
        """Make a constant uniform. Anything else stays as it is."""
        return value.constant if isinstance(value, _Splat) else value

    def both(self, *conditions: ir.Value | None) -> ir.Value | None:
        """Return where all the conditions hold. None stands for everywhere."""
        own = [x for x in map(self.unsplat, conditions) if x and not (isinstance(x, ir.Constant) and x.constant == 1)]
        return reduce(self.builder.and_, map(self.splat, own)) if own else None

    def load(self, floats: ir.Value, at: int | ir.Value = 0, dtype: np.dtype = FLOAT32) -> ir.Value:
        """Load one value for each lane, from `floats[at]` on. A boolean takes 32 bits."""
        if dtype == BOOL:
            return self.builder.icmp_signed("!=", self.load(floats, at, INT32), self.constant(0, INT32))
        builder, kind = self.builder, self.type(dtype)
        return builder.load(builder.bitcast(offset(builder, floats, at), kind.as_pointer()), align=4, typ=kind)

    def store(self, value: ir.Value, floats: ir.Value, at: int | ir.Value = 0) -> None:
        builder, is_blend = self.builder, isinstance(value, ir.SelectInstr) and self.width > 1
        if value.type == self.type(BOOL):
            value = builder.zext(value, self.type(INT32))
        stored = builder.store(value, builder.bitcast(offset(builder, floats, at), value.type.as_pointer()), align=4)
        if is_blend and not _has_quick_masks():
            stored.__class__ = _WholeStore

    def bits(self, truths: ir.Value) -> ir.Value:
        """Pack a bit for each lane into one 64-bit number."""
        return self.builder.zext(self.builder.bitcast(truths, ir.IntType(self.width)), INDEX)

    def any(self, truths: ir.Value) -> ir.Value:
        return truths if self.width == 1 else self.builder.icmp_unsigned("!=", self.bits(truths), INDEX(0))

    def intrinsic(self, name: str, *operands: ir.Value) -> ir.Value:
        """Call one of LLVM's portable functions of floats."""
        bits = 32 if operands[0].type == self.type(FLOAT32) else 64
        full_name = f"llvm.{name}.{f'v{self.width}' * (self.width > 1)}f{bits}"
        return call(self.builder, full_name, operands[0].type, *operands)

    def end_block(self) -> None:
        """Go on in a new basic block, by a branch that LLVM cannot tell is never taken."""
        zero = self.builder.asm(ir.FunctionType(WORD, [WORD]), "", "=r,0", [WORD(0)], side_effect=True)
        with self.builder.if_then(self.builder.icmp_signed("!=", zero, WORD(0)), likely=False):
            call(self.builder, "llvm.trap", ir.VoidType())
            self.builder.unreachable()

    def multiply(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.fmul(a, b)

    def divide(self, a: ir.Value, b: ir.Value, fast: bool) -> ir.Value:
        return self.builder.fdiv(a, b)

    def sqrt(self, x: ir.Value, fast: bool) -> ir.Value:
        return self.intrinsic("sqrt", x)

    def library_call(self, name: str, dtype: np.dtype, *operands: ir.Value) -> ir.Value:
        """Call a function of C's maths library, a lane at a time."""
        builder, name = self.builder, name + "f" * (dtype == FLOAT32)
        if self.width == 1:
            return call(builder, name, element_type(dtype), *operands)

        def one_lane(lane: ir.Value, results: list[ir.Value]) -> list[ir.Value]:
            result = call(builder, name, element_type(dtype), *(builder.extract_element(x, lane) for x in operands))
            return [builder.insert_element(results[0], result, lane)]

        return fold(builder, range(self.width), [operands[0]], one_lane)[0]

    def lookup(self, table: LookupTable, places: ir.Value) -> ir.Value:
        """Read the table where it lies."""
        builder, dtype = self.builder, table.entries.dtype
        distances = builder.mul(builder.zext(places, self.type(INT64)), self.constant(dtype.itemsize, INT64))
        first, pointer = builder.load(builder.module.link(table)), element_type(dtype).as_pointer()
        if self.width == 1:
            return builder.load(builder.inttoptr(builder.add(first, distances), pointer), typ=element_type(dtype))
        return self.gather(builder.add(self.splat(first), distances), dtype)

    def gather(self, addresses: ir.Value, dtype: np.dtype) -> ir.Value:
        name, pointers = self._through(addresses, dtype)
        options = WORD(dtype.itemsize), self.constant(True, BOOL), self.constant(0, dtype)
        return call(self.builder, f"llvm.masked.gather.{name}", self.type(dtype), pointers, *options)

    def scatter(self, value: ir.Value, addresses: ir.Value, dtype: np.dtype) -> None:
        name, pointers = self._through(addresses, dtype)
        options = WORD(dtype.itemsize), self.constant(True, BOOL)
        call(self.builder, f"llvm.masked.scatter.{name}", ir.VoidType(), value, pointers, *options)

    def _through(self, addresses: ir.Value, dtype: np.dtype) -> tuple[str, ir.Value]:
        """Return the types' part of an intrinsic's name, and the addresses as pointers."""
        name = f"v{self.width}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}.v{self.width}p0"
        return name, self.builder.inttoptr(addresses, ir.VectorType(element_type(dtype).as_pointer(), self.width))


_GLOBAL_SPACE = 1


class NvvmScalars(Vectors):
    """One thread of an NVIDIA GPU, whose functions come from libdevice and whose tables go into the code.

    A plain product might be fused with a sum, and a plain quotient or root loosened, so each names its rounding.
    """

    def end_block(self) -> None:
        """NVIDIA's compiler gains nothing from shorter blocks."""

    def multiply(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self._rounded("mul", a, b)

    def divide(self, a: ir.Value, b: ir.Value, fast: bool) -> ir.Value:
        # The quick one is two instructions, which saves a fifth of a tanh. It takes a divisor past 2**126 for infinite.
        return self._libdevice("fast_fdividef", a, b) if fast and a.type == FLOAT else self._rounded("div", a, b)

    def sqrt(self, x: ir.Value, fast: bool) -> ir.Value:
        return self.intrinsic("sqrt", x) if fast else self._rounded("sqrt", x)

    def intrinsic(self, name: str, *operands: ir.Value) -> ir.Value:
        if name in ("fmuladd", "fma", "sqrt"):
            return super().intrinsic(name, *operands)
        return self._libdevice(name + "f" * (operands[0].type == FLOAT), *operands)

    def library_call(self, name: str, dtype: np.dtype, *operands: ir.Value) -> ir.Value:
        if dtype != FLOAT32:
            return self._libdevice(name, *operands)
        # Under `fastmath` the float32 functions are rough, and the float64 ones are not.
        wide = [self.builder.fpext(operand, ir.DoubleType()) for operand in operands]
        return self.builder.fptrunc(self._libdevice(name, *wide), FLOAT)

    def lookup(self, table: LookupTable, places: ir.Value) -> ir.Value:
        builder, name, data = self.builder, f"table{id(table)}", bytearray(table.entries.tobytes())
        if (stored := builder.module.globals.get(name)) is None:
            kind = ir.ArrayType(ir.IntType(8), len(data))
            stored = ir.GlobalVariable(builder.module, kind, name, _GLOBAL_SPACE)
            stored.linkage, stored.align, stored.global_constant = "internal", 8, True
            stored.initializer = ir.Constant(kind, data)
        element = element_type(table.entries.dtype)
        entries = builder.bitcast(stored, element.as_pointer(_GLOBAL_SPACE))
        return builder.load(builder.gep(entries, [places], source_etype=element), typ=element)

    def _rounded(self, name: str, *operands: ir.Value) -> ir.Value:
        return self._libdevice(f"{'f' if operands[0].type == FLOAT else 'd'}{name}_rn", *operands)

    def _libdevice(self, name: str, *operands: ir.Value) -> ir.Value:
        return call(self.builder, f"__nv_{name}", operands[0].type, *operands)
