"""The remote backend, against a real llama.cpp server."""

import json
import os
import shutil
import socket
import subprocess
import sys
import urllib.request
from contextlib import contextmanager

import pytest
from browser import serving
from support import BARE, eventually, require
from upstream import NO_MODEL_STAGES, chat, client_of, gateway

from workbench import Knobs, Token, Workbench
from workbench.core.resources import ROOT

KEY = "sesame"
LARGE = BARE.replace(model="large", max_tokens=24, temperature=0)  # llama.cpp's own default samples
COUNT_ON = "Count on: " + " ".join(map(str, range(1, 40)))


@pytest.fixture(scope="module")
def start_server(tmp_path_factory, small_folder):
    program = os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")
    require(program, "no llama.cpp: put llama-server on PATH, or set LLAMA_SERVER to its path")
    model = tmp_path_factory.mktemp("gguf") / "small.gguf"
    subprocess.run(
        [sys.executable, ROOT / "scripts" / "export_gguf.py", small_folder, model, "Q8_0"], check=True
    )

    @contextmanager
    def start(*options):
        command = [program, "-m", model, "-t", "1", "-c", "4096", "--api-key", KEY, "--log-disable", *options]
        with serving([*command, "--host", "127.0.0.1", "--port"], model.parent, health="/health") as running:
            yield running

    return start


@pytest.fixture(scope="module")
def url(start_server):
    with start_server() as (url, _):
        yield url


def is_generating(url):
    request = urllib.request.Request(f"{url}/slots", headers={"Authorization": f"Bearer {KEY}"})
    with urllib.request.urlopen(request) as response:
        return any(slot["is_processing"] for slot in json.load(response))


def test_a_tier_points_at_a_server_by_settings_alone_and_keeps_every_stage(url, tenant, monkeypatch):
    monkeypatch.setenv("WORKBENCH_LARGE_URL", f"{url}/v1")
    monkeypatch.setenv("WORKBENCH_LARGE_API_KEY", KEY)
    knobs = Knobs(model="large", max_tokens=40, temperature=0)
    with Workbench() as bench:
        reply, again = (bench.ask("What does a KV cache store?", knobs, tenant=tenant) for _ in range(2))

    evidence = reply.trace.stages["generate"].decision.evidence
    assert (reply.outcome, again.outcome) == ("generated", "exact_hit")
    assert "keys and values" in reply.text
    assert "KV cache" in reply.citations[0].text
    assert reply.usage.prompt_tokens > 100 and reply.cost > 0 and reply.trace.tokens_per_s > 0
    assert evidence["Runs on"] == f"{url}/v1" and "Token counts" not in evidence
    assert KEY not in str(reply.to_dict())


def test_sampling_knobs_reach_the_server(url):
    with Workbench(large_url=url, large_api_key=KEY) as bench:
        question = "What is the capital of France?"
        stopped = bench.ask(question, LARGE.replace(stop="Paris"))
        cut = bench.ask(question, LARGE.replace(max_tokens=3, top_p=0))
    assert (stopped.text.strip(), stopped.finish_reason) == ("The capital of France is", "stop")
    assert (cut.usage.completion_tokens, cut.finish_reason) == (3, "length")
    assert cut.usage.cached_tokens > 0


def test_a_schema_and_logprobs_reach_the_server(url):
    schema = {
        "type": "object",
        "properties": {"city": {"enum": ["Oslo"]}},
        "required": ["city"],
        "additionalProperties": False,
    }
    form = {"type": "json_schema", "json_schema": {"name": "place", "schema": schema}}
    with (
        Workbench() as bench,
        gateway(small_url=url, small_api_key=KEY, api_knobs=NO_MODEL_STAGES) as (api, _),
    ):
        client = client_of(api, bench.create_key("remote"))
        shaped = chat(client, response_format=form, max_tokens=40, temperature=0).choices[0]
        scored = chat(client, logprobs=True, top_logprobs=2, temperature=0).choices[0]
    assert json.loads(shaped.message.content) == {"city": "Oslo"}
    assert "".join(token.token for token in scored.logprobs.content) == scored.message.content
    assert len(scored.logprobs.content[0].top_logprobs) == 2


def test_leaving_stops_the_server_and_a_dying_server_fails_clearly(start_server):
    endless = LARGE.replace(max_tokens=3500)
    with start_server("--ignore-eos") as (url, server), Workbench(large_url=url, large_api_key=KEY) as bench:
        with bench.stream(COUNT_ON, endless) as left:
            next(event for event in left if isinstance(event, Token))
            assert is_generating(url)
        assert left.result().outcome == "cancelled" and left.result().cost > 0
        eventually(lambda: not is_generating(url), seconds=10)

        orphaned = bench.stream(COUNT_ON, endless)
        next(event for event in orphaned if isinstance(event, Token))
        server.kill()
        assert orphaned.result().outcome == "failed" and url in orphaned.result().reason


def test_a_wrong_key_is_named(url):
    with Workbench(large_url=url, large_api_key="wrong") as bench:
        reply = bench.ask("Hello", LARGE)
    assert reply.outcome == "failed" and "401" in reply.reason and "WORKBENCH_LARGE_API_KEY" in reply.reason


def test_a_server_that_is_down_is_named_without_its_password():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with Workbench(large_url=f"http://me:hunter2@127.0.0.1:{unheard.getsockname()[1]}") as bench:
            reply = bench.ask("Hello", LARGE)
    assert (
        reply.outcome == "failed" and "WORKBENCH_LARGE_URL" in reply.reason and "hunter2" not in reply.reason
    )
