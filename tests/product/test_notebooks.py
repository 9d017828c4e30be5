from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


def test_the_notebooks_run_in_one_kernel_and_show_predictions(tmp_path):
    cells = [cell for file in NOTEBOOKS for cell in nbformat.read(file, as_version=4).cells]
    settings = [cell for cell in cells if "parameters" in cell.metadata.get("tags", ())]
    assert len(settings) == len(NOTEBOOKS) == 4
    for cell in settings:
        cell.source += '\nIMAGES, LENGTH, EPOCHS = 12, "epochs=1", 1'
    notebook = nbformat.v4.new_notebook(cells=cells)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    assert sum('alt="prediction"' in data.get("text/html", "") for data in shown) == 4
    assert any("image/png" in data for data in shown)
