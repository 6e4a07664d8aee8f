"""Every place in a request from which text can reach a model, or another server.

A screen that reads only the messages' words leaves the rest as a way round it. So the places are listed here
once, and each layer is handed all of them. Passages join later, and the assemble stage redacts those.
"""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from workbench.core.conversation import Message, ToolCall
from workbench.core.knobs import SPECS, Knobs
from workbench.core.tools import with_strings

Change = Callable[[str], str]

# A schema's own machinery. To change one of these would break it, and none is a person's data.
_MACHINERY = frozenset({"$id", "$ref", "$schema", "format", "pattern", "required", "type"})
_ILLUSTRATIONS = frozenset({"default", "example", "examples"})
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


def with_schema_texts(document: str, change: Change) -> str:
    """Descriptions, titles, examples and allowed values, in a JSON schema or a list of tools."""
    if not document:
        return document
    given = json.loads(document)
    changed = _with_values(given, change, "")
    return document if changed == given else json.dumps(changed)


def has_own_system_prompt(knobs: Knobs) -> bool:
    return knobs.system_prompt not in ("", SPECS["system_prompt"].default)


def _with_call_texts(call: ToolCall, change: Change) -> ToolCall:
    def unless_opaque(text: str) -> str:
        return text if _OPAQUE.fullmatch(text) else change(text)

    return replace(
        call,
        id=_opaque_id(call.id),
        name=unless_opaque(call.name),
        arguments=change(call.arguments),
        reasoning=call.reasoning and change(call.reasoning),
        extra_content=with_strings(call.extra_content, unless_opaque),
    )


def _opaque_id(id: str) -> str:
    """An id only pairs a call with its result. One that says something is swapped for one that does not."""
    if not re.search(r"[\s@]", id):
        return id
    return f"call_{hashlib.sha256(id.encode()).hexdigest()[:24]}"


def _with_values(value: Any, change: Change, keyword: str) -> Any:
    if isinstance(value, dict):
        return {key: _with_values(inner, change, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_values(inner, change, keyword) for inner in value]
    if isinstance(value, str):
        is_identifier = keyword == "name" and bool(re.fullmatch(r"[\w.-]+", value))
        return value if keyword in _MACHINERY or is_identifier else change(value)
    if isinstance(value, int) and keyword in _ILLUSTRATIONS:
        changed = change(str(value))
        return value if changed == str(value) else changed
    return value
