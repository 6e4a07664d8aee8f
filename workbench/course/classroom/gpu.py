"""The doctor's check of the GPU. The trial is the worker's own, which every model has as it loads."""

import shutil
from typing import Literal

from workbench.core.errors import WorkbenchError
from workbench.settings import Settings
from workbench.workers.models import HostedModel


def examine_gpu(
    settings: Settings, chat_model: HostedModel
) -> tuple[Literal["ok", "warning", "failed"], str]:
    if settings.device == "cpu":
        return "ok", "not tried, since WORKBENCH_DEVICE is cpu"
    try:
        ready = chat_model.ready()
    except WorkbenchError as error:
        return "failed", str(error)
    if ready.why_not_gpu:
        return "warning", f"{ready.why_not_gpu} The model runs on the CPU."
    if ready.facts.device != "cpu":
        return "ok", f"the model wrote a few tokens on {ready.facts.device}"
    if shutil.which("nvidia-smi"):
        return "warning", (
            "NVIDIA's driver is installed, but torch finds no GPU, so models run on the CPU. "
            "If `nvidia-smi` lists one, install torch's CUDA build with `python run.py --torch cuda`."
        )
    return "ok", "none with CUDA was found, so models run on the CPU"
