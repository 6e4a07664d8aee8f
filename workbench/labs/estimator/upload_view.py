"""A checkpoint's files, which are uploaded one at a time and in any order."""

import io

import streamlit as st

from workbench.core.errors import InvalidInput
from workbench.core.notices import notice
from workbench.labs.estimator.own_presets import add_model
from workbench.sim import gguf
from workbench.sim.model_config import is_quantisation, shape_in_gguf
from workbench.sim.model_files import SPLIT, refuse_weights, shape_in_files
from workbench.sim.shape import Shape
from workbench.ui.knobs import set_knobs
from workbench.ui.memory import memory
from workbench.ui.uploads import kept_file, sending_only_the_start

_CONFIG = "latest config"
_WAITING = "quantisation without a config"
_PARTS = "parts of a GGUF model"
_SENT_BYTES = 32_000_000  # twice the limit of a config. A GGUF header is mostly its tokeniser, and smaller.


def config_upload() -> None:
    label = "A model's config.json, or a GGUF file of any size"
    with sending_only_the_start(_SENT_BYTES):
        kept_file(label, "config", _take_upload, gguf.MAX_HEADER_BYTES)
    st.caption(
        "For a model on Hugging Face, download `config.json` from its *Files* tab, and upload that. If it "
        "has an `hf_quant_config.json` or a `quantize_config.json`, upload that next. Of a GGUF file, your "
        "browser sends only the start, which holds the model's sizes. At the command line, "
        "`workbench estimate --model` also takes a hub name or a folder."
    )


def _take_upload(name: str, data: bytes) -> Shape:
    shape = shape_in_upload(name, data)
    memory()["latest upload"] = add_model(shape)
    set_knobs({"model": memory()["latest upload"]})
    return shape


def shape_in_upload(name: str, data: bytes) -> Shape:
    """A quantisation file joins the latest config. A config is a new model, and takes one that waits."""
    if data.startswith(gguf.MAGIC) or name.lower().endswith(".gguf"):
        memory().update({_CONFIG: {}, _WAITING: {}})
        return shape_in_gguf(_with_other_parts(name, gguf.read_header(io.BytesIO(data))))

    refuse_weights(name)
    upload = {name: data}
    if is_quantisation(data):
        config = memory().get(_CONFIG, {})
        if not config:
            memory()[_WAITING] = upload
        shape = shape_in_files(config | upload)
        notice(f"It was applied to {next(iter(config))}.")
        return shape

    waiting = memory().pop(_WAITING, {})
    memory()[_CONFIG] = upload
    shape = shape_in_files(upload | waiting)
    if waiting:
        notice(f"{next(iter(waiting))} was applied to it.")
    elif shape.mlp_format == "fp16":
        notice(
            "Its weights are counted at 16 bits. If it came with an hf_quant_config.json, upload that next."
        )
    return shape


def _with_other_parts(name: str, header: gguf.Header) -> list[gguf.Header]:
    """A large model is split among numbered files. Each part's header waits for those of the others."""
    count = header.values.get("split.count")
    if not (SPLIT.search(name) and isinstance(count, int) and count > 1):
        return [header]
    model = SPLIT.sub("", name)
    parts = memory().get(_PARTS, {}).get(model, {}) | {name: header}
    memory()[_PARTS] = {model: parts} if len(parts) < count else {}
    if len(parts) < count:
        raise InvalidInput(
            f"The model is in {count} GGUF files, which are read together. With {name} you have given "
            f"{len(parts)}, so upload the next one."
        )
    return [parts[part] for part in sorted(parts)]
