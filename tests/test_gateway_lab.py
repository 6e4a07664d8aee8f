"""The Gateway lab's experiments and the faults that they inject, against a scripted model server."""

import psutil
import pytest
from support import BARE, eventually

from workbench import Workbench
from workbench.core.errors import WorkbenchError
from workbench.gateway.breaker import CircuitBreaker
from workbench.labs.gateway import drill
from workbench.labs.gateway.dropped import about_dropped, drop_a_stream
from workbench.labs.gateway.knobs import GatewayKnobs
from workbench.labs.gateway.quality import grade_answers
from workbench.labs.gateway.takeaways import about_drill
from workbench.pipeline.request import Caller


@pytest.fixture
def scripted(upstream, tmp_path):
    with Workbench(home=tmp_path, **upstream.settings) as bench:
        yield bench


@pytest.fixture
def short_drill(monkeypatch):
    for name, value in {"REQUESTS": 8, "GAP_S": 0.2, "FAULT_FROM_S": 0.3, "FAULT_UNTIL_S": 1.2}.items():
        monkeypatch.setattr(drill, name, value)


@pytest.mark.parametrize("fault", ["errors", "slowness"])
def test_a_fault_meets_only_its_own_path_and_model_until_it_is_healed(scripted, fault):
    path = scripted.instruments.faults.isolated(lambda model: CircuitBreaker(2, 60), stall_timeout_s=0.5)
    knobs = BARE.replace(model="large", retries=0, fallback="never", stall_timeout_s=0.5)

    def outcome(**changes):
        return path.stream("Hi", knobs.replace(**changes), Caller("demo")).result().outcome

    path.inject("large", fault, share=1)
    assert (outcome(), outcome(model="small")) == ("failed", "generated")
    assert scripted.ask("Hi", knobs).outcome == "generated"
    path.heal()
    assert outcome() == "generated"


@pytest.mark.parametrize(("fallback", "answer"), [(True, "a smaller model’s answer"), (False, "an error")])
def test_a_drill_opens_the_breaker_and_a_fallback_hides_the_fault(scripted, short_drill, fallback, answer):
    report = drill.run_drill(scripted, GatewayKnobs(drill_fallback=fallback)).result()
    assert len(report.samples) == drill.REQUESTS and report.samples[0].reply.outcome == "generated"
    assert "open" in [state for _, state in report.breaker]
    assert about_drill(report).answer == answer


def test_a_model_on_another_server_has_no_worker_to_kill(scripted):
    with pytest.raises(WorkbenchError, match="no worker to kill"):
        drill.run_drill(scripted, GatewayKnobs(fault="killed worker")).result()


@pytest.mark.slow
def test_a_killed_worker_is_replaced(tiny_settings):
    with Workbench(**tiny_settings) as bench:
        bench.ask("Hi", BARE)
        worker = bench.instruments.models.chat["small"].worker
        killed = worker.pid
        bench.instruments.faults.kill_worker("small")
        eventually(lambda: not psutil.pid_exists(killed))
        assert bench.ask("Hi", BARE).outcome == "generated"
        assert bench.instruments.faults.load_s("small") > 0


@pytest.mark.slow  # the input screen is real
def test_a_resumed_answer_is_whole_and_costs_less_than_asking_again(scripted, upstream):
    upstream.token_s = 0.02
    clients = drop_a_stream(scripted, GatewayKnobs(answer_tokens=32, offline_s=0)).result()
    resumed, again = clients
    assert resumed.text == again.text == upstream.word * 32
    assert 0 < len(resumed.first_text) < len(resumed.text)
    assert resumed.billed_tokens < again.billed_tokens and about_dropped(clients).answer


@pytest.mark.parametrize("start", [drill.run_drill, grade_answers])
def test_a_stop_leaves_no_request_in_flight(scripted, upstream, start):
    upstream.token_s = 0.1
    run = start(scripted)
    eventually(lambda: len(upstream.calls) > 2)
    run.stop()
    assert not run.failure and not run.succeeded
    assert scripted.instruments.gauges.in_flight == 0
