"""Constrained decoding: before each draw, rule out every token that would break a JSON schema.

The schema is compiled to a grammar, and a parser (llguidance) follows the answer as it is written. At each
step it gives a mask of shape (vocabulary,), of the tokens that could come next. The others' logits are set to
minus infinity, so they cannot be drawn. With a schema that asks for an integer age:

    written so far    allowed next
    {"age":           a space, then a digit or a minus sign
    {"age": 4         another digit, or a closing brace

The model still chooses among the tokens that remain, so the answer is well formed, though not always true.

That makes each beginning valid, but an answer cut off at `max_tokens` would still not parse. So this grammar
also keeps a short way to the end in hand, and takes it when only just enough room is left. Hosted APIs do not
do that: there, check the finish reason before you parse.
"""

import json
from collections.abc import Mapping

import numpy as np
import torch
from llguidance import LLMatcher, LLTokenizer

from workbench.core.errors import InvalidInput
from workbench.engine.schemas import LENIENT, enforceable

_LONGEST_ENDING = 512  # tokens
_CLOSERS = '}]:, 0"'  # outside a string, the characters that lead to the end soonest, best first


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
            subject = "A tool" if lark else "The JSON"
            raise InvalidInput(f"{subject} schema cannot be used: {fault.splitlines()[0][:300]}")
        self._size = vocabulary.vocab_size

        def token_for(character: str) -> int:
            return vocabulary.greedy_tokenize(character)[-1]

        self._plain = token_for("~")  # which JSON allows only inside a string
        self._quote = token_for('"')
        self._closers = [token_for(character) for character in _CLOSERS]

        self._ending = self._way_out(self._matcher)  # the tokens that would complete the answer from here
        self.hurried = False  # whether it is writing that ending, in place of what the model draws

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
            if not self._must_hurry(ending, room):
                self._matcher = after
                self._ending = ending
                return token
            self.hurried = True

        assert self._ending
        forced = self._ending.pop(0)
        self._matcher.consume_token(forced)
        return forced

    def _must_hurry(self, ending_after_token: list[int] | None, room: int) -> bool:
        """Whether this is the last moment at which the ending in hand still fits."""
        if not self._ending or len(self._ending) > room:
            return False  # hurrying would not help
        if ending_after_token is None:
            return room <= _LONGEST_ENDING  # with more room, the model may yet find its own way
        return len(ending_after_token) >= room

    def _way_out(self, matcher: LLMatcher) -> list[int] | None:
        """Tokens that complete the document, by closing whatever is open. None if that leads nowhere."""
        matcher = matcher.deep_copy()
        ending: list[int] = []
        while not matcher.is_accepting():
            if len(ending) > _LONGEST_ENDING or matcher.is_error():
                return None
            # Take what the schema forces, such as a required key. Where there is a choice, close something.
            tokens = matcher.compute_ff_tokens() or [self._closer(matcher)]
            matcher.consume_tokens(tokens)
            ending += tokens
        return ending

    def _closer(self, matcher: LLMatcher) -> int:
        in_string = matcher.validate_tokens([self._plain])  # where a bracket would be mere text
        candidates = [self._quote, self._plain] if in_string else self._closers
        for token in candidates:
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
