"""Compiling a function for this CPU, and calling it."""

import ctypes
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import llvmlite
import numpy as np
from llvmlite import binding, ir
from numpy.typing import ArrayLike

from toddle.core.errors import RunError
from toddle.lanes.cache import cached, encoded
from toddle.lanes.control import LookupTable
from toddle.lanes.llvm import assembler
from toddle.lanes.llvm.code import FLOATS, INDEX
from toddle.lanes.llvm.layout import CACHE_LINE, Layout, Stored
from toddle.lanes.llvm.lowering import lower
from toddle.lanes.llvm.symbols import MissingSymbolError, undefined_symbols
from toddle.lanes.llvm.vectors import Vectors
from toddle.lanes.operations import FLOAT32
from toddle.lanes.program import Program

_LONGEST_QUICK_SOURCE = 400_000
"""LLVM compiles this many characters in half a second. It cannot hear Ctrl-C, so longer texts get their own process."""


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
        self.links: dict[LookupTable | MachineCode, ir.GlobalVariable] = {}
        """The tables and functions that the code uses, each with the variable that will hold its address."""

    def link(self, target: LookupTable | MachineCode) -> ir.GlobalVariable:
        """Return the variable that is given the target's address on loading. Code that is kept can hold no address."""
        if target not in self.links:
            self.links[target] = variable = ir.GlobalVariable(self, INDEX, f"link{len(self.links)}")
            variable.initializer = INDEX(0)
        return self.links[target]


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
        return _compile(str(self.builder.module), tuple(self.builder.module.links))


class MachineCode:
    """A compiled function. Its address is good for as long as this object lives."""

    def __init__(self, code: bytes, links: Sequence[LookupTable | MachineCode] = ()) -> None:
        """Load an object file. What it links to is kept alive with it."""
        self._links = links
        if missing := missing_symbols(undefined_symbols(code)):
            raise MissingSymbolError(
                f"Its compiled code needs {', '.join(missing)}, which this computer's C library lacks."
            )
        self._engine = _new_engine()
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address("lanes")
        for number, target in enumerate(links):
            ctypes.c_uint64.from_address(self._engine.get_global_value_address(f"link{number}")).value = target.address


def _compiler() -> list[object]:
    """Describe LLVM and the CPU that it compiles for, as part of a key of the cache."""
    cpu = binding.get_default_triple(), binding.get_host_cpu_name(), assembler.host_features().flatten()
    return [llvmlite.__version__, binding.llvm_version_info, *cpu]


def _object_code(source: str) -> bytes:
    return cached(["machine code", _compiler(), source.encode()], lambda: _assemble(source))


def _assemble(source: str) -> bytes:
    if len(source) <= _LONGEST_QUICK_SOURCE:
        return assembler.assemble(source)
    done = subprocess.run([sys.executable, "-P", assembler.__file__], input=source.encode(), capture_output=True)
    if done.returncode:
        raise RunError(f"LLVM could not compile the task:\n{done.stderr.decode(errors='replace'):.1000}")
    return done.stdout


@lru_cache(maxsize=64)
def _compile(source: str, links: tuple[LookupTable | MachineCode, ...]) -> MachineCode:
    return MachineCode(_object_code(source), links)


class Places(NamedTuple):
    """Where in its table a subroutine finds and leaves its values."""

    layout: Layout
    read: int
    written: int
    """`read` and `written` count the first inputs and outputs, which are the state."""
    inputs: tuple[int, ...]
    changing: int
    outputs: tuple[int, ...]
    """These three are numbers of the layout's values. `changing` says in which lanes the state may change."""


@lru_cache(maxsize=32)
def compile_subroutine(program: Program, width: int, places: Places) -> MachineCode:
    """Compile a large program as `void f(float *table)`. The cache knows it by its graph, so a hit writes no text."""
    graph, tables = encoded(program)

    def make() -> bytes:
        function = Function(ir.VoidType(), [FLOATS])
        module = function.builder.module
        stored = Stored(places.layout, Vectors(function.builder, width), *function.arguments)
        for table in tables:
            module.link(table)

        def compute(old: Callable[[int], ir.Value], write_state: Callable[[int, ir.Value], None]) -> None:
            def write(i: int, value: ir.Value) -> None:
                (write_state if i < places.written else stored.store)(places.outputs[i], value)

            def read(i: int) -> Any:
                return homes[i] if i < places.read and i in homes else old(places.inputs[i])

            lower(stored.vectors, program, read, write, active=changing, homes=homes)

        changing, types = stored.load(places.changing), places.layout.types
        homes = {i: stored.buffer(i, changing) for i in range(places.written) if types[i].shape}
        stored.update(changing, compute)
        function.builder.ret_void()
        assert list(module.links) == tables, "a hit could not link a table that the graph lacks"
        return _object_code(str(module))

    # Writing the code may fold a look-up into a constant, so it depends on what the tables hold.
    contents = (table.entries.tobytes() for table in tables)
    return MachineCode(cached(["subroutine", _compiler(), width, places, graph, *contents], make), tables)


class Compiled:
    """A program as machine code, which is called as `lanes.interpreter.interpret` is."""

    def __init__(self, program: Program, width: int | None = None) -> None:
        self._width, self._layout = width or register_floats(), Layout((*program.input_types, *program.output_types))
        self._outputs = range(len(program.input_types), len(self._layout.types))
        function = Function(ir.VoidType(), [FLOATS])
        table = Stored(self._layout, Vectors(function.builder, self._width), *function.arguments)
        homes = {i: table.buffer(number) for i, number in enumerate(self._outputs) if self._layout.types[number].shape}
        lower(table.vectors, program, table.load, lambda i, value: table.store(self._outputs[i], value), homes=homes)
        function.builder.ret_void()
        self._code = function.compile()

    def __call__(self, inputs: Sequence[ArrayLike], lanes: int | None = None) -> list[np.ndarray]:
        return list(map(self._layout.run(self._code.address, self._width, inputs, lanes), self._outputs))
