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
    """One process's part in a run, and in the checkpoints that let the run outlive it.

    Every step needs every process, so when one dies, all go back to the last checkpoint. For the run to go on
    exactly as it would have, a checkpoint holds the weights and Adam's state, and the step's number fixes the
    data. Each process saves only its own shard, so they write in parallel, and a marker says that all have.
    """

    def __init__(self, folder: Path, seed: int) -> None:
        self._folder = folder
        self._seed = seed

    def train(self, way: str) -> dict[str, Any]:
        """A whole run, measured."""
        run = WAYS[way](self._new_model())
        losses = []
        step_times = []
        exchange_times = []
        distributed.barrier()
        for step in range(STEPS):
            batch = self._batch(step)
            began = time.perf_counter()
            exchanged_before_s = run.communicator.seconds
            losses.append(run.step(batch))
            exchange_times.append(run.communicator.seconds - exchanged_before_s)
            step_times.append(time.perf_counter() - began)

        adams_state = [tensor for state in run.optimiser.state.values() for tensor in state.values()]
        split = Split(
            way,
            losses,
            weight_bytes=sum(weights.nbytes for weights in run.weights),
            gradient_bytes=sum(weights.grad.nbytes for weights in run.weights if weights.grad is not None),
            optimiser_bytes=sum(tensor.nbytes for tensor in adams_state),
            exchanged_bytes=run.communicator.bytes // STEPS,
            exchanges=run.communicator.calls // STEPS,
            exchange_s=median(exchange_times),
            step_s=median(step_times),
        )
        self._keep(run, way)
        return asdict(split)

    def resume(self) -> int:
        """Start a sharded run from the last checkpoint that every process finished, and say which that is."""
        run = ShardedOptimiser(self._new_model())
        self._run = run
        done = max((int(marker.stem) for marker in self._folder.glob("*.complete")), default=0)
        if done:
            state = load_file(self._shard(done))
            run.share.data.copy_(state.pop("weights"))
            run.optimiser.load_state_dict(run.optimiser.state_dict() | {"state": {0: state}})
            run.gather_weights()
        return done

    def step(self, step: int, checkpoint_steps: int) -> None:
        self._run.step(self._batch(step))
        done = step + 1
        if done % checkpoint_steps == 0:
            self._save_checkpoint(done)
        if done == STEPS:
            self._keep(self._run, "Resumed")

    def _save_checkpoint(self, done: int) -> None:
        share = self._run.share
        save_file({"weights": share.data.clone(), **self._run.optimiser.state[share]}, self._shard(done))
        distributed.barrier()  # every shard is written
        (self._folder / f"{done}.complete").touch()  # last, so that half a checkpoint is never used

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
