"""A template is text with `{{name}}` in it. There are no expressions, so there is nothing to run.

Templates are written by tenants and filled in with their users' text. A full template language would let
the first run code on the gateway, and filling in twice would let the second write a template of their own.
"""

import re
from collections.abc import Mapping

from workbench.core.conversation import MAX_MESSAGE_CHARACTERS, check_text
from workbench.core.errors import InvalidInput

INPUT = "input"  # the caller's last message
# An escaped \{{, or {{name}} with the name in group 1, or a stray {{ that opens nothing.
_MARK = re.compile(r"\\\{\{|\{\{(?:[ \t]*([^\W\d]\w*)[ \t]*\}\})?")


def variables_in(template: str) -> list[str]:
    """Also checks the template."""
    check_text(template, "The template")
    marks = list(_MARK.finditer(template))
    bad = next((mark for mark in marks if mark[0] == "{{"), None)
    if bad:
        line = template.count("\n", 0, bad.start()) + 1
        raise InvalidInput(
            f"Line {line} of the template has {template[bad.start() :][:30]!r}. Only a name may stand "
            "between {{ and }}. For the braces themselves, write \\{{."
        )
    return list(dict.fromkeys(mark[1] for mark in marks if mark[1]))


def render(template: str, values: Mapping[str, str]) -> str:
    """In one pass, so that a value is never read as a template."""
    missing = [name for name in variables_in(template) if name not in values]
    if missing:
        raise InvalidInput(f"The prompt needs a value for {', '.join(missing[:10])}.")

    # The length is worked out first, since a long value that is used many times could fill the memory.
    length = len(template)
    for mark in _MARK.finditer(template):
        if name := mark[1]:
            length += len(values[name]) - len(mark[0])
    if length > MAX_MESSAGE_CHARACTERS:
        raise InvalidInput(
            f"Filled in, the prompt has {length:,} characters, and the limit is {MAX_MESSAGE_CHARACTERS:,}."
        )
    return _MARK.sub(lambda mark: values[mark[1]] if mark[1] else "{{", template)
