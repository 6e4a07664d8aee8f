"""A chat completion's parameters, and the messages and knobs that they come to."""

import json
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, Field

from workbench.api.aliases import model_named
from workbench.api.content import content_of
from workbench.api.errors import ApiError
from workbench.api.parameters import Parameters, callers_knobs, unsupported
from workbench.api.tool_parameters import tool_knobs
from workbench.core.conversation import MAX_MESSAGES
from workbench.core.knobs import SPECS, Knobs
from workbench.settings import Settings

_NEAREST_EFFORT: dict[str | None, str] = {"minimal": "low", "xhigh": "high", "max": "high"}

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
MaxTokens = Annotated[int, Field(ge=1, le=SPECS["max_tokens"].high)]
_StopStrings = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=200)]],
    Field(max_length=16),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


class _Message(BaseModel, extra="allow"):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Any = None


class _StreamOptions(Parameters):
    include_usage: bool | None = None
    continuous_usage_stats: bool | None = None  # vLLM's
    include_obfuscation: bool | None = None


class _JsonSchema(BaseModel):
    definition: dict[str, Any] = Field(default={"type": "object"}, alias="schema")
    strict: bool | None = None


class _ResponseFormat(Parameters):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _JsonSchema | None = None


class ChatRequest(Parameters):
    harmless: ClassVar = frozenset(
        {
            "metadata",
            "store",
            "service_tier",
            "prediction",
            "verbosity",
        }
        | {"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"}
    )
    unsupported: ClassVar = {
        "functions": ([],),
        "function_call": ("none", "auto"),
        "logit_bias": ({},),
        "modalities": (["text"],),
        "audio": (),
        "moderation": (),
        "web_search_options": (),
    }

    model: str
    messages: list[_Message] = Field(min_length=1, max_length=MAX_MESSAGES)
    max_tokens: MaxTokens | None = None
    max_completion_tokens: MaxTokens | None = None
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    frequency_penalty: float | None = Field(default=None, ge=-2, le=2)
    presence_penalty: float | None = Field(default=None, ge=-2, le=2)
    ignore_eos: bool | None = None  # vLLM's
    tools: list[dict[str, Any]] = Field(default_factory=list)
    tool_choice: Any = None
    parallel_tool_calls: bool | None = None
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**63)
    stop: _StopStrings | None = None
    n: int = Field(default=1, ge=1, le=32)
    logprobs: bool = False
    top_logprobs: int | None = Field(default=None, ge=0, le=20)
    response_format: _ResponseFormat | None = None
    reasoning_effort: Effort | None = None
    user: Any = None
    safety_identifier: Any = None
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    knobs: dict[str, Any] = Field(default_factory=dict)

    def conversation(self) -> list[dict[str, Any]]:
        messages = []
        for number, message in enumerate(self.messages):
            extra = message.model_extra or {}
            if name := next((name for name in ("function_call", "audio") if extra.get(name)), None):
                raise unsupported(f"messages[{number}].{name}")
            about_tools = {name: extra[name] for name in ("tool_calls", "tool_call_id") if extra.get(name)}
            if "tool_calls" in about_tools and "reasoning_content" in extra:
                about_tools["reasoning_content"] = extra["reasoning_content"]
            if message.role == "tool" and "tool_call_id" not in about_tools:
                param = f"messages[{number}].tool_call_id"
                raise ApiError(400, f"{param} must name the call that this message answers.", param=param)
            content = extra.get("refusal") if message.content is None else message.content
            text = content_of(
                content or "" if "tool_calls" in about_tools else content, f"messages[{number}].content"
            )
            messages.append({"role": message.role, "content": text, **about_tools})
        return messages

    @property
    def is_strict(self) -> bool:
        wanted = self.response_format
        return bool(wanted and wanted.json_schema and wanted.json_schema.strict)

    def alternatives(self) -> int | None:
        if self.top_logprobs and not self.logprobs:
            raise ApiError(400, "top_logprobs needs logprobs to be true.", "invalid_value", "top_logprobs")
        return (self.top_logprobs or 0) if self.logprobs else None

    def resolve_knobs(self, base: Knobs, settings: Settings) -> Knobs:
        model = model_named(self.model, settings)
        named = {
            "model": None if model == "auto" and "model" in self.knobs else model,
            "max_tokens": self.max_completion_tokens or self.max_tokens,
            "temperature": self.temperature,
            "top_p": self.top_p,
            "frequency_penalty": self.frequency_penalty,
            "presence_penalty": self.presence_penalty,
            "ignore_eos": self.ignore_eos,
            **tool_knobs(self.tools, self.tool_choice, self.parallel_tool_calls),
            "seed": self.seed,
            "stop": self.stop,
            "reasoning_effort": _NEAREST_EFFORT.get(self.reasoning_effort, self.reasoning_effort),
            "json_schema": self._schema(),
        }
        changes = {name: value for name, value in named.items() if value is not None}
        for name, value in changes.items():
            if self.knobs.get(name, value) != value:
                message = f"{name} is given twice, and differently."
                raise ApiError(400, message, "invalid_value", f"knobs.{name}")
        if self.stop and changes.get("json_schema"):
            raise unsupported("stop", "stop, together with a JSON response_format,")
        return callers_knobs(base, self._implied_knobs() | self.knobs | changes)

    def _implied_knobs(self) -> dict[str, Any]:
        implied: dict[str, Any] = {}
        if self.temperature and self.seed is None:  # whoever asks for randomness wants a fresh answer
            implied["cache"] = False
        if "collection" in self.knobs:  # and whoever names a collection wants it searched
            implied["rag"] = True
        if user := self.safety_identifier or self.user:
            implied["user"] = str(user)[:200]
        return implied

    def _schema(self) -> str | None:
        wanted = self.response_format
        if wanted is None or wanted.type == "text":
            return None
        if wanted.type == "json_schema" and wanted.json_schema is None:
            param = "response_format.json_schema"
            raise ApiError(400, f"{param} is missing.", "missing_required_parameter", param)
        return json.dumps((wanted.json_schema or _JsonSchema()).definition)
