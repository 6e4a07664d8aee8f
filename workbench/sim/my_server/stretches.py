"""From a client's timings to equations in the step times.

A client never sees a step. But each step gives every running stream one token, so between an answer's first
token and its last, the server took exactly one step for each later token. The other requests' timings tell
what else those steps did: which streams ran beside it, and whose prompts were read.

    A    sent . . first | | | | | | | | last
    B               sent . . first | | | | | | last

A's eight steps held all of its own tokens, B's prompt, and three of B's tokens. A step's time is linear in
such counts, so each stretch of time is one linear equation. There are three kinds of stretch:

    an answer       from its first token to its last
    a lone prompt   from sending it to an idle server, to its first token
    a busy spell    from sending a request to an idle server, until the server is idle again

None of them includes a wait in a queue, so the queue is left as a fair test of the simulator.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.engine.work import Work
from workbench.sim.measured import MeasuredServer, StepTimes
from workbench.sim.my_server.loads import Load, Request, most_at_once
from workbench.sim.my_server.replay import replay

_BALANCING_ROUNDS = 200
_LIGHT_LOAD = 0.25  # the share of time spent reading prompts, below which few of them wait for another
_STEP, _REQUEST = (StepTimes._fields.index(name) for name in ("step", "request"))


class Equations(NamedTuple):
    counts: np.ndarray  # [stretches, the fields of StepTimes]
    seconds: np.ndarray  # [stretches]
    importance: np.ndarray  # [stretches]


def equations(load: Load, slots: int, token_budget: int) -> Equations:
    """Each kind of stretch weighs the same in each load, however many requests the load has."""
    if load.is_timed:
        timeline = _Timeline(load.requests, token_budget)
        kinds = [timeline.answers(), timeline.lone_prompts(), timeline.busy_spells()]
    else:
        kinds = _from_means(load, slots, token_budget)
    return joined(kinds)


def joined(parts: Sequence[Equations]) -> Equations:
    return Equations(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def most_streams(load: Load) -> int:
    """The most answers that were being written at once."""
    if not load.is_timed:
        return max(1, round(load.mean_streams))
    jitter_s = _jitter_s(load.requests)
    return most_at_once([one.first for one in load.requests], [one.last - jitter_s for one in load.requests])


def _jitter_s(requests: Sequence[Request]) -> float:
    """Tokens of one step reach the client a little apart. A third of a step still counts as together."""
    return float(np.percentile([one.tpot_s for one in requests if one.output > 1], 5)) / 3


def _counts(work: Work, steps: float = 0, requests: float = 0) -> np.ndarray:
    return np.array([steps, work.tokens, work.written, work.context, work.pairs, work.prompts, requests])


def _prompt_counts(request: Request, token_budget: int) -> np.ndarray:
    """With a step for each of its chunks."""
    work = Work.prefill(1, request.input, request.cached)
    chunks = np.ceil(work.tokens / token_budget)
    return _counts(work._replace(prompts=chunks), steps=chunks)


class _Timeline:
    """The server's work so far, at each moment when some answer began or ended."""

    def __init__(self, requests: Sequence[Request], token_budget: int) -> None:
        self._sent = np.array([one.sent for one in requests])
        self._first = np.array([one.first for one in requests])
        self._last = np.array([one.last for one in requests])
        self._later_tokens = np.array([one.output - 1 for one in requests])
        self._prompts = np.array([_prompt_counts(one, token_budget) for one in requests])

        # The moments, and which of them each answer began and ended at.
        jitter_s = _jitter_s(requests)
        moments = [-np.inf]
        for time in np.sort([*self._first, *self._last]):
            if time > moments[-1] + jitter_s:
                moments.append(time)
        self._moments = np.array([0, *moments[1:]])
        self._begins = np.searchsorted(self._moments, self._first, side="right") - 1
        self._ends = np.searchsorted(self._moments, self._last, side="right") - 1

        # What was done in the gap before each moment: first by the streams, and then by the prompts.
        streams = self._over_streams(np.ones(len(requests)))
        steps = self._steps(streams)
        clock = np.cumsum(steps)
        inputs = np.array([one.input for one in requests])
        halfway = clock - (steps - 1) / 2
        context = self._over_streams(inputs - clock[self._begins]) + streams * halfway
        tokens = steps * streams
        nothing = np.zeros(len(steps))
        done = np.stack([steps, tokens, tokens, steps * context, steps * context, nothing, nothing], axis=1)
        read = np.zeros_like(done)
        np.add.at(read, self._begins, self._prompts)
        read[streams > 0, _STEP] = 0  # those prompts rode in the streams' steps
        self._so_far = np.cumsum(done + read, axis=0)
        self.whole: np.ndarray = self._so_far[-1]

        # A busy spell opens with a request that finds all the earlier ones answered.
        answered_by = np.maximum.accumulate(self._last)
        self._opens = np.flatnonzero(self._sent >= np.array([0, *answered_by[:-1]]))

    def answers(self) -> Equations:
        kept = self._ends > self._begins
        counts = self._so_far[self._ends] - self._so_far[self._begins]
        return _weighed(counts[kept], (self._last - self._first)[kept])

    def lone_prompts(self) -> Equations:
        next_sent = np.array([*self._sent[1:], np.inf])
        lone = self._opens[next_sent[self._opens] >= self._first[self._opens]]
        counts = self._prompts[lone]
        counts[:, _REQUEST] = 1
        return _weighed(counts, (self._first - self._sent)[lone])

    def busy_spells(self) -> Equations:
        """A spell of one request is left out, since it is a lone prompt and an answer."""
        opens = self._opens
        shared = np.diff([*opens, len(self._sent)]) > 1
        before = np.minimum.reduceat(self._begins, opens) - 1
        counts = self._so_far[np.maximum.reduceat(self._ends, opens)] - self._so_far[before]
        counts[:, _REQUEST] = 1
        seconds = np.maximum.reduceat(self._last, opens) - self._sent[opens]
        return _weighed(counts[shared], seconds[shared])

    def _over_streams(self, values: np.ndarray) -> np.ndarray:
        """For the gap before each moment, the sum of a value over the answers then being written."""
        changes = np.zeros(len(self._moments) + 1)
        np.add.at(changes, self._begins + 1, values)
        np.add.at(changes, self._ends + 1, -values)
        return np.cumsum(changes)[:-1]

    def _steps(self, streams: np.ndarray) -> np.ndarray:
        """The steps in each gap. Begin with its length, and rescale until every answer has its own count."""
        steps = np.diff(self._moments, prepend=0) * (streams > 0)
        spans = self._ends > self._begins
        for _ in range(_BALANCING_ROUNDS):
            clock = np.cumsum(steps)
            have = clock[self._ends] - clock[self._begins]
            shortfall = np.zeros(len(have))
            shortfall[spans] = np.log(self._later_tokens[spans].clip(1) / have[spans])
            steps *= np.exp(self._over_streams(shortfall) / streams.clip(1))
        return steps


def _weighed(counts: np.ndarray, seconds: np.ndarray) -> Equations:
    """A longer stretch holds more steps, and so less noise. One or two cannot speak for a whole load."""
    return Equations(counts, seconds, seconds / max(seconds.sum(), 1e-9) * min(1, len(seconds) / 4))


def _from_means(load: Load, slots: int, token_budget: int) -> list[Equations]:
    """If every step takes the measured TPOT, a replay has about the real load's requests in each step."""
    measured = load.measured
    longest = max(one.input + one.output for one in load.requests)
    steady = MeasuredServer(StepTimes(step=measured.tpot_s), slots, token_budget, longest=longest)
    timeline = _Timeline(replay(load, steady), token_budget)
    answers = timeline.answers().counts
    mean_step = (answers / answers[:, [_STEP]]).mean(axis=0)
    known = [(mean_step, measured.tpot_s)]

    prompt = np.mean([_prompt_counts(one, token_budget) for one in load.requests], axis=0)
    prompt[_REQUEST] = 1
    if load.most_in_flight == 1:
        known.append((prompt, measured.ttft_s))
    elif load.was_ready_at_once:  # so the server was never idle
        known.append((timeline.whole, len(load.requests) / load.requests_per_s))
    elif load.mean_waiting < _LIGHT_LOAD:
        # It waits for half of the step in progress, if there is one, and shares its own with the streams.
        streams = _counts(Work.decode(load.mean_streams, longest))
        busy = 1 - np.exp(-load.mean_streams)
        known.append((prompt + streams + busy * mean_step / 2, measured.ttft_s))
    return [Equations(counts[None], np.array([seconds]), np.ones(1)) for counts, seconds in known]
