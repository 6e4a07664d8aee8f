"""Tell a question, which a passage can answer, from a task, which needs new words."""

import re

_LONGEST_QUESTION = 600  # characters. A longer prompt brings material of its own.
# Anything that is not recognised here is taken for a question, since a quotation is the safer mistake.
_TASK = re.compile(
    r"""(?ix)
      (?: ^ | [.?!:,]\s ) \W* (?: (?:please|now|can\ you|could\ you|would\ you) \s )*
      (?: write | draft | compose | invent | generate | translate | summari[sz]e | rewrite | rephrase | reword
        | paraphrase | proofread | classify | repeat | say | reply | respond | pretend | act\ as | continue
        | quiz | (?:create|make) \s (?:a|an|me|up|it|this) ) \b
    | \b (?: poem | haiku | limerick | joke | story | analogy | own\ words | like\ i'?m | in\ one\ word ) \b
    | ^ \W* (?: hi | hello | hey | thanks | thank\ you | ok | okay | bye ) \W* $
    | ```
    """
)
_ASKS_FOR_A_FACT = re.compile(
    r"(?i)\b(?:who|whom|whose|when|where|which|how (?:many|much|long|often|big|far|old))\b"
    r"|\bwhat (?!is|are|do|happen|should|would|can)\w"
)
_ASKS_FOR_REASONS = re.compile(r"(?i)\b(?:why|how|should)\b")


def asks_for_reasons(question: str) -> bool:
    return bool(_ASKS_FOR_REASONS.search(question))


def asks_for_a_fact(question: str) -> bool:
    """Such as a name, a date or a figure, rather than an explanation."""
    return bool(_ASKS_FOR_A_FACT.search(question))


def is_question(prompt: str) -> bool:
    """Such as "Explain paging" and "HNSW vs IVF", but not "Write a haiku on paging"."""
    return len(prompt) <= _LONGEST_QUESTION and not _TASK.search(prompt)
