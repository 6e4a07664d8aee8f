"""The parameters about tools that Chat Completions and Responses share, as knobs."""

import json
from typing import Any

from workbench.api.errors import ApiError
from workbench.api.parameters import unsupported
from workbench.core.errors import InvalidInput
from workbench.core.tools import CHOICES, check_choice, read_tools


def tool_knobs(tools: list[dict[str, Any]], choice: Any, parallel: bool | None) -> dict[str, Any]:
    for number, tool in enumerate(tools):
        kind = tool.get("type")
        if kind != "function":
            raise unsupported(f"tools[{number}].type", f"A tool of the type {str(kind)[:40]!r}")
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        tools, choice = _only_allowed(tools, choice)
    named = _read_choice(choice)
    if not named:
        message = 'tool_choice must be auto, none, required, or {"type": "function", ...} with a name.'
        raise ApiError(400, message, "invalid_value", "tool_choice")
    param = "tools"
    try:
        known = read_tools(json.dumps(tools))
        param = "tool_choice"
        check_choice(named, known)
    except InvalidInput as error:
        raise ApiError(400, str(error), "invalid_value", param) from None
    if not tools:
        return {}
    knobs: dict[str, Any] = {"tools": tools, "tool_choice": named}
    if parallel is not None:
        knobs["parallel_tool_calls"] = parallel
    return knobs


def _only_allowed(tools: list[dict[str, Any]], choice: dict[str, Any]) -> tuple[list[dict[str, Any]], Any]:
    """The tools that are left, and the choice among them. Only Chat Completions nests the rule."""
    nested = choice.get("allowed_tools")
    rule = nested if isinstance(nested, dict) else choice
    listed = rule.get("tools")
    allowed = [_name_in(one) for one in listed] if isinstance(listed, list) else []
    return [tool for tool in tools if _name_in(tool) in allowed], rule.get("mode", "auto")


def _read_choice(choice: Any) -> str:
    """A mode or a tool's name. Nothing, if it is neither."""
    if not choice:
        return "auto"
    if choice in CHOICES:
        return str(choice)
    return _name_in(choice)


def _name_in(given: Any) -> str:
    function = given.get("function", given) if isinstance(given, dict) else None
    return str(function.get("name") or "") if isinstance(function, dict) else ""
