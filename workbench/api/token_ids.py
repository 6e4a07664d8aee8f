"""LangChain sends texts to embed as the ids of OpenAI's cl100k_base vocabulary. They become text again."""

import functools
from typing import Any

from tokenizers import Tokenizer

from workbench.api.errors import ApiError
from workbench.workers.hub import fetch_file

VOCABULARY_FROM = "ibm-granite/granite-4.0-350m"  # whose tokenizer gives each of these ids the same bytes
_SIZE = 100_256
_MOST_TOKENS = 8_192


def decoded(texts: list[Any]) -> list[str]:
    for number, ids in enumerate(texts):
        if not isinstance(ids, list) or not all(type(one) is int and 0 <= one < _SIZE for one in ids):
            message = f"input[{number}] must be text, or a list of token ids of cl100k_base."
            raise ApiError(400, message, "invalid_value", "input")
        if len(ids) > _MOST_TOKENS:
            raise ApiError(
                400, f"input[{number}] has over {_MOST_TOKENS:,} tokens.", "invalid_value", "input"
            )
    return list(_tokenizer().decode_batch(texts))


@functools.cache
def _tokenizer() -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_file(str(fetch_file(VOCABULARY_FROM, "tokenizer.json")))
    return tokenizer
