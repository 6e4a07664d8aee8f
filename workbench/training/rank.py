"""One of the two training processes. It takes orders on its standard input, and so ends with its parent."""

import contextlib
import json
import random
import sys
import time
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from statistics import median
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import distributed

from workbench.training import world
from workbench.training.parallel import DataParallel, OneProcess, ShardedOptimiser, TensorParallel
from workbench.training.results import Split
from workbench.training.tiny import TinyModel, Vocabulary

STEPS = 30
PROCESSES = 2
WAYS = {
    "One process": OneProcess,
    "Data parallel": DataParallel,
    "Sharded optimiser": ShardedOptimiser,
    "Tensor parallel": TensorParallel,
}
_WORDS = Vocabulary(world.WORDS)


class Rank:
    def __init__(self, folder: Path, seed: int) -> None:
        self._folder = folder
        self._seed = seed

    def train(self, way: str) -> dict[str, Any]:
        """A whole run, measured."""
        run = WAYS[way](self._new_model())
        losses = []
        times = []
        distributed.barrier()
        for step in range(STEPS):
            batch = self._batch(step)
            began = time.perf_counter()
            waited = run.communicator.seconds
            losses.append(run.step(batch))
            times.append((run.communicator.seconds - waited, time.perf_counter() - began))
        held = (
            run.weights,
            [weights.grad for weights in run.weights],
            [tensor for state in run.optimiser.state.values() for tensor in state.values()],
        )
        sizes: Any = (sum(tensor.nbytes for tensor in some if tensor is not None) for some in held)
        each_step: Any = (
            run.communicator.bytes // STEPS,
            run.communicator.calls // STEPS,
            *map(median, zip(*times, strict=True)),
        )
        self._keep(run, way)
        return asdict(Split(way, losses, *sizes, *each_step))

    def resume(self) -> int:
        """Start a sharded run from the last checkpoint that every process finished, and say which that is."""
        self._run = run = ShardedOptimiser(self._new_model())
        done = max((int(marker.stem) for marker in self._folder.glob("*.complete")), default=0)
        if done:
            state = load_file(self._shard(done))
            run.share.data.copy_(state.pop("weights"))
            run.optimiser.load_state_dict(run.optimiser.state_dict() | {"state": {0: state}})
            run.gather_weights()
        return done

    def step(self, step: int, checkpoint_steps: int) -> None:
        run = self._run
        done = step + 1
        run.step(self._batch(step))
        if done % checkpoint_steps == 0:
            save_file(
                {"weights": run.share.data.clone(), **run.optimiser.state[run.share]}, self._shard(done)
            )
            distributed.barrier()
            (self._folder / f"{done}.complete").touch()  # last, so that half a checkpoint is never used
        if done == STEPS:
            self._keep(run, "Resumed")

    def _new_model(self) -> TinyModel:
        torch.manual_seed(self._seed)
        return TinyModel(len(_WORDS.words), width=128)

    def _batch(self, step: int) -> torch.Tensor:
        """Fixed by the step's number, so there is no position in the data to save."""
        rng = random.Random(f"{self._seed} {step}")
        return _WORDS.encode([world.web_page(rng) for _ in range(16)])[:, :24]

    def _shard(self, step: int) -> Path:
        return self._folder / f"{step}-{distributed.get_rank()}.safetensors"

    def _keep(self, run: OneProcess, name: str) -> None:
        save_file({"weights": run.whole_weights()}, self._folder / f"{name} {distributed.get_rank()}")


def main(folder: str, meeting: str, number: str, seed: str) -> None:
    torch.set_num_threads(1)
    store = distributed.FileStore(str(Path(folder) / meeting), PROCESSES)  # type: ignore[attr-defined]
    distributed.init_process_group("gloo", None, timedelta(seconds=120), PROCESSES, int(number), store)
    rank = Rank(Path(folder), int(seed))
    with contextlib.suppress(BrokenPipeError):
        for line in sys.stdin:
            order, *arguments = json.loads(line)
            print(json.dumps(getattr(rank, order)(*arguments)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
