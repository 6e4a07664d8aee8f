import ast
import base64
import io
import json
import re
import runpy

import nbformat
import pandas as pd
import plotly.express as px
import pytest
from notebook_cells import SHORTER, code_of, shortened, solutions_of, texts_shown_by
from PIL import Image
from support import BARE
from typer.testing import CliRunner

from workbench.animations import animation
from workbench.charts.markup import callout
from workbench.cli.main import commands
from workbench.cli.notebooks import copy_notebooks
from workbench.core.resources import NOTEBOOKS, PACKAGE, ROOT
from workbench.experiments.manifest import manifests

PATHS = sorted(NOTEBOOKS.glob("*.ipynb"))
ABSOLUTE_PATH = re.compile(r"(?<![\w.])/(home|Users|root|tmp|var|work|usr|opt|private)/|\b[A-Z]:\\\\\w")

each_notebook = pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)


@each_notebook
def test_a_notebook_runs_and_its_exercises_fail_as_given_and_pass_as_solved(
    path, tmp_path, tiny_models, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    text = path.read_text("utf-8")
    solutions = solutions_of(text)
    assert solutions
    shown = texts_shown_by(shortened(code_of(text), path.stem) + solutions)

    for report in shown[-len(solutions) :]:
        assert "Solved." in report.splitlines(), report
    unsolved = [report for report in shown if "NOT YET" in report]
    assert len(unsolved) == len(solutions), "each exercise starts unsolved, and has one solution"
    for report in unsolved:
        assert "expected" in report.lower(), report  # and so not an error in the starting code


@each_notebook
def test_a_notebook_opens_with_two_or_three_imports_and_holds_nothing_for_tests(path):
    cells = code_of(path.read_text("utf-8"))
    opening = ast.parse(cells[0]).body
    assert 2 <= len(opening) <= 3
    assert all(isinstance(statement, ast.Import | ast.ImportFrom) for statement in opening)
    assert not re.search(r"labs\.quick|import quick|quick=|WORKBENCH_QUICK|pytest", "\n".join(cells))


@each_notebook
def test_a_notebook_is_saved_with_results_that_a_repository_viewer_shows(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    counts = [cell.execution_count for cell in cells]
    assert counts == list(range(1, len(cells) + 1)), "save it with scripts/run_notebooks.py"

    outputs = [output for cell in cells for output in cell.outputs]
    assert not [output for output in outputs if output.output_type == "error"]
    assert not [output for output in outputs if output.get("name") == "stderr"]
    shown = [output.data for output in outputs if "data" in output]
    assert any("image/png" in data or "<table" in data.get("text/html", "") for data in shown)
    assert not [kind for data in shown for kind in data if kind.startswith("application/")]
    assert not any(re.search("<(script|iframe)", data.get("text/html", "")) for data in shown)

    texts = [output.get("text", "") for output in outputs]
    texts += [value for data in shown for kind, value in data.items() if kind.startswith("text/")]
    assert not ABSOLUTE_PATH.search(json.dumps(texts))


def test_every_exercise_has_its_solution_in_a_notebook():
    solutions = "\n".join(cell for path in PATHS for cell in solutions_of(path.read_text("utf-8")))
    solved = set(re.findall(r'check\("([^"]+)"', solutions))
    assert {name for lab in manifests().values() for name in lab.exercises} <= solved


def test_every_file_of_edits_has_its_notebook():
    assert {path.stem for path in SHORTER.glob("*.toml")} <= {path.stem for path in PATHS}


def test_saving_turns_what_needs_a_browser_into_pictures_and_drops_what_is_local(browser):
    script = runpy.run_path(str(ROOT / "scripts" / "run_notebooks.py"))
    table = {"text/html": pd.DataFrame({"a": [1]})._repr_html_(), "text/plain": "a"}
    drawn = [
        {script["PLOTLY"]: json.loads(px.bar(y=[1, 2]).to_json())},
        {"text/html": animation("token-bucket")._repr_html_()},
        {"text/html": callout("Note", "It has a style.")._repr_html_()},
    ]
    printed = [("stdout", "One "), ("stderr", "Careful!"), ("stdout", f"line\n\r50%\nIn {ROOT / 'data'}\n")]
    outputs = [{"output_type": "stream", "name": name, "text": text} for name, text in printed]
    outputs += [{"output_type": "display_data", "data": data} for data in [table, *drawn]]

    with browser.new_page() as page:
        text, kept, *pictures = script["viewable_outputs"](outputs, page)

    assert text["text"] == "One line\n"
    assert kept["data"] == table
    assert len(pictures) == len(drawn)
    for picture in pictures:
        assert set(picture["data"]) == {"image/png", "text/plain"}
        png = base64.b64decode(picture["data"]["image/png"])
        assert len(png) < 40_000
        assert len(Image.open(io.BytesIO(png)).getcolors()) > 8  # and so not blank


def test_a_reply_and_its_trace_draw_themselves_with_text_as_text(bench, tenant):
    reply = bench.ask("<script>x</script>", BARE, tenant=tenant)
    for html in (reply._repr_html_(), reply.trace._repr_html_()):
        assert 'data-stage="generate"' in html and "&lt;script&gt;" in html and "<script>" not in html
    assert "wb-answer" in reply._repr_html_().partition("</style>")[2]


def test_a_readers_copies_give_no_result_away_and_are_never_overwritten(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_HOME", str(tmp_path))
    monkeypatch.setattr("importlib.util.find_spec", lambda name: True)
    monkeypatch.setattr("subprocess.call", lambda command, cwd: 0)  # JupyterLab itself
    (folder := tmp_path / "notebooks").mkdir()
    (folder / "02_credits.ipynb").write_text("mine")
    assert CliRunner().invoke(commands, ["lab"]).exit_code == 0
    copy = nbformat.read(folder / "03_kv_cache.ipynb", as_version=4)
    assert copy.cells and not any(cell.get("outputs") for cell in copy.cells)
    assert (folder / "02_credits.ipynb").read_text() == "mine"


def test_a_readers_copies_link_only_to_what_jupyter_can_open(tmp_path):
    copy_notebooks(tmp_path)
    cells = [cell for path in tmp_path.iterdir() for cell in nbformat.read(path, as_version=4).cells]
    text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert links and set(links) <= {path.name for path in tmp_path.iterdir()}
    assert f"Rules (`{PACKAGE / 'cache' / 'rules.py'}`) object" in text
    assert f"Read `{PACKAGE / 'cache' / 'verify.py'}`, and" in text
