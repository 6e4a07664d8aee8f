import json
import time

import pytest
from support import eventually, labels

from workbench import Knobs, Token, Workbench
from workbench.cache.rules import objection

SHORT = Knobs(max_tokens=4, rag=False, model="small")
ONLY_CACHED = SHORT.replace(generate=False)
QUESTION = "How do I reset my password?"


def test_the_same_prompt_is_an_exact_hit_that_is_free_and_still_screened(bench, tenant):
    knobs = Knobs(max_tokens=6)
    first, second = (
        bench.ask(text, knobs, tenant=tenant) for text in ("What is a token?", " What is a token?\n")
    )

    assert (first.outcome, second.outcome, second.cost) == ("generated", "exact_hit", 0)
    assert (second.text, second.citations, second.finish_reason) == (first.text, first.citations, "length")
    assert labels(second)["generate"] == "skipped" and labels(second)["screen_output"] == "clean"
    assert (
        bench.ask("What is a token?", knobs.replace(output_threshold=0), tenant=tenant).outcome == "blocked"
    )


def test_a_rewording_is_a_semantic_hit_within_the_threshold(bench, tenant):
    first = bench.ask(QUESTION, SHORT, tenant=tenant)
    reworded = "How can I reset my password?"
    hit = bench.ask(reworded, SHORT, tenant=tenant)

    assert (hit.outcome, hit.text) == ("semantic_hit", first.text)
    assert hit.trace.stages["cache"].decision.evidence["Nearest cached prompt"].text == QUESTION
    for strict in ({"cache_threshold": 0.9999}, {"semantic_cache": False}):
        assert labels(bench.ask(reworded, ONLY_CACHED.replace(**strict), tenant=tenant))["cache"] == "miss"


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("How do I enable two-factor login?", "How do I disable two-factor login?"),
        ("Convert 15 miles to kilometres.", "Convert 16 miles to kilometres."),
        ("What is 8 + 2?", "What is 8 - 2?"),
        ("What does 猫 mean?", "What does 狗 mean?"),
    ],
)
def test_verifying_stops_a_near_miss_that_cosine_alone_would_serve(bench, tenant, stored, asked):
    bench.ask(stored, SHORT, tenant=tenant)
    loose = ONLY_CACHED.replace(cache_threshold=0.6)
    assert bench.ask(asked, loose.replace(verify_cache=False), tenant=tenant).outcome == "semantic_hit"
    assert labels(bench.ask(asked, loose, tenant=tenant))["cache"] == "miss"


def test_long_prompts_that_differ_only_at_the_end_miss(bench, tenant):
    preamble = "The committee met on a rainy day and talked about the harvest. " * 30
    bench.ask(preamble + "Who met?", SHORT, tenant=tenant)
    assert (
        labels(bench.ask(preamble + "What was the weather?", ONLY_CACHED, tenant=tenant))["cache"] == "miss"
    )


def test_whatever_changes_the_answer_scopes_the_cache(bench, tenant):
    bench.ask(QUESTION, SHORT, tenant=tenant)

    def lookup(prompt=QUESTION, who=tenant, scope="", **knobs):
        return labels(bench.ask(prompt, ONLY_CACHED.replace(**knobs), tenant=who, scope=scope))["cache"]

    asked = {"role": "user", "content": QUESTION}
    assert lookup() == lookup([asked]) == lookup(daily_requests=5) == lookup(model="auto") == "exact hit"
    assert lookup(model="auto", route_threshold=0) == "exact hit"  # auto may take either model's answer
    assert lookup(who=f"not {tenant}") == lookup(scope="elsewhere") == "miss"
    assert lookup([{"role": "system", "content": "Be rude."}, asked]) == "miss"
    assert (
        lookup([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hi"}, asked]) == "miss"
    )
    changes = {"model": "large", "max_tokens": 5, "temperature": 1, "seed": 1, "stop": "x", "rag": True}
    for name, value in (changes | {"system_prompt": "Be rude.", "chat_template": False}).items():
        assert lookup(**{name: value}) == "miss", name


def test_reset_clears_only_the_callers_scopes(bench, tenant):
    scopes = ["ann", "ann/side", "anna"]
    for scope in scopes:
        bench.ask(QUESTION, SHORT, tenant=tenant, scope=scope)
    bench.reset(tenant, scope="ann")
    found = [
        labels(bench.ask(QUESTION, ONLY_CACHED, tenant=tenant, scope=scope))["cache"] for scope in scopes
    ]
    assert found == ["miss", "miss", "exact hit"]


@pytest.mark.parametrize(
    ("stored", "asked", "reason"),
    [
        ("Which mushrooms are edible?", "Which mushrooms aren't edible?", "negated"),
        ("How do I mount a drive?", "How do I unmount a drive?", "opposite"),
        ("Split 90 among six people.", "Split 90 among seven people.", "numbers"),
        ("Is 8 GB of memory enough?", "Is 8 MB of memory enough?", "unit"),
        ("Is 50 Mbps fast?", "Is 50 MBps fast?", "symbols"),
        ("What is 3²?", "What is 32?", "symbols"),
        ("What is 6!?", "What is 6?", "symbols"),
        ("When is a != b?", "When is a = b?", "symbols"),
        ("Find g'(x) at 2.", "Find g(x) at 2.", "symbols"),
        ("What is (7 - 1) * 2?", "What is 7 - (1 * 2)?", "symbols"),
        ("Who is the mayor of Lyon?", "Who is the mayor of Lille?", "names"),
        ("Is there a bus on Tuesday?", "Is there a bus on Thursday?", "time"),
        ("Sync my tablet to my desktop.", "Sync my desktop to my tablet.", "swapped"),
        ("Did Ana hire Bo?", "Was Ana hired by Bo?", "swapped"),
        ("What is a house boat?", "What is a boat house?", "swapped"),
        ("Where do eels breed?", "When do eels breed?", "kind of question"),
        ("What is 12 + 7?", "What is 12 - 7?", "signs or symbols differ"),
        ("What is 12 + 7?", "What is -12 + 7?", "signs or symbols differ"),
        ("What is 12 - 7?", "What is 7 - 12?", "another order"),
        ("What does 猫 mean?", "What does 狗 mean?", "letters"),
        ("How many letters are in gray?", "How many letters are in grey?", "very words"),
        ("Write large in capitals", "Write big in capitals", "very words"),
        ("Correct the typos: we bougth a sofa", "Correct the typos: we purchased a sofa", "very words"),
        ("What rhymes with shop?", "What rhymes with store?", "very words"),
        ("Write quick backwards", "Write fast backwards", "very words"),
    ],
)
def test_each_kind_of_near_miss_has_a_rule(stored, asked, reason):
    assert reason in objection(asked, stored) and reason in objection(stored, asked)


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("Book a bus from Graz to Linz.", "Book a bus to Linz from Graz."),
        ("Is 8 GB enough?", "is 8 gb enough!"),
        ("Compare tea and coffee.", "Compare coffee and tea."),
        ('How do you spell "rhythm"?', 'How do I spell "rhythm"?'),
        ("Translate this to Polish.", "Translate this into Polish, please."),
        ("How many days are in a year?", "How many days are there in a year?"),
        ("Name 6 rivers in Peru.", "NAME SIX RIVERS IN PERU"),
        ("What is the anthem of Chile?", "whats chile's anthem"),
    ],
)
def test_no_rule_objects_to_a_rewording(stored, asked):
    assert objection(asked, stored) is None


@pytest.mark.parametrize(
    "prompt", ["Describe a lighthouse in detail.", "Repeat this: 🙂🚀🎉🙂🚀🎉🙂🚀🎉 你好世界你好世界"]
)
def test_a_longer_request_goes_on_from_a_shorter_answer_and_a_shorter_one_takes_its_start(
    bench, tenant, prompt
):
    def ask(max_tokens, **knobs):
        return bench.ask(prompt, SHORT.replace(max_tokens=max_tokens, **knobs), tenant=tenant)

    short = ask(8)
    longer = ask(16)
    middle = ask(12)
    assert labels(longer)["cache"] == "partial hit" and longer.text == ask(16, cache=False).text
    assert longer.usage.completion_tokens < 16 and longer.usage.total_tokens == short.usage.prompt_tokens + 16
    assert (middle.outcome, middle.finish_reason) == ("exact_hit", "length")
    assert middle.text == ask(12, cache=False).text and ask(16).text == longer.text


def test_an_answer_to_a_schema_is_never_served_cut(bench, tenant):
    schema = {"type": "object", "properties": {"story": {"type": "string"}}, "required": ["story"]}
    knobs = SHORT.replace(json_schema=json.dumps(schema), temperature=0)
    replies = [
        bench.ask("Tell a long story.", knobs.replace(max_tokens=n), tenant=tenant) for n in (20, 9, 9)
    ]
    assert [reply.outcome for reply in replies] == ["generated", "generated", "exact_hit"]
    assert replies[0].usage.completion_tokens > 9 and all("story" in json.loads(one.text) for one in replies)


def test_an_answer_expires(bench, tenant):
    bench.ask(QUESTION, SHORT, tenant=tenant)
    bench.ask("Name a colour.", SHORT.replace(cache_ttl_s=1), tenant=tenant)
    time.sleep(1.1)
    assert bench.ask(QUESTION, ONLY_CACHED, tenant=tenant).outcome == "exact_hit"
    assert labels(bench.ask(QUESTION, ONLY_CACHED.replace(cache_ttl_s=1), tenant=tenant))["cache"] == "miss"
    assert labels(bench.ask("Name a colour.", ONLY_CACHED, tenant=tenant))["cache"] == "miss"


def test_identical_requests_in_flight_share_one_generation(bench, tenant):
    replies = bench.ask_many(["Describe a lighthouse."] * 8, SHORT.replace(max_tokens=24), tenant=tenant)
    assert sorted(reply.outcome for reply in replies) == ["exact_hit"] * 7 + ["generated"]
    assert len({reply.text for reply in replies}) == 1


def test_a_cancelled_leader_leaves_its_follower_a_whole_answer(bench, tenant):
    knobs = SHORT.replace(max_tokens=80, chat_template=False, system_prompt="", screen_output=False)
    leader = bench.stream("one two three " * 9, knobs, tenant=tenant)
    next(event for event in leader if isinstance(event, Token))
    follower = bench.stream("one two three " * 9, knobs, tenant=tenant)
    eventually(lambda: "cache" in follower.trace.began)
    assert leader.close().outcome == "cancelled"
    reply = follower.result()
    assert reply.outcome == "generated" and reply.finish_reason in ("stop", "length")
    assert len(reply.text) > len(leader.trace.text)


def test_prewarmed_questions_hit(bench, tenant):
    assert bench.prewarm([QUESTION, "Name a tree."], SHORT, tenant=tenant) == 2
    assert bench.ask("Name a tree.", ONLY_CACHED, tenant=tenant).outcome == "exact_hit"


def test_gateways_share_answers_through_redis_and_forget_them_together(tiny_settings, redis_server, tenant):
    settings = tiny_settings | {"redis_url": redis_server.url}
    knobs = SHORT.replace(screen_input=False, screen_output=False)
    with Workbench(**settings) as first, Workbench(**settings) as second:

        def lookup(prompt, bench=second):
            return labels(bench.ask(prompt, knobs.replace(generate=False), tenant=tenant))["cache"]

        answer = first.ask(QUESTION, knobs, tenant=tenant).text
        assert second.ask(QUESTION, knobs.replace(generate=False), tenant=tenant).text == answer
        assert lookup("How can I reset my password?") == "semantic hit"
        with Workbench(**settings | {"small_model": "another/model"}) as other:
            assert lookup(QUESTION, other) == "miss"
        first.reset(tenant)
        first.ask("Name a tree.", knobs, tenant=tenant)
        assert (lookup(QUESTION), lookup("Name a tree.")) == ("miss", "exact hit")
