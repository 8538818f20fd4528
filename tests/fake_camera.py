"""A stand-in for picamera2, which cannot be imported without a Pi's libcamera.

It follows picamera2 0.3.38's source in the order of a format's bytes, the choice of the sensor's mode, and time-outs.
"""

import numpy as np
from PIL import Image

CHANNELS = {"BGR888": [0, 1, 2], "RGB888": [2, 1, 0]}
MODES = {(640, 480): 1280 / 3280, (1640, 1232): 1, (3280, 2464): 1}
"""The Camera Module 2's modes of 4:3, and the share of the view's width that each sees."""


class FakeCamera:
    """It is the `Picamera2` class and its one instance. `scene` gives the whole view, in red, green and blue."""

    sensor_resolution = (3280, 2464)

    def __init__(self, scene):
        self.scene, self.random = scene, np.random.default_rng(0)
        self.connected, self.closed, self.waiting = True, True, False
        self.fault, self.good_frames, self.last = None, 0, None
        """After so many good frames, the camera goes "silent" or "frozen"."""

    def __call__(self):
        self.closed = False
        return self

    def global_camera_info(self):
        return [{"Model": "imx219", "Num": 0}] * self.connected

    def create_preview_configuration(self, main, sensor=None, controls=None):
        return {"main": main, "sensor": sensor or {}}

    def start(self, config):
        self.main, wanted = config["main"], config["sensor"].get("output_size", config["main"]["size"])
        self.share = MODES[min(MODES, key=lambda size: abs(size[0] - wanted[0]))]

    def drop_frames(self, num_frames, wait=None):
        assert isinstance(wait, float), "it would wait for ever"

    def capture_array(self, name="main", wait=None):
        assert isinstance(wait, float), "it would wait for ever"
        self.good_frames -= 1
        if self.fault and self.good_frames < 0:
            if self.fault == "frozen":
                return self.last
            self.waiting = True
            raise TimeoutError
        view = Image.fromarray(self.scene())
        margins = np.array(view.size) * (1 - self.share) / 2
        frame = np.asarray(view.resize(self.main["size"], Image.Resampling.NEAREST, (*margins, *(view.size - margins))))
        noisy = frame + self.random.integers(-1, 2, frame.shape, np.int16)
        self.last = noisy.clip(0, 255).astype(np.uint8)[:, :, CHANNELS[self.main["format"]]]
        return self.last

    def cancel_all_and_flush(self):
        self.waiting = False

    def close(self):
        assert not self.waiting, "a capture is still queued"
        self.closed = True


def ball_ahead():
    frame = np.full((120, 160, 3), 120, np.uint8)
    frame[:15], frame[30:45, 70:85] = 220, (220, 20, 20)
    return frame
