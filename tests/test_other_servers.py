"""What vLLM, Ollama, OpenAI and proxies really send, from a server that is scripted to send it."""

import email.utils
import json
import re
import time

import openai
import pytest
from support import BARE, eventually
from upstream import NO_MODEL_STAGES, Upstream, chat, client_of, gateway

from workbench import Workbench

CACHING = BARE.replace(cache=True, semantic_cache=False, retries=0)
pytestmark = pytest.mark.slow


@pytest.fixture
def front(upstream, tmp_path):
    with Workbench(home=tmp_path, breaker_failures=2, **upstream.settings) as bench:
        yield bench


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = tmp_path_factory.mktemp("served")
    with (
        Upstream() as upstream,
        gateway(home=home, api_knobs=NO_MODEL_STAGES, **upstream.settings) as (url, _),
        Workbench(home=home) as bench,
    ):
        yield client_of(url, bench.create_key("demo")), upstream


def says(text, field="content"):
    return {"choices": [{"delta": {field: text}}], "error": None}


def ends(reason="stop", **usage):
    return {"choices": [{"delta": {}, "finish_reason": reason}], "usage": usage or None}


@pytest.mark.parametrize(
    ("stream", "outcome"),
    [
        ([says("Half"), ends("content_filter")], "blocked"),
        ([says("Half"), ends("abort")], "failed"),
        ([says("Half"), ends("error")], "failed"),
        ([says("I cannot.", "refusal"), ends()], "generated"),
    ],
)
def test_what_is_not_a_whole_answer_is_never_cached(front, upstream, stream, outcome):
    upstream.script["small"].append(stream)
    assert ((reply := front.ask("Hi", CACHING)).outcome, bool(reply.cost)) == (outcome, outcome != "failed")
    assert front.ask("Hi", CACHING).text == "w " * 8


def test_a_filter_and_a_refusal_reach_the_client_as_they_were_sent(served):
    client, upstream = served
    refusal = [says("No", "refusal"), says(", sorry.", "refusal"), ends()]
    upstream.script["small"] += [[says("Half"), ends("content_filter")], refusal, refusal]
    assert chat(client).choices[0].finish_reason == "content_filter"
    assert ((message := chat(client).choices[0].message).content, message.refusal) == (None, "No, sorry.")
    assert (
        "".join(chunk.choices[0].delta.refusal or "" for chunk in chat(client, stream=True)) == "No, sorry."
    )


def test_keep_alives_are_no_stall_and_a_null_error_is_none(front, upstream):
    upstream.token_s = 0.1
    upstream.script["small"].append([*[": keep-alive"] * 15, "event: ping\ndata:", says("Here"), ends()])
    reply = front.ask("Hi", BARE.replace(stall_timeout_s=1.0, retries=0))
    assert (reply.outcome, reply.text) == ("generated", "Here")


def test_a_reasoning_model_is_asked_in_its_own_terms_and_its_thoughts_are_counted(front, upstream):
    def refuses(message):
        return 400, {}, {"error": {"message": message, "type": "invalid_request_error"}}

    usage = {
        "prompt_tokens": 5,
        "completion_tokens": 70,
        "completion_tokens_details": {"reasoning_tokens": 64},
    }
    upstream.script["small"] += [
        refuses("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        refuses("Unsupported value: 'temperature' does not support 0 with this model."),
        [says("Four"), ends(**usage)],
        [says("Hm", "reasoning_content"), says("m", "reasoning_content"), says("Four"), ends()],
    ]
    replies = [front.ask("Hi", BARE.replace(temperature=0)) for _ in range(2)]
    assert [(one.text, one.usage.reasoning_tokens) for one in replies] == [("Four", 64), ("Four", 2)]
    assert len(upstream.bodies) == 4 and upstream.bodies[-1]["max_completion_tokens"] == 8
    assert not {"max_tokens", "temperature"} & upstream.bodies[-1].keys()


def test_thoughts_between_tags_are_billed_and_not_shown_or_cached(front, upstream):
    upstream.script["small"].append(
        [*map(says, ["\n<th", "ink>two and", " two</th", "ink>\n\n", "Four"]), ends()]
    )
    first = front.ask("Hi", CACHING)
    again = front.ask("Hi", CACHING)
    assert (first.text, first.usage.completion_tokens, first.usage.reasoning_tokens) == ("Four", 5, 4)
    assert (again.outcome, again.text) == ("exact_hit", "Four")


@pytest.mark.parametrize("strict", [True, False])
def test_a_schemas_strictness_and_the_callers_trace_are_passed_on(served, strict):
    client, upstream = served
    schema = {"name": "a", "schema": {"type": "object"}, "strict": strict}
    headers = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01", "tracestate": "a=1"}
    chat(client, response_format={"type": "json_schema", "json_schema": schema}, extra_headers=headers)
    assert upstream.bodies[-1]["response_format"]["json_schema"].get("strict", False) == strict
    assert re.fullmatch(f"00-{'ab' * 16}-(?!cdcd)[0-9a-f]{{16}}-01", upstream.headers[-1]["traceparent"])
    assert upstream.headers[-1]["tracestate"] == "a=1"


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_reaches_the_client(served, status):
    client, upstream = served
    for given in ("37", email.utils.formatdate(time.time() + 37, usegmt=True)):
        upstream.script["small"].append((status, {"Retry-After": given}, {}))
        with pytest.raises(openai.APIStatusError) as refusal:
            chat(client)
        assert 30 <= int(refusal.value.response.headers["retry-after"]) <= 37


@pytest.mark.parametrize(
    "fault",
    [
        (403, {}, {"error": "flagged"}),
        (422, {}, {"detail": "bad"}),
        [{"error": {"code": 400, "message": "bad"}}],
        [{"error": {"type": "invalid_request_error", "code": None}}],
        [{"object": "error", "type": "BadRequestError"}],
        [f"error: {json.dumps({'code': 400, 'message': 'exceeds the available context size'})}"],
    ],
    ids=str,
)
def test_one_callers_bad_request_opens_nobodys_breaker(front, upstream, fault):
    upstream.script["small"] += [fault] * 3
    assert [front.ask("Hi", BARE).outcome for _ in range(4)] == ["rejected"] * 3 + ["generated"]


def test_ollama_is_not_sent_more_than_its_window_and_a_silent_cut_is_told(front, upstream):
    long = "word " * 4500
    wide = CACHING.replace(context_tokens=8192)
    upstream.script["small"].append([says("Eh?"), ends(prompt_tokens=4096, completion_tokens=1)])
    reply = front.ask(long, wide)
    assert reply.outcome == "degraded" and "read only 4,096 tokens" in reply.note

    for models, window in (([], "4,096"), ([{"name": "large:latest", "context_length": 2048}], "2,048")):
        upstream.ollama_models = models
        with Workbench(home=front.settings.home, **upstream.settings) as fresh:
            assert f"context window of {window}" in fresh.ask(long, wide.replace(model="large")).reason
    assert upstream.calls == ["small"]


def test_gateways_on_one_redis_share_a_servers_breaker(upstream, redis_server, tmp_path):
    settings = {
        "home": tmp_path,
        "redis_url": redis_server.url,
        "breaker_failures": 2,
        "breaker_cooldown_s": 4,
    }
    with (
        Workbench(**settings, **upstream.settings) as one,
        Workbench(**settings, **upstream.settings) as other,
    ):
        upstream.script["small"] += ["error"] * 2
        assert {bench.ask("Hi", BARE.replace(retries=0)).outcome for bench in (one, other)} == {"failed"}
        for bench in (one, other, one):
            bench.internals.services.upkeep.run_now()
        assert all("breaker is open" in bench.ask("Hi", BARE).reason for bench in (one, other))
        eventually(lambda: one.ask("Hi", BARE).outcome == "generated")
        eventually(lambda: other.internals.services.backends.breakers["small"].state(0) == "closed")


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({}, {}),
        ({"temperature": 0}, {"temperature": 0}),
        ({"top_p": 0.9}, {"top_p": 0.9}),
        ({"temperature": 0.5, "top_p": 0.9}, {"temperature": 0.5, "top_p": 0.9}),
        ({"temperature": 0.5, "top_p": 1}, {"temperature": 0.5}),  # as a page's sliders give them
    ],
)
def test_only_the_sampling_that_the_caller_set_is_sent(served, front, upstream, given, sent):
    client, server = served
    chat(client, **given)
    client.responses.create(model="small", input="Hi", max_output_tokens=2, **given)
    front.ask("Hi", BARE.replace(**given).replace(reasoning_effort="low"))
    for body in (*server.bodies[-2:], *upstream.bodies):
        assert {name: body[name] for name in ("temperature", "top_p") if name in body} == sent


def test_an_answer_at_the_servers_own_temperature_is_not_served_for_zero(front):
    outcomes = [front.ask("Hi", knobs).outcome for knobs in (CACHING, CACHING.replace(temperature=0))]
    assert outcomes == ["generated", "generated"]


@pytest.mark.parametrize(
    ("text", "reason", "outcome"),
    [
        ("Certainly! It is 7.", "stop", "failed"),
        ('{"n": "seven"}', "stop", "failed"),
        ('{"n": NaN}', "stop", "failed"),
        ("", "stop", "failed"),
        ("Certainly! It", "length", "degraded"),
    ],
)
def test_what_does_not_fit_the_schema_is_neither_passed_on_nor_cached(front, upstream, text, reason, outcome):
    knobs = CACHING.replace(json_schema='{"type": "object", "properties": {"n": {"type": "number"}}}')
    upstream.script["small"] += [[says(text), ends(reason)], [says('{"n":'), says(" 7}"), ends()]]
    reply = front.ask("Hi", knobs)
    assert (reply.outcome, reply.trace.text) == (outcome, "") and "response_format" in reply.reason
    assert [front.ask("Hi", knobs).text for _ in range(2)] == ['{"n": 7}'] * 2 and len(upstream.bodies) == 2


def test_thinking_that_shows_only_in_the_total_is_billed(front, upstream):
    upstream.script["small"] += [
        [says("Four"), ends(prompt_tokens=10, completion_tokens=2, total_tokens=312)],
        [says("Four"), ends(prompt_tokens=10, completion_tokens=302, total_tokens=312)],
    ]
    hidden = front.ask("Hi", BARE)
    counted = front.ask("Hi", BARE)
    assert (hidden.usage.completion_tokens, hidden.usage.reasoning_tokens) == (302, 300)
    assert hidden.cost == counted.cost


SIGNATURE = {"google": {"thought_signature": "Ck0BVKhc7q+/9w=="}}
LOOK_UP = {"name": "look_up", "parameters": {"type": "object"}}
THOUGHTFUL_CALL = [
    says("I had better ", "reasoning_content"),
    says("check.", "reasoning_content"),
    says([{"id": "k", "function": {"name": "look_up", "arguments": "{}"}}], "tool_calls"),
    says([{"extra_content": SIGNATURE}], "tool_calls"),
    ends("tool_calls"),
]
HI = {"role": "user", "content": "Hi"}
RESULT = {"role": "tool", "tool_call_id": "k", "content": "Found."}


def came_back(upstream):
    turn = upstream.bodies[-1]["messages"][-2]
    return turn["reasoning_content"], turn["tool_calls"][0]["extra_content"]


def test_reasoning_and_a_signature_go_back_with_their_call_in_python(front, upstream):
    knobs = BARE.replace(tools=[LOOK_UP], screen_input=True, screen_output=True)
    upstream.script["small"].append(THOUGHTFUL_CALL)
    reply = front.ask([HI], knobs)
    front.ask([HI, reply.message, RESULT], knobs)
    assert reply.text == "" and came_back(upstream) == ("I had better check.", SIGNATURE)

    def look_up():
        """Look it up."""
        return "Found."

    upstream.script["small"] += [THOUGHTFUL_CALL, [says("Done."), ends()]]
    assert front.run_agent("Hi", [look_up], BARE).text == "Done."
    assert came_back(upstream) == ("I had better check.", SIGNATURE)


def test_reasoning_is_screened_before_it_leaves(front, upstream):
    upstream.script["small"].append([says("Try nora@example.net. ", "reasoning_content"), *THOUGHTFUL_CALL])
    reply = front.ask("Hi", BARE.replace(tools=[LOOK_UP], screen_output=True))
    assert reply.message["reasoning_content"] == "Try [EMAIL]. I had better check."


def block(**fields):
    return {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0} | fields


ENCRYPTED = {"type": "reasoning.encrypted", "data": "Ck0BVKhc7q+/9w==", "id": "k", "index": 0}
IN_THE_MESSAGE = {
    "reasoning": ([says("I had better ", "reasoning"), says("check.", "reasoning")], "I had better check."),
    "reasoning_details": (
        [
            says("I had better check.", "reasoning"),
            says([block(text="I had better ")], "reasoning_details"),
            says([block(text="check.", signature=None)], "reasoning_details"),
            says([block(signature="Et8BCmUIDxgC"), ENCRYPTED], "reasoning_details"),
        ],
        [block(text="I had better check.", signature="Et8BCmUIDxgC"), ENCRYPTED],
    ),
}


@pytest.mark.parametrize("field", IN_THE_MESSAGE)
def test_reasoning_that_belongs_to_the_message_goes_back_whole(served, field):
    client, upstream = served
    pieces, whole = IN_THE_MESSAGE[field]
    tools = [{"type": "function", "function": LOOK_UP}]
    upstream.script["small"].append([*pieces, THOUGHTFUL_CALL[2], ends("tool_calls")])
    message = chat(client, [HI], tools=tools).choices[0].message
    chat(client, [HI, message, RESULT], tools=tools)
    turn = upstream.bodies[-1]["messages"][-2]
    assert turn[field] == whole
    assert set(turn) == {"role", "content", "tool_calls", field}
    assert "extra_content" not in turn["tool_calls"][0]


def test_reasoning_in_a_calls_extra_content_is_screened_too(front, upstream):
    thought = says([block(text="Try nora@example.net next.")], "reasoning_details")
    upstream.script["small"].append([thought, *THOUGHTFUL_CALL[2:]])
    reply = front.ask("Hi", BARE.replace(tools=[LOOK_UP], screen_output=True))
    extra_content = reply.message["tool_calls"][0]["extra_content"]
    assert extra_content == SIGNATURE | {"reasoning_details": [block(text="Try [EMAIL] next.")]}


def test_reasoning_and_a_signature_go_back_through_the_api(served):
    client, upstream = served
    tools = [{"type": "function", "function": LOOK_UP | {"strict": True}}]
    upstream.script["small"].append(THOUGHTFUL_CALL)
    whole = chat(client, [HI], tools=tools).choices[0].message
    upstream.script["small"].append(THOUGHTFUL_CALL)
    with client.chat.completions.stream(model="small", messages=[HI], tools=tools) as stream:
        streamed = stream.get_final_completion().choices[0].message
    for message in (whole, streamed):
        chat(client, [HI, message, RESULT], tools=tools)
        assert came_back(upstream) == ("I had better check.", SIGNATURE)

    asked = {"model": "small", "tools": [{"type": "function", **LOOK_UP}], "max_output_tokens": 4}
    output = {"type": "function_call_output", "call_id": "k", "output": "Found."}
    upstream.script["small"].append(THOUGHTFUL_CALL)
    first = client.responses.create(input="Hi", **asked)
    for following in (
        {"input": [output], "previous_response_id": first.id},
        {"input": [HI, *first.output, output]},
    ):
        client.responses.create(**following, **asked)
        assert came_back(upstream) == ("I had better check.", SIGNATURE)


@pytest.mark.parametrize(
    ("choice", "stream"),
    [("required", [says("It is sunny."), ends()]), ("other", THOUGHTFUL_CALL), ("none", THOUGHTFUL_CALL)],
)
def test_a_server_that_ignores_tool_choice_fails_and_is_not_cached(front, upstream, choice, stream):
    knobs = CACHING.replace(tools=[LOOK_UP, {"name": "other"}], tool_choice=choice, retries=2)
    upstream.script["small"] += [stream] * 3
    for _ in range(3):
        reply = front.ask("Hi", knobs)
        assert (reply.outcome, reply.tool_calls) == ("failed", ()) and "tool_choice" in reply.reason


def test_a_wrong_format_is_refused_and_the_client_does_not_ask_again(served):
    client, upstream = served
    upstream.script["small"].append([says('"soon"'), ends()])
    wanted = {"name": "a", "schema": {"type": "string", "format": "date"}, "strict": True}
    with pytest.raises(openai.InternalServerError, match="format"):
        chat(
            client.with_options(max_retries=2), response_format={"type": "json_schema", "json_schema": wanted}
        )
