"""Decide whether the model quotes its source, or answers in its own words.

A small model that is handed the right passage still often writes a wrong answer. Quoting
cannot invent anything. But it cannot translate, follow a persona or vary, so it suits only a question.
"""

from workbench.core.knobs import SPECS
from workbench.pipeline.request import Request
from workbench.workers.models import Models
from workbench.workers.remote import RemoteModel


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
