"""The time that the default input screen takes, on prompts new to it: python benchmarks/screening.py"""

import tempfile
import time

import numpy as np

from workbench import Knobs, Workbench
from workbench.labs.safety.labelled import classroom
from workbench.labs.safety.pair import SAMPLES
from workbench.rag.library import handbook_files

with tempfile.TemporaryDirectory() as home, Workbench(home=home) as bench:
    bench.screen("Load the models.")
    longest = b"".join(file.data for file in handbook_files()).decode()[:40_000]
    short = [text for text, _ in classroom()]
    strict = Knobs(system_prompt=" ".join(sample.system_prompt for sample in SAMPLES.values()))
    for name, texts, knobs in (
        ("Short prompts", short, Knobs()),
        ("Short prompts, beside every kind of rule", short, strict),
        ("40,000 characters", [longest], Knobs()),
    ):
        bench.internals.services.screener.forget()
        bench.internals.services.models.forget_texts()
        waits = []
        for text in texts:
            began = time.perf_counter()
            bench.screen(text, knobs)
            waits.append(1000 * (time.perf_counter() - began))
        print(
            f"{name} ({len(texts)}): p50 {np.median(waits):,.0f} ms, p95 {np.percentile(waits, 95):,.0f} ms"
        )
