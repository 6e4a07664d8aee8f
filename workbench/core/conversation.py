"""Messages and passages, and the limits on what a caller may send."""

import hashlib
import json
import math
import re
import reprlib
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from workbench.core.errors import InvalidInput
from workbench.core.pictures import MAX_IMAGES, Picture, read_picture

if TYPE_CHECKING:
    import numpy as np

MAX_MESSAGE_CHARACTERS = 40_000  # more than fills the longest context window
MAX_CONVERSATION_CHARACTERS = 400_000
MAX_NAME_CHARACTERS = 200
MAX_MESSAGES = 2_000
SUMMARY_SOURCE_TOKENS = 2_048  # the most of a conversation that is read to summarise it
MAX_INPUTS = 2_048  # texts to embed or moderate in one request
SAMPLE_RATE = 24_000

Role = Literal["system", "developer", "user", "assistant", "tool"]
Prompt = str | Sequence[Mapping[str, Any]]
TURNS = ("user", "assistant", "tool")  # the roles that are not standing instructions

_ROLES = get_args(Role)
_AT_LEAST_A_TOKEN = re.compile(r"[^\W\d\u2e80-\uffff]{1,16}|\d{1,3}|[\u2e80-\uffff]{1,3}")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # JSON
    # A reasoning model's server refuses the next step unless these two come back with the call.
    reasoning: str | None = field(default=None, repr=False)  # DeepSeek's, on the first call of a turn
    extra_content: str = field(default="", repr=False)  # JSON, such as Gemini's thought signature

    def to_dict(self) -> dict[str, Any]:
        call = {
            "id": self.id,
            "type": "function",
            "function": {"name": self.name, "arguments": self.arguments},
        }
        if self.extra_content:
            call["extra_content"] = json.loads(self.extra_content)
        return call


@dataclass(frozen=True)
class Message:
    role: Role
    content: str
    tool_calls: tuple[ToolCall, ...] = ()  # that the assistant made
    tool_call_id: str = ""  # that a tool's result answers
    images: tuple[Picture, ...] = ()  # which the model reads before the text

    @property
    def text(self) -> str:
        """All that the model reads of it."""
        calls = "".join(f" {call.name} {call.arguments}" for call in self.tool_calls)
        return (self.reasoning or "") + self.content + calls

    @property
    def reasoning(self) -> str | None:
        """What a reasoning model on another server thought before it made these calls."""
        return self.tool_calls[0].reasoning if self.tool_calls else None

    def to_dict(self) -> dict[str, Any]:
        """As OpenAI's protocol spells it."""
        more = {"tool_calls": [call.to_dict() for call in self.tool_calls], "tool_call_id": self.tool_call_id}
        parts = [
            {"type": "image_url", "image_url": {"url": one.url, "detail": one.detail}} for one in self.images
        ]
        content = [*parts, {"type": "text", "text": self.content}] if parts else self.content
        message = {"role": self.role, "content": content} | {k: v for k, v in more.items() if v}
        if self.reasoning is not None:
            message["reasoning_content"] = self.reasoning
        return message


@dataclass(frozen=True)
class Passage:
    """A stretch of a document. `score` ranks it among the results of one search: higher is better."""

    text: str
    source: str
    section: str
    score: float
    title: str = ""
    page: int | None = None
    date: str = ""
    start: int = 0  # in the document's text
    end: int = 0
    article: str = ""  # its name in the handbook, if it is from there
    # For a question, the best passage is marked with these three.
    key_sentence: str = ""  # to point out to a model that answers in its own words
    extracts: tuple[str, ...] = ()  # what may be quoted as the answer, shortest first
    answers: bool = False  # whether those were judged to answer the question

    @property
    def label(self) -> str:
        return f"{self.source}, {self.section}" if self.section else self.source


@dataclass(frozen=True)
class Claim:
    """A sentence of an answer. It is supported if a cited passage says it, and it answers the question."""

    sentence: str
    supported: bool
    score: float
    citation: int | None = None  # from 1
    quote: str = ""  # the passage's words that say it, even if they do not answer the question


@dataclass(frozen=True, eq=False)
class Sound:
    samples: "np.ndarray"  # 16-bit mono
    language: str = ""  # left empty, it is detected

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def tokens(self) -> int:
        """For limits and bills: one for each tenth of a second."""
        return math.ceil(10 * self.seconds)


class Word(NamedTuple):
    word: str
    start: float  # seconds into the sound
    end: float


def estimate_tokens(messages: Sequence[Message]) -> int:
    """For when there is no tokenizer to hand: four bytes a token, and six for each message's role markers."""
    return sum(len(message.text.encode()) // 4 + 6 for message in messages) + _image_tokens(messages)


def fewest_tokens(messages: Sequence[Message]) -> int:
    """At least one for each word, each three digits or East Asian characters, and each message."""
    return _image_tokens(messages) + sum(
        min(len(_AT_LEAST_A_TOKEN.findall(message.text)), len(message.text.encode()) // 4) + 1
        for message in messages
    )


def images_in(messages: Sequence[Message]) -> list[Picture]:
    return [image for message in messages for image in message.images]


def _image_tokens(messages: Sequence[Message]) -> int:
    return sum(image.tokens for image in images_in(messages))


def check_text(
    text: object, what: str, limit: int = MAX_MESSAGE_CHARACTERS, *, may_be_empty: bool = False
) -> str:
    if not isinstance(text, str):
        raise InvalidInput(f"{what} must be text, not {type(text).__name__}.")
    if len(text) > limit:
        raise InvalidInput(f"{what} is too long: {len(text):,} characters, and the limit is {limit:,}.")
    if not may_be_empty and not text.strip():
        raise InvalidInput(f"{what} is empty.")
    if _SURROGATE.search(text):
        raise InvalidInput(f"{what} is not valid Unicode: it holds half of a surrogate pair.")
    return text


def read_messages(prompt: object) -> list[Message]:
    if isinstance(prompt, str):
        return [Message("user", check_text(prompt, "The prompt"))]
    if not isinstance(prompt, Sequence) or isinstance(prompt, bytes):
        raise InvalidInput(f"A prompt is text or a list of messages, not {type(prompt).__name__}.")
    if not prompt:
        raise InvalidInput("The conversation is empty.")
    if len(prompt) > MAX_MESSAGES:
        raise InvalidInput(
            f"The conversation has {len(prompt):,} messages, and the limit is {MAX_MESSAGES:,}."
        )
    _check_image_count(prompt)
    messages = [read_message(item, number) for number, item in enumerate(prompt, start=1)]
    if messages[-1].role not in ("user", "tool") or not any(m.role == "user" for m in messages):
        raise InvalidInput("The last message must be the user's, or a tool's result that follows from it.")
    asked = messages[asked_at(messages)]
    check_text(asked.content, "The prompt", may_be_empty=bool(asked.images))
    whole = "".join(message.text for message in messages)
    check_text(whole, "The conversation", MAX_CONVERSATION_CHARACTERS, may_be_empty=True)
    called: set[str] = set()
    for number, message in enumerate(messages, start=1):
        called.update(call.id for call in message.tool_calls)
        if message.role == "tool" and message.tool_call_id not in called:
            raise InvalidInput(
                f"Message {number} is a tool's result, but no earlier call has its tool_call_id."
            )
    return messages


def asked_at(messages: Sequence[Message]) -> int:
    """Where the user last spoke. Calls of tools, and their results, may follow."""
    return next(
        (at for at in reversed(range(len(messages))) if messages[at].role == "user"), len(messages) - 1
    )


def read_inputs(texts: Sequence[object]) -> list[Message]:
    if not 1 <= len(texts) <= MAX_INPUTS:
        raise InvalidInput(f"There must be from 1 to {MAX_INPUTS:,} inputs, not {len(texts):,}.")
    _check_image_count(texts)
    return [
        read_message(text, number)
        if isinstance(text, Mapping)
        else Message("user", check_text(text, f"Input {number}"))
        for number, text in enumerate(texts, 1)
    ]


def check_name(name: object, what: str) -> str:
    name = check_text(name, what, MAX_NAME_CHARACTERS)
    if not name.isprintable():
        raise InvalidInput(f"{what} has a line break or another control character.")
    return name


def read_message(item: object, number: int) -> Message:
    if not isinstance(item, Mapping) or str(item.get("role")) not in _ROLES:
        raise InvalidInput(
            f'Message {number} must look like {{"role": "user", "content": "..."}}, with a role of '
            f"system, developer, user, assistant or tool. It is {reprlib.repr(item)}."
        )
    what = f"Message {number}"
    role = item["role"]
    calls = _read_calls(item.get("tool_calls") or (), what) if role == "assistant" else ()
    if calls and item.get("reasoning_content") is not None:
        reasoning = check_text(
            item["reasoning_content"],
            f"{what}'s reasoning_content",
            MAX_CONVERSATION_CHARACTERS,
            may_be_empty=True,
        )
        calls = (replace(calls[0], reasoning=reasoning), *calls[1:])
    given = item.get("content")
    content, images = _read_parts(given, what) if isinstance(given, list) else (given, ())
    if images and role != "user":
        raise InvalidInput(f"{what} has an image, and only a user's message may.")
    content = check_text(content or "" if calls else content, what, may_be_empty=True)
    answers = check_name(item.get("tool_call_id"), f"{what}'s tool_call_id") if role == "tool" else ""
    return Message(role, content, calls, answers, images)


def count_images(prompt: Sequence[object]) -> int:
    """Without reading any."""
    if isinstance(prompt, str | bytes):
        return 0
    contents = (item.get("content") for item in prompt if isinstance(item, Mapping))
    parts = (part for content in contents if isinstance(content, list) for part in content)
    return sum(isinstance(part, Mapping) and "image_url" in part for part in parts)


def _check_image_count(prompt: Sequence[object]) -> None:
    if (count := count_images(prompt)) > MAX_IMAGES:
        raise InvalidInput(f"The request has {count:,} images, and the limit is {MAX_IMAGES}.")


def _read_parts(parts: list[Any], what: str) -> tuple[str, tuple[Picture, ...]]:
    texts: list[str] = []
    images: list[Picture] = []
    for part in parts:
        match part:
            case {"type": "text", "text": str(text)}:
                texts.append(text)
            case {"type": "image_url", "image_url": {"url": url, **more}}:
                images.append(read_picture(url, f"{what}'s image {len(images) + 1}", more.get("detail")))
            case _:
                raise InvalidInput(
                    f'{what} must be text, or a list of parts like {{"type": "text", "text": "..."}} and '
                    '{"type": "image_url", "image_url": {"url": "data:..."}}.'
                )
    return "\n".join(texts), tuple(images)


def _read_calls(given: Any, what: str) -> tuple[ToolCall, ...]:
    try:
        return tuple(
            ToolCall(
                check_name(call["id"], f"{what}'s call id"),
                check_name(call["function"]["name"], f"{what}'s tool name"),
                check_text(call["function"]["arguments"], f"{what}'s arguments", may_be_empty=True),
                extra_content=_read_extra_content(call.get("extra_content"), what),
            )
            for call in given
        )
    except (KeyError, TypeError):
        shape = '[{"id": "...", "function": {"name": "...", "arguments": "{...}"}}]'
        raise InvalidInput(f"{what}'s tool_calls must look like {shape}.") from None


def _read_extra_content(given: Any, what: str) -> str:
    if not given:
        return ""
    return check_text(json.dumps(given), f"{what}'s extra_content", MAX_CONVERSATION_CHARACTERS)


def digest_of(tokens: Sequence[int]) -> str:
    return hashlib.sha256(array("i", tokens)).hexdigest()
