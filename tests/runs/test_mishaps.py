"""Stops, full disks and neighbours lose nothing, and leave nothing that misleads."""

import errno
import json
import os
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import toddle
from toddle import InputError, RunError
from toddle.core import validation
from toddle.core.errors import UnsoundResultsError
from toddle.core.files import replacing
from toddle.core.spaces import describe
from toddle.core.task_spec import TaskSpec
from toddle.experiments.setup import new_folder
from toddle.policy.architecture import Architecture
from toddle.report import build
from toddle.runs.store import Record, Store

FULL_TRIAL = True

SMALL = {"samples": 4, "episodes": 2, "final_episodes": 4, "seed": 0, "quiet": True}


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.fixture
def run(tmp_path):
    return toddle.guess("CartPole-v1", out=tmp_path / "run", report=False, **SMALL)


def test_an_interrupted_extension_leaves_the_run_as_it_finished(run, monkeypatch, capsys):
    (run.folder / "report.html").write_text("the page of the finished run")
    with monkeypatch.context() as stop, pytest.raises(KeyboardInterrupt):
        stop.setattr(Store, "put", raising(KeyboardInterrupt))
        toddle.resume(run, samples=8)
    stopped = toddle.load_run(run.folder)
    assert "without its unfinished extension" in capsys.readouterr().err
    assert (stopped.summary, stopped.options, len(stopped.returns)) == (run.summary, run.options, 4)
    np.testing.assert_array_equal(stopped.policy.genome, run.policy.genome)
    assert (run.folder / "report.html").read_text() == "the page of the finished run"
    assert len(toddle.resume(run.folder, report=False).returns) == 8
    assert not (run.folder / "report.html").exists()


@pytest.mark.usefixtures("blank_figures")
def test_resume_writes_the_report_that_a_stop_prevented(tmp_path, monkeypatch):
    with monkeypatch.context() as stop, pytest.raises(KeyboardInterrupt):
        stop.setattr(build, "write_report", raising(KeyboardInterrupt))
        toddle.guess("CartPole-v1", out=tmp_path, **SMALL)
    toddle.resume(tmp_path)
    assert (tmp_path / "report.html").exists()


def test_runs_started_together_choose_different_folders():
    assert len({new_folder("guess", "CartPole-v1") for _ in range(4)}) == 4


def test_two_writers_of_one_file_both_succeed(tmp_path):
    with replacing(tmp_path / "page") as first, replacing(tmp_path / "page") as second:
        first.write(b"first")
        second.write(b"the second")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"first"]


@pytest.mark.parametrize(
    "start", [lambda run, out: run.save(out), lambda run, out: toddle.guess(**run.options, out=out)]
)
def test_a_disk_that_is_full_at_the_first_write_leaves_no_folder(run, tmp_path, monkeypatch, start):
    monkeypatch.setattr(os, "fsync", raising(OSError(errno.ENOSPC, "No space left on device")))
    with pytest.raises(RunError, match="No space"):
        start(run, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_folder_whose_run_was_killed_before_its_first_commit_is_taken_again(tmp_path):
    (tmp_path / "data").mkdir()
    for name in (".lock", ".0a1b.partial"):
        (tmp_path / name).touch()
    assert toddle.guess("CartPole-v1", out=tmp_path, report=False, **SMALL).store.record.finished


def test_a_folder_that_a_run_has_just_claimed_is_not_taken(tmp_path, monkeypatch):
    monkeypatch.setattr(Store, "commit", lambda self: None)
    record = Record(command="guess", options={})
    with Store.create(record, tmp_path), pytest.raises(InputError, match="Another process"):
        Store.create(record, tmp_path)


def test_returns_that_a_check_has_discredited_are_never_used(run):
    with pytest.raises(UnsoundResultsError), Store.open(run.folder, write=True):
        raise UnsoundResultsError("Its environments share state.")
    for use in (toddle.load_run, toddle.resume, toddle.write_report, toddle.evaluate):
        with pytest.raises(InputError, match="share state"):
            use(run.folder)
    assert json.loads((run.folder / "run.json").read_text())["summary"] == run.store.record.summary
    assert toddle.Policy.load(run.folder).stored() == run.policy.stored()


def test_the_limit_on_a_files_size_spares_toddles_own(run, tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "MAX_FILE_BYTES", 100)
    assert toddle.load_run(run.folder).policy.stored() == run.policy.stored()
    assert toddle.load_run(Path(__file__).parents[1] / "samples" / "version-1" / "evolve").policy
    (tmp_path / "other.json").write_text(json.dumps({"numbers": list(range(100))}))
    with pytest.raises(InputError, match="the limit is"):
        toddle.Policy.load(tmp_path / "other.json")


def test_a_camera_adds_only_its_weights_to_a_policy_file(tmp_path):
    camera, actions = describe(spaces.Box(0, 255, (48, 64, 3), np.uint8)), describe(spaces.MultiBinary(1))
    network = Architecture(inputs=camera.size, outputs=1)
    toddle.Policy(TaskSpec(name="Eye-v0"), network, camera, actions, np.zeros(network.size)).save(tmp_path / "p.json")
    assert (tmp_path / "p.json").stat().st_size < 7 * network.size + 1000
