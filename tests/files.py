"""Make documents, and read them."""

import io
from datetime import date

import docx

from workbench.core.notices import collecting
from workbench.rag.readers import read_document


def warned(name, data):
    """The document, and the warnings about it."""
    with collecting() as notices:
        return read_document(name, name[name.rindex(".") :], data, date(2026, 1, 2)), notices


def read(name, data):
    return warned(name, data)[0]


def outline(document):
    return [(section.name, document.text[section.start : section.end]) for section in document.sections]


def saved(writer):
    file = io.BytesIO()
    (writer.save if hasattr(writer, "save") else writer.write)(file)
    return file.getvalue()


def word_xml(tag, body, attributes=""):
    return docx.oxml.parse_xml(f"<w:{tag} {docx.oxml.ns.nsdecls('w')} {attributes}>{body}</w:{tag}>")


def word_with(*paragraphs):
    document = docx.Document()
    for at, body in enumerate(paragraphs):
        document.element.body.insert(at, word_xml("p", body))
    return document


def run(text, tag="t", looks=""):
    return f'<w:r><w:rPr>{looks}</w:rPr><w:{tag} xml:space="preserve">{text}</w:{tag}></w:r>'


def pdf_drawing(content, annotations=(), has_form=False, more=""):
    """One page. /F is Courier, whose letters are 6 points wide at size 10, and /K is a Korean font.

    /G is a group that draws `more`. It has no table of offsets, which a reader must be able to rebuild.
    """
    fonts = (
        "/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Courier>>"
        "/K<</Type/Font/Subtype/Type0/BaseFont/HYSMyeongJo-Medium/Encoding/KSCms-UHC-H/DescendantFonts"
        "[<</Type/Font/Subtype/CIDFontType0/BaseFont/HYSMyeongJo-Medium"
        "/CIDSystemInfo<</Registry(Adobe)/Ordering(Korea1)/Supplement 1>>>>]>>>>"
    )
    links = " ".join(f"{6 + at} 0 R" for at in range(len(annotations)))
    form = f"/AcroForm<</Fields[{links}]/DA(/F 10 Tf)/DR<<{fonts}>>>>" if has_form else ""
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{form}>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R"
        f"/Resources<<{fonts}/XObject<</G 5 0 R>>>>/Annots[{links}]>>",
        f"<</Length {len(content)}>>stream\n{content}\nendstream",
        f"<</Subtype/Form/BBox[0 0 600 800]/Length {len(more)}>>stream\n{more}\nendstream",
        *(f"<</Type/Annot{annotation}>>" for annotation in annotations),
    ]
    body = "".join(f"{number} 0 obj\n{one}\nendobj\n" for number, one in enumerate(objects, start=1))
    return f"%PDF-1.7\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


def typed(text, x=100, y=700):
    return f"BT /F 10 Tf {x} {y} Td ({text}) Tj ET "


SCAN = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 80> EI Q "
