"""A call carries the right values or does not leave, since a tool acts on whatever it is given."""

import re
from collections.abc import Sequence
from dataclasses import replace

from workbench.core.conversation import TURNS, ToolCall, asked_at
from workbench.core.schemas import violation_in
from workbench.core.tools import Tool, strings_in
from workbench.pipeline.request import Request
from workbench.safety.pii import redact
from workbench.safety.stand_in_schemas import restored
from workbench.safety.stand_ins import StandIns, kind_of, placeholder_in

_INTERNATIONAL_NUMBER = re.compile(r"\+[\d ().-]{7,20}")


def with_real_values(call: ToolCall, tools: Sequence[Tool], request: Request) -> ToolCall:
    schema = next((tool.parameters for tool in tools if tool.name == call.name), {})
    return replace(call, arguments=restored(call.arguments, schema, request.redacted))


def objection_to(calls: Sequence[ToolCall], tools: Sequence[Tool], request: Request) -> str:
    """Why these calls may not leave, or "" if they may."""
    typed = _typed_by_the_caller(request)
    strict_schemas = {tool.name: tool.parameters for tool in tools if tool.strict}
    offered = {tool.name for tool in tools}
    for call in calls:
        if call.name not in offered and not request.options.checks_tool_names:
            # The caller may have such a tool, and have left it out on purpose.
            return "The model called a tool that it was not offered."
        for text in (*strings_in(call.arguments), call.arguments):
            if found := placeholder_in(text, typed):
                return f"One holds {found}, and what that replaced is not known here. Give the value again."
        if found := StandIns(request.redacted).remnant_in(call.arguments):
            return f"One holds {found}, which is part of a stand-in and no real value."
        if kind := _made_up_in(call, request):
            return f"The model made up a value of the kind {kind}, in place of one that was redacted."
        # A strict tool's caller does not check its arguments, and a server or a grammar may not have either.
        if call.name in strict_schemas and (fault := violation_in(call.arguments, strict_schemas[call.name])):
            return f"The arguments of {call.name} do not fit its strict schema: {fault}."
    return ""


def _typed_by_the_caller(request: Request) -> str:
    """Earlier turns are left out, since those may hold placeholders of ours."""
    asked = asked_at(request.messages)
    typed = [request.knobs.system_prompt, request.knobs.tools]
    for at, message in enumerate(request.messages):
        if message.role not in TURNS or (at >= asked and message.role != "assistant"):
            typed.append(message.content)
    return "\n".join(typed)


def _made_up_in(call: ToolCall, request: Request) -> str | None:
    """Shown [PHONE_1] and asked for a phone number, a model often writes a likely one instead."""
    if not request.redacted:
        return None
    written: dict[str, str] = {}
    redact(call.arguments, label=StandIns(written).label)
    kinds = {value: kind_of(name) for name, value in written.items()}
    kinds |= {text: "PHONE" for text in strings_in(call.arguments) if _INTERNATIONAL_NUMBER.fullmatch(text)}

    read = [message.text for message in (*request.messages, *request.context.messages)]
    # A stand-in that only illustrates a parameter is no value that the model was asked to pass on.
    shown = set(StandIns(request.redacted).labels_in(" ".join(read)))
    hidden_kinds = {kind_of(name) for name in request.redacted if name in shown}
    known = _bare(" ".join([*read, request.knobs.tools, *request.redacted.values()]))
    made_up = (kind for value, kind in kinds.items() if kind in hidden_kinds and _bare(value) not in known)
    return next(made_up, None)


def _bare(text: str) -> str:
    """A model may space or punctuate a value in its own way."""
    return re.sub(r"\W", "", text).lower()
