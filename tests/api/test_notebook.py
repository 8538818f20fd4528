"""In a real Jupyter kernel."""

import pytest

nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")

CELLS = [
    "import time, pandas, toddle\n"
    "run = toddle.evolve('CartPole-v1', generations=3, seed=0, callback=lambda _: time.sleep(0.3))\n"
    "run",
    "run.figures()['champion-returns']",
    "pandas.DataFrame(run.history)",
]


def test_a_run_shows_a_bar_then_a_summary_a_figure_and_a_table(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS])
    client, updates = nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}), []
    process = client.process_message

    def watch(message, *rest):
        updates.append(str(message["content"]))
        return process(message, *rest)

    client.process_message = watch
    client.execute()
    search, figure, table = ([output.get("data", {}) for output in cell.outputs] for cell in notebook.cells)
    assert any("<progress" in update for update in updates)
    assert "<progress" not in str(search)
    assert "Champion" in search[-1]["text/html"]
    assert ["image/png" in shown for shown in figure] == [True]
    assert "<th>diversity</th>" in table[0]["text/html"]
