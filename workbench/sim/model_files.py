"""Finding the files that describe a model: in a folder, among uploads, or on the Hugging Face hub."""

import contextlib
import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from workbench.core.errors import InvalidInput
from workbench.sim import gguf
from workbench.sim.hardware import Hardware
from workbench.sim.model_config import MAX_CONFIG_BYTES, is_quantisation, shape_in_config, shape_in_gguf
from workbench.sim.shape import Shape

CONFIG = "config.json"
# NVIDIA's Model Optimizer, AutoGPTQ and AutoAWQ may state the quantisation only in a file of their own.
QUANTISATION_FILES = ("hf_quant_config.json", "quantize_config.json", "quant_config.json")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_HUB_PAGE = re.compile(rf"https://(?:huggingface|hf)\.co/({_HUB_NAME.pattern})(?:/|/tree/main/?)?")
SPLIT = re.compile(r"-\d{5}-of-(\d{5})\.gguf$", re.IGNORECASE)


def with_model_named(hardware: Hardware, name: str, *, own_precision: bool = True) -> Hardware:
    """Add the model if its name is a path or a hub name. Any other name is left to be a preset's."""
    path = _path(name)
    is_path = path.suffix.lower() in (".json", ".gguf") or "/" in name or "\\" in name
    if name in hardware.models or not (is_path or path.exists()):
        return hardware
    return hardware.with_model(name, read_model(name, own_precision=own_precision))


def read_model(source: str | Path, *, own_precision: bool = True) -> Shape:
    """From a checkpoint's folder or config.json, a GGUF file, or a hub name such as "Qwen/Qwen3-8B"."""
    path = _path(source)
    if page := _HUB_PAGE.fullmatch(str(source)):
        source = page[1]
    elif "://" in str(source):
        raise InvalidInput(
            f"Of addresses, only a model's page on Hugging Face is read. Download {source} first."
        )
    if not path.exists() and is_hub_name(str(source)):
        return shape_in_files(_from_hub(str(source)), own_precision=own_precision)

    if path.is_dir():
        path = _main_file(path)
    elif path.name.lower() in QUANTISATION_FILES:
        path = path.with_name(CONFIG)
    # Ollama's GGUF files have no suffix.
    if path.suffix.lower() == ".gguf" or _start(path, len(gguf.MAGIC)) == gguf.MAGIC:
        return shape_in_gguf([_header(part) for part in _parts(path)])
    refuse_weights(path.name)
    paths = [path]
    if path.name.lower() == CONFIG:  # under any other name, it may not be its neighbours' config
        paths += [beside for name in QUANTISATION_FILES if (beside := path.with_name(name)).is_file()]
    files = {one.name: _start(one, MAX_CONFIG_BYTES + 1) for one in paths}
    return shape_in_files(files, own_precision=own_precision)


def refuse_weights(name: str) -> None:
    if name.lower().endswith((".safetensors", ".bin", ".pt", ".pth", ".onnx")):
        raise InvalidInput(
            f"{name} holds weights, which are not needed. Give the {CONFIG} that lies beside it."
        )


def is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name)) and not name.lower().endswith((".json", ".gguf"))


def shape_in_files(files: Mapping[str, bytes], *, own_precision: bool = True) -> Shape:
    """A file is also known by what it holds, since a browser renames a second download."""
    headers = [gguf.read_header(io.BytesIO(data)) for data in files.values() if data.startswith(gguf.MAGIC)]
    if headers:
        return shape_in_gguf(headers)
    schemes = [name for name, data in files.items() if name in QUANTISATION_FILES or is_quantisation(data)]
    configs = [name for name in files if name not in schemes]
    if not configs:
        raise InvalidInput(
            f"{schemes[0]} says how a model is quantised, but not its sizes. Give its {CONFIG} too."
        )
    if len(configs) > 1:
        raise InvalidInput(f"Give one model's {CONFIG}, and not both {configs[0]} and {configs[1]}.")
    beside = {name: files[name] for name in schemes}
    return shape_in_config(files[configs[0]], beside, own_precision=own_precision)


def _path(source: str | Path) -> Path:
    try:
        return Path(source).expanduser()
    except RuntimeError:
        raise InvalidInput(f"{source} begins with the home of a user who does not exist.") from None


def _main_file(folder: Path) -> Path:
    if (folder / CONFIG).is_file():
        return folder / CONFIG
    # A projector, for pictures, lies beside its language model.
    found = [path for path in sorted(folder.glob("*.gguf")) if "mmproj" not in path.name]
    models = {SPLIT.sub("", path.name) for path in found}
    if not models:
        raise InvalidInput(f"{folder} has no {CONFIG} and no GGUF file.")
    if len(models) > 1:
        raise InvalidInput(f"{folder} has several GGUF models. Name one, such as {found[0].name}.")
    return found[0]


def _parts(path: Path) -> list[Path]:
    """A large model is split among numbered files."""
    if not (split := SPLIT.search(path.name)):
        return [path]
    stem = path.name[: split.start()]
    numbers = range(1, int(split[1]) + 1)
    return [path.with_name(f"{stem}-{number:05}-of-{split[1]}{path.suffix}") for number in numbers]


def _header(path: Path) -> gguf.Header:
    with _opened(path) as file:
        return gguf.read_header(file)


def _start(path: Path, size: int) -> bytes:
    with _opened(path) as file:
        return file.read(size)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None


def _from_hub(name: str) -> dict[str, bytes]:
    """Only the configs are fetched, and never the weights."""
    import httpx2
    import huggingface_hub as hub  # slow to import, and seldom needed

    try:
        # A file's absence is learnt from the list. A failed download must never pass for it.
        listed = hub.list_repo_files(name)
        paths = [hub.hf_hub_download(name, file) for file in (CONFIG, *QUANTISATION_FILES) if file in listed]
    except (OSError, ValueError, httpx2.HTTPError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InvalidInput(
            f"There is no folder {name}, and it could not be fetched from the hub: {cause}"
        ) from None
    if CONFIG not in listed:
        raise InvalidInput(
            f"{name} has no {CONFIG} on the hub. If it has GGUF files, download one and give its path."
        )
    return {path.name: _start(path, MAX_CONFIG_BYTES + 1) for path in map(Path, paths)}
