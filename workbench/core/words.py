"""Words as a keyword search sees them: lower case, without accents, and cut to their stems."""

import re
import unicodedata
from collections.abc import Iterable

import Stemmer

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")  # Chinese and Japanese: a character a word
_ACCENT = re.compile("[\u0300-\u036f]")
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\b[a-z]\.[a-z])(?<!\n\d)[.?!][\"”')]*\s++(?![a-z])"
    r"|[。？！]|\n\n+|\n(?= *(?:[-*•|]|\d+[.)] ))"
)
_NEGATION = re.compile(r"(?i)\b(?:not|no|never|none|nor|neither|without|cannot|false)\b|n['’]t\b")


def stems(words: list[str]) -> list[str]:
    return list(Stemmer.Stemmer("english", 0).stemWords(words))  # a stemmer cannot be shared by threads


def terms(text: str) -> list[str]:
    return stems(_WORD.findall(_ACCENT.sub("", unicodedata.normalize("NFKD", text)).casefold()))


_FUNCTION_WORDS = frozenset(
    terms(
        """a an the i me my we us our you your it its they them their this that these those s t there
        is are was were be been do does did can could should would will have has had get
        what which who when where why how much many any some of in on at to by for from with about as
        and or but so if than vs versus please tell explain"""
    )
)


def content_terms(text: str) -> set[str]:
    """The terms that say what a text is about."""
    return set(terms(text)) - _FUNCTION_WORDS


def sentences(text: str) -> list[tuple[int, int]]:
    """Where each sentence starts and ends. An initial or a short abbreviation does not end one."""
    ends = [*(found.end() for found in _SENTENCE_END.finditer(text)), len(text)]
    return [(start, end) for start, end in zip([0, *ends], ends, strict=False) if text[start:end].strip()]


def negations(text: str) -> int:
    return len(_NEGATION.findall(text))


def numbers(text: str) -> set[str]:
    return set(re.findall(r"\d+(?:\.\d+)*", re.sub(r"(?<=\d),(?=\d{3})", "", text)))


def holds_any(answer: str, accepted: Iterable[str]) -> bool:
    """The answer holds an accepted word or number, whole: 12 is not in 120, nor in 1.12."""
    return any(
        re.search(rf"(?<![\w.])(?<!(?<![\w-])-(?=\d)){re.escape(a)}(?!\w|[.,]\d)", answer, re.IGNORECASE)
        for a in accepted
    )
