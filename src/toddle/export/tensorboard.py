"""TensorBoard's event files, written with tensorboardX's messages and checksum.

Its own writers hold events back for a while, so a killed run would leave a gap in its log.
"""

import math
import struct
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toddle.core.errors import require

FOLDER = "tensorboard"


class EventLog:
    """A new event file in a run's folder. It takes the place of what earlier files hold from `first_step` on."""

    def __init__(self, run: Path, first_step: int) -> None:
        self._event = require("tensorboardX.proto.event_pb2", "tensorboard").Event
        self._checksum = require("tensorboardX.record_writer", "tensorboard").masked_crc32c
        (run / FOLDER).mkdir(exist_ok=True)
        # TensorBoard reads the files in the order of their names.
        self._file = (run / FOLDER / f"events.out.tfevents.{time.time_ns()}").open("xb", buffering=0)
        self._write(file_version="brain.Event:2")
        self._write(step=first_step, session_log={"status": "START"})

    def add(self, step: int, scalars: Mapping[str, float]) -> None:
        """Write those of the scalars that are finite in float32."""
        values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items() if math.fabs(value) < 3.4e38]
        self._write(step=step, summary={"value": values})

    def close(self) -> None:
        self._file.close()

    def _write(self, **fields: Any) -> None:
        event = self._event(wall_time=time.time(), **fields).SerializeToString()
        parts = struct.pack("<Q", len(event)), event
        self._file.write(b"".join(part + struct.pack("<I", self._checksum(part)) for part in parts))
