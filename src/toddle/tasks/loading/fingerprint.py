"""A hash of the code behind a task that is not a file, so that a run is not resumed on an edited one."""

import ast
import dis
import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from importlib.util import decode_source, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from toddle.core.task_identity import TaskIdentity

_CONSTANTS = (int, float, complex, str, bytes, bool, type(None))
_INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def fingerprint_of(maker: Any, name: str) -> str | None:
    """Return a hash of the code that makes a task, or None for Gymnasium's and toddle's own tasks.

    A module counts by its text, with that of the user's modules that it uses. A script or notebook also holds the
    calls that start and resume the run, so there only the task's own code and constants count.
    """
    while isinstance(maker, partial | MethodType):
        maker = maker.func if isinstance(maker, partial) else maker.__func__
    code = maker if isinstance(maker, type | FunctionType) else type(maker)
    if code.__module__.partition(".")[0] in ("gymnasium", "toddle"):
        return None
    walk = _Walk()
    parts = [TaskIdentity.named(name).arguments, *walk.code(code, even_if_installed=True)]
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()


class _Walk:
    """Gives the texts to hash, each once."""

    def __init__(self) -> None:
        self._seen: set[int] = set()

    def code(self, value: Any, even_if_installed: bool = False) -> Iterator[str]:
        """Yield the texts that stand for a module, class or function. Anything else gives nothing."""
        if not isinstance(value, ModuleType | type | FunctionType) or id(value) in self._seen:
            return
        self._seen.add(id(value))
        if isinstance(value, ModuleType):
            yield from self._module(value, even_if_installed)
        elif value.__module__ != "__main__":
            yield from self.code(sys.modules.get(value.__module__), even_if_installed)
        elif isinstance(value, type):
            yield from self._class(value)
        else:
            yield from self._function(value)

    def _module(self, module: ModuleType, even_if_installed: bool) -> Iterator[str]:
        file = Path(vars(module).get("__file__") or "")
        installed = "site-packages" in file.parts or any(map(file.is_relative_to, _INSTALLED))
        if module.__name__.partition(".")[0] in ("toddle", "__main__") or file.suffix != ".py" or not file.is_file():
            return
        if installed and not even_if_installed:
            return
        yield (text := decode_source(file.read_bytes()))
        for name in [] if installed else _imported_names(text, module.__package__):
            yield from self.code(sys.modules.get(name))

    def _class(self, kind: type) -> Iterator[str]:
        members = {name: getattr(member, "fget", member) for name, member in vars(kind).items()}
        members = {name: getattr(member, "__func__", member) for name, member in members.items()}
        codes = [member.__code__ for member in members.values() if isinstance(member, FunctionType)]
        assigned = {name for code in codes for name in _names(code, "STORE_ATTR")}
        for name, member in members.items():
            if name not in assigned and name not in ("__doc__", "__firstlineno__", "__static_attributes__"):
                yield from self._value(member)
        for base in kind.__bases__:
            yield from self.code(base)

    def _function(self, function: FunctionType) -> Iterator[str]:
        code = function.__code__
        yield from (f"{step.opname} {_constant(step.argval)}" for step in _instructions(code))
        scope = [member for member in function.__globals__.values() if isinstance(member, type | FunctionType)]
        assigned = {name for member in scope for name in _assigned_globals(member)} | set(_names(code, "STORE_GLOBAL"))
        used = [function.__globals__.get(name) for name in _names(code, "LOAD_GLOBAL") if name not in assigned]
        cells = [cell.cell_contents for cell in function.__closure__ or () if not any(_names(code, "STORE_DEREF"))]
        for value in (*used, *cells, function.__defaults__, *(function.__kwdefaults__ or {}).values()):
            yield from self._value(value)

    def _value(self, value: Any) -> Iterator[str]:
        """Yield the texts for code or a constant. Lists, dicts and objects are left out, since play may change them."""
        yield from self.code(value)
        if text := _constant(value):
            yield text


def _imported_names(text: str, package: str | None) -> Iterator[str]:
    """Yield the names that a module always imports. An import in a function or a condition may not have run yet."""
    for statement in ast.parse(text).body:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            yield (home := resolve_name("." * statement.level + (statement.module or ""), package))
            yield from (f"{home}.{alias.name}" for alias in statement.names)


def _constant(value: Any) -> str:
    if isinstance(value, tuple | frozenset):
        texts = [_constant(item) for item in value]
        return repr(texts if isinstance(value, tuple) else sorted(texts))
    return repr(value) if isinstance(value, _CONSTANTS) else ""


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _names(code: CodeType, operation: str) -> Iterator[str]:
    return (step.argval for step in _instructions(code) if step.opname == operation)


def _assigned_globals(member: type | FunctionType) -> Iterator[str]:
    """Yield the globals that a script's function, or the methods of its class, change as they run."""
    for function in vars(member).values() if isinstance(member, type) else [member]:
        if isinstance(function, FunctionType) and function.__module__ == "__main__":
            yield from _names(function.__code__, "STORE_GLOBAL")
