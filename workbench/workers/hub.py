"""Find a model's files: in a folder, in the local hub cache, or by download."""

import contextlib
import io
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError
from tqdm import tqdm

from workbench.core.errors import ModelUnavailable
from workbench.workers.protocol import Progress

# Weights come as safetensors only: a pickled checkpoint can run code. An embedder's pooling and projection
# are in numbered folders.
_FILES: dict[str, Any] = {
    "allow_patterns": [
        "*.json",
        "*.jinja",
        "vocab.txt",
        "merges.txt",
        "model*.safetensors",
        "?_*/*.safetensors",
    ],
    "ignore_patterns": ["[!0-9]*/*"],
}
_HOW_TO_CHOOSE = (
    "A setting such as WORKBENCH_SMALL_MODEL or WORKBENCH_EMBEDDING_MODEL takes a name from huggingface.co, "
    "such as HuggingFaceTB/SmolLM2-135M-Instruct, or a folder."
)
Check = Callable[[Path], object]  # given a folder with config.json, it raises if the model cannot be run


def fetch_model(source: str, report: Callable[[Progress], None], check: Check = lambda folder: None) -> Path:
    folder = Path(source).expanduser()
    if not folder.is_dir():
        with contextlib.suppress(FileNotFoundError, HFValidationError):
            # A model on disk must start without a network, and without waiting for one.
            folder = Path(str(snapshot_download(source, local_files_only=True, **_FILES)))
        if not _holds_model(folder):
            report(Progress(f"Downloading {source}", 0.0))
            folder = _download(source, allow_patterns=["config.json"], tqdm_class=_SilentBar)
            if (folder / "config.json").exists():
                check(folder)  # a kilobyte, before the gigabytes
                folder = _download(source, tqdm_class=_reporting_bar(source, report), **_FILES)
    if (folder / "config.json").exists():
        check(folder)
    if not _holds_model(folder):
        raise ModelUnavailable(
            f"{source} lacks config.json, tokenizer.json, safetensors weights or an embedder's pooling "
            f"folder. {_HOW_TO_CHOOSE}"
        )
    return folder


def fetch_file(source: str, name: str) -> Path:
    with contextlib.suppress(FileNotFoundError):  # one that is on disk needs no network
        return Path(hf_hub_download(source, name, local_files_only=True))
    try:
        return Path(hf_hub_download(source, name))
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise ModelUnavailable(f"Could not download {name} of {source} ({cause}).") from None


def _holds_model(folder: Path) -> bool:
    needed = [("config.json",), ("tokenizer.json", "vocab.*"), ("model*.safetensors",)]
    if (folder / "modules.json").exists():  # an embedder, which also needs its pooling
        needed.append(("1_*/config.json",))

    def has(pattern: str) -> bool:
        return any(folder.glob(pattern))

    return all(any(map(has, either)) for either in needed)


def _download(name: str, **options: Any) -> Path:
    try:
        return Path(str(snapshot_download(name, **options)))
    except (HFValidationError, RepositoryNotFoundError):
        raise ModelUnavailable(
            f"There is no folder or public model named {name}. Check the spelling, or run `hf auth login` "
            f"if the model is private or gated. {_HOW_TO_CHOOSE}"
        ) from None
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise ModelUnavailable(
            f"Could not download {name} ({cause}). Check the name, your connection to huggingface.co "
            f"and your free disk space, then ask again. {_HOW_TO_CHOOSE}"
        ) from None


class _SilentBar(tqdm):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"file": io.StringIO()})


def _reporting_bar(name: str, report: Callable[[Progress], None]) -> Any:
    """The hub client reports only to progress bars, of which it opens several. Follow the byte counts."""
    furthest = 0.0
    reported_at = 0.0

    class Bar(_SilentBar):
        def display(self, *args: Any, **kwargs: Any) -> None:
            nonlocal furthest, reported_at
            if self.unit != "B" or (self.total or 0) < 1e6 or self.n <= furthest:
                return
            furthest = self.n
            progress = Progress(
                f"Downloading {name}: {self.n / 1e6:,.0f} of {self.total / 1e6:,.0f} MB",
                min(1.0, self.n / self.total),
            )
            report(progress)
            if time.monotonic() - reported_at > 2:
                reported_at = time.monotonic()
                print(progress.message, file=sys.stderr, flush=True)

    return Bar
