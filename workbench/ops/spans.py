"""Each request as OpenTelemetry spans, by its GenAI conventions, with a child for each stage and no text.

A metric says that the 95th percentile is slow, and a trace says where one slow request spent its time. A
span is a named interval with a parent. If the caller sent a `traceparent` header, the request's span joins
the caller's trace, so one picture runs from their application, through the gateway, to the model server.

The spans are made after the request has ended, from the times in its own trace, so they cost it nothing.
"""

from typing import Any

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from workbench.core.trace_context import TraceContext
from workbench.ops.observation import Observation
from workbench.pipeline.request import Request

_PATH = "/v1/traces"
_OPERATIONS = {"embedding": "embeddings"}


class _Ids(RandomIdGenerator):
    """A request's own ids were sent to another server before its span was made, so they are given."""

    given: TraceContext | None = None

    def generate_trace_id(self) -> int:
        return int(self.given.trace_id, 16) if self.given else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return int(self.given.span_id, 16) if self.given else super().generate_span_id()


class Spans:
    def __init__(self, endpoint: str) -> None:
        exporter = OTLPSpanExporter(endpoint.rstrip("/").removesuffix(_PATH) + _PATH, timeout=3)
        self._ids = _Ids()
        resource = Resource.create({"service.name": "llm-serving-workbench"})
        self._provider = TracerProvider(resource=resource, id_generator=self._ids)
        self._provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=1000))
        self._tracer = self._provider.get_tracer("workbench")

    def observe(self, one: Observation, request: Request) -> None:
        def nanoseconds(at: float) -> int:
            return int((one.call.at + at) * 1e9)

        # The request's own span.
        attributes = _attributes(one, request)
        self._ids.given = request.trace_context
        caller = TraceContextTextMapPropagator().extract(dict(request.caller.trace_headers), Context())
        title = f"{attributes['gen_ai.operation.name']} {attributes['gen_ai.request.model']}"
        root = self._tracer.start_span(title, caller, SpanKind.SERVER, attributes, start_time=nanoseconds(0))
        self._ids.given = None
        if "error.type" in attributes:
            root.set_status(StatusCode.ERROR)

        # A child for each stage.
        for name, began in one.trace.began.items():
            if ended := one.trace.stages.get(name):
                span = self._tracer.start_span(name, set_span_in_context(root), start_time=nanoseconds(began))
                span.set_attribute("workbench.decision", ended.decision.label)
                span.end(nanoseconds(ended.at))
        root.end(nanoseconds(one.total_s))

    def close(self) -> None:
        self._provider.shutdown()


def _attributes(one: Observation, request: Request) -> dict[str, Any]:
    knobs = request.knobs
    task = request.options.task
    usage = one.usage
    attributes: dict[str, Any] = {
        "gen_ai.operation.name": _OPERATIONS.get(task, task),
        "gen_ai.provider.name": "llm-serving-workbench",
        "gen_ai.request.model": knobs.model if task == "chat" else task,
        "gen_ai.response.id": request.id,
        "gen_ai.response.model": one.call.model,
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "gen_ai.usage.output_tokens": usage.completion_tokens,
        "error.type": type(request.error).__name__ if request.outcome == "failed" else None,
        "workbench.outcome": request.outcome,
        "workbench.tier": one.tier,
    }
    if task == "chat":
        finish_reasons = [reason for reason in map(_finish_reason, request.choices) if reason]
        attributes |= {
            "gen_ai.request.max_tokens": knobs.max_tokens,
            "gen_ai.request.temperature": knobs.temperature,
            "gen_ai.request.top_p": knobs.top_p,
            "gen_ai.request.seed": knobs.seed,
            "gen_ai.request.choice.count": len(request.choices) if len(request.choices) > 1 else None,
            "gen_ai.output.type": "json" if knobs.json_schema else "text",
            "gen_ai.response.finish_reasons": finish_reasons or None,
            "gen_ai.response.time_to_first_chunk": one.call.ttft_s,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
            "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
        }
    return {name: value for name, value in attributes.items() if value is not None}


def _finish_reason(choice: Request) -> str | None:
    return "content_filter" if choice.outcome == "blocked" else choice.output.finish_reason
