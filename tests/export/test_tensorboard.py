"""Event files, against bytes that TensorBoard's own `Event` and `RecordWriter` made."""

import struct
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from toy_tasks import Aim

import toddle
from toddle.export import tensorboard

THEIRS = """
    1800000000000000a37f4b22 09000000000000f83f1a0d627261696e2e4576656e743a32 2a28646c
    0f000000000000006d532b09 09000000000000f83f10013a020801 2967c289
    2700000000000000bbe1b146 09000000000000f83f1085808080202a160a0a0a03612f6215000020c00a080a0163150000e040 fe767311
"""


def test_the_bytes_are_tensorboards_own(tmp_path, monkeypatch):
    monkeypatch.setattr(tensorboard, "time", SimpleNamespace(time=lambda: 1.5, time_ns=lambda: 7))
    log = tensorboard.EventLog(tmp_path, 1)
    log.add(2**33 + 5, {"a/b": -2.5, "unknown": np.nan, "c": 7, "huge": -1e300})
    log.close()
    assert (tmp_path / "tensorboard" / "events.out.tfevents.7").read_bytes() == bytes.fromhex(THEIRS)


def test_a_run_logs_its_history_across_a_resume(tmp_path, without_workers):
    options = {"engine": "gym", "hidden": (), "final_episodes": 2, "seed": 0, "report": False, "log": "tensorboard"}
    toddle.evolve(Aim, generations=2, out=tmp_path / "run", **options)
    run = toddle.resume(tmp_path / "run", task=Aim, generations=3, report=False)
    files = [file.read_bytes() for file in sorted((tmp_path / "run" / "tensorboard").iterdir())]
    logged = [[struct.unpack_from("<f", part)[0] for part in data.split(b"score/mean\x15")[1:]] for data in files]
    means = np.float32(run.history["mean"]).tolist()
    assert logged == [means[:2], means[2:]]


def test_a_missing_extra_is_named_before_a_run_begins(tmp_path, monkeypatch, without_workers):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(toddle.InputError, match='needs the "tensorboard" extra'):
        toddle.evolve(Aim, engine="gym", log="tensorboard", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_it_needs_a_single_run_with_a_folder(without_workers):
    with pytest.raises(toddle.InputError, match="Give one with out"):
        toddle.evolve(Aim, engine="gym", log="tensorboard")
    with pytest.raises(toddle.InputError, match='cannot set "log"'):
        toddle.study({"options": {"task": "CartPole-v1", "log": "tensorboard"}})
