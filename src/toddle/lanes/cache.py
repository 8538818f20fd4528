"""Keeping machine code and recorded physics in the user's cache folder, so that each is made only once.

An entry is one file, named by a hash of everything that it depends on. It is a checksum followed by plain bytes.
A cache that is missing, damaged, full or read-only costs time and nothing else, so no failure here is reported.
"""

import hashlib
import io
import json
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from toddle.lanes.control import LookupTable
from toddle.lanes.memory import table_of
from toddle.lanes.program import InnerProgram, Instruction, Program

VARIABLE, OFF = "TODDLE_CACHE", "off"
"""The environment variable that names another folder, and the value of it that turns the cache off."""
_MOST_BYTES, _MOST_ENTRIES = 256 * 2**20, 1000
_ENTRY = re.compile(r"[0-9a-f]{64}(\.\w+\.partial)?")
"""Only files with such a name are ever removed. A partial one is left by a writer that was killed."""
_CHECKSUM_BYTES = 32
_WITH_BODY, _WITH_TABLE = ("when", "loop"), ("lookup", "entries")
_ROOT, _PACKAGES = Path(__file__).parents[1], ("core", "lanes", "physics")
"""Entries are made by these packages, which import no other of toddle's."""


def cached(key: Iterable[object], make: Callable[[], bytes]) -> bytes:
    """Return what `make` returns, from the cache if it is there.

    `key` holds all that `make` reads, as bytes or as values with a faithful `repr`. This function adds toddle's source,
    and the versions of Python and NumPy.
    """
    if (folder := _folder()) is None:
        return make()
    path = folder / digest([_IMPORTED_SOURCE, _arithmetic(), *key]).hex()
    with suppress(OSError):
        if (data := _read(path)) is not None:
            return data
    data = make()
    # After an edit to toddle, this process may be running a mix of the old source and the new.
    if _source() == _IMPORTED_SOURCE:
        with suppress(OSError):
            _write(path, data)
        with suppress(OSError):
            _trim(folder)
    return data


def cached_program(key: Iterable[object], record: Callable[[], tuple[Program, Any]]) -> tuple[Program, Any]:
    """As `cached`, for a program and some JSON data about it."""

    def make() -> bytes:
        program, notes = record()
        text, tables = encoded(program)
        np.savez(arrays := io.BytesIO(), *(table.entries for table in tables))
        return b"\n".join([json.dumps(notes).encode(), text, arrays.getvalue()])

    # A miss is decoded too, so that it cannot differ from a hit.
    notes, text, arrays = cached(key, make).split(b"\n", 2)
    return _decoded(text, list(map(table_of, np.load(io.BytesIO(arrays)).values()))), json.loads(notes)


def encoded(program: Program) -> tuple[bytes, list[LookupTable]]:
    """Return the whole program as JSON, and the tables that the JSON refers to by number."""
    tables: dict[LookupTable, int] = {}
    bodies: dict[InnerProgram, int] = {}
    listed: list[object] = []

    def plain(operation: str, detail: Any) -> object:
        if operation == "constant":
            return detail.tobytes().hex()
        if operation in _WITH_TABLE:
            return tables.setdefault(detail, len(tables))
        return number_of(detail) if operation in _WITH_BODY else detail

    def number_of(body: InnerProgram) -> int:
        """List each body once, after those that it holds."""
        if body not in bodies:
            inner = body.program
            rows = [(name, _code(dtype), used, plain(name, detail)) for name, dtype, used, detail in inner.instructions]
            listed.append([list(map(_code, inner.input_types)), rows, inner.outputs, body.turns, body.usual_turns])
            bodies[body] = len(bodies)
        return bodies[body]

    number_of(InnerProgram(program, 1, 1))
    return json.dumps(listed, separators=(",", ":"), default=np.generic.item).encode(), list(tables)


def _code(dtype: np.dtype) -> str:
    return f"{dtype.shape}{dtype.base.char}" if dtype.shape else dtype.char


def _decoded(text: bytes, tables: list[LookupTable]) -> Program:
    bodies: list[InnerProgram] = []
    types = cache(np.dtype)
    for input_types, rows, outputs, turns, usual_turns in json.loads(text):
        instructions = []
        for name, char, operands, detail in rows:
            if name == "constant":
                detail = np.frombuffer(bytes.fromhex(detail), types(char))[0]
            elif name in _WITH_TABLE:
                detail = tables[detail]
            elif name in _WITH_BODY:
                detail = bodies[detail]
            instructions.append(Instruction(name, types(char), tuple(operands), detail))
        bodies.append(
            InnerProgram(Program(tuple(map(np.dtype, input_types)), instructions, outputs), turns, usual_turns)
        )
    return bodies[-1].program


def digest(parts: Iterable[object]) -> bytes:
    """Return a hash of bytes, and of other values by their `repr`."""
    hashed = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else repr(part).encode()
        hashed.update(len(data).to_bytes(8))
        hashed.update(data)
    return hashed.digest()


def _source() -> bytes | None:
    """Return a hash of the code that makes entries, or None if that code cannot be read."""
    with suppress(OSError):
        if paths := sorted(path for name in _PACKAGES for path in (_ROOT / name).rglob("[!.]*.py")):
            return digest(path.read_bytes() for path in paths)
    return None


_IMPORTED_SOURCE = _source()


def _arithmetic() -> list[object]:
    """Describe what rounds the constants that are folded while a graph is recorded."""
    vectors = np.show_config("dicts")["SIMD Extensions"]
    return [sys.version, platform.machine(), platform.release(), platform.libc_ver(), np.__version__, vectors]


def _folder() -> Path | None:
    """Return the folder of entries, made if necessary, or None if there is none that can be trusted."""
    from platformdirs import user_cache_dir

    if (chosen := os.environ.get(VARIABLE)) == OFF or _IMPORTED_SOURCE is None:
        return None
    with suppress(OSError, RuntimeError):  # RuntimeError means that the user has no home folder.
        folder = Path(chosen or user_cache_dir("toddle", appauthor=False)).expanduser() / "compiled"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if _is_private(folder.stat()):
            return folder
    return None


def _is_private(status: os.stat_result) -> bool:
    """Whoever else could write an entry could run code as this user. On Windows, `mkdir` shuts others out."""
    return sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _read(path: Path) -> bytes | None:
    with path.open("rb") as file:
        if not _is_private(os.fstat(file.fileno())):
            return None
        checksum, data = file.read(_CHECKSUM_BYTES), file.read(_MOST_BYTES)
    with suppress(OSError):
        os.utime(path)
    return data if checksum == digest([path.name, data]) else None


def _write(path: Path, data: bytes) -> None:
    """Nothing waits for the disk, since the checksum exposes an entry that a crash cut short."""
    handle, partial = tempfile.mkstemp(".partial", f"{path.name}.", path.parent)
    try:
        with open(handle, "wb") as file:
            file.write(digest([path.name, data]) + data)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)


def _trim(folder: Path) -> None:
    """Remove the entries that were used longest ago, until the rest are within both bounds."""
    entries = []
    for entry in list(os.scandir(folder)):
        with suppress(OSError):  # Another process may have just removed it.
            if _ENTRY.fullmatch(entry.name):
                status = entry.stat(follow_symlinks=False)
                entries.append((status.st_mtime_ns, status.st_size, entry.path))
    total = 0
    for count, (_, size, path) in enumerate(sorted(entries, reverse=True), 1):
        total += size
        if total > _MOST_BYTES or count > _MOST_ENTRIES:
            with suppress(OSError):
                os.unlink(path)
