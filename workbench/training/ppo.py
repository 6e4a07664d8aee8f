"""Proximal policy optimisation: make the answers that scored well likelier, a small step at a time.

The model being trained is the policy. It writes some answers, and each gets one score. Then, for each token:

    reward       minus the KL penalty, plus the answer's score if this is its last token
    value        the policy's own forecast, just before the token, of the rewards still to come
    advantage    how much better than that forecast things went

All are (answers, tokens). The update raises the probability of tokens with a positive advantage, and lowers
the rest. Sampling is slow, so the same answers are used more than once. But they say little about a policy
far from the one that wrote them, so the gain from moving any token's probability is clipped: hence proximal.

The reward model has only seen answers like the supervised model's. Far from those, it is guessing, and
an optimiser will find where it guesses high. The KL penalty charges each token for how much likelier it
has become than under that reference model, and so keeps the policy where the reward can be trusted.
"""

import torch
from torch import Tensor

from workbench.training.tiny import PAD, TinyModel, descend, log_probabilities

_CLIP = 0.2
_LAMBDA = 0.95  # at 0 an advantage trusts the next forecast wholly, and at 1 only the real rewards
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
    is_written = rows[:, prompt:] != PAD
    with torch.no_grad():
        # rewards
        old_logprobs, old_values = log_probabilities(policy, rows, prompt)
        reference_logprobs, _ = log_probabilities(reference, rows, prompt)
        kl = old_logprobs - reference_logprobs
        rewards = -kl_penalty * kl
        last_tokens = is_written.sum(1) - 1
        rewards[torch.arange(len(rows)), last_tokens] += scores

        # advantages, normalised so that the size of a step does not depend on the reward's scale
        advantages = _advantages(rewards, old_values)
        returns = advantages + old_values  # what the values should have been
        advantages = (advantages - advantages[is_written].mean()) / (advantages[is_written].std() + 1e-6)

    # update the policy and its forecasts together
    for _ in range(_EPOCHS):
        logprobs, values = log_probabilities(policy, rows, prompt)
        gain = clipped_gain(logprobs, old_logprobs, advantages)
        value_loss = (values - returns) ** 2
        loss = _VALUE_WEIGHT * value_loss - gain
        descend(optimiser, loss[is_written].mean())
    return kl.sum(1).mean().item()


def clipped_gain(now: Tensor, before: Tensor, advantages: Tensor) -> Tensor:
    """Once a token's probability has moved by a fifth, moving it further gains nothing."""
    ratio = (now - before).exp()
    return torch.minimum(ratio * advantages, ratio.clamp(1 - _CLIP, 1 + _CLIP) * advantages)


def _advantages(rewards: Tensor, values: Tensor) -> Tensor:
    """Generalised advantage estimation: how much better than expected things went after each token."""
    next_values = torch.nn.functional.pad(values[:, 1:], (0, 1))  # nothing is to come after the end
    advantages = rewards + next_values - values  # so far, each token's own surprise
    # A token also shares in the surprises after it, less and less the further off they are.
    for at in reversed(range(advantages.shape[1] - 1)):
        advantages[:, at] += _LAMBDA * advantages[:, at + 1]
    return advantages
