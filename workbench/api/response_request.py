"""A Responses call's parameters. They are put in a chat completion's terms, so both obey one set of rules."""

from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field

from workbench.api.chat_request import ChatRequest, Effort, MaxTokens
from workbench.api.content import content_of
from workbench.api.errors import ApiError
from workbench.api.parameters import Metadata, Parameters, text_of, unsupported
from workbench.api.plan import Json
from workbench.core.conversation import MAX_MESSAGES, ToolCall
from workbench.core.knobs import Knobs
from workbench.prompts.stage import NO_INPUT
from workbench.settings import Settings


class Item(BaseModel, extra="ignore"):
    type: str = "message"
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: Any = None
    call_id: str = ""
    name: str = ""
    arguments: str = ""
    output: Any = None
    reasoning_content: str | None = None  # these two are another server's, which it wants back with a call
    extra_content: Json | None = None


class _Prompt(Parameters):
    id: str
    version: str | None = None
    variables: Json | None = None


class _Reasoning(Parameters):
    effort: Effort | None = None
    summary: None = None  # the thoughts are not screened, so they are never shown


class _Format(BaseModel, extra="allow"):
    type: Literal["text", "json_object", "json_schema"] = "text"


class _Text(Parameters):
    format: _Format = _Format()
    verbosity: Literal["low", "medium", "high"] | None = None  # accepted, with no effect


class ResponseRequest(Parameters):
    harmless: ClassVar = frozenset(
        {"service_tier", "stream_options", "max_tool_calls"}
        | {"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"}
    )
    unsupported: ClassVar = {
        "include": ([], ["reasoning.encrypted_content"]),
        "top_logprobs": (0,),
        "conversation": (),
        "context_management": ([],),
        "moderation": (),
    }

    model: str = "auto"
    input: str | list[Item] = Field(default_factory=list)
    instructions: str | None = None
    previous_response_id: str | None = None
    prompt: _Prompt | None = None
    reasoning: _Reasoning = _Reasoning()
    text: _Text = _Text()
    max_output_tokens: MaxTokens | None = None
    temperature: float | None = None
    top_p: float | None = None
    tools: list[Json] = Field(default_factory=list)
    tool_choice: Any = "auto"
    parallel_tool_calls: bool = True
    truncation: Literal["auto", "disabled"] = "disabled"
    store: bool = True
    stream: bool = False
    background: bool = False
    user: str | None = None
    safety_identifier: str | None = None
    metadata: Metadata = Field(default_factory=dict)
    knobs: Json = Field(default_factory=dict)

    def messages(self) -> list[Json]:
        if not self.input and self.prompt:
            return [{"role": "user", "content": self._variables().get("input", NO_INPUT)}]
        if isinstance(self.input, str):
            return [{"role": "user", "content": self.input}]
        if not 0 < len(self.input) <= MAX_MESSAGES:
            message = f"input must be text, or a list of 1 to {MAX_MESSAGES:,} messages."
            raise ApiError(400, message, "missing_required_parameter", "input")
        return messages_in(self.input)

    def resolve_knobs(self, base: Knobs, settings: Settings) -> Knobs:
        knobs: Json = {"overflow": "window"} if self.truncation == "auto" else {}
        if prompt := self.prompt:
            variables = {name: value for name, value in self._variables().items() if name != "input"}
            reference = f"{prompt.id}@{prompt.version}" if prompt.version else prompt.id
            knobs |= {"stored_prompt": reference, "variables": variables}
        shared = self.model_dump(
            include={
                "model",
                "temperature",
                "top_p",
                "user",
                "safety_identifier",
                "tools",
                "tool_choice",
                "parallel_tool_calls",
            }
        )
        chat = shared | {
            "messages": [{"role": "user"}],
            "max_completion_tokens": self.max_output_tokens,
            "reasoning_effort": self.reasoning.effort,
            "response_format": {"type": self.text.format.type, "json_schema": self.text.format.model_dump()},
            "knobs": knobs | self.knobs,
        }
        return ChatRequest.read(chat).resolve_knobs(base, settings)

    def _variables(self) -> dict[str, str]:
        given = (self.prompt and self.prompt.variables) or {}
        return {
            name: text_of([value] if isinstance(value, dict) else value, f"prompt.variables.{name[:60]}")
            for name, value in given.items()
        }


def messages_in(items: list[Item]) -> list[Json]:
    """Calls are items of their own here. In a chat, they belong to the assistant's message before them."""
    messages: list[Json] = []
    for number, item in enumerate(items):
        if item.type == "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            call = ToolCall(item.call_id, item.name, item.arguments).to_dict()
            if item.extra_content:
                call["extra_content"] = item.extra_content
            if item.reasoning_content is not None:
                messages[-1]["reasoning_content"] = item.reasoning_content
            messages[-1].setdefault("tool_calls", []).append(call)
        elif item.type == "function_call_output":
            result = text_of(item.output, f"input[{number}].output")
            messages.append({"role": "tool", "content": result, "tool_call_id": item.call_id})
        elif item.type == "message" and item.role:
            messages.append(
                {"role": item.role, "content": content_of(item.content, f"input[{number}].content")}
            )
        else:
            what = f"input[{number}], which is not a message with a role, a function's call or its output,"
            raise unsupported(f"input[{number}]", what)
    return messages
