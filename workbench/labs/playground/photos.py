"""A reader's own photos, as parts of a chat message. The router sends such a message to the vision model."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from workbench.core.pictures import Picture, encoded, read_picture

Message = dict[str, Any]  # its content is a text, or a list of parts in OpenAI's form

_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif")
_THUMBNAIL_SIDE = 320


class Photo(NamedTuple):
    picture: Picture
    thumbnail: Picture  # the transcript is sent again at every redraw, so it shows this


def is_photo(name: str, media_type: str) -> bool:
    """An image in a format that is not read counts too, so that the refusal names the formats that are."""
    return PurePath(name).suffix.lower() in _SUFFIXES or media_type.startswith("image/")


def read_photo(name: str, data: bytes) -> Photo:
    picture = read_picture(data, name)
    return Photo(picture, encoded(picture.pixels(_THUMBNAIL_SIDE), "jpeg"))


def user_message(text: str, photos: Sequence[Photo] = ()) -> Message:
    if not photos:
        return {"role": "user", "content": text}
    images = [{"type": "image_url", "image_url": {"url": photo.picture.url}} for photo in photos]
    return {"role": "user", "content": [*images, {"type": "text", "text": text}]}


def has_photos(message: Message) -> bool:
    return not isinstance(message["content"], str)


def text_of(message: Message) -> str:
    content = message["content"]
    return str(content[-1]["text"] if has_photos(message) else content)
