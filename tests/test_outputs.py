"""A file that the user names is replaced only if toddle wrote it, or with `force`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import toddle
from toddle import InputError
from toddle.core.outputs import is_own_output, sealed

SAMPLES = Path(__file__).parent / "samples" / "version-1"
RUN = SAMPLES / "guess"
WRITERS = {
    **dict.fromkeys([".h", ".py", ".onnx", ".csv"], lambda out, **force: toddle.write_export(RUN, out, **force)),
    **dict.fromkeys([".gif", ".mp4"], lambda out, **force: toddle.replay(RUN, out, seed=0, **force)),
    ".json": lambda out, **force: toddle.Policy.load(RUN).save(out, **force),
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
    assert [file.name for file in tmp_path.iterdir()] == [out.name]


@pytest.mark.parametrize("suffix", [".h", ".py"])
@pytest.mark.parametrize("edit", [lambda text: text + "# mine\n", lambda text: text.replace("reset", "begin", 1)])
def test_an_edited_export_is_the_users(tmp_path, suffix, edit):
    out = toddle.write_export(RUN, tmp_path / f"policy{suffix}")
    out.write_text(edit(out.read_text()))
    with pytest.raises(InputError, match="--force"):
        toddle.write_export(RUN, out)


@pytest.mark.parametrize("suffix", [".h", ".py", ".csv"])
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


def test_the_first_releases_outputs_are_recognised():
    files = [*(SAMPLES / "outputs").iterdir(), *(SAMPLES / "study").glob("*.csv"), RUN / "policy.json"]
    assert [file.name for file in files if not is_own_output(file)] == []


@pytest.mark.parametrize("durations", [100, 700, [100, 100, 700], [100, 100, 1000]])
def test_a_users_own_gif_is_not_taken_for_an_old_film(tmp_path, durations):
    noise = np.random.default_rng(0).integers(0, 256, (3, 20, 20, 3), np.uint8)
    first, *rest = map(Image.fromarray, noise)
    first.save(tmp_path / "cat.gif", save_all=True, append_images=rest, duration=durations, loop=0)
    assert not is_own_output(tmp_path / "cat.gif")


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
