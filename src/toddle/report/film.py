"""Encoding footage as GIF or MP4."""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from toddle.core.errors import InputError, require
from toddle.core.files import check_folder_exists
from toddle.core.outputs import write_output
from toddle.engines.camera import Footage

_PALETTE_FRAMES = 4
_LAST_FRAME_MS = 700
"""The film pauses for this long before it loops."""


def gif(footage: Footage, most_bytes: int | None = None, comment: bytes = b"") -> bytes:
    """Encode a looping GIF. To fit `most_bytes`, it gives up frames and then size."""
    frames, fps = footage.frames, footage.fps
    # With one palette, a frame is stored as its difference from the last.
    swatch = np.concatenate([frame[::2, ::2] for frame in frames[:: max(1, len(frames) // _PALETTE_FRAMES)]])
    palette = Image.fromarray(swatch).quantize(255, Image.Quantize.MAXCOVERAGE)
    images = [Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
    while True:
        file = BytesIO()
        durations = [max(20, 10 * round(100 / fps))] * (len(images) - 1) + [_LAST_FRAME_MS]
        images[0].save(
            file,
            "GIF",
            save_all=True,
            append_images=images[1:],
            duration=durations,
            loop=0,
            optimize=False,
            comment=comment,
        )
        if most_bytes is None or file.tell() <= most_bytes:
            return file.getvalue()
        if fps >= 15 or images[0].width < 100:
            images, fps = images[::2], fps / 2
        else:
            width, height = (max(1, round(0.7 * side)) for side in images[0].size)
            images = [image.resize((width, height), Image.Resampling.NEAREST) for image in images]


def mp4(footage: Footage) -> bytes:
    """Encode H.264. It needs sides of even length, so an odd one is padded."""
    height, width = footage.frames[0].shape[:2]
    with TemporaryDirectory() as folder:
        path, size = Path(folder, "film.mp4"), (width + width % 2, height + height % 2)
        writer = require("imageio_ffmpeg", "film").write_frames(
            path, size, fps=footage.fps, macro_block_size=2, ffmpeg_log_level="error"
        )
        writer.send(None)
        for frame in footage.frames:
            writer.send(np.pad(frame, [(0, height % 2), (0, width % 2), (0, 0)], "edge"))
        writer.close()
        return path.read_bytes()


def film_writer(path: Path) -> Callable[[Footage], None]:
    """Return a function that writes footage to `path`. A path that cannot work is refused before any filming."""
    encoders: dict[str, Callable[[Footage], bytes]] = {".gif": gif, ".mp4": mp4}
    encode = encoders.get(path.suffix.lower())
    if encode is None or path.is_dir():
        raise InputError(f"--out should name a .gif or .mp4 file, not {path}.")
    check_folder_exists(path)
    if encode is mp4:
        require("imageio_ffmpeg", "film")

    return lambda footage: write_output(path, encode(footage), path.suffix.lower()[1:])
