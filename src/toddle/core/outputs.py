"""Writing a file that the user names. It replaces only toddle's own output, unless the user insists."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from toddle.core.errors import InputError
from toddle.core.files import check_folder_exists, stored_format
from toddle.core.unsealed_outputs import is_first_release_output, is_own_table

_MARK = "toddle checksum"
_LARGEST_OUTPUT_BYTES = 2**28
"""The largest size of an export or a film. A larger file is someone else's, and is not read."""

_SEALS: dict[str, Callable[[bytes, bytes], bytes]] = {
    "c": lambda data, text: data + b"/* " + text + b" */\n",
    "python": lambda data, text: data + b"# " + text + b"\n",
    "latex": lambda data, text: data + b"% " + text + b"\n",
    # An entry of `metadata_props`, which is field 14 of the model. Protocol buffers may be joined end to end.
    "onnx": lambda data, text: data + b"\x72\x23\x0a\x0f" + text[:15] + b"\x12\x10" + text[-16:],
    # A comment block, before the byte that ends the file.
    "gif": lambda data, text: data[:-1] + b"\x21\xfe" + bytes([len(text)]) + text + b"\x00;",
    # A `free` box, which players skip.
    "mp4": lambda data, text: data + (8 + len(text)).to_bytes(4) + b"free" + text,
}


def sealed(data: bytes, form: str) -> bytes:
    """`data` with its checksum at the end, where readers of that form skip it. It shows later that nobody edited it."""
    digest = hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]
    return _SEALS[form](data, f"{_MARK} {digest}".encode())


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


def is_own_output(path: Path) -> bool:
    """Whether the file is a policy, an export or a film that toddle wrote, with no edit that can be seen."""
    if stored_format(path) == "toddle-policy" or is_own_table(path):
        return True
    if path.stat().st_size > _LARGEST_OUTPUT_BYTES:
        return False
    data = path.read_bytes()
    if _MARK.encode() not in data:
        return is_first_release_output(data)
    as_text = data.replace(b"\r\n", b"\n")  # Git on Windows changes line ends.
    return any(_seal_holds(as_text if form in ("c", "python", "latex") else data, form) for form in _SEALS)


def _seal_holds(data: bytes, form: str) -> bool:
    length = len(sealed(b";", form)) - 1
    content = data[: -length - 1] + b";" if form == "gif" else data[:-length]
    return sealed(content, form) == data
