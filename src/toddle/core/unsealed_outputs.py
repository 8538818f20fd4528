"""Knowing by their shape the outputs that carry no checksum: CSV files, and whatever the first release wrote.

In doubt a file is not toddle's. The first release's MP4 files are like any other from FFmpeg, so none is recognised.
"""

import csv
import re
from pathlib import Path

_LONGEST_HEADER = 2**28
_RUN_HEADER = re.compile(
    rb"(sample,mean,steps(,return_\d+)++|generation,episodes,steps,seconds,best,mean,diversity,failures"
    rb"|fitness,moves,sonar_gain_mm,[\w,]+,observed_\d+)\r?\n"
)
_STUDY_HEADER = re.compile(
    rb"\xef\xbb\xbf(cell\r?\n|cell,(.+,)?task,(.+,)?label,repeats?,|metric,a_label,b_label,a,b,probability,"
    rb"|task,label,networks,episodes,steps,|label,repeats,(iqm,iqm_low|score,share),)"
)
_STUDY_VALUE = re.compile(r"[-+.\de]*|-?inf|nan|True|False")
_TITLE = rb"A [^\n]+ network for [^\n]*, exported by toddle\.\n"
_SOURCE = re.compile(rb'"""' + _TITLE + rb".*\n\nreset\(\)\n|/\* " + _TITLE + rb".*\n}\n\n#endif\n", re.DOTALL)
_ONNX_OPENING = b"\x08\x08\x12\x06toddle"
"""The format's version, then the producer's name."""
_GIF_PAUSE = 70
"""Hundredths of a second for which the last frame was shown."""


def is_own_table(path: Path) -> bool:
    """Whether the file has the header of one of toddle's CSV files, and text only where toddle writes it."""
    with path.open("rb") as file:
        if not file.read(10).startswith((b"sample,", b"generation", b"fitness,", b"\xef\xbb\xbf")):
            return False
        file.seek(0)
        header = file.readline(_LONGEST_HEADER)
        if _RUN_HEADER.fullmatch(header):
            return not any(
                block.translate(None, b"0123456789+-.e,\r\n") for block in iter(lambda: file.read(2**20), b"")
            )
    return bool(_STUDY_HEADER.match(header)) and _has_only_numbers_after_labels(path)


def _has_only_numbers_after_labels(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            names = next(rows := csv.reader(file))
            first = next((place + 1 for place, name in enumerate(names) if name in ("label", "b_label")), 0)
            numeric = [place for place in range(first, len(names)) if names[place] != "finding"]
            return all(len(row) == len(names) and all(_STUDY_VALUE.fullmatch(row[i]) for i in numeric) for row in rows)
        except csv.Error:
            return False


def is_first_release_output(data: bytes) -> bool:
    """Whether `data` is a C header, Python module, ONNX model or GIF as the first release wrote them."""
    if data.startswith(b"GIF89a"):
        return _is_first_release_gif(data)
    return data.startswith(_ONNX_OPENING) or bool(_SOURCE.fullmatch(data.replace(b"\r\n", b"\n")))


def _is_first_release_gif(data: bytes) -> bool:
    """Its frames all repeat one palette, and it pauses on the last. Equal frames were merged, with their times."""
    end = 13 + 3 * 2 ** (int.from_bytes(data[10:11]) % 8 + 1)
    frames = list(re.finditer(rb"\x00\x21\xf9\x04\x00(..)\x00\x00\x2c.{9}", data, re.DOTALL))
    if len(frames) < 2 or not all(data.startswith(data[13:end], frame.end()) for frame in frames[1:]):
        return False
    *times, last = (int.from_bytes(frame[1], "little") for frame in frames)
    step = min(times)
    return 0 < step < _GIF_PAUSE <= last and not any(time % step for time in (*times, last - _GIF_PAUSE))
