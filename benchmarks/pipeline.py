"""Launch time, warm latency and memory of the whole product. Run it on an idle machine, models on disk.

python benchmarks/pipeline.py [requests] [app]
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from browser import APP, chromium, launched
from playwright.sync_api import Browser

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
_EMPTY_APP = "import streamlit as st\nst.chat_input()"


def report(name: str, values: list[float], unit: str, against: list[float] | None = None) -> None:
    ratio = f"  {median(values) / median(against):.1f}x" if against else ""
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


def measure_app(browser: Browser) -> None:
    (script := Path(os.environ["WORKBENCH_HOME"]) / "empty.py").write_text(_EMPTY_APP)
    empty = ["streamlit", "run", str(script), "--server.headless=true", "--server.port"]
    launches: dict[str, list[float]] = {"ours": [], "empty": []}
    for _ in range(5):
        for name, module in (("ours", APP), ("empty", empty)):
            with launched(browser, module=module) as (_, _, seconds):
                launches[name].append(seconds)
    report("Launch of an empty Streamlit app", launches["empty"], "s")
    report("Launch to a usable page", launches["ours"], "s", launches["empty"])

    with launched(browser) as (page, app, _):
        page.get_by_role("tab", name="Burst").click()
        page.get_by_role("button", name="Send a burst").click()  # loads every model, then works them
        page.get_by_text("30 of 30 ended").wait_for()
        resident = [process.memory_info().rss / 1e9 for process in (app, *app.children(recursive=True))]
        report(f"Resident memory of {len(resident)} processes, after a burst", [sum(resident)], "GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["WORKBENCH_HOME"] = home
        if "requests" in (parts := sys.argv[1:] or ["requests", "app"]):
            measure_requests()
        if "app" in parts:
            with chromium() as browser:
                measure_app(browser)
