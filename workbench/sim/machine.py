"""All that the estimator and the simulator need to know of a replica, be it GPUs or this computer."""

from collections.abc import Hashable
from typing import Protocol

from workbench.engine.work import Work


class Machine(Hashable, Protocol):
    @property
    def kv_tokens(self) -> int: ...

    @property
    def gpus(self) -> int: ...

    @property
    def max_context(self) -> int: ...

    @property
    def dollars_per_hour(self) -> float: ...

    def transfer_bytes(self, tokens: float) -> float: ...

    def step_s(self, work: Work) -> float: ...

    def __hash__(self) -> int: ...  # the planner remembers what it has worked out for each


def batch_s(machine: Machine, batch: int, input: float, output: float, reused: float = 0) -> float:
    """Prefill writes the first token. On average, the others are written half-way through the answer."""
    decode_s = machine.step_s(Work.decode(batch, input + output / 2))
    return machine.step_s(Work.prefill(batch, input, reused)) + (output - 1) * decode_s
