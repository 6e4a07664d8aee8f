"""Show a request in a terminal: the answer on stdout, and everything about it on stderr."""

import re
import sys
from typing import TYPE_CHECKING

from workbench.core.formatting import dollars, duration
from workbench.core.trace import ENDS_REQUEST, Loading, Token

if TYPE_CHECKING:
    from workbench.pipeline.stream import Stream

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_WORDINGS = {"quoted": "Quoted from [1].", "small model": "A small model's own words, often wrong."}


def print_as_it_streams(stream: "Stream") -> None:
    for event in stream:
        if isinstance(event, Token):
            print(printable(event.text), end="", flush=True)
        elif isinstance(event, Loading) and event.message and event.fraction is None:
            _aside(f"{event.message}...")  # a worker prints its own download's progress
    reply = stream.result()
    if reply.trace.text:
        print(flush=True)
    if reply.outcome in ENDS_REQUEST:
        _aside(f"{reply.outcome.capitalize()}. {reply.reason}")
        return
    for number, passage in enumerate(reply.citations, start=1):
        _aside(f"[{number}] {passage.label}")
    for claim in reply.support:
        if not claim.supported and reply.wording != "quoted":
            _aside(f"Not supported by them: {claim.sentence}")
    if reply.wording:
        _aside(_WORDINGS[reply.wording])
    if reply.note:
        _aside(reply.note)
    _aside(
        f"{reply.outcome}, {reply.model} model, first token (TTFT) in {duration(reply.trace.ttft_s)}, "
        f"{reply.usage.total_tokens} tokens, {dollars(reply.cost)} at assumed prices, {reply.trace.safety}"
    )


def _aside(text: str) -> None:
    print(printable(text), file=sys.stderr)


def printable(text: str) -> str:
    """An escape sequence in an answer must not drive the terminal, nor an emoji crash a narrow one."""
    encoding = sys.stdout.encoding or "utf-8"
    return _CONTROL_CHARACTERS.sub("", text).encode(encoding, "replace").decode(encoding)
