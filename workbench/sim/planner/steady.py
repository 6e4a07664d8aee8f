"""One replica in a steady state: the request rate that a batch size stands for, and the latency with it.

By Little's law, a replica that has B streams in flight, each for output * TPOT seconds, is finishing
B / (output * TPOT) requests per second. It must also be reading that many new prompts, and where it does
that decides the latency:

- `mixing`: the replica reads them itself. In each step B / output requests end and as many begin, so that
  many prompts join the step, and every stream waits for them. A larger batch slows the TPOT twice over.
- `decoding` and `prefilling`: two pools. A decode step holds only streams, so the TPOT is that one step. The
  prefill pool is a queue, and its wait rises steeply as it nears full load.

TPOT is the time per output token, and TTFT the time to first token, here for nine requests in ten. A first
token is late if its prompt is long or its wait is, so TTFT has a tail of each kind.
"""

import functools
import math
from typing import NamedTuple

from workbench.engine.work import Work
from workbench.sim.machine import Machine
from workbench.sim.planner.knobs import PlannerKnobs
from workbench.sim.planner.lengths import answer_lengths, new_tokens, prompt_lengths

CHUNK_TOKENS = 8_192  # the most of one prompt in a step
_LATE_SHARE = 0.1


class Steady(NamedTuple):
    batch: int  # streams, or in a prefill pool prompts, in a step
    rate: float  # requests per second
    tpot_s: float
    ttft_s: float  # this pool's part of it


class _Delay(NamedTuple):
    mean_s: float
    late_s: float  # which one request in ten exceeds


def decoding(replica: Machine, knobs: PlannerKnobs, batch: int) -> Steady:
    """A request waits out the step in progress, and gets its first token from the next."""
    step_s = replica.step_s(streams(replica, knobs, batch))
    return Steady(batch, batch / (knobs.output * step_s), step_s, 2 * step_s)


def mixing(replica: Machine, knobs: PlannerKnobs, batch: int) -> Steady:
    """Chunks of prompts ride in decode steps, and every stream in such a step waits for them."""
    decodes = streams(replica, knobs, batch)
    chunks = _chunks(new_tokens(knobs))
    chunks_per_step = chunks * batch / knobs.output

    # With under one chunk per step, only that share of steps has one. With more, every step has several.
    together = max(1, chunks_per_step)
    plain_s = replica.step_s(decodes)
    mixed_s = replica.step_s(decodes.beside(_prompts(replica, knobs, together, chunks)))
    tpot_s = plain_s + min(1, chunks_per_step) * (mixed_s - plain_s)
    rate = batch / (knobs.output * tpot_s)

    # A prompt waits for the step in progress or for other prompts, and then takes a step for each chunk.
    prompt_s = chunks * (mixed_s - plain_s) / together
    unevenness = prompt_lengths(knobs, replica.max_context).unevenness
    queue = queue_wait(prompt_s, unevenness, busy=rate * prompt_s)
    waiting = _Delay(max(tpot_s, queue.mean_s), max(tpot_s, queue.late_s))
    return Steady(batch, rate, tpot_s, _late_sum_s(waiting, _reading(replica, knobs, chunks * mixed_s)))


def prefilling(replica: Machine, knobs: PlannerKnobs, batch: int, busy: float) -> Steady:
    """Prompts are read so many at a time, for this share of the time."""
    chunks = _chunks(new_tokens(knobs))
    reading_s = chunks * replica.step_s(_prompts(replica, knobs, batch, chunks))
    rate = busy * batch / reading_s
    replicas = max(1, knobs.rate / rate)
    unevenness = prompt_lengths(knobs, replica.max_context).unevenness
    waiting = queue_wait(reading_s / batch, unevenness, busy, replicas)
    ttft_s = _late_sum_s(waiting, _reading(replica, knobs, reading_s))
    if batch > 1:
        ttft_s += reading_s  # for the batch before its own
    return Steady(batch, rate, tpot_s=0, ttft_s=ttft_s)


def streams(replica: Machine, knobs: PlannerKnobs, batch: int) -> Work:
    """A stream is on average half-way through its answer, and long answers stay in the batch for longer."""
    unevenness = answer_lengths(knobs, replica.max_context).unevenness
    return Work.decode(batch, knobs.input + unevenness * knobs.output / 2)


def held_tokens(replica: Machine, knobs: PlannerKnobs) -> int:
    """The KV cache for each stream: a whole request, or more if a few long answers fill the batch."""
    return max(knobs.input + knobs.output, math.ceil(streams(replica, knobs, 1).context))


def alone_s(replica: Machine, knobs: PlannerKnobs, length: int) -> float:
    """The prefill of one prompt on an idle replica. No number of replicas brings its TTFT below this."""
    new = new_tokens(knobs, length)
    chunks = _chunks(new)
    return chunks * replica.step_s(_mean_chunk(Work.prefill(1, length, length - new), chunks))


@functools.lru_cache(maxsize=1_024)  # a search asks again at every batch size
def long_prefill_s(replica: Machine, knobs: PlannerKnobs) -> float:
    return alone_s(replica, knobs, prompt_lengths(knobs, replica.max_context).long)


def _reading(replica: Machine, knobs: PlannerKnobs, mean_s: float) -> _Delay:
    """A long prompt shares its steps as the mean one does, and has its own extra tokens to read."""
    extra_s = long_prefill_s(replica, knobs) - alone_s(replica, knobs, knobs.input)
    return _Delay(mean_s, mean_s + max(0, extra_s))


def _chunks(tokens: int) -> int:
    return math.ceil(tokens / CHUNK_TOKENS)


def _prompts(replica: Machine, knobs: PlannerKnobs, count: float, chunks: int) -> Work:
    """The mean chunk of each of so many prompts."""
    whole = Work.prefill(count, knobs.input, knobs.input - new_tokens(knobs))
    unevenness = prompt_lengths(knobs, replica.max_context).unevenness
    return _mean_chunk(whole._replace(pairs=whole.pairs * unevenness), chunks)


def _mean_chunk(whole: Work, chunks: int) -> Work:
    return whole._replace(tokens=whole.tokens / chunks, pairs=whole.pairs / chunks)


def queue_wait(service_s: float, unevenness: float, busy: float, servers: float = 1) -> _Delay:
    """The wait in a queue. Its tail is nearly exponential.

    Behind a balancer, an arrival waits only if every server is busy. That chance is Sakasegawa's estimate.
    The chance of waiting longer than t is then `waits` * exp(-t / `if_waiting_s`), which is solved for t.
    """
    waits = busy ** (math.sqrt(2 * (servers + 1)) - 1)
    if_waiting_s = unevenness * service_s / (2 * (1 - busy) * math.sqrt(servers))
    late_s = if_waiting_s * math.log(max(1, waits / _LATE_SHARE))
    mean_s = waits * if_waiting_s
    return _Delay(mean_s, max(mean_s, late_s))


def _late_sum_s(first: _Delay, second: _Delay) -> float:
    """Few requests are unlucky twice, so the two tails add in quadrature, as standard deviations do."""
    tail_s = math.hypot(first.late_s - first.mean_s, second.late_s - second.mean_s)
    return first.mean_s + second.mean_s + tail_s
