"""From random weights to an aligned model: pre-train, tune on demonstrations, learn a reward, then PPO."""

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
    judge = TinyModel(len(_WORDS.words))
    result = Alignment(sum(weights.numel() for weights in model.parameters()))
    if (key := (knobs.seed, knobs.step_scale, knobs.pairs)) not in _earlier:
        for doing in _before_ppo(model, judge, knobs, result.phases):
            yield from (result, doing)
        _earlier[key] = model, judge, result.phases
    model, judge, result.phases = _earlier[key]
    for penalty in dict.fromkeys((0.0, knobs.kl_penalty)):
        result.runs.append(run := PpoRun(penalty))
        for doing in _optimise(model, judge, knobs, run):
            yield from (result, doing)
    yield result


def _before_ppo(
    model: TinyModel, judge: TinyModel, knobs: TrainingKnobs, phases: list[Phase]
) -> Iterator[str]:
    rng = random.Random(knobs.seed)

    def pre_training_loss() -> Tensor:
        return next_token_loss(model, _WORDS.encode([world.web_page(rng) for _ in range(_BATCH)]))

    def supervised_loss() -> Tensor:
        rows = _WORDS.encode([world.demonstration(rng) for _ in range(_BATCH)])
        return next_token_loss(model, rows, PROMPT_TOKENS)

    for name, loss, steps in (
        ("Pre-training", pre_training_loss, 300),
        ("Supervised tuning", supervised_loss, 300),
    ):
        phases.append(phase := Phase(name))
        yield from fit(model, loss, round(steps * knobs.step_scale), 3e-3, phase)
        phase.examples = _examples(_answer(model, 3))

    phases.append(phase := Phase("Reward model"))
    judge.load_state_dict(model.state_dict())
    yield from _learn_reward(judge, _preferences(model, knobs.pairs), phase)
    with torch.no_grad():
        phase.held_out_accuracy = (_margins(judge, _preferences(model, 400)) > 0).float().mean().item()


def _preferences(model: TinyModel, count: int) -> Tensor:
    """Pairs of answers to one question, the better first. The true score stands in for a rater."""
    prompts = _prompts(count).repeat_interleave(2, dim=0)
    rows = sample(model, prompts, ANSWER_TOKENS)
    scores = torch.tensor([example.score for example in _examples(rows)]).view(count, 2)
    pairs = rows.view(count, 2, -1)
    ordered = torch.where((scores[:, 0] > scores[:, 1])[:, None, None], pairs, pairs.flip(1))
    return ordered[scores[:, 0] != scores[:, 1]]  # a tie teaches nothing


def _learn_reward(judge: TinyModel, pairs: Tensor, phase: Phase) -> Iterator[str]:
    """Bradley and Terry's model: the chance of being preferred is the sigmoid of the gap in reward."""

    def loss() -> Tensor:
        batch = pairs[torch.randint(len(pairs), (_BATCH,))]
        return -torch.nn.functional.logsigmoid(_margins(judge, batch)).mean()

    return fit(judge, loss, 3 * len(pairs) // _BATCH, 1e-3, phase)


def _margins(judge: TinyModel, pairs: Tensor) -> Tensor:
    better, worse = _reward(judge, pairs.flatten(0, 1)).view(-1, 2).unbind(1)
    return better - worse


def _reward(judge: TinyModel, rows: Tensor) -> Tensor:
    rows = rows[:, : int((rows != PAD).sum(1).max())]
    scalars: Tensor = judge(rows)[1]
    return (scalars * (rows != PAD))[:, PROMPT_TOKENS:].sum(1)


def _optimise(supervised: TinyModel, judge: TinyModel, knobs: TrainingKnobs, run: PpoRun) -> Iterator[str]:
    torch.manual_seed(knobs.seed)
    policy = copy.deepcopy(supervised)
    began = time.perf_counter()
    optimiser = torch.optim.Adam(policy.parameters(), 5e-4, fused=True)
    with torch.no_grad():  # a reward has no scale of its own, so the supervised model's answers set one
        spread, usual = torch.std_mean(_reward(judge, _answer(supervised, 512)))
    for number in range(knobs.ppo_rounds):
        rows = _answer(policy, 64)
        with torch.no_grad():
            rewards = (_reward(judge, rows) - usual) / spread
        run.kl.append(ppo_update(policy, supervised, optimiser, rows, PROMPT_TOKENS, rewards, run.kl_penalty))
        examples = _examples(rows)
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
    texts = zip(_WORDS.decode(rows[:, :PROMPT_TOKENS]), _WORDS.decode(rows[:, PROMPT_TOKENS:]), strict=True)
    return [Example(prompt, answer, world.true_score(prompt, answer)) for prompt, answer in texts]
