"""The parameters about tools that Chat Completions and Responses share, as knobs."""

import json
from typing import Any

from workbench.api.errors import ApiError
from workbench.api.parameters import unsupported
from workbench.core.errors import InvalidInput
from workbench.core.tools import CHOICES, check_choice, read_tools


def tool_knobs(tools: list[dict[str, Any]], choice: Any, parallel: bool | None) -> dict[str, Any]:
    for number, tool in enumerate(tools):
        if (kind := tool.get("type")) != "function":
            raise unsupported(f"tools[{number}].type", f"A tool of the type {str(kind)[:40]!r}")
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        rule = inner if isinstance(inner := choice.get("allowed_tools"), dict) else choice
        allowed = [_name_in(one) for one in listed] if isinstance(listed := rule.get("tools"), list) else []
        tools = [tool for tool in tools if _name_in(tool) in allowed]
        choice = rule.get("mode", "auto")
    if not (named := choice if choice in CHOICES else _name_in(choice) if choice else "auto"):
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
    return {"tools": tools, "tool_choice": named} | (
        {} if parallel is None else {"parallel_tool_calls": parallel}
    )


def _name_in(given: Any) -> str:
    function = given.get("function", given) if isinstance(given, dict) else None
    return str(function.get("name") or "") if isinstance(function, dict) else ""
