"""The planner beside its peer, and KV tiers on a trace: python benchmarks/planning.py

The peer reads each model's config from Hugging Face or its own copy, and is best installed apart.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from workbench import Workbench
from workbench.core.resources import DATA
from workbench.labs.frontier.experiments import race_tiers
from workbench.labs.frontier.knobs import FrontierKnobs
from workbench.sim.cluster.traces import read_trace
from workbench.sim.estimator.deepseek import rebuild_day
from workbench.sim.hardware import current_hardware
from workbench.sim.planner import PlannerKnobs, advise, confirm, plan_deployment

HARDWARE = current_hardware(DATA)
# The peer's name for the model, its GPUs, and our knobs. The rate is about what those GPUs can serve.
CASES = (
    (
        "meta-llama/Meta-Llama-3.1-70B",
        32,
        {
            "model": "llama-3.3-70b",
            "gpu_types": "h200",
            "rate": 16,
            "input": 4_000,
            "output": 500,
            "slo_ttft_s": 2,
            "slo_tpot_ms": 30,
            "least_precision": "bf16",
        },
    ),
    (
        "deepseek-ai/DeepSeek-R1",
        64,
        {
            "model": "deepseek-r1",
            "gpu_types": "h200",
            "rate": 32,
            "input": 4_000,
            "output": 1_000,
            "slo_ttft_s": 2,
            "slo_tpot_ms": 40,
        },
    ),
    (
        "openai/gpt-oss-120b",
        16,
        {
            "model": "gpt-oss-120b",
            "gpu_types": "b200",
            "rate": 138,
            "input": 2_000,
            "output": 1_000,
            "slo_ttft_s": 1,
            "slo_tpot_ms": 10,
            "least_precision": "fp4",
        },
    ),
)


def random_plans(count: int, seed: int, utilisation: float) -> None:
    """How often the simulator confirms a plan, and whether the advice cures those that it does not."""
    rng = random.Random(seed)
    models = [name for name, shape in HARDWARE.models.items() if shape.max_position_embeddings > 20_000]
    seconds: list[float] = []
    confirmed = 0
    cures: list[float] = []  # the cost of each, over that of the plan that missed
    while len(seconds) < count:
        knobs = PlannerKnobs(
            model=rng.choice(models),
            rate=rng.choice((2, 20, 200)),
            input=rng.choice((500, 2_000, 4_000, 12_000)),
            output=rng.choice((100, 400, 1_000)),
            spread=rng.choice((0, 0.6, 0.6, 1)),
            slo_ttft_s=rng.choice((0.3, 0.5, 1, 2, 5)),
            slo_tpot_ms=rng.choice((15, 30, 60)),
            pools=rng.choice(("either", "either", "one")),
            utilisation=utilisation,
        )
        began = time.process_time()
        search = plan_deployment(knobs, HARDWARE)
        if not search.plans:
            continue
        seconds.append(time.process_time() - began)
        simulated = confirm(search.best)
        if simulated.confirmed:
            confirmed += 1
            continue
        advice = advise(search, simulated)
        if advice.plan and not {"slo_ttft_s", "slo_tpot_ms"} & {*advice.changes}:
            cures.append(advice.plan.dollars_per_hour / search.best.dollars_per_hour)
        asked = knobs.describe(knobs.differences(PlannerKnobs()))
        print(f"  {asked}: {search.best}.\n    {simulated}\n    {advice}", flush=True)
    print(f"Search: median {median(seconds):.2f} s of CPU, longest {max(seconds):.2f} s")
    print(f"Confirmed: {confirmed} of {count}. Of the rest, advice met the same targets for {len(cures)}")
    if cures:
        print(f"Its cost over the first plan's: median {median(cures):.2f}, most {max(cures):.2f}")


def beside_peer(program: str | None) -> None:
    for name, gpus, values in CASES:
        knobs = PlannerKnobs(utilisation=1, spread=0).replace(**values)  # as the peer assumes
        for pools in ("one", "split"):
            began = time.perf_counter()
            best = plan_deployment(knobs.replace(pools=pools), HARDWARE).best
            each = best.figures["output_tokens_per_s_per_gpu"]
            print(
                f"{knobs.model}, {pools}: {each:,.0f} tokens/s a GPU in {time.perf_counter() - began:.2f} s. "
                f"{best}"
            )
        if program:
            options = {
                "model-path": name, "total-gpus": gpus, "system": f"{knobs.gpu_types[0]}_sxm", "top-n": 1,
                "isl": knobs.input, "osl": knobs.output,
                "ttft": 1000 * knobs.slo_ttft_s, "tpot": knobs.slo_tpot_ms,
            }  # fmt: skip
            began = time.perf_counter()
            flags = [f"--{flag}={value}" for flag, value in options.items()]
            said = subprocess.run(
                [program, "cli", "default", "--no-color", *flags], capture_output=True, text=True, check=True
            )
            rows = [
                " ".join(line.split())
                for line in (said.stdout + said.stderr).splitlines()
                if line.startswith("|")
            ]
            print(f"aiconfigurator, in {time.perf_counter() - began:.0f} s:", *rows, sep="\n  ")


def tiers(trace: Path) -> None:
    with tempfile.TemporaryDirectory() as home, Workbench(home=Path(home)) as bench:
        for one in race_tiers(bench, FrontierKnobs(), read_trace(trace.read_bytes())).result():
            print(
                f"{one.family:13} {one.setting:7} reused {one.reuse:.1%}, TTFT p50 {one.ttft_p50_s:.2f} s, "
                f"p95 {one.ttft_p95_s:.2f} s"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trace", type=Path, help="Mooncake's conversation trace")
    parser.add_argument("--aiconfigurator", help="the peer's program")
    parser.add_argument("--plans", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--utilisation", type=float, default=PlannerKnobs().utilisation)
    arguments = parser.parse_args()
    print(
        "DeepSeek's day:", json.dumps({key: round(error, 3) for key, error in rebuild_day().errors.items()})
    )
    random_plans(arguments.plans, arguments.seed, arguments.utilisation)
    beside_peer(arguments.aiconfigurator)
    if arguments.trace:
        tiers(arguments.trace)
