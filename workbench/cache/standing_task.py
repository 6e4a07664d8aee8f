"""Whether a prompt is all material, because its instruction was given before it.

Under "Translate what the user writes", even "How can I buy a sofa?" is a text to work on, and its rewording
has another answer. As in phrasing.py, the safe forms are the ones that are listed: a role, a fact, and a rule
of conduct such as "Answer briefly". Any other order may be a task, so an unknown verb costs only a miss.
"""

import re
from collections.abc import Sequence

from workbench.cache import phrasing

_SENTENCE_END = re.compile(r"[.?!:;]\s|\n")


def is_material(prompt: str, system_prompt: str, earlier_prompts: Sequence[str] = ()) -> bool:
    if any(phrasing.speaks_of_a_text(text) for text in (system_prompt, *earlier_prompts)):
        return True
    if not system_prompt:
        return False
    if any(phrasing.may_set_a_task(sentence) for sentence in _sentences(system_prompt)):
        return True
    # The prompt asks for nothing, so the system prompt decides what is done with it.
    return all(phrasing.read(sentence).kind == "other" for sentence in _sentences(prompt))


def _sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip()]
