"""Where every finished request is counted, off the request path. It keeps this process's recent past."""

import re
import threading
import time
from collections import deque
from typing import TYPE_CHECKING

from cachetools import TTLCache

from workbench.core.errors import InvalidInput, WorkbenchError
from workbench.gateway.backends import Backends
from workbench.gateway.calls import Call, CallLog
from workbench.ops.alerts import Alert, Alerts
from workbench.ops.observation import PROBE_SCOPE, Observation, Reading
from workbench.ops.probes import Probes
from workbench.ops.prometheus import PrometheusMetrics
from workbench.ops.rules import Rule, current_rules
from workbench.ops.signals import Signals
from workbench.pipeline.request import Caller, Request
from workbench.safety.policy import policy_for
from workbench.settings import Settings
from workbench.workers.models import Models

if TYPE_CHECKING:
    from workbench.ops.spans import Spans

KEPT_S = 900
_MOST_REQUESTS = 5_000
_MOST_FAILURES = 100
# The API's ids are a request's own, behind a prefix that depends on the route: chatcmpl-req_…, resp_req_….
_REQUEST_ID = re.compile(r"req_[0-9a-f]{32}")


class Monitor:
    def __init__(self, settings: Settings, models: Models, backends: Backends, calls: CallLog) -> None:
        self._home = settings.home
        self._models = models
        self._backends = backends
        self._calls = calls
        webhook = settings.alert_webhook_url
        self.alerts = Alerts(str(webhook.get_secret_value()) if webhook else None)
        self.probes = Probes(settings)
        self._prometheus = PrometheusMetrics()
        self._spans = _spans(settings)
        self._finished: deque[tuple[Request, float]] = deque()
        self._recent: deque[Observation] = deque(maxlen=_MOST_REQUESTS)
        self._readings: deque[Reading] = deque(maxlen=KEPT_S)
        self._failed: TTLCache[str, Request] = TTLCache(_MOST_FAILURES, KEPT_S)
        self._lock = threading.RLock()
        self.problem = ""  # with operations.toml

    def add(self, request: Request, at: float) -> None:
        self._finished.append((request, at))

    def tick(self, now: float) -> None:
        with self._lock:
            self._digest()
            self._failed.expire()
            reading = self.reading()
            self._readings.append(reading)

        def signals(rule: Rule) -> Signals:
            since = now - rule.window_s
            return Signals(self.requests(since), reading, self.probes.failed_ids, since)

        def read(rule: Rule) -> float | None:
            value: float | None = getattr(signals(rule), rule.signal)
            return value

        def exemplars(alert: Alert) -> tuple[str, ...]:
            return signals(alert.rule).exemplars(alert.rule, alert.above_since or now)

        try:
            rules = current_rules(self._home).alerts
            self.problem = ""
        except WorkbenchError as error:  # the last good rules go on watching
            rules = {name: alert.rule for name, alert in self.alerts.current.items()}
            self.problem = str(error)
        self.alerts.evaluate(rules, read, now, exemplars)

    def reading(self) -> Reading:
        return Reading.of(self._models, self._backends.admitted, time.time())

    def readings(self, since: float) -> list[Reading]:
        with self._lock:
            return [reading for reading in self._readings if reading.at >= since]

    def requests(self, since: float = 0) -> list[Observation]:
        """Probes are left out: they are not traffic."""
        with self._lock:
            self._digest()
            return [one for one in self._recent if one.ended_at >= since and one.scope != PROBE_SCOPE]

    def find(self, any_id: str) -> Call:
        """Among this process's requests, then among the API calls of every gateway."""
        typed = any_id.strip()
        if found := _REQUEST_ID.search(typed.lower()):
            call = self._recent_call(found[0]) or self._calls.find(found[0])
            if call:
                return call
        raise InvalidInput(
            f"No recent request has the id {typed[:60]!r}. A call has a trace once it has ended, if it "
            "entered the pipeline or was refused. One that only lists or fetches something has none."
        )

    def _recent_call(self, request_id: str) -> Call | None:
        with self._lock:
            self._digest()
            return next((one.call for one in self._recent if one.call.id == request_id), None)

    def scope_of(self, request_id: str) -> str:
        """An API call has none."""
        with self._lock:
            return next((one.scope for one in self._recent if one.call.id == request_id), "")

    def copy_of_failed(self, request_id: str) -> Request | None:
        with self._lock:
            request = self._failed.get(request_id)
        return _as_sent(request) if request else None

    def metrics(self) -> bytes:
        with self._lock:
            self._digest()
            return self._prometheus.text(self.reading(), self.alerts.current)

    def forget(self, tenant: str) -> None:
        with self._lock:
            self._digest()
            self._recent = deque((one for one in self._recent if one.call.tenant != tenant), _MOST_REQUESTS)
            for request_id in [key for key, request in self._failed.items() if request.tenant == tenant]:
                self._failed.pop(request_id, None)

    def close(self) -> None:
        self.requests()
        self.alerts.close()
        if self._spans:
            self._spans.close()

    def _digest(self) -> None:
        while self._finished:
            request, at = self._finished.popleft()
            assert request.reply
            one = Observation.of(request, request.reply, at)
            self._recent.append(one)
            # Images are not kept for a replay, since a hundred requests with them could be gigabytes.
            if request.outcome == "failed" and not request.has_images and self._may_keep_text(request):
                self._failed[request.id] = _as_sent(request)
            if request.caller.scope != PROBE_SCOPE:
                self._prometheus.observe(one)
            if self._spans:
                self._spans.observe(one, request)

    def _may_keep_text(self, request: Request) -> bool:
        try:
            retention_days = policy_for(self._home, request.tenant, request.region).retention_days
        except WorkbenchError:
            return False  # the policy is broken, so nobody can tell
        return not request.no_log and 86_400 * retention_days >= KEPT_S


def _as_sent(request: Request) -> Request:
    caller = Caller(request.tenant, request.caller.scope)
    options = request.options._replace(batch_line="")
    return Request(request.prompt, request.knobs, caller, options=options)


def _spans(settings: Settings) -> "Spans | None":
    if settings.otlp_endpoint is None:
        return None
    from workbench.ops.spans import Spans  # slow to import, and seldom needed

    return Spans(str(settings.otlp_endpoint.get_secret_value()))
