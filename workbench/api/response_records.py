"""What is stored of a response, and the conversation that a later one rebuilds from those records."""

import json
import re
import time
from typing import NamedTuple

from workbench.api import response_shapes as shapes
from workbench.api.background_state import answered_record
from workbench.api.errors import ApiError
from workbench.api.plan import Json
from workbench.api.response_request import Item, ResponseRequest, messages_in
from workbench.core.conversation import MAX_MESSAGES
from workbench.core.errors import NotFound
from workbench.core.trace import Token
from workbench.pipeline.request import Request
from workbench.pipeline.services import Services
from workbench.safety.labels import ANY_PLACEHOLDER
from workbench.safety.pii import redact
from workbench.safety.stand_ins import StandIns, names_in
from workbench.safety.texts import with_message_texts


class History(NamedTuple):
    messages: list[Json]
    stand_ins: dict[str, str]  # what each of those in the messages replaced


def history_of(services: Services, tenant: str, id: str | None) -> History:
    """Each response holds only its own turn, so that deleting one really removes its text."""
    backwards: list[Json] = []
    stand_ins: dict[str, str] = {}
    while id and len(backwards) <= MAX_MESSAGES:
        try:
            record = answered_record(services, tenant, id)
        except NotFound as error:
            raise ApiError(400, str(error), "previous_response_not_found", "previous_response_id") from None
        answer = messages_in([Item(**item) for item in record["response"]["output"]])
        backwards += reversed([*record["input"], *answer])
        stand_ins |= record.get("stand_ins", {})
        id = record["response"]["previous_response_id"]
    return History(backwards[::-1], stand_ins)


def conclude(asked: ResponseRequest, services: Services, request: Request, tokens: list[Token]) -> Json:
    """The response's body, once it has been stored."""
    text = "".join(token.text for token in tokens)
    response = shapes.finished(asked, request, text, request.tool_calls)
    if not response["store"]:
        return response
    expires_at = time.time() + 86_400 * services.recorder.retention_days(request)
    record = _record_of(asked, request, response)
    is_stored = services.recorder.responses.put(request.tenant, response["id"], record, expires_at)
    return response | {"store": is_stored}


def _record_of(asked: ResponseRequest, request: Request, response: Json) -> Json:
    """The input is redacted whatever the knobs. The output is as it was released, since a poll returns it."""
    output = json.dumps(response["output"], ensure_ascii=False)
    stand_ins = StandIns(dict(request.redacted))
    for text in (output, *(message.text for message in request.messages)):
        stand_ins.reserve(text)

    def as_stand_in(found: re.Match[str]) -> str:
        value = request.placeholders.get(found[0])
        return found[0] if value is None else stand_ins.label(found[1], value)

    def clean(text: str) -> str:
        """A placeholder would mean nothing to the next turn, which may have a tool to give its value to."""
        text = ANY_PLACEHOLDER.sub(as_stand_in, text)
        return redact(text, label=stand_ins.label).text

    own = request.messages[-len(asked.messages()) :]  # as they left the input screen
    inputs = [with_message_texts(message, clean).to_dict() for message in own]
    instructions = None
    if asked.instructions and not request.knobs.redact_names:
        instructions = redact(asked.instructions).text

    # The output's values came from stand-ins too, and the next turn must hide them again.
    used = set(names_in(json.dumps(inputs) + stand_ins.conceal(output)))
    return {
        "response": response | {"instructions": instructions},
        "input": inputs,
        "stand_ins": {name: value for name, value in stand_ins.values.items() if name in used},
    }
