"""Fine-tune with LoRA: freeze every weight W, and learn a thin pair so that a layer computes Wx + BAx.

    W    (out, in)      frozen
    A    (rank, in)     starts random
    B    (out, rank)    starts at zero, so training starts from the base model exactly

The bet is that the change which one task needs is simple, and so of low rank. Only the pairs need gradients
and optimiser state, and only they are stored: megabytes, where the model is hundreds. It saves far more
memory than time, since the gradient must still flow back through the frozen weights to reach the pairs.

The loss is the usual one, of predicting each next token, but counted only on the assistant's turns.
"""

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
import transformers
from safetensors.torch import load, save
from torch import Tensor, nn

from workbench.core.chat_template import ChatTemplate
from workbench.core.conversation import Message
from workbench.core.errors import InvalidInput
from workbench.engine.adapters import pair_names
from workbench.engine.config import read_config
from workbench.engine.devices import on_best_device
from workbench.engine.harness import Harness
from workbench.training.knobs import TuningKnobs
from workbench.training.results import Prepared, Stepped

MOST_TOKENS = 2_048
_RATE = 2e-3
_UNTAUGHT = -100  # the label of a token that adds nothing to the loss, as in transformers
_TOKENS_AT_ONCE = 1_024  # a larger batch is taken in parts, to bound memory
_MOST_VALIDATED = 32

Lines = Sequence[tuple[int, Sequence[Message], Sequence[bool]]]  # line number, messages, and which are taught


class _Row(NamedTuple):
    tokens: list[int]
    labels: list[int]


class LowRank(nn.Module):
    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.a = nn.Parameter(torch.randn(rank, frozen.in_features) / math.sqrt(frozen.in_features))
        self.b = nn.Parameter(torch.zeros(frozen.out_features, rank))

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.frozen(x) + x @ self.a.T @ self.b.T
        return out


def fine_tune(
    harness: Harness,
    source: str,
    training: Lines,
    validation: Lines,
    knobs: TuningKnobs,
    checkpoint: bytes | None,
) -> Iterator[str | Prepared | Stepped]:
    """A step's examples and rate depend on its number alone, so a resumed run is the same run."""
    # tokenise
    folder = harness.fetch(source)
    template = ChatTemplate(folder)
    config = read_config(folder)
    most = min(MOST_TOKENS, config.max_context)
    rows = [_tokenised(template, config.end_tokens, most, "training", *line) for line in training]
    held_out = [_tokenised(template, config.end_tokens, most, "validation", *line) for line in validation]
    per_epoch = math.ceil(len(rows) / knobs.batch_size)
    steps = knobs.epochs * per_epoch
    yield Prepared(steps, knobs.epochs * sum(len(row.tokens) for row in rows))

    # load the base model, freeze it, and attach the pairs
    transformers.logging.disable_progress_bar()
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    torch.manual_seed(knobs.seed)
    pairs = _attach_pairs(model, knobs)
    longest = sorted(rows, key=lambda row: len(row.tokens))[-knobs.batch_size :]
    # The trial is the step that needs most memory. Its gradient is cleared before the first real step.
    on_best_device(
        harness.settings,
        lambda settings: model.to(settings.device),
        lambda model: next(_losses(model, longest)).backward(),
    )
    optimiser = torch.optim.Adam(pairs.values())
    first_step = _restore(checkpoint, pairs, optimiser) if checkpoint else 0

    order: list[_Row] = []
    for step in range(first_step, steps):
        # take a batch, from an order that is shuffled for each epoch
        epoch, index = divmod(step, per_epoch)
        if index == 0 or step == first_step:
            order = random.Random(f"{knobs.seed} {epoch}").sample(rows, len(rows))
        batch = order[index * knobs.batch_size : (index + 1) * knobs.batch_size]

        # accumulate its gradient, a part at a time
        optimiser.zero_grad()
        loss = 0.0
        for part in _losses(model, batch):
            part.backward()
            loss += part.item()
            yield f"Step {step + 1} of {steps}"
        if not math.isfinite(loss):
            raise InvalidInput(f"The loss blew up at step {step + 1}. Lower the learning rate.")

        # update, at a rate that falls to nothing over the second half
        nn.utils.clip_grad_norm_(pairs.values(), 1.0)
        optimiser.param_groups[0]["lr"] = _RATE * knobs.rate_multiplier * min(1, 2 * (1 - step / steps))
        optimiser.step()

        # validate after each epoch, and report
        done = step + 1
        valid_loss = None
        if held_out and done % per_epoch == 0:
            with torch.no_grad():
                valid_loss = sum(part.item() for part in _losses(model, held_out[:_MOST_VALIDATED]))
        due = done % knobs.checkpoint_every == 0 and done < steps
        yield Stepped(
            done,
            loss,
            sum(len(row.tokens) for row in batch),
            valid_loss,
            checkpoint=_checkpoint(pairs, optimiser) if due else None,
            adapter=save({name: pair.data.cpu() for name, pair in pairs.items()}) if done == steps else None,
        )


def _attach_pairs(model: Any, knobs: TuningKnobs) -> dict[str, nn.Parameter]:
    model.requires_grad_(False)
    pairs: dict[str, nn.Parameter] = {}
    for number, layer in list(enumerate(model.model.layers))[-knobs.layers :]:
        for name, module in list(layer.named_modules()):
            if isinstance(module, nn.Linear):
                tuned = LowRank(module, knobs.rank)
                layer.set_submodule(name, tuned)
                a_name, b_name = pair_names(f"model.layers.{number}.{name}")
                pairs[a_name] = tuned.a
                pairs[b_name] = tuned.b
    return pairs


def _tokenised(
    template: ChatTemplate,
    end_tokens: frozenset[int],
    most: int,
    what: str,
    line: int,
    messages: Sequence[Message],
    taught: Sequence[bool],
) -> _Row:
    """Only the assistant's words are taught, and the token that ends them, or it would never stop."""
    tokens = template.encode(template.render(messages))
    labels = [_UNTAUGHT] * len(tokens)
    for turn in (turn for turn, wanted in enumerate(taught) if wanted):
        # The turn starts where the conversation before it stops matching, and runs to the next end token.
        prompt = template.encode(template.render(messages[:turn]))
        start = next((at for at, token in enumerate(prompt) if tokens[at] != token), len(prompt))
        end = next((at + 1 for at in range(start, len(tokens)) if tokens[at] in end_tokens), len(tokens))
        labels[start:end] = tokens[start:end]
    if end > most:
        raise InvalidInput(f"Line {line} of the {what} file has {end:,} tokens, and the limit is {most:,}.")
    return _Row(tokens[:end], labels[:end])


def _losses(model: Any, rows: Sequence[_Row]) -> Iterator[Tensor]:
    """Parts that add up to the mean loss of a taught token."""
    count = sum(label != _UNTAUGHT for row in rows for label in row.labels)
    size = max(1, _TOKENS_AT_ONCE // max(len(row.tokens) for row in rows))
    for start in range(0, len(rows), size):
        part = rows[start : start + size]
        # Padding comes last, where no real token attends to it.
        tokens = _padded([row.tokens[:-1] for row in part], 0).to(model.device)
        labels = _padded([row.labels[1:] for row in part], _UNTAUGHT).to(model.device)
        hidden = model.model(tokens, use_cache=False).last_hidden_state
        # Logits are (tokens, vocabulary), the largest tensor of all, so only taught tokens get them.
        is_taught = labels != _UNTAUGHT
        logits = model.lm_head(hidden[is_taught])
        yield nn.functional.cross_entropy(logits, labels[is_taught], reduction="sum") / count


def _padded(rows: Sequence[list[int]], padding: int) -> Tensor:
    return nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, padding)


def _checkpoint(pairs: dict[str, nn.Parameter], optimiser: torch.optim.Adam) -> bytes:
    """Weights alone are not enough: Adam's averages and its count of steps shape the next update."""
    tensors = {}
    for name, weights in pairs.items():
        tensors[f"{name}/weights"] = weights.data.cpu()
        for part, tensor in optimiser.state[weights].items():
            tensors[f"{name}/{part}"] = tensor.cpu()
    return save(tensors)


def _restore(checkpoint: bytes, pairs: dict[str, nn.Parameter], optimiser: torch.optim.Adam) -> int:
    saved = load(checkpoint)
    state = {}
    for number, (name, weights) in enumerate(pairs.items()):
        weights.data.copy_(saved[f"{name}/weights"])
        state[number] = {part: saved[f"{name}/{part}"].clone() for part in ("step", "exp_avg", "exp_avg_sq")}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return int(state[0]["step"])
