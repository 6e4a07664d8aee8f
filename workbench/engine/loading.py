"""Load a model the way that suits this hardware: device, kernels, number format and threads."""

import functools
import math
from dataclasses import replace
from pathlib import Path

import torch

from workbench.core.errors import ModelUnavailable
from workbench.engine.config import read_config
from workbench.engine.devices import choose_device, on_best_device
from workbench.engine.engine import Engine
from workbench.engine.kernels.jit.compiler import Compiler
from workbench.engine.kernels.linear import cpu_multiplies_bfloat16
from workbench.engine.kernels.native import compiler_for_this_cpu, native_kernels
from workbench.engine.kernels.portable import TorchKernels
from workbench.engine.kernels.quantise import GROUP
from workbench.engine.messages import Piece, Sampling, Submit
from workbench.engine.model import Llama
from workbench.engine.policies import ChunkedPrefill
from workbench.settings import Settings

_MOST_GPU_KV_BYTES = 16 * 2**30


def load_and_try(folder: Path, settings: Settings) -> Llama:
    """With device "auto", on the CPU if the model fails its trial on the GPU."""
    model, _ = on_best_device(settings, functools.partial(load_model, folder), try_a_few_tokens)
    return model


def load_model(folder: Path, settings: Settings, layers: int = 0) -> Llama:
    """With precision "auto", the fastest format here that keeps perplexity within 2% of float32's.

    With `layers`, only so many of the first, for a reader of their states.
    """
    config = read_config(folder)
    if layers:
        config = replace(config, layers=layers)
    device = choose_device(settings)
    precision = settings.precision
    if precision in ("int8", "int4") and not config.divides_into(GROUP):
        raise ModelUnavailable(f"{precision} needs a model whose widths are multiples of {GROUP}.")
    floats = precision if precision in ("float32", "bfloat16", "float16") else _fastest_float(device)

    if device.type == "cpu" and settings.kernels == "auto":
        exact = precision == "float32"
        native = native_kernels(config, getattr(torch, floats), exact, settings.home / "kernels")
        if native:
            return Llama(folder, native, "int8" if precision == "auto" else precision, writes=not layers)
    kernels = TorchKernels(config, device, getattr(torch, floats))
    return Llama(folder, kernels, floats if precision == "auto" else precision, writes=not layers)


def try_a_few_tokens(model: Llama) -> None:
    """Prefill, decode and sample, in an engine that is then thrown away."""
    engine = Engine(model, ChunkedPrefill(), 2 * model.block_bytes)
    sampling = Sampling(4, temperature=1, top_p=0.9, ignore_end=True, top_logprobs=0)
    engine.add(0, Submit([1, 2, 3], sampling))
    while engine.busy:
        pieces = [output for _, output in engine.step().outputs if isinstance(output, Piece)]
        # Some models overflow in float16, which raises no error and would be served as nonsense.
        if not all(math.isfinite(token.logprob) for piece in pieces for token in piece.logprobs):
            raise RuntimeError(f"the model's logits in {model.precision} were not finite")


def _fastest_float(device: torch.device) -> str:
    """Half the bytes are nearly twice as fast, but only on hardware that can multiply them."""
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    return "bfloat16" if cpu_multiplies_bfloat16() else "float32"


def int8_compiler(settings: Settings, device: torch.device) -> Compiler | None:
    """For a text encoder's layers. None if they are to stay as floats."""
    if device.type != "cpu" or settings.kernels != "auto" or settings.precision == "float32":
        return None
    return compiler_for_this_cpu(settings.home / "kernels")


def kv_cache_bytes(model: Llama, settings: Settings) -> int:
    """A GPU's is a share of what the weights have left, as the other model and the labs need some too."""
    asked = settings.kv_cache_mb * 2**20
    device = model.kernels.device
    if "kv_cache_mb" in settings.model_fields_set:
        return asked
    if settings.classroom:  # which has a larger batch
        asked *= 2
    if device.type != "cuda":
        return asked
    return max(asked, min(_MOST_GPU_KV_BYTES, torch.cuda.mem_get_info(device)[0] // 4))
