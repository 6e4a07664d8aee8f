"""Retrieval quality and speed, answers, and ingestion: python benchmarks/retrieval.py DATA_FOLDER"""

import argparse
import io
import json
import random
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import psutil
import pypdf

from workbench import Knobs, Workbench
from workbench.labs.rag.scoring import Question, holds
from workbench.rag.sources import Upload

SETTINGS: dict[str, dict[str, Any]] = {
    "dense": {"search": "dense", "rerank": "never"},
    "BM25": {"search": "bm25", "rerank": "never"},
    "fused": {"rerank": "never"},
    "defaults": {},
    "always rerank": {"rerank": "always"},
}


def searching(bench: Workbench, questions: list[Question]) -> None:
    print(f"{len(questions)} questions    top 1   top 3   p50 ms   p90 ms")
    for name, changes in SETTINGS.items():
        bench.internals.services.models.forget_texts()
        found = []
        seconds = []
        for question in questions[:: 8 if name == "always rerank" else 1]:  # which is slow
            began = time.perf_counter()
            best = bench.search(question.text, "articles", 3, knobs=Knobs(**changes))
            seconds.append(time.perf_counter() - began)
            found.append([any(holds(passage.text, question.answer) for passage in best[:k]) for k in (1, 3)])
        (first, three) = np.mean(found, axis=0)
        (p50, p90) = 1000 * np.percentile(seconds, [50, 90])
        print(f"{name:15}{first:7.1%}{three:8.1%}{p50:9.0f}{p90:9.0f}", flush=True)


def answering(bench: Workbench, questions: list[Question]) -> None:
    knobs = Knobs(model="large", collection="articles", monitor_abuse=False)
    bench.internals.services.models.forget_texts()
    replies = [bench.ask(question.text, knobs) for question in questions]
    right = [holds(reply.trace.text, q.answer) for reply, q in zip(replies, questions, strict=True)]
    stage_ms = 1000 * np.median([reply.trace.stages["retrieve"].seconds for reply in replies])
    print(f"The large model's reply holds the answer: {fmean(right):.1%} of {len(questions)}")
    print(f"The retrieve stage, with its passage guard: {stage_ms:.0f} ms at p50")
    for label in (True, False):
        judged = [
            all(c.supported for c in r.support)
            for r, ok in zip(replies, right, strict=True)
            if ok == label and r.support
        ]
        print(
            f"  of {len(judged)} that {'do' if label else 'do not'}, {fmean(judged):.0%} are marked supported"
        )


def ingesting(bench: Workbench, path: Path) -> None:
    """Each copy has its own title, so that no embedding is remembered from another."""
    process = psutil.Process()
    copies = []
    for number in range(15):
        writer = pypdf.PdfWriter(clone_from=path)
        saved = io.BytesIO()
        writer.add_metadata({"/Title": f"Copy {number}"})
        writer.write(saved)
        copies.append(Upload(f"{number}.pdf", saved.getvalue()))
    runs = {f"once {number + 1}": [copy] for number, copy in enumerate(copies[:5])}
    for name, files in (runs | {"ten times": copies[5:]}).items():
        began = time.perf_counter()
        before = process.memory_info().rss
        by_words: list[float] = []

        def note(doing: str, share: float, name: str = name, by_words: list[float] = by_words) -> None:
            if doing.startswith("Embedding") and not by_words:
                bench.search("Topologie", name, knobs=Knobs(search="bm25", rerank="never"))
                by_words.append(time.perf_counter())

        report = bench.ingest(files, name, progress=note)
        bench.search("Was ist eine Topologie?", name)
        grown = (process.memory_info().rss - before) / 1e6
        print(
            f"PDF {name}: {report.passages:,} passages searchable in {time.perf_counter() - began:.1f} s, "
            f"by keyword in {by_words[0] - began:.2f} s, {grown:+.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Retrieval quality and speed, answers, and ingestion.")
    parser.add_argument("folder", type=Path, help="holds questions.jsonl and documents/")
    parser.add_argument("--answers", type=int, default=200, help="how many questions the model answers")
    parser.add_argument("--only-pdf", action="store_true", help="time the ingestion of the PDF, and no more")
    options = parser.parse_args()
    pdf = options.folder / "documents" / "GeoTopo-komprimiert.pdf"
    if options.only_pdf:
        with tempfile.TemporaryDirectory() as home, Workbench(home=home) as bench:
            bench.ingest(Upload("first.txt", b"The models load first, as in a workbench that is in use."))
            bench.search("models", "mine")
            ingesting(bench, pdf)
        return
    articles = list(map(json.loads, (options.folder / "questions.jsonl").read_bytes().splitlines()))
    questions = [Question(q["question"], q["answer"]) for article in articles for q in article["questions"]]
    with tempfile.TemporaryDirectory() as home, Workbench(home=home) as bench:
        bench.ingest([Upload(f"{a['title']}.txt", a["text"].encode()) for a in articles], "articles")
        searching(bench, questions)
        ingesting(bench, pdf)
        random.Random(0).shuffle(questions)
        answering(bench, questions[-options.answers :])


if __name__ == "__main__":
    main()
