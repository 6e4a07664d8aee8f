"""Alert rules, evaluated as Prometheus evaluates them.

A rule names a signal, a threshold and a duration. An alert is `quiet` while the signal is within the
threshold, `pending` once it is above, and `firing` when it has stayed above for the whole duration. One
good reading starts the wait again, so a blip wakes nobody. The price is that a real outage is also heard
of that much later.

Only a change is announced: once when the alert fires, and once when it resolves. A notice names a few
requests that show the symptom, called exemplars, so that whoever is woken can go straight to a trace.

Nothing here reads a clock. It is given the time, so a test can play an hour in an instant.
"""

import logging
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from typing import Literal

import httpx2

from workbench.ops.rules import Rule

Status = Literal["firing", "resolved"]


@dataclass(frozen=True)
class Alert:
    rule: Rule
    value: float | None = None
    above_since: float | None = None
    state: Literal["quiet", "pending", "firing"] = "quiet"

    def after(self, rule: Rule, value: float | None, now: float) -> "Alert":
        """The alert's next state. A signal with no value, as when there is no traffic, is no breach."""
        if value is None or value <= rule.above:
            return Alert(rule, value)
        since = now if self.above_since is None else self.above_since
        return Alert(rule, value, since, "firing" if now - since >= rule.for_s else "pending")


@dataclass(frozen=True)
class Notice:
    alert: str
    status: Status
    at: float
    signal: str
    value: float | None
    threshold: float
    requests: tuple[str, ...] = ()  # the ids of some that show it
    above_since: float | None = None  # when the breach began


class Alerts:
    def __init__(self, webhook_url: str | None) -> None:
        self.current: dict[str, Alert] = {}
        self.history: deque[Notice] = deque(maxlen=100)
        self._webhook_url = webhook_url
        self._caller = ThreadPoolExecutor(1, "webhook")

    def evaluate(
        self,
        rules: Mapping[str, Rule],
        read: Callable[[Rule], float | None],
        now: float,
        exemplars: Callable[[Alert], tuple[str, ...]] = lambda alert: (),
    ) -> None:
        """An alert whose rule has been deleted resolves."""
        before = {name: Alert(rule) for name, rule in rules.items()} | self.current
        self.current = {name: before[name].after(rule, read(rule), now) for name, rule in rules.items()}
        for name, old in before.items():
            new = self.current.get(name, Alert(old.rule))
            if new.state == "firing" and old.state == "firing":
                self._add_late_exemplars(name, new, exemplars)
            elif new.state == "firing":
                self._announce(_notice(name, "firing", now, new, exemplars(new), new.above_since))
            elif old.state == "firing":
                self._announce(_notice(name, "resolved", now, new, exemplars(old), old.above_since))

    def _announce(self, notice: Notice) -> None:
        self.history.append(notice)
        if self._webhook_url:
            self._caller.submit(_post, self._webhook_url, notice)

    def _add_late_exemplars(
        self, name: str, alert: Alert, exemplars: Callable[[Alert], tuple[str, ...]]
    ) -> None:
        """A request has a trace only once it ends. When a queue's alert fires, they may all still wait."""
        for position in reversed(range(len(self.history))):
            notice = self.history[position]
            if notice.alert == name:
                if not notice.requests:
                    self.history[position] = replace(notice, requests=exemplars(alert))
                return

    def close(self) -> None:
        self._caller.shutdown(wait=False, cancel_futures=True)


def _notice(
    name: str, status: Status, now: float, alert: Alert, requests: tuple[str, ...], since: float | None
) -> Notice:
    return Notice(name, status, now, alert.rule.signal, alert.value, alert.rule.above, requests, since)


def _post(url: str, notice: Notice) -> None:
    """`text` is the field that chat tools show. The address can be a secret, so it is never logged."""
    body = asdict(notice) | {"text": f"{notice.alert}: {notice.status}"}
    try:
        httpx2.post(url, json=body, timeout=5).raise_for_status()
    except httpx2.HTTPError as error:
        logging.getLogger("workbench").warning("The alert webhook failed: %s", type(error).__name__)
