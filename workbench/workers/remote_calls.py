"""Put another server's tool calls together from its stream, with the reasoning that must go back with them.

Servers disagree on where that reasoning lives. DeepSeek has `reasoning_content`, and Gemini a call's own
`extra_content`. OpenRouter, vLLM and Ollama have fields of the message, which many clients would drop. So
those travel in the first call's `extra_content`, and are moved back when the call returns.
"""

import json
from typing import Any

from workbench.core.conversation import Message

_OF_THE_MESSAGE = ("reasoning", "reasoning_details")
_IN_PIECES = ("text", "summary")  # of a block of reasoning_details


class CallStream:
    def __init__(self) -> None:
        self._calls: dict[object, dict[str, Any]] = {}
        self._words: dict[str, list[str]] = {"reasoning_content": [], "reasoning": []}
        self._details: list[dict[str, Any]] = []

    def add(self, delta: dict[str, Any]) -> None:
        for part in delta.get("tool_calls") or ():
            self._add_to_call(part)
        for field, pieces in self._words.items():
            if isinstance(delta.get(field), str):
                pieces.append(delta[field])
        for part in delta.get("reasoning_details") or ():
            self._add_to_details(part)

    def whole(self) -> list[dict[str, Any]]:
        calls = list(self._calls.values())
        if not calls:
            return []
        for call in calls:
            call["arguments"] = call["arguments"] or "{}"
        first = calls[0]
        reasoning = "".join(self._words["reasoning"])
        if self._words["reasoning_content"]:
            first["reasoning_content"] = "".join(self._words["reasoning_content"])
        if self._details:
            first["extra_content"] = first.get("extra_content", {}) | {"reasoning_details": self._details}
        elif reasoning and "reasoning_content" not in first:  # otherwise it only repeats one of those
            first["extra_content"] = first.get("extra_content", {}) | {"reasoning": reasoning}
        return calls

    def _add_to_call(self, part: dict[str, Any]) -> None:
        """Some servers give every call the same index, so a new id starts one too."""
        index = part.get("index")
        function = part.get("function") or {}
        if index in self._calls and part.get("id") not in (None, "", self._calls[index]["id"]):
            self._calls[object()] = self._calls.pop(index)
        call = self._calls.setdefault(index, {"id": part.get("id") or "", "name": "", "arguments": ""})
        call["name"] = call["name"] or function.get("name") or ""
        arguments = function.get("arguments") or ""
        call["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)
        if isinstance(part.get("extra_content"), dict):
            call["extra_content"] = part["extra_content"]

    def _add_to_details(self, part: dict[str, Any]) -> None:
        """A signature comes last and covers a block's whole text, so the pieces must be joined."""
        block = self._details[-1] if self._details else {}
        is_same_block = all(part.get(field) == block.get(field) for field in ("type", "index"))
        if not (is_same_block and any(field in block for field in _IN_PIECES)):
            self._details.append(dict(part))
            return
        for field, value in part.items():
            if field in _IN_PIECES:
                block[field] = (block.get(field) or "") + (value or "")
            elif value:
                block[field] = value


def for_a_server(message: Message) -> dict[str, Any]:
    sent = message.to_dict()
    for call in sent.get("tool_calls", ()):
        extra_content = call.pop("extra_content", None)
        if isinstance(extra_content, dict):
            sent |= {field: extra_content.pop(field) for field in _OF_THE_MESSAGE if field in extra_content}
        if extra_content:
            call["extra_content"] = extra_content
    return sent
