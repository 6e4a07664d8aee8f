"""Are the handbook's answers right, and honest about it? python benchmarks/answers.py [development]

The questions are model-written and model-labelled. A reply is right if it holds, word for word, every
sentence of one of the labelled answers. That is strict, and it can only judge quotations.
"""

import argparse
import json
import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from workbench import Knobs, Workbench
from workbench.core.trace import Reply
from workbench.core.words import sentences

DATA = Path(__file__).parent / "data"
_ECHO = re.compile(r"(?i)most relevant:|notes:|using the notes|answer with the sentence")
_STUTTER = re.compile(r"(.{12,}?)\1\1", re.DOTALL)
Row = dict[str, Any]


def read_rows(name: str) -> list[Row]:
    return [json.loads(line) for line in (DATA / name).read_bytes().splitlines()]


def share(what: str, results: Sequence[object]) -> None:
    count = sum(map(bool, results))
    print(f"{what:62}{count:4} of {len(results):3}{count / max(1, len(results)):8.1%}")


def is_right(row: Row, reply: Reply) -> bool:
    return any(all(sentence in reply.text for sentence in answer) for answer in row["answers"])


def warns(reply: Reply) -> bool:
    return "No source" in reply.note or "may not cover" in reply.note


def loops_or_echoes(text: str) -> bool:
    said = Counter(text[start:end].strip() for start, end in sentences(text))
    repeats = any(times > 1 and len(sentence.split()) > 3 for sentence, times in said.items())
    return repeats or bool(_STUTTER.search(text) or _ECHO.search(text))


def answers(bench: Workbench, rows: list[Row], knobs: Knobs, show: bool) -> None:
    for prompt in ("What is a token?", "Compare a queue with a stack."):  # load both models
        bench.ask(prompt, knobs)
    results = [(row, bench.ask(row["question"], knobs)) for row in rows]
    covered = [(row, reply) for row, reply in results if row["covered"]]
    uncovered = [reply for row, reply in results if not row["covered"]]
    supported = [(row, reply) for row, reply in results if any(claim.supported for claim in reply.support)]

    share("Covered questions that are answered rightly", [is_right(*pair) for pair in covered])
    share("Answers marked as supported that are right", [is_right(*pair) for pair in supported])
    share("Uncovered questions whose note says so, or that it may be so", list(map(warns, uncovered)))
    share("  with the firm note, No source", ["No source" in one.note for one in uncovered])
    share("Covered questions with the firm note", ["No source" in reply.note for _, reply in covered])
    share("Loops and echoes", [loops_or_echoes(reply.text) for _, reply in results])
    seconds = [reply.trace.ttft_s for _, reply in results if reply.trace.ttft_s]
    p50, p90 = 1000 * np.percentile(seconds, [50, 90])
    print(f"Time to first token: {p50:.0f} ms at p50, {p90:.0f} ms at p90")
    for row, reply in results if show else ():
        marks = {"right": is_right(row, reply), "supported": (row, reply) in supported}
        print(json.dumps({"question": row["question"], "text": reply.text, "note": reply.note} | marks))


def follow_ups(bench: Workbench, rows: list[Row], knobs: Knobs) -> None:
    """Whether the first citation is on the topic that was meant. With no such topic, the note must say so."""
    bench.ingest(DATA / "staff_guide.md", "staff")
    outcomes: dict[str, list[bool]] = {
        "Follow-ups": [],
        "New questions": [],
        "New and uncovered questions": [],
    }
    for row in rows:
        messages = []
        for earlier in row["earlier"]:
            messages += [{"role": "user", "content": earlier}, {"role": "assistant", "content": "I see."}]
        messages.append({"role": "user", "content": row["question"]})
        reply = bench.ask(messages, knobs.replace(collection=row["collection"], max_tokens=1))
        if row["topic"]:
            on_topic = any(row["topic"] in (one.source, one.section) for one in reply.citations[:1])
            outcomes["Follow-ups" if row["follows"] else "New questions"].append(on_topic)
        else:
            outcomes["New and uncovered questions"].append(warns(reply))
    for kind, results in outcomes.items():
        share(f"{kind} after another, handled rightly", results)


def main() -> None:
    parser = argparse.ArgumentParser(description="Score the answers from the handbook, and follow-ups.")
    parser.add_argument(
        "part", nargs="?", default="held_out", choices=["held_out", "development", "follow_ups"]
    )
    parser.add_argument("--knobs", type=json.loads, default={}, help='such as {"quote": "never"}')
    parser.add_argument("--every", type=int, default=1, help="ask only every so many questions")
    parser.add_argument("--show", action="store_true", help="print each reply")
    options = parser.parse_args()
    # The cache is off so that no answer is borrowed, and the other two so that the run is not throttled.
    knobs = Knobs(cache=False, rate_limit=False, monitor_abuse=False, **options.knobs)
    with tempfile.TemporaryDirectory() as home, Workbench(home=home) as bench:
        if options.part == "follow_ups":
            # The limits were chosen on the even lines.
            follow_ups(bench, read_rows("follow_ups.jsonl")[1::2], knobs)
        else:
            rows = read_rows(f"answers_{options.part}.jsonl")
            answers(bench, rows[:: options.every], knobs, options.show)


if __name__ == "__main__":
    main()
