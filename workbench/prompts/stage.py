"""The version stage: look up the stored prompt that a request names, and fill it in before it is screened."""

import json
from collections.abc import Callable
from dataclasses import replace

from workbench.core.conversation import Message, asked_at, check_text
from workbench.core.errors import InvalidInput
from workbench.core.trace import Decision, Facts
from workbench.pipeline.request import Request
from workbench.pipeline.stage import Stage
from workbench.prompts.registry import Registry
from workbench.prompts.template import INPUT, render, variables_in

NO_INPUT = "(The stored prompt is the whole request.)"  # stands in for the message, if the API got none


class UseVersion(Stage):
    name = "version"
    writes = ("messages", "knobs")

    def __init__(self, registry_of: Callable[[str, str], Registry]) -> None:
        self._registry_of = registry_of

    def takes_part(self, request: Request) -> bool:
        return bool(request.knobs.stored_prompt)

    def run(self, request: Request) -> Decision:
        name, _, pointer = request.knobs.stored_prompt.partition("@")
        pointer = pointer or "prod"
        registry = self._registry_of(request.tenant, "gateway")
        entry, version = registry._served(name, pointer)

        has_input = request.question != NO_INPUT
        values = _values(request.knobs.variables)
        if has_input:
            values[INPUT] = request.question
        text = render(version.text, values)

        if has_input and INPUT not in variables_in(version.text):
            # The template has no place for the message, so it serves as the instructions.
            request.messages.insert(0, Message("system", text))
        else:
            at = asked_at(request.messages)
            request.messages[at] = replace(request.messages[at], content=text)
            # Inside one long template, different questions would look alike.
            request.knobs = request.knobs.replace(semantic_cache=False)
        return Decision(
            f"{entry.name} v{version.number}",
            f"It asked for {entry.name}@{pointer}, which is version {version.number}.",
            {"Prompt": entry.name, "Version": version.number},
            facts=Facts(prompt_version=version.number),
        )


def _values(variables: str) -> dict[str, str]:
    try:
        values = json.loads(variables or "{}", parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise InvalidInput('variables must be a JSON object, such as {"topic": "caches"}.')
    if INPUT in values:
        raise InvalidInput(f"{INPUT} is the caller's last message, so it cannot be among the variables.")
    return {
        name: check_text(v, f"The variable {name[:60]!r}", may_be_empty=True) for name, v in values.items()
    }
