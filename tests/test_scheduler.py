"""The scheduler and the block allocator, with no model: a block "holds" the tokens that were read into it."""

from collections import Counter
from contextlib import suppress
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.core.errors import InvalidInput, Overloaded
from workbench.engine import policies
from workbench.engine.blocks import BLOCK_SIZE, BlockAllocator, hash_full_blocks
from workbench.engine.job import Job
from workbench.engine.policies import ChunkedPrefill, NoBatching
from workbench.engine.scheduler import Scheduler

POLICIES = st.builds(
    lambda kind, **options: kind(**options),
    st.sampled_from(
        [NoBatching, policies.StaticBatching, policies.DynamicWindow, policies.ContinuousBatching]
    ),
    max_batch=st.integers(1, 6),
    token_budget=st.none() | st.integers(1, 60),
    order=st.sampled_from(["first come", "priority", "fair share"]),
)
REQUESTS = st.fixed_dictionaries(
    {
        "tenant": st.sampled_from("ab"),
        "prompt": st.lists(st.sampled_from([[1] * 13, [2] * 16, [3]]), min_size=1, max_size=4),
        "answer": st.integers(1, 40),
        "lookahead": st.integers(0, 4),
        "pause": st.integers(0, 12),
        "cancel_after": st.none() | st.integers(0, 20),
    }
)


class Pretend:
    """Plays the engine's part, and checks at each step that every job sees its own tokens and no others."""

    def __init__(self, policy):
        self.scheduler = Scheduler(policy, BlockAllocator(block_count=8))
        self.steps = 0
        self.tokens = {}
        self.cancel_at = {}
        self.slots = {}

    def add(self, tenant, prompt, answer, lookahead, cancel_after):
        tokens = [token for part in prompt for token in part]
        job = Job(
            0, len(tokens), answer, self.steps / 10, tenant, priority=len(prompt) % 3, lookahead=lookahead
        )
        hash_full_blocks(job.block_hashes, tokens, tenant)
        self.scheduler.add(job)
        self.tokens[job] = tokens
        self.cancel_at[job] = cancel_after and self.steps + cancel_after

    def step(self):
        scheduler = self.scheduler
        self.steps = self.steps + 1
        slices = scheduler.schedule(now=self.steps / 10)
        assert len(scheduler.running) <= scheduler.policy.max_batch
        assert sum(piece.tokens for piece in slices) <= (scheduler.policy.token_budget or 10**9)
        holders = Counter(block for job in scheduler.running for block in job.block_table)
        assert len(holders) == scheduler.blocks.block_count - scheduler.blocks.free_blocks
        assert not any(job.block_table for job in scheduler.queue.jobs)

        for piece in slices:
            self.read(piece, holders)
        for job, tokens in list(self.tokens.items()):
            if len(tokens) == job.prompt_tokens + job.max_tokens or self.cancel_at[job] == self.steps:
                del self.tokens[job]
                scheduler.finish(job)

    def read(self, piece, holders):
        job = piece.job
        tokens = self.tokens.get(piece.job, [])

        def slot(position):
            return job.block_table[position // BLOCK_SIZE], position % BLOCK_SIZE

        # Of any drafts, the first is right and the rest are wrong.
        written = piece.writes * min(2, piece.end - job.length + 1)
        tokens += [2] * written
        for position in range(piece.start, piece.end):
            assert holders[slot(position)[0]] == 1, "a shared block was written"
            self.slots[slot(position)] = (
                (job.tenant, tokens[: position + 1]) if position < len(tokens) else None
            )
        hash_full_blocks(job.block_hashes, tokens, job.tenant)
        self.scheduler.advance(piece, written)
        if not job.padding:
            assert job.generated <= job.max_tokens
            assert all(
                self.slots[slot(at)] == (job.tenant, tokens[: at + 1])
                for at in range(job.num_computed_tokens)
            )


@pytest.mark.slow
@settings(max_examples=250)
@given(POLICIES, st.lists(REQUESTS, min_size=3, max_size=12))
def test_every_job_ends_and_no_block_is_leaked_or_wrongly_shared(policy, requests):
    engine = Pretend(policy)
    for request in requests:
        engine.add(**{name: value for name, value in request.items() if name != "pause"})
        for _ in range(request["pause"]):
            engine.step()
    while engine.tokens:
        assert engine.steps < 10_000
        engine.step()
    assert engine.scheduler.blocks.free_blocks == engine.scheduler.blocks.block_count


def serve_one(scheduler, now):
    (piece,) = scheduler.schedule(now)
    scheduler.advance(piece, 1)
    scheduler.finish(piece.job)
    return piece.job


@given(
    order=st.sampled_from(["first come", "priority", "fair share"]),
    tenants=st.sampled_from([1, 3, 10**9]),
    flood=st.integers(1, 3),
)
def test_nobody_starves_under_an_endless_flood_of_higher_priority(order, tenants, flood):
    scheduler = Scheduler(NoBatching(order=order, max_queue=32), BlockAllocator(100))
    meek = [Job(-1, 50, 1, 0, "meek") for _ in range(2)]
    ids = count()
    for job in meek:
        scheduler.add(job)
    for tick in range(400):
        for _ in range(flood):
            with suppress(Overloaded):
                scheduler.add(Job(0, 10, 1, tick / 10, str(next(ids) % tenants), priority=2))
        serve_one(scheduler, tick / 10)
    assert all(job.generated for job in meek)


@pytest.mark.parametrize(
    ("order", "served"), [("first come", "aaabbc"), ("priority", "acaabb"), ("fair share", "abcaba")]
)
def test_queue_orders(order, served):
    scheduler = Scheduler(NoBatching(order=order, ageing_s=2), BlockAllocator(100))
    for tenant, at in zip("aaabbc", (0, 1, 2, 3, 4, 4.5), strict=True):
        scheduler.add(Job(0, 10, 1, at, tenant, priority=2 * (tenant == "c")))
    assert "".join(serve_one(scheduler, 5).tenant for _ in served) == served


def test_a_window_opens_when_it_is_full_or_old():
    def starts(waiting, now):
        return len(policies.DynamicWindow(max_batch=3).admit([Job(0, 1, 1, 0)] * waiting, [], now))

    assert [starts(2, 0.009), starts(2, 0.01), starts(4, 0)] == [0, 2, 3]


def test_chunked_prefill_lets_a_newcomer_in_without_stalling_the_batch():
    scheduler = Scheduler(ChunkedPrefill(token_budget=32), BlockAllocator(100))
    scheduler.add(Job(1, 4, 50, arrived_at=0))
    scheduler.advance(scheduler.schedule(0)[0], 1)
    scheduler.add(Job(2, 500, 50, arrived_at=1))
    assert [(piece.job.id, piece.tokens) for piece in scheduler.schedule(1)] == [(1, 1), (2, 31)]


@pytest.mark.parametrize("options", [{"max_batch": 0}, {"token_budget": 0}, {"order": "random"}])
def test_an_impossible_policy_is_refused(options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        ChunkedPrefill(**options)
