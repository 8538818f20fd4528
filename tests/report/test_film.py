from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageSequence

from toddle.engines.camera import Footage
from toddle.report.film import film_writer, gif


def moving_bar(count=20, shape=(31, 45)):
    frames = np.full((count, *shape, 3), 255, np.uint8)
    for index, frame in enumerate(frames):
        frame[:, 2 * index : 2 * index + 6] = (200, 30, 30)
    return Footage(list(frames), fps=20, speed=1)


def test_a_gif_holds_the_frames_at_their_pace():
    footage = moving_bar()
    frames = ImageSequence.all_frames(Image.open(BytesIO(gif(footage))))
    assert np.abs(np.array([frame.convert("RGB") for frame in frames], int) - footage.frames).max() <= 4
    assert {frame.info["duration"] for frame in frames[:-1]} == {50}


def test_even_noise_fits_the_size_given():
    frames = list(np.random.default_rng(0).integers(256, size=(12, 100, 100, 3), dtype=np.uint8))
    data = gif(Footage(frames, fps=30, speed=1), most_bytes=15_000)
    assert len(data) <= 15_000
    assert Image.open(BytesIO(data)).n_frames > 1


def test_mp4_takes_odd_sizes(tmp_path):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    footage = moving_bar()
    film_writer(tmp_path / "a film.mp4")(footage)
    about, *frames = ffmpeg.read_frames(tmp_path / "a film.mp4")
    assert (about["size"], about["fps"], len(frames)) == ((46, 32), 20, 20)
    last = np.frombuffer(frames[-1], np.uint8).reshape(32, 46, 3)[:31, :45]
    assert np.abs(last.astype(int) - footage.frames[-1]).mean() < 8
