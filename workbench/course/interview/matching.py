"""Match a candidate's own words to what the interviewer keeps hidden: a fact, or a part of the design.

Embeddings measure topic and not truth, so they cannot mark an answer. Here topic is all that is wanted: "how
many users?" and "what scale are we at?" ask for the same fact. Each fact and part has several wordings. The
nearest one alone can win on a word that it happens to share, so what they have in common counts as much.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from workbench.core.words import content_terms, terms
from workbench.course.interview.design import Task
from workbench.course.interview.script import script
from workbench.course.interview.walkthrough import Clarify
from workbench.course.whiteboard.parts import POOL, SMALL_POOL
from workbench.workers.models import Embedder

# Cosines, which docs/interviews.md measures.
_SAME_FACT = 0.38
_SAME_FACT_AMONG_OTHERS = 0.45  # a piece such as "and how many come back?" has lost its context
_SAME_PART = 0.35
_WORDS_OF_A_REMARK = 16
_MOST_QUESTIONS_AT_ONCE = 8
# People run questions together: "How many users, and how long are the answers?"
_QUESTION_WORD = r"(?:how|what|which|who|when|where|do|does|is|are|can|should|must|will)\b"
_BETWEEN_QUESTIONS = re.compile(
    rf"(?i)(?<=[?!;])\s+|(?<=\w\w\.)\s+|\n+|(?:,\s*(?:and |also )*|\s(?:and|also)\s)(?={_QUESTION_WORD})"
)
_ASKS_SOMETHING = re.compile(rf"(?i)^{_QUESTION_WORD}|\?$")
# In "On the billing side, who pays?", the first piece asks nothing.
_LEAD_IN = re.compile(r"(?i)(?:on|for|in|about|regarding|as for) (?!how|what|which)[^.?!]*")

Wordings = Mapping[str, Sequence[str]]


class Asked(NamedTuple):
    facts: dict[str, str]  # each with the words that asked for it
    unanswered: list[str]  # the questions that no fact answers


def nearest(text: str, wordings: Wordings, embedder: Embedder) -> tuple[str, float]:
    """The name whose wordings are nearest to the text, and how near, as a cosine."""
    vector = embedder.embed([text])[0]
    nearness = {}
    for name, its_wordings in wordings.items():
        vectors = embedder.embed(its_wordings)
        centroid = vectors.mean(axis=0)
        to_the_best = (vectors @ vector).max()
        to_them_all = centroid @ vector / np.linalg.norm(centroid)
        nearness[name] = float(to_the_best + to_them_all) / 2
    best = max(nearness, key=nearness.__getitem__)
    return best, nearness[best]


def means(text: str, meaning: str) -> bool:
    """Whether a short text has one of the script's stock phrases, such as "no idea"."""
    words = terms(text)
    padded = f" {' '.join(words)} "
    has_phrase = any(f" {' '.join(terms(phrase))} " in padded for phrase in script().meanings[meaning])
    return has_phrase and len(words) <= _WORDS_OF_A_REMARK


def facts_asked_for(text: str, clarify: Clarify, embedder: Embedder) -> Asked:
    """One question gets one fact, however much it mentions."""
    wordings = {name: (name, *fact.also) for name, fact in clarify.questions.items()}
    questions = [piece.strip() for piece in _BETWEEN_QUESTIONS.split(text) if content_terms(piece)]
    questions = [piece for piece in questions if not _LEAD_IN.fullmatch(piece)] or questions
    near_enough = _SAME_FACT if len(questions) == 1 else _SAME_FACT_AMONG_OTHERS
    asked = Asked({}, [])
    for question in questions[:_MOST_QUESTIONS_AT_ONCE]:
        fact, cosine = nearest(question, wordings, embedder)
        if cosine >= near_enough:
            asked.facts.setdefault(fact, question)
        elif _ASKS_SOMETHING.search(question):
            asked.unanswered.append(question)
    return asked


def part_named(name: str, task: Task, embedder: Embedder) -> str | None:
    wordings = {part: (part, *component.also) for part, component in task.architecture.components.items()}
    for pool in (POOL, SMALL_POOL):
        if pool in task.parts:
            wordings[pool] = (task.parts[pool].title, *script().boxes[pool])
    part, cosine = nearest(name, wordings, embedder)
    if cosine >= _SAME_PART:
        return part

    # An embedder knows little of a product's name, so a word that only one part has is enough.
    words = content_terms(name)
    sharing = [part for part, names in wordings.items() if words & content_terms(" ".join(names))]
    return sharing[0] if len(sharing) == 1 else None
