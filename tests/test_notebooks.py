import nbformat
import pytest
from nbconvert.preprocessors import ExecutePreprocessor
from notebook_cells import check_notebook, code_of
from support import BARE

from workbench.core.resources import NOTEBOOKS

IN_JUPYTER = NOTEBOOKS / "03_batching.ipynb"  # whose exercise sends a class from a cell to a worker
OTHERS = [path for path in sorted(NOTEBOOKS.glob("*.ipynb")) if path != IN_JUPYTER]


@pytest.mark.parametrize("path", OTHERS, ids=lambda path: path.name)
def test_a_notebook_runs_top_to_bottom_draws_and_leaves_its_exercise_unsolved(
    path, tmp_path, tiny_models, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WORKBENCH_QUICK", "1")
    check_notebook(code_of(path.read_text("utf-8")))


def test_a_notebook_runs_in_a_jupyter_kernel(tmp_path, tiny_models, monkeypatch):
    monkeypatch.setenv("WORKBENCH_QUICK", "1")
    notebook = nbformat.read(IN_JUPYTER, as_version=4)
    ExecutePreprocessor(timeout=600).preprocess(notebook, {"metadata": {"path": tmp_path}})
    shown = [out["data"] for cell in notebook.cells for out in cell.get("outputs", ()) if "data" in out]
    assert any("application/vnd.plotly.v1+json" in data for data in shown)
    (marks,) = [data["text/plain"] for data in shown if "NOT YET" in data.get("text/plain", "")]
    assert "expected" in marks  # and so not an error in the starting code


def test_a_reply_and_its_trace_draw_themselves_with_text_as_text(bench, tenant):
    reply = bench.ask("<script>x</script>", BARE, tenant=tenant)
    for html in (reply._repr_html_(), reply.trace._repr_html_()):
        assert 'data-stage="generate"' in html and "&lt;script&gt;" in html and "<script>" not in html
    assert "wb-answer" in reply._repr_html_().partition("</style>")[2]
