"""What background work does to live requests, through the API and the official client.

python benchmarks/background.py [batch] [tuning]
"""

import itertools
import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from urllib.parse import urljoin

import numpy as np
import openai
from browser import chromium, launched
from playwright.sync_api import Page

from workbench import Workbench
from workbench.evals.suites import load_suite
from workbench.labs.tuning.experiment import examples_of

ROUNDS = 5
EACH_ROUND = 16
PAUSE_S = 1.0
_CASES = load_suite("correctness")
_NUMBERS = itertools.count(1000)
_RNG = random.Random(0)


def body(case: int, max_tokens: int) -> dict[str, object]:
    """Numbered, so that no guard or cache has seen it."""
    messages = [{"role": "user", "content": f"Question {next(_NUMBERS)}. {_CASES[case % len(_CASES)].input}"}]
    return {"model": "small", "messages": messages, "max_tokens": max_tokens, "knobs": {"cache": False}}


def ttft_s(client: openai.OpenAI, case: int) -> float:
    time.sleep(PAUSE_S * _RNG.uniform(0.5, 1.5))
    began = time.perf_counter()
    asked = body(case, 16)
    chunks = client.chat.completions.create(model="small", messages=[], stream=True, extra_body=asked)
    return min(time.perf_counter() - began for chunk in chunks if chunk.choices[0].delta.content)


def show(what: str, alone: list[float], beside: list[float]) -> None:
    (a50, a95), (b50, b95) = (1000 * np.percentile(times, [50, 95]) for times in (alone, beside))
    print(
        f"{what}: p50 {a50:.0f} to {b50:.0f} ms, p95 {a95:.0f} to {b95:.0f} ms ({b95 / a95 - 1:+.0%}), "
        f"of {len(alone)} and {len(beside)}",
        flush=True,
    )


def measure_batch(client: openai.OpenAI, page: Page) -> None:
    """Rounds with and without take turns, so that a drift in the machine's speed falls on both."""
    alone: list[float] = []
    beside: list[float] = []
    lines = 0
    seconds = 0.0
    for _ in range(ROUNDS):
        alone += [ttft_s(client, case) for case in range(EACH_ROUND)]
        envelope = {"method": "POST", "url": "/v1/chat/completions"}
        data = "\n".join(
            json.dumps({"custom_id": str(n), "body": body(n, 32), **envelope}) for n in range(500)
        )
        file = client.files.create(file=("lines.jsonl", data.encode()), purpose="batch")
        id = client.batches.create(
            input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h"
        ).id
        while not client.batches.retrieve(id).in_progress_at:
            time.sleep(0.1)
        began = time.perf_counter()
        beside += [ttft_s(client, case) for case in range(EACH_ROUND)]
        counts = client.batches.cancel(id).request_counts
        seconds = seconds + time.perf_counter() - began
        lines += counts.completed if counts else 0
        while client.batches.retrieve(id).status != "cancelled":
            time.sleep(0.1)
    show(f"TTFT, beside a batch that did {60 * lines / seconds:.0f} lines a minute", alone, beside)


def measure_tuning(client: openai.OpenAI, page: Page) -> None:
    def redraw_s() -> float:
        began = time.perf_counter()
        before = page.locator(".wb-callout").first.inner_text()
        page.get_by_role("radio", name=next(precisions), exact=True).click()
        page.wait_for_function(
            "before => document.querySelector('.wb-callout').innerText != before", arg=before
        )
        return time.perf_counter() - began

    def sample(more: Callable[[int], bool]) -> tuple[list[float], list[float]]:
        pairs = [(ttft_s(client, n), redraw_s()) for n in itertools.takewhile(more, itertools.count())]
        return [token for token, _ in pairs], [redraw for _, redraw in pairs]

    def train() -> str:
        return tuning.start(examples_of("style")).id

    precisions = itertools.cycle(("int4", "fp16"))
    with Workbench() as bench:
        job = (tuning := bench.tuning()).wait(train())
        print(
            f"The style task, with its worker's start: {(job.finished_at or 0) - job.created_at:.0f} s",
            flush=True,
        )
        alone = sample(lambda n: n < EACH_ROUND)
        id = train()
        beside = sample(lambda n: tuning.get(id).finished_at is None)
    show("TTFT, beside a fine-tune", alone[0], beside[0])
    show("An Estimator knob, beside a fine-tune", alone[1], beside[1])


def main() -> None:
    parts = {"batch": measure_batch, "tuning": measure_tuning}
    with tempfile.TemporaryDirectory() as home:
        os.environ["WORKBENCH_HOME"] = home
        with Workbench() as bench:
            key = bench.create_key("live")
        with (
            chromium() as browser,
            launched(browser, "estimator?lab=One replica", usable=".wb-callout") as (page, _, _),
        ):
            client = openai.OpenAI(base_url=urljoin(page.url, "/v1"), api_key=key)
            for case in range(3):
                ttft_s(client, case)
            for name in sys.argv[1:] or parts:
                parts[name](client, page)


if __name__ == "__main__":
    main()
