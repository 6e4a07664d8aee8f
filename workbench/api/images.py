"""Image generation. There is one model, which answers to any name."""

import base64
import time
from typing import Any, ClassVar, Literal

from fastapi import APIRouter
from pydantic import Field
from starlette.responses import JSONResponse, Response

from workbench.api.chat import extras
from workbench.api.errors import ApiError, failure
from workbench.api.exchange import Call
from workbench.api.openapi import takes
from workbench.api.parameters import Parameters, callers_knobs, operators_knobs
from workbench.api.plan import Json
from workbench.core.pictures import Picture
from workbench.pipeline.request import MOST_DRAWN, Canvas, Options

routes = APIRouter()

_STEPS = {"low": 5, "medium": 20, "standard": 20, "high": 40, "hd": 40}
_SHORTEST = 16
_LONGEST = 2_048


class _Generation(Parameters):
    harmless: ClassVar = frozenset({"user", "style", "moderation"})
    unsupported: ClassVar = {"stream": (False,), "partial_images": (0,), "background": ("auto", "opaque")}

    model: str = ""
    prompt: str = Field(max_length=32_000)
    n: int = Field(default=1, ge=1, le=MOST_DRAWN)
    size: str = Field(default="auto", pattern=r"^(auto|[0-9]{1,5}x[0-9]{1,5})$")
    quality: Literal["auto", "low", "medium", "standard", "high", "hd"] = "auto"
    response_format: Literal["b64_json", "url"] = "b64_json"
    output_format: Literal["png", "jpeg", "webp"] = "png"
    output_compression: int = Field(default=90, ge=0, le=100)
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**63)  # as vLLM and others take it
    knobs: dict[str, Any] = Field(default_factory=dict)

    def canvas(self) -> Canvas:
        width, _, height = self.size.partition("x")
        size = (int(width), int(height)) if height else None
        if size and not _SHORTEST <= min(size) <= max(size) <= _LONGEST:
            raise ApiError(
                400, f"Each side must be from {_SHORTEST} to {_LONGEST:,} pixels.", "invalid_value", "size"
            )
        return Canvas(self.n, size, self.output_format, self.output_compression)

    def shown(self, picture: Picture) -> Json:
        """Nothing is stored, so a URL holds the image itself."""
        return (
            {"url": picture.url}
            if self.response_format == "url"
            else {"b64_json": base64.b64encode(picture.data).decode()}
        )


@routes.post("/images/generations", openapi_extra=takes(_Generation))
async def generate_images(exchange: Call) -> Response:
    asked = _Generation.read(await exchange.body())
    settings = exchange.settings
    named = {"image_steps": _STEPS.get(asked.quality), "seed": asked.seed}
    knobs = callers_knobs(
        operators_knobs(settings),
        {name: value for name, value in named.items() if value is not None} | asked.knobs,
    )
    # Another pipeline may take minutes, where ours takes a second.
    more_s = settings.background_lifetime_s if settings.image_model else 0
    request = exchange.start([asked.prompt], knobs, Options("image", canvas=asked.canvas()), more_s)
    await exchange.finish()
    if request.ended:
        raise failure(request)
    used = request.settlement.usage
    usage = {
        "input_tokens": used.prompt_tokens,
        "input_tokens_details": {"text_tokens": used.prompt_tokens, "image_tokens": 0},
        "output_tokens": used.completion_tokens,
        "total_tokens": used.total_tokens,
    }
    data = list(map(asked.shown, request.images))
    format = asked.output_format
    return JSONResponse(
        {
            "created": int(time.time()),
            "data": data,
            "output_format": format,
            "usage": usage,
            "workbench": extras(request),
        }
    )
