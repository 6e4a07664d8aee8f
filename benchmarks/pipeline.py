"""Warm latency of the whole pipeline. Run it on an idle machine, with the models on disk."""

import json
import os
import tempfile
import time
from pathlib import Path
from statistics import median

from workbench import Knobs, Workbench
from workbench.rag.search import search

QUESTIONS = Path(__file__).parent / "data" / "handbook_questions.jsonl"


USUAL = Knobs(model="small", max_tokens=16)
WAYS = {
    "the bare model": USUAL.replace(screen_input=False, screen_output=False, cache=False, rag=False),
    "every stage but RAG": USUAL.replace(rag=False),
    "the same, alongside and holding back 1": USUAL.replace(rag=False, screen_when="alongside", hold_back=1),
    "with RAG": USUAL,
}


def report(name: str, values: list[float], unit: str, against: list[float] | None = None) -> None:
    ratio = f"  {median(values) / median(against):.2f}x" if against else ""
    print(f"{name:50} median {median(values):7.1f}  worst {max(values):7.1f} {unit:3}{ratio}", flush=True)


def measure_first_tokens(bench: Workbench, questions: list[str]) -> None:
    """The ways take turns on each question. Each has its own tenant, which keeps their prefixes apart."""
    waits: dict[str, list[float]] = {name: [] for name in WAYS}
    for question in questions:
        for number, (name, knobs) in enumerate(WAYS.items()):
            bench.internals.services.forget_scores()
            if (reply := bench.ask(question, knobs, tenant=f"way{number}")).outcome == "generated":
                waits[name].append(1000 * (reply.trace.ttft_s or 0))
    for name, times in waits.items():
        report(f"TTFT, {name}", times[1:], "ms", waits["the bare model"][1:])


def measure_hits(bench: Workbench, questions: list[str]) -> None:
    waits: dict[str, list[float]] = {"exact_hit": [], "semantic_hit": []}
    for question in questions:
        for asked in (question, question, f"Please tell me: {question}"):
            began = time.perf_counter()
            outcome = bench.ask(asked, USUAL.replace(rag=False)).outcome
            waits.get(outcome, []).append(1000 * (time.perf_counter() - began))
    for name, times in waits.items():
        report(f"{name}, whole call ({len(times)} prompts)", times, "ms")


def measure_requests() -> None:
    rows = [json.loads(line) for line in QUESTIONS.read_text("utf-8").splitlines()]
    questions = [row["question"] for row in rows if row["source"]]
    with Workbench() as bench:
        for prompt in ("What is a KV cache?", "Can you explain what a KV cache is?"):
            bench.ask(prompt, Knobs(model="small"))
        measure_first_tokens(bench, questions[::3])
        measure_hits(bench, questions[1::3])

        parts = bench.internals.services
        index = parts.library.index("demo", "handbook")
        found = [search(index, row["question"], USUAL, parts.models).passages for row in rows]
        cited = [(row["source"], {p.source for p in best}) for row, best in zip(rows, found, strict=True)]
        covered = [source in sources for source, sources in cited if source]
        off_topic = [not sources for source, sources in cited if not source]
        print(f"Handbook: right article cited for {sum(covered)} of {len(covered)} questions, ", end="")
        print(f"none for {sum(off_topic)} of {len(off_topic)} off-topic ones")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["WORKBENCH_HOME"] = home
        measure_requests()
