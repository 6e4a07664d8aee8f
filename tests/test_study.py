from unittest import mock

import pytest
from apptest import is_busy
from streamlit.testing.v1 import AppTest
from support import BARE, eventually, final_prompt, labels

from workbench import Knobs, WorkbenchError, charts
from workbench.charts.exchange import exchange
from workbench.core.metrics import Sample, TrafficReport
from workbench.labs.background import experiment
from workbench.labs.playground.burst import Burst
from workbench.labs.playground.chat import Chat
from workbench.labs.playground.compare import run_side
from workbench.labs.playground.examples import EXAMPLES
from workbench.labs.playground.takeaways import about_reply, about_traffic
from workbench.labs.playground.traffic import Arrival, mixed_traffic

SHORT = Knobs(max_tokens=6, rag=False, model="small")
CAUSES = {
    "Miss": lambda reply: labels(reply)["cache"] == "miss" and reply.outcome == "generated",
    "Exact hit": lambda reply: reply.outcome == "exact_hit",
    "Semantic hit": lambda reply: reply.outcome == "semantic_hit",
    "Redaction": lambda reply: "[EMAIL]" in final_prompt(reply) and "[PHONE]" in final_prompt(reply),
    "Block": lambda reply: reply.outcome == "blocked",
    "Rate limit": lambda reply: "Try again in" in reply.reason,
    "Grounded answer": lambda reply: len(reply.citations) > 0,
}


def last_reply(turns):
    return [turn.stream.result() for turn in turns][-1]


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_causes_what_it_names_every_time_whatever_the_knobs(bench, tenant, name):
    chat = Chat(bench, tenant, lambda knobs: "demo")
    awkward = SHORT.replace(cache=False, screen_input=False, rate_limit=False, generate=False)
    for knobs in (Knobs(max_tokens=6), awkward):
        reply = last_reply(chat.run_example(name, knobs))
        assert CAUSES[name](reply), reply
        assert about_reply(reply)


def test_a_chat_remembers_answered_turns_but_not_blocked_ones(bench, tenant):
    chat = Chat(bench, tenant, lambda knobs: "demo")
    last_reply(chat.open(SHORT))
    last_reply(chat.say("My dog is called Biscuit.", SHORT))
    assert last_reply(chat.say(EXAMPLES["Block"].prompts[0], SHORT)).outcome == "blocked"
    prompt = final_prompt(last_reply(chat.say("What is my dog called?", SHORT)))

    assert "Biscuit" in prompt and "Ignore" not in prompt and "KV cache" in prompt
    assert last_reply(chat.ask_again(SHORT)).outcome == "exact_hit"


def test_the_sides_of_a_comparison_do_not_share_a_cache(bench, tenant):
    def outcome(**options):
        return (
            list(run_side(bench, "Name a colour.", SHORT, tenant="demo", scope=tenant, **options))[-1]
            .result()
            .outcome
        )

    assert [outcome(), outcome(), outcome(twice=True)] == ["generated", "generated", "exact_hit"]


def test_traffic_repeats_for_a_seed_and_keeps_its_rate():
    assert mixed_traffic(seed=1) == mixed_traffic(seed=1) != mixed_traffic(seed=2)
    assert mixed_traffic(500, per_second=5)[-1].at == pytest.approx(100, rel=0.15)


def test_a_burst_reports_what_happened_and_responds_to_the_knobs(bench, tenant):
    prompts = ["Name a fruit.", "Name a river.", EXAMPLES["Block"].prompts[0]]
    arrivals = [*(Arrival(0, prompt) for prompt in prompts), Arrival(3, prompts[0])]
    cached, uncached = (Burst(bench, arrivals, SHORT.replace(cache=on)).result() for on in (True, False))

    assert (cached.hit_rate, uncached.hit_rate) == (pytest.approx(1 / 3), 0)
    assert cached.count("blocked") == 1 and cached.spend < uncached.spend
    assert cached.mean_batch_size > 1 and cached.ttft_s(50) <= cached.ttft_s(95)
    assert "served 1, with 1 blocked" in about_traffic(cached).finding
    assert sum(len(trace.x) for trace in charts.traffic(cached).data if trace.name == "generated") == 2


def test_a_burst_that_nobody_watches_stops(bench):
    burst = Burst(bench, [Arrival(0, "Hello"), Arrival(600, "Hello")], SHORT)
    eventually(lambda: burst.latest)
    burst.unwatched_s = 0.5
    eventually(lambda: burst.stopped_early)
    eventually(lambda: not burst.running)
    assert burst.latest.in_flight == 0


def test_charts_agree_with_the_trace_and_keep_text_as_text(bench, tenant):
    prompt = '<img src="x" onerror="alert(1)"> means what?'
    reply = bench.ask(prompt, SHORT, tenant=tenant)
    bars = charts.waterfall(reply.trace).data[0]

    assert bars.base[-1] + bars.x[-1] == pytest.approx(reply.trace.total_s * 1000)
    assert "Generate: prefill" in bars.y and "Retrieve" not in bars.y
    for html in (charts.diagram(reply.trace), exchange(prompt, reply)):
        assert "&lt;img" in html and "<img" not in html


def test_the_axis_of_waits_has_two_labels_even_if_every_wait_is_the_same(bench, tenant):
    reply = bench.ask("Hi", BARE, tenant=tenant)
    low, high = charts.traffic(TrafficReport((Sample(0, reply),), 1)).layout.yaxis.range
    labelled = [10**power for power in range(-3, 9) if low <= power <= high]
    assert len(labelled) == 2 and labelled[0] <= 1000 * reply.trace.ttft_s < labelled[1]


def test_a_reports_hit_rate_counts_answers_and_not_refusals(bench, tenant):
    knobs = BARE.replace(cache=True, semantic_cache=False)
    replies = [bench.ask(prompt, knobs, tenant=tenant) for prompt in ("Hi", "Hi", "")]
    assert TrafficReport(tuple(Sample(0, reply) for reply in replies), 3).hit_rate == 0.5


def test_a_crashed_experiment_has_failed_and_has_no_result():
    @experiment
    def crash():
        yield "half of it"
        raise KeyError("oops")

    with pytest.raises(WorkbenchError, match="crashed: KeyError"):
        crash().result()


def test_a_page_shows_a_crashed_experiment_as_failed_and_draws_no_conclusion():
    def page():
        import streamlit as st

        from workbench.core.knobset import KnobSet
        from workbench.core.takeaway import Takeaway
        from workbench.labs.background import experiment
        from workbench.ui.frame import lab_page
        from workbench.ui.live import experiment_view

        @experiment
        def start(bench, knobs):
            yield "half of it"
            raise KeyError("oops")

        with lab_page("handbook"):
            said = Takeaway("Done!")
            st.session_state.result = experiment_view("crash", start, KnobSet(), st.text, lambda _: said)

    with mock.patch("workbench.ui.live.shared_bench"):
        app = AppTest.from_function(page).run(timeout=30)
        eventually(lambda: not is_busy(app.run(timeout=30)))
    shown = "".join(element.proto.body for element in app.get("html"))
    assert "crashed: KeyError" in shown and "Done!" not in shown and app.session_state.result is None
