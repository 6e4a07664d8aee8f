"""Reading files, and cutting them into passages."""

import io
import zipfile

import docx
import pytest
from files import outline, read, run, saved, warned, word_with
from hypothesis import given
from hypothesis import strategies as st
from support import pdf_with

from workbench import Indexing, InvalidInput
from workbench.core.chat_template import load_tokenizer
from workbench.rag.chunking import chunks_of
from workbench.rag.readers import MAX_FILE_BYTES
from workbench.rag.readers.office import MAX_XML_BYTES

NOTES = "# Office\n\n## Wifi\n\nThe password is marmalade.\n\n## Café\n\nIt closes at four.\n"
PAGE = (
    "<title>Office</title><nav>Home</nav><script>x()</script><h1>Office</h1><h2>Wifi</h2><p>The "
    "<b>pass</b>word\n"
    'is marmalade.<sup class="reference">[1]</sup>'
    '<h2>Café</h2><div class="api-reference">It closes at four.</div>'
)


def word_file():
    document = docx.Document()
    document.add_heading("Office", 0)
    for heading, text in (("Wifi", "The password is marmalade."), ("Café", "It closes at four.")):
        document.add_heading(heading)
        document.add_paragraph(text)
    return document


def zip_of(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(name, bytes(content))
    return file.getvalue()


def locked_pdf():
    (writer := pdf_with("Secret.")).encrypt("password", algorithm="AES-256")
    return saved(writer)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.md", ("\ufeff" + NOTES.replace("\n", " \r\n")).encode()),
        ("a.md", ("\n\n" + NOTES.replace(" ", "\xa0")).encode()),
        ("a.md", NOTES.replace("## Wifi", "Wifi\n----").encode()),
        ("a.html", PAGE.encode()),
        ("a.html", ('<meta charset="windows-1252">' + PAGE).encode("cp1252")),
        ("a.html", PAGE.encode("utf-16")),
        ("a.docx", saved(word_file())),
    ],
    ids=range(7),
)
def test_a_document_reads_the_same_however_it_was_saved(name, data):
    assert outline(read(name, data)) == [
        ("Wifi", "The password is marmalade."),
        ("Café", "It closes at four."),
    ]


def test_html_keeps_its_powers_captions_and_visible_content():
    page = (
        b'<meta name="date" content="2025-02-31"><main hidden>Old</main><main class="has-dropdown">'
        b"10<sup>3</sup> litres<figcaption>A tank</figcaption></main>"
    )
    document = read("a.html", page)
    assert (document.text, document.date) == ("10^3 litres\n\nA tank", "2026-01-02")


def test_a_tables_row_stays_on_one_line():
    table = (document := docx.Document()).add_table(2, 2)
    for cell, text in zip([cell for row in table.rows for cell in row.cells], "abcd", strict=True):
        cell.text = text
    page = b"<table><tr><td><p>a</p><td>b<tr><td>c<td>d</table>"
    assert read("t.docx", saved(document)).text == read("t.html", page).text == "| a | b\n| c | d"


def test_a_pdf_keeps_its_pages_title_and_date():
    (writer := pdf_with("Otters.", "", "Invoices.")).add_metadata(
        {"/Title": "Facts", "/ModDate": "D:20240311"}
    )
    document, warnings = warned("f.pdf", saved(writer))
    assert len(warnings) == 1 and ": 2. If they are scans" in warnings[0]
    assert outline(document) == [("page 1", "Otters."), ("page 3", "Invoices.")]
    assert (document.title, document.date) == ("Facts", "2024-03-11")


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("empty.txt", lambda: b" \n", "empty"),
        ("wide.txt", lambda: "hi".encode("utf-16"), "UTF-8"),
        ("film.mp4", lambda: b"ftyp", "not a kind of file"),
        ("torn.pdf", lambda: b"%PDF-1.", "damaged"),
        ("torn.docx", lambda: saved(word_file())[:900], "damaged"),
        ("scan.pdf", lambda: saved(pdf_with("")), "no text"),
        ("locked.pdf", locked_pdf, "encrypted"),
        ("locked.docx", lambda: b"\xd0\xcf\x11\xe0" + bytes(99), "encrypted"),
        ("huge.txt", lambda: bytes(MAX_FILE_BYTES + 1), "too large"),
        ("locked.xlsx", lambda: b"\xd0\xcf\x11\xe0" + bytes(99), "encrypted"),
        ("locked.pptx", lambda: b"\xd0\xcf\x11\xe0" + bytes(99), "encrypted"),
        ("letter.xlsx", lambda: saved(word_file()), "damaged"),
        ("letter.pptx", lambda: saved(word_file()), "damaged"),
        ("torn.ipynb", lambda: b'{"cells": [', "damaged"),
        ("old.ipynb", lambda: b'{"worksheets": []}', "format 4"),
        ("deep.ipynb", lambda: b"[" * 100_000, "nested"),
        ("open.csv", lambda: b'a,b\n1,"2\n3,4', "never closed"),
        ("bomb.docx", lambda: zip_of("word/document.xml", MAX_XML_BYTES + 1), "unpacks to over"),
        ("deep.docx", lambda: zip_of("word/document.xml", b"<a>" * 300 + b"</a>" * 300), "nested"),
        ("span.html", lambda: b"<table><tr><td>a<td rowspan=0 colspan=999>b" + b"<tr>" * 2_000, "cells"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(name, make, cause):
    with pytest.raises(InvalidInput, match=f"^{name} .*{cause}"):
        read(name, make())


@pytest.fixture(scope="module")
def tokenizer(models):
    return load_tokenizer(models.embedder.ready().folder)


@given(
    st.lists(
        st.sampled_from(["Cats", " sleep", ". ", "\n\n", "好。", "🙂", "x" * 130, " Hi there."]), max_size=200
    ),
    st.sampled_from(["structure", "tokens"]),
    st.integers(16, 40),
    st.integers(0, 15),
)
def test_chunks_fit_their_size_and_lose_nothing(tokenizer, words, by, size, overlap):
    document = read("a.txt", ("Start" + "".join(words)).encode())
    chunks = list(
        chunks_of(document, Indexing(chunk_by=by, chunk_tokens=size, overlap_tokens=overlap), tokenizer)
    )
    covered = {at for chunk in chunks for at in range(chunk.start, chunk.end)}
    assert all(0 < chunk.tokens <= size for chunk in chunks)
    assert all(at in covered for at, character in enumerate(document.text) if not character.isspace())
    assert sum(chunk.tokens for chunk in chunks) <= len(document.text) * size / (size - overlap) * 2


def test_token_windows_overlap_as_told(tokenizer):
    document = read("a.txt", " ".join(map(str, range(40))).encode())
    chunks = chunks_of(document, Indexing(chunk_by="tokens", chunk_tokens=16, overlap_tokens=4), tokenizer)
    words = [document.text[chunk.start : chunk.end].split() for chunk in chunks]
    assert [(chunk[0], chunk[-1]) for chunk in words] == [("0", "15"), ("12", "27"), ("24", "39")]


@pytest.mark.parametrize(
    "code",
    [
        "```sh\n# no\n```",
        "~~~\n# no\n```\n# no\n~~~",
        "````\n```\n# no\n```\n````",
        "    # no",
        "<!--\n# no\n-->",
    ],
)
def test_a_comment_in_code_is_no_heading(code):
    document = read("a.md", f"# Setup\n\nRun:\n\n{code}\n\n# Costs\n\nNone.".encode())
    assert [section.name for section in document.sections] == ["Setup", "Costs"] and "# no" in document.text


@pytest.mark.parametrize(
    "body",
    [
        f"{run('Pay in ')}<w:del>{run('10', 'delText')}</w:del><w:ins>{run('30')}</w:ins>{run(' days.')}",
        f"<w:moveFrom>{run(' days.')}</w:moveFrom>{run('Pay in 30')}<w:moveTo>{run(' days.')}</w:moveTo>",
        f'{run("Pay in ")}<w:fldSimple w:instr="REF term">{run("30")}</w:fldSimple>{run(" days.")}',
        f"{run('Pay in ')}<w:sdt><w:sdtContent>{run('30')}</w:sdtContent></w:sdt>{run(' days.')}",
        f"<w:r><w:pict><w:txbxContent><w:p>{run('Pay in 30 days.')}</w:p></w:txbxContent></w:pict></w:r>",
    ],
    ids=["edited", "moved", "field", "form", "text box"],
)
def test_words_text_is_read_once_as_it_shows(body):
    assert read("a.docx", saved(word_with(body))).text.strip() == "Pay in 30 days."


def test_a_footnote_stays_with_its_paragraph_and_page_headers_are_read_once():
    document = word_with(run("Pay soon.") + '<w:r><w:footnoteReference w:id="2"/></w:r>')
    document.add_heading("Other")
    document.add_paragraph("Nothing.")
    first = document.sections[0]
    second = document.add_section()
    second.header.is_linked_to_previous = False
    first.header.paragraphs[0].text = second.header.paragraphs[0].text = "Draft"
    first.footer.paragraphs[0].text = "Page 1 of 2"
    first.footer.add_table(1, 1, 9_000).cell(0, 0).text = "Ref 77-B"
    notes = (
        f'<w:footnotes {docx.oxml.ns.nsdecls("w")}><w:footnote w:id="2"><w:p>{run("Within a week.")}</w:p>'
    )
    with zipfile.ZipFile(file := io.BytesIO(saved(document)), "a") as archive:
        archive.writestr("word/footnotes.xml", notes + "</w:footnote></w:footnotes>")
    assert outline(read("a.docx", file.getvalue())) == [
        ("", "Pay soon.[1] [1] Within a week."),
        ("Other", "Nothing."),
        ("Page headers and footers", "Draft\n\nRef 77-B"),
    ]


@pytest.mark.parametrize("by", ["structure", "tokens"])
@pytest.mark.parametrize("kind", ["md", "html", "docx", "csv"])
def test_every_passage_of_a_table_has_its_header(tokenizer, kind, by):
    rows = [("Port", "Cranes"), *((f"P{n}", str(n * 7)) for n in range(60))]
    table = (word := docx.Document()).add_table(len(rows), 2)
    for at, row in enumerate(rows):
        table.cell(at, 0).text, table.cell(at, 1).text = row
    lines = [" | ".join(row) for row in rows]
    files = {
        "md": "\n".join([lines[0], "--- | ---", *lines[1:]]).encode(),
        "html": ("<table>" + "".join(f"<tr><td>{a}<td>{b}" for a, b in rows)).encode(),
        "docx": saved(word),
        "csv": "\n".join(["Harbour report", "Second quarter", "", *map(",".join, rows)]).encode(),
    }
    indexing = Indexing(chunk_by=by, chunk_tokens=48, overlap_tokens=0)
    chunks = list(chunks_of(read(f"a.{kind}", files[kind]), indexing, tokenizer))
    assert len(chunks) > 3 and all(chunk.embedded.count("Port | Cranes") == 1 for chunk in chunks)


def test_a_header_of_two_rows_is_given_whole(tokenizer):
    top = "<table><tr><th rowspan=2>Port<th colspan=2>Cranes<tr><th>Old<th>New"
    page = top + "".join(f"<tr><td>P{n}<td>{n}<td>{n + 1}" for n in range(60))
    chunks = list(chunks_of(read("a.html", page.encode()), Indexing(chunk_tokens=64), tokenizer))
    header = "| Port | Cranes | Cranes\n| Port | Old | New\n"
    assert len(chunks) > 3 and all(chunk.embedded.count(header) == 1 for chunk in chunks)
