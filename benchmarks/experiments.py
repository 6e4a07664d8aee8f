"""Time the pages' experiments, and print their conclusions: python benchmarks/experiments.py [NAME ...]"""

import sys
import time
from collections.abc import Callable
from typing import Any

from workbench import Workbench
from workbench.course.rules.catalogue import RULES
from workbench.experiments.recordings import run_recipe
from workbench.experiments.warm_up import warm_all
from workbench.labs.batching.takeaways import about_lanes
from workbench.labs.evaluation import comparing, false_alarms, rolling_out
from workbench.labs.training import experiment as training
from workbench.labs.tuning import experiment as tuning
from workbench.labs.voice import experiment as voice

CONCLUSIONS: dict[str, Callable[[Any], object]] = {
    "alignment": training.about_alignment,
    "reasoning": training.about_reasoning,
    "distributed": training.about_splits,
    **dict.fromkeys(("tuning-style", "tuning-refusal", "tuning-balanced"), tuning.about_scores),
    "evaluation": comparing.about_report,
    "false-alarms": lambda repeated: false_alarms.about_alarms(repeated, 0.95),
    "rollout": rolling_out.about_rollout,
    "spare": about_lanes,
    "voice": voice.about_turns,
    **dict.fromkeys((f"rule-{name}" for name in RULES), str),
}

if __name__ == "__main__":
    with Workbench() as bench:
        warm_all(bench)
        for name in sys.argv[1:] or CONCLUSIONS:
            began = time.perf_counter()
            result = run_recipe(bench, name)
            print(f"{name}, {time.perf_counter() - began:.0f} s: {CONCLUSIONS[name](result)}", flush=True)
