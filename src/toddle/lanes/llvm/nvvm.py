"""What differs in a thread of an NVIDIA GPU: functions come from its libdevice, and tables go into the code."""

import numpy as np
from llvmlite import ir

from toddle.lanes.control import Table
from toddle.lanes.llvm.code import FLOAT, call
from toddle.lanes.llvm.vectors import Vectors, element_type
from toddle.lanes.operations import FLOAT32

_GLOBAL_SPACE = 1


class NvvmScalars(Vectors):
    """A plain product might be fused with a sum, and a plain quotient or root loosened, so each names its rounding."""

    def end_block(self) -> None:
        """NVIDIA's compiler gains nothing by it."""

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

    def lookup(self, table: Table, places: ir.Value) -> ir.Value:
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
