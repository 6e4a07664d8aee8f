"""Each kind of file is read as a person sees it: less what is struck out, and with what is only drawn."""

import base64
import io
import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime

import docx
import openpyxl
import pptx
import pytest
from files import SCAN, outline, pdf_drawing, read, run, saved, typed, warned, word_with, word_xml
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font
from openpyxl.worksheet.cell_range import CellRange
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from workbench import InvalidInput
from workbench.rag.readers.web import in_utf8

BOX = (0, 0, 900_000, 900_000)


def slide_of(deck, title="", layout=5):
    slide = deck.slides.add_slide(deck.slide_layouts[layout])
    slide.shapes.title.text = title
    return slide


def workbook_of(*rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


def notebook_of(*cells):
    return json.dumps({"nbformat": 4, "cells": cells}).encode()


def picture():
    Image.new("L", (8, 8)).save(file := io.BytesIO(), "PNG")
    return file


def struck_in_word(looks):
    document = word_with(run("Pay in ") + run("10", looks=looks) + run("45", looks='<w:strike w:val="0"/>'))
    document.styles.add_style("Cut", docx.enum.style.WD_STYLE_TYPE.CHARACTER).font.strike = True
    return saved(document)


def struck_on_a_slide():
    deck = pptx.Presentation()
    paragraph = slide_of(deck).shapes.add_textbox(*BOX).text_frame.paragraphs[0]
    for text, strike in (("Pay in ", "noStrike"), ("10", "sngStrike"), ("45", "noStrike")):
        (piece := paragraph.add_run()).text = text
        piece.font._element.set("strike", strike)
    return saved(deck)


def struck_in_a_workbook():
    workbook = workbook_of([CellRichText("Pay in ", TextBlock(InlineFont(strike=True), "10"), "45")], ["No"])
    workbook.active["A2"].font = Font(strike=True)
    return saved(workbook)


TERMS = typed("Pay in 1045")  # the 10 is from x = 142 to 154
STRIKE_OUT = "/Subtype/StrikeOut/Rect[142 697 154 709]/QuadPoints[142 709 154 709 142 697 154 697]"
STRUCK = {
    "tag.html": b"Pay in <strike>10</strike>45",
    "inline.html": b"Pay in <b style='TEXT-DECORATION: red line-through'>10</b>45",
    "sheet.html": b"<style>.a.b, a::after {text-decoration: none} .a {text-decoration-line: line-through}"
    b"</style>Pay in <b class=a>10</b><b class='a b'>45</b>",
    "tildes.md": b"Pay in ~~10\nor 20~~45",
    "spaced.md": b"Pay ~~soon~~ in~~side~~ 45",
    "tag.md": b"Pay in <del>10</del>45",
    "span.md": b'Pay in <span style="text-decoration:line-through">10</span>45',
    "block.md": b"<p>Pay in <s>10</s>45</p>",
    "cell.ipynb": notebook_of({"cell_type": "markdown", "source": ["Pay in ~~10~~", "45"]}),
    "single.docx": struck_in_word("<w:strike/>"),
    "double.docx": struck_in_word("<w:dstrike/>"),
    "style.docx": struck_in_word('<w:rStyle w:val="Cut"/>'),
    "run.pptx": struck_on_a_slide(),
    "run.xlsx": struck_in_a_workbook(),
    "line.pdf": pdf_drawing(TERMS + "142 703 m 154 703 l S"),
    "bar.pdf": pdf_drawing(TERMS + "142 702.5 12 0.6 re f"),
    "group.pdf": pdf_drawing(TERMS + "1 0 0 1 100 700 cm /G Do", more="42 3 m 54 3 l S"),
    "comment.pdf": pdf_drawing(TERMS, [STRIKE_OUT]),
}


@pytest.mark.parametrize("name", STRUCK)
def test_struck_out_text_is_left_out_and_said_to_be(name):
    document, warnings = warned(name, STRUCK[name])
    assert document.text.removeprefix("| ") == "Pay in 45"
    assert warnings == ["its struck-out text was left out."]


@pytest.mark.parametrize(
    "line",
    ["100 698.5 m 166 698.5 l S", "100 709 m 166 709 l S", "0 703 m 600 703 l S", "164 703 m 300 703 l S"],
    ids=["underline", "overline", "a chart's grid", "leader"],
)
def test_other_lines_in_a_pdf_strike_nothing(line):
    assert read("a.pdf", pdf_drawing(TERMS + line)).text == "Pay in 1045"


def test_two_strokes_of_one_path_spare_what_is_between_them():
    strokes = "100 703 m 118 703 l 142 703 m 154 703 l S"
    assert read("a.pdf", pdf_drawing(TERMS + strokes)).text == "in 45"


@pytest.mark.parametrize(
    "text",
    ["Use `~~a~~` here.", "```\n~~a~~\n```", "From ~5 to ~9.", r"\~~a\~~", "a ~~ b ~~ c", "~~a\n\nb~~"],
)
def test_tildes_that_strike_nothing_stay(text):
    assert read("a.md", text.encode()).text == text


def test_a_struck_out_cell_or_item_keeps_its_place():
    page = b"<table><tr><td>a<td>b<tr><td class=x>c<td>d</table><ol><li class=x>e<li>f"
    page += b"<style>.x {text-decoration: line-through}</style>"
    assert read("a.html", page).text == "| a | b\n|  | d\n\n2. f"


RATES = [["Room", "Day", "Adult", "Child"], ["Loft", "Mon", "8", "5"], ["", "Tue", "free", ""]]
MERGES = [((1, 0), (2, 0)), ((2, 2), (2, 3))]
MERGED_HTML = (
    "<table><tr><th>Room<th>Day<th>Adult<th>Child<tr><td rowspan=99>Loft<td>Mon<td>8<td>5"
    "<tr><td>Tue<td colspan='2'>free</table>"
)


def merged_in(table):
    for first, last in MERGES:
        table.cell(*first).merge(table.cell(*last))
    for row, texts in enumerate(RATES):
        for column, text in enumerate(texts):
            if text:
                table.cell(row, column).text = text
    return table


def merged_file(kind):
    if kind == "docx":
        table = merged_in((writer := docx.Document()).add_table(3, 4))
        table.rows[0]._tr.addnext(word_xml("bookmarkStart", "", 'w:id="1" w:name="rates"'))
    elif kind == "pptx":
        merged_in(slide_of(writer := pptx.Presentation()).shapes.add_table(3, 4, *BOX).table)
    elif kind == "xlsx":
        writer = workbook_of(*RATES)
        writer.active.merged_cells.ranges |= {CellRange("A2:A1048576"), CellRange("C3:D3")}
    elif kind == "ipynb":
        output = {"output_type": "execute_result", "data": {"text/html": MERGED_HTML, "text/plain": "x"}}
        return notebook_of({"cell_type": "code", "source": "", "outputs": [output]})
    else:
        return MERGED_HTML.encode()
    return saved(writer)


@pytest.mark.parametrize("kind", ["docx", "pptx", "xlsx", "html", "md", "ipynb"])
def test_a_merged_cell_is_in_every_place_that_it_covers(kind):
    assert read(f"a.{kind}", merged_file(kind)).text.splitlines() == [
        "| Room | Day | Adult | Child",
        "| Loft | Mon | 8 | 5",
        "| Loft | Tue | free | free",
    ]


def test_words_indented_rows_and_old_merges_keep_their_columns():
    def cell(text, looks=""):
        return f"<w:tc><w:tcPr>{looks}</w:tcPr><w:p>{run(text)}</w:p></w:tc>"

    indent = '<w:trPr><w:gridBefore w:val="1"/></w:trPr>'
    merged = cell("d", '<w:hMerge w:val="restart"/>') + cell("", "<w:hMerge/>")
    rows = (cell("a") + cell("b") + cell("c"), indent + merged)
    document = docx.Document()
    document.element.body.insert(0, word_xml("tbl", "".join(f"<w:tr>{row}</w:tr>" for row in rows)))
    assert read("a.docx", saved(document)).text == "| a | b | c\n|  | d | d"


def test_a_table_that_lays_out_a_page_keeps_its_headings():
    page = b"<table><tr><td><h2>Fees</h2><p>None.<td><h2>Hours</h2><p>Nine.</table>"
    assert outline(read("a.html", page)) == [("Fees", "None."), ("Hours", "Nine.")]


def test_a_page_nested_deeper_than_a_browser_goes_is_read():
    assert read("a.html", b"<div>" * 3_000 + b"Hi").text == "Hi"
    with pytest.raises(InvalidInput, match="nested more than 500 deep"):
        read("a.html", b"<table><tr><td>" * 3_000 + b"Hi")


def test_words_clauses_have_their_numbers():
    def level(depth, kind, pattern, start=1, more=""):
        return (
            f'<w:lvl w:ilvl="{depth}"><w:start w:val="{start}"/><w:numFmt w:val="{kind}"/>{more}'
            f'<w:lvlText w:val="{pattern}"/></w:lvl>'
        )

    def clause(depth, text, list_id=70, more=""):
        place = f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list_id}"/></w:numPr>'
        return f"<w:pPr>{place}{more}</w:pPr>{run(text) if text else ''}"

    by_style = '<w:pPr><w:pStyle w:val="Article"/></w:pPr>'
    document = word_with(
        by_style + run("Rent"),
        clause(1, "Due"),
        clause(2, "monthly"),
        clause(2, "", more='<w:rPr><w:del w:id="1"/></w:rPr>'),
        clause(2, "in full"),
        clause(1, "Late"),
        clause(2, "a fee"),
        by_style + run("Keys"),
        clause(0, "Annex", list_id=71),
        clause(0, "Plan", list_id=71),
    )
    style = document.styles.add_style("Article", docx.enum.style.WD_STYLE_TYPE.PARAGRAPH)
    style.element.append(word_xml("pPr", '<w:numPr><w:numId w:val="70"/></w:numPr>'))
    levels = level(0, "upperRoman", "Article %1", start=4) + level(1, "decimal", "%1.%2", more="<w:isLgl/>")
    definition = '<w:abstractNumId w:val="70"/>'
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride>'
    document.part.numbering_part.element.extend(
        [
            word_xml("abstractNum", levels + level(2, "lowerLetter", "(%3)"), 'w:abstractNumId="70"'),
            word_xml("num", definition, 'w:numId="70"'),
            word_xml("num", definition + restart, 'w:numId="71"'),
        ]
    )
    document.add_paragraph("A bullet", style="List Bullet")
    assert read("a.docx", saved(document)).text.split("\n\n") == [
        *("Article IV Rent", "4.1 Due", "(a) monthly", "(b) in full", "4.2 Late", "(a) a fee"),
        *("Article V Keys", "Article I Annex", "Article II Plan", "- A bullet"),
    ]


@pytest.mark.parametrize(
    ("name", "text", "items"),
    [
        ("a.html", "<ol start=7><li><p>x<li>y<li value=20>z", "7. x 8. y 20. z"),
        ("a.html", "<ol type=A start=26><li>x<ol type=i start=4><li>y</ol><li>z", "Z. x iv. y AA. z"),
        ("a.html", "<ol reversed><li>x<li>y<ul><li>z", "2. x 1. y - z"),
        ("a.html", "<style>.n {list-style-type: lower-alpha}</style><ol class=n><li>x<li>y", "a. x b. y"),
        ("a.md", "1. x\n   1. y\n   1. z\n1. w", "1. x 1. y 2. z 2. w"),
        ("a.md", "4. x\n9. y", "4. x 9. y"),
    ],
)
def test_a_lists_items_have_their_numbers(name, text, items):
    assert read(name, text.encode()).text.split() == items.split()


@pytest.mark.parametrize("has_form", [True, False])
def test_a_pdf_forms_values_stand_beside_their_labels(has_form):
    labels = typed("Driver:") + typed("Insured", x=120, y=670) + typed("Towing", x=220, y=670)
    tick = "/Subtype/Widget/FT/Btn/T(t{0})/Rect[{0} 668 {1} 680]/V/{2}/AS/{2}/AP<</N<</Yes 5 0 R>>>>"
    fields = [
        "/Subtype/Widget/FT/Tx/T(a)/V(Ines Kato)/Rect[200 696 400 712]",
        tick.format(100, 112, "Yes"),
        tick.format(200, 212, "Off"),
        "/Subtype/Widget/FT/Tx/T(Plate)/V(KX 41)/Rect[200 500 400 512]",
        "/Subtype/Widget/FT/Tx/T(Hidden)/F 2/V(no)/Rect[200 400 400 412]",
        "/Subtype/FreeText/Contents(Signed)/Rect[200 300 400 312]",
    ]
    text = read("a.pdf", pdf_drawing(labels, fields, has_form)).text
    assert [line.strip() for line in text.splitlines()] == [
        *("Driver: Ines Kato", "[x] Insured [ ] Towing", "Plate: KX 41", "Signed")
    ]


def test_a_pdf_lists_chosen_option_is_read_as_it_shows():
    field = "/Subtype/Widget/FT/Ch/Ff 131072/T(a)/Opt[[(NO)(Norway)][(PE)(Peru)]]/V(PE)/Rect[200 696 400 712]"
    assert read("a.pdf", pdf_drawing(typed("Country:"), [field], has_form=True)).text == "Country: Peru"


def test_the_values_of_web_and_word_forms_are_read():
    page = (
        b"<form>Driver: <input value=Ines><input type=hidden value=x><input type=checkbox checked>Insured "
        b"<select><option>Van<option selected>Car</select></form>"
    )
    entries = '<w:result w:val="1"/><w:listEntry w:val="Van"/><w:listEntry w:val="Car"/>'
    field = '<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{}</w:ffData></w:fldChar></w:r>{}'
    end = '<w:r><w:fldChar w:fldCharType="end"/></w:r>'
    document = word_with(
        run("Driver: Ines ")
        + f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{run('Click')}</w:sdtContent></w:sdt>"
        + field.format("<w:checkBox><w:checked/></w:checkBox>", run("FORMCHECKBOX", "instrText") + end)
        + run("Insured ")
        + field.format(f"<w:ddList>{entries}</w:ddList>", run("FORMDROPDOWN", "instrText") + end)
    )
    assert read("a.html", page).text == read("a.docx", saved(document)).text == "Driver: Ines [x] Insured Car"


def test_korean_in_a_font_that_is_not_embedded():
    content = f"BT /K 10 Tf 100 700 Td <{'회의는 금요일'.encode('cp949').hex()}> Tj ET"
    assert read("a.pdf", pdf_drawing(content)).text == "회의는 금요일"


def test_a_word_that_is_broken_at_a_lines_end_is_joined():
    content = typed("The ware-") + typed("house is in Baden-", y=688) + typed("Baden.", y=676)
    assert read("a.pdf", pdf_drawing(content)).text == "The warehouse is in Baden-Baden."


def test_pdfs_can_be_read_on_many_threads_at_once():
    files = [pdf_drawing(typed(f"Number {number}")) for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(lambda data: read("a.pdf", data).text, files))
    assert texts == [f"Number {number}" for number in range(200)]


def test_a_scan_with_a_typed_stamp_gets_the_warning():
    (word := word_with(run("Received"))).add_picture(picture(), width=7_000_000)
    slide_of(deck := pptx.Presentation(), "Received").shapes.add_picture(picture(), 0, 0, width=6_800_000)
    files = {"a.pdf": pdf_drawing(SCAN + typed("Received")), "a.docx": saved(word), "a.pptx": saved(deck)}
    for name, data in files.items():
        document, (warning,) = warned(name, data)
        assert document.text == "Received" and "If they are scans" in warning


@pytest.mark.parametrize(
    "content",
    [
        typed("A title page"),
        SCAN + "3 Tr " + typed("Found by OCR"),
        SCAN + "".join(typed("Text on a letterhead, which is a picture.", y=y) for y in range(100, 400, 20)),
    ],
    ids=["short", "already through OCR", "letterhead"],
)
def test_other_pages_are_not_taken_for_scans(content):
    assert warned("a.pdf", pdf_drawing(content))[1] == []


BYTES = base64.b64encode(random.Random(0).randbytes(30_001)).decode()
WRAPPED = "\n".join(BYTES[at : at + 76] for at in range(0, len(BYTES), 76))


@pytest.mark.parametrize(
    ("kind", "inline"),
    [
        ("md", f"![A map](data:image/png;base64,{BYTES})"),
        ("md", f"![A map](data:image/png;base64,{WRAPPED})"),
        ("md", f"![][1]\n\n[1]: <data:image/jpeg;base64,{BYTES}>"),
        ("md", f'<img src="data:image/svg+xml;charset=utf-8;base64,{BYTES}">'),
        ("md", f"![](data:image/svg+xml,%3Csvg%20{BYTES})"),
        ("md", f"![](data:image/svg+xml;utf8,<svg d='{'1 2 ' * 900}'></svg>)"),
        ("md", f"<svg>\n<path d='{'1 2 ' * 900}'/>\n</svg>"),
        ("txt", f"data:application/pdf;base64,{BYTES}"),
        ("csv", f'"data:image/png;base64,{BYTES * 4}"'),
        ("html", f"<pre>data:image/png;base64,{BYTES}</pre>"),
    ],
    ids=range(10),
)
def test_an_inline_pictures_bytes_are_not_text(kind, inline):
    text = read(f"a.{kind}", f"Before\n\n{inline}\n\nAfter".encode()).text
    assert "Before" in text and text.endswith("After") and len(text) < 30


@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [
        ("iso-8859-1", "cp1252", "“€5”"),
        ("us-ascii", "cp1252", "“€5”"),
        ("gb2312", "gbk", "朱镕基"),
        ("shift_jis", "cp932", "①番"),
        ("utf-16", "utf-8", "Žižek"),
        ("", "utf-8", "Žižek"),
        ("", "cp1251", "Столовая закрывается в четыре часа."),
    ],
)
def test_a_pages_encoding_is_a_browsers(label, encoding, text):
    assert read("a.html", f'<meta charset="{label}"><p>{text}'.encode(encoding)).text == text


def test_a_servers_charset_outranks_the_pages():
    page = "<meta charset=utf-8><p>Łódź".encode("iso-8859-2")
    assert read("a.html", in_utf8(page, "iso-8859-2")).text == "Łódź"
    assert "could not be decoded" in warned("a.html", in_utf8(page, "nonsense"))[1][0]


def test_a_deck_is_cited_by_slide_with_its_notes_groups_and_charts():
    deck = pptx.Presentation()
    first = slide_of(deck, "Plan", layout=1)
    first.placeholders[1].text = "Hire\nTrain"
    for paragraph in first.placeholders[1].text_frame.paragraphs:
        properties = paragraph._p.get_or_add_pPr()
        tag = pptx.oxml.ns.qn("a:buAutoNum")
        properties.append(properties.makeelement(tag, {"type": "alphaLcParenR", "startAt": "3"}))
    first.shapes.add_group_shape().shapes.add_textbox(*BOX).text = "By June"
    first.notes_slide.notes_text_frame.text = "Ask for two people."
    slide_of(deck, "Spare").element.set("show", "0")
    figures = CategoryChartData()
    figures.categories = ["North", "South"]
    figures.add_series("Vans", [12, 7])
    slide_of(deck).shapes.add_chart(XL_CHART_TYPE.PIE, *BOX, figures)
    document, warnings = warned("fleet.pptx", saved(deck))
    assert outline(document) == [
        ("slide 1: Plan", "Plan\n\nc) Hire\nd) Train\n\nBy June\n\nNotes: Ask for two people."),
        ("slide 3", "|  | Vans\n| North | 12\n| South | 7"),
    ]
    assert document.title == "fleet" and warnings == ["these slides are hidden, and were left out: 2."]


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (0.125, "0.0%", "12.5%"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (1234.5, "#,##0.00\\ [$€-1]", "1,234.50 €"),
        (-40, "#,##0_);[Red](#,##0)", "(40)"),
        (date(2026, 3, 4), "d mmmm yyyy", "4 March 2026"),
        (date(2026, 3, 4), "dd.mm.yyyy", "04.03.2026"),
        (date(2026, 3, 4), "mm-dd-yy", "2026-03-04"),  # the format that follows the reader's country
        (datetime(2026, 3, 4, 17, 5), "h:mm AM/PM", "5:05 PM"),
        (1.5, "[h]:mm", "36:00"),
        (501, "00000", "00501"),
        (0.1 + 0.2, "General", "0.3"),
        (4006381333931, "General", "4006381333931"),
        (False, "General", "FALSE"),
        (0, "General", "0"),
    ],
)
def test_a_cell_is_read_as_it_shows(value, code, shown):
    workbook = workbook_of([value])
    workbook.active["A1"].number_format = code
    assert read("a.xlsx", saved(workbook)).text == f"| {shown}"


def test_a_workbook_is_cited_by_sheet_and_says_what_it_lacks():
    workbook = workbook_of(["Van", "Km"], ["A|B", 9], [], ["Driver", "Hours"], ["Ines", "=B2*2"])
    workbook.create_sheet("Far")["XFD1048576"] = "Corner"
    workbook.create_sheet("Empty")
    workbook.create_sheet("Old").sheet_state = "hidden"
    document, warnings = warned("a.xlsx", saved(workbook))
    assert outline(document) == [
        ("Sheet", "| Van | Km\n| A\\|B | 9\n\n| Driver | Hours\n| Ines | =B2*2"),
        ("Far", "| Corner"),
    ]
    assert "no saved result" in warnings[0] and warnings[1].endswith("left out: Old.")


def test_a_merge_over_too_many_cells_is_refused():
    workbook = workbook_of(["All"])
    workbook.active["XFD1048576"] = "Corner"
    workbook.active.merged_cells.ranges.add(CellRange("A1:XFC1048576"))
    with pytest.raises(InvalidInput, match="1,000,000 cells"):
        read("a.xlsx", saved(workbook))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'Item,Price\n"Tea, green","1,5"\n'),
        ("a.csv", "\ufeffItem;Price;\r\nTea, green;1,5;\r\n;;\r\n"),
        ("a.csv", "sep=:\nItem:Price\nTea, green:1,5"),
        ("a.csv", 'Item\tPrice\r"Tea,\ngreen"\t1,5'),
        ("a.tsv", "Item\tPrice\nTea, green\t1,5"),
        ("a.tsv", "Item;Price\n\x1b[32mTea, green\x1b[0m;1,5"),
    ],
)
def test_a_csv_is_a_table_however_it_is_separated(name, text):
    assert read(name, text.encode()).text == "| Item | Price\n| Tea, green | 1,5"


def test_a_notebook_has_its_prose_code_and_printed_results():
    outputs = [
        {"output_type": "stream", "text": ["10%\r100%\n", "\x1b[1mloss 0.4\x1b[0m\n"]},
        {"output_type": "display_data", "data": {"image/png": BYTES, "text/plain": "<Figure>"}},
        {"output_type": "error", "ename": "KeyError", "evalue": "'lr'", "traceback": ["…"]},
    ]
    data = notebook_of(
        {"cell_type": "markdown", "source": ["# Training\n", "One epoch."]},
        {"cell_type": "code", "source": "# not a heading\nfit()", "outputs": outputs},
    )
    assert outline(read("a.ipynb", data)) == [
        ("Training", "One epoch.\n\n# not a heading\nfit()\n\n100%\nloss 0.4\n\nKeyError: 'lr'")
    ]


def test_a_long_output_keeps_its_ends():
    log = {"output_type": "stream", "text": [f"step {number}\n" for number in range(9_000)]}
    document, (warning,) = warned("a.ipynb", notebook_of({"cell_type": "code", "outputs": [log]}))
    assert document.text.startswith("step 0\n") and document.text.endswith("step 8999")
    assert len(document.text) < 10_010 and "middle was left out" in warning
