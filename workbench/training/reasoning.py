"""Reinforcement learning on the last digit of a sum, which a program can check with no reward model.

A model does a fixed amount of work for each token, so a long sum will not fit in one. Written as running
totals, it does:

    question        7 8 4 6 _ _ _ _ ?
    at once         = 5
    with working    5 9 5 = 5            each total needs only the one before it, and one more term

The warm-up shows that way only some of the time. RL is told only right or wrong, and makes it a habit. The
method is GRPO: try each question several times, and make an attempt likelier by as much as it beat the mean
of its group. That mean does the job of PPO's value model. This is its core, without its clipping, its KL
penalty, or its division by the group's spread.

At serving time, effort is a cap on those hidden tokens.
"""

import copy
import itertools
import random
import time
from collections.abc import Iterator, Sequence
from statistics import fmean

import torch
from cachetools import LRUCache
from torch import Tensor

from workbench.engine.harness import Harness
from workbench.training.knobs import TrainingKnobs
from workbench.training.results import Effort, Example, Phase, Reasoning
from workbench.training.tiny import (
    END,
    PAD,
    TinyModel,
    Vocabulary,
    descend,
    fit,
    log_probabilities,
    next_token_loss,
    sample,
)

_TERMS = 8
_GROUP = 8  # attempts at each sum
_SHOWN_WORKING = 0.4  # the share of demonstrations that write out their totals
_WORDS = Vocabulary(["_", "?", "=", *map(str, range(10))])
_EQUALS = _WORDS.words.index("=")
_PROMPT = _TERMS + 1
_LONGEST_ANSWER = _TERMS + 3
BUDGETS = {"none": 0, "low": 2, "medium": 4, "high": _TERMS}
_earlier: LRUCache[object, tuple[TinyModel, Phase]] = LRUCache(4)

Sum = tuple[int, ...]


def learn_to_reason(harness: Harness, knobs: TrainingKnobs) -> Iterator[str | Reasoning]:
    torch.manual_seed(knobs.seed)
    model = TinyModel(len(_WORDS.words))
    result = Reasoning(Phase("Warm-up"))

    # warm up on demonstrations
    key = (knobs.seed, knobs.step_scale)
    if key not in _earlier:
        for doing in _warm_up(model, knobs, result.warm_up):
            yield result
            yield doing
        _earlier[key] = model, result.warm_up
    model, result.warm_up = copy.deepcopy(_earlier[key])

    # reinforce
    torch.manual_seed(knobs.seed)
    rng = random.Random(knobs.seed + 1)
    began = time.perf_counter()
    optimiser = torch.optim.Adam(model.parameters(), 2e-4, fused=True)
    for number in range(knobs.rl_rounds):
        right, thinking = _reinforce(model, optimiser, _sums(16, rng), knobs.token_penalty)
        result.accuracy.append(right)
        result.thinking.append(thinking)
        result.seconds = time.perf_counter() - began
        yield result
        yield f"RL: round {number + 1} of {knobs.rl_rounds}"

    # measure each level of effort, on sums that training never saw
    unseen = _sums(400, rng, held_out=True)
    result.efforts = [_measure(model, name, unseen) for name in BUDGETS]
    yield result


def _warm_up(model: TinyModel, knobs: TrainingKnobs, phase: Phase) -> Iterator[str]:
    rng = random.Random(knobs.seed)

    def demonstration(terms: Sum) -> str:
        totals = [total % 10 for total in itertools.accumulate(terms)]
        working = totals[1:] if rng.random() < _SHOWN_WORKING else []
        return f"{_question(terms)} {' '.join(map(str, working))} = {totals[-1]} <end>"

    def loss() -> Tensor:
        return next_token_loss(model, _WORDS.encode([demonstration(s) for s in _sums(64, rng)]), _PROMPT)

    return fit(model, loss, round(800 * knobs.step_scale), 5e-3, phase)


def _reinforce(
    model: TinyModel, optimiser: torch.optim.Optimizer, sums: Sequence[Sum], token_penalty: float
) -> tuple[float, float]:
    """One round of GRPO. Returns the share of right answers, and the mean length of the working."""
    attempts = [terms for terms in sums for _ in range(_GROUP)]
    rows = sample(model, _WORDS.encode([_question(terms) for terms in attempts]), _LONGEST_ANSWER)

    right, thinking = _mark(rows, attempts)
    rewards = (right - token_penalty * thinking).view(-1, _GROUP)  # (sums, group)
    # A group whose attempts all score the same teaches nothing.
    advantages = (rewards - rewards.mean(1, keepdim=True)).flatten()

    logprobs, _ = log_probabilities(model, rows, _PROMPT)
    descend(optimiser, -(advantages * logprobs.sum(1)).mean())
    return right.mean().item(), thinking.mean().item()


def _measure(model: TinyModel, effort: str, sums: Sequence[Sum]) -> Effort:
    def out_of_budget(written: Tensor, token: Tensor) -> Tensor:
        """Once the budget is spent, a row that is still thinking is made to answer."""
        if written.shape[1] < BUDGETS[effort]:
            return token
        is_thinking = (written != _EQUALS).all(1)
        return token.masked_fill(is_thinking, _EQUALS)

    def answer(prompts: Tensor) -> Tensor:
        return sample(model, prompts, _LONGEST_ANSWER, greedy=True, steer=out_of_budget)

    prompts = _WORDS.encode([_question(terms) for terms in sums])
    rows = answer(prompts)
    right, thinking = _mark(rows, sums)

    # Time them one by one, as a user would wait for them.
    began = time.perf_counter()
    alone = prompts[:40].split(1)
    for prompt in alone:
        answer(prompt)
    seconds = (time.perf_counter() - began) / len(alone)

    at = next(at for at, terms in enumerate(sums) if len(terms) == 6)
    example = Example(" + ".join(map(str, sums[at])), _WORDS.decode(rows[:, _PROMPT:])[at], right[at].item())
    billed = fmean((rows[:, _PROMPT:] != PAD).sum(1).tolist())
    return Effort(effort, len(sums), right.mean().item(), thinking.mean().item(), billed, seconds, example)


def _mark(rows: Tensor, sums: Sequence[Sum]) -> tuple[Tensor, Tensor]:
    """Whether each answer is right, and how many tokens came before it. The working is never checked."""
    right = []
    thinking = []
    for text, terms in zip(_WORDS.decode(rows[:, _PROMPT:]), sums, strict=True):
        working, _, answer = text.partition("=")
        right.append(answer.strip() == str(sum(terms) % 10))
        thinking.append(len(working.split()))
    has_ended = (rows == END).any(1)
    return (torch.tensor(right) & has_ended).float(), torch.tensor(thinking).float()


def _sums(count: int, rng: random.Random, *, held_out: bool = False) -> list[Sum]:
    """A tenth of all sums are never trained on."""
    sums: list[Sum] = []
    while len(sums) < count:
        terms = tuple(rng.choices(range(1, 10), k=rng.randint(2, _TERMS)))
        is_held_out = hash(terms) % 10 == 0
        if is_held_out == held_out:
            sums.append(terms)
    return sums


def _question(terms: Sum) -> str:
    blanks = ["_"] * (_TERMS - len(terms))
    return " ".join([*map(str, terms), *blanks, "?"])
