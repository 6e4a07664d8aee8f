"""Readers' own stages and limiters, with the mistakes that readers make."""

import itertools
import shutil
import sys
import threading
import time
from concurrent.futures import Future

import pytest
from support import BARE, eventually, labels
from upstream import PROMPT_TOKENS, with_pro_tier

from workbench import Decision, Done, InvalidInput, Stage, Workbench
from workbench.core.conversation import Message, Sound
from workbench.gateway.limits import TokenBucket
from workbench.pipeline.order import ORDER
from workbench.pipeline.plug_in import arrange
from workbench.pipeline.request import Caller, Options, Request

CACHING = BARE.replace(cache=True, semantic_cache=False)
PASS = Decision("passed", "Fine.")
BLOCK = Decision("blocked", "No.", outcome="blocked")


def stage(run, name="mine", **attributes):
    return type("Mine", (Stage,), {"name": name, "run": lambda self, request: run(request), **attributes})()


def streaming(generator, **attributes):
    return stage(lambda request: generator(request.answer), before="settle", reads_answer=True, **attributes)


def later(result, seconds=0.2):
    future = Future()
    finish = future.set_exception if isinstance(result, BaseException) else future.set_result
    threading.Timer(seconds, finish, [result]).start()
    return future


@pytest.fixture(scope="module")
def empty_home(tmp_path_factory):
    """Copying a database is much quicker than making one."""
    Workbench(home=(home := tmp_path_factory.mktemp("empty"))).close()
    return home


@pytest.fixture
def make(upstream, tmp_path, empty_home):
    """Each bench allows one request at a time, so that a slot which leaks refuses the next."""
    benches = []
    shutil.copytree(empty_home, tmp_path, dirs_exist_ok=True)

    def make(*stages, **more):
        with_pro_tier(tmp_path, "priority = 1\nconcurrent_requests = 1\ntokens_per_minute = 100000")
        benches.append(bench := Workbench(home=tmp_path, stages=stages, **upstream.settings, **more))
        bench.set_tier("demo", "pro")
        bench.grant("demo", 1)
        return bench

    yield make
    for bench in benches:
        bench.close()


def settled(bench, prompt="Hello", knobs=CACHING):
    """The reply, once it is checked that the request was booked once and holds nothing."""
    booked = bench.bill()
    stream = bench.stream(prompt, knobs)
    assert stream.wait(20), "the request hung"
    reply = stream.result()
    assert sum(isinstance(event, Done) for event in stream) == 1
    assert set(reply.trace.stages) == set(reply.trace.stage_names)
    assert (bench.bill().requests, bench.bill().cost) == (booked.requests + 1, booked.cost + reply.cost)
    assert bench.credit().held == 0 and bench.internals.services.backends.in_flight.total() == 0
    return reply


@pytest.mark.parametrize("verdicts", list(itertools.permutations([(BLOCK, 0.3), (PASS, 0.01), (PASS, 0.1)])))
@pytest.mark.slow
def test_a_slow_block_is_never_lost_among_other_futures(make, verdicts):
    bench = make(*(stage(lambda _, v=v: later(*v), f"check {n}") for n, v in enumerate(verdicts)))
    reply = settled(bench)
    assert (reply.outcome, reply.text, reply.trace.text) == ("blocked", "No.", "")
    assert len(bench.internals.services.cache) == 0


def test_of_two_blocks_the_earlier_stage_has_the_say_and_neither_waits_for_a_stuck_third(make):
    rejected = Decision("no", "Mine.", outcome="rejected")
    first = stage(lambda _: later(rejected), "first")
    second = stage(lambda _: later(BLOCK, 0), "second")
    reply = settled(make(first, second, stage(lambda _: Future(), "stuck")))
    assert (reply.outcome, reply.reason, labels(reply)["second"]) == ("rejected", "Mine.", "blocked")


@pytest.mark.slow
def test_a_future_that_never_ends_releases_nothing_and_can_be_cancelled(make):
    stream = (bench := make(stage(lambda _: Future()))).stream("Hello", CACHING)
    assert not stream.wait(0.3)
    assert (stream.close().outcome, stream.trace.text, bench.credit().held) == ("cancelled", "", 0)


def test_an_answer_that_comes_late_is_served_and_passes_the_later_stages(make):
    def shout(answer):
        yield from map(str.upper, answer)
        return PASS

    faq = stage(lambda _: later(Decision("known", "A FAQ.", answer="at nine")), "faq")
    assert settled(make(faq, streaming(shout))).text == "AT NINE"


def test_every_choice_waits_for_the_verdicts(make):
    bench = make(stage(lambda _: later(BLOCK), "a"), stage(lambda _: later(PASS, 0), "b"))
    events = []
    request = Request("Hello", BARE, Caller("demo"), events.append, Options(choices=3))
    bench.internals.start(request).join(20)
    assert request.outcome == "blocked" and not any(getattr(event, "text", "") for event in events)


def cancelled_future(_):
    (future := Future()).cancel()
    return future


def setting(name, value):
    def run(request):
        setattr(request, name, value)
        return PASS

    return run


def emptying(request):
    request.messages.clear()
    return PASS


def without_a_decision(answer):
    yield from answer


def raising_midway(answer):
    yield next(answer)
    raise KeyError("oops")


def yielding(value):
    def generator(answer):
        next(answer)
        yield value
        return PASS

    return generator


def endless(answer):
    while True:
        yield ""


FAULTS = {
    "returned None": stage(lambda _: None),
    "returned 'ok'": stage(lambda _: "ok"),
    "SystemExit": stage(lambda _: sys.exit(1)),
    "outcome must be one of": stage(lambda _: Decision("no", "No.", outcome="block")),
    "Name the outcome": stage(lambda _: Decision("no", "No.", "blocked")),
    "returned True": stage(lambda _: later(True)),
    "KeyError: 'late'": stage(lambda _: later(KeyError("late"))),
    "future was cancelled": stage(cancelled_future),
    "not request.outcome": stage(setting("outcome", "blocked")),
    "not request.settlement": stage(setting("settlement", None)),
    "passages must be a list": stage(setting("passages", None), before="assemble"),
    "messages must be a list": stage(setting("messages", ["Hello"])),
    "knobs must stay": stage(setting("knobs", {})),
    "must keep a message": stage(emptying),
    "too late to rewrite": stage(setting("question", "Why?"), before="generate"),
    "output must stay": stage(setting("output", "Hi"), "generate"),
    "yielded 1": stage(setting("answer", [1])),
    "a stage must return a Decision": streaming(without_a_decision),
    "KeyError: 'oops'": streaming(raising_midway),
    "yielded 5": streaming(yielding(5)),
    "yielded None": streaming(yielding(None)),
    "never to end": streaming(endless),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.slow
def test_a_faulty_stage_fails_its_request_by_name_and_leaves_nothing_held(make, fault):
    bench = make(FAULTS[fault])
    for _ in range(2):  # the second would wait for the first's single flight, or be refused its slot
        reply = settled(bench)
        assert (
            reply.outcome == "failed"
            and f"The {FAULTS[fault].name} stage failed" in reply.reason
            and fault in reply.reason
        )
    assert [entry.outcome for entry in bench.records.log()] == ["failed", "failed"]


def test_a_stage_that_cuts_the_answer_short_keeps_its_outcome_and_the_model_is_paid(make, upstream):
    def cut(answer):
        yield from itertools.islice(answer, 3)
        return Decision("cut", "Enough.", outcome="degraded")

    upstream.token_s = 0.01
    reply = settled(bench := make(streaming(cut)), knobs=CACHING.replace(max_tokens=500))
    assert (reply.outcome, reply.text, reply.finish_reason) == ("degraded", "w w w ", "stop")
    assert 3 <= reply.usage.completion_tokens < 500 and len(bench.internals.services.cache) == 0


def test_a_stage_that_reads_some_of_the_answer_and_gives_its_own_still_pays_for_the_model(make):
    def peek(request):
        return Decision("replaced", "", answer=f"It began {next(request.answer)!r}.")

    reply = settled(make(stage(peek, before="settle", reads_answer=True)))
    assert reply.text == "It began 'w '." and reply.usage.completion_tokens and reply.cost


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([stage(None, switch="screen")], "switch, 'screen', is no knob"),
        ([stage(None, before="nowhere")], "goes before one of"),
        ([stage(None, before="admit")], "goes before one of"),
        ([stage(None, before="cache", for_tasks=["embedding"])], "For embedding"),
        ([stage(None, for_tasks="chat")], "for_tasks"),
        ([stage(None, "settle")], "cannot replace settle"),
        ([stage(None), stage(None)], "Two stages are named mine"),
        ([stage(None, None)], "with a name"),
        ([Stage], "instance"),
        (stage(None), "must be a list"),
    ],
)
def test_a_stage_that_cannot_work_is_refused_before_anything_starts(tmp_path, stages, message):
    with pytest.raises(InvalidInput, match=message):
        Workbench(home=tmp_path / "home", stages=stages)
    assert not (tmp_path / "home").exists()


def test_an_async_stage_is_refused():
    class Async(Stage):
        name = "mine"

        async def run(self, request):
            return PASS

    with pytest.raises(InvalidInput, match="async"):
        arrange([Async()])


def test_a_rewritten_question_is_what_the_cache_and_the_model_see(make, upstream):
    def spell_out(request):
        request.question = request.question.replace("TTFT", "the wait")
        request.my_note = "rewritten"
        return PASS

    bench = make(stage(spell_out), stage(lambda request: Decision(request.my_note, request.question), "next"))
    reply = settled(bench, "What is TTFT?")
    assert upstream.bodies[0]["messages"][-1]["content"] == "What is the wait?"
    assert reply.trace.stages["mine"].decision.evidence["Sent on as"].text == "What is the wait?"
    assert labels(reply)["next"] == "rewritten" and reply.usage.prompt_tokens == PROMPT_TOKENS
    assert settled(bench, "What is the wait?").outcome == "exact_hit"


@pytest.mark.parametrize(("task", "prompt"), [("chat", "x"), ("embedding", ["x", "fine"]), ("speech", ["x"])])
def test_a_replaced_input_screen_acts_on_every_task_that_has_one(make, task, prompt):
    bench = make(stage(lambda request: BLOCK if "x" in request.question else PASS, "screen_input"))
    bench.internals.start(request := Request(prompt, BARE, Caller("demo"), options=Options(task))).join(20)
    assert (request.outcome, request.reply.reason, request.reply.cost) == ("blocked", "No.", 0)


def test_a_replaced_input_screen_reads_a_transcript(make):
    def transcribe(request):
        request.messages = [Message("user", "x")]
        return PASS

    screen = stage(lambda request: BLOCK if request.question == "x" else PASS, "screen_input")
    bench = make(stage(transcribe, "transcribe"), screen)
    options = Options("transcription", sound=Sound([0]))
    bench.internals.start(request := Request([], BARE, Caller("demo"), options=options)).join(20)
    assert request.outcome == "blocked"


def test_an_added_stage_joins_only_the_tasks_that_it_names_and_comes_before_paid_reasoning():
    orders = arrange([stage(None, "a", before="generate"), stage(None, "b", for_tasks=["chat", "speech"])])
    names = {task: " ".join(one.name for one in order) for task, order in orders.items()}
    assert "see a reason generate" in names["chat"] and "b route" in names["chat"]
    assert names["speech"] == "admit screen_input b route speak settle"
    assert orders["embedding"] == list(ORDER["embedding"])


class Unsettling(TokenBucket):
    def settle(self, reservation, used, now):
        raise KeyError("settle")


class Unreserving(TokenBucket):
    def reserve(self, amount, now):
        raise KeyError("reserve")


class Silent(TokenBucket):
    def reserve(self, amount, now):
        return None


class Vague(TokenBucket):
    def reserve(self, amount, now):
        return type("Reservation", (), {"granted": True, "remaining": None})()


def test_a_limiter_whose_settle_raises_leaks_nothing_and_is_named(make):
    bench = make(limiter=Unsettling)
    first = settled(bench)
    second = settled(bench)
    assert (first.outcome, second.outcome) == ("generated", "exact_hit") and first.cost
    assert "KeyError: 'settle'" in first.trace.stages["settle"].decision.reason


@pytest.mark.parametrize("limiter", [Unreserving, Silent, Vague, lambda: None])
def test_a_limiter_that_cannot_reserve_fails_the_request_and_frees_its_slot(make, limiter):
    bench = make(limiter=limiter)
    assert [settled(bench).outcome for _ in range(2)] == ["failed", "failed"]


def test_a_cache_rule_that_raises_fails_alone(make):
    bench = make(cache_rules=[lambda prompt, stored: 1 / len(prompt.removeprefix("boom")) < 0 or None])
    assert [settled(bench, prompt).outcome for prompt in ("boom", "Hello")] == ["failed", "generated"]


@pytest.mark.slow
@pytest.mark.parametrize("credit_mode", ["strict", "leased"])
def test_slow_upkeep_does_not_let_a_credit_hold_lapse(make, upstream, credit_mode):
    bench = make(hold_lapse_s=3, credit_mode=credit_mode)
    stuck = threading.Event()
    release = threading.Event()
    bench.internals.services.upkeep.lanes["housekeeping"].append(lambda now: (stuck.set(), release.wait(60)))
    upstream.script["small"].append("hang")
    with bench.stream("Hello", BARE.replace(stall_timeout_s=60)):
        eventually(lambda: stuck.is_set() and bench.credit().held)
        time.sleep(4.5)
        held = bench.credit().held
        release.set()
    assert held > 0
