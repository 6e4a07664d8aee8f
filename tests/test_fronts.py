"""The command line and the wheel."""

import io
import json
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch

import pytest
from browser import expect, serving, stage

from workbench.cli.main import main
from workbench.core.resources import ROOT
from workbench.experiments.recordings import read_recording
from workbench.settings import Settings

pytestmark = pytest.mark.slow


def workbench(*arguments):
    """In this process, which saves seconds a call. The wheel's test and the servers' start real ones."""
    out = io.StringIO()
    err = io.StringIO()
    line = patch("sys.argv", ["workbench", *map(str, arguments)])
    with redirect_stdout(out), redirect_stderr(err), line, pytest.raises(SystemExit) as ended:
        main()
    status, message = (1, ended.value.code) if isinstance(ended.value.code, str) else (ended.value.code, "")
    return subprocess.CompletedProcess(arguments, status or 0, out.getvalue(), err.getvalue() + message)


def test_ask_prints_the_answer_alone_on_stdout():
    result = workbench("ask", "What is the capital of France?", "--knob", "max_tokens=8", "--knob", "rag=off")
    assert result.returncode == 0 and "Paris" in result.stdout
    assert "first token" in result.stderr and "first token" not in result.stdout


def test_ask_prints_json():
    reply = json.loads(workbench("ask", "What is a KV cache?", "--json", "--knob", "max_tokens=8").stdout)
    assert (reply["outcome"], reply["usage"]["completion_tokens"]) == ("generated", 8)
    assert reply["citations"][0]["source"] == "kv-cache.md" and len(reply["trace"]) == 10


@pytest.mark.parametrize(
    ("arguments", "cause"), [([""], "empty"), (["Hi", "--knob", "top_k=0"], "top_k must")]
)
def test_ask_explains_bad_input_without_a_traceback(arguments, cause):
    result = workbench("ask", *arguments)
    assert result.returncode == 1 and cause in result.stderr and "Traceback" not in result.stderr


def test_keys_and_credit_from_the_command_line(tenant):
    key = workbench("keys", "create", "--tenant", tenant, "--tier", "pro").stdout
    assert len(key.split()) == 1
    assert (
        "$22.5" in workbench("credits", "grant", "--tenant", tenant, "--amount", "2.50", "--days", "3").stdout
    )
    assert (
        json.loads(workbench("credits", "invoice", "--tenant", tenant, "--json").stdout)["credit"]["granted"]
        == "22.5"
    )
    workbench("keys", "revoke", key.strip())
    assert f"revoked  {tenant}" in workbench("keys", "list").stdout
    assert "free, pro, enterprise" in workbench("keys", "create", "--tenant", "x", "--tier", "gold").stderr


def test_privacy_from_the_command_line(tenant):
    workbench("tenants", "set", "--tenant", tenant, "--hold", "--no-log")
    workbench("ask", "", "--tenant", tenant)
    assert json.loads(workbench("log", "--tenant", tenant).stdout)["outcome"] == "rejected"
    assert "legal hold" in workbench("tenants", "delete", "--tenant", tenant, "--yes").stderr
    workbench("tenants", "set", "--tenant", tenant, "--no-hold")
    assert workbench("tenants", "delete", "--tenant", tenant, "--yes").stdout == "Deleted.\n"


def test_documents_from_the_command_line(tenant, tmp_path):
    (tmp_path / "otters.txt").write_text("Otters hold hands.")
    (tmp_path / "empty.md").write_text("")
    added = workbench("docs", "ingest", tmp_path, "--tenant", tenant)
    assert added.returncode == 1 and "1 new" in added.stdout and "empty.md is empty" in added.stderr
    (tmp_path / "empty.md").unlink()
    assert "1 unchanged" in workbench("docs", "reindex", "--tenant", tenant).stdout
    assert "fresh  otters.txt" in workbench("docs", "list", "--tenant", tenant).stdout


def test_bench_engine_prints_its_figures_or_names_a_bad_option(tiny_models):
    options = "--model small --batch 2 --input 8 --output 4 --threads 1 --json"
    figures = json.loads(workbench("bench", "engine", *options.split()).stdout)
    assert figures["output_tokens_per_s"] > 0 and figures["bandwidth_gb_per_s"] > 0
    assert figures["batch"] == 2
    assert "batch must be" in workbench("bench", "engine", "--batch", "0").stderr


def test_the_doctor_checks_the_models_and_names_a_bad_walkthrough(tiny_models):
    (folder := Settings().home / "walkthroughs").mkdir(parents=True)
    (folder / "mine.toml").write_text("title = 3")
    result = workbench("doctor")
    shutil.rmtree(folder)
    assert result.returncode == 1 and re.search(
        r"failed +Data files +mine.toml needs fixing: title", result.stdout
    )
    assert re.search(r"(?s)ok +Reranker.*ok +Large.*ok +A request .* each in a batch", result.stdout)
    assert re.search(r"skipped +Tools and agents +is downloaded", result.stdout)


@pytest.mark.slow
def test_the_doctor_fetches_an_optional_model_only_when_asked(tiny_models, monkeypatch):
    monkeypatch.setenv("WORKBENCH_ENTITY_MODEL", "not a model")  # to fetch it would fail
    asked_for_tools = workbench("doctor", "--tools")
    assert asked_for_tools.returncode == 0 and re.search(r"ok +Moe", asked_for_tools.stdout)
    assert re.search(r"skipped +Redacting names +will need a network", asked_for_tools.stdout)


def test_record_keeps_a_run_with_its_hardware(tmp_path, tiny_models):
    assert workbench("record", "rule-limits", "--to", tmp_path / "recorded").returncode == 0
    assert [path.name for path in (tmp_path / "recorded").iterdir()] == ["rule-limits.json.gz"]
    assert "CPUs" in read_recording(tmp_path, "rule-limits").hardware
    assert "The runs are" in workbench("record", "nothing").stderr


def test_a_wheel_serves_the_app_from_outside_the_checkout(browser, tmp_path, tiny_models):
    site = tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, ROOT], check=True
    )
    assert list((site / "workbench" / "bundled" / "notebooks").glob("*.ipynb"))

    command = [sys.executable, "-m", "workbench", "app", "--port"]
    with (
        serving(command, site) as (url, _),
        browser.new_page() as page,
    ):
        page.goto(f"{url}/?max_tokens=4&screen_input=false&check_support=false")
        expect(stage(page, "retrieve")).to_contain_text("kv-cache.md")
        expect(stage(page, "generate")).to_contain_text("4 tokens")
