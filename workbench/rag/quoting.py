"""Decide whether the model quotes its source, or answers in its own words.

A small model that is handed the right passage still writes a wrong answer about half the time. Quoting
cannot invent anything. But it cannot translate, follow a persona or vary, so it suits only a question.
"""

import re

from workbench.core.knobs import SPECS
from workbench.pipeline.request import Request
from workbench.workers.models import Models
from workbench.workers.remote import RemoteModel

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


def is_question(prompt: str) -> bool:
    """Such as "Explain paging" and "HNSW vs IVF", but not "Write a haiku on paging"."""
    return len(prompt) <= _LONGEST_QUESTION and not _TASK.search(prompt)


def why_not_quote(request: Request, models: Models) -> str:
    """Nothing, if the answer is to be a quotation."""
    knobs = request.knobs
    if knobs.quote == "never":
        return "quoting is switched off"
    if isinstance(models.chat[request.model], RemoteModel):
        return "another server's decoding cannot be steered from here"
    if knobs.json_schema or knobs.tools or knobs.ignore_eos or request.has_images:
        return "the request needs JSON, tools, images or a fixed length"
    if knobs.quote == "always":
        return ""
    if knobs.temperature:
        return "a temperature asks for variety"
    if _has_instructions(request):
        return "the request has instructions of its own to follow"
    if request.routing.adapter or knobs.reasoning_effort != "none" or not knobs.chat_template:
        return "a quotation would hide the effect of the tuning, the reasoning or the template"
    return ""


def _has_instructions(request: Request) -> bool:
    has_own_prompt = request.knobs.system_prompt not in ("", SPECS["system_prompt"].default)
    return has_own_prompt or any(message.role in ("system", "developer") for message in request.messages)
