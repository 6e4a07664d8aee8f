"""A mixture of experts, in place of a layer's one MLP.

The layer has many small MLPs, the experts. A router scores them all for each token, and only the best k run:

    scores     (tokens, experts)       x times the router's weights
    chosen     (tokens, k)             the best k, which differ from token to token and from layer to layer
    shares     (tokens, k)             a softmax over their scores
    outputs    (tokens, k, width)      what each chosen expert made of the token
    result     (tokens, width)         their mean, weighted by the shares

So a token pays in arithmetic for only a fraction of the weights. But all of them must stay in memory, and a
step must read every expert that any of its tokens picked. With even routing, a batch of B tokens reads
1 - (1 - k / experts)^B of them: for 8 of 32, a quarter alone, and 90% in a batch of 8.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from workbench.engine.kernels.linear import GroupedLinear, Picks

# Hears the experts that each row picked, best first, and their shares of its output.
Observer = Callable[[torch.Tensor, torch.Tensor], None]


@dataclass(frozen=True)
class Experts:
    router: torch.Tensor  # (experts, width). It is never rounded, as a small error can change a pick.
    gate_up: GroupedLinear
    down: GroupedLinear
    activation: Callable[[torch.Tensor], torch.Tensor]
    per_token: int

    def __call__(self, x: torch.Tensor, observe: Observer) -> torch.Tensor:
        # route
        scores = (x @ self.router.T).float()
        best_scores, chosen = scores.topk(self.per_token)
        shares = best_scores.softmax(dim=-1)
        observe(chosen, shares)

        # dispatch: group the picks by expert, so that each is read once for all the tokens that want it
        picks = Picks.of(chosen, len(self.router))
        hidden = self.activation(self.gate_up.multiply(x, picks))  # (tokens * k, an expert's hidden size)
        outputs = self.down.multiply(hidden, picks).view(len(x), self.per_token, -1)

        # combine: (tokens, 1, k) @ (tokens, k, width)
        combined = shares.to(x.dtype)[:, None] @ outputs
        return combined[:, 0]
