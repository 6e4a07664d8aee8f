"""What goes into the engine and what comes out."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.core.conversation import Message
from workbench.core.formatting import counted

FinishReason = Literal["stop", "length", "cancelled", "expired", "content_filter"]
Speculation = Literal["off", "lookup", "draft"]
# With free white space, a small model can pad for ever.
JSON_LAYOUT: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


@dataclass(frozen=True)
class Sampling:
    max_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int | None = None
    stop: tuple[str, ...] = ()
    ignore_end: bool = False  # write all of max_tokens, so that experiments do equal work
    json_schema: str = ""
    top_logprobs: int | None = None
    strict: bool = False  # whether another server is to enforce the schema
    grammar: str = ""  # in llguidance's Lark, in place of the schema
    choices: tuple[tuple[int, ...], ...] = ()  # the answer must be one of these runs of tokens
    stop_loops: bool = False  # end the answer where it begins to repeat itself,
    echoes: tuple[str, ...] = ()  # or these words of its prompt
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0
    discouraged: str = ""  # an opening, whose first token loses this many logits:
    discouragement: float = 0.0
    given: frozenset[str] = frozenset()  # the knobs that the caller set. Another server has its own defaults.


@dataclass(frozen=True)
class AdapterWeights:
    """A fine-tuned model. Its adapter's weights are sent only to an engine that asks for them."""

    id: str
    weights: bytes = field(default=b"", repr=False)


@dataclass(frozen=True)
class Submit:
    prompt: list[int]
    sampling: Sampling
    tenant: str = ""
    priority: int = 0
    queue_timeout_s: float = math.inf
    prefix_owner: str | None = None  # prefixes are shared within one owner, and with None not at all
    speculation: Speculation = "off"
    draft_tokens: int = 4
    messages: Sequence[Message] = ()  # in place of `prompt`, for a server that has its own tokenizer
    written: int = 0  # so many of the prompt's last tokens are the beginning of this answer
    tuning: AdapterWeights | None = None
    spare: bool = False  # it runs only while nobody else wants the engine
    headers: Mapping[str, str] = field(default_factory=dict)  # for another server
    tools: Mapping[str, Any] = field(default_factory=dict)  # for another server: their part of the body
    raw: bool = False  # another server is to continue the text, with no chat template
    images: Sequence[Any] = field(default=(), repr=False)  # each is an array of (its tokens, width)


@dataclass(frozen=True)
class Cancel:
    pass


@dataclass(frozen=True)
class PreemptSpare:
    """A live request is on its way, or none is any longer."""

    on: bool


@dataclass(frozen=True)
class WeightsWanted:
    """The engine does not hold this request's adapter."""


@dataclass(frozen=True)
class Refusing:
    """The text that follows is another server's refusal."""


@dataclass(frozen=True)
class Alive:
    """The model is getting on with its work, though it has no token for this request yet."""


@dataclass(frozen=True)
class EngineStats:
    """An engine's state between two steps."""

    waiting: int = 0
    running: int = 0
    kv_share: float = 0.0
    busy_s: float = 0.0  # spent in steps, since it started
    gpu_bytes: int = 0


@dataclass(frozen=True)
class TokenLogprob:
    """A token's log probability under the model itself, before temperature or a schema."""

    spelling: bytes  # which may be only part of a character
    logprob: float
    top: "tuple[TokenLogprob, ...]" = ()


@dataclass(frozen=True)
class Piece:
    """One generated token. Its text is empty while it is part of a character, or maybe of a stop string."""

    token: int | None  # another server tells neither this nor the batch size
    text: str
    batch_size: int | None
    draft: int | None = None  # what was proposed for this place
    logprobs: tuple[TokenLogprob, ...] = ()  # if asked for. Another server may send several at once.
    at: float = field(default_factory=time.perf_counter, compare=False)  # on the clock of whoever made it


@dataclass(frozen=True)
class Finished:
    reason: FinishReason
    prompt_tokens: int  # those the model read or reused: fewer than were sent, if cancelled early
    output_tokens: int
    queued_s: float
    prefill_s: float
    decode_s: float
    cached_tokens: int = 0
    preemptions: int = 0
    estimated: bool = False  # another server did not report its counts
    reasoning_tokens: int = 0  # of the output, those that another server kept to itself
    left_out: tuple[str, ...] = ()  # parameters that it would not take
    cut_prompt: str = ""  # why it seems not to have read the whole prompt
    looped: bool = False  # it was stopped as it began to repeat itself


# What a model yields as it works. None says that a moment has passed with no sign of life.
Output = Piece | Finished | Refusing | Alive | None


@dataclass(frozen=True)
class EngineFacts:
    device: str
    precision: str
    kernels: str
    threads: int
    max_context: int  # the model's own limit, or all that the KV cache holds if that is less

    def __str__(self) -> str:
        threads = f", {counted(self.threads, 'thread')}" if self.device == "cpu" else ""
        return f"{self.device}{threads}, {self.precision}, kernels in {self.kernels}"
