"""A file that the user names is replaced only if toddle wrote it, or with `force`."""

import csv
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import toddle
from toddle import InputError
from toddle.biped.commands.adapt import GAITS
from toddle.core.outputs import is_own_output, remove_output, sealed

SAMPLES = Path(__file__).parent / "samples" / "version-1"
RUN = SAMPLES / "guess"
WRITERS = {
    **dict.fromkeys(
        [".h", ".py", ".onnx", ".csv", ".tex"], lambda out, **force: toddle.write_export(RUN, out, **force)
    ),
    **dict.fromkeys([".gif", ".mp4"], lambda out, **force: toddle.replay(RUN, out, seed=0, **force)),
    ".json": lambda out, **force: toddle.Policy.load(RUN).save(out, **force),
    ".npz": lambda out, **force: toddle.write_export(GAITS, out, **force),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_users_file_needs_force_and_toddles_own_does_not(tmp_path, suffix):
    out = tmp_path / f"maze{suffix}"
    out.write_text("a week of work")
    with pytest.raises(InputError, match="--force"):
        WRITERS[suffix](out)
    assert out.read_text() == "a week of work"
    WRITERS[suffix](out, force=True)
    assert is_own_output(out)
    assert {file.name for file in tmp_path.iterdir()} == {out.name, *[".maze.csv.checksum"] * (suffix == ".csv")}
    written = out.read_bytes()
    digit = written.index(b"1", len(written) // 2)
    out.write_bytes(written[:digit] + b"2" + written[digit + 1 :])
    with pytest.raises(InputError, match="--force"):
        WRITERS[suffix](out)


@pytest.mark.parametrize("suffix", [".h", ".py"])
@pytest.mark.parametrize("edit", [lambda text: text + "# mine\n", lambda text: text.replace("reset", "begin", 1)])
def test_an_edited_export_is_the_users(tmp_path, suffix, edit):
    out = toddle.write_export(RUN, tmp_path / f"policy{suffix}")
    out.write_text(edit(out.read_text()))
    with pytest.raises(InputError, match="--force"):
        toddle.write_export(RUN, out)


@pytest.mark.parametrize("suffix", [".h", ".py", ".csv", ".json"])
def test_other_line_ends_are_no_edit(tmp_path, suffix):
    out = toddle.write_export(RUN, tmp_path / f"policy{suffix}")
    written = out.read_bytes()
    out.write_bytes(written.replace(b"\n", b"\r\n"))
    assert toddle.write_export(RUN, out).read_bytes() == written


@pytest.mark.parametrize("name", ["guess", "evolve", "study", "guess study"])
def test_every_table_of_a_new_run_is_recognised_until_it_is_annotated(tmp_path, name):
    small = {"hidden": "none", "final_episodes": 5, "quiet": True}
    run = {
        "guess": lambda: toddle.guess("CartPole-v1", samples=5, episodes=2, **small),
        "evolve": lambda: toddle.evolve("CartPole-v1", generations=2, **small),
        "study": lambda: toddle.study(
            {"seeds": 2, "vary": {"bias": [True, False]}}, task="CartPole-v1", budget=50, **small
        ),
        "guess study": lambda: toddle.study({"command": "guess", "seeds": 2}, task="CartPole-v1", samples=5, **small),
    }[name]()
    for table in ("cells", "repeats", "comparisons") if "study" in name else run.store.record.tables:
        out = toddle.write_export(run, tmp_path / f"{table}.csv", table=table)
        assert is_own_output(out), table
        out.write_bytes(out.read_bytes().rstrip() + b",the good one\n")
        assert not is_own_output(out), table


def test_an_output_with_no_checksum_may_have_been_edited():
    files = [*(SAMPLES / "outputs").iterdir(), *(SAMPLES / "study").glob("*.csv"), RUN / "policy.json"]
    assert [file.name for file in files if is_own_output(file)] == []


def test_an_edited_policy_still_loads(tmp_path):
    data = json.loads(toddle.write_export(RUN, out := tmp_path / "policy.json").read_text())
    data["genome"][0] = 0.5
    out.write_text(json.dumps(data, indent=1) + "\n")
    assert toddle.Policy.load(out).genome[0] == 0.5 and not is_own_output(out)


def test_a_study_goes_on_and_keeps_each_edited_file(tmp_path):
    options = {"task": "CartPole-v1", "budget": 20, "hidden": "none", "final_episodes": 2, "method": "guess"}
    folder = toddle.study({"seeds": 1}, **options, out=tmp_path / "run", report=False, quiet=True).folder
    cells, policy = folder / "cells.csv", folder / "policies/cell-0.json"
    cells.write_bytes(annotated := cells.read_bytes().replace(b"\r\n", b",mine\r\n"))
    policy.write_text("not even JSON")
    toddle.resume(folder, seeds=2, report=False, quiet=True)
    assert (folder / "kept/cells.csv").read_bytes() == annotated
    assert (folder / "policies/kept/cell-0.json").read_text() == "not even JSON" and is_own_output(policy)
    (row,) = csv.DictReader(cells.read_text("utf-8-sig").splitlines())
    assert row["repeats"] == "2" and "mine" not in row
    cells.write_text("a second edit")
    remove_output(cells)
    # As an earlier release left it.
    (folder / ".repeats.csv.checksum").unlink()
    toddle.load_run(folder).with_report(False)
    assert sorted(file.name for file in (folder / "kept").iterdir()) == ["cells-2.csv", "cells.csv"]


def test_a_policy_never_replaces_a_run_or_the_file_behind_a_link(tmp_path):
    record = Path(shutil.copy(RUN / "run.json", tmp_path))
    (tmp_path / "link.json").symlink_to(record)
    for name in ("run.json", "link.json"):
        with pytest.raises(InputError, match="--force"):
            toddle.Policy.load(RUN).save(tmp_path / name)


def test_readers_skip_the_checksum(tmp_path):
    onnx = pytest.importorskip("onnx")
    onnx.checker.check_model(model := onnx.load(toddle.write_export(RUN, tmp_path / "policy.onnx")))
    assert model.metadata_props[-1].key == "toddle checksum"
    (tmp_path / "film.gif").write_bytes(sealed((SAMPLES / "outputs" / "film.gif").read_bytes(), "gif"))
    with Image.open(tmp_path / "film.gif") as film:
        assert film.n_frames == 3
    assert is_own_output(tmp_path / "film.gif")
    Image.fromarray(np.eye(3, dtype=np.uint8)).save(picture := tmp_path / "picture.png")
    picture.write_bytes(sealed(picture.read_bytes(), "png"))
    with Image.open(picture) as image:
        image.verify()
    with zipfile.ZipFile(toddle.write_export(GAITS, tmp_path / "map.npz")) as archive:
        assert archive.comment.startswith(b"toddle checksum") and archive.testzip() is None
