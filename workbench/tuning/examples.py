"""Read chat JSONL: on each line, `{"messages": [{"role": ..., "content": ...}, ...]}`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from workbench.core.conversation import MAX_MESSAGES, Message, read_message
from workbench.core.errors import InvalidInput
from workbench.core.knobs import Knobs
from workbench.core.tables import Source, json_lines
from workbench.jobs.files import MAX_FILE_BYTES
from workbench.safety.pii import redact

MOST_EXAMPLES = 100_000
_USUAL_SYSTEM = Message("system", Knobs().system_prompt)


class Example(NamedTuple):
    line: int
    messages: list[Message]
    taught: list[bool]


def read_examples(source: bytes | Source) -> list[Example]:
    return list(examples_in(source))


def examples_in(source: bytes | Source) -> Iterator[Example]:
    return json_lines(source, _example, most_rows=MOST_EXAMPLES, most_bytes=MAX_FILE_BYTES)


def redacted(examples: list[Example]) -> tuple[list[Example], int]:
    """Without the personal data that has a pattern, and how many values were replaced."""
    cleaned = []
    replaced = 0
    for example in examples:
        messages = []
        for message in example.messages:
            redaction = redact(message.content)
            messages.append(replace(message, content=redaction.text))
            replaced += len(redaction.kinds)
        cleaned.append(example._replace(messages=messages))
    return cleaned, replaced


def _example(line: int, record: dict[str, Any]) -> Example:
    items = _lower_keys(record).get("messages")
    if not isinstance(items, list) or not 0 < len(items) <= MAX_MESSAGES:
        raise InvalidInput(f'it needs "messages": a list of 1 to {MAX_MESSAGES:,} messages.')
    turns = [_turn(item, number) for number, item in enumerate(items, start=1)]
    roles = [message.role for message, _ in turns]
    if not any(taught for _, taught in turns):
        raise InvalidInput("it has no assistant's message to learn from.")
    if "user" not in roles[: roles.index("assistant")]:
        raise InvalidInput("a user's message must come before the assistant's first.")
    if "system" not in roles:  # the pipeline adds this one, and a model should be trained as it is served
        turns.insert(0, (_USUAL_SYSTEM, False))
    return Example(line, [message for message, _ in turns], [taught for _, taught in turns])


def _turn(item: Any, number: int) -> tuple[Message, bool]:
    weight = 1
    if isinstance(item, dict):
        item = _lower_keys(item)
        item["role"] = str(item.get("role")).strip().lower()
        weight = item.get("weight", 1)
        if item.get("tool_calls") or item.get("function_call") or weight not in (0, 1):
            raise InvalidInput(f"Message {number} may have no tool calls, and a weight of only 0 or 1.")
        parts = item.get("content")
        if isinstance(parts, list) and all(_is_text(part) for part in parts):
            item["content"] = "\n".join(part["text"] for part in parts)
    message = read_message(item, number)
    taught = message.role == "assistant" and bool(weight)
    if (taught or message.role == "user") and not message.content.strip():
        raise InvalidInput(f"Message {number} is empty.")
    return Message("system" if message.role == "developer" else message.role, message.content), taught


def _is_text(part: object) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def _lower_keys(record: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items()}
