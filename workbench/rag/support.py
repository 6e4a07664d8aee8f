"""The check-support stage: does a passage say each sentence of the answer, and does it answer the question?

A citation shows what the model was given, not what it used. So each sentence is held against the parts
of the passages that share most of its words, by a model that judges whether one text implies another.
That alone passes any true sentence, and "A cache is a cache" too. So the part that says it must also be
where retrieval found the answer, and the answer must carry most of what was found there.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from workbench.core.conversation import Claim, Passage
from workbench.core.errors import WorkbenchError
from workbench.core.trace import Decision, Facts, Quote, Score
from workbench.core.words import content_terms, negations, numbers, sentences, terms
from workbench.pipeline.request import Request
from workbench.pipeline.stage import Cancelled, Stage, Streaming
from workbench.workers.models import Verifier

SUPPORTED = 0.5
_TRIED = 2  # excerpts for each sentence
_FRAGMENT_WORDS = 6  # "In 1932." implies nothing, so a fragment need only be found
_OWN_WORDS = 0.25  # the most of a sentence's terms that its excerpt may lack
_ENOUGH_OF_THE_ANSWER = 0.5  # of the key sentence's terms, beyond those of the question
_FIGURE_AND_UNIT = re.compile(r"\d[\d,.]*(?<![,.])(?: [^\W\d]+){1,3}")
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_JSON_START = re.compile(r'\{\s*"[^"\n]*"\s*:|^[ \t]*\[\s*["{\[]', re.MULTILINE)
_NOT_PROSE = "The answer is JSON or code, and this check can only judge sentences. It may still be made up."


class _Excerpt(NamedTuple):
    citation: int
    text: str
    words: set[str]


class CheckSupport(Stage):
    name = "check_support"
    switch = "check_support"
    reads_answer = True
    writes = ("grounding",)

    def __init__(self, verifier: Verifier) -> None:
        self._verifier = verifier

    def run(self, request: Request) -> Decision | Streaming:
        if not request.passages:
            return Decision.skip("There is no passage to check the answer against.")
        return self._after(request.answer or iter(()), request)

    def _after(self, answer: Iterator[str], request: Request) -> Streaming:
        """The answer passes straight through, and is checked once it is whole."""
        pieces = []
        for piece in answer:
            pieces.append(piece)
            yield piece
        if request.ended or request.stop.is_set():
            return Decision.skip("The answer did not finish.")
        text = "".join(pieces)
        if request.knobs.json_schema or (text.strip() and not "".join(_prose(text)).strip()):
            return Decision("not checked", _NOT_PROSE)
        try:
            claims = self._claims(text, request)
        except (WorkbenchError, Cancelled) as error:  # the reader has the answer, so this cannot fail it
            return Decision("not checked", str(error) or "The caller stopped waiting.")
        request.grounding = request.grounding._replace(support=claims)
        count = sum(claim.supported for claim in claims)
        evidence: dict[str, Quote | Score] = {}
        for number, claim in enumerate(claims, start=1):
            evidence[f"Sentence {number}"] = Quote(claim.sentence)
            evidence[f"Support for {number}"] = Score(claim.score, SUPPORTED)
        if not claims:
            return Decision("not checked", "The answer has no sentence to check.")
        facts = Facts(is_supported=count == len(claims))
        return Decision(f"{count} of {len(claims)} supported", _reason(claims), evidence, facts=facts)

    def _claims(self, text: str, request: Request) -> tuple[Claim, ...]:
        best = request.passages[0]
        if request.grounding.wording == "quoted":  # so the source says it, and no model need be asked
            is_whole = request.output.finish_reason == "stop" and not request.knobs.stop
            return tuple(Claim(one, best.answers and is_whole, 1.0, 1, one) for one in _sentences_of(text))

        self.wait_for(self._verifier, request)
        claims = check(text, request.passages, self._verifier)
        if not best.extracts:  # a task, which has no question to answer
            return claims
        return answering(claims, request.question, best)


def _reason(claims: Sequence[Claim]) -> str:
    if all(claim.supported for claim in claims):
        return "The source says every sentence, and they address what was asked."
    if all(claim.citation for claim in claims):
        return "The source says every sentence, but they may not answer the question."
    return "The rest may be made up, or may not answer the question."


def answering(claims: Sequence[Claim], question: str, passage: Passage) -> tuple[Claim, ...]:
    """Of the claims that the source bears out, only those that give its answer stay supported."""
    extract = passage.extracts[0]
    from_extract = [claim for claim in claims if claim.citation == 1 and _overlaps(claim.quote, extract)]
    said = content_terms(" ".join(claim.sentence for claim in from_extract))
    answer = content_terms(passage.key_sentence or extract) - content_terms(question)
    is_answer = passage.answers and len(said & answer) >= _ENOUGH_OF_THE_ANSWER * len(answer)
    return tuple(replace(claim, supported=is_answer and claim in from_extract) for claim in claims)


def _overlaps(quote: str, extract: str) -> bool:
    return any(sentence in extract for sentence in _sentences_of(quote))


def check(answer: str, passages: Sequence[Passage], verifier: Verifier) -> tuple[Claim, ...]:
    """For each sentence, whether a passage says it."""
    excerpts = [
        excerpt for number, passage in enumerate(passages, 1) for excerpt in _excerpts(number, passage)
    ]
    return tuple(_check(text, excerpts, verifier) for text in _sentences_of(answer))


def _sentences_of(answer: str) -> list[str]:
    texts = (part[start:end].strip() for part in _prose(answer) for start, end in sentences(part))
    return [text for text in texts if re.search(r"\w\w", text) and not re.fullmatch(r"\d+\.", text)]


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
    """Cheap tests of the words and figures come first, so the model reads only an excerpt or two."""
    words = content_terms(sentence)
    usable = [
        excerpt
        for excerpt in excerpts
        if len(words - excerpt.words) <= _OWN_WORDS * len(words) and _has_figures_of(sentence, excerpt.text)
    ]
    is_fragment = len(sentence.split()) <= _FRAGMENT_WORDS
    best = 0.0
    # Those that share the most words come first, and of those the shortest.
    usable.sort(key=lambda excerpt: (-len(words & excerpt.words), len(excerpt.text)))
    for excerpt in usable[:_TRIED]:
        is_part = is_fragment and _plain(sentence) in _plain(excerpt.text) and not negations(excerpt.text)
        quoted = is_part or _plain(sentence) == _plain(excerpt.text)
        score = 1.0 if quoted else verifier.entailment([(excerpt.text, sentence)])[0]
        if score > SUPPORTED:
            return Claim(sentence, True, score, excerpt.citation, excerpt.text)
        best = max(best, score)
    return Claim(sentence, False, best)


def _has_figures_of(sentence: str, excerpt: str) -> bool:
    """Entailment models are careless with numbers: "140 GB of weights" passes for "140 GB of cache"."""
    if not numbers(sentence) <= numbers(excerpt):
        return False
    given = _FIGURE_AND_UNIT.findall(excerpt)
    for figure in _FIGURE_AND_UNIT.findall(sentence):
        namesakes = [content_terms(one) for one in given if numbers(one) == numbers(figure)]
        unit = content_terms(figure)
        if namesakes and not any(unit <= other or other <= unit for other in namesakes):
            return False
    return True


def _plain(text: str) -> str:
    return f" {' '.join(terms(text))} "


def _excerpts(number: int, passage: Passage) -> Iterator[_Excerpt]:
    """Each sentence, and each with the one before, which says what its "it" and "he" are."""
    spans = sentences(passage.text)
    pairs = [(start, end) for (start, _), (_, end) in pairwise(spans)]
    for start, end in [*spans, *pairs]:
        text = passage.text[start:end].strip()
        yield _Excerpt(number, text, set(terms(text)))
