"""Confirm a plan in the background, and say what plans and the case study show."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from workbench.core.formatting import dollars, duration, quantity
from workbench.core.takeaway import Takeaway
from workbench.labs.background import experiment, report
from workbench.labs.cluster import turn_on_the_simulator
from workbench.sim.estimator.deepseek import INPUT_TOKENS, OUTPUT_TOKENS, THEIRS, Day
from workbench.sim.planner.advice import Advice, advise
from workbench.sim.planner.confirmation import Confirmation, confirm
from workbench.sim.planner.search import Search


class Verdict(NamedTuple):
    confirmation: Confirmation
    advice: Advice | None = None


@experiment
def confirm_plan(search: Search) -> Iterator[Verdict]:
    """If the cheapest plan is not confirmed, this goes on to look for one that is."""
    with turn_on_the_simulator():
        doing = "Simulating the plan"
        report(doing)
        confirmation = confirm(search.best, progress=lambda share: report(doing))
        yield Verdict(confirmation)
        if not confirmation.confirmed:
            doing = "Simulating other plans, to find one that meets the targets"
            yield Verdict(confirmation, advise(search, confirmation, lambda share: report(doing)))


def about_search(search: Search) -> Takeaway:
    best = search.best
    faster = search.twice_as_fast
    target = f"a TPOT target of {faster.knobs.slo_tpot_ms} ms"
    ratio = faster.best.dollars_per_hour / best.dollars_per_hour if faster.plans else math.inf
    if not faster.plans:
        price = f"No plan meets {target}, which is twice the speed."
    elif ratio <= 1:
        price = f"Twice the speed, {target}, would cost no more."
    else:
        cost = dollars(faster.best.dollars_per_hour)
        price = f"Twice the speed, {target}, would cost {ratio:.2f} times as much: {cost} per hour."
    reading = ""
    if best.prefill:
        reading = f" {best.prefill.gpus / best.gpus:.0%} of its GPUs only read prompts."
    return Takeaway(
        f"{price} At your own target, the cheapest is {best}, for "
        f"{dollars(best.dollars_per_hour)} per hour.{reading} It takes "
        f"{duration(best.tpot_s)} per output token, and what limits it is {best.limit}.",
        "A larger batch makes each token cheaper, but each user's stream slower. So state your targets for "
        "speed before you choose a GPU.",
        ratio,
        basis="estimated",
    )


def about_day(day: Day) -> Takeaway:
    sheet = day.sheet
    reading = sheet["prefill_nodes"]
    writing = sheet["decode_nodes"]
    return Takeaway(
        f"It takes {quantity(reading)} nodes (machines of eight GPUs) to read and {quantity(writing)} to "
        f"write. That costs {dollars(sheet['dollars_per_day'])} per day, where DeepSeek reports "
        f"{dollars(THEIRS['dollars_per_day'])}. "
        f"An output token takes {writing / OUTPUT_TOKENS / (reading / INPUT_TOKENS):.1f} times the GPU time "
        f"of an input token. The decode batch is limited by {day.limit}.",
        "Size prefill and decode separately, each from its own tokens per second. Spreading decode over many "
        "GPUs leaves each with few experts to read, and most of its memory free for the KV cache.",
        "reading" if reading > writing else "writing",
        basis="estimated",
    )
