"""Give a follow-up question its context, since "Why is it faster?" names nothing to search for.

Production systems have a model rewrite the question, at the cost of a call before every search. Our models
are too small for that, so we put the earlier topic in front of it. The hard part is to know when. Its words
do not tell: "When do new staff get their laptop?" has a pronoun, and "Any limit?" has none. The searches do:

- A question that finds a close passage by itself needs no context, unless it is little more than a pronoun.
- Otherwise it is joined to the earlier question. A true follow-up leaves the earlier passage a good match.
  A question on something else spoils the match, even if the collection has nothing on it.
- One word is too little to spoil a match. So if the question names a subject, as "What is LoRA?" does, the
  passages that are found must mention it.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from workbench.core.conversation import Message, asked_at
from workbench.core.knobs import Knobs
from workbench.core.words import content_terms
from workbench.rag.index import PassageIndex
from workbench.rag.search import Candidate, search, text_to_rerank
from workbench.workers.models import Models

_CLOSE_PASSAGE = 0.5  # a cosine
# The fall in the reranker's logit that spoils a match. One or two words can seldom stand alone, so a
# question of so few is given more room.
_SPOILED = 3.5
_SPOILED_BY_FEW_WORDS = 6.5
_FEW_WORDS = 2
_ANSWERED_ALONE = 4.5  # a logit. A rare word such as "goodput" can have a low cosine, and yet a sure match.
_MOST_CHARACTERS = 300  # of each earlier question
_LONGEST_FOLLOW_UP = 600
_MOST_EARLIER = 50
_PASSAGES_READ = 2
# Left in, "What is HNSW? Can it delete?" would find the definition again.
_QUESTION_FRAME = re.compile(
    r"(?i)^(?:what(?:'s| is| are)|how (?:does|do)|explain|tell me about) (?:an? |the )?|(?: work)?\W*$"
)
_PRONOUN = re.compile(r"(?i)\b(?:it|they|them)\b")
# A question gives a subject of its own as a name, or as a thing to define or to compare.
_NAME = re.compile(r"(?<=[a-z,] )[A-Z]\w+|\b\w+[A-Z]\w*")
_TO_DEFINE = re.compile(
    r"(?i)^(?:what(?:'?s| is| are)|explain|define|tell me about) "
    r"(?!(?:the|its?|that|this|their|these|more|further|again|why|how)\b)(.+)"
    r"|^how does (.+) work\W*$|^(.+ (?:vs|versus)\b.+)"
)


class Query(NamedTuple):
    question: str
    context: str = ""  # the topic that it follows up, if it does
    source: str = ""  # the document on that topic
    lost_lead_in: bool = False  # whether it is only the closing question of its prompt

    @property
    def text(self) -> str:
        return f"{self.context}: {self.question}" if self.context else self.question


def query_for(messages: Sequence[Message], index: PassageIndex, knobs: Knobs, models: Models) -> Query:
    at = asked_at(messages)
    question = messages[at].content
    earlier = [one.content[:_MOST_CHARACTERS] for one in messages[:at] if one.role == "user"]
    probe = _Probe(index, knobs, models)
    if not earlier or len(question) > _LONGEST_FOLLOW_UP or probe.stands_alone(question):
        return Query(question)

    topic = _topic_of(earlier[-_MOST_EARLIER:], probe)
    if not probe.follows(question, topic):
        return Query(question)
    return Query(question, _QUESTION_FRAME.sub("", topic), probe.source_on(topic))


class _Probe:
    """Quick searches. The encoders remember their results, so earlier turns cost little."""

    def __init__(self, index: PassageIndex, knobs: Knobs, models: Models) -> None:
        self._index = index
        self._knobs = knobs.replace(search="fused", rerank="never", expansion=False)
        self._models = models

    def stands_alone(self, question: str) -> bool:
        if _points_back(question):
            return False
        return any((candidate.cosine or 0) >= _CLOSE_PASSAGE for candidate in self._best(question))

    def follows(self, question: str, topic: str) -> bool:
        joined = f"{topic} {question}"
        found = content_terms(" ".join(text_to_rerank(candidate) for candidate in self._best(joined)))
        if _subject_of(question) - found:
            return False
        together = self._match(joined)
        room = _SPOILED_BY_FEW_WORDS if len(content_terms(question)) <= _FEW_WORDS else _SPOILED
        if together < self._match(topic) - room:
            return False
        return _points_back(question) or self._match(question) < min(together, _ANSWERED_ALONE)

    def source_on(self, topic: str) -> str:
        return next((candidate.passage.source for candidate in self._best(topic)), "")

    def _best(self, query: str) -> list[Candidate]:
        found = search(self._index, query, self._knobs, self._models, k=_PASSAGES_READ)
        return found.candidates[:_PASSAGES_READ]

    def _match(self, query: str) -> float:
        """How well the collection answers it."""
        texts = [text_to_rerank(candidate) for candidate in self._best(query)]
        return max(self._models.reranker.relevance(query, texts), default=0.0)


def _points_back(question: str) -> bool:
    """ "When does it not help?" is close to many a passage, and that proves nothing."""
    return len(content_terms(question)) <= _FEW_WORDS and bool(_PRONOUN.search(question))


def _subject_of(question: str) -> set[str]:
    """The terms of what it asks about by name. "What are the downsides?" has none."""
    to_define = _TO_DEFINE.search(question)
    phrases = [*_NAME.findall(question), *(to_define.groups("") if to_define else ())]
    return content_terms(" ".join(phrases))


def _topic_of(earlier: list[str], probe: _Probe) -> str:
    """The question that began the current topic. A long chain of follow-ups would drown it."""
    topic = next((one for one in reversed(earlier) if probe.stands_alone(one)), earlier[0])
    last = earlier[-1]
    return topic if last == topic or probe.follows(last, topic) else last
