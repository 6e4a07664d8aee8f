"""A plan: its pools, the latency that it promises, and its cost."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from workbench.core.formatting import counted
from workbench.sim.machine import Machine
from workbench.sim.measured import MeasuredServer
from workbench.sim.planner.knobs import PlannerKnobs
from workbench.sim.planner.lengths import prompt_lengths
from workbench.sim.planner.steady import Steady
from workbench.sim.roofline import NETWORK_BYTES_PER_S, Deployment

_AS_MEASURED = "as measured"

Limit = Literal[
    "the TPOT target",
    "the TTFT target",
    "KV memory",
    "prefill arithmetic",
    "the smallest replica",
    "its slots",
]


@dataclass(frozen=True)
class Pool:
    role: Literal["mixed", "prefill", "decode"]
    replica: Deployment | MeasuredServer
    replicas: int
    steady: Steady
    limit: Limit | None = None  # what stops a replica from taking more

    @property
    def gpus(self) -> int:
        return self.replicas * self.replica.gpus

    @property
    def parallelism(self) -> str:
        return self.replica.parallelism if isinstance(self.replica, Deployment) else _AS_MEASURED

    def __str__(self) -> str:
        replica = self.replica
        spread = f" ({self.parallelism} parallel)" if replica.gpus > 1 else ""
        role = "replica" if self.role == "mixed" else f"{self.role} replica"
        return f"{counted(self.replicas, role)} of {counted(replica.gpus, 'GPU')}{spread}"


def replicas_for(knobs: PlannerKnobs, steady: Steady) -> int:
    return math.ceil(knobs.rate / (knobs.utilisation * steady.rate))


def transfer_s(knobs: PlannerKnobs, sender: Machine, ports: int) -> float:
    """Of a long prompt's KV cache, since the requests that are slow to read are also slow to send."""
    long = prompt_lengths(knobs, sender.max_context).long
    return sender.transfer_bytes(long) / (ports * NETWORK_BYTES_PER_S)


@dataclass(frozen=True)
class Plan:
    knobs: PlannerKnobs
    gpu: str
    decode: Pool  # which reads the prompts too, if there is no other
    prefill: Pool | None = None

    @property
    def pools(self) -> list[Pool]:
        return [self.prefill, self.decode] if self.prefill else [self.decode]

    @property
    def server(self) -> MeasuredServer | None:
        """The user's own, if the plan is made of copies of it."""
        return self.decode.replica if isinstance(self.decode.replica, MeasuredServer) else None

    @property
    def precision(self) -> str:
        replica = self.decode.replica
        return replica.weights[0].format if isinstance(replica, Deployment) else _AS_MEASURED

    @property
    def dollars_per_gpu_hour(self) -> float:
        replica = self.decode.replica
        return replica.gpu.dollars_per_hour if isinstance(replica, Deployment) else replica.dollars_per_hour

    @cached_property
    def gpus(self) -> int:
        return sum(pool.gpus for pool in self.pools)

    @cached_property
    def dollars_per_hour(self) -> float:
        return self.gpus * self.dollars_per_gpu_hour

    @property
    def dollars_per_million(self) -> float:
        """Of output tokens, with the reading of their prompts included."""
        return self.dollars_per_hour / (self.knobs.rate * self.knobs.output * 3600 / 1e6)

    @property
    def tpot_s(self) -> float:
        return self.decode.steady.tpot_s

    @property
    def transfer_s(self) -> float:
        ports = min(pool.replica.gpus for pool in self.pools)
        return transfer_s(self.knobs, self.prefill.replica, ports) if self.prefill else 0

    @property
    def ttft_s(self) -> float:
        return sum(pool.steady.ttft_s for pool in self.pools) + self.transfer_s

    @property
    def limit(self) -> Limit | None:
        """That of the pool with the most GPUs."""
        return max(reversed(self.pools), key=lambda pool: pool.gpus).limit

    @property
    def figures(self) -> dict[str, Any]:
        pools = [
            {
                "role": pool.role,
                "replicas": pool.replicas,
                "gpus": pool.replica.gpus,
                "parallelism": pool.parallelism,
                "batch": pool.steady.batch,
                "limit": pool.limit,
            }
            for pool in self.pools
        ]
        return {
            "gpu": self.gpu,
            "precision": self.precision,
            "fleet_gpus": self.gpus,
            "pools": pools,
            "limit": self.limit,
            "ttft_s": self.ttft_s,
            "tpot_s": self.tpot_s,
            "tokens_per_s_per_user": 1 / self.tpot_s,
            "output_tokens_per_s_per_gpu": self.knobs.rate * self.knobs.output / self.gpus,
            "dollars_per_hour": self.dollars_per_hour,
            "dollars_per_million_output_tokens": self.dollars_per_million,
        }

    def __str__(self) -> str:
        if self.server:
            return f"{self.gpus:,} × {self.gpu}"
        return f"{self.gpus:,} × {self.gpu} in {self.precision}: {' and '.join(map(str, self.pools))}"
