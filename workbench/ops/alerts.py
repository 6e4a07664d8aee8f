"""An alert waits before it fires, so that a blip wakes nobody. It is given the time."""

import logging
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Literal

import httpx2

from workbench.ops.rules import Rule


@dataclass(frozen=True)
class Alert:
    rule: Rule
    value: float | None = None
    above_since: float | None = None
    state: Literal["quiet", "pending", "firing"] = "quiet"

    def after(self, rule: Rule, value: float | None, now: float) -> "Alert":
        if value is None or value <= rule.above:
            return Alert(rule, value)
        since = now if self.above_since is None else self.above_since
        return Alert(rule, value, since, "firing" if now - since >= rule.for_s else "pending")


@dataclass(frozen=True)
class Notice:
    alert: str
    status: Literal["firing", "resolved"]
    at: float
    signal: str
    value: float | None
    threshold: float
    requests: tuple[str, ...] = ()  # the ids of some that show it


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
        exemplars: Callable[[Rule], tuple[str, ...]] = lambda rule: (),
    ) -> None:
        """An alert whose rule has been deleted resolves."""
        before = {name: Alert(rule) for name, rule in rules.items()} | self.current
        self.current = {name: before[name].after(rule, read(rule), now) for name, rule in rules.items()}
        for name, old in before.items():
            new = self.current.get(name, Alert(old.rule))
            if (firing := new.state == "firing") != (old.state == "firing"):
                status: Literal["firing", "resolved"] = "firing" if firing else "resolved"
                figures = new.rule.signal, new.value, new.rule.above
                self.history.append(Notice(name, status, now, *figures, exemplars(new.rule)))
                if self._webhook_url:
                    self._caller.submit(_post, self._webhook_url, self.history[-1])

    def close(self) -> None:
        self._caller.shutdown(wait=False, cancel_futures=True)


def _post(url: str, notice: Notice) -> None:
    """`text` is the field that chat tools show. The address can be a secret, so it is never logged."""
    body = asdict(notice) | {"text": f"{notice.alert}: {notice.status}"}
    try:
        httpx2.post(url, json=body, timeout=5).raise_for_status()
    except httpx2.HTTPError as error:
        logging.getLogger("workbench").warning("The alert webhook failed: %s", type(error).__name__)
