"""The check_json stage. A program will act on this answer, so it fits its schema or is withheld.

A grammar keeps the engine's own tokens within a schema. But another server may ignore the schema, a grammar
cannot enforce every keyword, and the output screen can put a placeholder where a number was.
"""

import json
from collections.abc import Iterator
from typing import Any

import pydantic_core

from workbench.core.errors import Disobeyed
from workbench.core.schemas import violation
from workbench.core.tools import with_strings
from workbench.core.trace import CACHE_HITS, Decision
from workbench.pipeline.request import Request
from workbench.pipeline.stage import Stage, Streaming
from workbench.safety.labels import PLACEHOLDER
from workbench.safety.stand_in_schemas import restored
from workbench.safety.stand_ins import STAND_IN, StandIns
from workbench.workers.models import Models
from workbench.workers.remote import RemoteModel

_NOT_JSON = "it is not JSON"


class CheckJson(Stage):
    name = "check_json"
    reads_answer = True
    writes = ("grounding",)

    def __init__(self, models: Models) -> None:
        self._models = models

    def takes_part(self, request: Request) -> bool:
        return bool(request.knobs.json_schema)

    def run(self, request: Request) -> Streaming:
        return self._check(request, request.answer or iter(()))

    def _check(self, request: Request, answer: Iterator[str]) -> Streaming:
        """Text streams while nothing is in doubt. From the first doubt, the rest waits for the verdict."""
        released = ""
        held = ""
        for piece in answer:
            if held or request.redacted or self._is_remote(request) or PLACEHOLDER.search(piece):
                held += piece
                yield ""
            else:
                released += piece
                yield piece

        began_a_call = request.trace.facts("read_calls").call != "none"
        is_the_models = request.output.finish_reason is not None
        if request.ended or request.output.refused or began_a_call or not is_the_models:
            yield held
            return Decision("not checked", "This is not the model's answer in JSON.")
        # The caller gets its own values back, as it does in a tool's call.
        schema = json.loads(with_strings(request.knobs.json_schema, StandIns(request.redacted).restore))
        held = restored(held, schema, request.redacted)
        text = released + held
        if found := StandIns(request.redacted).remnant_in(text):
            reason = f"The answer holds {found}, which is no real value, so it is withheld."
            return Decision("withheld", reason, outcome="blocked")
        if fault := _fault_in(text, schema, request):
            return self._refuse(request, fault)

        if PLACEHOLDER.search(text) or STAND_IN.search(text):
            note = "Personal data in this answer is redacted, so a placeholder stands where a value was."
            request.grounding = request.grounding._replace(note=note)
        yield held
        if request.output.finish_reason != "stop":
            return Decision("cut short", "The answer ran out of room, and says so in its finish reason.")
        return Decision("valid", "The answer fits its schema.")

    def _refuse(self, request: Request, fault: str) -> Decision:
        if request.trace.did("screen_output", "redact") and fault != _NOT_JSON:
            reason = f"Once redacted, the answer does not fit its schema, so it is withheld: {fault}."
            return Decision("withheld", reason, outcome="blocked")
        if not self._is_remote(request) or request.outcome in CACHE_HITS:
            return Decision("withheld", f"The answer does not fit its schema: {fault}.", outcome="blocked")
        if request.output.finish_reason != "stop":
            reason = "The server ran out of room without writing JSON. It may not support response_format."
            request.grounding = request.grounding._replace(note=reason)
            return Decision("withheld", reason, outcome="degraded")
        raise Disobeyed(
            f"The server's answer does not fit the schema: {fault}. It may not support response_format."
        )

    def _is_remote(self, request: Request) -> bool:
        return isinstance(self._models.chat.get(request.model), RemoteModel)


def _fault_in(text: str, schema: dict[str, Any], request: Request) -> str:
    """An answer that ran out of room need only be the beginning of some JSON."""
    try:
        value = pydantic_core.from_json(text, allow_inf_nan=False)
    except ValueError:
        is_cut_short = request.output.finish_reason != "stop"
        return "" if is_cut_short and _begins_json(text) else _NOT_JSON
    return violation(value, schema, quoting=False)


def _begins_json(text: str) -> bool:
    return not text.strip() or text.lstrip()[0] in '{["'
