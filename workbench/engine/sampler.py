"""Choose the next token for every row of a step at once, and verify draft tokens on the way.

The model gives logits of shape (rows, vocabulary): a score for every token that could come next. Greedy
decoding takes the highest. Sampling draws from p = softmax(logits / temperature), after top-p has cut off
the long tail of unlikely tokens.

A draft token x, drawn from a proposer's distribution q, is accepted with probability min(1, p(x) / q(x)).
Otherwise a token is drawn from what p has beyond q. So the chance of ending with any token x is

    min(p(x), q(x))          it was drafted, and accepted
    + max(0, p(x) - q(x))    the draft was rejected, and it was drawn instead
    = p(x)

Speculation changes how soon an answer comes, and never what is likely to be said. With no draft, q is zero
and this is ordinary sampling. A greedy row needs no such care: its draft is kept if it is the highest.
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
    # greedy. On the CPU, NumPy finds a maximum ten times as fast as torch.
    if logits.is_cpu:
        tokens = torch.from_numpy(logits.float().numpy().argmax(axis=-1))
    else:
        tokens = logits.argmax(dim=-1)

    # sampled, for the rows that have a temperature
    distributions = {}
    rows = [row for row, draw in enumerate(draws) if not draw.greedy]
    if rows:
        sampled = [draws[row] for row in rows]
        p = _distributions(logits[rows], [draw.sampling for draw in sampled])
        if any(draw.draft for draw in sampled):
            tokens[rows] = _verify_drafts(p, sampled)
        else:
            tokens[rows] = _draw_from(p, sampled)
        distributions = dict(zip(rows, p, strict=True))
    return tokens.tolist(), distributions  # the step's one copy from device to host


def penalised(logits: torch.Tensor, draws: Sequence[SampleRow]) -> torch.Tensor:
    """Lower a token's logit once for being in the answer (presence), and once for each use (frequency)."""
    if not any(draw.used or draw.discouraged for draw in draws):
        return logits
    logits = logits.clone()
    for row, draw in enumerate(draws):
        used = torch.tensor(draw.used, dtype=torch.long, device=logits.device)
        tokens, counts = used.unique(return_counts=True)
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
        if draw.allowed:
            tokens = list(draw.allowed)
            kept = logits[row, tokens]
            logits[row] = -torch.inf
            logits[row, tokens] = kept
    return logits


def logprobs_of(
    tokens: list[int], logits: torch.Tensor, top: int, spell: Callable[[list[int]], bytes]
) -> list[TokenLogprob]:
    """Each chosen token's log probability, with the `top` likeliest that could have stood in its place."""
    logprobs = []
    for token, row in zip(tokens, logits.float().log_softmax(dim=-1).cpu(), strict=True):
        likeliest = row.topk(top).indices.tolist()
        others = tuple(TokenLogprob(spell([other]), float(row[other])) for other in likeliest)
        logprobs.append(TokenLogprob(spell([token]), float(row[token]), others))
    return logprobs


def _distributions(logits: torch.Tensor, samplings: Sequence[Sampling]) -> torch.Tensor:
    """Probabilities of shape (rows, vocabulary), after each row's own temperature and top-p."""
    rules = torch.tensor([(one.temperature, one.top_p) for one in samplings], device=logits.device)
    temperatures = rules[:, :1]
    p = torch.softmax(logits.float() / temperatures, dim=-1)

    # Keep the likeliest tokens until they add up to top_p, and always at least one.
    rows = [row for row, sampling in enumerate(samplings) if sampling.top_p < 1]
    if rows:
        top_p = rules[rows, 1:]
        ranked, order = p[rows].sort(descending=True)
        mass_before = ranked.cumsum(dim=-1)[:, :-1]
        ranked[:, 1:].masked_fill_(mass_before >= top_p, 0)
        ranked /= ranked.sum(dim=-1, keepdim=True)
        p[rows] = torch.zeros_like(ranked).scatter_(-1, order, ranked)  # back in the vocabulary's order
    return p


def _verify_drafts(p: torch.Tensor, draws: Sequence[SampleRow]) -> torch.Tensor:
    """Rejection sampling: for each row, its draft token or a correction."""
    q = torch.zeros_like(p)  # (rows, vocabulary)
    for row, draw in enumerate(draws):
        if draw.draft is None:
            continue
        if draw.draft.distribution is None:
            q[row, draw.draft.token].fill_(1)
        else:
            q[row] = draw.draft.distribution

    # Accept with probability p(x) / q(x). Each of these is (rows, 1).
    drafted = torch.tensor([[draw.draft.token if draw.draft else 0] for draw in draws], device=p.device)
    # A row with no draft draws no number for one, so its seed gives the same answer in any batch.
    uniform = torch.tensor([[draw.random.random() if draw.draft else 0.0] for draw in draws], device=p.device)
    q_of_draft = q.gather(1, drafted)
    p_of_draft = p.gather(1, drafted)
    accepted = (q_of_draft > 0) & (uniform * q_of_draft < p_of_draft)

    # Otherwise draw from the residual. It is never all zero, however p and q were rounded.
    residual = torch.maximum(p - q, p * 1e-12)
    corrections = _draw_from(residual, draws)
    return torch.where(accepted[:, 0], drafted[:, 0], corrections)


def _draw_from(weights: torch.Tensor, draws: Sequence[SampleRow]) -> torch.Tensor:
    """Lay each row's weights end to end, pick a point along them, and see whose stretch it is in."""
    cumulative = weights.cumsum(dim=-1)
    totals = cumulative[:, -1:]
    # Above zero, so that a token with no weight is never drawn.
    uniform = torch.tensor([[1 - draw.random.random()] for draw in draws], device=weights.device)
    tokens = torch.searchsorted(cumulative, totals * uniform)[:, 0]
    return tokens.clamp_(max=weights.shape[1] - 1)
