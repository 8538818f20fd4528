"""Results as a LaTeX table, which real LaTeX compiles."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import toddle
from toddle.analysis.results_table import Result, ResultsTable, TaskResults
from toddle.cli import main
from toddle.export.latex import escaped, latex_table, printable

SAMPLES = Path(__file__).parents[1] / "samples"
NAMES = [r"\input{x}", "[a] 5% & $x$", "*^~#<>|", "a--b^^41", "é σ 日", "W" * 30]
PAPER = r"\documentclass[twocolumn]{article}\begin{document}Before.\input{table}\input{wide}After.\end{document}"
needs_tex = pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX")


def compiled(path):
    """The text of the PDF. Nothing may stick out of its column or its page."""
    command = ["pdflatex", "-no-shell-escape", "-halt-on-error", "-interaction=nonstopmode", path.name]
    done = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and not re.search("Overfull|too large", done.stdout), done.stdout
    return subprocess.check_output(["pdftotext", "-layout", path.with_suffix(".pdf"), "-"], text=True)


@needs_tex
def test_a_table_compiles_alone_and_in_a_paper_and_names_stay_text(tmp_path):
    values = {name: Result(-1234.5, -1500.1, -1000.2, ("0.2% reach it",), bold=True) for name in NAMES}
    rows = [TaskResults(name, values, -100.0, name) for name in [*NAMES[:2], "dm_control/cartpole-swingup_sparse-v0"]]
    (tmp_path / "table.tex").write_text(latex_table(ResultsTable(NAMES, rows, None, NAMES[:-1])), encoding="ascii")
    (tmp_path / "wide.tex").write_text(latex_table(ResultsTable(NAMES, rows[:1], None, [])), encoding="ascii")
    (tmp_path / "paper.tex").write_text(PAPER)
    alone, paper = compiled(tmp_path / "table.tex"), compiled(tmp_path / "paper.tex")
    for text in (r"\input{x}", "[a] 5% & $x$", "#<>|", "a--b", "<U+65E5>", "[−1500,", "−1000]"):
        assert text in alone
    assert "After." in paper and paper.count("−1000]") == (3 + 1) * len(NAMES)


@needs_tex
def test_baselines_a_guess_and_an_outside_method_stand_side_by_side(tmp_path):
    columns = ["Random actions", "Constant action", "Best guess", "PPO"]
    values = dict.fromkeys(columns, Result(-0.2, -0.56, -0.03, ("0.13% reach it",)))
    rows = [TaskResults("dm_control/cartpole-balance-v0", values, 950.0, "success, any step")]
    (tmp_path / "table.tex").write_text(latex_table(ResultsTable(columns, rows, None, [])))
    assert re.search(r"(−0.20 +){3}−0.20", compiled(tmp_path / "table.tex"))


@needs_tex
@pytest.mark.parametrize("methods", [2, 6])
def test_a_long_name_is_not_broken_inside_a_word(tmp_path, methods):
    values = {f"method {number}": Result(0.5, 0.25, 0.75) for number in range(methods)}
    rows = [TaskResults("popgym-PositionOnlyCartPoleEasy-v0", values, None, "")]
    (tmp_path / "table.tex").write_text(latex_table(ResultsTable(list(values), rows, None, [])))
    assert "PositionOnlyCartPoleEasy" in compiled(tmp_path / "table.tex")


@given(st.text())
def test_no_text_becomes_a_command_of_its_own(text):
    code = escaped(printable(text))
    rest = re.sub(
        r"\$(-|\\[A-Za-z]+|\^\\circ)\$|\\texttt\{\\char\d+\}|\\[a-zA-Z]+\{\}|\\.\{\w\}|\\[#$%&_{}]|\{\}", "", code
    )
    assert code.isascii() and not set(rest) & set("\\#$%&_{}^~\n")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("command", ["guess", "evolve", "study"])
def test_every_stored_run_has_a_table_with_its_score(tmp_path, version, command):
    run = toddle.load_run(SAMPLES / f"version-{version}" / command)
    score = run.summary["cells"][0]["iqm"] if command == "study" else run.summary["champion"]["score"]
    text = toddle.write_export(run, tmp_path / "table.tex").read_text().replace("$-$", "-")
    assert any(float(number) == pytest.approx(score, rel=0.01) for number in re.findall(r"& (-?[\d.]+) ", text))


def test_the_command_prints_a_table_and_replaces_only_one_that_nobody_edited(tmp_path, capsys):
    run, path = str(SAMPLES / "version-2/study"), tmp_path / "table.tex"
    with pytest.raises(SystemExit, match="0"):
        main(["export", run, "--to", "latex"])
    for _ in range(2):
        toddle.write_export(run, path)
    assert path.read_text().startswith(printed := capsys.readouterr().out) and r"\begin{tabular}" in printed
    path.write_text(path.read_text().replace("tab:toddle", "tab:mine"))
    with pytest.raises(toddle.InputError, match="--force"):
        toddle.write_export(run, path)
