"""The reason stage: let the model work the question out first, in tokens that are billed and never shown.

The chat models were not trained for this, so it is done by prompting. The thoughts are not screened, and so
they stay out of the trace too.
"""

from dataclasses import replace

from workbench.core.conversation import Message
from workbench.core.trace import Decision
from workbench.engine.messages import Sampling
from workbench.generation.assembly import Assemble
from workbench.pipeline.request import Request
from workbench.pipeline.stage import Stage

_SHARES = {"low": 0.25, "medium": 0.5, "high": 0.75}  # of max_tokens, which covers thinking and answer
_THINK = "\nThink step by step."
_CONCLUDE = "Now give only the final answer."


class Reason(Stage):
    name = "reason"
    writes = ("context",)

    def __init__(self, assemble: Assemble) -> None:
        self._assemble = assemble

    def takes_part(self, request: Request) -> bool:
        return request.knobs.reasoning_effort != "none" and not request.knobs.tools

    def run(self, request: Request) -> Decision:
        knobs = request.knobs
        reader = self._assemble.reader(request)
        messages = request.context.messages
        most = request.max_tokens
        budget = int(most * _SHARES[knobs.reasoning_effort])
        asked = [*messages[:-1], Message("user", messages[-1].content + _THINK, images=messages[-1].images)]

        def having_thought(thoughts: str) -> list[Message]:
            return [*asked, Message("assistant", thoughts), Message("user", _CONCLUDE)]

        if not budget or reader.count(having_thought("")) + most > reader.max_context:
            return Decision("no room", "There is no room to think within max_tokens and the context.")
        sampling = Sampling(
            budget, knobs.temperature, knobs.top_p, knobs.seed, given=frozenset(knobs.model_fields_set)
        )
        thoughts, usage = self._assemble.ask_aside(request, asked, sampling)
        used = usage.completion_tokens
        if not used:
            return Decision("no thoughts", "The model did not get to think, so it is asked directly.")
        messages = having_thought(thoughts)
        request.context = request.context._replace(
            messages=messages,
            tokens=reader.tokens(messages),
            reasoning_usage=replace(usage, reasoning_tokens=used),
        )
        return Decision(
            f"{used:,} hidden tokens",
            f"At {knobs.reasoning_effort} effort it may think for {budget:,} tokens, which are billed as "
            "output.",
        )
