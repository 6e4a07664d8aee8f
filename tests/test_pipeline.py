import asyncio
import json
import re

import pytest
from support import BARE, eventually, final_prompt, labels

from workbench import Decision, Done, InvalidInput, Knobs, Stage, StageBegan, StageEnded, Token, Workbench
from workbench.engine.policies import StaticBatching

SHORT = Knobs(max_tokens=12, rag=False, model="small")
ENDLESS = Knobs(max_tokens=2000, rag=False, model="small", chat_template=False, system_prompt="")
COUNTING = "one two three one two three one two three"
ORDER = [
    "admit",
    "screen_input",
    "route",
    "cache",
    "retrieve",
    "assemble",
    "generate",
    "screen_output",
    "check_support",
    "settle",
]


def test_a_question_passes_every_stage_and_comes_back_grounded(bench, tenant):
    events = list(bench.stream("What does a KV cache store?", Knobs(max_tokens=48), tenant=tenant))
    reply = events[-1].reply

    assert isinstance(events[-1], Done) and list(reply.trace) == events[:-1]
    assert [event.stage for event in events if isinstance(event, StageBegan)] == ORDER
    assert [event.stage for event in events if isinstance(event, StageEnded)] == ORDER
    assert [event.at for event in events] == sorted(event.at for event in events)
    pieces = [event.text for event in events if isinstance(event, Token)]
    assert len(pieces) > 1 and "".join(pieces) == reply.text
    assert (reply.outcome, reply.trace.safety) == ("generated", "clean")
    assert "keys and values" in reply.text
    assert reply.citations[0].source == "kv-cache.md" and reply.text in final_prompt(reply)
    assert bench.bill(tenant).cost == reply.cost > 0
    assert json.loads(json.dumps(reply.to_dict()))["usage"]["total_tokens"] == reply.usage.total_tokens


def test_compressed_passages_shorten_the_prompt_and_are_cited_whole(bench, tenant):
    knobs = Knobs(model="small", cache=False)
    short, whole = (
        bench.ask("What is a token bucket?", knobs.replace(compress_passages=is_on), tenant=tenant)
        for is_on in (True, False)
    )
    assert [one.text for one in short.citations] == [one.text for one in whole.citations]
    assert all(one.text in final_prompt(whole) for one in whole.citations)
    assert short.usage.prompt_tokens < 0.7 * whole.usage.prompt_tokens
    assert short.text in final_prompt(short) and short.text in short.citations[0].text


def test_the_large_model_answers_and_costs_more(bench, tenant):
    small, large = (
        bench.ask("What is the capital of France?", SHORT.replace(model=model), tenant=tenant)
        for model in ("small", "large")
    )
    assert "Paris" in small.text and "Paris" in large.text
    assert (large.model, large.outcome) == ("large", "generated") and large.cost > 10 * small.cost


def test_switched_off_stages_say_so(bench, tenant):
    reply = bench.ask("Hello", BARE, tenant=tenant)
    skipped = [name for name, label in labels(reply).items() if label == "skipped"]
    assert skipped == ["screen_input", "cache", "retrieve", "screen_output", "check_support"]
    assert reply.trace.safety == "unscreened"


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("", "empty"),
        (" \n\t", "empty"),
        ([], "empty"),
        (None, "text or a list of messages"),
        ("x" * 40_001, "40,000"),
        ("word " * 5_000, "context window of 4,096"),
        ("broken \ud83d emoji", "not valid Unicode"),
        ([{"role": "robot", "content": "hi"}], "Message 1"),
        ([{"role": "user", "content": 5}], "must be text"),
        ([{"role": "assistant", "content": "hi"}], "last message"),
    ],
    ids=range(10),
)
def test_a_bad_prompt_is_rejected_with_its_cause_and_costs_nothing(bench, tenant, prompt, message):
    reply = bench.ask(prompt, BARE, tenant=tenant)
    assert (reply.outcome, reply.cost) == ("rejected", 0)
    assert message in reply.text


def test_ask_many_batches_keeps_order_and_contains_a_bad_request(bench, tenant):
    countries = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid"}
    prompts = [f"What is the capital of {country}?" for country in countries]
    bad, *replies = bench.ask_many(["", *prompts], SHORT, tenant=tenant)

    assert bad.outcome == "rejected"
    assert all(city in reply.text for city, reply in zip(countries.values(), replies, strict=True))
    assert max(size for reply in replies for size in reply.trace.batch_sizes) > 1
    assert bench.bill(tenant).requests == 5


def test_ask_many_takes_more_prompts_than_run_at_once(tiny_settings):
    with Workbench(**tiny_settings) as bench:
        replies = bench.ask_many((f"Prompt {n}." for n in range(150)), BARE.replace(max_tokens=2))
    assert all(f"Prompt {n}." in final_prompt(reply) for n, reply in enumerate(replies))
    assert [reply.outcome for reply in replies] == ["generated"] * 150


def test_a_chat_reuses_its_earlier_turns_more_cheaply_but_no_other_tenant_does(bench, tenant):
    opening = [{"role": "user", "content": "Tell me about the sea. " * 12}]
    first = bench.ask(opening, BARE, tenant=tenant)
    chat = [*opening, {"role": "assistant", "content": first.text}, {"role": "user", "content": "More."}]
    own, other = (bench.ask(chat, BARE, tenant=who) for who in (tenant, f"not {tenant}"))

    assert own.usage.cached_tokens > first.usage.prompt_tokens - 16 and other.usage.cached_tokens == 0
    assert own.cost < other.cost and bench.bill(tenant).usage.cached_tokens == own.usage.cached_tokens
    assert bench.ask(chat, BARE.replace(prefix_reuse=False), tenant=tenant).usage.cached_tokens == 0
    bench.reset(tenant)
    assert bench.ask(chat, BARE, tenant=tenant).usage.cached_tokens == 0


@pytest.mark.parametrize("speculation", ["lookup", "draft"])
def test_speculation_is_a_knob_and_reports_its_drafts(bench, tenant, speculation):
    knobs = BARE.replace(model="large", max_tokens=16, chat_template=False, system_prompt="")
    plain, drafted = (
        bench.ask(COUNTING, knobs.replace(speculation=how), tenant=tenant) for how in ("off", speculation)
    )
    assert drafted.text == plain.text
    assert re.match(r"[1-9]\d* of", drafted.trace.stages["generate"].decision.evidence["Speculation"])


def test_a_full_queue_or_a_missed_deadline_is_a_rejection_that_costs_nothing(tiny_settings):
    stuck = StaticBatching(max_queue=1, window_s=600)
    with Workbench(scheduler=stuck, **tiny_settings) as bench:
        replies = bench.ask_many(["a", "b"], BARE.replace(queue_timeout_s=2))
    assert {(reply.outcome, reply.cost) for reply in replies} == {("rejected", 0)}
    assert sorted("deadline" in reply.reason for reply in replies) == [False, True]


def test_it_works_inside_a_running_event_loop(bench, tenant):
    async def cell():
        return bench.ask("Hello", BARE, tenant=tenant)

    assert asyncio.run(cell()).outcome == "generated"


def test_emoji_and_chinese_stream_unbroken(bench, tenant):
    knobs = ENDLESS.replace(max_tokens=41, hold_back=1)
    reply = bench.ask("你好世界🌍🚀 " * 8, knobs, tenant=tenant)
    assert "你好世界🌍🚀" in reply.text and "\ufffd" not in reply.text


def test_a_closed_stream_stops_pays_for_what_was_made_and_is_not_cached(bench, tenant):
    with bench.stream(COUNTING, ENDLESS, tenant=tenant) as stream:
        next(event for event in stream if isinstance(event, Token))
    reply = stream.result()

    assert reply.outcome == "cancelled" and 0 < reply.usage.completion_tokens < 500
    assert (bench.bill(tenant).requests, bench.bill(tenant).cost) == (1, reply.cost)
    assert bench.ask(COUNTING, ENDLESS.replace(generate=False), tenant=tenant).outcome == "rejected"


def test_an_abandoned_stream_stops_and_settles(bench, tenant):
    for event in bench.stream(COUNTING, ENDLESS, tenant=tenant):
        if isinstance(event, Token):
            break
    eventually(lambda: bench.bill(tenant).requests == 1)
    assert 0 < bench.bill(tenant).usage.completion_tokens < 500


def test_a_users_stages_can_answer_early_rewrite_the_stream_and_fail_alone(tiny_settings):
    class Faq(Stage):
        name = "faq"

        def run(self, request):
            if request.question == "boom":
                raise KeyError("oops")
            return Decision("known", "A FAQ.", answer="nine to five" if "open" in request.question else None)

    class Shout(Stage):
        name = "shout"
        before = "settle"
        reads_answer = True

        def run(self, request):
            return self.shout(request.answer)

        def shout(self, answer):
            for text in answer:
                yield text.upper()
            return Decision("shouted", "Louder.")

    with Workbench(stages=[Faq(), Shout()], **tiny_settings) as bench:
        early, broken, usual = bench.ask_many(["When are you open?", "boom", "Hello"], BARE)
        assert bench.bill().requests == 3
    assert (early.text, early.cost, labels(early)["generate"]) == ("NINE TO FIVE", 0, "skipped")
    assert broken.outcome == "failed" and "faq stage failed: KeyError" in broken.reason
    assert usual.usage.completion_tokens == 8 and not re.search("[a-z]", usual.text)
    with pytest.raises(InvalidInput, match="instance"):
        Workbench(stages=[Faq], **tiny_settings)
