"""Three ways to share one model's training between processes, written out on torch.distributed's collectives.

Training holds far more than the weights: a gradient for each, and Adam's two running averages. In float32
that is 16 bytes per weight, before any activations. With N processes, each holds:

                         weights    gradients    Adam's state    and they exchange
    data parallel        all        all          all             the gradients, once per step
    sharded optimiser    all        all          1/N             the gradients, and then the new weights
    tensor parallel      1/N        1/N          1/N             activations, in every layer

Two collectives do all the talking. All-reduce leaves every process with the sum of their tensors, and
all-gather leaves every process with all of them, end to end. Tensor parallelism here splits only the MLPs,
where Megatron also splits attention by heads.

Each does the single process's arithmetic in another order, so its weights differ only by rounding.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed, nn

from workbench.training.tiny import Mlp, TinyModel

_RATE = 3e-3


@dataclass
class Communicator:
    """The collectives, counted and timed. Their time includes waiting for the other process."""

    bytes: int = 0
    calls: int = 0
    seconds: float = 0.0

    def all_reduce(self, tensor: Tensor) -> Tensor:
        total = tensor.detach().clone(memory_format=torch.contiguous_format)
        return self._use(lambda: distributed.all_reduce(total), total)

    def all_gather(self, share: Tensor, dim: int = 0) -> Tensor:
        shares = share.new_empty(distributed.get_world_size(), *share.shape)
        self._use(lambda: distributed.all_gather(list(shares), share.detach().contiguous()), shares)
        return torch.cat(list(shares), dim)

    def _use(self, collective: Callable[[], object], tensor: Tensor) -> Tensor:
        began = time.perf_counter()
        collective()
        self.bytes += tensor.nbytes
        self.calls += 1
        self.seconds += time.perf_counter() - began
        return tensor


class OneProcess:
    def __init__(self, model: TinyModel) -> None:
        model.scalar.requires_grad_(False)
        self.model = model
        self.communicator = Communicator()
        self.weights = [weights for weights in model.parameters() if weights.requires_grad]
        self.optimiser = torch.optim.Adam(self.weights, _RATE)

    def step(self, batch: Tensor) -> float:
        loss = self._backward(batch)
        self.optimiser.step()
        return loss

    def whole_weights(self) -> Tensor:
        return nn.utils.parameters_to_vector(self.weights).detach()

    def _backward(self, batch: Tensor) -> float:
        self.model.zero_grad()
        logits, _ = self.model(batch[:, :-1])
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
        loss.backward()
        return loss.item()


class DataParallel(OneProcess):
    """Each process has the whole model, and reads its share of the batch. They average their gradients."""

    def step(self, batch: Tensor) -> float:
        loss, gradients = self._averaged_gradients(batch)
        sizes = [weights.numel() for weights in self.weights]
        for weights, gradient in zip(self.weights, gradients.split(sizes), strict=True):
            weights.grad = gradient.view_as(weights)
        self.optimiser.step()
        return loss

    def _averaged_gradients(self, batch: Tensor) -> tuple[float, Tensor]:
        loss = self._backward(_my_share(batch))
        # One large message costs far less than one for each matrix.
        gradients = [weights.grad.flatten() for weights in self.weights if weights.grad is not None]
        bucket = torch.cat([torch.tensor([loss]), *gradients])
        mean = self.communicator.all_reduce(bucket) / distributed.get_world_size()
        return mean[0].item(), mean[1:]


class ShardedOptimiser(DataParallel):
    """ZeRO stage 1. Each process keeps Adam's state for its share of the weights, and updates only that.

    On GPUs, a reduce-scatter would hand each its share of the gradient alone, for half the first exchange.
    """

    def __init__(self, model: TinyModel) -> None:
        super().__init__(model)
        self._flat = self.whole_weights()
        nn.utils.vector_to_parameters(self._flat, self.weights)  # which makes the weights views of it
        self.share = nn.Parameter(_my_share(self._flat))
        self.optimiser = torch.optim.Adam([self.share], _RATE)

    def step(self, batch: Tensor) -> float:
        loss, gradients = self._averaged_gradients(batch)
        self.share.grad = _my_share(gradients)
        self.optimiser.step()
        self.gather_weights()
        return loss

    def gather_weights(self) -> None:
        self._flat.copy_(self.communicator.all_gather(self.share))


class TensorParallel(OneProcess):
    """Every process reads the whole batch, and has only its share of each MLP."""

    def __init__(self, model: TinyModel) -> None:
        communicator = Communicator()
        for name, module in list(model.named_modules()):
            if isinstance(module, Mlp):
                model.set_submodule(name, _SplitMlp(module, communicator))
        super().__init__(model)
        self.communicator = communicator

    def whole_weights(self) -> Tensor:
        split_along: dict[Tensor, int] = {}
        for module in self.model.modules():
            if isinstance(module, _SplitMlp):
                split_along[module.up] = 0
                split_along[module.down] = 1
        whole: list[Tensor] = []
        for weights in self.weights:
            if weights in split_along:
                whole.append(self.communicator.all_gather(weights, split_along[weights]))
            else:
                whole.append(weights)
        return nn.utils.parameters_to_vector(whole).detach()


class _SplitMlp(nn.Module):
    """Megatron's split: each process has some of the hidden units, so only the two ends are exchanged.

    `up` is cut by rows to (hidden / N, width), and `down` by columns to (width, hidden / N). The activation
    between them treats each unit alone, so it needs nothing from the others. Each process ends with a part
    of the output's sum.
    """

    def __init__(self, whole: Mlp, communicator: Communicator) -> None:
        super().__init__()
        self._communicator = communicator
        self.up = nn.Parameter(_my_share(whole.up.weight).clone())
        self.down = nn.Parameter(_my_share(whole.down.weight, dim=1).clone())

    def forward(self, x: Tensor) -> Tensor:
        # Backward, the input's gradient is the sum of every process's part.
        x = x.view_as(x)  # a copy in name only, so that the hook sees this layer's gradient alone
        x.register_hook(self._communicator.all_reduce)

        # Forward, so is the output. A collective has no gradient, so a zero is added that has this part's.
        part: Any = nn.functional.gelu(x @ self.up.T) @ self.down.T
        total: Tensor = self._communicator.all_reduce(part) + (part - part.detach())
        return total


def _my_share(tensor: Tensor, dim: int = 0) -> Tensor:
    return tensor.detach().chunk(distributed.get_world_size(), dim)[distributed.get_rank()]
