"""A server with known step times, and the files that load testers would write about it.

It takes its steps one by one, and shares no code with the simulator's scheduler.
"""

import json
import random
from dataclasses import dataclass, field
from statistics import fmean

from workbench.engine.work import Work
from workbench.sim.measured import MeasuredServer, StepTimes

GPU = MeasuredServer(StepTimes(0.007, 3e-5, 4e-5, 5e-8, 1e-9, 0, 0.012), slots=32, token_budget=2048)
CPU = MeasuredServer(StepTimes(0.004, 0.003, 0.014, 7e-5, 0, 0.03, 0.002), slots=4, token_budget=2048)


@dataclass(eq=False)
class Asked:
    input: int
    output: int
    sent: float = 0
    read: int = 0
    tokens: list = field(default_factory=list)  # the time of each


@dataclass
class Served:
    requests: list
    concurrency: int | None
    rate: float | None


def serve(server, count, input, output, *, concurrency=None, rate=None, spread=0.5, seed=0, step_s=None):
    rng = random.Random(f"{seed} {concurrency} {rate}")

    def around(mean):
        return max(2, round(mean * rng.uniform(1 - spread, 1 + spread)))

    everyone = [Asked(around(input), around(output)) for _ in range(count)]
    at = 0
    for one in everyone:
        at += rng.expovariate(rate) if rate else 0.0002
        one.sent = at
    coming, unsent = everyone[: concurrency or count], everyone[concurrency or count :]
    running = []
    now = 0
    while coming or running:
        if not running:
            now = max(now, coming[0].sent + server.times.request)
        while coming and len(running) < server.slots and coming[0].sent + server.times.request <= now:
            running.append(coming.pop(0))
        work = Work(0, 0, 0, 0)
        for one in sorted(running, key=lambda one: not one.tokens):
            if one.tokens:
                work = work.beside(Work.decode(1, one.input + len(one.tokens)))
            elif chunk := min(one.input - one.read, server.token_budget - work.tokens):
                part = Work.prefill(1, one.read + chunk, one.read)
                one.read += chunk
                work = work.beside(part._replace(written=int(one.read == one.input)))
        now += (step_s or server.step_s)(work)
        for one in [one for one in running if one.read == one.input]:
            one.tokens.append(now + rng.uniform(0, 0.0005))
            if len(one.tokens) == one.output:
                running.remove(one)
                if unsent:
                    unsent[0].sent = now + 0.001
                    coming.append(unsent.pop(0))
    return Served(everyone, concurrency, rate)


def vllm(served, detailed=True):
    requests = served.requests
    length_s = max(one.tokens[-1] for one in requests) - requests[0].sent
    written = sum(one.output for one in requests)
    result = {
        "model_id": "org/model",
        "num_prompts": len(requests),
        "request_rate": served.rate or "inf",
        "burstiness": 1.0,
        "max_concurrency": served.concurrency,
        "duration": length_s,
        "completed": len(requests),
        "failed": 0,
        "total_input_tokens": sum(one.input for one in requests),
        "total_output_tokens": written,
        "output_throughput": written / length_s,
        "mean_ttft_ms": 1000 * fmean(one.tokens[0] - one.sent for one in requests),
        "mean_tpot_ms": 1000 * fmean((one.tokens[-1] - one.tokens[0]) / (one.output - 1) for one in requests),
    }
    if detailed:
        result |= {
            "input_lens": [one.input for one in requests],
            "output_lens": [one.output for one in requests],
            "start_times": [5000 + one.sent for one in requests],
            "ttfts": [one.tokens[0] - one.sent for one in requests],
            "itls": [[b - a for a, b in zip(one.tokens, one.tokens[1:], strict=False)] for one in requests],
            "errors": [""] * len(requests),
        }
    return result


def guidellm(*loads, old=False):
    def request(one):
        times = [1.8e9 + at for at in (one.sent, one.tokens[0], one.tokens[-1])]
        record = {"prompt_tokens": one.input, "output_tokens": one.output}
        if old:
            return record | dict(
                zip(("start_time", "first_token_time", "last_token_time"), times, strict=True)
            )
        names = ("request_start", "first_token_iteration", "last_token_iteration")
        return record | {"info": {"timings": dict(zip(names, times, strict=True))}}

    def benchmark(served):
        return {
            "args" if old else "config": {"strategy": {"type_": "poisson" if served.rate else "concurrent"}},
            "requests": {"successful": [*map(request, served.requests)], "errored": [], "incomplete": []},
        }

    return {"benchmarks": [*map(benchmark, loads)]}


def sweep(server=GPU, **more):
    return [
        serve(server, 20 + 3 * at_once, 800, 60, concurrency=at_once, **more) for at_once in (1, 4, 16, 48)
    ]


def saved(path, *documents):
    path.write_text("\n".join(map(json.dumps, documents)))
    return path
