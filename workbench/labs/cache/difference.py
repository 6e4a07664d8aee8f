"""Say how a question differs from the stored prompt whose answer it got.

Every character but a space belongs to some token, so no sign or mark can differ unseen, and each claim is
made only after the comparison that proves it.
"""

import re
from collections import Counter
from difflib import SequenceMatcher

_TOKEN = re.compile(r"\d+(?:[.,:]\d+)+|(?<![\w.])\.\d+|\w+(?:['’]\w+)*|\S")
_PUNCTUATION = set(".,;:?!'\"“”‘’")
_SMALL_WORD = re.compile(r"an?|the|is|are|do|does|i|me|you|can|could|please|tell|what(?:['’]s)?|which|of")
_MOST_CHANGES = 3


def describe(asked: str, stored: str) -> str:
    if asked.strip() == stored.strip():
        return "The two are identical."
    ours = _TOKEN.findall(asked)
    theirs = _TOKEN.findall(stored)
    if ours == theirs:
        return "They differ only in spacing."
    if _lower(ours) == _lower(theirs):
        return "They differ only in capital letters."

    changes = _changes(asked, stored)
    if _unpunctuated(ours) == _unpunctuated(theirs):
        return f"They differ only in punctuation: yours {changes}."
    our_words = _lower(_unpunctuated(ours))
    their_words = _lower(_unpunctuated(theirs))
    if our_words == their_words:
        return f"They differ in capital letters, and in punctuation: yours {changes}."
    if Counter(our_words) == Counter(their_words):
        return "They have the same words, numbers and signs, in another order."
    return f"Yours {changes}."


def may_matter(asked: str, stored: str) -> bool:
    """Whether they differ in more than case, punctuation and the small words that frame a question."""
    return _essentials(asked) != _essentials(stored)


def _changes(asked: str, stored: str) -> str:
    """The edits that turn the stored prompt into the question, quoted as they were typed."""
    ours = list(_TOKEN.finditer(asked))
    theirs = list(_TOKEN.finditer(stored))
    our_tokens = [token[0].lower() for token in ours]
    their_tokens = [token[0].lower() for token in theirs]
    matcher = SequenceMatcher(a=their_tokens, b=our_tokens, autojunk=False)
    changes = []
    for edit, their_start, their_end, our_start, our_end in matcher.get_opcodes():
        new = _quote(ours[our_start:our_end])
        old = _quote(theirs[their_start:their_end])
        if edit == "replace":
            changes.append(f"has {new} in place of {old}")
        elif edit == "insert":
            changes.append(f"adds {new}")
        elif edit == "delete":
            changes.append(f"leaves out {old}")
    if len(changes) > _MOST_CHANGES:
        changes[_MOST_CHANGES:] = ["differs further on too"]
    *others, last = changes
    return f"{', '.join(others)} and {last}" if others else last


def _quote(tokens: list[re.Match[str]]) -> str:
    return f"“{tokens[0].string[tokens[0].start() : tokens[-1].end()]}”" if tokens else ""


def _essentials(text: str) -> list[str]:
    words = _lower(_unpunctuated(_TOKEN.findall(text)))
    return [word for word in words if not _SMALL_WORD.fullmatch(word)]


def _unpunctuated(tokens: list[str]) -> list[str]:
    """After a number, "!" is a factorial."""
    before = ["", *tokens]
    return [
        token
        for previous, token in zip(before, tokens, strict=False)
        if token not in _PUNCTUATION or (token == "!" and previous.isdigit())
    ]


def _lower(tokens: list[str]) -> list[str]:
    return [token.lower() for token in tokens]
