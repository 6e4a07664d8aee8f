"""What each of the Decoding lab's experiments showed here, and what it would show on an H100."""

from collections.abc import Sequence

from workbench.core.formatting import duration
from workbench.core.takeaway import Takeaway, Twin
from workbench.labs import h100
from workbench.labs.decoding import on_h100
from workbench.labs.decoding.results import PrecisionRun, PrefixRun, Roofline, SpeculationRun

_TOLERATED_PERPLEXITY = 1.02
_FULL_BATCH = 256


def about_roofline(result: Roofline) -> Takeaway:
    def eight_against_one(run: Roofline) -> float:
        alone, crowd = (
            step.seconds for step in run.steps if step.phase == "decode" and step.tokens in (1, 8)
        )
        return crowd / alone

    there = on_h100.roofline()
    alone = result.steps[0]
    figures = {
        "A step at batch 8, against 1": (
            f"{eight_against_one(result):.1f}×",
            f"{eight_against_one(there):.2f}×",
        ),
        "Compute-bound from (FLOPs per byte)": (f"{result.ridge:.0f}", f"{there.ridge:.0f}"),
    }
    return Takeaway(
        f"Decoding one request does {alone.operations / alone.bytes:.1f} operations for each byte it reads, "
        f"and arithmetic becomes the limit at {result.ridge:.0f}. A batch of 8 took "
        f"{eight_against_one(result):.1f} times as long a step.",
        "Decode is memory-bound and prefill is compute-bound. A batch shares each read of the weights, so it "
        "is nearly free until it reaches the hundreds, or until reading its KV cache takes over.",
        eight_against_one(there),
        Twin(
            figures,
            "A GPU has far more arithmetic for each byte of bandwidth, so it turns compute-bound much later.",
        ),
    )


def about_prefixes(runs: Sequence[PrefixRun]) -> Takeaway:
    run = runs[-1]
    cold_s = h100.prefill_s(run.prompt_tokens)
    reused_s = h100.prefill_s(run.prompt_tokens, run.cached_tokens)
    figures = {
        "Prefill, with no reuse": (duration(run.cold_s), duration(cold_s)),
        "Saved by reuse": (f"{run.saving:.0%}", f"{1 - reused_s / cold_s:.0%}"),
    }
    return Takeaway(
        f"Reusing {run.cached_tokens:,} of {run.prompt_tokens:,} prompt tokens took the time to first token "
        f"(TTFT) from {duration(run.cold_s)} to {duration(run.reused_s)}.",
        "Only an identical start can be reused, so put what never changes first in a prompt, and the "
        "question last.",
        run.saving,
        Twin(figures, f"With {h100.MODEL}. However short a prefill is, it must read all the weights once."),
    )


def about_speculation(runs: Sequence[SpeculationRun]) -> Takeaway:
    def told(run: SpeculationRun) -> str:
        return f"{run.speed_up:.2f} times its speed ({run.method}, k = {run.draft_tokens})"

    worst, *_, best = sorted(runs, key=lambda run: run.speed_up)
    drafted = min((run for run in runs if run.method == "draft"), key=lambda run: abs(run.draft_tokens - 4))
    alone, crowded = (
        on_h100.speculation_speed_up(drafted.acceptance, drafted.draft_tokens, batch)
        for batch in (1, _FULL_BATCH)
    )
    figures = {
        "A draft token's cost, c": (f"{drafted.draft_cost:.0%}", f"{on_h100.draft_cost():.0%}"),
        f"Speed-up with k = {drafted.draft_tokens}": (
            f"{drafted.speed_up:.2f}×",
            f"{alone:.2f}×; {crowded:.2f}× at batch {_FULL_BATCH}",
        ),
    }
    return Takeaway(
        f"At best, the acceptance rate was {best.acceptance:.0%} and decoding ran at {told(best)}. At worst "
        f"it ran at {told(worst)}.",
        "Speculation pays when draft tokens are cheap and usually right, and the batch is small enough to "
        "leave arithmetic spare.",
        drafted.speed_up,
        Twin(
            figures,
            f"Llama 3.2 1B drafts for {h100.MODEL}, at the acceptance rate measured here. A GPU verifies a "
            "few drafts in the time of one token, and a CPU pays for each.",
        ),
    )


def about_precision(runs: Sequence[PrecisionRun]) -> Takeaway:
    by_name = {run.precision: run for run in runs}
    exact = runs[0]
    faithful = [run for run in runs if run.perplexity <= _TOLERATED_PERPLEXITY * exact.perplexity]
    best = max(faithful, key=lambda run: run.decode_tokens_per_s)
    half = by_name["bfloat16"]
    int8_there = h100.decode_s() / h100.decode_s(precision="int8")
    figures = {
        "Decode: int8 against bfloat16": (
            f"{by_name['int8'].decode_tokens_per_s / half.decode_tokens_per_s:.1f}×",
            f"{int8_there:.1f}×",
        ),
        "Prefill: bfloat16 against float32": (
            f"{half.prefill_tokens_per_s / exact.prefill_tokens_per_s:.1f}×",
            f"{on_h100.prefill_gain_from_16_bits():.1f}×",
        ),
    }
    rises = ", ".join(
        f"{run.perplexity / exact.perplexity - 1:+z.1%} with {run.precision}" for run in runs[1:]
    )
    return Takeaway(
        f"The fastest format within 2% of float32's perplexity is {best.precision}, at "
        f"{best.decode_tokens_per_s / exact.decode_tokens_per_s:.1f} times its decoding speed. Perplexity "
        f"moved by {rises}.",
        "Production starts from 16 bits. Smaller weights speed up decode by less than they shrink, and leave "
        "more memory for the KV cache. Measure quality before you ship them.",
        int8_there,
        Twin(
            figures,
            "A GPU has 16-bit arithmetic, which most CPUs lack, and a part of its step does not depend on "
            "the weights' size. Here int8 also has a kernel of its own.",
        ),
    )
