"""A transformer of about 100,000 weights, and what every experiment does with it: fit, sample and score."""

import time
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from workbench.training.results import Phase

PAD = 0
END = 1
Cache = dict[nn.Module, tuple[Tensor, Tensor]]


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = ["<pad>", "<end>", *dict.fromkeys(words)]
        self._ids = {word: token for token, word in enumerate(self.words)}

    def encode(self, texts: Sequence[str]) -> Tensor:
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
        q, k, v = self.qkv(_normalised(x)).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        if cache is not None:
            if self in cache:
                k, v = (torch.cat(pair, dim=2) for pair in zip(cache[self], (k, v), strict=True))
            cache[self] = k, v
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=q.shape[2] > 1)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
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
        start = cache[self.blocks[0]][0].shape[2] if cache else 0
        x = self.tokens(tokens) + self.positions.weight[start : start + tokens.shape[1]]
        for block in self.blocks:
            x = block(x, cache)
        x = _normalised(x)
        return self.head(x), self.scalar(x)[..., 0]


def _normalised(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:])


def log_probabilities(model: TinyModel, rows: Tensor, prompt: int) -> tuple[Tensor, Tensor]:
    """Of each token after the first `prompt`, with the scalar from just before it. Padding gets 0."""
    logits, scalars = model(rows[:, :-1])
    written = rows[:, prompt:]
    chosen = logits[:, prompt - 1 :].log_softmax(-1).gather(-1, written[..., None])[..., 0]
    return chosen * (written != PAD), scalars[:, prompt - 1 :] * (written != PAD)


def next_token_loss(model: TinyModel, rows: Tensor, prompt: int = 1) -> Tensor:
    """Pre-training and supervised tuning share this loss. Tuning just leaves the prompt out of it."""
    return -log_probabilities(model, rows, prompt)[0].sum() / (rows[:, prompt:] != PAD).sum()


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
    rows = prompts
    unread = prompts
    cache = Cache()
    ended = torch.zeros(len(prompts), dtype=torch.bool)
    while rows.shape[1] < prompts.shape[1] + most and not ended.all():
        logits = model(unread, cache)[0][:, -1]
        logits[:, PAD] = -torch.inf
        token = logits.argmax(-1) if greedy else torch.multinomial(logits.softmax(-1), 1)[:, 0]
        unread = steer(rows[:, prompts.shape[1] :], token).masked_fill(ended, PAD)[:, None]
        rows = torch.cat([rows, unread], dim=1)
        ended = ended | (unread[:, 0] == END)
    return rows


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 1.0)
    optimiser.step()


def fit(model: TinyModel, loss: Callable[[], Tensor], steps: int, rate: float, phase: Phase) -> Iterator[str]:
    """Adam, with a rate that falls to nothing. Says how far it is now and then."""
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    began = time.perf_counter()
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 10, 1, 2 * (1 - step / steps))
        descend(optimiser, value := loss())
        phase.losses.append(round(value.item(), 4))
        phase.seconds = time.perf_counter() - began
        if step % 20 == 0:
            yield f"{phase.name}: step {step} of {steps}"
