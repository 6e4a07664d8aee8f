"""Choose the next token for every row of a step at once, and verify draft tokens on the way.

A draft token x, drawn from a proposer's distribution q, is accepted with probability min(1, p(x) / q(x)).
Otherwise a token is drawn from what p has beyond q. The two cases add up to exactly p, so speculation
changes how soon an answer comes, and never what is likely to be said. With no draft, q is zero and
this is ordinary sampling.
"""

import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import torch

from workbench.engine.messages import Sampling, TokenLogprob

_GREEDY_BELOW = 1e-5  # dividing by a smaller temperature only risks overflow


@dataclass(frozen=True)
class DraftToken:
    token: int
    distribution: torch.Tensor | None = None  # None if the draft was certain to be this token


@dataclass(frozen=True)
class SampleRow:
    """One row's rule. Each request has its own random numbers, so its batch cannot change its draws."""

    sampling: Sampling
    random: random.Random
    draft: DraftToken | None = None
    used: Sequence[int] = ()  # the answer so far, if that is penalised
    discouraged: tuple[int, ...] = ()
    allowed: Collection[int] = ()  # if there are any, no other token may be drawn

    @property
    def greedy(self) -> bool:
        return self.sampling.temperature < _GREEDY_BELOW


def sample(logits: torch.Tensor, draws: Sequence[SampleRow]) -> tuple[list[int], dict[int, torch.Tensor]]:
    """A token for each row, and the distribution of each row that was not greedy."""
    # On the CPU, NumPy finds a maximum ten times as fast as torch.
    tokens = (
        torch.from_numpy(logits.float().numpy().argmax(axis=-1)) if logits.is_cpu else logits.argmax(dim=-1)
    )
    distributions = {}
    if rows := [row for row, draw in enumerate(draws) if not draw.greedy]:
        sampled = [draws[row] for row in rows]
        p = _distributions(logits[rows], [draw.sampling for draw in sampled])
        tokens[rows] = _verify_drafts(p, sampled) if any(d.draft for d in sampled) else _draw_from(p, sampled)
        distributions = dict(zip(rows, p, strict=True))
    return tokens.tolist(), distributions  # the step's one copy from device to host


def penalised(logits: torch.Tensor, draws: Sequence[SampleRow]) -> torch.Tensor:
    if not any(draw.used or draw.discouraged for draw in draws):
        return logits
    logits = logits.clone()
    for row, draw in enumerate(draws):
        tokens, counts = torch.tensor(draw.used, dtype=torch.long, device=logits.device).unique(
            return_counts=True
        )
        penalty = counts * draw.sampling.frequency_penalty + draw.sampling.presence_penalty
        logits[row, tokens] -= penalty.to(logits.dtype)
        logits[row, list(draw.discouraged)] -= draw.sampling.discouragement
    return logits


def guided(logits: torch.Tensor, draws: Sequence[SampleRow]) -> torch.Tensor:
    """The logits, with no chance left for the tokens that a row does not allow."""
    if not any(draw.allowed for draw in draws):
        return logits
    logits = logits.clone()
    for row, draw in enumerate(draws):
        if tokens := list(draw.allowed):
            kept = logits[row, tokens]
            logits[row] = -torch.inf
            logits[row, tokens] = kept
    return logits


def logprobs_of(
    tokens: list[int], logits: torch.Tensor, top: int, spell: Callable[[list[int]], bytes]
) -> list[TokenLogprob]:
    logprobs = []
    for token, row in zip(tokens, logits.float().log_softmax(dim=-1).cpu(), strict=True):
        likeliest = (TokenLogprob(spell([t]), float(row[t])) for t in row.topk(top).indices.tolist())
        logprobs.append(TokenLogprob(spell([token]), float(row[token]), tuple(likeliest)))
    return logprobs


def _distributions(logits: torch.Tensor, samplings: Sequence[Sampling]) -> torch.Tensor:
    rules = torch.tensor([(s.temperature, s.top_p) for s in samplings], device=logits.device)
    p = torch.softmax(logits.float() / rules[:, :1], dim=-1)
    if rows := [row for row, sampling in enumerate(samplings) if sampling.top_p < 1]:
        # Keep the likeliest tokens until they add up to top_p, and always at least one.
        ranked, order = p[rows].sort(descending=True)
        ranked[:, 1:] *= ranked.cumsum(dim=-1)[:, :-1] < rules[rows, 1:]
        p[rows] = torch.zeros_like(ranked).scatter_(-1, order, ranked / ranked.sum(dim=-1, keepdim=True))
    return p


def _verify_drafts(p: torch.Tensor, draws: Sequence[SampleRow]) -> torch.Tensor:
    q = torch.zeros_like(p)
    for row, draw in enumerate(draws):
        if draw.draft and draw.draft.distribution is not None:
            q[row] = draw.draft.distribution
        elif draw.draft:
            q[row, draw.draft.token].fill_(1)
    drafted = torch.tensor([[draw.draft.token if draw.draft else 0] for draw in draws], device=p.device)
    # A row with no draft draws no number for one, so its seed gives the same answer in any batch.
    uniform = torch.tensor([[draw.random.random() if draw.draft else 0.0] for draw in draws], device=p.device)
    proposed = q.gather(1, drafted)
    kept = (proposed > 0) & (uniform * proposed < p.gather(1, drafted))
    beyond = torch.maximum(p - q, p * 1e-12)  # never all zero, however p and q were rounded
    return torch.where(kept[:, 0], drafted[:, 0], _draw_from(beyond, draws))


def _draw_from(weights: torch.Tensor, draws: Sequence[SampleRow]) -> torch.Tensor:
    cumulative = weights.cumsum(dim=-1)
    uniform = torch.tensor([[1 - draw.random.random()] for draw in draws], device=weights.device)
    return torch.searchsorted(cumulative, cumulative[:, -1:] * uniform)[:, 0].clamp_(max=weights.shape[1] - 1)
