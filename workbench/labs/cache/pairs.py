"""Pairs of prompts that do or do not deserve one answer, and what each kind of cache makes of them."""

import bisect
import random
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, get_args

from workbench.cache.rules import objection
from workbench.cache.verify import ENTAILMENT_THRESHOLD, mutual_entailment
from workbench.core.conversation import Message, estimate_tokens
from workbench.core.errors import InvalidInput
from workbench.core.formatting import counted, dollars
from workbench.core.resources import DATA
from workbench.core.takeaway import Takeaway
from workbench.core.trace import Usage
from workbench.experiments.running import note_progress
from workbench.gateway.meter import Work
from workbench.labs.background import Experiment, experiment, for_tab, report
from workbench.labs.cache.knobs import CacheKnobs, Verifier
from workbench.labs.cache.own_pairs import OwnPairs, Pair, PairsSource, load_pairs
from workbench.workers.models import Models

if TYPE_CHECKING:
    from pandas import DataFrame

    from workbench.bench import Workbench

TYPICAL = Usage(500, 200)  # the assumed size of a request
THRESHOLDS = [percent / 100 for percent in range(50, 101)]
_ENOUGH_NEAR_MISSES = 30
_LESSON = (
    "Two questions on one topic look alike to an embedding even when their answers differ. So let a low "
    "threshold find candidates, and have a second check, a verifier, decide."
)


@dataclass(frozen=True)
class Judged:
    pair: Pair
    cosine: float
    objection: str | None
    entailment: float
    source: str = ""  # where a user's own pair came from

    def hits(self, threshold: float, verifier: Verifier) -> bool:
        rules_object = "rules" in verifier and self.objection
        model_objects = "model" in verifier and self.entailment < ENTAILMENT_THRESHOLD
        return self.cosine >= threshold and not rules_object and not model_objects


class Rates(NamedTuple):
    """The share of each kind that hit, or None if the pairs have none of that kind."""

    rewordings: float | None
    near_misses: float | None


class Day(NamedTuple):
    hit_rate: float
    wrong_answers: float
    dollars_saved: float
    hours_saved: float


def read_pairs(name: str = "pairs") -> list[Pair]:
    pairs = []
    kind = ""
    for line in (DATA / "cache" / f"{name}.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            kind = line.strip("[]")
        elif " | " in line:
            stored, reworded, near_miss = line.replace(r"\n", "\n").split(" | ")
            pairs += [Pair(stored, reworded, True, kind), Pair(stored, near_miss, False, kind)]
    return pairs


def judge(pair: Pair, models: Models, source: str = "") -> Judged:
    stored, asked = models.embedder.embed(pair[:2])
    entailment = mutual_entailment(pair.stored, pair.asked, models.verifier)
    return Judged(pair, float(stored @ asked), objection(pair.asked, pair.stored), entailment, source)


def rates(judged: Sequence[Judged], threshold: float, verifier: Verifier) -> Rates:
    return curve(judged, verifier, [threshold])[0]


def curve(
    judged: Sequence[Judged], verifier: Verifier, thresholds: Sequence[float] = THRESHOLDS
) -> list[Rates]:
    """The rates at each threshold. One sort serves them all, so thousands of pairs still redraw quickly."""

    def shares_that_hit(*, same: bool) -> list[float | None]:
        some = [one for one in judged if one.pair.same == same]
        if not some:
            return [None] * len(thresholds)
        verified = sorted(one.cosine for one in some if one.hits(one.cosine, verifier))
        return [(len(verified) - bisect.bisect_left(verified, at)) / len(some) for at in thresholds]

    return list(map(Rates, shares_that_hit(same=True), shares_that_hit(same=False)))


def hit_rates(judged: Sequence[Judged]) -> "DataFrame":
    """A row for each verifier and threshold, with the share of each kind of pair that would hit."""
    from pandas import DataFrame  # slow to import

    rows = [
        {"pairs": whose(judged), "verifier": verifier, "threshold": threshold, **here._asdict()}
        for verifier in get_args(Verifier)
        for threshold, here in zip(THRESHOLDS, curve(judged, verifier), strict=True)
    ]
    return DataFrame(rows).astype({"rewordings": float, "near_misses": float})


def whose(judged: Sequence[Judged]) -> str:
    if judged and judged[0].source:
        return f"your {counted(len(judged), 'pair')} from {judged[0].source}"
    return f"the lab's {len(judged):,} model-written pairs"


@for_tab("Trade-off")
def Judging(  # notebooks call it by this name
    bench: "Workbench",
    knobs: CacheKnobs | None = None,
    pairs: "PairsSource | OwnPairs | None" = None,
    *,
    every: int = 1,
    tenant: str = "demo",
    scope: str = "",
) -> Experiment[list[Judged]]:
    """Every check runs on every pair once. Any threshold and verifier then only choose among the results.

    `pairs` are a path, a DataFrame or a list, and by default the lab's own. In those, rewordings and
    near-misses alternate, so an odd `every` takes a smaller sample of both.
    """
    if knobs is not None and not isinstance(knobs, CacheKnobs):
        raise InvalidInput("The second argument is a CacheKnobs. Give your own pairs as pairs=.")
    if not isinstance(every, int) or every < 1:
        raise InvalidInput(f"every must be a whole number, 1 or more, not {every!r}.")
    source, chosen = ("", read_pairs()) if pairs is None else load_pairs(pairs)
    shuffled = list(chosen[::every])
    random.Random(0).shuffle(shuffled)  # so that a run that is stopped has still checked a fair sample
    return _judge_each(bench, shuffled, source, tenant, scope)


@experiment
def _judge_each(
    bench: "Workbench", pairs: Sequence[Pair], source: str, tenant: str, scope: str
) -> Iterator[list[Judged]]:
    report("Loading the encoders")
    # The shipped pairs are the lab's own work. A user's are their tenant's.
    metered: AbstractContextManager[Work] = nullcontext(Work(0))
    if source:
        caller = bench.instruments.caller(tenant, scope)
        metered = bench.instruments.meter.bulk(caller, "embedding", _tokens_of(pairs))

    judged: list[Judged] = []
    with metered as work:
        for pair in pairs:
            judged.append(judge(pair, bench.instruments.models, source))
            note_progress(f"Checked {len(judged):,} of {len(pairs):,} pairs")
            try:
                yield list(judged)
            except GeneratorExit:  # a stop, which must not look like a failure: the work so far is billed
                break
        work.tokens = _tokens_of(pairs[: len(judged)])


def _tokens_of(pairs: Sequence[Pair]) -> int:
    return estimate_tokens([Message("user", text) for pair in pairs for text in (pair.stored, pair.asked)])


def record(bench: "Workbench") -> Experiment[list[Judged]]:
    return Judging(bench, CacheKnobs())


def a_day(judged: Sequence[Judged], knobs: CacheKnobs, price: float) -> Day | None:
    """None unless there are pairs of both kinds, since either alone would tell only half of the day."""
    here = rates(judged, knobs.threshold, knobs.verifier)
    if here.rewordings is None or here.near_misses is None:
        return None
    right = knobs.reworded / 100 * here.rewordings
    wrong = knobs.near_misses / 100 * here.near_misses
    hits = (right + wrong) * knobs.traffic
    return Day(right + wrong, wrong * knobs.traffic, hits * price, hits * knobs.answer_s / 3600)


def about_pairs(judged: Sequence[Judged], knobs: CacheKnobs, price: float) -> Takeaway:
    here = rates(judged, knobs.threshold, knobs.verifier)
    opening = f"On {whose(judged)}, " if judged[0].source else ""
    nearest_miss = max((one.cosine for one in judged if not one.pair.same), default=0)
    if here.near_misses is None:
        finding = "None is labelled as different, so they cannot show how many wrong answers would be served."
        return Takeaway(f"{opening}{here.rewordings:.0%} hit. {finding}", _LESSON)
    day = a_day(judged, knobs, price)
    if day is None:
        return Takeaway(
            f"{opening}{here.near_misses:.0%} hit, where any hit is a wrong answer. The nearest pair has a "
            f"similarity of {nearest_miss:.3f}. None is labelled as the same, so they cannot show what the "
            "cache would save.",
            _LESSON,
        )
    safely = rates(judged, nearest_miss + 1e-9, "none").rewordings or 0
    return Takeaway(
        f"{opening}{here.rewordings:.0%} of rewordings hit and so do {here.near_misses:.0%} of near-misses, "
        f"which in the assumed traffic saves {dollars(day.dollars_saved)} per day and serves "
        f"{counted(round(day.wrong_answers), 'wrong answer')}. A threshold alone that stopped every "
        f"near-miss would let {safely:.0%} of rewordings hit.{_caveat(judged)}",
        _LESSON,
        "yes" if safely > 0.5 else "no",
    )


def _caveat(judged: Sequence[Judged]) -> str:
    """The day's wrong answers are scaled up from the near-misses, so a handful can look safe by luck."""
    near_misses = sum(not one.pair.same for one in judged)
    if near_misses >= _ENOUGH_NEAR_MISSES:
        return ""
    return f" These figures are rough, with only {counted(near_misses, 'pair')} labelled as different."


def typical_price(bench: "Workbench") -> float:
    return float(bench.instruments.gauges.prices().large.cost(TYPICAL))
