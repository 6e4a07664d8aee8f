"""The layers that take personal data out of what a model is about to read."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from workbench.core.conversation import Message, Passage
from workbench.core.errors import InvalidInput
from workbench.core.knobs import Knobs
from workbench.pipeline.request import Finding, Request
from workbench.safety.guard import Guard
from workbench.safety.labels import Labels, Placeholders
from workbench.safety.pii import Labeller, Redaction, redact
from workbench.safety.schema_texts import Change, fixed_texts
from workbench.safety.stand_ins import StandIns
from workbench.safety.texts import with_knob_texts, with_message_texts

_Redactor = Callable[[str, Callable[[str], bool], Labeller], Redaction]


class Redacted(NamedTuple):
    messages: list[Message]
    knobs: Knobs
    kinds: tuple[str, ...]  # one for each thing found


def is_for_a_program(knobs: Knobs) -> bool:
    return bool(knobs.tools or knobs.json_schema)


def labels_for(request: Request) -> Labels:
    """Stand-ins, if a program will read the answer and so need the values back."""
    if is_for_a_program(request.knobs) or request.redacted:
        return StandIns(request.redacted)
    return Placeholders(request.placeholders)


def redact_prompt(guard: Guard, messages: Sequence[Message], knobs: Knobs, labels: Labels) -> Redacted:
    redacted = Redacted(list(messages), knobs, ())

    def change_all(change: Change) -> None:
        # In the order in which a model reads them, so that a stand-in keeps its number as a chat grows.
        nonlocal redacted
        new_knobs = with_knob_texts(redacted.knobs, change)
        new_messages = [with_message_texts(message, change) for message in redacted.messages]
        redacted = Redacted(new_messages, new_knobs, ())

    kinds = _redact(guard, change_all, labels)
    if knobs.redact_pii:
        _check_fixed_texts(guard, knobs, labels)
    return redacted._replace(kinds=kinds)


def redact_passages(guard: Guard, passages: Sequence[Passage], labels: Labels) -> list[Passage]:
    redacted = list(passages)

    def change_all(change: Change) -> None:
        redacted[:] = [
            replace(
                passage,
                text=change(passage.text),
                key_sentence=change(passage.key_sentence),
                extracts=tuple(map(change, passage.extracts)),
            )
            for passage in redacted
        ]

    _redact(guard, change_all, labels)
    return redacted


def _check_fixed_texts(guard: Guard, knobs: Knobs, labels: Labels) -> None:
    def keeps(kind: str) -> bool:
        return kind == "IP" or guard.keeps(kind)  # in a rule, it names a server that a tool may reach

    for where, text in fixed_texts(knobs):
        if redact(labels.conceal(text), keeps).text != text:
            raise InvalidInput(
                f"{where} holds personal data, which cannot be redacted there. "
                "Give the value as a string in an enum, or in a description."
            )


def _redact(guard: Guard, change_all: Callable[[Change], None], labels: Labels) -> tuple[str, ...]:
    """`change_all` applies a change to each of the texts. Returns the kind of each thing found."""
    found: list[str] = []

    def reserve(text: str) -> str:
        labels.reserve(text)
        return text

    def look(redactor: _Redactor) -> Finding:
        kinds: list[str] = []

        def clean(text: str) -> str:
            labels.reserve(text)
            redaction = redactor(text, guard.keeps, labels.label)
            kinds.extend(redaction.kinds)
            return redaction.text

        change_all(clean)
        change_all(labels.conceal)
        found.extend(kinds)
        return guard.personal_data(kinds)

    if isinstance(labels, StandIns):
        # A placeholder comes back in a chat's later turns, and keeps its meaning. A stand-in never does.
        change_all(reserve)
    if guard.knobs.redact_pii:
        guard.check("Personal data", lambda: look(redact))
    if guard.knobs.redact_names:
        screener = guard.screener
        guard.check("Names and addresses", lambda: look(screener.redact_names), [screener.entity_model])
    return tuple(found)
