from collections import Counter
from random import Random

import pytest
import torch
from engines import BACKENDS, greedy_by_transformers, make_engine, run, tokens
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from workbench.core.errors import InvalidInput, Overloaded
from workbench.engine import policies
from workbench.engine.messages import Finished, Sampling, Submit
from workbench.engine.policies import ChunkedPrefill
from workbench.engine.sampler import SampleRow, sample
from workbench.engine.text import TextStream

PROMPTS = [
    "The capital of France is",
    "def fibonacci(n):\n",
    "Batching helps because " * 45 + "and in the end",
    "你好，世界 🌍",
]


@pytest.fixture(scope="module")
def tokenizer(small_folder):
    return Tokenizer.from_file(str(small_folder / "tokenizer.json"))


@pytest.fixture(scope="module")
def by_transformers(small_folder, tokenizer):
    prompts = [tokenizer.encode(prompt).ids for prompt in PROMPTS]
    return prompts, greedy_by_transformers(small_folder, prompts, 16)


@pytest.mark.parametrize("backend", BACKENDS)
def test_real_model_matches_transformers_alone_and_in_a_mixed_batch(small_folder, by_transformers, backend):
    prompts, expected = by_transformers
    engine = make_engine(small_folder, ChunkedPrefill(token_budget=64), backend)
    greedy = [Submit(prompt, Sampling(16)) for prompt in prompts]

    assert [tokens(run(engine, [request])[0]) for request in greedy] == expected
    mixed = run(engine, [Submit(prompts[0], Sampling(30, temperature=1.3, seed=1)), *greedy], every=2)
    assert [tokens(outputs) for outputs in mixed[1:]] == expected
    assert max(piece.batch_size for piece in mixed[1][:-1]) >= 4


@pytest.mark.parametrize("backend", BACKENDS)
def test_preempted_requests_resume_with_the_same_tokens(tiny_folder, backend):
    prompts = [list(range(100 + n, 120 + 3 * n)) for n in range(6)]
    engine = make_engine(tiny_folder, ChunkedPrefill(token_budget=24), backend, blocks=10)
    results = run(engine, [Submit(prompt, Sampling(40)) for prompt in prompts])

    assert sum(outputs[-1].preemptions for outputs in results) > 0
    assert [tokens(outputs) for outputs in results] == greedy_by_transformers(tiny_folder, prompts, 40)


@pytest.mark.parametrize(
    ("policy", "pads"),
    [
        (policies.NoBatching(), False),
        (policies.StaticBatching(max_batch=3, window_s=0.05), True),
        (policies.DynamicWindow(max_batch=3), True),
        (policies.ContinuousBatching(max_batch=3), False),
        (ChunkedPrefill(max_batch=3, token_budget=8, order="fair share"), False),
    ],
)
def test_a_policy_changes_when_tokens_come_but_not_which(tiny_folder, policy, pads):
    requests = [Submit(list(range(50, 60 + 9 * n)), Sampling(3 + 7 * n), prefix_owner="t") for n in range(5)]
    expected = [tokens(run(make_engine(tiny_folder), [request])[0]) for request in requests]
    engine = make_engine(tiny_folder, policy)
    phases = set()

    assert [tokens(outputs) for outputs in run(engine, requests, phases=phases)] == expected
    assert ("padding" in phases) == pads
    assert engine.scheduler.blocks.free_blocks == engine.scheduler.blocks.block_count


@pytest.mark.parametrize("backend", BACKENDS)
def test_prefixes_are_reused_by_their_owner_alone_and_change_no_token(tiny_folder, backend):
    engine = make_engine(tiny_folder, backend=backend)
    shared = list(range(100, 170))

    def ask(prompt, owner):
        (outputs,) = run(engine, [Submit(prompt, Sampling(20), prefix_owner=owner)])
        assert [tokens(outputs)] == greedy_by_transformers(tiny_folder, [prompt], 20)
        return tokens(outputs), outputs[-1].cached_tokens

    answer, cached = ask(shared, "ann")
    assert cached == 0
    assert ask([*shared, 7], "ann")[1] == 64
    assert ask([*shared, *answer, 7], "ann")[1] == 80  # the next turn of a chat
    assert ask(shared[:64], "ann")[1] == 48  # the last token is always read
    assert ask([9, *shared[1:]], "ann")[1] == ask(shared, "bob")[1] == ask(shared, None)[1] == 0


def test_the_queue_is_bounded_and_keeps_deadlines(tiny_folder):
    now = [0.0]
    engine = make_engine(tiny_folder, policies.NoBatching(max_queue=2), clock=lambda: now[0])
    for job_id, patience in enumerate((1, 1, 60)):
        engine.add(job_id, Submit([5], Sampling(3), queue_timeout_s=patience))
        if job_id == 0:
            engine.step()
    with pytest.raises(Overloaded, match="queue is full"):
        engine.add(9, Submit([5], Sampling(3)))

    now[0] = 5.0
    outputs = [output for _ in range(9) for output in engine.step().outputs]
    ends = {job_id: output.reason for job_id, output in outputs if isinstance(output, Finished)}
    assert ends == {0: "length", 1: "expired", 2: "length"}


def test_cancelling_a_preempted_request_leaves_the_other_whole(tiny_folder):
    engine = make_engine(tiny_folder, blocks=4)
    prompts = [list(range(100, 130)), list(range(200, 230))]
    for job_id, prompt in enumerate(prompts):
        engine.add(job_id, Submit(prompt, Sampling(30)))
    outputs = [output for _ in range(5) for output in engine.step().outputs]
    assert engine.cancel(1).preemptions == 1
    while engine.busy:
        outputs += engine.step().outputs

    survivor = tokens([output for job_id, output in outputs if job_id == 0])
    assert [survivor] == greedy_by_transformers(tiny_folder, prompts[:1], 30)


def test_a_seed_repeats_whatever_shares_the_batch(tiny_folder):
    engine = make_engine(tiny_folder)
    seeded, other = (
        Submit([5, 6, 7], Sampling(12, temperature=0.7, top_p=0.9, seed=seed)) for seed in (7, 8)
    )
    alone = tokens(run(engine, [seeded])[0])
    crowded = run(engine, [other, seeded, other])

    assert tokens(crowded[1]) == alone
    assert tokens(crowded[0]) != alone


@pytest.mark.parametrize(
    "extreme", [{"temperature": 1e-300}, {"temperature": 1.1e-5}, {"temperature": 1.0, "top_p": 0.0}]
)
def test_extreme_sampling_is_greedy(tiny_folder, extreme):
    plain, odd = run(
        make_engine(tiny_folder), [Submit([9], Sampling(8)), Submit([9], Sampling(8, **extreme))]
    )
    assert tokens(odd) == tokens(plain)


def test_sampling_follows_temperature_and_top_p():
    logits = torch.tensor([[0.1, 0.5, 0.3, 0.1]]).log() / 2
    draw = SampleRow(Sampling(1, temperature=0.5, top_p=0.75), Random(0))
    counts = Counter(sample(logits.repeat(4000, 1), [draw] * 4000)[0])
    assert set(counts) == {1, 2}
    assert counts[1] / 4000 == pytest.approx(0.5 / 0.8, abs=0.03)


@pytest.mark.parametrize("prompt", [[], [10**9], [-1], [5] * 9000, [5] * 400])
def test_a_bad_request_is_refused_and_its_batch_goes_on(tiny_folder, prompt):
    engine = make_engine(tiny_folder, blocks=20)
    engine.add(7, Submit([5, 6], Sampling(4)))
    with pytest.raises(InvalidInput):
        engine.add(8, Submit(prompt, Sampling(4)))
    outputs = [output for _ in range(4) for _, output in engine.step().outputs]
    assert (outputs[-1].reason, outputs[-1].output_tokens) == ("length", 4)


@pytest.mark.parametrize(("steps", "read", "written"), [(0, 0, 0), (1, 16, 0), (4, 40, 2)])
def test_cancelling_in_any_state_frees_memory_and_reports_the_work_done(tiny_folder, steps, read, written):
    engine = make_engine(tiny_folder, ChunkedPrefill(token_budget=16))
    engine.add(1, Submit(list(range(40)), Sampling(50)))
    for _ in range(steps):
        engine.step()
    finished = engine.cancel(1)

    assert (finished.reason, finished.prompt_tokens, finished.output_tokens) == ("cancelled", read, written)
    assert engine.scheduler.blocks.free_blocks == engine.scheduler.blocks.block_count
    assert not engine.busy
    assert engine.cancel(1) is None


def test_a_stop_string_ends_the_answer_before_it(tiny_folder):
    engine = make_engine(tiny_folder)
    pieces = [piece.text for piece in run(engine, [Submit([9], Sampling(12))])[0][:-1]]
    whole = "".join(pieces)
    stop = pieces[5][-2:] + pieces[6][:2]
    *stopped, finished = run(engine, [Submit([9], Sampling(12, stop=(stop,)))])[0]

    assert "".join(piece.text for piece in stopped) == whole[: whole.index(stop)]
    assert isinstance(finished, Finished) and finished.reason == "stop"


@given(
    text=st.text("ab \n你好世界🌍👩‍🔬é", max_size=30),
    stop=st.none() | st.text("ab \n好🌍", min_size=1, max_size=3),
)
def test_streamed_text_is_unbroken_and_leaks_no_part_of_a_stop_string(tokenizer, text, stop):
    stream = TextStream(tokenizer, [stop] if stop else [])
    pieces = []
    for token in tokenizer.encode(text).ids:
        if not stream.stopped:
            pieces.append(stream.push(token))
    assert "".join(pieces) + stream.flush() == (text.split(stop)[0] if stop else text)
