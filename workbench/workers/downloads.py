"""Around every download from the hub: say why it failed, and clear up after one that was killed.

The hub's client writes each file as `blobs/<etag>.<random>.incomplete`, and holds `<etag>.lock` meanwhile.
The name is new each time, so a partial file is never resumed. The system frees a lock when its holder dies,
so a partial file whose lock can be taken is one that nobody is writing.
"""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
from filelock import FileLock
from huggingface_hub import constants, model_info
from huggingface_hub.errors import (
    HfHubHTTPError,
    HFValidationError,
    OfflineModeIsEnabled,
    RepositoryNotFoundError,
)

from workbench.core.errors import ModelUnavailable, NotDownloaded, WorkbenchError

HOW_TO_CHOOSE = (
    "A setting such as WORKBENCH_SMALL_MODEL or WORKBENCH_EMBEDDING_MODEL takes a name from huggingface.co, "
    "such as HuggingFaceTB/SmolLM2-135M-Instruct, or a folder."
)
_OUR_MARK = "fetched-by-workbench"  # other programs share the cache, and their files are left alone


@contextlib.contextmanager
def downloading(source: str) -> Iterator[None]:
    try:
        # The client's own calls would retry, or wait with no limit, before they found the hub out of reach.
        model_info(source, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        locks = _locks(_folder_name(source))
        locks.mkdir(parents=True, exist_ok=True)
        (locks / _OUR_MARK).touch()
        yield
    except WorkbenchError:
        raise
    except Exception as error:
        raise _explained(source, error) from None


def remove_partial_files(source: str) -> None:
    """Those of this model, and of any other that we once began, since that may never be asked for again."""
    cache = Path(constants.HF_HUB_CACHE).expanduser()
    for partial in cache.glob("models--*/blobs/*.incomplete"):
        model = partial.parent.parent.name
        etag = partial.name.partition(".")[0]
        # The lock may be held, which is a TimeoutError. The disk may be read-only, or have no locks.
        with contextlib.suppress(OSError, NotImplementedError):
            if model == _folder_name(source) or (_locks(model) / _OUR_MARK).exists():
                lock = _locks(model) / f"{etag}.lock"
                with FileLock(lock, timeout=0, mode=0o664, fallback_to_soft=False):  # as the client takes it
                    partial.unlink()


def _folder_name(source: str) -> str:
    return "models--" + source.replace("/", "--")


def _locks(model_folder: str) -> Path:
    return Path(constants.HF_HUB_CACHE).expanduser() / ".locks" / model_folder


def _explained(source: str, error: Exception) -> ModelUnavailable:
    hub = urlsplit(constants.ENDPOINT).hostname
    for cause in _causes(error):
        if isinstance(cause, HFValidationError | RepositoryNotFoundError):
            return ModelUnavailable(
                f"There is no folder or public model named {source}. Check the spelling, or run "
                f"`hf auth login` if the model is private or gated. {HOW_TO_CHOOSE}"
            )
        if isinstance(cause, OfflineModeIsEnabled):
            return NotDownloaded(
                f"One online run is needed, to download {source}. Unset HF_HUB_OFFLINE, and start again."
            )
        if isinstance(cause, httpx2.TransportError):
            return NotDownloaded(
                f"One online run is needed, to download {source}. "
                f"There is no connection to {hub}: connect, then ask again."
            )
        if isinstance(cause, HfHubHTTPError):
            status = cause.response.status_code
            return ModelUnavailable(f"Could not download {source}: {hub} answered with status {status}.")
        if isinstance(cause, OSError) and cause.errno == errno.ENOSPC:
            return ModelUnavailable(
                f"Could not download {source}: the disk is full. Make room, or set HF_HOME to another disk."
            )
    first_line = str(error).partition("\n")[0]
    return ModelUnavailable(f"Could not download {source}: {first_line}")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The client wraps what went wrong in an error about its cache."""
    while error:
        yield error
        error = error.__cause__
