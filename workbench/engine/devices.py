"""Choose between the GPU and the CPU, by trying the GPU.

That torch sees a card does not mean that a model will run on it. The driver may be older than torch's CUDA,
torch may have no code for the card's architecture, or a browser may hold most of its memory. So a model is
loaded there and given a little real work before any request depends on it.
"""

import contextlib
import gc
import logging
from collections.abc import Callable
from typing import TypeVar

import torch

from workbench.core.errors import ModelUnavailable
from workbench.settings import Settings

Model = TypeVar("Model")

# CUDA's errors are all RuntimeErrors, but torch wraps those that arise while it starts CUDA.
_CARD_ERRORS = (RuntimeError, torch.cuda.DeferredCudaCallError)
# By words in the error, in lower case.
_REASONS = {
    "driver on your system is too old": "its driver is too old for this build of torch, and needs updating",
    "driver version is insufficient": "its driver is too old for this build of torch, and needs updating",
    "no kernel image": "this build of torch has no code for its architecture, which is too old or too new",
    "out of memory": "it has too little free memory for the model",
    "alloc_failed": "it has too little free memory for the model",
    "busy or unavailable": "another program has it to itself",
}


def on_best_device(
    settings: Settings, load: Callable[[Settings], Model], try_out: Callable[[Model], object]
) -> tuple[Model, str]:
    """The model, and if a GPU was passed over, why. `load` gets settings that name one device."""
    on_cpu = settings.model_copy(update={"device": "cpu"})
    card = _wanted_card(settings)
    if card is None:
        return load(on_cpu), ""

    def on_card() -> Model:
        _prepare(card)
        model = load(settings.model_copy(update={"device": str(card)}))
        try_out(model)
        return model

    try:
        return on_card(), ""
    except _CARD_ERRORS as error:
        reason = f"The GPU cannot be used: {_in_plain_words(error)}."
    _give_memory_back()  # not before now, since the error's traceback held the half-loaded model
    if settings.device != "auto":
        raise ModelUnavailable(f"{reason} Set WORKBENCH_DEVICE to auto or cpu.")
    model = load(on_cpu)  # if this fails too, the fault was the model's
    logging.getLogger("workbench").warning("%s The model runs on the CPU.", reason)
    return model, reason


def choose_device(settings: Settings) -> torch.device:
    """The device that the settings name. For "auto", the GPU if it can run a kernel at all."""
    if settings.device != "auto":
        return _wanted_card(settings) or torch.device("cpu")
    device, _ = on_best_device(settings, choose_device, lambda device: None)
    return device


def _wanted_card(settings: Settings) -> torch.device | None:
    # Not `is_available`, which hides a card whose driver is too old, and so the reason as well.
    if settings.device == "cpu" or (settings.device == "auto" and not torch.cuda.device_count()):
        return None
    card = torch.device("cuda" if settings.device == "auto" else settings.device)
    if (card.index or 0) >= torch.cuda.device_count():
        raise ModelUnavailable(
            f"WORKBENCH_DEVICE is {settings.device}, but torch finds no such GPU. Set it to cpu, "
            "or install torch's CUDA build with `python run.py --torch cuda`."
        )
    return card


def _prepare(card: torch.device) -> None:
    (torch.ones(1, device=card) + 1).item()  # most bad cards fail here, before any weights are read
    torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for each length, and every step has a new one


def _in_plain_words(error: Exception) -> str:
    for words, reason in _REASONS.items():
        if words in str(error).lower():
            return reason
    first_line = str(error).partition("\n")[0].rstrip(".")
    return f"a short trial on it failed ({first_line})"


def _give_memory_back() -> None:
    gc.collect()
    with contextlib.suppress(*_CARD_ERRORS):  # after some errors, CUDA refuses every call
        torch.cuda.empty_cache()
