"""An MCP tool's result, as text for a model. A model invents what it is not shown, so no part is dropped."""

import base64
import json
from typing import Any


def result_text(result: Any) -> str:
    parts = [_part_text(part) for part in result.content]
    structured = result.structured_content
    if structured is not None and not _is_repeated(structured, parts):
        parts.insert(0, json.dumps(structured, ensure_ascii=False))  # first, as a long result loses its end
    return "\n".join(parts) or "The tool returned nothing."


def _part_text(part: Any) -> str:
    match part.type:
        case "text":
            return str(part.text)
        case "resource":
            return f"Contents of {part.resource.uri}:\n{_resource_text(part.resource)}"
        case "resource_link":
            link = f"Link to {part.title or part.name}: {part.uri}"
            return f"{link} ({part.description})" if part.description else link
    return f"[{part.type} of the type {part.mime_type}, which cannot be read here]"


def _resource_text(resource: Any) -> str:
    if hasattr(resource, "text"):
        return str(resource.text)
    kind = resource.mime_type or "unknown"
    unreadable = f"[Data of the type {kind}, which cannot be read here]"
    if not (kind.startswith("text/") or kind.endswith(("json", "xml", "yaml"))):
        return unreadable
    try:
        return base64.b64decode(resource.blob).decode()
    except ValueError:
        return unreadable


def _is_repeated(structured: Any, parts: list[str]) -> bool:
    """Servers should send it as text too, and the model need not pay for both."""
    values = [_parsed(part) for part in parts]
    if structured in values:
        return True
    # The Python SDK wraps what is not an object, and sends a list as one part for each item.
    wrapped = [*parts, *values, parts, values] if parts else []
    return any(structured == {"result": value} for value in wrapped)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
