"""The symbols that an object file needs from outside. LLVM would link a missing one to address zero, and say nothing.

Only the object file knows them all, since LLVM turns some instructions into calls, such as `fmaf` on an older CPU.
It is in Mach-O on macOS, and in ELF elsewhere, Windows included.
"""

import struct
from collections.abc import Iterator

from toddle.core.errors import RunError

_ELF_SYMBOL_TABLE = _MACH_O_SYMBOL_TABLE = 2
_MACH_O_UNDEFINED_EXTERNAL = 1
_MADE_BY_THE_LINKER = "_GLOBAL_OFFSET_TABLE_"


class MissingSymbolError(RunError):
    """Compiled code would call a function that this computer's C library lacks."""


def undefined_symbols(code: bytes) -> list[str]:
    """List the C names of the symbols that a 64-bit, little-endian object file needs."""
    starts = _elf_names(code) if code.startswith(b"\x7fELF") else _mach_o_names(code)
    return sorted({code[start : code.index(0, start)].decode() for start in starts} - {"", _MADE_BY_THE_LINKER})


def _elf_names(code: bytes) -> Iterator[int]:
    """Yield where the name of each undefined symbol starts."""
    first, count = struct.unpack_from("<40xQ12xH", code)
    sections = list(struct.iter_unpack("<4xI16xQQI20x", code[first : first + 64 * count]))
    for kind, start, size, link in sections:
        if kind == _ELF_SYMBOL_TABLE:
            symbols, names = struct.iter_unpack("<I2xH16x", code[start : start + size]), sections[link][1]
            yield from (names + name for name, section in symbols if not section)


def _mach_o_names(code: bytes) -> Iterator[int]:
    """Yield where the name of each undefined symbol starts, after the underscore that Mach-O puts before it."""
    (commands,), place = struct.unpack_from("<16xI", code), 32
    for _ in range(commands):
        command, size = struct.unpack_from("<II", code, place)
        if command == _MACH_O_SYMBOL_TABLE:
            start, count, names = struct.unpack_from("<8xIII", code, place)
            symbols = struct.iter_unpack("<IB11x", code[start : start + 16 * count])
            yield from (names + name + 1 for name, kind in symbols if kind == _MACH_O_UNDEFINED_EXTERNAL)
        place += size
