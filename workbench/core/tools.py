"""Tools that a model may call, and how a call is written in its text.

A model only ever writes text. A call is a marker and some JSON, which the gateway takes out of the answer and
the caller carries out.
"""

import functools
import json
import re
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from workbench.core.conversation import ToolCall
from workbench.core.errors import InvalidInput

CALL_MARKER = "<tool_call>"
CHOICES = ("auto", "none", "required")  # any other tool_choice names a tool
MAX_TOOLS = 128
_DEEPEST = 64
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')  # of JSON, which may have been cut short


class Tool(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON schema
    strict: bool = False

    def to_dict(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function | ({"strict": True} if self.strict else {})}


@functools.lru_cache(maxsize=32)
def read_tools(text: str) -> tuple[Tool, ...]:
    """The `tools` knob, in the form of either of OpenAI's protocols."""
    try:
        given = json.loads(text or "[]")
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"tools must be JSON: {error}.") from None
    if not isinstance(given, list) or len(given) > MAX_TOOLS:
        raise InvalidInput(f"tools must be a list of up to {MAX_TOOLS} functions.")
    if _depth(given) > _DEEPEST:
        raise InvalidInput(f"tools may be nested {_DEEPEST} deep at most.")
    tools = tuple(_read_tool(one, f"tools[{number}]") for number, one in enumerate(given))
    names = [tool.name for tool in tools]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InvalidInput(f"Two tools are named {twice}.")
    return tools


def check_choice(choice: str, tools: Sequence[Tool]) -> None:
    if choice == "required" and not tools:
        raise InvalidInput("tool_choice is required, but there are no tools.")
    if choice not in (*CHOICES, *(tool.name for tool in tools)):
        raise InvalidInput(
            f"tool_choice must be {', '.join(CHOICES)} or one of the tools' names, not {choice!r}."
        )


def written(calls: Sequence[ToolCall]) -> str:
    """As the model itself would have written them."""
    listed = [{"name": call.name, "arguments": _parsed(call.arguments)} for call in calls]
    return CALL_MARKER + json.dumps(listed, ensure_ascii=False) if calls else ""


def read_calls(text: str, *, keep_ids: bool) -> tuple[ToolCall, ...] | None:
    """What followed the marker, or None if that is no list of calls."""
    try:
        return tuple(_read_call(call, keep_ids) for call in json.loads(text))
    except (ValueError, RecursionError, TypeError, KeyError, AttributeError):
        return None


def _read_call(call: dict[str, Any], keep_id: bool) -> ToolCall:
    arguments = call["arguments"]
    reasoning = call.get("reasoning_content")
    return ToolCall(
        str((keep_id and call.get("id")) or f"call_{uuid.uuid4().hex[:24]}"),
        str(call["name"]),
        arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False),
        reasoning if isinstance(reasoning, str) else None,
        json.dumps(call["extra_content"]) if call.get("extra_content") else "",
    )


def strings_in(document: str) -> list[str]:
    """Each string of some JSON, keys too."""
    return [_parsed(found) for found in _STRING.findall(document)]


def with_strings(arguments: str, change: Callable[[str], str]) -> str:
    """Change each string in some JSON, which stays valid whatever is put into it."""

    def changed(found: re.Match[str]) -> str:
        old = _parsed(found[0])
        return found[0] if (new := change(old)) == old else json.dumps(new, ensure_ascii=False)

    return _STRING.sub(changed, arguments)


def _read_tool(given: Any, where: str) -> Tool:
    if not isinstance(given, dict) or given.get("type", "function") != "function":
        raise InvalidInput(f"{where} must be of the type function: the gateway runs no tool itself.")
    function = given.get("function", given)
    name = function.get("name") if isinstance(function, dict) else None
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]{1,128}", name, re.ASCII):
        raise InvalidInput(
            f"{where} needs a name of up to 128 letters, digits, dots, dashes and underscores."
        )
    description = function.get("description") or ""
    parameters = function.get("parameters") or {}
    if not isinstance(description, str):
        raise InvalidInput(f"{where}'s description must be text.")
    if not isinstance(parameters, dict) or parameters.get("type", "object") != "object":
        raise InvalidInput(f"{where}'s parameters must be a JSON schema of the type object.")
    schema = parameters or {"type": "object", "properties": {}}
    if not isinstance(schema.get("properties", {}), dict) or not isinstance(schema.get("required", []), list):
        raise InvalidInput(f"In {where}'s parameters, properties must be an object, and required a list.")
    return Tool(name, description, schema, function.get("strict") is True)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text or "{}")
    except (ValueError, RecursionError):
        return text


def _depth(value: Any) -> int:
    level = [value]
    depth = 0
    while level := [
        child
        for one in level
        if isinstance(one, dict | list)
        for child in (one.values() if isinstance(one, dict) else one)
    ]:
        depth += 1
    return depth
