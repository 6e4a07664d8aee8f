"""Checks for the exercises on credit, limits and the cache."""

import time
from collections.abc import Callable

from workbench.cache.stage import CacheRule
from workbench.gateway.credits import Ledger
from workbench.gateway.limits import LimiterFactory
from workbench.stage import Stage
from workbench.study.exercises.marking import Script, Steps, pipeline


def prepaid(solution: Callable[[Ledger], Stage]) -> Steps:
    ledger, now = Ledger(), time.time()
    ledger.grant("expired", 5, at=now - 60, expires=now - 30)
    ledger.grant("current", 2, at=now - 60, expires=now + 3600)
    with pipeline(stages=[solution(ledger), Script()]) as ask:
        yield "A request with credit passes", ask("Hello").outcome, "generated"
        yield "It costs one credit", ledger.balance(time.time()), 1
        yield (
            "The same prompt again is a new spend",
            (ask("Hello").outcome, ledger.balance(time.time())),
            ("generated", 0),
        )
        yield "Expired credit buys nothing", ask("Hello").outcome, "rejected"


def sliding_log(solution: LimiterFactory) -> Steps:
    limiter = solution(10, 60)
    yield "Use up to the limit is granted", [limiter.reserve(5, at).granted for at in (50, 55)], [True, True]
    refused = limiter.reserve(1, 61)
    yield "There is no boundary to burst across", refused.granted, False
    yield "A refusal says how long to wait", refused.wait_s, 49
    granted = limiter.reserve(5, 110)
    yield "Use lapses after exactly one period, and a refusal took nothing", granted.granted, True
    limiter.settle(granted, 2, 111)
    yield (
        "Settling gives back what was not used",
        [limiter.reserve(3, 112).granted for _ in "12"],
        [True, False],
    )
    with pipeline(limiter=solution, stages=[Script()]) as ask:
        outcomes = [ask("Hi", tier="free", max_tokens=1).outcome for _ in range(35)]
    yield "In the gateway, it holds the free tier to 30 requests a minute", outcomes.count("generated"), 30


def perishable(solution: CacheRule) -> Steps:
    for step, asked, stored, objects in (
        ("A timeless question may hit", "What is a prime?", "What is a prime number?", False),
        ("One about today may not", "What is the weather today?", "What is the weather today?", True),
        ("Nor one about the latest, in any case", "LATEST Python release?", "Latest Python release?", True),
        ("The stored prompt counts too", "Who leads the race?", "Who leads the race now?", True),
        ("Only whole words count", "Do you know why snow is white?", "Why is snow white?", False),
    ):
        yield step, bool(solution(asked, stored)), objects
    with pipeline(cache_rules=[solution]) as ask:
        for step, prompt, outcome in (
            ("In the pipeline, a timeless repeat hits", "Name a planet.", "exact_hit"),
            ("And a perishable one is answered again", "What is the current price of gold?", "generated"),
        ):
            yield (
                step,
                [ask(prompt, cache=True, semantic_cache=False, max_tokens=4).outcome for _ in "12"][1],
                outcome,
            )
