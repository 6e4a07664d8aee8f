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
    | ```
    """
)
_SMALL_TALK = re.compile(
    r"""(?ix) \W* (?:
      (?: (?:hi|hello|hey) (?:\ there)? | good\ (?:morning|afternoon|evening) | bye | goodbye
        | (?:thanks|thank\ you) (?:\ a\ lot | \ so\ much | \ very\ much)? | cheers
        | ok | okay | great | cool | nice | got\ it ) \b \W* )+
    """
)
# Before a comma, only a remark on oneself is a lead-in. "In Postgres, what is a page?" needs its first words.
_AFTER_A_LEAD_IN = re.compile(
    r"""(?isx)
      (?: .* [.!] | \W* (?: i | my | we | our | hi | hello | hey ) \b .* [,;:] ) \s+
      ( (?: what | why | how | when | where | which | who | explain
          | is | are | does | do | can | should ) \b .* )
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


def is_small_talk(prompt: str) -> bool:
    """A greeting or thanks, with nothing else."""
    return bool(_SMALL_TALK.fullmatch(prompt))


def closing_question(prompt: str) -> str:
    """The question in "I have an interview soon. What is paging?". Nothing, if there is no such lead-in."""
    found = _AFTER_A_LEAD_IN.fullmatch(prompt)
    return found[1] if found else ""


def is_question(prompt: str) -> bool:
    """Such as "Explain paging" and "HNSW vs IVF", but not "Write a haiku on paging"."""
    return len(prompt) <= _LONGEST_QUESTION and not (_TASK.search(prompt) or is_small_talk(prompt))
