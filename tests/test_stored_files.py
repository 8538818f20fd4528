"""Every reader, on the samples in tests/samples: whole, as people save them, and damaged.

The samples were written by the release that defined each format. Never regenerate one; add the next version beside it.
"""

import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import toddle
from toddle import InputError
from toddle.biped.robot import Robot
from toddle.studies.design.file import read_study
from toddle.studies.playing.prepare import prepare

SAMPLES = Path(__file__).parent / "samples" / "version-1"
RUNS = ["guess", "evolve", "study"]


@pytest.fixture
def samples(tmp_path):
    return Path(shutil.copytree(SAMPLES, tmp_path / "mes expériences"))


def whole_run(folder):
    run = toddle.load_run(folder)
    store = run.store
    data = [store.table(name) for name in store.record.tables] + [store.get(name) for name in store.record.arrays]
    return store.record, [{name: values.tobytes() for name, values in arrays.items()} for arrays in data]


def acting_policy(path):
    policy = toddle.Policy.load(path)
    policy.act(policy.observation_space.build().sample())
    return policy.stored()


def study_cells(path):
    with prepare(read_study(path), {"quiet": True}) as prepared:
        return prepared.design.cells


READERS = {
    **{f"{name}/run.json": lambda path: whole_run(path.parent) for name in RUNS},
    "evolve/policy.json": acting_policy,
    "robot.toml": Robot.load,
    "study.toml": study_cells,
}


@pytest.mark.parametrize(("name", "version"), [*product(RUNS, range(1, 7)), ("train", 6)])
def test_a_stored_run_opens_whole_and_goes_on(tmp_path, name, version):
    samples = shutil.copytree(SAMPLES.with_name(f"version-{version}"), tmp_path / "mes expériences")
    stored = json.loads((samples / name / "run.json").read_text())["summary"]
    run = toddle.load_run(samples / name)
    assert run.summary == {"run": str(samples / name), **stored}
    assert run.figures()
    total = {"guess": {"samples": 40}, "evolve": {"budget": 600}, "train": {"generations": 3}, "study": {"seeds": 3}}[
        name
    ]
    assert toddle.resume(run, report=False, **total).options.items() >= total.items()
    record = json.loads((samples / name / "run.json").read_text())
    assert (record["version"], record["first_version"]) == (7, version)


def test_a_newer_state_of_an_older_run_opens_with_its_champion(tmp_path):
    """A run that was being extended holds a second record and a second policy, each with its own version."""
    folder = shutil.copytree(SAMPLES.with_name("version-4") / "guess", tmp_path / "guess")
    record, policy = (json.loads((folder / name).read_text()) for name in ("run.json", "policy.json"))
    del record["checksum"], policy["checksum"]
    policy["genome"][0] = 7.0
    np.savez(folder / "data" / "policy-000000.npz", json=np.frombuffer(json.dumps(policy).encode(), np.uint8))
    newer = record | {"arrays": record["arrays"] | {"policy": 0}}
    (folder / "run.json").write_text(json.dumps(record | {"successors": [newer]}))
    assert toddle.load_run(folder).policy.genome[0] == 7


def test_a_stored_masked_policy_still_needs_its_mask():
    policy = toddle.Policy.load(SAMPLES.with_name("version-5") / "masked.json")
    assert [policy.act([0], mask) for mask in ([1, 1, 1], [1, 1, 0], [0, 1, 0])] == [2, 0, 1]
    with pytest.raises(InputError, match="needs the task's mask"):
        policy.act([0])


def test_a_stored_seed_still_means_the_same_networks_and_starts(samples):
    stored = toddle.load_run(samples / "guess")
    again = toddle.guess(**stored.options)
    np.testing.assert_array_equal(again.policy.genome, stored.policy.genome)
    np.testing.assert_allclose(again.returns, stored.returns, rtol=1e-3)


def test_a_stored_policy_still_earns_its_score(samples):
    champion = toddle.load_run(samples / "evolve").summary["champion"]
    assert (
        champion["low"]
        < toddle.evaluate(samples / "evolve" / "policy.json", episodes=5000, seed=0)["score"]
        < champion["high"]
    )


@pytest.mark.parametrize("name", READERS)
def test_as_windows_saves_it(samples, name):
    (samples / name).write_text((SAMPLES / name).read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")
    assert READERS[name](samples / name) == READERS[name](SAMPLES / name)


@pytest.mark.parametrize("name", [name for name in READERS if name != "study.toml"])
def test_a_newer_version_is_refused_by_name(samples, name):
    text = (SAMPLES / name).read_text(encoding="utf-8")
    (samples / name).write_text(text.replace('"version": 1', '"version": 9').replace("version = 1", "version = 9"))
    with pytest.raises(InputError, match=f"{Path(name).name}.*version.* 9"):
        READERS[name](samples / name)


JUNK = [
    b"",
    b"0",
    b"-1",
    b"1e999",
    b"99999999999999999999",
    b"nan",
    b"null",
    b"true",
    b'"x"',
    b"[]",
    b"{}",
    b"\xff",
    b"\0",
]


@st.composite
def damaged(draw, content):
    """Cut short, with some bytes replaced, or with a whole value replaced."""
    kind, junk = draw(st.sampled_from(["cut", "bytes", "value"])), draw(st.sampled_from(JUNK))
    start = draw(st.randoms(use_true_random=True)).randrange(len(content))
    if kind == "cut":
        return content[:start]
    if kind == "bytes":
        return content[:start] + junk + content[start + draw(st.integers(0, 20)) :]
    before, after = content[:start].rpartition(b"\n")[0], content[start:].partition(b"\n")[2]
    line = content[len(before) : len(content) - len(after)].strip(b"\n")
    key = line[: max(line.find(b":"), line.find(b"=")) + 1]
    return b"\n".join([before, key + junk + b"," * line.endswith(b","), after])


@pytest.mark.parametrize("name", [*READERS, "guess/data/returns-000000.npz"])
@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_damage_gives_a_message_and_never_another_run(samples, name, data):
    """Files that people write may still make sense after a change. A run either is as it was, or is refused."""
    read = READERS.get(name, lambda path: whole_run(path.parents[1]))
    (samples / name).write_bytes(data.draw(damaged((SAMPLES / name).read_bytes())))
    try:
        found = read(samples / name)
    except InputError as error:
        assert len(str(error)) < 1000
    else:
        assert name.endswith((".toml", "policy.json")) or found == read(SAMPLES / name)
