"""A response and its parts, as OpenAI's Responses API spells them."""

import time

from workbench.api.chat import counted_usage, extras, finish_reason
from workbench.api.plan import Json
from workbench.api.response_request import ResponseRequest
from workbench.stage import Request
from workbench.trace import Usage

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
        "tools": [],
        "tool_choice": "none",
        "parallel_tool_calls": False,
        **asked.model_dump(
            include={"instructions", "previous_response_id", "metadata", "truncation", "text"}
        ),
    }


def finished(asked: ResponseRequest, request: Request, text: str) -> Json:
    """Raises the API's error if there is nothing that can pass for an answer."""
    why = WHY_INCOMPLETE.get(finish_reason(request, request.outlived))
    status = "incomplete" if why else "completed"
    return begun(asked, request) | {
        "status": status,
        "completed_at": None if why else int(time.time()),
        "incomplete_details": why and {"reason": why},
        "output": [message(f"msg_{request.id}", "assistant", text, status)],
        "usage": usage_of(counted_usage(request)),
        "workbench": extras(request),
    }


def message(id: str, role: str, text: str | None, status: str = "completed") -> Json:
    content = (
        [] if text is None else [part(text) if role == "assistant" else {"type": "input_text", "text": text}]
    )
    return {"id": id, "type": "message", "role": role, "status": status, "content": content}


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
