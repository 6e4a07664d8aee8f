"""What each of the Experts lab's results shows."""

from collections.abc import Sized
from itertools import pairwise
from statistics import fmean, median

from workbench.core.formatting import counted, duration
from workbench.core.takeaway import Takeaway, Twin
from workbench.labs.experts.experiment import Batches, Load, Picks, share_if_even

_DEEPSEEK_V3 = 256, 8  # routed experts in a layer, and those that a token picks, from its config.json


def at_layer(layers: Sized, layer: int) -> int:
    return min(layer, len(layers)) - 1


def about_picks(picks: Picks, layer: int) -> Takeaway:
    at = at_layer(picks.chosen, layer)
    chosen = picks.chosen[at]
    used = len({expert for token in chosen for expert in token})
    finding = (
        f"In layer {at + 1}, {counted(len(chosen), 'token')} used {used} of the {picks.experts} experts."
    )
    kept = [len(set(before) & set(after)) for before, after in pairwise(chosen)]
    if kept:
        finding += f" A token shared {fmean(kept):.1f} of its {len(chosen[0])} with the token before it."
    lesson = (
        "Routing is decided for each token in each layer, and not for a request or a topic. So a mixture "
        "saves arithmetic, but every expert must stay in GPU memory."
    )
    return Takeaway(finding, lesson, used / picks.experts)


def imbalance(counts: list[int]) -> float:
    return max(counts) / fmean(counts)


def about_load(load: Load) -> Takeaway:
    typical = {kind: median(map(imbalance, layers)) for kind, layers in load.counts.items()}
    kind, layers = next(iter(load.counts.items()))
    ceiling = len(layers[0]) / load.per_token
    figures = " and ".join(f"{ratio:.1f} times its even share of {kind}" for kind, ratio in typical.items())
    return Takeaway(
        f"In the median layer, the busiest expert got {figures}. An expert that every token "
        f"picked would get {ceiling:g} times.",
        "With expert parallelism, each GPU holds a few experts, and a layer waits for the busiest. So "
        "servers measure the load, and give hot experts extra copies.",
        typical[kind],
    )


def about_batches(result: Batches) -> Takeaway:
    first = result.steps[0]
    last = result.steps[-1]
    eight = next((step.share_read for step in result.steps if step.batch == 8), None)
    figures = {
        f"Experts read at batch {step.batch}": (
            f"{step.share_read:.0%}",
            f"{share_if_even(step.batch, *_DEEPSEEK_V3):.0%}",
        )
        for step in result.steps
        if step.batch in (1, 8, last.batch)
    }
    return Takeaway(
        f"One request read {first.share_read:.0%} of the experts at each step, and a batch of {last.batch} "
        f"read {last.share_read:.0%}. A step went from {duration(first.seconds)} to "
        f"{duration(last.seconds)}.",
        "A mixture decodes like a small model only when it is nearly alone. In a busy server it reads almost "
        "all its weights at every step, so it needs a far larger batch than a dense model to share that "
        "cost.",
        eight,
        Twin(
            figures,
            "There the model is DeepSeek-V3, which picks 8 of 256, and its routing is assumed to be even. On "
            "this CPU a large batch also waits for arithmetic, which a GPU has to spare.",
        ),
    )
