"""The engine beside transformers and llama.cpp: output tokens a second, prefill included.

    pip install -e '.[bench]'    # compiles llama.cpp for this CPU
    python benchmarks/engine.py [--threads 2] [--rounds 3] [--models small large]
        [--no-llama-cpp] [--no-transformers]

Contenders take turns within each round, so a drift in the machine's speed falls on all alike.
"""

import argparse
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import accumulate
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import contenders
from contenders import Work

from workbench.core.resources import ROOT
from workbench.settings import Settings
from workbench.workers.hub import fetch_model

Entries = dict[str, Callable[[Work], float]]


def llama_cpp_entries(source: str, scratch: Path) -> Entries:
    entries: Entries = {}
    for number_format in ("Q8_0", "BF16"):
        path = scratch / f"{number_format}.gguf"
        subprocess.run(
            [sys.executable, ROOT / "scripts/export_gguf.py", source, path, number_format], check=True
        )
        entries[f"llama.cpp {number_format}"] = partial(contenders.llama_cpp_batch, path)
    return entries


def compare(
    title: str, entries: Entries, work: Work, rounds: int, pools: dict[str, ProcessPoolExecutor]
) -> None:
    def run(name: str, work: Work) -> float:
        family = name.split()[0]
        if family not in pools:
            pools[family] = ProcessPoolExecutor(1, get_context("spawn"))
        return pools[family].submit(entries[name], work).result()

    for name in entries:
        run(name, replace(work, prompts=work.prompts[:1], answers=[2], arrivals=[0]))
    timings = [{name: run(name, work) for name in entries} for _ in range(rounds)]
    speeds = {name: sum(work.answers) / median(timing[name] for timing in timings) for name in entries}
    print(title)
    for name, speed in speeds.items():
        print(f"  {name:34} {speed:7.1f} tokens/s   ours is {speeds['ours'] / speed:.2f}x")
    if len(work.prompts) == 1 and work.answers[0] > 1:
        read = pools["ours"].submit(contenders.our_bytes_a_step, work).result()
        print(f"  ours read its weights at {read * speeds['ours'] / 1e9:.1f} GB/s")
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--models", nargs="+", choices=["small", "large", "moe"], default=["small", "large"])
    parser.add_argument("--batches", type=int, nargs="+", help="time only these, and no other work")
    parser.add_argument("--no-llama-cpp", action="store_true")
    parser.add_argument("--no-transformers", action="store_true")
    options = parser.parse_args()

    for name in options.models:
        source = Settings().source(name)
        draw = random.Random(0)
        folder = fetch_model(source, lambda progress: None)
        pools: dict[str, ProcessPoolExecutor] = {}
        tokens = [[draw.randrange(100, 30_000) for _ in range(200)] for _ in range(32)]
        with tempfile.TemporaryDirectory() as scratch:
            entries: Entries = {"ours": contenders.ours}
            entries |= (
                {} if options.no_transformers else {"transformers generate": contenders.transformers_generate}
            )
            entries |= {} if options.no_llama_cpp else llama_cpp_entries(source, Path(scratch))
            for batch in options.batches or (1, 8, 32):
                work = Work(
                    folder, options.threads, [t[:64] for t in tokens[:batch]], [64] * batch, [0] * batch
                )
                compare(f"{name}, batch {batch}", entries, work, options.rounds, pools)

            if options.batches:
                continue
            prefill = Work(folder, options.threads, [(tokens[0] + tokens[1])[:255]], [1], [0])
            compare(
                f"{name}, a prompt of 255 tokens (prompts a second)", entries, prefill, options.rounds, pools
            )

            arrivals = list(accumulate(draw.expovariate(20) for _ in range(12)))
            prompts = [prompt[: draw.randint(16, 200)] for prompt in tokens[:12]]
            ragged = Work(folder, options.threads, prompts, [draw.randint(8, 96) for _ in prompts], arrivals)
            entries = {
                "ours": contenders.ours,
                "transformers generate_batch": contenders.transformers_continuous,
            }
            if not options.no_transformers:
                compare(f"{name}, ragged arrivals", entries, ragged, options.rounds, pools)
            for pool in pools.values():
                pool.shutdown()


if __name__ == "__main__":
    main()
