"""Metrics for Prometheus, which fetches ("scrapes") them from /metrics on a schedule.

A counter only grows, and a query turns it into a rate. A gauge is a level, such as the depth of the queue.
A histogram counts observations into fixed buckets. Percentiles cannot be averaged across gateways, but
buckets can be added, and a percentile of the whole fleet is then estimated from the sum.

Each combination of labels is a series that Prometheus must store. So every label comes from a short fixed
list, and never from a tenant or a prompt: no user can add a series.
"""

from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from workbench.ops.alerts import Alert
from workbench.ops.observation import Observation, Reading

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64)


class PrometheusMetrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()

        def counter(name: str, help: str, *labels: str) -> Counter:
            return Counter(name, help, labels, "workbench", registry=self._registry)

        def gauge(name: str, help: str, *labels: str) -> Gauge:
            return Gauge(name, help, labels, "workbench", registry=self._registry)

        def histogram(name: str, help: str, label: str = "model") -> Histogram:
            return Histogram(name, help, [label], "workbench", registry=self._registry, buckets=_SECONDS)

        # Counted as each request ends.
        self._requests = counter("requests", "Requests that have ended.", "task", "outcome", "model", "tier")
        self._tokens = counter("tokens", "Tokens read and written.", "direction", "model", "tier")
        self._spend = counter("spend_dollars", "Charges, at the price book's prices.", "tier")
        self._jailbreaks = counter("jailbreak_attempts", "Requests that the injection guard acted on.")
        self._ttft = histogram("time_to_first_token_seconds", "As the caller saw it.")
        self._gaps = histogram("inter_token_seconds", "Between the model's tokens.")
        self._totals = histogram("request_duration_seconds", "Of whole answers.")
        self._stages = histogram("stage_duration_seconds", "Each stage's own time.", "stage")

        # Read from the engines and the workers at each scrape.
        self._busy = counter("engine_busy_seconds", "Time spent in steps.", "model")
        self._in_flight = gauge("requests_in_flight", "Requests that have been routed and not settled.")
        self._waiting = gauge("queue_depth", "Requests waiting for a slot in the batch.", "model")
        self._running = gauge("batch_size", "Requests in the batch.", "model")
        self._kv = gauge("kv_cache_usage_ratio", "The share of KV blocks that are held.", "model")
        self._gpu = gauge("gpu_memory_bytes", "GPU memory that torch has reserved.", "model")
        self._memory = gauge("worker_memory_bytes", "Resident memory.", "worker")
        self._load = gauge("model_load_seconds", "The latest load, with any download.", "model")
        self._firing = gauge("alert_firing", "1 while an alert fires.", "alert")
        self._budget = gauge("memory_budget_bytes", "What all the workers may take.")
        self._loads = counter("model_loads", "Cold starts.", "worker")
        self._evictions = counter("worker_evictions", "Workers that the warm pool has ended.", "worker")
        self._counted: dict[tuple[Counter, str], float] = {}

    def observe(self, one: Observation) -> None:
        call = one.call
        model = call.model or "none"
        self._requests.labels(call.route, call.outcome, model, one.tier).inc()
        self._tokens.labels("input", model, one.tier).inc(one.usage.prompt_tokens)
        self._tokens.labels("output", model, one.tier).inc(one.usage.completion_tokens)
        self._spend.labels(one.tier).inc(float(call.cost))
        if one.jailbreak:
            self._jailbreaks.inc()
        if call.ttft_s is not None:
            self._ttft.labels(model).observe(call.ttft_s)
        if one.whole:
            self._totals.labels(model).observe(one.total_s)
        for gap_ms in one.trace.token_gaps_ms:
            self._gaps.labels(model).observe(gap_ms / 1000)
        for stage, seconds in one.stage_s.items():
            self._stages.labels(stage).observe(seconds)

    def text(self, reading: Reading, alerts: Mapping[str, Alert]) -> bytes:
        self._in_flight.set(reading.in_flight)
        for model, engine in reading.engines.items():
            self._waiting.labels(model).set(engine.waiting)
            self._running.labels(model).set(engine.running)
            self._kv.labels(model).set(engine.kv_share)
            self._gpu.labels(model).set(engine.gpu_bytes)
        self._count_up_to(self._busy, {model: engine.busy_s for model, engine in reading.engines.items()})
        self._budget.set(reading.budget_bytes)
        self._count_up_to(self._loads, reading.loads)
        self._count_up_to(self._evictions, reading.evictions)
        _set_all(self._memory, reading.memory_bytes)
        _set_all(self._load, reading.load_s)
        _set_all(self._firing, {name: float(alert.state == "firing") for name, alert in alerts.items()})
        return generate_latest(self._registry)

    def _count_up_to(self, counter: Counter, by_label: Mapping[str, float]) -> None:
        """A count may start again, as a new worker's busy time does, but a counter never falls."""
        for label, count in by_label.items():
            counter.labels(label).inc(max(0, count - self._counted.get((counter, label), 0)))
            self._counted[counter, label] = count


def _set_all(gauge: Gauge, by_label: Mapping[str, float]) -> None:
    """It is cleared first, or a worker that has gone would keep its last value for ever."""
    gauge.clear()
    for label, value in by_label.items():
        gauge.labels(label).set(value)
