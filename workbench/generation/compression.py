"""Cut retrieved passages down to the sentences that bear on the question, before the model reads them.

Prefill takes time for every token of the prompt, and passages are most of a RAG prompt. So shortening them,
which is known as context compression, brings the first token sooner and lowers the bill. The risk is to cut
what the answer needed. A quoted answer runs no such risk, as it can use only its extracts in any case.
"""

from collections.abc import Sequence
from dataclasses import replace

from workbench.core.conversation import Passage
from workbench.core.words import content_terms, sentences


def compressed(passages: Sequence[Passage], question: str) -> list[Passage]:
    """The best passage's longest extract, and one sentence of each of the others."""
    best, *others = passages
    shortened = [replace(best, text=max(best.extracts, key=len))]
    for passage in others:
        shortened.append(replace(passage, text=_nearest_sentence(passage.text, question)))
    return shortened


def _nearest_sentence(text: str, question: str) -> str:
    """The one with most of the question's terms, and of several such the shortest."""
    asked = content_terms(question)
    candidates = [text[start:end].strip() for start, end in sentences(text)]
    candidates.sort(key=len)
    return max(candidates, key=lambda sentence: len(asked & content_terms(sentence)), default="")
