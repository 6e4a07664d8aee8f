"""The grammar of an answer that may call tools. Under it, a call can only name a tool and fit its schema.

A model does not call anything: it writes text that says which tool it wants, and left free it may invent a
name or break the JSON. Constrained decoding prevents that. Before each token is sampled, the grammar says
which tokens could still lead to a valid answer, and the logits of all the others are set to minus infinity.
So the form is guaranteed. Whether it is the right tool, with the right values, is still up to the model.

The grammar is in llguidance's dialect of Lark, where `%json` embeds a JSON schema. It accepts words, or a
marker followed by an array of calls, as tool_choice allows.
"""

import json
from collections.abc import Sequence
from typing import Any

from workbench.core.errors import InvalidInput
from workbench.core.knobs import Knobs
from workbench.core.tools import CALL_MARKER, CHOICES, Tool
from workbench.engine.schemas import LENIENT, compile_error, enforceable

_MOST_CALLS = 16
# Words may not begin as a call does, or a model that misspelt the marker would write its call as words.
_WORDS_OR_CALLS = rf"""start: TEXT | opening calls
TEXT: /(([^<\[\s]|\[[^{{])(.|\n)*)?/
opening[lazy]: TEXT "{CALL_MARKER}"
"""


def tool_grammar(tools: Sequence[Tool], knobs: Knobs) -> str:
    is_named = knobs.tool_choice not in CHOICES
    allowed = [tool for tool in tools if tool.name == knobs.tool_choice or not is_named]
    calls = {
        "type": "array",
        "minItems": 1,
        "maxItems": _MOST_CALLS if knobs.parallel_tool_calls and not is_named else 1,
        "items": {"anyOf": [_call_of(tool) for tool in allowed]},
        "$defs": {tool.name: _rebased(_decodable(tool), f"#/$defs/{tool.name}") for tool in allowed},
        "x-guidance": LENIENT,
    }
    if knobs.tool_choice != "auto":  # it must call
        start = f'start: "{CALL_MARKER}" calls'
    elif knobs.json_schema:  # it may call, or answer in the caller's schema
        answer = enforceable(json.loads(knobs.json_schema)) | {"x-guidance": LENIENT}
        start = f'start: "{CALL_MARKER}" calls | answer\nanswer: %json {json.dumps(answer)}'
    else:
        start = _WORDS_OR_CALLS
    return f"{start}\ncalls: %json {json.dumps(calls)}"


def _call_of(tool: Tool) -> dict[str, Any]:
    parts = {"name": {"const": tool.name}, "arguments": {"$ref": f"#/$defs/{tool.name}"}}
    return {"type": "object", "properties": parts, "required": list(parts), "additionalProperties": False}


def _decodable(tool: Tool) -> dict[str, Any]:
    """Each tool is compiled alone first, so that one odd schema does not fail the calls of all the others."""
    schema = enforceable(_arguments_of(tool))
    fault = compile_error(schema, lenient=not tool.strict)
    if not fault:
        return schema
    if tool.strict:
        reason = fault.splitlines()[0].rpartition("JSON schema: ")[2][:300]
        raise InvalidInput(f"The schema of the strict tool {tool.name} cannot be enforced: {reason}")
    # It is malformed, as with "type": "str". A parameter whose rule fails then takes any value.
    rules = {
        name: rule if isinstance(rule, dict) and not compile_error(rule) else True
        for name, rule in schema["properties"].items()
    }
    required = [name for name in rules if name in schema.get("required", ())]
    return {"type": "object", "properties": rules, "required": required, "additionalProperties": not rules}


def _arguments_of(tool: Tool) -> dict[str, Any]:
    """Keys can come only in the schema's order, and a model tends to write the required ones first."""
    schema = {key: value for key, value in tool.parameters.items() if key not in ("$id", "$schema")}
    listed = schema.get("properties", {})
    required = schema.get("required", [])
    ordered = dict(sorted(listed.items(), key=lambda pair: pair[0] not in required))
    is_closed = "properties" in schema and all(isinstance(name, str) and name in listed for name in required)
    return {"type": "object", "additionalProperties": not is_closed} | schema | {"properties": ordered}


def _rebased(schema: Any, root: str) -> Any:
    """Its references, for a schema that now lies inside another."""
    if isinstance(schema, list):
        return [_rebased(one, root) for one in schema]
    if not isinstance(schema, dict):
        return schema
    rebased = {}
    for key, value in schema.items():
        if key == "$ref" and str(value).startswith("#"):
            rebased[key] = root + value[1:]
        else:
            rebased[key] = _rebased(value, root)
    return rebased
