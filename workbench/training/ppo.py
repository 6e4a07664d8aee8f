"""Proximal policy optimisation: make the answers that scored well likelier, a small step at a time.

The reward model has only seen answers like the supervised model's. Far from those, it is guessing, and
an optimiser will find where it guesses high. The KL penalty charges each token for how much likelier it
has become, and so keeps the policy where the reward can be trusted.
"""

import torch
from torch import Tensor

from workbench.training.tiny import PAD, TinyModel, descend, log_probabilities

_CLIP = 0.2
_LAMBDA = 0.95
_EPOCHS = 2
_VALUE_WEIGHT = 0.1


def ppo_update(
    policy: TinyModel,
    reference: TinyModel,
    optimiser: torch.optim.Optimizer,
    rows: Tensor,
    prompt: int,
    scores: Tensor,
    kl_penalty: float,
) -> float:
    """Learn from sampled answers and their scores. Returns their mean KL from the reference, in nats."""
    written = rows[:, prompt:] != PAD
    with torch.no_grad():
        before, values = log_probabilities(policy, rows, prompt)
        kl = before - log_probabilities(reference, rows, prompt)[0]
        rewards = -kl_penalty * kl
        rewards[torch.arange(len(rows)), written.sum(1) - 1] += scores  # the score comes with the last token
        advantages = _advantages(rewards, values)
        returns = advantages + values
        advantages = (advantages - advantages[written].mean()) / (advantages[written].std() + 1e-6)

    for _ in range(_EPOCHS):
        now, values = log_probabilities(policy, rows, prompt)
        gain = clipped_gain(now, before, advantages)
        descend(optimiser, (_VALUE_WEIGHT * (values - returns) ** 2 - gain)[written].mean())
    return kl.sum(1).mean().item()


def clipped_gain(now: Tensor, before: Tensor, advantages: Tensor) -> Tensor:
    """Once a token's probability has moved by a fifth, moving it further gains nothing."""
    ratio = (now - before).exp()
    return torch.minimum(ratio * advantages, ratio.clamp(1 - _CLIP, 1 + _CLIP) * advantages)


def _advantages(rewards: Tensor, values: Tensor) -> Tensor:
    """Generalised advantage estimation: how much better than expected things went after each token."""
    surprises = rewards + torch.nn.functional.pad(values[:, 1:], (0, 1)) - values
    for at in reversed(range(surprises.shape[1] - 1)):
        surprises[:, at] += _LAMBDA * surprises[:, at + 1]
    return surprises
