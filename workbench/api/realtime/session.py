"""What a client can set for its session, and override for one response."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from workbench.api.aliases import model_named
from workbench.api.chat_request import MaxTokens
from workbench.api.parameters import Parameters, callers_knobs
from workbench.api.plan import Json
from workbench.core.knobs import Knobs
from workbench.settings import Settings


class _Format(Parameters):
    type: Literal["audio/pcm"] = "audio/pcm"
    rate: Literal[24_000] = 24_000


class Detection(Parameters):
    """There is no model of meaning here, so semantic_vad is a silence whose length follows its eagerness."""

    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    eagerness: Literal["low", "medium", "high", "auto"] = "auto"
    threshold: float = Field(default=0.5, ge=0, le=1)
    prefix_padding_ms: int = Field(default=300, ge=0, le=10_000)
    silence_duration_ms: int = Field(default=500, ge=0, le=10_000)
    create_response: bool = True
    interrupt_response: bool = True

    @property
    def ending_silence_ms(self) -> int:
        by_eagerness = {"low": 1_500, "high": 400}.get(self.eagerness, 800)
        return self.silence_duration_ms if self.type == "server_vad" else by_eagerness


class _Transcription(Parameters):
    model: str = "whisper-1"
    language: str = Field(default="", max_length=20)
    languages: list[str] = Field(default_factory=list, max_length=100)


class _Input(Parameters):
    format: _Format = _Format()
    transcription: _Transcription | None = _Transcription()
    turn_detection: Detection | None = Detection()
    noise_reduction: None = None


class _Output(Parameters):
    format: _Format = _Format()
    voice: Any = "alloy"  # there is one voice, which answers to any name
    speed: float = Field(default=1.0, ge=0.25, le=1.5)


class _Audio(Parameters):
    input: _Input = _Input()
    output: _Output = _Output()


class Session(Parameters):
    harmless: ClassVar = frozenset({"metadata", "tracing", "parallel_tool_calls", "id", "object"})
    unsupported: ClassVar = {
        "tools": ([],),
        "tool_choice": ("none", "auto"),
        "conversation": ("auto",),
        "truncation": ("auto",),
        "include": ([],),
    }

    type: Literal["realtime", "transcription"] = "realtime"
    model: str = "auto"
    instructions: str = Field(default="", max_length=20_000)
    output_modalities: list[Literal["text", "audio"]] = Field(default=["audio"], min_length=1, max_length=2)
    max_output_tokens: MaxTokens | Literal["inf"] = "inf"
    audio: _Audio = _Audio()
    knobs: Json = Field(default_factory=dict)

    def changed(self, changes: Json) -> Self:
        return self.read(_merged(self.model_dump(), changes))

    def resolve_knobs(self, base: Knobs, settings: Settings) -> Knobs:
        named: Json = {"model": model_named(self.model, settings), "overflow": "window"}
        if self.instructions:
            named["system_prompt"] = self.instructions
        if self.max_output_tokens != "inf":
            named["max_tokens"] = self.max_output_tokens
        return callers_knobs(base, named | self.knobs)


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {name: _merged(old.get(name), value) for name, value in new.items()}
