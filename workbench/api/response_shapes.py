"""A response and its parts, as OpenAI's Responses API spells them."""

import json
import time
from collections.abc import Sequence

from workbench.api.chat import counted_usage, extras, finish_reason, reasoning_of
from workbench.api.errors import ApiError
from workbench.api.plan import Json
from workbench.api.response_request import ResponseRequest
from workbench.core.conversation import Message, ToolCall
from workbench.core.trace import Usage
from workbench.jobs.event_log import ON_REQUEST
from workbench.pipeline.request import Request

WHY_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


def begun(asked: ResponseRequest, request: Request) -> Json:
    knobs = request.knobs
    return {
        "id": f"resp_{request.id}",
        "object": "response",
        "created_at": int(time.time() - request.elapsed()),
        "status": "in_progress",
        "model": request.model_id or knobs.model,
        "output": [],
        "error": None,
        "incomplete_details": None,
        "max_output_tokens": knobs.max_tokens,
        "temperature": knobs.temperature,
        "top_p": knobs.top_p,
        "reasoning": {"effort": knobs.reasoning_effort, "summary": None},
        "prompt": asked.prompt and {"id": asked.prompt.id, "version": asked.prompt.version},
        "store": asked.store and not request.no_log,
        "tools": [{"strict": False, "parameters": None} | tool for tool in asked.tools],
        "tool_choice": asked.tool_choice if asked.tools else "none",
        "parallel_tool_calls": bool(asked.tools) and asked.parallel_tool_calls,
        **asked.model_dump(
            include={"instructions", "previous_response_id", "metadata", "truncation", "text", "background"}
        ),
    }


def finished(asked: ResponseRequest, request: Request, text: str, calls: Sequence[ToolCall]) -> Json:
    """Raises the API's error if there is nothing that can pass for an answer."""
    was_stopped = request.outcome == "cancelled"
    is_cancelled = was_stopped and request.lifecycle.why_cancelled == ON_REQUEST
    # Nobody saw a background response being written, so whatever was billed must be kept.
    was_billed = request.settlement.usage.total_tokens > 0
    is_cut_off = was_stopped and asked.background and was_billed and not is_cancelled
    why = None if is_cancelled or is_cut_off else WHY_INCOMPLETE.get(finish_reason(request))
    status = "incomplete" if why or is_cancelled or is_cut_off else "completed"
    error = {"code": "server_error", "message": request.lifecycle.why_cancelled} if is_cut_off else None
    return begun(asked, request) | {
        "status": "cancelled" if is_cancelled else status,
        "error": error,
        "completed_at": int(time.time()) if status == "completed" else None,
        "incomplete_details": why and {"reason": why},
        "output": [
            *([message(f"msg_{request.id}", "assistant", text, status)] if text or not calls else []),
            *(function_call(call, status) for call in calls),
        ],
        "usage": usage_of(counted_usage(request)),
        "workbench": extras(request),
    }


def failed(response: Json, error: ApiError) -> Json:
    code = {400: "invalid_prompt", 429: "rate_limit_exceeded"}.get(error.status, "server_error")
    return response | {"status": "failed", "error": {"code": code, "message": str(error)}}


def message(id: str, role: str, text: str | None, status: str = "completed") -> Json:
    if text is None:
        content = []
    elif role == "assistant":
        content = [part(text)]
    else:
        content = [{"type": "input_text", "text": text}]
    return {"id": id, "type": "message", "role": role, "status": status, "content": content}


def function_call(call: ToolCall, status: str = "completed") -> Json:
    named = {"id": f"fc_{call.id}", "type": "function_call", "call_id": call.id}
    item = named | {"name": call.name, "arguments": call.arguments, "status": status} | reasoning_of(call)
    if call.extra_content:
        item["extra_content"] = json.loads(call.extra_content)
    return item


def items_of(id: str, said: Message) -> list[Json]:
    if said.role == "tool":
        named = {"id": f"fco_{id}", "type": "function_call_output", "status": "completed"}
        return [named | {"call_id": said.tool_call_id, "output": said.content}]
    words = [message(f"msg_{id}", said.role, said.content)] if said.content or not said.tool_calls else []
    for image in said.images:
        words[0]["content"].append({"type": "input_image", "image_url": image.url, "detail": image.detail})
    return [*words, *map(function_call, said.tool_calls)]


def part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def usage_of(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.total_tokens,
    }
