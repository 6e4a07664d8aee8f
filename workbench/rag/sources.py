"""Where documents come from: files, folders, web addresses and uploads."""

import functools
import os
import time
from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path, PurePath
from typing import NamedTuple

from workbench.core.errors import InvalidInput
from workbench.rag.readers import READERS, check_readable

_MEDIA_TYPES = {
    "text/html": ".html",
    "application/xhtml+xml": ".html",
    "application/pdf": ".pdf",
    "text/markdown": ".md",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": ".docx",
}
_DOWNLOAD_S = 120


class Upload(NamedTuple):
    name: str
    data: bytes


Source = str | os.PathLike[str] | Upload


class Gone(InvalidInput):
    """It was deleted or emptied where it came from."""


class Fetched(NamedTuple):
    kind: str
    data: bytes
    modified: date


class Item(NamedTuple):
    location: str  # what identifies it in a collection
    name: str
    origin: str  # where to look again when re-indexing: its folder, file or address. An upload has none.
    fetch: Callable[[], Fetched]


def is_address(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


def location_of(source: str | os.PathLike[str]) -> str:
    if not isinstance(source, str | os.PathLike) or not str(source).strip() or "\0" in str(source):
        raise InvalidInput(f"Give the path of a file or folder, or a web address, not {source!r}.")
    return str(source) if is_address(source) else _printable(os.path.realpath(_expanded(source)))


def items_in(source: Source) -> Iterator[Item]:
    if isinstance(source, Upload):
        fetched = Fetched(PurePath(source.name).suffix.lower(), source.data, date.today())
        yield Item(f"upload:{_printable(source.name)}", _printable(source.name), "", lambda: fetched)
    elif is_address(origin := location_of(source)):
        yield Item(origin, origin, origin, functools.partial(_download, origin))
    else:
        root = _expanded(source)
        for path in _files_under(root) if os.path.isdir(root) else [root]:  # noqa: PTH112
            name = _printable(path.name if path == root else path.relative_to(root).as_posix())
            yield Item(location_of(path), name, origin, functools.partial(_read, path, name))


def is_out_of_reach(location: str, folder: str) -> bool:
    """Whether a file is absent from a walk of its folder only because some subfolder cannot be listed."""
    for parent in Path(location).parents:
        if not parent.is_relative_to(folder):
            break
        try:
            os.scandir(parent).close()
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return True
    return False


def _expanded(source: str | os.PathLike[str]) -> Path:
    """Here and in `isdir`, os.path lets an impossible path through to `_read`, which explains it."""
    return Path(os.path.expanduser(source))  # noqa: PTH111


def _files_under(root: Path) -> Iterator[Path]:
    """Those that can be read. Hidden ones and Word's lock files are passed over."""
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$")))
        yield from (path for path in paths if path.suffix.lower() in READERS)


def _read(path: Path, name: str) -> Fetched:
    try:
        status = path.stat()
        check_readable(name, path.suffix.lower(), status.st_size)
        return Fetched(path.suffix.lower(), path.read_bytes(), date.fromtimestamp(status.st_mtime))
    except OSError as error:
        # Without its folder, a file may only be on a disk that is not plugged in.
        deleted = isinstance(error, FileNotFoundError) and path.parent.is_dir()
        raise (Gone if deleted else InvalidInput)(f"Cannot read {path}: {error.strerror}.") from None


def _download(address: str) -> Fetched:
    import httpx2  # slow to import, and the first page does not need it

    data, deadline = bytearray(), time.monotonic() + _DOWNLOAD_S
    try:
        with httpx2.stream("GET", address, follow_redirects=True, timeout=20) as response:
            if not response.is_success:
                failure = Gone if response.status_code in (404, 410) else InvalidInput
                raise failure(f"Cannot read {address}: {response.status_code} {response.reason_phrase}.")
            media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
            suffix = PurePath(response.url.path).suffix.lower()
            plain = ".txt" if media_type == "text/plain" and suffix not in READERS else suffix
            for chunk in response.iter_bytes():
                data += chunk
                check_readable(address, _MEDIA_TYPES.get(media_type, plain), len(data))
                if time.monotonic() > deadline:
                    raise InvalidInput(f"Cannot read {address}: it took over {_DOWNLOAD_S} s.")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise InvalidInput(f"Cannot read {address}: {error}") from None
    return Fetched(_MEDIA_TYPES.get(media_type, plain), bytes(data), date.today())


def _printable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode().replace("\0", "")
