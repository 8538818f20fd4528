"""The cache gives back what was made for the same key, and whatever goes wrong with it costs only time."""

import errno
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import llvmlite
import numpy as np
import pytest
from llvmlite import binding

from toddle.lanes import cache, lookup, sin
from toddle.lanes.cache import cached, cached_program, encoded
from toddle.lanes.control import LookupTable, loop, when
from toddle.lanes.llvm import assembler, machine
from toddle.lanes.llvm.layout import Layout
from toddle.lanes.operations import BOOL, FLOAT32
from toddle.lanes.program import Program
from toddle.lanes.values import lane

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no owners' modes")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TODDLE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/compiled"


def is_hit(*key, data=b"what was made"):
    made = []
    assert cached(key, lambda: made.append(True) or data) == data
    return not made


def test_only_the_same_key_hits():
    keys = [(b"a", b"b"), (b"ab",), (b"ab", b""), (b"a", b"c"), (0.0,), (-0.0,), (0,)]
    assert [is_hit(*key) for key in keys * 2] == [False] * len(keys) + [True] * len(keys)


def test_it_can_be_turned_off(tmp_path, monkeypatch):
    monkeypatch.setenv("TODDLE_CACHE", "off")
    monkeypatch.chdir(tmp_path)
    assert [is_hit(1), is_hit(1)] == [False, False]
    assert not any(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no variable that moves the user's cache")
def test_by_default_it_is_private_in_the_users_cache_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("TODDLE_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    is_hit(1)
    (entry,) = (tmp_path / "toddle/compiled").iterdir()
    assert (entry.parent.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:10],
        lambda data: data[:32],
        lambda data: data[:-1],
        lambda data: data + b"\0",
        lambda data: bytes(len(data)),
        lambda data: bytes([data[0] ^ 1]) + data[1:],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    ],
)
def test_a_damaged_entry_is_made_again(folder, damage):
    is_hit(1)
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [is_hit(1), is_hit(1)] == [False, True]


def test_an_entry_is_not_served_under_anothers_name(folder):
    is_hit(1)
    (first,) = folder.iterdir()
    is_hit(2, data=b"other")
    (second,) = set(folder.iterdir()) - {first}
    second.replace(first)
    assert not is_hit(1)


def test_a_file_or_a_folder_in_the_way_is_left_alone(folder):
    is_hit(1)
    (entry,) = folder.iterdir()
    entry.unlink()
    entry.mkdir()
    assert not is_hit(1)
    assert list(folder.iterdir()) == [entry]
    shutil.rmtree(folder)
    folder.write_text("mine")
    assert not is_hit(1)
    assert folder.read_text() == "mine"


def test_the_folder_may_be_removed_at_any_moment(folder):
    assert cached([1], lambda: shutil.rmtree(folder) or b"made") == b"made"
    assert [is_hit(1), is_hit(1)] == [False, True]


def refuse(monkeypatch, code, *functions):
    """Modes would not do, since root may write anywhere."""

    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    for owner, name in functions:
        monkeypatch.setattr(owner, name, fail)


def test_a_read_only_cache_still_serves(monkeypatch):
    is_hit(1)
    with monkeypatch.context() as patch:
        refuse(patch, errno.EROFS, (os, "utime"), (os, "unlink"), (os, "mkdir"), (tempfile, "mkstemp"))
        assert [is_hit(1), is_hit(2), is_hit(2)] == [True, False, False]


def test_a_full_disk_leaves_no_partial_entry(folder, monkeypatch):
    refuse(monkeypatch, errno.ENOSPC, (os, "replace"))
    assert not is_hit(1)
    assert not any(folder.iterdir())


def test_ctrl_c_while_writing_is_passed_on_and_leaves_nothing(folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        is_hit(1)
    assert not any(folder.iterdir())


@posix
@pytest.mark.parametrize("shared", ["folder", "entry", "owner"])
def test_what_another_user_could_have_written_is_not_served(folder, monkeypatch, shared):
    is_hit(1)
    if shared == "owner":
        monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    else:
        (folder if shared == "folder" else next(folder.iterdir())).chmod(0o770)
    assert not is_hit(1)


@pytest.mark.parametrize(("bound", "most"), [("_MOST_BYTES", 3 * 1032), ("_MOST_ENTRIES", 3)])
def test_the_least_recently_used_go_first_and_other_files_stay(folder, monkeypatch, bound, most):
    def use(key):
        for path in folder.glob("*"):
            os.utime(path, (0, path.stat().st_mtime - 10))
        return is_hit(key, data=bytes(1000))

    monkeypatch.setattr(cache, bound, most)
    folder.mkdir(0o700, parents=True)
    others = {folder / "notes.txt", folder / f"{'a' * 64}.txt"}
    for path in (*others, folder / f"{'a' * 64}.killed.partial"):
        path.write_bytes(bytes(1032))
    assert [use(key) for key in (1, 2, 3, 1, 4)] == [False, False, False, True, False]
    assert others < set(folder.iterdir())
    assert len(list(folder.iterdir())) == 5
    assert [use(key) for key in (1, 3, 4, 2)] == [True, True, True, False]


def test_two_processes_can_write_read_and_trim_at_once(folder):
    script = """
from toddle.lanes import cache
cache._MOST_ENTRIES = 3
print(flush=True)
input()
for turn in range(150):
    data = bytes([key := turn * turn % 7]) * 100_000
    assert cache.cached([key], lambda: data) == data
"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    processes = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        os.write(process.stdin.fileno(), b"\n")
    assert [(process.communicate()[1], process.returncode) for process in processes] == [(b"", 0)] * 2
    assert 1 <= len(list(folder.iterdir())) <= 3


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A stand-in for toddle's source, as a process finds it when it starts."""
    for name in ("core/errors.py", "lanes/llvm/lowering.py", "physics/solver.py"):
        (path := tmp_path / "toddle" / name).parent.mkdir(parents=True)
        path.write_text("x = 1")
    monkeypatch.setattr(cache, "_ROOT", tmp_path / "toddle")
    monkeypatch.setattr(cache, "_IMPORTED_SOURCE", cache._source())
    return tmp_path / "toddle"


@pytest.mark.parametrize("name", ["core/errors.py", "lanes/llvm/lowering.py", "physics/solver.py"])
def test_an_edit_to_toddle_misses_and_a_process_from_before_it_keeps_nothing(source, name):
    is_hit(1)
    (source / name).write_text("x = 2")
    assert [is_hit(2), is_hit(2)] == [False, False]
    cache._IMPORTED_SOURCE = cache._source()
    assert [is_hit(1), is_hit(1)] == [False, True]


def test_without_its_source_toddle_keeps_nothing(source):
    shutil.rmtree(source)
    cache._IMPORTED_SOURCE = cache._source()
    assert [is_hit(1), is_hit(1)] == [False, False]


def test_the_source_that_is_hashed_is_toddles_own():
    assert cache._IMPORTED_SOURCE == cache._source() is not None
    assert all((Path(machine.__file__).parents[2] / name).samefile(cache._ROOT / name) for name in cache._PACKAGES)


def test_a_stored_program_keeps_every_bit_and_its_count_of_operations():
    odd_nan = np.uint32(0xFFC00123).view(np.float32)

    def function(x, n):
        (y,) = loop(lambda y: (when(y > 0, lambda: [sin(y) * 0.1], [y], rare=True), y < n), [x], np.int64(7), 2.5)
        return [y + -0.0, lane(odd_nan), lane(-0.0), lane(2**63 + 1, np.uint64), (n > 2) | lane(False, bool), n * 3]

    program = Program.trace(function, [np.float32, np.int32])
    cached_program([1], lambda: (program, {"b": 1, "a": 2}))
    found, notes = cached_program([1], pytest.fail)
    assert list(notes.items()) == [("b", 1), ("a", 2)]
    assert found.equals(program)
    assert (found.input_types, found.operations) == (program.input_types, program.operations)


def looking_up(entries=range(10, 20), factor=3.0, turns=2):
    first, second = LookupTable(np.float32(entries)), LookupTable(np.arange(10, dtype=np.float32))
    return Program.trace(
        lambda x: loop(lambda y: ([y + lookup(first, x) * factor - lookup(second, x)], True), [0.0], turns), ["f4"]
    )


@pytest.fixture
def compiled(monkeypatch):
    """Runs a program on 0, 1 and 2 as a new process would, and lists the steps of compiling that this took."""
    steps = []
    for name in ("lower", "_assemble"):
        real = getattr(machine, name)
        monkeypatch.setattr(machine, name, lambda *x, name=name, real=real, **y: steps.append(name) or real(*x, **y))

    def run(program, width=4, output=2):
        steps.clear()
        layout = Layout((FLOAT32, BOOL, FLOAT32, FLOAT32))
        code = machine.compile_subroutine.__wrapped__(program, width, machine.Places(layout, 0, 0, (0,), 1, (output,)))
        return layout.run(code.address, width, [[0, 1, 2], True], None)(output).tolist(), [*steps]

    assert run(looking_up()) == ([60, 64, 68], ["lower", "_assemble"])
    return run


def test_machine_code_is_found_by_its_graph_and_linked_to_the_new_tables(compiled):
    programs = [looking_up(), looking_up()]
    assert encoded(programs[0])[1][0].address != encoded(programs[1])[1][0].address
    assert [compiled(program) for program in programs] == [([60, 64, 68], [])] * 2


def test_other_numbers_in_a_table_need_no_other_machine_code(compiled):
    assert compiled(looking_up(entries=range(20, 30))) == ([120, 124, 128], ["lower"])


def test_another_constant_loop_width_or_place_is_compiled_anew(compiled):
    anew = ["lower", "_assemble"]
    assert compiled(looking_up(factor=4.0)) == ([80, 86, 92], anew)
    assert compiled(looking_up(turns=3)) == ([90, 96, 102], anew)
    assert compiled(looking_up(), width=1) == ([60, 64, 68], anew)
    assert compiled(looking_up(), output=3) == ([60, 64, 68], anew)


def without_a_feature(features=assembler.host_features):
    found = features()
    found[max(name for name in found if found[name])] = False
    return found


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (binding, "get_host_cpu_name", lambda: ""),
        (assembler, "host_features", without_a_feature),
        (binding, "llvm_version_info", (99, 0, 0)),
        (llvmlite, "__version__", "99"),
        (np, "__version__", "99"),
        (sys, "version", "4.0"),
    ],
)
def test_another_cpu_or_library_is_compiled_for_anew(compiled, monkeypatch, owner, name, value):
    monkeypatch.setattr(owner, name, value)
    assert compiled(looking_up()) == ([60, 64, 68], ["lower", "_assemble"])
