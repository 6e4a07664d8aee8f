"""Find a model's files: in a folder, in the local hub cache, or by download."""

import contextlib
import io
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import HFValidationError, RemoteEntryNotFoundError
from tqdm import tqdm

from workbench.core.errors import ModelUnavailable
from workbench.engine.config import read_json
from workbench.workers.downloads import HOW_TO_CHOOSE, downloading, remove_partial_files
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
_SHARD = re.compile(r"model.*-\d+-of-(\d+)\.safetensors")
Check = Callable[[Path], object]  # given a folder with config.json, it raises if the model cannot be run


def fetch_model(source: str, report: Callable[[Progress], None], check: Check = lambda folder: None) -> Path:
    folder = Path(source).expanduser()
    if not folder.is_dir():
        remove_partial_files(source)
        # A model on disk must start without a network, and without waiting for one.
        folder = _downloaded(source) or _download(source, report, check)
    if (folder / "config.json").exists():
        check(folder)
    if _lacks_shards(folder):
        raise ModelUnavailable(
            f"The weights of {source} are in several files, and some are missing. Copy or download it again."
        )
    if not _holds_model(folder):
        raise ModelUnavailable(
            f"{source} lacks config.json, tokenizer.json, safetensors weights or an embedder's pooling "
            f"folder. {HOW_TO_CHOOSE}"
        )
    return folder


def is_on_disk(source: str) -> bool:
    return Path(source).expanduser().is_dir() or _downloaded(source) is not None


def fetch_file(source: str, name: str) -> Path:
    remove_partial_files(source)
    with contextlib.suppress(FileNotFoundError):  # one that is on disk needs no network
        return Path(hf_hub_download(source, name, local_files_only=True))
    with downloading(source):
        try:
            return Path(hf_hub_download(source, name))
        except RemoteEntryNotFoundError:
            raise ModelUnavailable(f"{source} has no file named {name}. Check the spelling.") from None


def _downloaded(source: str) -> Path | None:
    try:
        folder = Path(str(snapshot_download(source, local_files_only=True, **_FILES)))
    except (FileNotFoundError, HFValidationError):
        return None
    return folder if _holds_model(folder) and not _lacks_shards(folder) else None


def _holds_model(folder: Path) -> bool:
    needed = [("config.json",), ("tokenizer.json", "vocab.*"), ("model*.safetensors",)]
    if (folder / "modules.json").exists():  # an embedder, which also needs its pooling
        needed.append(("1_*/config.json",))

    def has(pattern: str) -> bool:
        return any(path.is_file() for path in folder.glob(pattern))  # a link can outlive its file

    return all(any(map(has, either)) for either in needed)


def _lacks_shards(folder: Path) -> bool:
    """A large model's weights are in several files, which an index lists and whose names count them."""
    present = {path.name for path in folder.glob("*.safetensors") if path.is_file()}
    if "model.safetensors" in present:
        return False
    index = folder / "model.safetensors.index.json"
    if index.is_file():
        return not present.issuperset(read_json(index).get("weight_map", {}).values())
    totals = [int(named[1]) for name in present if (named := _SHARD.fullmatch(name))]
    return len(totals) < max(totals, default=0)


def _download(source: str, report: Callable[[Progress], None], check: Check) -> Path:
    with downloading(source):
        report(Progress(f"Downloading {source}", 0.0))
        folder = Path(str(snapshot_download(source, allow_patterns=["config.json"], tqdm_class=_SilentBar)))
        if (folder / "config.json").exists():
            check(folder)  # a kilobyte, before the gigabytes
            folder = Path(str(snapshot_download(source, tqdm_class=_reporting_bar(source, report), **_FILES)))
    return folder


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
