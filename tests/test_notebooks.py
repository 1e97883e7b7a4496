"""Every notebook runs away from the checkout, and can be read without running it."""

import json
import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.paths import ROOT

pytestmark = pytest.mark.slow

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def plots(notebook):
    kinds = {"image/png", "image/svg+xml"}
    return sum(not kinds.isdisjoint(output.get("data", ())) for output in outputs(notebook))


def test_the_notebooks_are_found():
    assert "first-replay" in [path.stem for path in NOTEBOOKS]


@each_notebook
def test_it_is_stored_as_run_from_top_to_bottom_with_a_plot_and_no_error(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    assert plots(notebook)
    for output in outputs(notebook):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"


@each_notebook
def test_it_holds_no_path_of_the_machine_that_ran_it(path):
    notebook = nbformat.read(path, as_version=4)
    for output in outputs(notebook):
        output.get("data", {}).pop("image/png", None)  # base64 has slashes
    text = json.dumps(notebook).replace("\\n", " ")
    assert not re.findall(r"(?<![\w./])/(?:home|root|tmp|usr|var|work|Users)/\S*", text)


@each_notebook
def test_it_runs_in_an_empty_folder_and_draws_its_plots(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    stored = plots(notebook)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert plots(notebook) == stored
