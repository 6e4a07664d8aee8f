"""A transformer of about 100,000 weights, and what every experiment does with it: fit, sample and score.

It is a GPT in miniature, small enough to train on a CPU in seconds:

    tokens     (batch, time)
    x          (batch, time, width)         a token's embedding plus its position's. Each block adds to it.
    logits     (batch, time, vocabulary)    at each position, a score for every token that could come next
    scalars    (batch, time)                one more number, which a reward model and PPO make use of

A position attends only to those up to itself. So one pass over a text predicts every one of its tokens from
the ones before, and gives as many lessons as it has tokens. That is why training is parallel over time, while
sampling must go a token at a time.

Every way of training here is the same move, raising the log probability of some tokens. They differ in which:
all of a text (pre-training), a good answer (supervised tuning), or the model's own answers, in proportion to
how well they scored (reinforcement learning).
"""

import time
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from workbench.training.results import Phase

PAD = 0
END = 1
_HEADS = 4
_WARM_UP_STEPS = 10

Cache = dict[nn.Module, tuple[Tensor, Tensor]]  # each block's keys and values so far


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = ["<pad>", "<end>", *dict.fromkeys(words)]
        self._ids = {word: token for token, word in enumerate(self.words)}

    def encode(self, texts: Sequence[str]) -> Tensor:
        """A token for each word, padded to (texts, longest)."""
        rows = [[self._ids[word] for word in text.split()] for text in texts]
        longest = max(map(len, rows))
        return torch.tensor([row + [PAD] * (longest - len(row)) for row in rows])

    def decode(self, rows: Tensor) -> list[str]:
        return [" ".join(self.words[token] for token in row if token > END) for row in rows.tolist()]


class Mlp(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.up = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.Linear(4 * width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.down(functional.gelu(self.up(x)))
        return out


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.mlp: nn.Module = Mlp(width)

    def forward(self, x: Tensor, cache: Cache | None) -> Tensor:
        # attention. Queries, keys and values are each (batch, heads, time, head size).
        qkv = self.qkv(_normalised(x)).unflatten(-1, (3, _HEADS, -1))
        queries, keys, values = qkv.permute(2, 0, 3, 1, 4)
        if cache is not None:
            if self in cache:
                earlier_keys, earlier_values = cache[self]
                keys = torch.cat([earlier_keys, keys], dim=2)
                values = torch.cat([earlier_values, values], dim=2)
            cache[self] = keys, values
        needs_mask = queries.shape[2] > 1  # a lone new token may see everything
        attended = functional.scaled_dot_product_attention(queries, keys, values, is_causal=needs_mask)
        x = x + self.out(attended.transpose(1, 2).flatten(2))

        # MLP
        out: Tensor = x + self.mlp(_normalised(x))
        return out


class TinyModel(nn.Module):
    def __init__(self, vocabulary: int, width: int = 64, layers: int = 2, context: int = 48) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Embedding(context, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.head = nn.Linear(width, vocabulary, bias=False)
        self.scalar = nn.Linear(width, 1, bias=False)  # a reward model's score, or PPO's value
        for table in (self.tokens, self.positions):
            nn.init.normal_(table.weight, std=0.3)

    def forward(self, tokens: Tensor, cache: Cache | None = None) -> tuple[Tensor, Tensor]:
        """At each position, the next token's logits and a scalar."""
        start = 0
        if cache:
            cached_keys, _ = cache[self.blocks[0]]
            start = cached_keys.shape[2]
        x = self.tokens(tokens) + self.positions.weight[start : start + tokens.shape[1]]
        for block in self.blocks:
            x = block(x, cache)
        x = _normalised(x)
        return self.head(x), self.scalar(x)[..., 0]


def _normalised(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:])


def log_probabilities(model: TinyModel, rows: Tensor, prompt: int) -> tuple[Tensor, Tensor]:
    """Of each token after the first `prompt`, with the scalar from just before it.

    Both are (batch, time - prompt), and are 0 at padding.
    """
    logits, scalars = model(rows[:, :-1])
    # Position t predicts token t + 1.
    logits = logits[:, prompt - 1 :]
    scalars = scalars[:, prompt - 1 :]
    written = rows[:, prompt:]
    logprobs = logits.log_softmax(-1).gather(-1, written[..., None])[..., 0]
    is_padding = written == PAD
    return logprobs.masked_fill(is_padding, 0), scalars.masked_fill(is_padding, 0)


def next_token_loss(model: TinyModel, rows: Tensor, prompt: int = 1) -> Tensor:
    """Pre-training and supervised tuning share this loss. Tuning just leaves the prompt out of it."""
    logprobs, _ = log_probabilities(model, rows, prompt)
    token_count = (rows[:, prompt:] != PAD).sum()
    return -logprobs.sum() / token_count


@torch.no_grad()
def sample(
    model: TinyModel,
    prompts: Tensor,
    most: int,
    *,
    greedy: bool = False,
    steer: Callable[[Tensor, Tensor], Tensor] = lambda written, token: token,
) -> Tensor:
    """The prompts with their answers. `steer` sees what is written so far, and may overrule a token."""
    prompt_length = prompts.shape[1]
    rows = prompts
    unread = prompts  # the first pass is the prefill, and each later one decodes a token
    cache: Cache = {}
    ended = torch.zeros(len(prompts), dtype=torch.bool)
    while rows.shape[1] < prompt_length + most and not ended.all():
        logits, _ = model(unread, cache)
        logits = logits[:, -1]
        logits[:, PAD] = -torch.inf
        token = logits.argmax(-1) if greedy else torch.multinomial(logits.softmax(-1), 1)[:, 0]
        token = steer(rows[:, prompt_length:], token)
        token = token.masked_fill(ended, PAD)
        ended |= token == END
        unread = token[:, None]
        rows = torch.cat([rows, unread], dim=1)
    return rows


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    """One update. Clipping the gradient keeps a freak batch from undoing what has been learned."""
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 1.0)
    optimiser.step()


def fit(model: TinyModel, loss: Callable[[], Tensor], steps: int, rate: float, phase: Phase) -> Iterator[str]:
    """Adam, with a rate that warms up, holds, and then falls to nothing. Says how far it is now and then."""
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    began = time.perf_counter()
    for step in range(steps):
        warm_up = (step + 1) / _WARM_UP_STEPS
        decay = 2 * (1 - step / steps)
        optimiser.param_groups[0]["lr"] = rate * min(warm_up, 1, decay)
        value = loss()
        descend(optimiser, value)
        phase.losses.append(round(value.item(), 4))
        phase.seconds = time.perf_counter() - began
        if step % 20 == 0:
            yield f"{phase.name}: step {step} of {steps}"
