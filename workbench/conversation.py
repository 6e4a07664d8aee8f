"""Messages and passages, and the limits on what a caller may send."""

import math
import re
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from workbench.errors import InvalidInput

MAX_MESSAGE_CHARACTERS = 40_000  # more than fills the longest context window
MAX_CONVERSATION_CHARACTERS = 400_000
MAX_NAME_CHARACTERS = 200
MAX_MESSAGES = 2_000
SUMMARY_SOURCE_TOKENS = 2_048  # the most of a conversation that is read to summarise it
MAX_INPUTS = 2_048  # texts to embed or moderate in one request
SAMPLE_RATE = 24_000

Role = Literal["system", "developer", "user", "assistant"]
Prompt = str | Sequence[Mapping[str, str]]

_ROLES = get_args(Role)
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Message:
    role: Role
    content: str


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
    key_sentence: str = ""  # if it was pointed out to the model

    @property
    def label(self) -> str:
        return f"{self.source}, {self.section}" if self.section else self.source


@dataclass(frozen=True)
class Claim:
    """A sentence of an answer, and the words of a cited passage that support it, if any do."""

    sentence: str
    supported: bool
    score: float
    citation: int | None = None  # from 1
    quote: str = ""


@dataclass(frozen=True, eq=False)
class Sound:
    samples: np.ndarray  # 16-bit mono
    language: str = ""  # left empty, it is detected

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def tokens(self) -> int:
        """For limits and bills: one for each tenth of a second."""
        return math.ceil(10 * self.seconds)


def estimate_tokens(messages: Sequence[Message]) -> int:
    """For when there is no tokenizer to hand: four bytes a token, and six for each message's role markers."""
    return sum(len(message.content.encode()) // 4 + 6 for message in messages)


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
    messages = [read_message(item, number) for number, item in enumerate(prompt, start=1)]
    if messages[-1].role != "user":
        raise InvalidInput("The last message must be the user's.")
    check_text(messages[-1].content, "The prompt")
    check_text("".join(m.content for m in messages), "The conversation", MAX_CONVERSATION_CHARACTERS)
    return messages


def read_inputs(texts: Sequence[object]) -> list[Message]:
    if not 1 <= len(texts) <= MAX_INPUTS:
        raise InvalidInput(f"There must be from 1 to {MAX_INPUTS:,} inputs, not {len(texts):,}.")
    return [Message("user", check_text(text, f"Input {number}")) for number, text in enumerate(texts, 1)]


def check_name(name: object, what: str) -> str:
    if not (name := check_text(name, what, MAX_NAME_CHARACTERS)).isprintable():
        raise InvalidInput(f"{what} has a line break or another control character.")
    return name


def read_message(item: object, number: int) -> Message:
    if not isinstance(item, Mapping) or str(item.get("role")) not in _ROLES:
        raise InvalidInput(
            f'Message {number} must look like {{"role": "user", "content": "..."}}, with a role of '
            f"system, developer, user or assistant. It is {reprlib.repr(item)}."
        )
    return Message(item["role"], check_text(item.get("content"), f"Message {number}", may_be_empty=True))
