"""Where documents come from: files, folders, web addresses and uploads."""

import functools
import os
import stat
import time
from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path, PurePath
from typing import NamedTuple

from workbench.core.errors import InvalidInput
from workbench.rag.readers import READERS, check_readable, why_unreadable

_MEDIA_TYPES = {
    "text/html": ".html",
    "application/xhtml+xml": ".html",
    "application/pdf": ".pdf",
    "text/markdown": ".md",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": ".docx",
    "application/vnd.openxmlformats-officedocument.presentationml.presentation": ".pptx",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ".xlsx",
    "application/x-ipynb+json": ".ipynb",
    "text/csv": ".csv",
    "text/tab-separated-values": ".tsv",
}
_DOWNLOAD_S = 120


class Upload(NamedTuple):
    name: str
    data: bytes


Source = str | os.PathLike[str] | Upload


class Gone(InvalidInput):
    """It was deleted or emptied where it came from."""


class LeftOut(NamedTuple):
    why: str
    is_fault: bool  # a hidden file, or one of another kind, is none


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


def items_in(source: Source, left_out: Callable[[LeftOut], object] = lambda one: None) -> Iterator[Item]:
    """`left_out` is told of everything in a folder that is passed over."""
    if isinstance(source, Upload):
        fetched = Fetched(PurePath(source.name).suffix.lower(), source.data, date.today())
        yield Item(f"upload:{_printable(source.name)}", _printable(source.name), "", lambda: fetched)
        return
    origin = location_of(source)
    if is_address(origin):
        yield Item(origin, origin, origin, functools.partial(_download, origin))
    else:
        root = _expanded(source)
        for path in _files_under(root, left_out) if os.path.isdir(root) else [root]:  # noqa: PTH112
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


def _files_under(root: Path, left_out: Callable[[LeftOut], object]) -> Iterator[Path]:
    def leave_out(path: Path, why: str, *, is_fault: bool = False) -> None:
        name = path.relative_to(root).as_posix() if path != root else str(root)
        left_out(LeftOut(_printable(f"{name} was left out: {why}."), is_fault))

    def unlisted(error: OSError) -> None:
        leave_out(Path(error.filename or root), "the folder cannot be read", is_fault=True)

    for folder, folders, names in os.walk(root, onerror=unlisted):
        entered = []
        for path in (Path(folder, name) for name in sorted(folders)):
            if path.name.startswith("."):
                leave_out(path, "it is a hidden folder")
            elif path.is_symlink():
                leave_out(path, "it is a link to a folder. To read that folder, name it")
            else:
                entered.append(path.name)
        folders[:] = entered
        for path in (Path(folder, name) for name in sorted(names)):
            if path.name.startswith("."):
                leave_out(path, "it is hidden")
            elif path.name.startswith("~$"):
                leave_out(path, "it is Office's lock on an open file")
            elif path.suffix.lower() not in READERS:
                leave_out(path, why_unreadable(path.suffix.lower()))
            else:
                yield path


def _read(path: Path, name: str) -> Fetched:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # reading a pipe would never end
            raise InvalidInput(f"{name} is not an ordinary file.")
        check_readable(name, path.suffix.lower(), status.st_size)
        return Fetched(path.suffix.lower(), path.read_bytes(), date.fromtimestamp(status.st_mtime))
    except OSError as error:
        # Without its folder, a file may only be on a disk that is not plugged in.
        deleted = isinstance(error, FileNotFoundError) and path.parent.is_dir()
        raise (Gone if deleted else InvalidInput)(f"Cannot read {path}: {error.strerror}.") from None


def _download(address: str) -> Fetched:
    import httpx2  # slow to import, and the first page does not need it

    data = bytearray()
    deadline = time.monotonic() + _DOWNLOAD_S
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
    kind = _MEDIA_TYPES.get(media_type, plain)
    if kind in (".html", ".htm") and data.strip() and response.charset_encoding:
        from workbench.rag.readers.web import in_utf8

        return Fetched(kind, in_utf8(bytes(data), response.charset_encoding), date.today())
    return Fetched(kind, bytes(data), date.today())


def _printable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode().replace("\0", "")
