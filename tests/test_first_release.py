"""Going on with runs that the first release began. `unbroken.json` holds what that release got without a stop."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import toddle
from toddle import InputError
from toddle.studies.playing import sizing

STOPPED = Path(__file__).parent / "samples" / "version-1" / "stopped"
UNBROKEN = json.loads((STOPPED / "unbroken.json").read_text())
KEY = "not-a-real-key-0001"
AGAIN = {"task": "tasks.py:Aim", "workers": 1, "report": False}


@pytest.fixture(autouse=True)
def copies(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STOPPED, tmp_path / "stopped"))


def files_with_key(folder):
    return [file for file in Path(folder).rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]


def test_a_guess_goes_on_as_it_would_have():
    run = toddle.resume("guess", **AGAIN)
    np.testing.assert_allclose(run.returns, UNBROKEN["guess"], atol=1e-6)
    assert toddle.load_run("guess").store.record.first_version == 1


def test_a_study_stopped_within_a_repeat_goes_on_and_drops_its_secret(monkeypatch, capsys):
    monkeypatch.setattr(sizing, "group_size", lambda setup: 0)  # as for repeats so long that each has its own folder
    assert files_with_key("study")
    assert KEY not in repr(toddle.load_run("study").options)
    study = toddle.resume("study", **AGAIN | {"task": "study.toml"})
    np.testing.assert_allclose([row["mean"] for row in study.table("repeats")], UNBROKEN["study"], atol=1e-6)
    assert study.store.record.finished and not files_with_key("study")
    assert "today's rules" in capsys.readouterr().err


def test_a_stored_secret_is_asked_for_again_and_dropped():
    with pytest.raises(InputError, match="--env-arg api_key="):
        toddle.resume("secret", **AGAIN)
    toddle.resume("secret", env_args={"api_key": KEY}, **AGAIN)
    assert not files_with_key("secret")


def test_a_native_run_says_how_it_differs(capsys):
    before = toddle.load_run("native").returns
    run = toddle.resume("native", report=False)
    np.testing.assert_array_equal(run.returns[: len(before)], before)
    assert run.summary["engine"] == "native" and "same distribution" in capsys.readouterr().err


def test_a_lost_infinity_is_not_extended_unless_none_was_meant():
    stored = Path("inf/run.json").read_bytes()
    with pytest.raises(InputError, match='None in "cap"'):
        toddle.resume("inf", **AGAIN)
    with pytest.raises(InputError, match="keeps its arguments"):
        toddle.resume("inf", env_args={"cap": np.inf}, **AGAIN)
    assert Path("inf/run.json").read_bytes() == stored
    assert toddle.resume("inf", env_args={"cap": None}, **AGAIN).store.record.finished


def test_a_run_that_took_a_types_limits_for_bounds_is_not_extended_but_its_policy_acts_as_before():
    with pytest.raises(InputError, match="limits of float32"):
        toddle.resume("bounds", samples=8, **AGAIN)
    np.testing.assert_allclose(toddle.Policy.load("bounds").act([0.5]), UNBROKEN["bounds"]["action"], rtol=1e-6)
    score = toddle.evaluate("bounds", "tasks.py:Aim", episodes=50, seed=0, workers=1)["score"]
    assert 0.1 < score / UNBROKEN["bounds"]["score"] < 10


def test_an_interrupted_extension_loses_the_summary_from_before_it():
    record = json.loads(Path("bounds/run.json").read_text())
    del record["checksum"]
    Path("bounds/run.json").write_text(json.dumps(record | {"finished": False}))
    assert toddle.load_run("bounds").summary == {"run": "bounds"}
