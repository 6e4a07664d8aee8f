"""A checkpoint's files, which are uploaded one at a time and in either order."""

from workbench.core.notices import notice
from workbench.sim import gguf
from workbench.sim.model_config import is_quantisation
from workbench.sim.model_files import shape_in_files
from workbench.sim.shape import Shape
from workbench.ui.memory import memory

_CONFIG = "latest config"
_WAITING = "quantisation without a config"


def shape_in_upload(name: str, data: bytes) -> Shape:
    """A quantisation file joins the latest config. A config is a new model, and takes one that waits."""
    upload = {name: data}
    if is_quantisation(data):
        config = memory().get(_CONFIG, {})
        if not config:
            memory()[_WAITING] = upload
        shape = shape_in_files(config | upload)
        notice(f"It was applied to {next(iter(config))}.")
        return shape

    waiting = memory().pop(_WAITING, {})
    memory()[_CONFIG] = {} if data.startswith(gguf.MAGIC) else upload
    shape = shape_in_files(upload | waiting)
    if memory()[_CONFIG] and waiting:
        notice(f"{next(iter(waiting))} was applied to it.")
    elif memory()[_CONFIG] and shape.mlp_format == "fp16":
        notice(
            "Its weights are counted at 16 bits. If it came with an hf_quant_config.json, upload that next."
        )
    return shape
