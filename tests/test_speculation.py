from collections import Counter
from random import Random

import pytest
import torch
from engines import BACKENDS, greedy_by_transformers, load, make_engine, reference, run, tokens
from support import save_tiny_llama

from workbench.core.errors import InvalidInput
from workbench.engine.messages import Sampling, Submit
from workbench.engine.policies import ChunkedPrefill
from workbench.engine.sampler import DraftToken, SampleRow, sample
from workbench.engine.speculation import propose_from_ngrams

WORDS = 4


def fits(counts, expected):
    """Pearson's chi-square test, at about the 0.1% level by the Wilson-Hilferty approximation."""
    draws = sum(counts.values())
    if any(expected[outcome] == 0 for outcome in counts):
        return False
    cells = [(counts[outcome], draws * p) for outcome, p in expected.items() if draws * p >= 5]
    freedom = len(cells)
    limit = freedom * (1 - 2 / (9 * freedom) + 3.09 * (2 / (9 * freedom)) ** 0.5) ** 3
    return sum((seen - due) ** 2 / due for seen, due in cells) < limit


@pytest.fixture(scope="module")
def pair(tmp_path_factory, small_folder):
    """A target and a draft that disagree, over so few words that every whole answer can be counted."""
    shape = {"vocab_size": WORDS, "initializer_range": 0.1, "bos_token_id": 0}
    return [save_tiny_llama(tmp_path_factory.mktemp("few"), small_folder, seed=s, **shape) for s in (1, 2)]


@pytest.mark.parametrize("certain", [False, True])
def test_checking_a_guess_keeps_the_distribution_and_trusting_it_would_not(certain):
    p = torch.tensor([0.5, 0.3, 0.2, 0.0])
    q = torch.tensor([0.1, 0.2, 0.4, 0.3])
    random = Random(0)
    drafts = [
        DraftToken(2) if certain else DraftToken(random.choices(range(4), q.tolist())[0], q)
        for _ in range(8000)
    ]
    chosen, _ = sample(
        p.log().repeat(8000, 1), [SampleRow(Sampling(1, 1.0), random, draft) for draft in drafts]
    )

    assert fits(Counter(chosen), dict(enumerate(p.tolist())))
    assert not fits(Counter(draft.token for draft in drafts), dict(enumerate(p.tolist())))
    kept = sum(token == draft.token for token, draft in zip(chosen, drafts, strict=True)) / 8000
    assert kept == pytest.approx(0.2 if certain else 0.5, abs=0.02)


@pytest.mark.parametrize("method", ["draft", "lookup"])
def test_whole_answers_follow_the_targets_distribution(pair, method):
    prompt = [0, 1, 2, 3, 1, 0, 2, 1, 3, 3, 1, 1]
    answers = torch.cartesian_prod(*[torch.arange(WORDS)] * 4)

    def distribution(folder):
        logits = reference(folder)(torch.tensor([prompt + answer for answer in answers.tolist()])).logits
        steps = (logits[:, len(prompt) - 1 : -1] / 0.9).softmax(-1).gather(2, answers[..., None])
        return dict(zip(map(tuple, answers.tolist()), steps.prod(dim=1)[:, 0].tolist(), strict=True))

    engine = make_engine(
        pair[0], ChunkedPrefill(max_batch=200, token_budget=4000, max_queue=9999), blocks=500
    )
    engine.draft_with(load(pair[1]))
    samplings = [Sampling(4, temperature=0.9, seed=seed, ignore_end=True) for seed in range(5000)]
    results = run(
        engine, [Submit(prompt, sampling, speculation=method, draft_tokens=2) for sampling in samplings]
    )

    kept = Counter(p.token == p.draft for outputs in results for p in outputs[:-1] if p.draft is not None)
    counts = Counter(tuple(tokens(outputs)) for outputs in results)
    assert min(kept[True], kept[False]) > 500
    assert fits(counts, distribution(pair[0])) and not fits(counts, distribution(pair[1]))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("method", ["draft", "lookup"])
def test_greedy_answers_are_unchanged_even_when_preempted_and_sharing_prefixes(pair, method, backend):
    prompts = [[0, 1, 3] * 6 + [n % WORDS, 1] * n for n in range(1, 6)]
    plain = [Submit(prompt, Sampling(50, ignore_end=True)) for prompt in prompts]
    expected = [tokens(outputs) for outputs in run(make_engine(pair[0], backend=backend), plain)]
    engine = make_engine(pair[0], ChunkedPrefill(token_budget=20), backend, blocks=9)
    engine.draft_with(load(pair[1], backend))
    results = run(engine, [Submit(r.prompt, r.sampling, prefix_owner="t", speculation=method) for r in plain])

    assert [tokens(outputs) for outputs in results] == expected
    assert sum(outputs[-1].preemptions for outputs in results) > 0
    assert any(piece.draft is not None for piece in results[0][:-1])


def test_a_perfect_draft_is_always_right_and_cannot_overrun_a_limit_or_a_stop_string(tiny_folder):
    engine = make_engine(tiny_folder, blocks=24)
    prompts = [list(range(100, 400)), list(range(500, 540))]
    engine.draft_with(load(tiny_folder))
    results = run(engine, [Submit(prompt, Sampling(43), speculation="draft") for prompt in prompts])

    assert [tokens(outputs) for outputs in results] == greedy_by_transformers(tiny_folder, prompts, 43)
    drafted = [piece for outputs in results for piece in outputs[:-1] if piece.draft is not None]
    assert len(drafted) > 50 and all(piece.token == piece.draft for piece in drafted)

    whole = "".join(piece.text for piece in results[1][:-1])
    stop = results[1][2].text
    *pieces, _ = run(engine, [Submit(prompts[1], Sampling(43, stop=(stop,)), speculation="draft")])[0]
    assert "".join(piece.text for piece in pieces) == whole[: whole.index(stop)]


def test_a_draft_with_another_vocabulary_is_refused(tiny_folder, pair):
    with pytest.raises(InvalidInput, match="vocabulary"):
        make_engine(tiny_folder).draft_with(load(pair[0]))


@pytest.mark.parametrize(
    ("text", "drafted"), [("abcdeab", "cde"), ("xabcyabdxab", "cya"), ("abcdb", ""), ("a", ""), ("aaa", "a")]
)
def test_lookup_continues_the_longest_latest_match(text, drafted):
    assert bytes(draft.token for draft in propose_from_ngrams(list(text.encode()), 3)).decode() == drafted
