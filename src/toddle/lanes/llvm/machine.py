"""Compiling a function for this CPU, and calling it."""

import subprocess
import sys
from collections.abc import Hashable, Iterable, Sequence
from functools import cache, lru_cache

import numpy as np
from llvmlite import binding, ir
from numpy.typing import ArrayLike

from toddle.core.errors import RunError
from toddle.lanes.llvm import assembler
from toddle.lanes.llvm.code import FLOATS
from toddle.lanes.llvm.layout import CACHE_LINE, Layout, Stored
from toddle.lanes.llvm.lowering import lower
from toddle.lanes.llvm.symbols import MissingSymbolError, undefined_symbols
from toddle.lanes.llvm.vectors import Vectors
from toddle.lanes.operations import FLOAT32
from toddle.lanes.program import Program

_LONGEST_QUICK_SOURCE = 400_000
"""Characters that LLVM compiles in about half a second. It cannot hear Ctrl-C, so more go to a process of their own."""


@cache
def register_floats() -> int:
    """How many floats this CPU's widest register holds. Lane code is portable; this only guides its shape."""
    features = assembler.host_features()
    return 16 if features.get("avx512f") else 8 if features.get("avx") else 4


def _new_engine() -> binding.ExecutionEngine:
    return binding.create_mcjit_compiler(binding.parse_assembly(""), assembler.host_machine())


def missing_symbols(names: Iterable[str]) -> list[str]:
    """The names that LLVM's linker would not find."""
    _new_engine()  # LLVM looks among the process's own symbols only once it has made an engine.
    return [name for name in names if not binding.address_of_symbol(name)]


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
        function.attributes.alignstack = CACHE_LINE * FLOAT32.itemsize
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
        if missing := missing_symbols(undefined_symbols(code)):
            raise MissingSymbolError(
                f"Its compiled code needs {', '.join(missing)}, which this computer's C library lacks."
            )
        self._engine = _new_engine()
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
        self._width, self._layout = width or register_floats(), Layout((*program.input_types, *program.output_types))
        self._outputs = range(len(program.input_types), len(self._layout.types))
        function = Function(ir.VoidType(), [FLOATS])
        table = Stored(self._layout, Vectors(function.builder, self._width), *function.arguments)
        lower(table.vectors, program, table.load, lambda i, value: table.store(self._outputs[i], value))
        function.builder.ret_void()
        self._code = function.compile()

    def __call__(self, inputs: Sequence[ArrayLike], lanes: int | None = None) -> list[np.ndarray]:
        return list(map(self._layout.run(self._code.address, self._width, inputs, lanes), self._outputs))
