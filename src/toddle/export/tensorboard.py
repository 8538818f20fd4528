"""TensorBoard's event files, which are protocol buffers in checksummed records.

Scalars need only a few fields, which are written here. The libraries that write them bring gRPC or load PyTorch.
"""

import math
import struct
import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path

FOLDER = "tensorboard"
_CASTAGNOLI, _MASK_DELTA = 0x82F63B78, 0xA282EAD8
_VERSION, _SUMMARY, _SESSION_LOG = 3, 5, 7
"""These are the numbers of an event's fields."""
_SESSION_START = b"\x08\x01"


class EventLog:
    """A new event file in a run's folder. It takes the place of what earlier files hold from `first_step` on."""

    def __init__(self, run: Path, first_step: int) -> None:
        (run / FOLDER).mkdir(exist_ok=True)
        # TensorBoard reads the files in the order of their names.
        self._file = (run / FOLDER / f"events.out.tfevents.{time.time_ns()}").open("xb", buffering=0)
        self._write(0, _field(_VERSION, b"brain.Event:2"))
        self._write(first_step, _field(_SESSION_LOG, _SESSION_START))

    def add(self, step: int, scalars: Mapping[str, float]) -> None:
        """Write those of the scalars that are finite in float32."""
        kept = {tag: value for tag, value in scalars.items() if math.fabs(value) < 3.4e38}
        values = (_field(1, tag.encode()) + struct.pack("<Bf", 0x15, value) for tag, value in kept.items())
        self._write(step, _field(_SUMMARY, b"".join(_field(1, value) for value in values)))

    def close(self) -> None:
        self._file.close()

    def _write(self, step: int, content: bytes) -> None:
        event = struct.pack("<Bd", 0x09, time.time()) + (b"\x10" + _varint(step) if step else b"") + content
        length = struct.pack("<Q", len(event))
        self._file.write(length + _checksum(length) + event + _checksum(event))


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


@cache
def _remainder(byte: int) -> int:
    for _ in range(8):
        byte = byte >> 1 ^ _CASTAGNOLI * (byte & 1)
    return byte


def _checksum(data: bytes) -> bytes:
    """Return the CRC-32C, rotated and offset as records have it."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ _remainder((crc ^ byte) & 255)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + _MASK_DELTA) % 2**32)
