"""The vision encoder, as a service. It has a worker to itself, so that an image stalls no stream."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL.Image import Image, Resampling, new

from workbench.core.errors import ModelUnavailable
from workbench.core.pictures import Picture
from workbench.engine.config import VISION_FAMILY, read_json
from workbench.engine.cores import SpareCore
from workbench.engine.devices import choose_device
from workbench.engine.kernels.linear import Linear
from workbench.engine.kernels.native import compiler_for_this_cpu, integer_linear
from workbench.settings import Settings
from workbench.workers.protocol import Inbox, Send


class VisionEncoderService:
    facts = None

    @staticmethod
    def check(folder: Path) -> None:
        if (kind := read_json(folder / "config.json").get("model_type")) not in VISION_FAMILY:
            raise ModelUnavailable(
                f"This model's architecture is {kind}, and only SmolVLM's reads images here. Serve another "
                "with vLLM or Ollama, and set WORKBENCH_VISION_URL."
            )

    def __init__(self, folder: Path, settings: Settings) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._spare_core = SpareCore(settings)
        self._device = choose_device(settings)
        whole: Any = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
        self._encoder = whole.vision_model.to(self._device)
        self._connector = whole.connector.to(self._device)
        self._side = whole.config.vision_config.image_size
        may_round = (
            self._device.type == "cpu" and settings.kernels == "auto" and "float" not in settings.precision
        )
        compiler = compiler_for_this_cpu(settings.home / "kernels") if may_round else None
        for layer in self._encoder.encoder.modules():
            if compiler and isinstance(layer, torch.nn.Linear):
                rounded = integer_linear(compiler, layer.weight.data, 8, layer.bias.data)
                layer.forward = functools.partial(self._multiply, rounded)  # type: ignore[method-assign]
                del layer.weight

    def try_out(self) -> None:
        self._encode(new("RGB", (self._side, self._side)))

    def serve(self, inbox: Inbox, send: Send) -> None:
        while True:
            call_id, (picture, number) = inbox.get()
            send(call_id, self._encode(_tile(picture, number, self._side)))
            self._spare_core.give_back()

    @torch.inference_mode()
    def _encode(self, tile: Image) -> np.ndarray:
        """1,024 patches attend to each other, and then each 16 neighbours are merged into one token."""
        pixels = torch.from_numpy(np.array(tile)).permute(2, 0, 1)[None].to(self._device) / 127.5 - 1
        return np.asarray(self._connector(self._encoder(pixel_values=pixels).last_hidden_state)[0].cpu())

    def _multiply(self, linear: Linear, x: torch.Tensor) -> torch.Tensor:
        self._spare_core.check()
        return linear.multiply(x[0].contiguous())[None]


def _tile(picture: Picture, number: int, side: int) -> Image:
    """Row by row, and the whole picture last."""
    image = picture.pixels()
    (rows, columns) = picture.grid
    if number == rows * columns:
        return image.resize((side, side), Resampling.LANCZOS)
    (row, column) = divmod(number, columns)
    width = image.width / columns
    height = image.height / rows
    box = column * width, row * height, (column + 1) * width, (row + 1) * height
    return image.resize((side, side), Resampling.LANCZOS, box)
