"""Run each way of splitting the work on two real processes. Then kill one, and resume from a checkpoint."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
from safetensors.torch import load_file

from workbench.core.errors import WorkbenchError
from workbench.engine.harness import Harness
from workbench.training.knobs import TrainingKnobs
from workbench.training.rank import PROCESSES, STEPS, WAYS
from workbench.training.results import Distributed, Recovery, Split


class _Died(WorkbenchError):
    pass


class _ProcessGroup:
    """The processes start together and end together: without one, the others' collectives cannot finish."""

    def __init__(self, folder: Path, seed: int) -> None:
        loopback = next(  # lo, lo0 or Loopback Pseudo-Interface 1
            name
            for name, its in psutil.net_if_addrs().items()
            if any(one.address == "127.0.0.1" for one in its)
        )
        command = [sys.executable, "-P", "-m", "workbench.training.rank", str(folder), uuid.uuid4().hex]
        self._errors = folder / "errors"
        with self._errors.open("w") as errors:
            self.processes: list[Any] = [
                subprocess.Popen(
                    [*command, str(rank), str(seed)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    bufsize=0,
                    env=os.environ | {"GLOO_SOCKET_IFNAME": loopback},
                )
                for rank in range(PROCESSES)
            ]

    def order(self, *order: object) -> Any:
        for process in self.processes:
            with contextlib.suppress(OSError):  # Windows reports a broken pipe as an invalid argument
                process.stdin.write(json.dumps(order).encode() + b"\n")
        answers = [process.stdout.readline() for process in self.processes]
        if not all(answers):
            raise _Died(
                f"A training process ended: {self._errors.read_text(errors='replace')[-300:].strip()}"
            )
        return json.loads(answers[0])

    def close(self) -> None:
        for process in self.processes:
            process.kill()
            process.communicate()


def split_the_work(harness: Harness, knobs: TrainingKnobs) -> Iterator[str | Distributed]:
    result = Distributed()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield "Starting two processes"
        with contextlib.closing(_ProcessGroup(folder, knobs.seed)) as processes:
            for way in WAYS:
                split = Split(**processes.order("train", way))
                result.splits.append(replace(split, difference=_difference(folder, way, "One process")))
                yield result
                yield f"{way}: done"

            # Train with checkpoints, until a process is killed and takes the run with it.
            with contextlib.suppress(_Died):
                for step in range(processes.order("resume"), STEPS):
                    if step == knobs.kill_at:
                        processes.processes[1].kill()
                        killed_at = time.perf_counter()
                    processes.order("step", step, knobs.checkpoint_steps)

        yield f"A worker was killed after step {knobs.kill_at}. Restarting both"
        with contextlib.closing(_ProcessGroup(folder, knobs.seed)) as processes:
            resumed_from = processes.order("resume")
            restart_s = time.perf_counter() - killed_at
            for step in range(resumed_from, STEPS):
                processes.order("step", step, knobs.checkpoint_steps)
        difference = _difference(folder, "Resumed", "Sharded optimiser")
        result.recovery = Recovery(knobs.kill_at, resumed_from, restart_s, difference)
    yield result


def _difference(folder: Path, run: str, reference: str) -> float:
    expected = load_file(folder / f"{reference} 0")["weights"]
    ours = (load_file(folder / f"{run} {rank}")["weights"] for rank in range(PROCESSES))
    return max((weights - expected).abs().max().item() for weights in ours)
