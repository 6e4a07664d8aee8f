"""From random weights to an aligned model, by InstructGPT's recipe for RLHF.

    pre-training         predict the next token of any text. It learns facts, but does not answer questions.
    supervised tuning    the same loss, on answers to questions. It answers, as well as the examples do.
    reward model         a copy learns to score an answer, from pairs in which a rater chose the better.
    PPO                  the model writes answers, and those that the reward model likes are made likelier.

The last two can take a model past its examples, since it is easier to judge an answer than to write one.
But the reward model only stands in for what the raters want. Push on it too hard, and its score climbs while
the answers get worse: reward hacking. So PPO is run twice here, without a KL penalty and with one.
"""

import copy
import random
import time
from collections.abc import Iterator
from statistics import fmean

import torch
from cachetools import LRUCache
from torch import Tensor

from workbench.engine.harness import Harness
from workbench.training import world
from workbench.training.knobs import TrainingKnobs
from workbench.training.ppo import ppo_update
from workbench.training.results import Alignment, Example, Phase, PpoRun
from workbench.training.tiny import PAD, TinyModel, Vocabulary, fit, next_token_loss, sample
from workbench.training.world import ANSWER_TOKENS, PROMPT_TOKENS

_WORDS = Vocabulary(world.WORDS)
_BATCH = 32
# So that turning the KL knob repeats only PPO.
_earlier: LRUCache[object, tuple[TinyModel, TinyModel, list[Phase]]] = LRUCache(4)


def align(harness: Harness, knobs: TrainingKnobs) -> Iterator[str | Alignment]:
    torch.manual_seed(knobs.seed)
    model = TinyModel(len(_WORDS.words))
    reward_model = TinyModel(len(_WORDS.words))
    result = Alignment(sum(weights.numel() for weights in model.parameters()))

    key = (knobs.seed, knobs.step_scale, knobs.pairs)
    if key not in _earlier:
        for doing in _before_ppo(model, reward_model, knobs, result.phases):
            yield result
            yield doing
        _earlier[key] = model, reward_model, result.phases
    model, reward_model, result.phases = _earlier[key]

    for penalty in dict.fromkeys((0.0, knobs.kl_penalty)):
        run = PpoRun(penalty)
        result.runs.append(run)
        for doing in _optimise(model, reward_model, knobs, run):
            yield result
            yield doing
    yield result


def _before_ppo(
    model: TinyModel, reward_model: TinyModel, knobs: TrainingKnobs, phases: list[Phase]
) -> Iterator[str]:
    rng = random.Random(knobs.seed)

    def pre_training_loss() -> Tensor:
        rows = _WORDS.encode([world.web_page(rng) for _ in range(_BATCH)])
        return next_token_loss(model, rows)

    def supervised_loss() -> Tensor:
        rows = _WORDS.encode([world.demonstration(rng) for _ in range(_BATCH)])
        return next_token_loss(model, rows, PROMPT_TOKENS)

    # pre-train, then tune
    steps = round(300 * knobs.step_scale)
    for name, loss in (("Pre-training", pre_training_loss), ("Supervised tuning", supervised_loss)):
        phase = Phase(name)
        phases.append(phase)
        yield from fit(model, loss, steps, 3e-3, phase)
        phase.examples = _examples(_answer(model, 3))

    # The reward model starts as a copy, so it already knows the language.
    phase = Phase("Reward model")
    phases.append(phase)
    reward_model.load_state_dict(model.state_dict())
    yield from _learn_reward(reward_model, _preferences(model, knobs.pairs), phase)
    with torch.no_grad():
        agrees = _margins(reward_model, _preferences(model, 400)) > 0
    phase.held_out_accuracy = agrees.float().mean().item()


def _preferences(model: TinyModel, count: int) -> Tensor:
    """Pairs of answers to one question, the better first: (pairs, 2, time). The true score is the rater."""
    prompts = _prompts(count).repeat_interleave(2, dim=0)
    rows = sample(model, prompts, ANSWER_TOKENS)
    scores = torch.tensor([example.score for example in _examples(rows)]).view(count, 2)
    first, second = scores.unbind(1)
    pairs = rows.view(count, 2, -1)
    ordered = torch.where((first > second)[:, None, None], pairs, pairs.flip(1))
    return ordered[first != second]  # a tie teaches nothing


def _learn_reward(reward_model: TinyModel, pairs: Tensor, phase: Phase) -> Iterator[str]:
    """Bradley and Terry's model: the chance of being preferred is the sigmoid of the gap in reward."""

    def loss() -> Tensor:
        batch = pairs[torch.randint(len(pairs), (_BATCH,))]
        return -torch.nn.functional.logsigmoid(_margins(reward_model, batch)).mean()

    steps = 3 * len(pairs) // _BATCH  # each pair is seen about three times
    return fit(reward_model, loss, steps, 1e-3, phase)


def _margins(reward_model: TinyModel, pairs: Tensor) -> Tensor:
    better, worse = _reward(reward_model, pairs.flatten(0, 1)).view(-1, 2).unbind(1)
    return better - worse


def _reward(reward_model: TinyModel, rows: Tensor) -> Tensor:
    """One number for each row: the sum of its answer's scalars. Larger models read only the last token's."""
    longest = int((rows != PAD).sum(1).max())
    rows = rows[:, :longest]
    scalars: Tensor = reward_model(rows)[1]
    return scalars.masked_fill(rows == PAD, 0)[:, PROMPT_TOKENS:].sum(1)


def _optimise(
    supervised: TinyModel, reward_model: TinyModel, knobs: TrainingKnobs, run: PpoRun
) -> Iterator[str]:
    torch.manual_seed(knobs.seed)
    policy = copy.deepcopy(supervised)
    began = time.perf_counter()
    optimiser = torch.optim.Adam(policy.parameters(), 5e-4, fused=True)
    with torch.no_grad():  # a reward has no scale of its own, so the supervised model's answers set one
        spread, usual = torch.std_mean(_reward(reward_model, _answer(supervised, 512)))

    for number in range(knobs.ppo_rounds):
        # sample, score and update
        rows = _answer(policy, 64)
        with torch.no_grad():
            rewards = (_reward(reward_model, rows) - usual) / spread
        kl = ppo_update(policy, supervised, optimiser, rows, PROMPT_TOKENS, rewards, run.kl_penalty)

        # measure. The true score goes on the chart, and never into the update.
        examples = _examples(rows)
        run.kl.append(kl)
        run.reward.append(rewards.mean().item())
        run.true_score.append(fmean(example.score or 0 for example in examples))
        run.examples = examples[:3]
        run.seconds = time.perf_counter() - began
        yield f"PPO with a KL penalty of {run.kl_penalty:g}: round {number + 1} of {knobs.ppo_rounds}"


def _prompts(count: int) -> Tensor:
    return _WORDS.encode([world.question(world.ANIMALS[n % len(world.ANIMALS)]) for n in range(count)])


def _answer(model: TinyModel, count: int) -> Tensor:
    return sample(model, _prompts(count), ANSWER_TOKENS)


def _examples(rows: Tensor) -> list[Example]:
    prompts = _WORDS.decode(rows[:, :PROMPT_TOKENS])
    answers = _WORDS.decode(rows[:, PROMPT_TOKENS:])
    return [
        Example(prompt, answer, world.true_score(prompt, answer))
        for prompt, answer in zip(prompts, answers, strict=True)
    ]
