"""Compiling a function for this CPU, and calling it."""

import ctypes
import subprocess
import sys
from collections.abc import Hashable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numpy.typing import ArrayLike

from toddle.core.errors import RunError
from toddle.lanes.llvm import assembler
from toddle.lanes.llvm.code import FLOATS, INDEX, index, offset, repeat
from toddle.lanes.llvm.lowering import lower
from toddle.lanes.llvm.vectors import Vectors
from toddle.lanes.operations import BOOL, INT32
from toddle.lanes.program import Program

_CACHE_LINE = 64
_LONGEST_QUICK_SOURCE = 400_000
"""Characters that LLVM compiles in about half a second. It cannot hear Ctrl-C, so more go to a process of their own."""


@cache
def register_floats() -> int:
    """How many floats this CPU's widest register holds. Lane code is portable; this only guides its shape."""
    features = assembler.host_features()
    return 16 if features.get("avx512f") else 8 if features.get("avx") else 4


class _Module(ir.Module):
    def __init__(self) -> None:
        super().__init__()
        self.kept: list[Hashable] = []
        """Whatever the code holds the address of."""


class Function:
    """Write a function through `builder` and `arguments`, then `compile` it."""

    def __init__(self, result: ir.Type, parameters: Sequence[ir.Type]) -> None:
        function = ir.Function(_Module(), ir.FunctionType(result, parameters), "lanes")
        # Otherwise LLVM spills vectors to a stack that is aligned to 16 bytes, where each straddles two cache lines.
        function.attributes.alignstack = _CACHE_LINE
        function.attributes.add("nounwind")  # llvmlite writes the alignment only beside another attribute
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.arguments = function.args

    def compile(self) -> MachineCode:
        return _compile(str(self.builder.module), frozenset(self.builder.module.kept))


class MachineCode:
    """A compiled function. Its address is good for as long as this object lives."""

    def __init__(self, source: str, kept: frozenset[Hashable]) -> None:
        code = assembler.assemble(source) if len(source) <= _LONGEST_QUICK_SOURCE else _assemble_apart(source)
        self._kept = kept
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), assembler.host_machine())
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address("lanes")


def _assemble_apart(source: str) -> bytes:
    done = subprocess.run([sys.executable, "-P", assembler.__file__], input=source.encode(), capture_output=True)
    if done.returncode:
        raise RunError(f"LLVM could not compile the task:\n{done.stderr.decode(errors='replace'):.1000}")
    return done.stdout


# Keyed on the instructions themselves and never kept on disk, so an edited task cannot meet stale code.
_compile = lru_cache(maxsize=64)(MachineCode)


class Compiled:
    """A program as machine code, which is called as `lanes.interpreter.interpret` is."""

    def __init__(self, program: Program, width: int | None = None) -> None:
        self._program, self._width = program, width or register_floats()
        self._types = [*program.input_types, *program.output_types]
        function = Function(ir.VoidType(), [FLOATS, INDEX])
        builder, (memory, count) = function.builder, function.arguments
        vectors, first_output = Vectors(builder, self._width), len(program.input_types)

        def one_vector(carried: list[ir.Value]) -> tuple[list[ir.Value], ir.Value]:
            block = offset(builder, memory, builder.mul(carried[0], index(2 * self._width * len(self._types))))
            lower(
                vectors,
                program,
                lambda i: vectors.load(block, 2 * self._width * i, self._types[i]),
                lambda i, value: vectors.store(value, block, 2 * self._width * (first_output + i)),
            )
            following = builder.add(carried[0], index(1))
            return [following], builder.icmp_signed("<", following, count)

        repeat(builder, [index(0)], one_vector)
        builder.ret_void()
        self._code = function.compile()

    def __call__(self, inputs: Sequence[ArrayLike], lanes: int | None = None) -> list[np.ndarray]:
        (lanes,) = np.broadcast_shapes((lanes or 1,), *map(np.shape, inputs))
        count, width = -(-lanes // self._width), self._width
        # Each vector's values lie together, with room for 64 bits a lane.
        memory = np.zeros((count, len(self._types), width), np.int64)
        columns: list[Any] = [
            memory[:, i].view(INT32 if dtype == BOOL else dtype)[:, :width] for i, dtype in enumerate(self._types)
        ]
        for column, values in zip(columns, inputs, strict=False):
            column[:] = np.resize(values, (count, width))
        ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(self._code.address)(memory.ctypes.data, count)
        outputs = zip(columns[len(inputs) :], self._program.output_types, strict=True)
        return [column.ravel()[:lanes].astype(dtype) for column, dtype in outputs]
