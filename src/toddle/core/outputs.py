"""Writing outputs with a checksum, so that toddle replaces a file only if it can show that nobody has edited it.

A file that the user names is otherwise refused. One in a run's folder is moved aside, so that the run can go on.
"""

import hashlib
import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import IO

from toddle.core.console import say
from toddle.core.errors import InputError, RunError
from toddle.core.files import check_folder_exists, checksum, replacing

_MARK = b"toddle checksum"
_DIGITS = 16
_KEPT_FOLDER = "kept"
_LARGEST_SEALED_BYTES = 2**28
"""The largest size of an export or a film. A larger file is someone else's, and is not read."""


def _png_chunk(content: bytes) -> bytes:
    """`content` begins with the chunk's four-letter type."""
    return (len(content) - 4).to_bytes(4) + content + zlib.crc32(content).to_bytes(4)


_PNG_END = _png_chunk(b"IEND")
_SEALS: dict[str, tuple[bytes, Callable[[bytes], bytes]]] = {
    "c": (b"", lambda digest: b"/* %b %b */\n" % (_MARK, digest)),
    "python": (b"", lambda digest: b"# %b %b\n" % (_MARK, digest)),
    "html": (b"", lambda digest: b"<!-- %b %b -->\n" % (_MARK, digest)),
    **dict.fromkeys(("latex", "pdf"), (b"", lambda digest: b"%% %b %b\n" % (_MARK, digest))),
    "policy": (b"\n}\n", lambda digest: b',\n "checksum": "%b"\n}\n' % digest),
    # An entry of `metadata_props`, which is field 14 of the model. Protocol buffers may be joined end to end.
    "onnx": (b"", lambda digest: b"\x72\x23\x0a\x0f%b\x12\x10%b" % (_MARK, digest)),
    # The zip archive's comment, after its length.
    "map": (b"\x00\x00", lambda digest: b"\x20\x00%b %b" % (_MARK, digest)),
    "png": (_PNG_END, lambda digest: _png_chunk(b"tEXt%b\x00%b" % (_MARK, digest)) + _PNG_END),
    # A comment block.
    "gif": (b";", lambda digest: b"\x21\xfe\x20%b %b\x00;" % (_MARK, digest)),
    # A `free` box, which players skip.
    "mp4": (b"", lambda digest: b"\x00\x00\x00\x28free%b %b" % (_MARK, digest)),
}
"""For each form: how its files end, and the ending that takes that one's place and holds the checksum."""
_TEXT_FORMS = ("c", "python", "html", "latex", "policy")


def sealed(data: bytes, form: str) -> bytes:
    """Return `data` with its checksum at the end, where readers of that form skip it."""
    if form == "policy":
        digest = checksum(json.loads(data))
    else:
        digest = hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:_DIGITS]
    ending, seal = _SEALS[form]
    return data.removesuffix(ending) + seal(digest.encode())


def write_output(path: Path, data: bytes, form: str) -> None:
    """Write a file with its checksum. `form` is "csv", or one that can be sealed."""
    if form == "csv":
        write_table(path, lambda file: file.write(data))
    else:
        with replacing(path.resolve()) as file:
            file.write(sealed(data, form))


def write_table(path: Path, write: Callable[[IO[bytes]], object]) -> None:
    """Write a CSV file. It has no comment that every reader skips, so its checksum goes in a hidden file."""
    with replacing(path.resolve()) as file:
        write(file)
    with replacing(_checksum_file(path)) as file:
        file.write(_table_checksum(path))


def check_replaceable(path: Path, force: bool, is_own: Callable[[Path], bool] | None = None) -> None:
    """Refuse a path that cannot be written, or whose file would be a loss. Call it before the work.

    `is_own` takes the place of `is_own_output`, for a command that may replace other files.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"--out should name a file, and {path} is not one.")
    check_folder_exists(path)
    try:
        if force or not path.exists() or not path.stat().st_size or (is_own or is_own_output)(path):
            return
    except OSError as error:
        raise InputError(f"Cannot read {path}, which would be replaced: {error.strerror}.") from None
    raise InputError(
        f"{path} already exists, and is not recognised as an unedited output of toddle. "
        "Choose another name, or replace it with --force (force=True in Python)."
    )


def renew_output(path: Path, data: bytes, form: str) -> None:
    """Write one of the outputs in a run's folder, and keep an edited one that was there."""
    _keep_if_edited(path, data)
    # A link is replaced, since the file behind it lies outside the run.
    if path.is_symlink():
        path.unlink()
    write_output(path, data, form)


def remove_output(path: Path) -> None:
    """Remove one of the outputs in a run's folder, if it is there. An edited one is kept under another name."""
    _keep_if_edited(path, b"")
    path.unlink(missing_ok=True)
    _checksum_file(path).unlink(missing_ok=True)


def is_own_output(path: Path) -> bool:
    """Return whether the file's checksum shows that toddle wrote it, and that nobody has edited it since."""
    if (beside := _checksum_file(path)).is_file() and beside.read_bytes() == _table_checksum(path):
        return True
    if path.stat().st_size > _LARGEST_SEALED_BYTES:
        return False
    data = path.read_bytes()
    as_text = data.replace(b"\r\n", b"\n")  # Git on Windows changes line ends.
    return any(_seal_holds(as_text if form in _TEXT_FORMS else data, form) for form in _SEALS)


def _seal_holds(data: bytes, form: str) -> bool:
    ending, seal = _SEALS[form]
    blank = seal(b"0" * _DIGITS)
    with suppress(ValueError, RecursionError):  # An edited policy may no longer be JSON.
        return data.startswith(blank[:8], -len(blank)) and sealed(data[: -len(blank)] + ending, form) == data
    return False


def _checksum_file(table: Path) -> Path:
    table = table.resolve()
    return table.with_name(f".{table.name}.checksum")


def _table_checksum(path: Path) -> bytes:
    """Return a checksum that is the same whatever the line ends."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for block in iter(lambda: file.read(2**20), b""):
            digest.update(block.replace(b"\r", b""))
    return digest.hexdigest()[:_DIGITS].encode()


def _keep_if_edited(path: Path, replacement: bytes) -> None:
    """Move an edited file aside. One with no checksum is no loss if it equals its replacement."""
    try:
        if not path.is_file() or is_own_output(path) or path.read_bytes() == replacement:
            return
        (folder := path.parent / _KEPT_FOLDER).mkdir(exist_ok=True)
        names = chain([path.name], (f"{path.stem}-{copy}{path.suffix}" for copy in count(2)))
        kept = path.rename(next(folder / name for name in names if not (folder / name).exists(follow_symlinks=False)))
    except OSError as error:
        raise RunError(f"Cannot keep {path}, which may have been edited: {error.strerror}.") from error
    say(f"{path} may have been edited, so it is kept as {kept}.")
