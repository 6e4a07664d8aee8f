"""The verified cache beside plain cosine, and its speed: python benchmarks/semantic_cache.py DATA_FOLDER

GPTCache and RedisVL, as shipped, serve the nearest prompt if it is near enough. That rule is measured here
on the same embeddings, across the thresholds that they are used with.
"""

import argparse
import csv
import json
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np

from workbench import Knobs, Workbench
from workbench.cache.entry import Entry, Partition
from workbench.cache.store import AnswerCache
from workbench.cache.verify import verify
from workbench.labs.cache.own_pairs import Pair
from workbench.labs.cache.pairs import read_pairs
from workbench.labs.rag.indexes import blends
from workbench.workers.models import Models

COSINES = (0.8, 0.9, 0.95)


def accuracy(name: str, pairs: Sequence[Pair], models: Models) -> None:
    rows = []
    for pair in pairs:
        cosine = float(np.dot(*models.embedder.embed(pair[:2])))
        ours = (
            cosine >= Knobs().cache_threshold
            and not verify(pair.asked, pair.stored, models.verifier).objection
        )
        rows.append([*(cosine >= at for at in COSINES), ours])
    for same in (True, False):
        chosen = [row for row, pair in zip(rows, pairs, strict=True) if pair.same == same]
        shares = "".join(f"{share:13.1%}" for share in np.mean(chosen, axis=0))
        print(f"{name:30}{'same' if same else 'different':10}{len(chosen):6}{shares}", flush=True)


def verified_hits(bench: Workbench, pairs: Sequence[Pair]) -> None:
    """Whole calls, with every screen on, and nothing about the rewording remembered."""
    knobs = Knobs(model="small", rag=False, max_tokens=32)
    seconds = []
    for pair in pairs:
        bench.ask(pair.stored, knobs)
        bench.internals.services.models.verifier.forget()
        if (reply := bench.ask(pair.asked, knobs)).outcome == "semantic_hit":
            seconds.append((reply.trace.total_s, reply.trace.stages["cache"].seconds))
    whole, stage = (1000 * median(column) for column in zip(*seconds, strict=True))
    print(
        f"Verified hit, p50 of {len(seconds)}: {whole:.0f} ms in all, {stage:.0f} ms of it in the cache stage"
    )


def scaling(questions: list[str], models: Models) -> None:
    """A thousand real prompts, and synthetic blends of them. Sizes take turns, to share the noise."""
    partition = Partition("", "", "", "")
    real = models.embedder.embed(questions[:1_000])
    caches = {size: AnswerCache(size) for size in (1_000, 100_000)}
    vectors = np.concatenate([real, blends(real, 99_000, 0)])
    for size, cache in caches.items():
        for number in np.random.default_rng(0).permutation(size):
            cache.put(Entry(partition, str(number), 0, 1), vectors[number])
    times: dict[int, list[tuple[float, float, bool]]] = {size: [] for size in caches}
    for number, question in enumerate(questions[:300]):
        for size, cache in caches.items():
            began = time.perf_counter()
            with models.embedder.afresh():
                vector = models.embedder.embed([f"Please tell me: {question}"])[0]
            embedded = time.perf_counter()
            found = cache.nearest([partition], vector, 3)
            ended = time.perf_counter()
            times[size].append(
                (ended - began, ended - embedded, found[0][0] >= vector @ vectors[number] - 1e-5)
            )
    for size, rows in times.items():
        (whole, index, _) = 1000 * np.median(rows, axis=0)
        recall = np.mean(rows, axis=0)[2]
        print(f"Lookup at {size:,}: {whole:.2f} ms, of which the index {index:.2f} ms. Found {recall:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description="The verified cache beside plain cosine, and its speed.")
    parser.add_argument("folder", type=Path, help="holds paraphrases.jsonl and banking77.csv")
    folder = parser.parse_args().folder
    rows = map(json.loads, (folder / "paraphrases.jsonl").read_bytes().splitlines()[-1_000:])
    paws = [Pair(row["a"], row["b"], row["same"], "") for row in rows]
    with (folder / "banking77.csv").open(encoding="utf-8") as file:
        support = [row["text"] for row in csv.DictReader(file)]
    with tempfile.TemporaryDirectory() as home, Workbench(home=home) as bench:
        models = bench.internals.services.models
        verified_hits(bench, [pair for pair in read_pairs() if pair.same][::5])
        print(f"{'hits':46}" + "".join(f"{f'cosine {at}':>13}" for at in COSINES) + f"{'verified':>13}")
        for name in ("pairs", "held-out"):
            accuracy(name, read_pairs(name), models)
        for name in ("material", "material-held-out"):
            pairs = read_pairs(name)
            accuracy(f"{name}, tasks", [pair for pair in pairs if pair.kind != "knowledge"], models)
            accuracy(f"{name}, knowledge", [pair for pair in pairs if pair.kind == "knowledge"], models)
        accuracy("PAWS", paws, models)
        scaling(support[:: max(1, len(support) // 1_000)], models)


if __name__ == "__main__":
    main()
