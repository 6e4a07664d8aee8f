"""Your own server as a replica: step times fitted to a load test, and how far they can be trusted.

`sim/my_server/` makes one. A client cannot see the model or the GPUs, so nothing here can say what another
precision or another GPU would do. It can say what other traffic, or more copies of the server, would do.
"""

import math
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple, Self

from workbench.core.errors import InvalidInput
from workbench.core.formatting import counted
from workbench.engine.work import Work

MY_SERVER = "my server"  # its name among the GPUs
NO_SERVER = (
    "There are no results for my server. Give those of a load test, as docs/my-server.md shows: on the page, "
    "with --server FILE, or from fit_server in Python."
)
OUTSIDE = "This traffic is outside what was measured, so the error is unknown."
ASSUMED_DOLLARS_PER_HOUR = 1.0
MOST_DOLLARS_PER_HOUR = 100_000.0
FIGURES = {"ttft_s": "TTFT", "tpot_s": "TPOT", "latency_s": "Latency", "tokens_per_s": "Throughput"}

_KV_TOKENS_PER_SLOT = 32_768  # assumed, since a load test does not show the size of the KV cache
_STRETCH = 1.25  # a mean length may be this far past those measured, before it counts as outside them


def is_my_server(gpu: str) -> bool:
    return gpu.strip().lower().replace("-", " ").replace("_", " ") == MY_SERVER


class StepTimes(NamedTuple):
    """Seconds for each thing that a step does. The counts are those of `Work`."""

    step: float = 0
    token: float = 0
    written: float = 0
    context: float = 0
    pair: float = 0
    prompt: float = 0
    request: float = 0  # outside any step: the network, HTTP and tokenising


class Figures(NamedTuple):
    """Of one load. The times are means over its requests."""

    ttft_s: float
    tpot_s: float
    latency_s: float
    tokens_per_s: float  # of output


class Comparison(NamedTuple):
    load: str
    measured: Figures
    simulated: Figures

    @property
    def errors(self) -> dict[str, float]:
        """Each as a share of the measured figure. Above zero, the simulator's is the larger."""
        both = zip(FIGURES, self.simulated, self.measured, strict=True)
        return {name: simulated / measured - 1 for name, simulated, measured in both}


@dataclass(frozen=True)
class MeasuredServer:
    times: StepTimes
    slots: int  # the most requests in one step
    token_budget: int  # the most tokens in one step
    model: str = ""
    inputs: tuple[int, int] = (1, 1)  # the shortest and longest prompts that were measured
    longest: int = 1  # request that was measured, with its answer
    most_at_once: int = 1  # requests that were seen in one step
    comparisons: tuple[Comparison, ...] = ()
    held_out: bool = False  # whether each load was compared with a fit to the others alone
    notes: tuple[str, ...] = ()  # what the results could not determine
    dollars_per_hour: float = ASSUMED_DOLLARS_PER_HOUR
    gpus: int = 1  # it is bought whole, however many it has

    @property
    def kv_tokens(self) -> int:
        return self.slots * max(_KV_TOKENS_PER_SLOT, 2 * self.longest)

    @property
    def max_context(self) -> int:
        return self.kv_tokens

    def largest_batch(self, length: float) -> int:
        return min(self.slots, int(self.kv_tokens / length))

    def transfer_bytes(self, tokens: float) -> float:
        raise InvalidInput("A load test does not show how large a KV cache is, so my server cannot send one.")

    def step_s(self, work: Work) -> float:
        times = self.times
        reading_s = times.token * work.tokens + times.prompt * work.prompts
        attending_s = times.context * work.context + times.pair * work.pairs
        return times.step + reading_s + attending_s + times.written * work.written

    def priced(self, dollars_per_hour: float) -> Self:
        if not (math.isfinite(dollars_per_hour) and 0 < dollars_per_hour <= MOST_DOLLARS_PER_HOUR):
            raise InvalidInput(
                f"The server's price must be above 0 and at most {MOST_DOLLARS_PER_HOUR:,.0f} dollars per "
                f"hour, not {dollars_per_hour:g}."
            )
        return replace(self, dollars_per_hour=dollars_per_hour)

    @property
    def errors(self) -> dict[str, float]:
        """For each figure, the mean size of its error over the loads."""
        return {name: fmean(abs(one.errors[name]) for one in self.comparisons) for name in FIGURES}

    @property
    def worst_error(self) -> float:
        return max(abs(error) for one in self.comparisons for error in one.errors.values())

    @property
    def accuracy(self) -> str:
        errors = self.errors
        loads = counted(len(self.comparisons), "load")
        where = (
            f"Over {loads}, each predicted from the others"
            if self.held_out
            else f"On the {loads} that it was fitted to, which flatters it"
        )
        return (
            f"{where}, the fit's mean error is {errors['ttft_s']:.0%} in TTFT, {errors['tpot_s']:.0%} in "
            f"TPOT, {errors['latency_s']:.0%} in latency and {errors['tokens_per_s']:.0%} in throughput. "
            f"The worst is {self.worst_error:.0%}."
        )

    def outside(self, input: float, output: float, batch: float) -> list[str]:
        """A warning, if requests of these mean lengths, so many at once, go beyond what was measured."""
        shortest, longest = self.inputs
        ways = []
        if not shortest / _STRETCH <= input <= longest * _STRETCH:
            measured = f"{shortest:,}" if shortest == longest else f"{shortest:,} to {longest:,}"
            ways.append(f"Prompts average {input:,.0f} tokens, and those measured had {measured}.")
        elif input + output > self.longest * _STRETCH:
            ways.append(
                f"Requests average {input + output:,.0f} tokens with their answers, and the longest measured "
                f"had {self.longest:,}."
            )
        if batch > self.most_at_once * _STRETCH:
            ways.append(f"Up to {batch:,.0f} requests share a step, and {self.most_at_once:,} were measured.")
        return [f"{OUTSIDE} {' '.join(ways)}"] if ways else []

    @property
    def figures(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "slots": self.slots,
            "token_budget": self.token_budget,
            "seconds_per": self.times._asdict(),
            "errors": self.errors,
            "worst_error": self.worst_error,
            "held_out": self.held_out,
            "assumed_dollars_per_hour": self.dollars_per_hour,
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        return " ".join(
            [f"My server runs {counted(self.slots, 'request')} at once.", self.accuracy, *self.notes]
        )
