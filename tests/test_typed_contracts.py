"""Code reads typed fields. A label can be reworded, and a field renamed, without changing what happens."""

import json
from dataclasses import replace
from typing import Annotated

from support import BARE

from workbench import Workbench
from workbench.api.chat import extras
from workbench.core.trace import StageEnded, Trace
from workbench.gateway.quotas import counters_of
from workbench.gateway.redis_counters import _key
from workbench.gateway.tiers import Limits, Rule, Tier
from workbench.pipeline.request import Caller, Request
from workbench.prompts.stage import UseVersion
from workbench.store.schema import calls


def test_the_api_reports_a_prompts_version_whatever_the_evidence_calls_it(upstream, tmp_path, monkeypatch):
    run = UseVersion.run
    monkeypatch.setattr(UseVersion, "run", lambda *arguments: replace(run(*arguments), evidence={}))
    request = Request("Hello", BARE.replace(stored_prompt="brief@2"), Caller("demo"))
    with Workbench(home=tmp_path, **upstream.settings) as bench:
        bench.prompts().create("brief", "Be brief.")
        bench.prompts().save("brief", "Be very brief.", base=1)
        bench.instruments.submit(request).join(20)
    assert extras(request)["prompt_version"] == 2


def test_a_traces_figures_do_not_depend_on_any_label(upstream, tmp_path):
    with Workbench(home=tmp_path, **upstream.settings) as bench:
        trace = bench.ask("Hello", BARE.replace(max_tokens=5)).trace

    def reworded(event):
        if not isinstance(event, StageEnded):
            return event
        return replace(event, decision=replace(event.decision, label="reworded", evidence={}))

    other = Trace(tuple(map(reworded, trace)))
    assert other.tokens_per_s == trace.tokens_per_s > 0
    assert other.token_gaps_ms == trace.token_gaps_ms != ()
    assert trace.itl_max_s == max(trace.token_gaps_ms) / 1000
    assert other.stages["screen_input"].decision.skipped


def test_a_call_that_was_stored_without_facts_gets_them_from_its_labels(upstream, tmp_path):
    with Workbench(home=tmp_path, **upstream.settings) as bench:
        reply = bench.ask("Hello", BARE.replace(max_tokens=5))
        log = bench.internals.services.calls
        log.add("demo", "/v1/chat/completions", 200, reply)
        log.flush()
        with bench.instruments.database.write() as connection:
            record = json.loads(connection.execute(calls.select()).one().record)
            for ended in record["ended"]:
                del ended["decision"]["facts"]
            connection.execute(calls.update().values(record=json.dumps(record)))
        stored = log.find(reply.id)
    assert stored.cost == reply.cost
    assert stored.trace.facts("generate") == reply.trace.facts("generate")
    assert stored.trace.stages["screen_input"].decision.skipped


def test_a_limit_is_enforced_by_its_rule_and_not_by_its_name():
    class Misnamed(Limits):
        tokens_per_day: Annotated[int | None, Rule("requests an hour", "requests", 3600)] = None

    (counter,) = counters_of(Caller("demo"), "leaky bucket", "", Misnamed(tokens_per_day=5))
    assert (counter.algorithm, counter.period_s, counter.counts_tokens) == ("leaky bucket", 3600, False)


def test_every_limit_of_a_request_has_a_rule():
    assert set(Limits.rules()) == set(Limits.model_fields) < set(Tier.rules())


def test_a_days_count_stays_under_the_key_that_redis_has_it_under():
    (counter,) = counters_of(Caller("a:b"), "token bucket", "small", Limits(tokens_per_day=5))
    assert _key(counter) == "workbench:limit:a%3Ab::small:tokens_per_day:fixed%20window:5:86400"
