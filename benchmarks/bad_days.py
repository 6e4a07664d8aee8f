"""What a gateway does on a bad day, through the API, with real models: python benchmarks/bad_days.py"""

import asyncio
import contextlib
import itertools
import json
import os
import re
import sys
import tempfile
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import openai
import psutil
from processes import listening

from workbench import Workbench, WorkbenchError
from workbench.labs.credits.events import MAX_EVENTS, read_csv
from workbench.sim.cluster.traces import read_trace
from workbench.sim.cluster.workloads import MAX_REQUESTS
from workbench.tuning.examples import read_examples

_NUMBERS = itertools.count()
_MB = 2**20


def body(sentences: int = 1, turns: int = 1, **more: Any) -> dict[str, Any]:
    """Numbered, so that no guard or cache has seen it."""

    def text() -> str:
        return " ".join(f"Tell me about the harvest of the year {next(_NUMBERS)}." for _ in range(sentences))

    roles = itertools.islice(itertools.cycle(("user", "assistant")), turns)
    return {"model": "small", "messages": [{"role": role, "content": text()} for role in roles]} | more


def timed(title: str, call: Callable[[], object]) -> None:
    began = time.perf_counter()
    try:
        result = said if isinstance(said := call(), str) else "done"
    except (openai.APIError, WorkbenchError) as error:
        result = f"refused ({str(error)[:90]})"
    print(f"{title}: {result} in {time.perf_counter() - began:.2f} s", flush=True)


def in_flight(client: openai.OpenAI) -> float:
    with urllib.request.urlopen(str(client.base_url.join("/metrics"))) as metrics:
        return sum(
            map(float, re.findall(r"(?m)^workbench_requests_in_flight\S* (\S+)", metrics.read().decode()))
        )


def departing_clients(client: openai.OpenAI, bench: Workbench) -> None:
    async def stream(caller: openai.AsyncOpenAI) -> None:
        async for _ in await caller.chat.completions.create(**body(3, max_tokens=256), stream=True):
            pass

    async def come_and_go() -> float:
        async with openai.AsyncOpenAI(
            base_url=client.base_url, api_key=client.api_key, max_retries=0
        ) as caller:
            streams = [asyncio.create_task(stream(caller)) for _ in range(150)]
            await asyncio.sleep(3)
            seen = in_flight(client)
            for one in streams:
                one.cancel()
            await asyncio.gather(*streams, return_exceptions=True)
        return seen

    before = bench.bill().usage.completion_tokens
    seen = asyncio.run(come_and_go())
    left = time.perf_counter()
    while in_flight(client):
        time.sleep(0.05)
    idle_s = time.perf_counter() - left
    billed = bench.bill().usage.completion_tokens - before
    print(
        f"150 streams that leave after 3 s: {seen:.0f} in flight, idle {idle_s:.1f} s later, {billed} tokens "
        "billed"
    )


def starved_batch(client: openai.OpenAI) -> None:
    def chat() -> None:
        while time.monotonic() < until:
            client.chat.completions.create(**body(max_tokens=32))

    envelope = {"method": "POST", "url": "/v1/chat/completions"}
    lines = (json.dumps({"custom_id": str(n), "body": body(max_tokens=16), **envelope}) for n in range(60))
    file = client.files.create(file=("a.jsonl", "\n".join(lines).encode()), purpose="batch")
    until = time.monotonic() + 15
    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(chat) for _ in range(2)]
        id = client.batches.create(
            input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h"
        ).id
        for one in clients:
            one.result()
    print(f"A batch of 60 lines, after 15 s beside two clients: {client.batches.cancel(id).request_counts}")


@contextlib.contextmanager
def peak_memory(pid: int) -> Iterator[None]:
    sizes = [(process := psutil.Process(pid)).memory_info().rss]
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    try:
        yield
    finally:
        done.set()
    print(f"  The gateway grew from {sizes[0] / _MB:.0f} to {max(sizes) / _MB:.0f} MB.")


def large_files(client: openai.OpenAI, pid: int) -> None:
    def upload(data: bytes) -> str:
        return client.files.create(file=("a.jsonl", data), purpose="batch").id

    def start(id: str) -> object:
        batch = client.batches.create(input_file_id=id, endpoint="/v1/embeddings", completion_window="24h")
        return batch.status

    with peak_memory(pid):
        timed("200 MB", lambda: upload(b"x" * (200 * _MB)))
        timed("One byte more", lambda: upload(b"x" * (200 * _MB + 1)))
    line = {"custom_id": "a", "method": "POST", "url": "/v1/embeddings", "body": {"input": "word " * 1000}}
    id = upload((json.dumps(line) + "\n").encode() * 40_000)  # so the second line repeats an id
    with peak_memory(pid):
        timed("A 194 MB batch whose second line is bad", lambda: start(id))


def dead_encoder(client: openai.OpenAI, bench: Workbench, encoder: psutil.Process) -> None:
    def outcome() -> str:
        try:
            chunks = list(client.chat.completions.create(**body(6, max_tokens=200), stream=True))
        except openai.APIError as error:
            return str(error.code)
        return str(chunks[-1].choices[0].finish_reason)

    before = bench.bill().cost
    with ThreadPoolExecutor(32) as pool:
        streams = [pool.submit(outcome) for _ in range(32)]
        time.sleep(4)
        encoder.kill()
    outcomes = dict(Counter(one.result() for one in streams))
    print(f"32 streams whose encoder is killed: {outcomes}, charged ${bench.bill().cost - before:.6f}")


def row_limits() -> None:
    example = json.dumps({"messages": [{"role": r, "content": "Hi"} for r in ("user", "assistant")]}) + "\n"
    files: dict[str, tuple[Callable[[bytes], object], str]] = {
        "trace": (read_trace, "time,input,output\n" + "1.5,100,20\n" * (MAX_REQUESTS + 1)),
        "ledger": (read_csv, "kind,id,amount,at\n" + "grant,a,1,2026-01-02\n" * (MAX_EVENTS + 1)),
        "fine-tuning file": (read_examples, example * 200_000),
    }
    for name, (read, text) in files.items():
        timed(f"A {name} with too many rows", lambda: read(text.encode()))  # noqa: B023


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ["WORKBENCH_HOME"] = home
        command = [sys.executable, "-m", "workbench", "serve", "--knob", "monitor_abuse=false", "--port"]
        with Workbench() as bench, listening(command) as (port, pid):
            client = openai.OpenAI(
                base_url=f"http://127.0.0.1:{port}/v1", api_key=bench.create_key("demo"), max_retries=0
            )
            ask = client.chat.completions.create
            client.moderations.create(input="Hello")
            (encoder,) = psutil.Process(pid).children()  # the only worker so far
            ask(**body(max_tokens=4))
            window = {"knobs": {"overflow": "window", "context_tokens": 1024}}
            timed(
                "201 messages, cut to 1,024 tokens",
                lambda: ask(**body(6, 201, max_tokens=1), extra_body=window),
            )
            timed("201 messages, too long", lambda: ask(**body(6, 201)))
            departing_clients(client, bench)
            starved_batch(client)
            large_files(client, pid)
            dead_encoder(client, bench, encoder)
    row_limits()


if __name__ == "__main__":
    main()
