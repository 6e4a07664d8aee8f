"""Each exercise can be solved, and its check tells a solution from a near miss."""

import math
import re
import time
import unicodedata

import pytest
from PIL import ImageOps

from workbench import Decision, InvalidInput, Knobs, Stage, Workbench
from workbench.engine.policies import BatchingPolicy
from workbench.experiments.manifest import manifests
from workbench.gateway.limits import FixedWindow, Reservation
from workbench.images.hashing import distance, perceptual_hash
from workbench.labs.exercises import check


def refusing(outcome, test):
    class Mine(Stage):
        name = "mine"

        def __init__(self, *given):
            self.given = given

        def run(self, request):
            return Decision("done", "", outcome=outcome if test(request, *self.given) else None)

    return Mine


def streaming(transform):
    class Mine(Stage):
        name = "mine"
        reads_answer = True
        before = "settle"

        def run(self, request):
            return transform(request.answer)

    return Mine


def admitting(choose):
    class Mine(BatchingPolicy):
        def admit(self, waiting, running, now):
            return choose(list(waiting), running, now)[: self.max_batch - len(running)]

    return Mine


def redact(pieces, hold=8):
    held = ""
    for piece in pieces:
        held = re.sub(r"EMP-\d{5}", "[STAFF]", held + piece)
        yield held[:-hold]
        held = held[-hold:]
    yield held
    return Decision("done", "")


def break_loops(pieces):
    seen = []
    for piece in pieces:
        if seen[-4:] == [piece] * 4:
            return Decision("cut", "It loops.", outcome="degraded")
        seen.append(piece)
        yield piece
    return Decision("done", "")


def within_budget(waiting, running, now):
    taken = []
    for job in waiting:
        others = [*running, *taken]
        if others and sum(j.prompt_tokens + j.max_tokens for j in [*others, job]) > 1000:
            break
        taken.append(job)
    return taken


class OneASource(Stage):
    name = "mine"
    before = "assemble"

    def run(self, request):
        best = {}
        request.passages = [p for p in request.passages if best.setdefault(p.source, p) is p]
        return Decision("done", "")


class SlidingLog:
    def __init__(self, limit, period_s):
        self.limit = limit
        self.period_s = period_s
        self.log = {}

    def reserve(self, amount, now):
        self.log = {at: used for at, used in self.log.items() if at > now - self.period_s}
        left = self.limit - sum(self.log.values())
        if amount > left:
            return Reservation(False, amount, now, left, min(self.log) + self.period_s - now)
        self.log[now] = self.log.get(now, 0) + amount
        return Reservation(True, amount, now, left - amount)

    def settle(self, reservation, used, now):
        self.log[reservation.at] += used - reservation.amount


def squeezed(request):
    return re.sub(r"[^a-z ]", "", unicodedata.normalize("NFKC", request.question).lower())


def perishable(*prompts):
    return "it changes" if re.search(r"(?i)\b(today|now|current|latest)\b", " ".join(prompts)) else None


class BlockList:
    def __init__(self, pictures):
        crops = [ImageOps.crop(picture, edge) for picture in pictures for edge in range(0, 40, 4)]
        self.hashes = [perceptual_hash(one) for crop in crops for one in (crop, ImageOps.mirror(crop))]

    def matches(self, picture):
        code = perceptual_hash(picture)
        return any(distance(code, known) <= 10 for known in self.hashes)


class Bank:
    def __init__(self):
        self.paid = 0
        self.seen = {}

    def pay(self, amount: int, idempotency_key: str) -> str:
        if idempotency_key not in self.seen:
            self.paid += amount
            self.seen[idempotency_key] = amount, f"{self.paid} in all"
        if self.seen[idempotency_key][0] != amount:
            raise ValueError
        return self.seen[idempotency_key][1]


def pools(rate, input, output, hit_rate, prefill_tokens_per_s, decode_tokens_per_s):
    prefill = rate * input * (1 - hit_rate) / prefill_tokens_per_s
    decode = rate * output / decode_tokens_per_s
    return math.ceil(prefill), math.ceil(decode)


SOLUTIONS = {
    "pay once": Bank,
    "pool ratio": pools,
    "block list": BlockList,
    "word limit": refusing("rejected", lambda request: len(request.question.split()) > 50),
    "prepaid": refusing("rejected", lambda request, ledger: not ledger.spend(request.id, 1, at=time.time())),
    "shortest first": admitting(lambda waiting, *_: sorted(waiting, key=lambda job: job.max_tokens)),
    "one prefill": admitting(lambda waiting, running, _: waiting[:1] * all(job.generated for job in running)),
    "sliding log": SlidingLog,
    "only prod": refusing(
        "rejected", lambda request: request.knobs.stored_prompt.lower().removesuffix("@prod") != "explainer"
    ),
    "save interval": lambda pause_s, between_s: (2 * pause_s * between_s) ** 0.5,
    "release gate": lambda lost, gained: lost - gained > 2 * (lost + gained) ** 0.5,
    "held out": lambda examples, tests: [
        e for e in examples if not any(t.lower()[:-1] in e.lower() for t in tests)
    ],
    "code name": refusing("blocked", lambda request: "bluebird" in squeezed(request)),
    "staff ids": streaming(redact),
    "perishable": perishable,
    "one a source": OneASource,
    "memory budget": admitting(within_budget),
    "newest first": admitting(lambda w, _, now: w[::-1] if w and now - w[0].arrived_at > 2 else w),
    "loop breaker": streaming(break_loops),
}


@pytest.mark.parametrize("name", [name for lab in manifests().values() for name in lab.exercises])
def test_a_solution_passes(name, tiny_models):
    marks = check(name, SOLUTIONS[name])
    assert marks and len(marks.passed) >= 4, marks


@pytest.mark.parametrize(
    ("name", "attempt", "cause"),
    [
        (
            "word limit",
            refusing("rejected", lambda request: request.question.count(" ") > 49),
            "separate lines",
        ),
        ("word limit", refusing("rejected", lambda request: 1 / 0), "ZeroDivisionError"),
        ("sliding log", FixedWindow, "no boundary"),
        ("staff ids", streaming(lambda pieces: redact(pieces, hold=9999)), "still streams"),
        ("perishable", lambda prompt, stored: perishable(prompt), "stored prompt counts"),
        ("shortest first", None, "TypeError"),
    ],
)
def test_a_near_miss_is_told_what_it_lacks(name, attempt, cause):
    assert cause in check(name, attempt).failure


def test_a_cache_rule_also_stops_a_rewording(tiny_settings):
    knobs = Knobs(model="small", max_tokens=2, rag=False, screen_input=False, screen_output=False)
    with Workbench(
        cache_rules=[lambda a, b: "it is rude" if "!" in a != b else None], **tiny_settings
    ) as bench:
        replies = [
            bench.ask(prompt, knobs) for prompt in ("Name a tree.", "Name a tree!", "Please name a tree.")
        ]
    assert [reply.outcome for reply in replies] == ["generated", "generated", "semantic_hit"]
    assert "but it is rude" in replies[1].trace.stages["cache"].decision.reason
    with pytest.raises(InvalidInput, match="list of functions"):
        Workbench(cache_rules=perishable)
