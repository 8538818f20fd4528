"""What holds for every searcher."""

import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from searching import SCORE_METHODS, climb, searcher

from toddle.core.errors import InputError
from toddle.search.centred import CentredSettings
from toddle.search.methods import METHODS, parse_settings

OPTIMUM = np.array([1.0, 0.0, -1.0, 0.0, 1.0])


def bowl(genomes):
    return -((genomes - OPTIMUM) ** 2).sum(axis=1)


@pytest.mark.parametrize(
    ("method", "options", "evaluations", "distance"),
    [
        ("cma", {}, 4000, 1e-6),
        ("cma", {"diagonal": True}, 4000, 1e-6),
        ("es", {}, 10_000, 0.1),
        ("ars", {}, 5000, 0.2),
        ("pgpe", {}, 10_000, 0.1),
        ("microbial", {"sigma": 0.05}, 6000, 0.2),
        ("microbial-harvey", {"sigma": 0.05}, 4000, 0.2),
        ("hill-climb", {"sigma": 0.05}, 2000, 0.05),
        ("guess", {}, 20_000, 0.5),
        ("grid", {}, 243, 0.0),
    ],
)
def test_finds_a_known_optimum(method, options, evaluations, distance):
    best = climb(searcher(method, 5, **options), bowl, evaluations)
    assert np.linalg.norm(best - OPTIMUM) <= distance


@pytest.mark.parametrize("method", SCORE_METHODS)
def test_state_survives_a_file_without_pickle(method):
    first = searcher(method, 8)
    climb(first, lambda genomes: np.sin(genomes).sum(axis=1), 300)
    scores = first.ask().sum(axis=1)
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **first.state_arrays())
    second = searcher(method, 8)
    second.restore_state(dict(np.load(io.BytesIO(file.getvalue()), allow_pickle=False)))
    for _ in range(5):
        first.tell(scores), second.tell(scores)
        genomes = first.ask()
        np.testing.assert_array_equal(second.ask(), genomes)
        scores = genomes.sum(axis=1)


@pytest.mark.parametrize("method", SCORE_METHODS)
@pytest.mark.parametrize("score", [-200.0, -np.inf])
@pytest.mark.parametrize("origin", [False, True])
def test_equal_scores_never_break_or_end_a_search(method, score, origin):
    flat = searcher(method, 12, origin=np.ones(12) if origin and METHODS[method].takes_origin else None)
    for _ in range(30 if method == "grid" else 250):
        genomes = flat.ask()
        assert len(genomes) and np.isfinite(np.float32(genomes)).all()
        flat.tell(np.full(len(genomes), score))


@pytest.mark.parametrize("method", SCORE_METHODS)
def test_failures_repel_the_search(method):
    def cliff(genomes):
        return np.where(genomes[:, 0] > 1.2, -np.inf, bowl(genomes))

    assert np.linalg.norm(climb(searcher(method, 5), cliff, 3000) - OPTIMUM) < 1


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.sampled_from(SCORE_METHODS),
    st.integers(1, 6),
    st.lists(st.sampled_from([-np.inf, -3e38, -1.0, 0.0, 1e-300, 2.5, 3e38]), min_size=1, max_size=7),
)
def test_any_scores_leave_genomes_finite(method, size, scores):
    tried = searcher(method, size)
    for _ in range(12):
        genomes = tried.ask()
        assert genomes.shape[1] == size and np.isfinite(genomes).all()
        if len(genomes):
            tried.tell(np.resize(scores, len(genomes)))


@pytest.mark.parametrize("method", [name for name in SCORE_METHODS if METHODS[name].takes_origin])
def test_a_search_from_an_origin_starts_near_it(method):
    origin = np.array([30.0, -30.0, 0.0])
    assert np.abs(searcher(method, 3, origin=origin).ask() - origin).max() < 1.5


@pytest.mark.parametrize(
    ("method", "given", "message"),
    [
        ("cma", {"sigam": 1}, 'Did you mean "sigma"'),
        ("guess", {"sigma": 1}, '"sigma" is not known'),
        ("cma", {"sigma": 0}, "greater than 0"),
        ("cma", {"sigma": True}, "valid number"),
        ("microbial", {"population": 1}, "greater than or equal to 2"),
        ("microbial-harvey", {"crossover": 1.5}, "less than or equal to 1"),
        ("es", {"population": 7}, "should be even"),
        ("grid", {"values": [1, 1]}, "given once"),
    ],
)
def test_impossible_settings_are_refused(method, given, message):
    with pytest.raises(InputError, match=message):
        parse_settings(method, given)


def test_a_generation_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match="smaller population"):
        searcher("microbial", 100_000, population=100_000)
    with pytest.raises(InputError, match="diagonal=true"):
        searcher("cma", 100_000, diagonal=False)


def test_every_setting_is_in_the_manual():
    docs = Path(__file__).parents[2] / "docs"
    rows = (docs / "evolution.md").read_text(encoding="utf-8").splitlines()
    texts = {method: next(row for row in rows if row.startswith(f"| `{method}` |")) for method in SCORE_METHODS}
    shared = [row for row in rows if row.startswith(tuple(f"| `{name}` |" for name in CentredSettings.model_fields))]
    texts |= {method: texts[method] + "".join(shared) for method in ("cma", "es", "ars", "pgpe")}
    texts["map-elites"] = (docs / "map-elites.md").read_text(encoding="utf-8")
    for method, kind in METHODS.items():
        assert [name for name in kind.Settings.model_fields if f"`{name}`" not in texts[method]] == []
