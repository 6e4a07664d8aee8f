"""What Word, PowerPoint and Excel files share: each is a zip of XML parts."""

import contextlib
import io
import zipfile
from datetime import date
from typing import Any

from lxml import etree

from workbench.core.errors import InvalidInput

MAX_UNPACKED_BYTES = 500 * 2**20
MAX_XML_BYTES = 100 * 2**20  # parsed, it takes many times as much memory
MAX_PARTS = 20_000
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"  # the container that Office puts an encrypted file in


def open_package(data: bytes, kind: str) -> zipfile.ZipFile:
    """The sizes are those in the zip's directory. Python unpacks no more of a part than that says."""
    if data.startswith(_OLE_MAGIC):
        raise InvalidInput(f"is encrypted, or in Office's old format. Save it as {kind} without a password.")
    archive = zipfile.ZipFile(io.BytesIO(data))
    parts = archive.infolist()
    if len(parts) > MAX_PARTS:
        raise InvalidInput(f"is too large: it has over {MAX_PARTS:,} parts.")
    if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
        raise InvalidInput(f"is too large: it unpacks to over {MAX_UNPACKED_BYTES // 2**20} MB.")
    if sum(part.file_size for part in parts if is_xml(part.filename)) > MAX_XML_BYTES:
        raise InvalidInput(f"is too large: its text unpacks to over {MAX_XML_BYTES // 2**20} MB of XML.")
    return archive


def is_xml(name: str) -> bool:
    return name.endswith((".xml", ".rels"))


def parse_xml(data: bytes) -> Any:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        return etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        if "depth" in str(error):
            raise InvalidInput("is nested more than 256 deep.") from None
        raise


def title_and_date(archive: zipfile.ZipFile) -> tuple[str | None, date | None]:
    title = None
    modified = None
    with contextlib.suppress(KeyError, ValueError, etree.XMLSyntaxError):
        about = parse_xml(archive.read("docProps/core.xml"))
        title = about.findtext("{*}title")
        modified = date.fromisoformat((about.findtext("{*}modified") or "")[:10])
    return title, modified
