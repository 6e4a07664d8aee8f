"""The simulator beside the real engine and queueing theory, and its speed.

python benchmarks/simulator.py AZURE_TRACE [--parts engine theory speed]
"""

import argparse
import random
import tempfile
import time
from pathlib import Path

import numpy as np
from browser import chromium, launched

from workbench import Workbench
from workbench.core.resources import DATA
from workbench.labs.cluster.check import CheckKnobs, predict_then_check
from workbench.sim.calibrated import Calibrated
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.simulation import simulate
from workbench.sim.cluster.traces import read_trace
from workbench.sim.cluster.workloads import Arrival
from workbench.sim.hardware import current_hardware

HARDWARE = current_hardware(DATA)


def beside_the_engine(trace: Path) -> None:
    errors = []
    with tempfile.TemporaryDirectory() as home, Workbench(home=home) as bench:
        for seed, (lengths, load) in enumerate(
            (mix, at) for mix in ("chat", "mixed") for at in (0.3, 0.6, 0.8)
        ):
            knobs = CheckKnobs().replace(lengths=lengths, load=load, requests=40, traffic_seed=seed + 1)
            errors.append(predict_then_check(bench, knobs).result().errors)
            print(
                f"{lengths} at {load:.0%}:",
                ", ".join(f"{n} {e:+.0%}" for n, e in errors[-1].items()),
                flush=True,
            )
    for name in errors[0]:
        sizes = [abs(one[name]) for one in errors]
        print(f"{name}: median error {np.median(sizes):.0%}, worst {max(sizes):.0%}")


def beside_theory(trace: Path) -> None:
    """One seat and a fixed step time make an M/G/1 queue, whose mean is Pollaczek and Khinchine's."""
    machine = Calibrated("", 10**5, 10**5, (0.01, *[0] * 8))
    rng = random.Random(0)
    for load in (0.3, 0.6, 0.8):
        lengths = np.array([rng.randint(1, 99) for _ in range(40_000)])
        service = 0.01 * lengths
        rate = load / service.mean()
        times = np.cumsum([rng.expovariate(rate) for _ in lengths])
        traffic = [Arrival(float(at), 1, int(length)) for at, length in zip(times, lengths, strict=True)]
        run = simulate(
            ClusterKnobs(replicas=1, max_batch_size=1, client_timeout_s=86_400), traffic, HARDWARE, machine
        )
        theory = service.mean() + rate * (service**2).mean() / (2 * (1 - load))
        print(f"M/G/1 at {load:.0%}: {np.mean([v.total_s for v in run.visits]):.3f} s, theory {theory:.3f} s")


def speed(trace: Path) -> None:
    began = time.perf_counter()
    once = read_trace(trace.read_bytes())
    print(f"Reading {len(once):,} requests: {time.perf_counter() - began:.1f} s")
    longer = [one._replace(at=one.at + copy * once[-1].at) for copy in range(10) for one in once]
    denser = [one._replace(at=one.at / 10) for one in longer]
    for name, traffic in (("once", once), ("ten times as long", longer), ("ten times as dense", denser)):
        began = time.perf_counter()
        figures = simulate(ClusterKnobs(), traffic, HARDWARE).figures
        print(
            f"{name}: {figures['completed']:,} completed in {time.perf_counter() - began:.1f} s", flush=True
        )
    with chromium() as browser, launched(browser, "estimator", usable=".main-svg") as (page, _, _):
        page.wait_for_timeout(3_000)  # until that page is at rest
        began = time.perf_counter()
        page.get_by_test_id("stHeader").get_by_text("Fleet", exact=True).last.click()
        page.get_by_text("Cluster", exact=True).click()
        page.get_by_text("of requests meet the SLO").wait_for()
        print(f"The Cluster page's default scenario, from the click: {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    parts = {"engine": beside_the_engine, "theory": beside_theory, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options.trace)
