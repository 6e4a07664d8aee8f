"""The check-support stage: does a cited passage really say what each sentence of the answer says?

A citation shows what the model was given, not what it used. So each sentence is held against the parts
of the passages that share most of its words, by a model that judges whether one text implies another.
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from workbench.core.conversation import Claim, Passage
from workbench.core.errors import WorkbenchError
from workbench.core.trace import Decision, Quote, Score
from workbench.core.words import negations, numbers, sentences, terms
from workbench.pipeline.request import Request
from workbench.pipeline.stage import Cancelled, Stage, Streaming
from workbench.workers.models import Verifier

SUPPORTED = 0.5
_TRIED = 2  # excerpts for each sentence
_FRAGMENT_WORDS = 6  # "In 1932." implies nothing, so a fragment need only be found
_SMALL_WORDS = set(terms("a an the of in on at to by and or is are was were it"))
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_JSON_START = re.compile(r'\{\s*"[^"\n]*"\s*:|^[ \t]*\[\s*["{\[]', re.MULTILINE)
_NOT_PROSE = "The answer is JSON or code, and this check can only judge sentences. It may still be made up."


class _Excerpt(NamedTuple):
    citation: int
    text: str
    words: set[str]


class CheckSupport(Stage):
    name = switch = "check_support"
    reads_answer = True
    writes = ("grounding",)

    def __init__(self, verifier: Verifier) -> None:
        self._verifier = verifier

    def run(self, request: Request) -> Decision | Streaming:
        if not request.passages:
            return Decision("skipped", "There is no passage to check the answer against.")
        return self._after(request.answer or iter(()), request)

    def _after(self, answer: Iterator[str], request: Request) -> Streaming:
        """The answer passes straight through, and is checked once it is whole."""
        pieces = []
        for piece in answer:
            pieces.append(piece)
            yield piece
        if request.ended or request.stop.is_set():
            return Decision("skipped", "The answer did not finish.")
        text = "".join(pieces)
        if request.knobs.json_schema or (text.strip() and not "".join(_prose(text)).strip()):
            return Decision("not checked", _NOT_PROSE)
        try:
            self.wait_for(self._verifier, request)
            claims = check(text, request.passages, self._verifier)
        except (WorkbenchError, Cancelled) as error:  # the reader has the answer, so this cannot fail it
            return Decision("not checked", str(error) or "The caller stopped waiting.")
        request.grounding = request.grounding._replace(support=claims)
        count = sum(claim.supported for claim in claims)
        evidence: dict[str, Quote | Score] = {}
        for number, claim in enumerate(claims, start=1):
            evidence[f"Sentence {number}"] = Quote(claim.sentence)
            evidence[f"Support for {number}"] = Score(claim.score, SUPPORTED)
        reason = (
            "The passages support every sentence." if count == len(claims) else "The rest may be made up."
        )
        return Decision(f"{count} of {len(claims)} supported", reason, evidence)


def check(answer: str, passages: Sequence[Passage], verifier: Verifier) -> tuple[Claim, ...]:
    excerpts = [
        excerpt for number, passage in enumerate(passages, 1) for excerpt in _excerpts(number, passage)
    ]
    texts = (part[start:end].strip() for part in _prose(answer) for start, end in sentences(part))
    return tuple(
        _check(text, excerpts, verifier)
        for text in texts
        if re.search(r"\w\w", text) and not re.fullmatch(r"\d+\.", text)
    )


def _prose(answer: str) -> Iterator[str]:
    """The text around any JSON and code. No passage implies those, however true their values are."""
    for rest in _CODE_BLOCK.split(answer):
        while start := _JSON_START.search(rest):
            yield rest[: start.start()]
            rest = _after_json(rest[start.start() :].lstrip())
        yield rest


def _after_json(text: str) -> str:
    """JSON that is broken or cut short is taken to fill its paragraph."""
    try:
        _, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return text.partition("\n\n")[2]
    return text[end:]


def _check(sentence: str, excerpts: Sequence[_Excerpt], verifier: Verifier) -> Claim:
    words = set(terms(sentence)) - _SMALL_WORDS
    # Entailment models are careless with numbers, so those must be in the excerpt.
    usable = [excerpt for excerpt in excerpts if numbers(sentence) <= numbers(excerpt.text)]
    is_fragment, best = len(sentence.split()) <= _FRAGMENT_WORDS, 0.0
    for excerpt in sorted(usable, key=lambda e: (-len(words & e.words), len(e.text)))[:_TRIED]:
        is_part = is_fragment and _plain(sentence) in _plain(excerpt.text) and not negations(excerpt.text)
        quoted = is_part or _plain(sentence) == _plain(excerpt.text)
        score = 1.0 if quoted else verifier.entailment([(excerpt.text, sentence)])[0]
        if score > SUPPORTED:
            return Claim(sentence, True, score, excerpt.citation, excerpt.text)
        best = max(best, score)
    return Claim(sentence, False, best)


def _plain(text: str) -> str:
    return f" {' '.join(terms(text))} "


def _excerpts(number: int, passage: Passage) -> Iterator[_Excerpt]:
    """Each sentence, and each with the one before, which says what its "it" and "he" are."""
    spans = sentences(passage.text)
    for start, end in [*spans, *((a[0], b[1]) for a, b in pairwise(spans))]:
        text = passage.text[start:end].strip()
        yield _Excerpt(number, text, set(terms(text)))
