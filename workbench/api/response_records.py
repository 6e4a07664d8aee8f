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
from workbench.safety.redaction import labels_for
from workbench.safety.stand_ins import StandIns
from workbench.safety.texts import with_message_texts


class History(NamedTuple):
    messages: list[Json]
    # What each label in the messages replaced. A conversation has labels of one sort or the other.
    stand_ins: dict[str, str]
    placeholders: dict[str, str]


def history_of(services: Services, tenant: str, id: str | None, *, is_for_a_program: bool) -> History:
    """Once a program reads an answer, it needs the values back, and the placeholders become stand-ins."""
    turns = _turns_up_to(services, tenant, id)
    stand_ins = {name: value for turn in turns for name, value in turn.stand_ins.items()}
    if not (is_for_a_program or stand_ins):
        placeholders = {name: value for turn in turns for name, value in turn.placeholders.items()}
        return History([message for turn in turns for message in turn.messages], {}, placeholders)

    table = StandIns(stand_ins)
    for turn in turns:
        table.reserve(json.dumps(turn.messages))
    messages = [message for turn in turns for message in _with_stand_ins(turn, table)]
    return History(messages, table.values, {})


def _turns_up_to(services: Services, tenant: str, id: str | None) -> list[History]:
    """Each response holds only its own turn, so that deleting one really removes its text."""
    backwards: list[History] = []
    count = 0
    while id and count <= MAX_MESSAGES:
        try:
            record = answered_record(services, tenant, id)
        except NotFound as error:
            raise ApiError(400, str(error), "previous_response_not_found", "previous_response_id") from None
        answer = messages_in([Item(**item) for item in record["response"]["output"]])
        messages = [*record["input"], *answer]
        backwards.append(History(messages, record.get("stand_ins", {}), record.get("placeholders", {})))
        count += len(messages)
        id = record["response"]["previous_response_id"]
    return backwards[::-1]


def _with_stand_ins(turn: History, table: StandIns) -> list[Json]:
    def as_stand_in(found: re.Match[str]) -> str:
        value = turn.placeholders.get(found[0])
        return found[0] if value is None else table.label(found[1], value)

    if not turn.placeholders:
        return turn.messages
    return list(json.loads(ANY_PLACEHOLDER.sub(as_stand_in, json.dumps(turn.messages))))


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
    labels = labels_for(request)
    output = json.dumps(response["output"], ensure_ascii=False)
    for text in (output, *(message.text for message in request.messages)):
        labels.reserve(text)

    def clean(text: str) -> str:
        return redact(text, label=labels.label).text

    own = request.messages[-len(asked.messages()) :]  # as they left the input screen
    inputs = [with_message_texts(message, clean).to_dict() for message in own]
    instructions = None
    if asked.instructions and not request.knobs.redact_names:
        instructions = redact(asked.instructions).text

    # The output's values came from stand-ins too, and the next turn must hide them again.
    used = set(labels.labels_in(json.dumps(inputs) + labels.conceal(output)))
    sort = "stand_ins" if isinstance(labels, StandIns) else "placeholders"
    return {
        "response": response | {"instructions": instructions},
        "input": inputs,
        sort: {label: value for label, value in labels.values.items() if label in used},
    }
