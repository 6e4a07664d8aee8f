"""The gateway's overhead beside LiteLLM proxy's, the ledger's speed, and strict against leased credit.

    python benchmarks/serving.py [overhead] [ledger] [credit] [--litellm PATH] [--redis URL --postgres URL]

`--checkout FOLDER` also times the gateway of another checkout, such as the last release.
LiteLLM needs an environment of its own: `pip install 'litellm[proxy]'`. Use a scratch database.
"""

import argparse
import http.client
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from processes import listening

from workbench.gateway.credits import Ledger
from workbench.labs.credits.knobs import CreditKnobs
from workbench.labs.credits.race import run_lane

ROUNDS = 4
CALLS = 256
Target = tuple[int, str]  # a port and a key


def start_ours(stack: ExitStack, upstream: str, checkout: str = "", **settings: Any) -> Target:
    settings["home"] = stack.enter_context(tempfile.TemporaryDirectory())
    stages_off = [f"--knob={name}=false" for name in ("screen_input", "screen_output", "cache")]
    env = {f"WORKBENCH_{name.upper()}": value for name, value in (settings | {"small_url": upstream}).items()}
    env |= {"PYTHONPATH": checkout} if checkout else {}
    program = [sys.executable, "-P", "-m", "workbench"]
    create = [*program, "keys", "create", "--tenant=benchmark", "--tier=enterprise"]
    key = subprocess.check_output(create, env=os.environ | env, text=True).strip()
    return stack.enter_context(listening([*program, "serve", *stages_off, "--port"], **env))[0], key


def start_litellm(stack: ExitStack, upstream: str, program: str) -> Target:
    """With a master key and no database: it checks a key and works out a cost, but stores nothing."""
    model = {"model": "openai/gpt-4o-mini", "api_base": upstream, "api_key": "none"}
    key = "sk-benchmark-only"
    config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "config.yaml")
    settings = {"model_list": [{"model_name": "small", "litellm_params": model}]}
    config.write_text(json.dumps(settings | {"general_settings": {"master_key": key}}))
    command = [program, "--config", str(config), "--host", "127.0.0.1", "--port"]
    env = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"}
    return stack.enter_context(listening(command, **env))[0], key


def time_calls(target: Target, stream: bool, count: int) -> list[float]:
    port, key = target
    messages = [{"role": "user", "content": "Say hello."}]
    seconds = []
    body = json.dumps({"model": "small", "messages": messages, "max_tokens": 16, "stream": stream}).encode()
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for _ in range(count):
            began = time.perf_counter()
            connection.request("POST", "/v1/chat/completions", body, headers)
            answer = connection.getresponse().read()
            seconds.append(time.perf_counter() - began)
            assert b"Hello" in answer, answer
    return seconds


def measure_overhead(options: argparse.Namespace) -> None:
    with ExitStack() as stack:
        port, _ = stack.enter_context(
            listening([sys.executable, str(Path(__file__).parent / "instant_upstream.py")])
        )
        upstream = f"http://127.0.0.1:{port}/v1"
        targets = {"no gateway": (port, ""), "ours, SQLite": start_ours(stack, upstream)}
        if options.checkout:
            targets["other checkout, SQLite"] = start_ours(stack, upstream, options.checkout)
        if options.redis and options.postgres:
            shared = {"redis_url": options.redis, "database_url": options.postgres}
            targets["ours, Redis and PostgreSQL"] = start_ours(stack, upstream, **shared)
        if options.litellm:
            targets["LiteLLM, no database"] = start_litellm(stack, upstream, options.litellm)

        for stream, clients in ((False, 1), (True, 1), (False, 16), (True, 16)):
            seconds: dict[str, list[float]] = defaultdict(list)
            for round_number in range(ROUNDS + 1):
                for name, target in targets.items():
                    with ThreadPoolExecutor(clients) as threads:
                        calls = [
                            threads.submit(time_calls, target, stream, CALLS // clients)
                            for _ in range(clients)
                        ]
                    if round_number:  # the first warms up
                        seconds[name] += [taken for call in calls for taken in call.result()]
                    time.sleep(1.2)  # so that one gateway's background work does not fall on the next
            print(f"{'streamed' if stream else 'plain'}, {clients} at once: ms a call")
            for name, taken in seconds.items():
                p50, p99 = 1000 * np.percentile(taken, [50, 99])
                print(f"  {name:28} p50 {p50:6.1f}   p99 {p99:6.1f}", flush=True)


def measure_ledger(options: argparse.Namespace) -> None:
    def run(events: int, longest_life: int) -> float:
        ledger = Ledger()
        rng = random.Random(0)
        began = time.perf_counter()
        for at in range(events):
            if rng.random() < 0.4:
                ledger.grant(f"g{at}", rng.randint(1, 100), at, at + rng.randint(1, longest_life))
            else:
                ledger.spend(f"s{at}", rng.randint(1, 50), at)
            ledger.balance(at)
        return time.perf_counter() - began

    for name, life in (("short-lived grants", 1_000), ("long-lived grants", 10_000_000)):
        small, large = (median(run(events, life) for _ in range(3)) for events in (100_000, 1_000_000))
        print(f"Ledger, {name}: 100,000 events in {small:.2f} s, ten times that in {large / small:.1f} times")


def measure_credit(options: argparse.Namespace) -> None:
    for store, url in {
        "SQLite": None,
        **({"PostgreSQL": options.postgres} if options.postgres else {}),
    }.items():
        for mode in ("strict", "leased"):
            lanes = [run_lane(mode, CreditKnobs(), url) for _ in range(3)]
            print(store, sorted(lanes, key=lambda lane: lane.requests_per_s)[1])


if __name__ == "__main__":
    parts = {"overhead": measure_overhead, "ledger": measure_ledger, "credit": measure_credit}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for option in ("--litellm", "--redis", "--postgres", "--checkout"):
        parser.add_argument(option)
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments)
