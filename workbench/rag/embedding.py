"""The embed stage, which serves the API's embeddings, and the count of a query's tokens."""

import functools

import numpy as np
from tokenizers import Tokenizer

from workbench.core.chat_template import load_tokenizer
from workbench.core.errors import TooLong
from workbench.core.trace import Decision
from workbench.pipeline.request import Request
from workbench.pipeline.stage import Cancelled, Stage
from workbench.workers.models import Embedder

_SPARE_TOKENS = 6  # for the model's markers, and for a word that is cut differently at a window's edge
_MOST_TOKENS = 8_192
_INPUTS_PER_BATCH = 16
_tokenizer_in = functools.cache(load_tokenizer)


class Embed(Stage):
    """A text longer than the model's window is the mean of its windows, so no part of it is ignored."""

    name = "embed"
    writes = ("output",)

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder

    def run(self, request: Request) -> Decision:
        self.wait_for(self._embedder, request)
        tokenizer = tokenizer_of(self._embedder)
        size = self._embedder.facts.max_tokens - _SPARE_TOKENS
        inputs = [_windows(one.content, tokenizer, size, n) for n, one in enumerate(request.messages, 1)]
        for start in range(0, len(inputs), _INPUTS_PER_BATCH):
            if request.stop.is_set():
                raise Cancelled
            batch = inputs[start : start + _INPUTS_PER_BATCH]
            texts = [text for windows in batch for text, _ in windows]
            vectors = iter(self._embedder.embed(texts, "document"))  # [windows, dimensions]
            for windows in batch:
                total = np.sum([next(vectors) * max(1, tokens) for _, tokens in windows], axis=0)
                used = sum(tokens for _, tokens in windows)
                request.output = request.output.plus([total / np.linalg.norm(total)], used)
        return Decision(
            f"{len(inputs):,} embedded",
            f"Each is a unit vector of {self._embedder.facts.dimensions} numbers.",
        )


def tokenizer_of(embedder: Embedder) -> Tokenizer:
    return _tokenizer_in(embedder.ready().folder)


def query_tokens(embedder: Embedder, query: str) -> int:
    """As many as the embedder reads, which cuts a long query off."""
    (encoding,) = tokenizer_of(embedder).encode_batch([query], add_special_tokens=False)
    return min(len(encoding.ids), embedder.facts.max_text_tokens)


def _windows(text: str, tokenizer: Tokenizer, size: int, number: int) -> list[tuple[str, int]]:
    """Each window's text, and its number of tokens."""
    spans = tokenizer.encode_batch([text], add_special_tokens=False)[0].offsets
    if len(spans) > _MOST_TOKENS:
        raise TooLong(
            f"Input {number} is too long: {len(spans):,} tokens, and the limit is {_MOST_TOKENS:,}."
        )
    windows = [spans[start : start + size] for start in range(0, len(spans), size)]
    return [(text[window[0][0] : window[-1][1]], len(window)) for window in windows] or [(text, 0)]
