"""The first promise: programs that follow the last release's docs and notebooks run as they were written.

released/ef09175-docs.zip is `git archive` of that release's README, docs and notebooks.
"""

import pkgutil
import re
import shutil
import zipfile

import pytest
from notebook_cells import check_notebook, code_of
from support import python_blocks
from upstream import gateway

from workbench import Knobs, Workbench
from workbench.core.resources import DATA, ROOT
from workbench.experiments.sharing import shared

ARCHIVE = ROOT / "tests" / "released" / "ef09175-docs.zip"

with zipfile.ZipFile(ARCHIVE) as archive:
    TEXTS = {name: archive.read(name).decode() for name in archive.namelist() if not name.endswith("/")}


def is_unchanged(name):
    return (ROOT / name).exists() and code_of((ROOT / name).read_text("utf-8")) == code_of(TEXTS[name])


# test_notebooks.py runs those whose code is still today's.
CHANGED_NOTEBOOKS = [name for name in TEXTS if name.endswith(".ipynb") and not is_unchanged(name)]


@pytest.fixture(scope="module")
def docs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released docs")
    shutil.unpack_archive(ARCHIVE, folder)
    return folder / "docs"


def test_every_import_and_dotted_name_resolves():
    text = "\n".join(TEXTS.values())
    statements = set(re.findall(r"from workbench[\w.]* import [\w, ]+", text))
    names = set(
        re.findall(r"`(workbench\.(?:labs|charts|engine|gateway|safety|sim|training|ui)[\w.]*)", text)
    )
    assert len(statements) > 90 and len(names) > 12
    for statement in statements:
        if "workbench.labs.length" not in statement:  # the lab that the how-to has its reader write
            exec(statement, {})
    assert all(map(pkgutil.resolve_name, names))


@pytest.mark.parametrize("name", CHANGED_NOTEBOOKS)
def test_a_released_notebook_runs(name, tiny_models, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WORKBENCH_QUICK", "1")
    check_notebook(code_of(TEXTS[name]))


def test_the_experiment_of_its_how_to_runs_as_a_page_would_run_it(docs, tiny_settings):
    names = {}
    exec(python_blocks(docs / "add-a-lab.md")[0], names)
    with Workbench(**tiny_settings) as bench:
        timings = shared(names["Timing"], bench, names["LengthKnobs"](longest=16)).result()
    assert list(timings) == [4, 8, 16]


def test_the_examples_in_its_docs_run(docs, tiny_models, tiny_settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WORKBENCH_HOME", str(tiny_settings["home"]))
    examples = (DATA / "tuning" / "style.jsonl").read_bytes().splitlines(keepends=True)
    (tmp_path / "examples.jsonl").write_bytes(b"".join(examples[:4]))
    pages = ("api", "evaluation", "gateway", "planner", "prompts", "tuning")
    blocks = [block for page in pages for block in python_blocks(docs / f"{page}.md")]
    with Workbench() as bench, gateway() as (url, _):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("OPENAI_API_KEY", bench.create_key("acme", "pro"))
        prompts = bench.prompts()  # what the page on rollouts takes for granted
        prompts.create("support", "Be kind.")
        for base in (1, 2):
            prompts.save("support", f"Be kind, {base}.", base=base)
        prompts.grant("support", "reviewer", "reviewer")
        for version in (1, 3):
            bench.prompts(who="reviewer").approve("support", version)
        prompts.label("support", "prod", 1)
        for block in blocks:
            names = {"bench": bench, "Knobs": Knobs}
            exec(block, names)
            assert getattr(names.get("reply"), "outcome", "generated") in ("generated", "blocked")
    assert len(blocks) == 8
