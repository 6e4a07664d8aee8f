"""An image in a message or a reply, and the limits on what a caller may send."""

import base64
import binascii
import hashlib
import io
import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal, NamedTuple, cast, get_args

from workbench.core.errors import InvalidInput

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_IMAGE_BYTES = 20 * 2**20
MAX_IMAGES = 16
TILE_SIDE = 512
TILE_TOKENS = 64
TRANSCRIPT_TOKENS = 96  # the most that the image text guard writes out of one image
Detail = Literal["auto", "low", "high"]
_LONGEST_TILED = 2 * TILE_SIDE
_SIGN_OF_A_MANIFEST = b"digitalSourceType"


@dataclass(frozen=True)
class Picture:
    data: bytes = field(repr=False)
    media_type: str
    width: int
    height: int
    detail: Detail = "auto"
    # The caller's own file, if it may hold a manifest. It is never sent on or stored.
    as_sent: bytes = field(default=b"", repr=False, compare=False)

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and columns of tiles that a model reads, besides one tile of the whole."""
        if self.detail != "high" or (longest := max(self.width, self.height)) <= TILE_SIDE:
            return 0, 0
        across = min(1, _LONGEST_TILED / longest) / TILE_SIDE
        return math.ceil(round(self.height * across, 6)), math.ceil(round(self.width * across, 6))

    @property
    def tokens(self) -> int:
        return (1 + math.prod(self.grid)) * TILE_TOKENS

    @cached_property
    def key(self) -> str:
        """Equal only if a model would read the same."""
        return f"{hashlib.sha256(self.data).hexdigest()} {self.grid}"

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.data).decode()}"

    def pixels(self, longest: int = _LONGEST_TILED) -> "Image":
        """As a viewer would show it: upright, and with what is transparent over white."""
        from workbench.core import image_decoding, image_files

        return image_decoding.in_turn(partial(image_files.thumbnail, longest=longest), self.data)

    def _repr_html_(self) -> str:
        return f'<img src="{self.url}" alt="A generated picture" style="max-width: 256px">'


class Inspection(NamedTuple):
    """What the image screen found."""

    perceptual_hash: str
    on_block_list: bool
    score: float  # for the forbidden stand-in
    flagged: bool
    signed_here: bool
    watermarked_here: bool


def read_picture(given: object, what: str = "The image", detail: object = "auto") -> Picture:
    """From a file's bytes or a data URL.

    Only its visible pixels are kept, in a new file. So the screens, the model, another server and a stored
    response all get the same picture, and none gets a GPS tag or a frame that the others did not see.
    """
    from workbench.core import image_decoding, image_files  # they load libvips, which few requests need

    detail = "high" if detail == "original" else detail or "auto"
    if detail not in get_args(Detail):
        raise InvalidInput(f"{what}'s detail must be auto, low or high.")
    if isinstance(given, bytes):
        data = given
    else:
        data = image_decoding.in_turn(partial(_in_data_url, what=what), given)
    if len(data) > MAX_IMAGE_BYTES:
        raise InvalidInput(f"{what} is over the limit of {MAX_IMAGE_BYTES >> 20} MB.")
    try:
        file = image_decoding.cleaned(data)
    except image_files.TooLarge as limit:
        raise InvalidInput(f"{what} is over the limit of {limit}.") from None
    except image_files.Unreadable:
        raise InvalidInput(f"{what} is not a whole PNG, JPEG, WebP or GIF file.") from None
    as_sent = data if _SIGN_OF_A_MANIFEST in data else b""  # or every image would be held twice
    return Picture(file.data, f"image/{file.format}", file.width, file.height, cast(Detail, detail), as_sent)


def encoded(image: "Image", format: str = "png", **options: object) -> Picture:
    file = io.BytesIO()
    image.save(file, format, **options)
    return Picture(file.getvalue(), f"image/{format}", *image.size)


def _in_data_url(url: object, what: str) -> bytes:
    head, _, body = url.partition(",") if isinstance(url, str) else ("", "", "")
    if not (head.lower().startswith("data:") and head.lower().endswith(";base64")):
        raise InvalidInput(
            f"{what} must be a data URL, such as data:image/png;base64,..., or an uploaded file. This server "
            "fetches no address."
        )
    body = "".join(body.split())
    body = body.replace("-", "+").replace("_", "/")  # the alphabet for URLs
    body += "=="  # padding may have been left out
    try:
        return binascii.a2b_base64(body)  # which reads text in place, where b64decode makes two copies
    except (binascii.Error, ValueError):
        raise InvalidInput(f"{what}'s data is not base64.") from None
