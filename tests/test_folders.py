"""Nothing is left out in silence: not of a folder, on the command line, or on a page."""

import io
import os
import uuid

import pytest
from files import SCAN, pdf_drawing, typed
from streamlit.testing.v1 import AppTest

from workbench import InvalidInput
from workbench.cli.documents import _tell
from workbench.rag import ingestion
from workbench.rag.sources import Upload

STAMPED = pdf_drawing(SCAN + typed("Received"))


def follow(doing, share):
    """A caller that follows the progress is trusted to read the report."""


def test_a_report_names_all_that_was_left_out_of_a_folder(bench, tenant, tmp_path, capsys):
    names = ["fees.csv", "logo.png", "old/plan.doc", "LICENSE", ".env", ".git/config", "~$fees.xlsx"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("a,b")
    (tmp_path / "loop").symlink_to(tmp_path)
    report = bench.ingest(tmp_path, tenant=tenant, progress=follow)
    reasons = dict(problem.split(" was left out: ") for problem in report.problems)
    assert set(reasons) == {"logo.png", "old/plan.doc", "LICENSE", ".env", ".git", "~$fees.xlsx", "loop"}
    assert "Save it as .docx" in reasons["old/plan.doc"] and report.documents == 1
    assert bench.reindex(tenant=tenant, progress=follow).problems == report.problems

    assert _tell("mine", report) == 0  # a logo must not fail a nightly job
    printed = capsys.readouterr()
    assert "Problems: 7." in printed.out and printed.err.splitlines() == report.problems

    os.mkfifo(tmp_path / "pipe.txt")
    assert _tell("mine", bench.reindex(tenant=tenant, progress=follow)) == 1
    assert "pipe.txt is not an ordinary file" in capsys.readouterr().err


def test_a_folder_with_nothing_readable_names_its_files(bench, tenant, tmp_path):
    (tmp_path / "talk.mp4").write_bytes(b"x")
    with pytest.raises(InvalidInput, match=r"talk\.mp4 was left out"):
        bench.ingest(tmp_path, tenant=tenant)


def test_an_unchanged_file_warns_again(bench, tenant):
    for unchanged in (0, 1):
        with pytest.warns(UserWarning, match="scan.pdf: .*scans"):
            assert bench.ingest(Upload("scan.pdf", STAMPED), tenant=tenant).unchanged == unchanged


def test_reindexing_mends_what_an_older_reader_stored(bench, tenant, tmp_path, monkeypatch):
    (tmp_path / "terms.md").write_text("Pay in ~~10~~45 days.")
    with monkeypatch.context() as older:
        read = ingestion.read_document
        older.setattr(ingestion, "read_document", lambda name, kind, *rest: read(name, ".txt", *rest))
        bench.ingest(tmp_path, tenant=tenant)
    assert bench.reindex(tenant=tenant, progress=follow).documents == 1
    assert bench.search("pay", "mine", tenant=tenant)[0].text == "Pay in 45 days."


def _upload_page(visitor, files):
    import streamlit as st

    from workbench.labs.rag import uploads_view

    st.session_state.update(address={}, page="rag", visitor=visitor)
    while files:
        uploads_view.receive([files.pop()])
    uploads_view.take_in({})
    uploads_view.show_what_was_lost()


def _dropped(name, data):
    file = io.BytesIO(data)
    file.name = name
    return file


def test_a_page_shows_warnings_and_problems_until_they_are_dismissed(bench, tenant, monkeypatch):
    files = [_dropped("scan.pdf", STAMPED), _dropped("talk.mp4", b"x")]
    visitor = uuid.uuid4().hex
    monkeypatch.setattr("workbench.labs.rag.uploads_view.shared_bench", lambda: bench)
    monkeypatch.setattr("workbench.labs.rag.uploads_view.visitors_tenant", lambda: tenant)
    for _ in range(2):  # the second is a reload
        page = AppTest.from_function(_upload_page, args=(visitor, files), default_timeout=120).run()
        problem, warning = (html.proto.body for html in page.get("html"))
        assert "talk.mp4 is not a kind" in problem and "If they are scans" in warning
    assert not page.button[0].click().run().get("html")
