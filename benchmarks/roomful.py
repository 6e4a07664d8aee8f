"""A class of 30 on the real app, and the app's memory over 2,000 requests.

Thirty browsers would take the two cores for themselves. So each visitor here speaks the page's own protocol:
it joins, asks the server to run the Playground, types a prompt, and reads all that a browser would be sent.
"""

import argparse
import asyncio
import random
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import httpx2
import psutil
import websockets
from processes import listening
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from workbench import Workbench
from workbench.core.metrics import percentile
from workbench.course.classroom.passes import Passes

_TOPICS = ("a KV cache", "a token bucket", "prefill", "continuous batching", "a reranker", "a cold start")
_ANSWER = re.compile(r'Seat\d+x[^<]*</div>(?:(?!wb-prompt).)*?<div class="wb-answer wb-text">[^▌<]')


@dataclass
class Seen:
    """In one run of a page."""

    done_s: float = 0.0
    heard_s: float | None = None  # until the page showed the visitor's own prompt
    first_token_s: float | None = None  # until it showed some of the answer
    html: list[str] = field(default_factory=list)
    errors: int = 0
    chat_input: str = ""
    fragment: str = ""  # the part of the page that holds it


class Visitor:
    async def join(self, port: int, code: str) -> None:
        async with httpx2.AsyncClient(follow_redirects=True, timeout=300) as http:
            await http.get(f"http://127.0.0.1:{port}/?join={code}", headers={"accept": "text/html"})
        cookies = {"cookie": "; ".join(f"{name}={value}" for name, value in http.cookies.items())}
        address = f"ws://127.0.0.1:{port}/_stcore/stream"
        self.socket = await websockets.connect(
            address, additional_headers=cookies, max_size=None, open_timeout=300
        )

    async def run(self, page: str = "", typed: str = "", into: Seen | None = None) -> Seen:
        message = BackMsg()
        seen = Seen()
        began = time.perf_counter()
        message.rerun_script.page_name = page
        if into:
            message.rerun_script.fragment_id = into.fragment
            widget = message.rerun_script.widget_states.widgets.add()
            widget.id = into.chat_input
            widget.chat_input_value.data = typed
        await self.socket.send(message.SerializeToString())
        while (reply := ForwardMsg.FromString(await self.socket.recv(False))).WhichOneof(
            "type"
        ) != "script_finished":
            element = reply.delta.new_element
            seen.html += filter(None, [element.html.body])
            seen.errors += element.HasField("exception") or "wb-callout alarm" in element.html.body[:200]
            if element.chat_input.id:
                seen.chat_input = element.chat_input.id
                seen.fragment = reply.delta.fragment_id
            if typed and seen.heard_s is None and typed in element.html.body:
                seen.heard_s = time.perf_counter() - began
            if typed and seen.first_token_s is None and _ANSWER.search(element.html.body):
                seen.first_token_s = time.perf_counter() - began
        seen.done_s = time.perf_counter() - began
        return seen


async def lesson(port: int, code: str, size: int) -> None:
    rng = random.Random(0)

    async def arrive(within_s: float) -> tuple[Visitor, Seen]:
        await asyncio.sleep(rng.uniform(0, within_s))
        await (visitor := Visitor()).join(port, code)
        return visitor, await visitor.run()

    async def ask(number: int, visitor: Visitor, page: Seen, within_s: float) -> Seen:
        await asyncio.sleep(rng.uniform(0, within_s))
        return await visitor.run(typed=f"Seat{number}x asks: what is {_TOPICS[number % 6]}?", into=page)

    browser, page = await arrive(0)
    await ask(size, browser, page, 0)  # loads the models, as a teacher's first request would
    others = ("interview", "handbook", "estimator", "rules")
    for name in others:
        await browser.run(name)

    room = await asyncio.gather(*(arrive(10) for _ in range(size)))
    asking = asyncio.gather(*(ask(number, *pair, 10) for number, pair in enumerate(room)))
    browsing: list[Seen] = []
    while not asking.done():
        browsing.append(await browser.run(others[len(browsing) % len(others)]))
        await asyncio.sleep(1)
    answers = await asking

    named = [set(re.findall(r"Seat(\d+)x", "".join(seen.html))) for seen in answers]
    print("answered", sum("Generated ·" in "".join(seen.html) for seen in answers), "of", size)
    print("told to wait", sum("Please wait" in "".join(seen.html) for seen in answers))
    print(
        "saw an error", sum(bool(seen.errors) for seen in (*answers, *browsing, *(page for _, page in room)))
    )
    print("saw another's text", sum(names != {str(number)} for number, names in enumerate(named)))
    for title, seconds in {
        "first page, all joining within 10 s": [page.done_s for _, page in room],
        "prompt shown after sending": [seen.heard_s or seen.done_s for seen in answers],
        "other pages meanwhile": [seen.done_s for seen in browsing],
        "first token shown": [seen.first_token_s or seen.done_s for seen in answers],
        "whole answer": [seen.done_s for seen in answers],
    }.items():
        print(
            f"{title}: p50 {percentile(seconds, 50):.2f} s, p95 {percentile(seconds, 95):.2f} s", flush=True
        )


def endure(port: int, pid: int, keys: list[str], requests: int) -> None:
    """Distinct short prompts with every stage on but retrieval, through the API from 30 tenants."""

    def send(number: int) -> int:
        body = {
            "model": "small",
            "max_tokens": 4,
            "messages": [{"role": "user", "content": f"Describe item {number}."}],
        }
        headers = {"authorization": f"Bearer {keys[number % len(keys)]}"}
        return http.post("/v1/chat/completions", json=body, headers=headers).status_code

    app = psutil.Process(pid)
    step = requests // 8
    with (
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=300) as http,
        ThreadPoolExecutor(8) as pool,
    ):
        for start in range(0, requests, step):
            answered = sum(status == 200 for status in pool.map(send, range(start, start + step)))
            workers = sum(worker.memory_info().rss for worker in app.children(recursive=True))
            memory = f"app {app.memory_info().rss / 1e6:,.0f} MB, workers {workers / 1e6:,.0f} MB"
            print(f"after {start + step:,} requests ({answered} of {step} answered): {memory}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visitors", type=int, default=30)
    parser.add_argument("--requests", type=int, default=2000)
    options = parser.parse_args()
    command = [sys.executable, "-m", "workbench", "app", "--classroom", "--no-browser", "--host", "127.0.0.1"]
    with tempfile.TemporaryDirectory() as home:
        with Workbench(home=home) as bench:
            keys = [bench.create_key(f"caller {number}", "pro") for number in range(30)]
        with listening([*command, "--port"], WORKBENCH_HOME=home) as (port, pid):
            if options.visitors:
                asyncio.run(lesson(port, Passes(Path(home)).codes["student"], options.visitors))
            if options.requests:
                endure(port, pid, keys, options.requests)


if __name__ == "__main__":
    main()
