"""Three ways to share one model's training between processes, written out on torch.distributed's collectives.

Each does the single process's arithmetic in another order, so each ends with the same weights.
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

    def add_up(self, tensor: Tensor) -> Tensor:
        total = tensor.detach().clone(memory_format=torch.contiguous_format)
        return self._use(lambda: distributed.all_reduce(total), total)

    def gather(self, share: Tensor, dim: int = 0) -> Tensor:
        shares = share.new_empty(distributed.get_world_size(), *share.shape)
        self._use(lambda: distributed.all_gather(list(shares), share.detach().contiguous()), shares)
        return torch.cat(list(shares), dim)

    def _use(self, collective: Callable[[], object], tensor: Tensor) -> Tensor:
        began = time.perf_counter()
        collective()
        self.bytes = self.bytes + tensor.nbytes
        self.calls = self.calls + 1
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
        loss = nn.functional.cross_entropy(self.model(batch[:, :-1])[0].flatten(0, 1), batch[:, 1:].flatten())
        loss.backward()
        return loss.item()


class DataParallel(OneProcess):
    """Each process has the whole model, and reads its share of the batch. They average their gradients."""

    def step(self, batch: Tensor) -> float:
        loss, gradients = self._averaged_gradients(batch)
        for weights, gradient in zip(
            self.weights, gradients.split([w.numel() for w in self.weights]), strict=True
        ):
            weights.grad = gradient.view_as(weights)
        self.optimiser.step()
        return loss

    def _averaged_gradients(self, batch: Tensor) -> tuple[float, Tensor]:
        loss = self._backward(_my_share(batch))
        # One large message costs far less than one for each matrix.
        bucket = torch.cat(
            [torch.tensor([loss]), *(w.grad.flatten() for w in self.weights if w.grad is not None)]
        )
        mean = self.communicator.add_up(bucket) / distributed.get_world_size()
        return mean[0].item(), mean[1:]


class ShardedOptimiser(DataParallel):
    """ZeRO stage 1. Each process keeps Adam's state for its share of the weights, and updates only that.

    On GPUs, a reduce-scatter would hand each its share of the gradient alone, for half the first exchange.
    """

    def __init__(self, model: TinyModel) -> None:
        super().__init__(model)
        self._flat = self.whole_weights()
        nn.utils.vector_to_parameters(self._flat, self.weights)  # the model's weights are now views of it
        self.share = nn.Parameter(_my_share(self._flat))
        self.optimiser = torch.optim.Adam([self.share], _RATE)

    def step(self, batch: Tensor) -> float:
        loss, gradients = self._averaged_gradients(batch)
        self.share.grad = _my_share(gradients)
        self.optimiser.step()
        self.gather_weights()
        return loss

    def gather_weights(self) -> None:
        self._flat.copy_(self.communicator.gather(self.share))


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
        split = [module for module in self.model.modules() if isinstance(module, _SplitMlp)]
        dims = {weights: dim for mlp in split for weights, dim in ((mlp.up, 0), (mlp.down, 1))}
        whole = [self.communicator.gather(w, dims[w]) if w in dims else w for w in self.weights]
        return nn.utils.parameters_to_vector(whole).detach()


class _SplitMlp(nn.Module):
    """Megatron's split: each process has some of the hidden units, so only the two ends are exchanged."""

    def __init__(self, whole: Mlp, communicator: Communicator) -> None:
        super().__init__()
        self._communicator = communicator
        self.up = nn.Parameter(_my_share(whole.up.weight).clone())
        self.down = nn.Parameter(_my_share(whole.down.weight, dim=1).clone())

    def forward(self, x: Tensor) -> Tensor:
        x = x.view_as(x)  # a copy in name only, so that the hook sees this layer's gradient alone
        x.register_hook(self._communicator.add_up)
        part: Any = nn.functional.gelu(x @ self.up.T) @ self.down.T
        # The sum, with this part's gradient.
        total: Tensor = self._communicator.add_up(part) + (part - part.detach())
        return total


def _my_share(tensor: Tensor, dim: int = 0) -> Tensor:
    return tensor.detach().chunk(distributed.get_world_size(), dim)[distributed.get_rank()]
