"""One day of DeepSeek's own serving of V3 and R1, rebuilt from first principles.

They run prefill and decode in separate units of GPUs, with expert parallelism in each. So each phase is sized
by itself, as nodes = its tokens per second over the day / what one node does:

- Prefill is compute-bound. A node's speed comes from one full step of prompts, in which cache hits are free.
- Decode is set by the speed promised to each user, since a stream gains one token per step. Find the largest
  batch whose step is that short and whose KV cache fits. A node then writes that batch once per step.

Their figures are from "DeepSeek-V3/R1 Inference System Overview", for the 24 hours from noon on 27 February
2025. None of them was used in fitting the roofline.
"""

import bisect
from dataclasses import dataclass, replace

from workbench.core.errors import InvalidInput
from workbench.core.formatting import quantity as q
from workbench.core.knobset import KnobSet, borrowed, knob
from workbench.core.resources import DATA
from workbench.engine.work import Work
from workbench.sim.estimator.printing import share
from workbench.sim.estimator.serving import requests_that_fit, sum_of
from workbench.sim.estimator.sheet import Sheet
from workbench.sim.hardware import current_hardware
from workbench.sim.knobs import ReplicaKnobs
from workbench.sim.roofline import GPUS_A_MACHINE, Deployment

INPUT_TOKENS = 608e9
OUTPUT_TOKENS = 168e9
DAY_S = 86_400
THEIR_HIT_RATE = 0.563
GPU_HOUR = 2.0  # dollars, as they assume
THEIRS = {
    "input_tokens_per_s_per_node": 73_700,  # cache hits included, so it is not a speed of prefill
    "output_tokens_per_s_per_node": 14_800,
    "nodes": 226.75,
    "dollars_per_day": 87_072,
}
_PROMPTS_PER_GPU = 2  # one computes while the other's tokens travel


class DeepSeekKnobs(KnobSet):
    # fmt: off
    hit_rate: float = knob(
        THEIR_HIT_RATE, "day", "Cache hit rate",
        "The share of input tokens that they found in their cache on disk.", ge=0, le=0.99)
    user_speed: int = knob(
        21, "day", "Speed for one user",
        "They report 20 to 22. A faster stream needs a smaller batch.", "tokens/s", ge=5, le=80)
    decode_gpus: int = knob(
        144, "day", "GPUs in a decode unit",
        "A unit is one replica. Each GPU has some experts and some requests.", "", 8, ge=16, le=256)
    prefill_gpus: int = knob(
        32, "day", "GPUs in a prefill unit",
        "Prefill has enough tokens to keep experts busy in a smaller unit.", "", 8, ge=16, le=256)
    context: int = knob(
        4_989, "day", "Context",
        "The average length of a request, as they report it. We assume prompts as long.", "tokens", 500,
        ge=100, le=128_000)
    # fmt: on
    overlap: bool = borrowed(ReplicaKnobs, "overlap", "day", default=True)
    expert_skew: float = borrowed(ReplicaKnobs, "expert_skew", "day", default=0.1)  # they copy hot experts


@dataclass(frozen=True)
class Day:
    sheet: Sheet
    limit: str  # on the decode batch

    @property
    def errors(self) -> dict[str, float]:
        return {key: self.sheet[key] / theirs - 1 for key, theirs in THEIRS.items()}


def rebuild_day(knobs: DeepSeekKnobs | None = None) -> Day:
    knobs = knobs or DeepSeekKnobs()
    sheet = Sheet()
    hardware = current_hardware(DATA)
    # Their weights are fp8, and their attention is in 16 bits.
    unit = Deployment(
        hardware.model("deepseek-r1"),
        hardware.gpu("h800"),
        knobs.prefill_gpus,
        precision="auto",
        parallelism="expert",
        expert_skew=knobs.expert_skew,
        overlap=knobs.overlap,
    )
    _prefill(sheet, unit, knobs)
    limit = _decode(sheet, replace(unit, gpus=knobs.decode_gpus), knobs)
    formula = f"{q(sheet['prefill_nodes'])} + {q(sheet['decode_nodes'])}"
    nodes = sheet.add("nodes", "Nodes, on average", formula, sheet["prefill_nodes"] + sheet["decode_nodes"])
    formula = f"{q(nodes)} × {GPUS_A_MACHINE} GPUs × 24 hours × ${GPU_HOUR:.2f}"
    sheet.add(
        "dollars_per_day", "Cost per day", formula, nodes * GPUS_A_MACHINE * 24 * GPU_HOUR, "$", is_daily=True
    )
    return Day(sheet, limit)


def _prefill(sheet: Sheet, unit: Deployment, knobs: DeepSeekKnobs) -> None:
    prompts = _PROMPTS_PER_GPU * unit.gpus
    nodes = unit.gpus / GPUS_A_MACHINE
    step = unit.step_time(Work.prefill(prompts, knobs.context, knobs.hit_rate * knobs.context))
    sheet.add("prefill_step_s", f"Prefill of {prompts} prompts", sum_of(step), step.total, "s")
    formula = f"{prompts} prompts × {knobs.context:,} tokens ÷ {q(step.total, 's')} ÷ {nodes:g} nodes"
    each = prompts * knobs.context / step.total / nodes
    sheet.add(
        "input_tokens_per_s_per_node", "A node takes in, cache hits included", formula, each, "tokens/s"
    )
    formula = f"{q(each)} × (1 − {share(knobs.hit_rate)} found in the cache)"
    computed = each * (1 - knobs.hit_rate)
    sheet.add("computed_tokens_per_s_per_node", "Of those, it really computes", formula, computed, "tokens/s")
    formula = f"{q(INPUT_TOKENS)} input tokens ÷ {DAY_S:,} s ÷ {q(each)}"
    sheet.add("prefill_nodes", "Prefill nodes", formula, INPUT_TOKENS / DAY_S / each)


def _decode(sheet: Sheet, unit: Deployment, knobs: DeepSeekKnobs) -> str:
    """Gives what limits the batch."""

    def step_s(each: int) -> float:
        return unit.step_s(Work.decode(each * unit.gpus, knobs.context))

    room = unit.largest_batch(knobs.context) // unit.gpus
    if not room:
        raise InvalidInput(
            "One request's KV cache does not fit beside the weights. Use a larger decode unit."
        )
    # A step gets longer with each stream, so a binary search finds the most that keep it short enough.
    streams = bisect.bisect(range(1, room + 1), 1 / knobs.user_speed, key=step_s)
    if not streams:
        raise InvalidInput(
            f"Even with one stream on each GPU, a user gets {1 / step_s(1):.0f} tokens/s. Ask for less."
        )

    formula = requests_that_fit(unit, knobs.context)
    sheet.add("streams_that_fit", "Requests that fit on one GPU", formula, room)
    step = unit.step_time(Work.decode(streams * unit.gpus, knobs.context))
    sheet.add("decode_step_s", f"A decode step, with {streams} on each GPU", sum_of(step), step.total, "s")
    formula = f"{GPUS_A_MACHINE} GPUs × {streams} streams ÷ {q(step.total, 's')}"
    each = GPUS_A_MACHINE * streams / step.total
    sheet.add("output_tokens_per_s_per_node", "A node writes", formula, each, "tokens/s")
    formula = f"{q(OUTPUT_TOKENS)} output tokens ÷ {DAY_S:,} s ÷ {q(each)}"
    sheet.add("decode_nodes", "Decode nodes", formula, OUTPUT_TOKENS / DAY_S / each)
    return "KV memory" if streams == room else "the speed promised to each user"
