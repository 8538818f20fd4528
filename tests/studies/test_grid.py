"""Study files: what they mean, and what is refused before any work."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toddle
from toddle.studies.design.file import PRESETS, read_study
from toddle.studies.design.grid import StudyGrid
from toddle.studies.playing.prepare import prepare

FILE = """\
title = "Does depth help? Ça dépend"
seeds = 3
baseline = { method = "guess", hidden = "none" }

[options]
task = "CartPole-v1"
budget = 100
max_steps = 50

[vary]
hidden = [[], [5, 5]]

[[variant]]
method = "microbial"
settings = { sigma = 0.3 }

[[variant]]
method = "guess"
"""


def design(folder, text, **overrides):
    (file := folder / "walkers.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    with prepare(read_study(file), {"seed": 0, **overrides}) as prepared:
        return prepared.design


def test_variants_are_crossed_with_the_grid_and_compared_with_the_baseline(tmp_path):
    found = design(tmp_path, FILE)
    assert [cell.label for cell in found.cells] == [
        "hidden none, microbial, sigma 0.3",
        "hidden none, guess",
        "hidden 5,5, microbial, sigma 0.3",
        "hidden 5,5, guess",
    ]
    assert found.cells[2].options["settings"]["sigma"] == 0.3
    assert found.pairs() == [(0, 1), (2, 1), (3, 1)]
    assert len({seed for cell in range(4) for seed in found.repeat_seeds(cell, range(1000))}) == 4000


def test_a_file_as_people_save_and_type_it_is_the_same_study(tmp_path):
    (odd := tmp_path / "my études").mkdir()
    typed = FILE.replace("max_steps", "max-steps").replace("100", "1e2").replace("[[], [5, 5]]", '["none", "5x5"]')
    saved, clean = design(odd, typed.replace("\n", "\r\n").encode("utf-8-sig")), design(tmp_path, FILE)
    assert (saved.title, saved.cells, saved.tasks) == (clean.title, clean.cells, clean.tasks)


@pytest.mark.parametrize(
    "axis",
    ["settings.sigma = [0.1, 0.2]", '"settings.sigma" = [0.1, 0.2]', "settings = [{sigma = 0.1}, {sigma = 0.2}]"],
)
def test_settings_and_task_arguments_vary_and_only_cells_of_one_task_are_compared(tmp_path, axis):
    text = '[options]\ntask = "Pendulum-v1"\nmethod = "microbial"\nsettings = {population = 6}\n[vary]\n'
    found = design(tmp_path, f"{text}env-args.g = [5.0, 10.0]\n{axis}")
    settings = [(cell.options["settings"]["population"], cell.options["settings"]["sigma"]) for cell in found.cells]
    assert settings == [(6, 0.1), (6, 0.2)] * 2
    assert [found.name(cell) for cell in (0, 3)] == ["Pendulum-v1 (g 5), sigma 0.1", "Pendulum-v1 (g 10), sigma 0.2"]
    assert found.pairs() == [(0, 1), (2, 3)]


def test_an_option_given_takes_the_place_of_its_axis(tmp_path):
    found = design(tmp_path, FILE.replace(', hidden = "none"', ""), hidden=3, task="Acrobot-v1")
    assert [(cell.options["hidden"], cell.options["task"]) for cell in found.cells] == [([3], "Acrobot-v1")] * 2


def test_a_task_given_merges_the_variants_that_named_tasks():
    cells = StudyGrid(read_study("oller2020"), {"task": "Pendulum-v1"}).cells()
    assert [(cell.options.hidden, cell.options.max_steps) for cell in cells] == [
        ((), None),
        ((4,), None),
        ((4, 4), None),
    ]


def test_a_task_at_its_own_limit_is_the_same_task(tmp_path):
    assert design(tmp_path, '[options]\ntask = "CartPole-v1"\n[[variant]]\n[[variant]]\nmax_steps = 500').pairs() == [
        (0, 1)
    ]


HUGE = "prior_scale = " + str([1.0 + n for n in range(1000)]) + "\nepisodes = " + str(list(range(1, 1001)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hidden = [[]", "hiden = [[]", r'walkers.toml: \[vary\] has no option "hiden". Did you mean "hidden"\?'),
        ("seeds", "seds", r'walkers.toml: "seds" is not known here. Did you mean "seeds"'),
        ("seeds = 3", 'seeds = "many"', r"walkers.toml: seeds: should be a valid integer"),
        ("seeds = 3", "seeds = 1e5", r"limit of 200,000 repeats"),
        ("budget = 100", "seeds = 5", r"\[options\] has no option \"seeds\". Move it to the top"),
        ("budget = 100", "samples = 5", r'needs command = "guess"'),
        ("budget = 100", "budget = true", r"\[options\]: budget: should be a whole number"),
        ("budget = 100", "max-steps = 9", r'\[options\] gives "max_steps" twice'),
        ("[[], [5, 5]]", "[]", r"\[vary\] hidden should be a list of values to try"),
        ("[[], [5, 5]]", '"5,5"', r"\[vary\] hidden should be a list of values to try"),
        ("[[], [5, 5]]", "[[], [0]]", r"\[vary\]: hidden.0: should be greater"),
        ("[[], [5, 5]]", "[[], [2000, 2000]]", r'the cell "hidden 2000,2000, microbial.*the limit is 1,000,000'),
        ("hidden = [[], [5, 5]]", HUGE, r"\[vary\] makes 2,000,000 cells; the limit is 2,000"),
        ("hidden = [[], [5, 5]]", "seed = [1, 2]", r'\[vary\] cannot set "seed"'),
        ("hidden = [[], [5, 5]]", 'method = ["cma"]', r'\[\[variant\]\] 1 sets "method", which \[vary\] also sets'),
        ("sigma", "sigmaa", r'\[\[variant\]\] 1: Settings of microbial: "sigmaa" is not known here. Did you mean'),
        ('method = "guess"\n', 'method = "gess"\n', r'\[\[variant\]\] 2: method: "gess" is not known'),
        ('{ method = "guess"', '{ method = "es"', r"baseline matches no cell"),
        ("CartPole-v1", "CartPol-v1", r'walkers.toml: \[options\]: There is no task "CartPol-v1"'),
        ('task = "CartPole-v1"', "", r"names no task"),
        ("seeds = 3", 'metric = "distance"', r'metric "distance" is not a metric of CartPole-v1'),
        ("seeds = 3", 'metric = "episodes_to_solve"', r"needs a threshold or a target"),
        ("seeds = 3", "seeds = ", r"walkers.toml cannot be read as TOML.*line 2"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_by_place_and_leaves_nothing(tmp_path, old, new, message):
    (file := tmp_path / "walkers.toml").write_text(FILE.replace(old, new), encoding="utf-8")
    with pytest.raises(toddle.InputError, match=message):
        toddle.study(file, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_too_many_comparisons_and_too_little_room_are_refused():
    many = {"options": {"task": "CartPole-v1"}, "vary": {"budget": list(range(100, 400))}}
    with pytest.raises(toddle.InputError, match="44,850 comparisons"):
        toddle.study(many)
    with pytest.raises(toddle.InputError, match="GB of memory is free"):
        toddle.study("difficulty", task="CartPole-v1", samples=10**9, episodes=10**6)


@given(
    st.integers(0, len(FILE)),
    st.integers(0, 40),
    st.sampled_from(["", "[", "0", '"x"', "=[]\n", "={}\n", "\n[vary]\n"]),
)
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, start, length, filling):
    (file := tmp_path_factory.mktemp("damaged") / "s.toml").write_text(FILE[:start] + filling + FILE[start + length :])
    try:
        cells = StudyGrid(read_study(file), {}).cells()
    except toddle.InputError as error:
        assert "s.toml" in str(error)
    else:
        assert cells


@pytest.mark.parametrize(
    ("name", "cells"),
    {
        "difficulty": 48,
        "furuta2021": 10,
        "furuta2021-pooled": 280,
        "oller2020": 15,
        "shepherd2021": 10,
        "shepherd2021-distance": 10,
        "mujoco": 18,
        "ladder": 3,
    }.items(),
)
def test_presets_are_valid(name, cells):
    assert len(PRESETS) == 8
    assert (
        len(StudyGrid(read_study(name), {"task": "CartPole-v1"} if name in ("difficulty", "ladder") else {}).cells())
        == cells
    )


@pytest.mark.parametrize(
    ("study", "remedy"),
    [
        ({"task": "CartPole-v1"}, r"Move it under \[options\]"),
        ({"variant": {"method": "cma"}}, "two brackets"),
        ({"baseline": "guess"}, 'method = "guess"'),
        ({"vary": {"seed": [1, 2]}}, "seeds = N"),
    ],
)
def test_usual_slips_get_their_remedy(study, remedy):
    with pytest.raises(toddle.InputError, match=remedy):
        toddle.study(study)


def test_an_axis_may_be_an_array():
    grid = StudyGrid(
        read_study({"options": {"task": "CartPole-v1"}, "vary": {"prior_scale": np.linspace(1, 2, 3)}}), {}
    )
    assert [cell.options.prior_scale for cell in grid.cells()] == [1, 1.5, 2]
