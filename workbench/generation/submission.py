"""Turn a request into what a model is sent: its prompt, and the rules for choosing each token.

There are two kinds of model. The engine here is sent token ids, and its decoding can be steered: by a
grammar, to a quotation, or with a draft model. Another server has a tokenizer of its own, so it is sent
messages and the parameters of the OpenAI API, and what it does with them can only be checked afterwards.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from workbench.core.formatting import counted
from workbench.core.knobs import ON_ANOTHER_SERVER, Knobs
from workbench.core.tools import CALL_MARKER, CHOICES, Tool
from workbench.core.trace import Evidence
from workbench.engine.messages import Sampling, Submit
from workbench.generation.assembly import Assemble
from workbench.generation.hierarchy import TEMPLATE_ECHOES
from workbench.generation.prefixes import PrefixOwners
from workbench.generation.quoting import why_not_quote
from workbench.generation.tool_grammar import tool_grammar
from workbench.pipeline.request import Request
from workbench.safety.stand_in_schemas import admitting
from workbench.workers.models import ChatModel, HostedModel, Models
from workbench.workers.remote import RemoteModel

WaitFor = Callable[[HostedModel, Request], None]


class Submission(NamedTuple):
    submit: Submit
    about_model: Evidence  # for the trace


class Submissions:
    def __init__(self, models: Models, prefixes: PrefixOwners, assemble: Assemble, wait_for: WaitFor) -> None:
        self._models = models
        self._prefixes = prefixes
        self._assemble = assemble
        self._wait_for = wait_for

    def prepare(self, request: Request) -> Submission:
        knobs, tools = _admitting_stand_ins(request)
        sampling = Sampling(
            request.max_tokens,
            knobs.temperature,
            knobs.top_p,
            knobs.seed,
            knobs.stop,
            knobs.ignore_eos,
            json_schema=knobs.json_schema,
            top_logprobs=request.options.top_logprobs,
            strict=request.options.strict_schema,
            given=frozenset(knobs.model_fields_set),
            frequency_penalty=knobs.frequency_penalty,
            presence_penalty=knobs.presence_penalty,
        )
        model = self._models.chat[request.model]
        if isinstance(model, RemoteModel):
            return _for_a_server(request, model, sampling, tools)

        if tools:
            grammar = tool_grammar(tools, knobs)
            penalty = request.tooling.penalty
            sampling = replace(sampling, grammar=grammar, discouraged=CALL_MARKER, discouragement=penalty)
        return self._for_the_engine(request, model, sampling)

    def _for_the_engine(self, request: Request, model: ChatModel, sampling: Sampling) -> Submission:
        knobs = request.knobs
        self._wait_for(model, request)
        about_model = {"Model": model.source, "Runs on": str(model.ready().facts)}

        sampling, wording = self._worded(request, sampling)
        if wording:
            about_model["Wording"] = wording
        if request.routing.adapter:
            about_model["Adapter"] = request.routing.adapter.id

        speculation = knobs.speculation
        if speculation == "draft":
            if drafter := self._drafter_for(request, model):
                # Waiting here shows its download in the trace, and keeps that from stalling the large model.
                self._wait_for(drafter, request)
            else:
                speculation = "off"
                about_model["Speculation"] = "none: there is no smaller local model to draft with"

        submit = Submit(
            list(request.context.tokens),
            sampling,
            tenant=request.tenant,
            priority=request.admission.priority,
            queue_timeout_s=knobs.queue_timeout_s,
            prefix_owner=self._prefix_owner(request),
            speculation=speculation,
            draft_tokens=knobs.draft_tokens,
            tuning=request.routing.adapter,
            spare=request.is_spare_work,
            images=request.context.embeddings_in(request.context.messages),
        )
        return Submission(submit, about_model)

    def _drafter_for(self, request: Request, model: ChatModel) -> ChatModel | None:
        small = self._models.chat["small"]
        if isinstance(small, ChatModel) and small is not model and request.model != "vision":
            return small
        return None

    def _prefix_owner(self, request: Request) -> str | None:
        if request.knobs.prefix_reuse and not request.no_log:
            return self._prefixes.of(request)
        # A batch's line can always reuse its own blocks, or each live request would make it start again.
        return request.id if request.options.batch_line else None

    def _worded(self, request: Request, sampling: Sampling) -> tuple[Sampling, str]:
        """Hold the model to a quotation, or else leave it free and watch it for loops. Also says which."""
        quotes = request.context.quotes
        request.grounding = request.grounding._replace(wording="quoted" if quotes else "small model")
        if quotes and (template := self._assemble.reader(request).template):
            choices = tuple(tuple(template.encode_as_text(quote)) for quote in quotes)
            how = f"quoted: each token had to continue one of {counted(len(quotes), 'extract')}"
            return replace(sampling, choices=choices), how

        knobs = request.knobs
        has_a_set_form = knobs.json_schema or request.tooling.offered or knobs.ignore_eos
        # With no chat template the model continues a text, and that may well be a repeating pattern.
        if knobs.stop_loops and knobs.chat_template and not has_a_set_form:
            echoes = TEMPLATE_ECHOES if request.passages else ()
            sampling = replace(sampling, stop_loops=True, echoes=echoes)
        if not request.passages:
            return sampling, ""
        why = why_not_quote(request, self._models) or "the prompt is a task rather than a question"
        return sampling, f"the model's own, since {why}"


def _admitting_stand_ins(request: Request) -> tuple[Knobs, tuple[Tool, ...]]:
    """The model has read stand-ins in place of personal data, so its schemas must let it write them."""
    knobs = request.knobs
    tools = request.tooling.offered
    values = request.redacted
    if not values:
        return knobs, tools
    tools = tuple(tool._replace(parameters=admitting(tool.parameters, values)) for tool in tools)
    if knobs.json_schema:
        schema = admitting(json.loads(knobs.json_schema), values)
        knobs = knobs.replace(json_schema=json.dumps(schema))
    return knobs, tools


def _for_a_server(
    request: Request, model: RemoteModel, sampling: Sampling, tools: Sequence[Tool]
) -> Submission:
    request.grounding = request.grounding._replace(wording="")
    submit = Submit(
        [],
        sampling,
        messages=list(request.context.messages),
        headers=request.trace_context.headers,
        tools=_tools_for_a_server(tools, request.knobs),
        raw=request.options.raw,
    )
    about_model = {"Model": model.source, "Runs on": model.address}
    if "temperature" not in sampling.given:
        about_model["Temperature"] = "the server's own, since none was set"
    # Without a template, a text is sent to be continued, and that the server can do.
    base = Knobs(chat_template=not request.options.raw)
    if ignored := request.knobs.ignored(*ON_ANOTHER_SERVER, base=base):
        about_model["Knobs that it cannot follow"] = ", ".join(ignored)
    return Submission(submit, about_model)


def _tools_for_a_server(tools: Sequence[Tool], knobs: Knobs) -> dict[str, Any]:
    if not tools:
        return {}
    body: dict[str, Any] = {"tools": [tool.to_dict() for tool in tools]}
    if knobs.tool_choice in CHOICES:
        body["tool_choice"] = knobs.tool_choice
    else:
        body["tool_choice"] = {"type": "function", "function": {"name": knobs.tool_choice}}
    if not knobs.parallel_tool_calls:
        body["parallel_tool_calls"] = False
    return body
