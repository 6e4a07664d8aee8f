"""The layers that take personal data out of what a model is about to read."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from workbench.core.conversation import Message, Passage
from workbench.core.knobs import Knobs
from workbench.pipeline.request import Finding, Request
from workbench.safety.guard import Guard
from workbench.safety.pii import Labeller, Redaction, redact
from workbench.safety.stand_ins import StandIns
from workbench.safety.texts import Change, with_knob_texts, with_message_texts

_Redactor = Callable[[str, Callable[[str], bool], Labeller], Redaction]


class Redacted(NamedTuple):
    messages: list[Message]
    knobs: Knobs
    kinds: tuple[str, ...]  # one for each thing found


def stand_ins_for(request: Request) -> StandIns:
    """Numbered, if a program will read the answer and so need the values back."""
    is_for_a_program = request.knobs.tools or request.knobs.json_schema
    return StandIns(request.redacted, numbered=bool(is_for_a_program or request.redacted))


def redact_prompt(guard: Guard, messages: Sequence[Message], knobs: Knobs, stand_ins: StandIns) -> Redacted:
    redacted = Redacted(list(messages), knobs, ())

    def change_all(change: Change) -> None:
        # In the order in which a model reads them, so that a stand-in keeps its number as a chat grows.
        nonlocal redacted
        new_knobs = with_knob_texts(redacted.knobs, change)
        new_messages = [with_message_texts(message, change) for message in redacted.messages]
        redacted = Redacted(new_messages, new_knobs, ())

    kinds = _redact(guard, change_all, stand_ins)
    return redacted._replace(kinds=kinds)


def redact_passages(guard: Guard, passages: Sequence[Passage], stand_ins: StandIns) -> list[Passage]:
    redacted = list(passages)

    def change_all(change: Change) -> None:
        redacted[:] = [
            replace(passage, text=change(passage.text), key_sentence=change(passage.key_sentence))
            for passage in redacted
        ]

    _redact(guard, change_all, stand_ins)
    return redacted


def _redact(guard: Guard, change_all: Callable[[Change], None], stand_ins: StandIns) -> tuple[str, ...]:
    """`change_all` applies a change to each of the texts. Returns the kind of each thing found."""
    found: list[str] = []

    def reserve(text: str) -> str:
        stand_ins.reserve(text)
        return text

    def look(redactor: _Redactor) -> Finding:
        kinds: list[str] = []

        def clean(text: str) -> str:
            redaction = redactor(text, guard.keeps, stand_ins.label)
            kinds.extend(redaction.kinds)
            return redaction.text

        change_all(clean)
        change_all(stand_ins.conceal)
        found.extend(kinds)
        return guard.personal_data(kinds)

    change_all(reserve)
    if guard.knobs.redact_pii:
        guard.check("Personal data", lambda: look(redact))
    if guard.knobs.redact_names:
        screener = guard.screener
        guard.check("Names and addresses", lambda: look(screener.redact_names), [screener.entity_model])
    return tuple(found)
