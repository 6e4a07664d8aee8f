"""Run every benchmark in turn, on an idle machine. It takes hours on two cores.

    python benchmarks/everything.py [--data FOLDER] [--only NAME ...] [options for serving.py]

Those that need public data sets are left out without --data. Exits with 1 if any failed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_HERE = Path(__file__).parent
_NEED_DATA = ("pii", "semantic_cache", "retrieval", "tool_calls", "marking", "simulator")


def commands(data: Path, serving: list[str]) -> dict[str, list[object]]:
    arguments: dict[str, list[object]] = {
        **{name: [] for name in ("pipeline", "screening", "engine", "labs", "background", "redraws")},
        **{
            name: []
            for name in ("roofline", "roomful", "lessons", "effort", "bad_days", "planning", "drawing")
        },
        **{name: [data] for name in ("pii", "semantic_cache", "retrieval", "tool_calls")},
        "answers": [],
        "marking": [data],
        "image_memory": [],
        "memory": [],
        "launch": [],
        "my_server": [Path(tempfile.gettempdir()) / "workbench-my-server"],
        "serving": [*serving],
        "simulator": [data / "traces" / "azure-conversation.csv"],
    }
    return {name: [_HERE / f"{name}.py", *given] for name, given in arguments.items()} | {
        "follow-ups": [_HERE / "answers.py", "follow_ups"],
        "effort-large": [_HERE / "effort.py", "--model", "large"],
        "engine-moe": [_HERE / "engine.py", "--models", "moe", "--no-llama-cpp", "--batches", "1", "8"],
        "experiments": [_HERE / "experiments.py"],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--only", nargs="+", choices=list(commands(Path(), [])))
    options, for_serving = parser.parse_known_args()
    outcomes = {}
    for name, command in commands(options.data or Path(), for_serving).items():
        if options.only and name not in options.only:
            continue
        if name in _NEED_DATA and not options.data:
            outcomes[name] = "left out: it needs --data"
            continue
        print(f"\n== {name}", flush=True)
        with tempfile.TemporaryDirectory() as home:
            began = time.monotonic()
            status = subprocess.call(
                [sys.executable, *map(str, command)], env=os.environ | {"WORKBENCH_HOME": home}
            )
        outcomes[name] = (
            f"FAILED with status {status}" if status else f"done in {time.monotonic() - began:.0f} s"
        )
    print("", *(f"{name:16} {outcome}" for name, outcome in outcomes.items()), sep="\n")
    return any(outcome.startswith("FAILED") for outcome in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
