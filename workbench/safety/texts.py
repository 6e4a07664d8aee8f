"""Every place in a request from which text can reach a model, or another server.

A screen that reads only the messages' words leaves the rest as a way round it. So the places are listed here
once, and each layer is handed all of them. Passages join later, and the assemble stage redacts those.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace

from workbench.core.conversation import TURNS, Message, ToolCall
from workbench.core.knobs import SPECS, Knobs
from workbench.core.tools import with_strings
from workbench.safety.canary_token import planted
from workbench.safety.schema_texts import Change, with_schema_texts

_OPAQUE = re.compile(r"(?=.*[A-Za-z])[\w+/=.:-]*", re.ASCII)  # an id, or a signature in base64


def with_message_texts(message: Message, change: Change) -> Message:
    return replace(
        message,
        content=change(message.content),
        tool_calls=tuple(_with_call_texts(call, change) for call in message.tool_calls),
        tool_call_id=_opaque_id(message.tool_call_id),
    )


def with_knob_texts(knobs: Knobs, change: Change) -> Knobs:
    texts = {
        "system_prompt": change(knobs.system_prompt) if has_own_system_prompt(knobs) else knobs.system_prompt,
        "tools": with_schema_texts(knobs.tools, change),
        "json_schema": with_schema_texts(knobs.json_schema, change),
        "stop": tuple(map(change, knobs.stop)),
    }
    changed = {name: text for name, text in texts.items() if text != getattr(knobs, name)}
    return knobs.replace(**changed) if changed else knobs


def has_own_system_prompt(knobs: Knobs) -> bool:
    return knobs.system_prompt not in ("", SPECS["system_prompt"].default)


def standing_instructions(messages: Sequence[Message], knobs: Knobs) -> str:
    """All that the model will be told as the system or the developer, which a user's text may go against.

    The default system prompt has no rule, and is left out so that it costs nothing.
    """
    parts = [message.content for message in messages if message.role not in TURNS]
    if has_own_system_prompt(knobs) and not any(message.role == "system" for message in messages):
        parts.insert(0, knobs.system_prompt)
    if knobs.canary_token:
        parts.append(planted("", "[SECRET]"))
    return "\n".join(parts)


def unless_opaque(change: Change) -> Change:
    """A signature is no text, and a change to it would have the next step refused."""
    return lambda text: text if _OPAQUE.fullmatch(text) else change(text)


def _with_call_texts(call: ToolCall, change: Change) -> ToolCall:
    return replace(
        call,
        id=_opaque_id(call.id),
        name=unless_opaque(change)(call.name),
        arguments=change(call.arguments),
        reasoning=call.reasoning and change(call.reasoning),
        extra_content=with_strings(call.extra_content, unless_opaque(change)),
    )


def _opaque_id(id: str) -> str:
    """An id only pairs a call with its result. One that says something is swapped for one that does not."""
    if not re.search(r"[\s@]", id):
        return id
    return f"call_{hashlib.sha256(id.encode()).hexdigest()[:24]}"
