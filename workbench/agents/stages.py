"""The two stages of a request with tools: one decides whether to offer them, and one finds their calls.

To the engine, a tool call is only more tokens. The chat template writes the tools' schemas into the prompt,
and the model was trained to call one by writing a marker followed by JSON. The server cuts that out of the
stream of text, and returns it as structured `tool_calls`. vLLM calls this part a tool parser.
"""

import re
from collections.abc import Iterator, Sequence

from workbench.agents.call_checks import objection_to, with_real_values
from workbench.core.conversation import TURNS, ToolCall
from workbench.core.errors import Disobeyed
from workbench.core.formatting import counted
from workbench.core.tools import CALL_MARKER, Tool, read_calls, read_tools, with_strings
from workbench.core.trace import CACHE_HITS, Decision, Facts, Quote
from workbench.pipeline.request import Request, Tooling
from workbench.pipeline.stage import Stage, Streaming
from workbench.safety.stand_ins import StandIns
from workbench.workers.models import Models
from workbench.workers.remote import RemoteModel

# A tool that takes one of these can serve any request, so its description need not resemble this one.
_OPEN_ENDED = re.compile(r"(?i)(?:\w+_)?(?:query|question|code|expression|command|sql|input|prompt)|q")
_TOLD_TO_CALL = re.compile(r"(?i)\b(?:always|must|only)\b[^.]*\b(?:tool|function)s?\b|\bhand ?offs?\b")
_CUT_SHORT = "The model's call was cut short, so no call leaves. Raise max_tokens."


class ChooseTools(Stage):
    """A small model calls whatever it is shown. If a reranker finds no tool relevant, calls are penalised.

    Hiding the tools would be simpler, but a reranker sees no link between "Is it raining?" and a weather
    tool. The model does, and is then sure enough to call it in spite of the penalty.
    """

    name = "choose_tools"
    writes = ("tooling",)

    def __init__(self, models: Models) -> None:
        self._models = models

    def takes_part(self, request: Request) -> bool:
        return bool(request.knobs.tools)

    def run(self, request: Request) -> Decision:
        knobs = request.knobs
        tools = read_tools(request.knobs.tools)
        request.tooling = Tooling(tools)
        label = counted(len(tools), "tool")
        if isinstance(self._models.chat[request.model], RemoteModel):
            return Decision(label, "They are passed on, and the other server chooses.")
        if knobs.tool_choice == "none" or not tools:
            request.tooling = Tooling()
            return Decision("none", "The caller wants no call.")
        if reason := _reason_to_offer(request, tools):
            return Decision(label, reason)

        # Nothing settles it, so score each tool's description against the question.
        self.wait_for(self._models.reranker, request)
        described = [_described(tool) for tool in tools]
        scores = self._models.reranker.relevance(request.question, described)
        asked = [message.content for message in request.messages if message.role == "user"]
        if len(asked) > 1 and max(scores) < knobs.tool_relevance:
            # "And tomorrow?" is about a tool only together with the question before it.
            scores = self._models.reranker.relevance(" ".join(asked[-2:]), described)
        evidence = {tool.name: f"{score:.1f}" for tool, score in zip(tools, scores, strict=True)}
        best = f"The most relevant tool scores {max(scores):.1f}"
        if max(scores) >= knobs.tool_relevance:
            return Decision(label, f"{best}, which reaches {knobs.tool_relevance:g}.", evidence)
        request.tooling = Tooling(tools, knobs.call_penalty)
        reason = f"{best}, below {knobs.tool_relevance:g}, so the model will call one only if it is sure."
        return Decision("in doubt", reason, evidence)


def _described(tool: Tool) -> str:
    words = re.sub(r"[_.-]+|(?<=[a-z])(?=[A-Z])", " ", tool.name)
    parameters = [one for one in tool.parameters.get("properties", {}).values() if isinstance(one, dict)]
    return " ".join([f"{words}.", tool.description, *(str(one.get("description", "")) for one in parameters)])


def _reason_to_offer(request: Request, tools: Sequence[Tool]) -> str:
    if request.knobs.tool_choice != "auto":
        return "The caller requires a call."
    if not request.knobs.call_penalty:
        return "Relevance is not checked."
    if any(message.tool_calls for message in request.messages):
        return "This conversation is already using them."
    instructions = [message.content for message in request.messages if message.role not in TURNS]
    orders = " ".join(instructions) or request.knobs.system_prompt
    if _TOLD_TO_CALL.search(orders) or any(tool.name in f"{orders} {request.question}" for tool in tools):
        return "The prompt itself speaks of them."
    for tool in tools:
        names = tool.parameters.get("required") or list(tool.parameters.get("properties", ()))
        if len(names) == 1 and _OPEN_ENDED.fullmatch(str(names[0])):
            return "One of them takes open-ended input, and so may serve any request."
    return ""


class ReadCalls(Stage):
    """Text before the marker streams on. A call is held until it is whole, since half of one is no use."""

    name = "read_calls"
    reads_answer = True
    writes = ("tooling", "grounding")

    def takes_part(self, request: Request) -> bool:
        return bool(request.knobs.tools) and request.knobs.tool_choice != "none"

    def run(self, request: Request) -> Streaming:
        return self._read(request, request.answer or iter(()))

    def _read(self, request: Request, answer: Iterator[str]) -> Streaming:
        # Pass words on, and hold back everything from where a marker may begin.
        held = ""
        for piece in answer:
            held += piece
            cut = _where_a_call_may_begin(held)
            yield held[:cut]
            held = held[cut:]
        if not held.startswith(CALL_MARKER):
            yield held
            self._check_choice(request, ())
            return Decision("no call", "The model answered in words.")

        # Parse the calls.
        *before, last = re.split(rf"{CALL_MARKER}(?=\[{{\"id\")", held)  # another server's calls come last
        yield CALL_MARKER.join(before)
        calls = read_calls(last.removeprefix(CALL_MARKER), keep_ids=request.outcome not in CACHE_HITS)
        tools = read_tools(with_strings(request.knobs.tools, StandIns(request.redacted).restore))
        known = {tool.name for tool in tools}
        if request.output.finish_reason != "stop":
            # The engine closes a call's JSON when room runs out, so an amount of 1500 can end as 1.
            request.grounding = request.grounding._replace(note=_CUT_SHORT)
            return Decision("cut short", _CUT_SHORT, facts=Facts(call="cut short"))
        if not calls or not (before or all(call.name in known for call in calls)):
            note = "The model began a call that cannot be read."
            request.grounding = request.grounding._replace(note=note)
            return Decision("unreadable", note, facts=Facts(call="unreadable"))

        # Check them, since the caller will act on whatever leaves.
        self._check_choice(request, calls)
        reason = "The caller is to carry these out."
        if len(calls) > 1 and not request.knobs.parallel_tool_calls:
            # As a grammar would have it. The model can make the next call once it has this one's result.
            calls = calls[:1]
            reason = "The server made several calls, though parallel_tool_calls is off. The first one leaves."
        real = tuple(with_real_values(call, tools, request) for call in calls)
        objection = objection_to(real, tools, request)
        if objection:
            return Decision(
                "withheld", f"No call leaves. {objection}", outcome="blocked", facts=Facts(call="withheld")
            )
        request.tooling = request.tooling._replace(calls=real)
        evidence = {f"[{n}] {call.name}": Quote(call.arguments) for n, call in enumerate(calls, start=1)}
        return Decision(counted(len(calls), "call"), reason, evidence, facts=Facts(call="whole"))

    def _check_choice(self, request: Request, calls: Sequence[ToolCall]) -> None:
        """A grammar holds the engine to tool_choice, but another server may ignore it."""
        choice = request.knobs.tool_choice
        if choice == "auto" or request.output.finish_reason != "stop" or request.output.refused:
            return
        is_another_tool = choice != "required" and any(call.name != choice for call in calls)
        if not calls or is_another_tool:
            raise Disobeyed(f"The server did not keep to tool_choice, which is {choice}.")


def _where_a_call_may_begin(text: str) -> int:
    """A marker may be split across pieces, so an ending that could be its start counts too."""
    marker = text.find(CALL_MARKER)
    if marker >= 0:
        return marker
    last = text.rfind(CALL_MARKER[0])
    if last >= 0 and CALL_MARKER.startswith(text[last:]):
        return last
    return len(text)
