"""Claims about the engine, tested by the Batching and Decoding labs' experiments."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from workbench.experiments.knobs import BatchingKnobs, DecodingKnobs
from workbench.experiments.results import Lane, PrecisionRun, SpeculationRun
from workbench.formatting import duration
from workbench.study import labs
from workbench.study.rules.rule import Case, Rule, Testing

_NOTICEABLE = 1.15  # timings on a shared machine differ by less than this for no reason


def _race(testing: Testing, *policies: str, **traffic: Any) -> list[Lane]:
    knobs = BatchingKnobs().replace(policies=policies, deadline_s=60, **traffic)
    return testing.finish(labs.race(testing.bench, knobs)).lanes


def _mean_s(lane: Lane, token: int) -> float:
    return fmean(
        request.token_times[token] - request.arrived_at for request in lane.requests if request.token_times
    )


def _window(testing: Testing) -> Iterator[Case]:
    for condition, rate, lengths in (
        ("light traffic", 0.5, "chat"),
        ("heavy traffic, equal answers", 40, "equal"),
        ("heavy traffic, uneven answers", 40, "chat"),
    ):
        traffic = {"rate": rate, "lengths": lengths, "requests": 4 if rate < 1 else 5}
        alone, windowed = _race(testing, "no batching", "dynamic window", **traffic)
        before, after = _mean_s(alone, 0), _mean_s(windowed, 0)
        note = f"First token {duration(after)}, against {duration(before)}"
        yield Case(condition, windowed.tokens_per_s / alone.tokens_per_s, note, after > _NOTICEABLE * before)


WINDOW = Rule(
    claim="A 10 ms batching window buys throughput for free",
    measure="Throughput, against no batching",
    unit="×",
    low=_NOTICEABLE,
    proviso="with no later first token",
    method="The same arrivals go through the small model with no batching and with a 10 ms window. Free "
    "means that the mean first token is at most 15% later.",
    mechanism="A window gathers only what arrives within it, and at a few requests a second that is "
    "nobody. Under load, batches form from the queue that built up during the last batch, so the gain is "
    "not the window's.",
    link="batching?policies=no batching&policies=dynamic window&rate=20",
    cases=_window,
)


def _continuous(testing: Testing) -> Iterator[Case]:
    for condition, rate, lengths, requests in (
        ("uneven answers, steady arrivals", 2, "chat", 8),
        ("uneven answers, all at once", 40, "chat", 10),
        ("equal answers, all at once", 40, "equal", 4),
    ):
        traffic = {"rate": rate, "lengths": lengths, "requests": requests, "batch_size": 4}
        static, continuous = (_mean_s(lane, -1) for lane in _race(testing, "static", "continuous", **traffic))
        yield Case(
            condition,
            static / continuous,
            f"A whole answer in {duration(continuous)}, against {duration(static)}",
        )


CONTINUOUS = Rule(
    claim="Continuous batching beats static batching",
    measure="How many times sooner the mean answer ends",
    unit="×",
    low=_NOTICEABLE,
    method="The same arrivals go through both policies, on the small model with four seats.",
    mechanism="Static batching loses time in waiting to fill, in making arrivals wait for the running "
    "batch, and in carrying finished requests. Equal requests that are all there at the start, as in an "
    "offline job, have none of these losses.",
    link="batching?lengths=chat",
    cases=_continuous,
)


def _prefix(testing: Testing) -> Iterator[Case]:
    for run in testing.finish(labs.prefix_reuse(testing.bench)):
        condition = f"{run.prefix_tokens:,} of {run.prompt_tokens:,} tokens shared"
        yield Case(condition, 100 * run.saving, f"{duration(run.reused_s)}, against {duration(run.cold_s)}")


PREFIX = Rule(
    claim="Prefix reuse saves up to 90%",
    measure="Time to first token saved",
    unit="%",
    low=90,
    method="Two prompts share a start and end in different questions of 20 tokens, on the small model. It "
    "holds where the whole 90% is reached.",
    mechanism="The saving is about the shared part's share of the prompt, and only of prefill. Decoding "
    "takes as long as ever, so a long answer sees little of it.",
    link="decoding?lab=Prefix reuse",
    cases=_prefix,
)


def _speculation(testing: Testing) -> Iterator[Case]:
    methods = {"lookup": "guessing from the prompt", "draft": "a draft model"}
    for task in ("copy a passage", "tell a story"):
        lab = labs.InLab[list[SpeculationRun]](
            testing.bench, "shortcuts:speculation", DecodingKnobs(task=task), (4,)
        )
        for run in testing.finish(lab):
            yield Case(
                f"{task}, {methods[run.method]}", run.speed_up, f"{run.acceptance:.0%} of guesses kept"
            )


SPECULATION = Rule(
    claim="Speculation speeds up decoding",
    measure="Decoding speed, against none",
    unit="×",
    low=_NOTICEABLE,
    method="The large model writes 40 tokens alone in its batch, with four guesses a step.",
    mechanism="It pays when guesses are cheap and usually right, and there is spare arithmetic to check "
    "them. This draft is over a third of its target's size. In production it is nearer a tenth.",
    link="decoding?lab=Speculation",
    cases=_speculation,
)


def _int8(testing: Testing) -> Iterator[Case]:
    formats = ("float32", "int8")
    lab = labs.InLab[list[PrecisionRun]](testing.bench, "shortcuts:precision", DecodingKnobs(), formats)
    exact, small = testing.finish(lab)
    for condition, before, after, unit in (
        ("memory", exact.weight_bytes / 1e6, small.weight_bytes / 1e6, " MB"),
        ("decoding time", 1000 / exact.decode_tokens_per_s, 1000 / small.decode_tokens_per_s, " ms a token"),
        ("prefill time", 1000 / exact.prefill_tokens_per_s, 1000 / small.prefill_tokens_per_s, " ms a token"),
        ("quality, as perplexity", exact.perplexity, small.perplexity, ""),
    ):
        yield Case(condition, 100 * (after / before - 1), f"{after:,.1f}{unit}, against {before:,.1f}")


INT8 = Rule(
    claim="int8 is free",
    measure="Worse than float32 by",
    unit="%",
    high=1,
    method="The small model in both formats. Perplexity is on 1,536 tokens of the handbook. Against 16 "
    "bits, the memory saved is at most half.",
    mechanism="Fewer bytes speed up decoding, which waits on memory. Prefill gains only if the hardware "
    "has int8 arithmetic and the activations are rounded too. Rounding costs some quality, and small "
    "models feel it most.",
    link="decoding?lab=Precision",
    cases=_int8,
)
