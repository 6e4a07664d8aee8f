"""The requests that an alert names must show its symptom."""

from decimal import Decimal
from typing import get_args

import pytest

from workbench.core.trace import Decision, Loading, StageBegan, StageEnded, Usage
from workbench.gateway.calls import Call
from workbench.labs.operations.incidents import FLOOD, Incident, about_alerts
from workbench.ops.alerts import Alerts
from workbench.ops.observation import Observation, Reading
from workbench.ops.rules import Rule
from workbench.ops.signals import Signals

BREACH_BEGAN = 100


def request(name, at, outcome="generated", loading_s=0.0, queue_s=0.01, decode_s=0.2):
    ttft_s = loading_s + queue_s + 0.05
    total_s = ttft_s + decode_s
    is_answered = outcome == "generated"
    phases = {"queue": queue_s, "prefill": 0.05, "decode": decode_s} if is_answered else {}
    call = Call(
        id=name,
        at=at,
        tenant="demo",
        route="chat",
        status=0,
        outcome=outcome,
        model="small",
        tokens=1,
        cost=Decimal(0),
        ttft_s=ttft_s if is_answered else None,
        began=[StageBegan(0, "generate")],
        loading=[Loading(0, "generate", "Loading"), Loading(loading_s, "generate", "")],
        ended=[StageEnded(total_s, "generate", total_s, Decision(outcome, "", phases=phases))],
    )
    return Observation(call, at + total_s, "", "pro", Usage(), whole=is_answered, jailbreak=False)


TRAFFIC = [
    request("queued before the breach", 80, queue_s=1),
    request("failed long before the death", 85, "failed"),
    request("waited for the model to load", 95, loading_s=9),
    request("ordinary", 101),
    request("long answer", 101, decode_s=20),
    request("queued", 101, queue_s=1.5),
    request("blocked", 102, "blocked"),
    request("failed with its worker", 103, "failed"),
]
SHOWN_BY = {
    "ttft_p95_s": (2, ("waited for the model to load",)),
    "total_p95_s": (5, ("long answer", "waited for the model to load")),
    "error_share": (0.05, ("failed with its worker", "failed long before the death")),
    "blocked_share": (0.1, ("blocked",)),
    "queue_depth": (8, ("queued",)),
    "kv_share": (0.9, ("queued",)),
    "workers_died": (0, ("failed with its worker",)),
    "failing_probes": (0, ("probe",)),
}


@pytest.mark.parametrize("signal", get_args(Rule.model_fields["signal"].annotation))
def test_each_signal_names_only_requests_that_show_it(signal):
    above, expected = SHOWN_BY[signal]
    reading = Reading(125, 0, {}, {}, {}, died_at={"small": 103.2})
    signals = Signals(TRAFFIC, reading, failed_probes=["probe"])
    assert signals.exemplars(Rule(signal=signal, above=above), BREACH_BEGAN) == expected


def test_an_alert_that_fires_before_its_requests_end_gets_them_later_and_is_announced_once():
    alerts = Alerts(None)
    rules = {"full": Rule(signal="queue_depth", above=8)}
    named = []
    for now, ended in enumerate([(), (), ("first",), ("second",)]):
        alerts.evaluate(rules, lambda rule: 9, now, lambda alert, ended=ended: ended)
        (notice,) = alerts.history
        named.append(notice.requests)
    assert named == [(), (), ("first",), ("first",)]


def test_an_earlier_incidents_alert_does_not_mark_the_prediction_about_a_flood():
    alerts = Alerts(None)
    rules = {
        "Errors": Rule(signal="error_share", above=0, for_s=10),
        "Queue saturated": Rule(signal="queue_depth", above=0, for_s=5),
    }
    breach_begins = {"error_share": 1, "queue_depth": 9}
    for now in range(20):
        alerts.evaluate(rules, lambda rule, now=now: float(now >= breach_begins[rule.signal]), now)
    assert [notice.alert for notice in alerts.history] == ["Errors", "Queue saturated"]
    assert about_alerts(Incident(FLOOD, began_at=8), alerts.history).answer == "Queue saturated"
