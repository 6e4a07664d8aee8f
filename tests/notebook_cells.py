"""Run a notebook's cells in this process, where the encoders are loaded already."""

import ast
import json

from plotly.graph_objects import Figure

from workbench import Workbench


def code_of(notebook_text):
    cells = json.loads(notebook_text)["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def shown_by(cells):
    """What Jupyter would show: the value of each cell's last line, and what the cells pass to `display`."""
    shown = []
    names = {"__name__": "__main__", "display": lambda *values: shown.extend(values)}
    try:
        for cell in cells:
            code = ast.parse(cell)
            last = code.body.pop() if isinstance(code.body[-1], ast.Expr) else None
            exec(compile(code, "<cell>", "exec"), names)
            if last:
                shown.append(eval(compile(ast.Expression(last.value), "<cell>", "eval"), names))
    finally:
        for value in names.values():
            if isinstance(value, Workbench):
                value.close()
    return shown


def check_notebook(cells):
    """It draws, and its exercise is unsolved, as against broken."""
    shown = shown_by(cells)
    figures = [value for value in shown if isinstance(value, Figure)]
    assert figures and all(figure.to_json() for figure in figures)
    others = [value for value in shown if not isinstance(value, Figure)]
    assert all(value._repr_html_() for value in others if hasattr(value, "_repr_html_"))
    (marks,) = [repr(value) for value in others if "NOT YET" in repr(value)]
    assert "expected" in marks
