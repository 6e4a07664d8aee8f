"""Constrained decoding: before each draw, rule out every token that would break a JSON schema.

That makes each beginning valid, but an answer cut off at its longest would still not parse. So the
grammar also keeps a short way to the end in hand, and takes it when only just enough room is left.
"""

import json
from collections.abc import Mapping

import numpy as np
import torch
from llguidance import LLMatcher, LLTokenizer

from workbench.core.errors import InvalidInput
from workbench.engine.schemas import LENIENT, enforceable

_LONGEST_ENDING = 512


class JsonGrammar:
    def __init__(self, vocabulary: LLTokenizer, schema: str, lark: str = "") -> None:
        try:
            grammar = lark or LLMatcher.grammar_from_json_schema(
                enforceable(json.loads(schema)), overrides=LENIENT
            )
            self._matcher = LLMatcher(vocabulary, grammar, log_level=0)
            fault = self._matcher.get_error()
        except (ValueError, RecursionError) as error:
            fault = str(error)
        if fault:
            raise InvalidInput(
                f"{'A tool' if lark else 'The JSON'} schema cannot be used: {fault.splitlines()[0][:300]}"
            )
        self._size = vocabulary.vocab_size
        self._plain, self._quote, *self._closers = (vocabulary.greedy_tokenize(c)[-1] for c in '~"}]:, 0"')
        self._ending = self._way_out(self._matcher)
        self.hurried = False

    @property
    def complete(self) -> bool:
        return self._matcher.is_stopped() or (self.hurried and not self._ending)

    def allowed(self) -> np.ndarray:
        return self._allowed_by(self._matcher)

    def accept(self, token: int, room: int) -> int:
        """The token to write with `room` tokens left: the one drawn, unless no ending would fit after it."""
        if not self.hurried:
            after = self._matcher.deep_copy()
            after.consume_token(token)
            ending = self._way_out(after)
            fits = ending is not None and len(ending) < room
            if (
                fits
                or not self._ending
                or len(self._ending) > room
                or (ending is None and room > _LONGEST_ENDING)
            ):
                self._matcher = after
                self._ending = ending
                return token
        assert self._ending
        self.hurried = True
        self._matcher.consume_token(self._ending[0])
        return self._ending.pop(0)

    def _way_out(self, matcher: LLMatcher) -> list[int] | None:
        """Tokens that complete the document, by closing whatever is open. None if that leads nowhere."""
        matcher = matcher.deep_copy()
        ending: list[int] = []
        while not matcher.is_accepting():
            if len(ending) > _LONGEST_ENDING or matcher.is_error():
                return None
            # What the schema forces, if anything.
            tokens = matcher.compute_ff_tokens() or [self._closer(matcher)]
            matcher.consume_tokens(tokens)
            ending += tokens
        return ending

    def _closer(self, matcher: LLMatcher) -> int:
        in_string = matcher.validate_tokens([self._plain])  # where a bracket would be mere text
        for token in [self._quote, self._plain] if in_string else self._closers:
            if matcher.validate_tokens([token]):
                return token
        return int(self._allowed_by(matcher).argmax())

    def _allowed_by(self, matcher: LLMatcher) -> np.ndarray:
        return np.frombuffer(matcher.compute_logit_bias(), np.uint8)[: self._size] > 0


def constrain(logits: torch.Tensor, grammars: Mapping[int, JsonGrammar]) -> torch.Tensor:
    """The logits, with no chance left for the tokens that each given row's grammar rules out."""
    if not grammars:
        return logits
    allowed = np.ones(logits.shape, bool)
    for row, grammar in grammars.items():
        allowed[row] = grammar.allowed()
    return logits.masked_fill(~torch.from_numpy(allowed).to(logits.device), -torch.inf)
