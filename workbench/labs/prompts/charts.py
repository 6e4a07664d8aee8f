"""A template and tables for the Prompts page."""

import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime

from workbench.charts.markup import Html, row, table, tag
from workbench.core.formatting import NOTHING
from workbench.privacy.audit import AuditRecord
from workbench.prompts.entry import Entry, Version


def template(version: Version) -> Html:
    """A model reads characters that a browser would hide or reorder, so a reviewer is shown their codes."""
    parts = [
        tag("mark", f"U+{ord(character):04X}") if _is_invisible(character) else character
        for character in version.text
    ]
    heading = tag("div", f"Template of v{version.number}, as it is stored", class_="wb-quiet")
    return tag("div", heading, tag("div", *parts, class_="wb-quote wb-template", tabindex="0"))


def _is_invisible(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cf") and character not in "\n\r\t"


def versions(entry: Entry, history: Sequence[Version]) -> Html:
    rows = [
        row(
            f"v{version.number}",
            f"v{version.parent}" if version.parent else NOTHING,
            *(
                ", ".join(name for name, n in pointers.items() if n == version.number)
                for pointers in (entry.labels, entry.branches)
            ),
            version.author,
            entry.approvals.get(version.number, NOTHING),
            version.note,
            marked=entry.labels.get("prod") == version.number,
        )
        for version in reversed(history)
    ]
    return table(["Version", "From", "Labels", "Head of", "Author", "Approved by", "Note"], rows)


def trail(records: Sequence[AuditRecord]) -> Html:
    rows = [
        row(f"{datetime.fromtimestamp(r.at, UTC):%Y-%m-%d %H:%M}", r.who, r.role, r.detail) for r in records
    ]
    return table(["When (UTC)", "Who", "As", "What"], rows)
