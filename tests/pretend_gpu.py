"""A GPU for machines that have none. The arithmetic is the CPU's, and the rules are CUDA's.

Inside `with pretend_gpu():`, torch finds one card. A tensor that is sent to it is an ordinary one whose
memory is noted as the card's, so its views are on the card too. Every torch call is checked as CUDA would:

    mixing        all of a call's tensors are on one device, except for CPU scalars, indices and copies
    NumPy         cannot read the card's memory, and nor can oneDNN or our compiled kernels
    generators    a CPU generator cannot fill a tensor on the card

The meta device would not do, since it has no values, and the engine reads each token that it writes.
This says nothing of a real card's kernels, rounding or speed. It holds only on the thread that entered it,
and does not see inside `backward`.
"""

import contextlib
import math
import weakref

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

CARD = torch.device("cuda:0")
CPU = torch.device("cpu")

_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "reshape_as"}
_TAKES_NO_CPU_SCALAR = {"cat", "concat", "stack", "gather", "index_select", "embedding", "searchsorted"}
_CPU_ONLY = {"numpy", "__array__", "data_ptr", "_reorder_linear_weight", "_linear_pointwise"}
_FROM_DATA = {"tensor", "as_tensor", "asarray"}


class PretendGpu(TorchFunctionMode):
    def __init__(self, memory_bytes, faults):
        super().__init__()
        self.calls = 0  # that ran on the card
        self._memory_bytes = memory_bytes
        self._faults = faults
        self._storages = weakref.WeakValueDictionary()

    @property
    def used_bytes(self):
        return sum(storage.nbytes() for storage in self._storages.values())

    def holds(self, tensor):
        with torch._C.DisableTorchFunction():
            return not tensor.is_mkldnn and tensor.untyped_storage()._cdata in self._storages

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = function.__name__
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, *args, **kwargs)
        if name in ("device", "_parse_to"):  # they only name a device
            return function(*args, **kwargs)

        tensors = _tensors_in((args, kwargs))
        if name in _FROM_DATA:
            tensors = tensors if torch.is_tensor(args[0]) else []  # a list is read through Python
        on_card = any(map(self.holds, tensors))
        if on_card:
            self._check(name, args, tensors)
        if name in _MAY_MIX or name == "__getitem__":
            on_card = self.holds(args[0])
        device = kwargs.get("device")
        if device is not None and torch.device(device).type != "meta":
            on_card = torch.device(device).type == "cuda"
            kwargs["device"] = CPU
        if on_card:
            self._launch(name, kwargs.get("generator"))

        result = function(*args, **kwargs)
        if name in _FROM_DATA and tensors and on_card != self.holds(result):
            result = result.clone()
        return (
            tree_map_only(torch.Tensor, self._allocated, result)
            if on_card and _tensors_in(result)
            else result
        )

    def _attribute(self, getter, tensor):
        value = getter(tensor)
        if not self.holds(tensor):
            return value
        if torch.is_tensor(value):  # such as its gradient
            return self._allocated(value)
        answers = {"device": CARD, "is_cuda": True, "is_cpu": False}
        return answers.get(getattr(getter.__self__, "__name__", ""), value)

    def _moved(self, name, tensor, *args, copy=False, **kwargs):
        if name in ("cpu", "cuda"):
            device, dtype = torch.device(name), None
        elif args and torch.is_tensor(args[0]):
            device, dtype = CARD if self.holds(args[0]) else CPU, args[0].dtype
        else:
            device, dtype, _, _ = torch._C._nn._parse_to(*args, **kwargs)
        if device is not None and device.type == "meta":
            return tensor.to(device, dtype)
        to_card = self.holds(tensor) if device is None else device.type == "cuda"
        if to_card:
            self._launch("to")
        moved = tensor.to(dtype or tensor.dtype, copy=copy or to_card != self.holds(tensor))
        return self._allocated(moved) if to_card else moved

    def _check(self, name, args, tensors):
        if name in _CPU_ONLY:
            raise TypeError(f"{name} cannot read a cuda:0 tensor. Use Tensor.cpu() first.")
        if name in ("__getitem__", "__setitem__"):
            mixes = self._index_mixes(*args)
        else:
            strays = [one for one in tensors if not self.holds(one)]
            is_in_place = name.endswith("_") and not name.endswith("__") and not self.holds(tensors[0])
            takes_scalars = name not in _TAKES_NO_CPU_SCALAR and not is_in_place
            mixes = name not in _MAY_MIX and any(one.dim() or not takes_scalars for one in strays)
        if mixes:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {name} got cuda:0 and cpu"
            )

    def _index_mixes(self, tensor, index, value=None):
        """CPU indices may pick from the card, but not the reverse. Assigning to a plain slice is a copy."""
        parts = index if isinstance(index, tuple) else (index,)
        pickers = [one for one in parts if isinstance(one, list) or (torch.is_tensor(one) and one.dim())]
        if not self.holds(tensor) and any(torch.is_tensor(one) and self.holds(one) for one in pickers):
            return True
        if not (pickers and torch.is_tensor(value) and value.dim()):
            return False
        return self.holds(value) != self.holds(tensor)

    def _launch(self, name, generator=None):
        self.calls += 1
        if message := self._faults.get(name):
            raise RuntimeError(message)
        if generator is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")

    def _allocated(self, tensor):
        storage = tensor.untyped_storage()
        is_counted = self._memory_bytes < math.inf and not self.holds(tensor)
        if is_counted and self.used_bytes + storage.nbytes() > self._memory_bytes:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {storage.nbytes()} bytes.")
        self._storages[storage._cdata] = storage
        return tensor


def _tensors_in(values):
    return [one for one in tree_leaves(values) if torch.is_tensor(one)]


@contextlib.contextmanager
def pretend_gpu(memory_bytes=math.inf, faults=None, bfloat16=True):
    """`faults` gives the error that a torch function raises on this card, by the function's name."""
    card = PretendGpu(memory_bytes, faults or {})
    total = min(memory_bytes, 2**30)
    answers = {
        "device_count": lambda: 1,
        "is_bf16_supported": lambda including_emulation=True: bfloat16,
        "mem_get_info": lambda device=None: (max(0, total - card.used_bytes), total),
        "memory_reserved": lambda device=None: card.used_bytes,
        "synchronize": lambda device=None: None,
    }
    with pytest.MonkeyPatch.context() as patch, card:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, answer)
        yield card
