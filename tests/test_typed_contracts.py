"""Code reads typed fields. A label can be reworded, and a field renamed, without changing what happens."""

from dataclasses import replace
from typing import Annotated

from support import BARE

from workbench import Workbench
from workbench.api.chat import extras
from workbench.gateway.quotas import counters_of
from workbench.gateway.redis_counters import _key
from workbench.gateway.tiers import Limits, Rule, Tier
from workbench.pipeline.request import Caller, Request
from workbench.prompts.stage import UseVersion


def test_the_api_reports_a_prompts_version_whatever_the_evidence_calls_it(upstream, tmp_path, monkeypatch):
    run = UseVersion.run
    monkeypatch.setattr(UseVersion, "run", lambda *arguments: replace(run(*arguments), evidence={}))
    request = Request("Hello", BARE.replace(stored_prompt="brief@2"), Caller("demo"))
    with Workbench(home=tmp_path, **upstream.settings) as bench:
        bench.prompts().create("brief", "Be brief.")
        bench.prompts().save("brief", "Be very brief.", base=1)
        bench.instruments.submit(request).join(20)
    assert extras(request)["prompt_version"] == 2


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
