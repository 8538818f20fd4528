import shutil
import zipfile

import numpy as np
import pytest

from toddle import InputError
from toddle.runs.folder import check_room
from toddle.runs.store import Record, Store

RECORD = Record(command="guess", options={})


@pytest.mark.parametrize("on_disk", [True, False])
def test_tables_grow_and_arrays_are_replaced(tmp_path, on_disk):
    with Store.create(RECORD, tmp_path / "run" if on_disk else None) as store:
        for n in range(3):
            store.append("rows", value=[n, n])
            store.put("state", value=n)
            store.commit(progress={"n": np.int64(n), "best": -np.inf})
    copy = Store.open(store.copy_to(tmp_path / "copy").folder)
    assert copy.table("rows")["value"].tolist() == [0, 0, 1, 1, 2, 2]
    assert copy.get("state")["value"] == 2
    assert copy.record.progress == {"n": 2, "best": None}
    assert len(list((copy.folder / "data").iterdir())) == 4


def test_what_was_not_committed_does_not_count(tmp_path):
    with Store.create(RECORD, tmp_path) as store:
        store.put("state", value=1)
        store.commit()
        store.append("rows", value=[1])
        store.put("state", value=2)
        seen = Store.open(tmp_path)
    assert (seen.table("rows"), seen.get("state")["value"]) == ({}, 1)


def test_one_writer_at_a_time(tmp_path):
    with Store.create(RECORD, tmp_path), pytest.raises(InputError, match="Another process"):
        Store.open(tmp_path, write=True)
    Store.open(tmp_path, write=True).close()


def test_a_pickle_in_the_data_is_not_loaded(tmp_path):
    with Store.create(RECORD, tmp_path) as store:
        store.append("rows", value=[1])
        np.savez(next((tmp_path / "data").iterdir()), value=np.array([{}], object))
        with pytest.raises(InputError, match="damaged"):
            store.table("rows")


def test_a_refused_record_leaves_the_folder_unlocked(tmp_path):
    Store.create(RECORD, tmp_path).close()
    whole = (file := tmp_path / "run.json").read_bytes()
    file.write_bytes(whole[:-9])
    with pytest.raises(InputError) as kept:
        Store.open(tmp_path, write=True)
    file.write_bytes(whole)
    Store.open(tmp_path, write=True).close()
    assert "cannot be read" in str(kept.value)


def test_a_resumed_run_needs_room_only_for_the_rest(monkeypatch, tmp_path):
    with Store.create(RECORD, tmp_path / "run") as store:
        store.append("rows", value=np.zeros(8000, np.uint8))
    usage = shutil.disk_usage(tmp_path)._replace(free=3000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    check_room(store.folder, 10_000)
    for folder, needed in ((store.folder, 12_000), (tmp_path / "new", 10_000)):
        with pytest.raises(InputError, match="of disk is free"):
            check_room(folder, needed)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_while_an_archive_is_written_stays_an_interruption(tmp_path, monkeypatch):
    opened, open_member = [], zipfile.ZipFile.open

    def interrupted(*arguments, **keywords):
        opened.append(open_member(*arguments, **keywords))
        raise KeyboardInterrupt

    monkeypatch.setattr(zipfile.ZipFile, "open", interrupted)
    with Store.create(Record(command="guess", options={}), tmp_path / "run") as store, pytest.raises(KeyboardInterrupt):
        store.put("champion", returns=[1.0])
    assert not list((tmp_path / "run" / "data").iterdir())
