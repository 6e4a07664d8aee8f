"""A message's content: text, or parts that may hold images. Chat and Responses spell those differently."""

from asyncio import to_thread
from typing import Any

from workbench.api.errors import ApiError
from workbench.api.exchange import Exchange
from workbench.api.parameters import text_of
from workbench.api.plan import Json
from workbench.core.pictures import MAX_IMAGE_BYTES, MAX_IMAGES
from workbench.jobs.files import Files


def content_of(content: Any, param: str) -> str | list[Json]:
    """In a chat's spelling. The pipeline decodes the images, once `with_uploads` has fetched any by id."""
    images = (
        {at: image for at, part in enumerate(content) if (image := _image(part))}
        if isinstance(content, list)
        else {}
    )
    if not images:
        return text_of(content, param)
    # The places are kept, so that an error names the right part.
    text_of(
        [{"type": "text", "text": ""} if at in images else part for at, part in enumerate(content)], param
    )
    text = text_of([part for at, part in enumerate(content) if at not in images], param)
    return [
        *({"type": "image_url", "image_url": image} for image in images.values()),
        {"type": "text", "text": text},
    ]


def with_uploads(messages: list[Json], files: Files, tenant: str) -> list[Json]:
    for image in _named_by_id(messages):
        _checked_size(image, files, tenant)
        image["url"] = b"".join(files.chunks(tenant, image["file_id"]))
    return messages


async def fetch_uploads(exchange: Exchange, messages: list[Json]) -> None:
    """For a live call. An uploaded image takes as much memory as one in the body, so it needs room too."""
    images = _named_by_id(messages)
    if not images:
        return  # a thread costs a tenth of a millisecond, so only a call that reads the database takes one
    files = exchange.services.files
    tenant = exchange.tenant
    file_bytes = await to_thread(sum, (_checked_size(image, files, tenant) for image in images))
    as_base64 = file_bytes * 4 // 3
    await exchange.share.grow_to(exchange.share.size + as_base64, tenant)
    await to_thread(with_uploads, messages, files, tenant)


def image_bytes_in(messages: list[Json]) -> int:
    urls = (image.get("url") for image in _images_in(messages))
    return sum(len(url) for url in urls if isinstance(url, str))


def _named_by_id(messages: list[Json]) -> list[Json]:
    by_id = [image for image in _images_in(messages) if image.get("file_id")]
    return by_id[:MAX_IMAGES]  # the pipeline refuses more


def _images_in(messages: list[Json]) -> list[Json]:
    parts = (
        part for message in messages if isinstance(message["content"], list) for part in message["content"]
    )
    return [image for part in parts if (image := part.get("image_url"))]


def _checked_size(image: Json, files: Files, tenant: str) -> int:
    size = files.get(tenant, image["file_id"]).size
    if size > MAX_IMAGE_BYTES:
        raise ApiError(400, f"The image {image['file_id']} is over the limit of {MAX_IMAGE_BYTES >> 20} MB.")
    return size


def _image(part: Any) -> Json | None:
    match part:
        case {"type": "image_url", "image_url": dict(given)}:
            return {"url": given.get("url"), "detail": given.get("detail")}
        case {"type": "image_url" | "input_image"}:
            return {
                "url": part.get("image_url"),
                "detail": part.get("detail"),
                "file_id": part.get("file_id"),
            }
        case {"type": "file", "file": {"file_id": str(id)}}:
            return {"url": None, "file_id": id}
    return None
