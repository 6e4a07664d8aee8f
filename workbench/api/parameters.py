"""Check a call's parameters. One that would change the answer is honoured or refused, never ignored."""

import reprlib
import threading
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from cachetools import LRUCache, cached
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from workbench.api.errors import ApiError
from workbench.core.errors import InvalidInput
from workbench.core.knobs import SPECS, Knobs
from workbench.core.knobset import Api
from workbench.pipeline.moot import moot_knobs
from workbench.pipeline.request import Options
from workbench.settings import Settings

# Where OpenAI's habits differ from the Playground's.
_API_DEFAULTS: dict[str, Any] = {
    "rag": False,
    "stop_loops": False,
    "overflow": "refuse",
    "context_tokens": 8192,
    "max_tokens": 256,
}

# By the type of a part, the field that holds its text.
_TEXT_IN = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}

Metadata = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]], Field(max_length=16)
]


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    harmless: ClassVar[frozenset[str]] = frozenset({"user"})  # accepted, with no bearing on the answer
    unsupported: ClassVar[Mapping[str, tuple[Any, ...]]] = {}  # with the values that ask for nothing

    @classmethod
    def read(cls, body: dict[str, Any]) -> Self:
        given = {
            name: value for name, value in body.items() if value is not None and name not in cls.harmless
        }
        for name in cls.unsupported:
            if name in given and given.pop(name) not in cls.unsupported[name]:
                raise unsupported(name)
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise first_problem(error.errors()[0]) from None


def unsupported(param: str, what: str = "") -> ApiError:
    return ApiError(400, f"{what or param} is not supported by this gateway.", "unsupported_parameter", param)


def text_of(content: object, param: str) -> str:
    """A string, or a list of text parts."""
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise ApiError(400, f"{param} must be text, or a list of text parts.", "invalid_type", param)
    texts = []
    for number, part in enumerate(content):
        kind = part.get("type") if isinstance(part, dict) else None
        if isinstance(kind, str) and kind not in _TEXT_IN:
            raise unsupported(f"{param}[{number}].type", f"{param}[{number}], of type {reprlib.repr(kind)},")
        if not isinstance(kind, str) or not isinstance(part.get(_TEXT_IN[kind]), str):
            message = f'{param}[{number}] must look like {{"type": "text", "text": "..."}}.'
            raise ApiError(400, message, "invalid_type", f"{param}[{number}]")
        texts.append(part[_TEXT_IN[kind]])
    return "\n".join(texts)


@cached(LRUCache(8), key=lambda settings: repr(settings.api_knobs), lock=threading.Lock())
def operators_knobs(settings: Settings) -> Knobs:
    return Knobs(**_API_DEFAULTS | settings.api_knobs)


def callers_knobs(base: Knobs, changes: dict[str, Any]) -> Knobs:
    """A caller may shape its answer, and may tighten its limits and screening but never loosen them."""
    try:
        knobs = base.replace(**changes)
    except InvalidInput as error:
        raise ApiError(400, str(error), "invalid_value", "knobs") from None
    for name in knobs.differences(base):
        rule = SPECS[name].api
        wanted = getattr(knobs, name)
        set_to = getattr(base, name)
        is_stricter = (rule is Api.RAISE and wanted > set_to) or (rule is Api.LOWER and wanted < set_to)
        if rule is not Api.CALLER and not is_stricter:
            verb = "change" if rule is Api.OPERATOR else "loosen"
            message = f"A caller cannot {verb} {name}: the gateway sets it to {set_to!r}."
            raise ApiError(403, message, "knob_not_allowed", f"knobs.{name}", "permission_error")
    return knobs


def noting_ignored(options: Options, prompt: object, knobs: Knobs, settings: Settings) -> Options:
    """An answer is right without these knobs, so the caller is told of them, and is not refused."""
    base = operators_knobs(settings)
    if options.raw:  # the endpoint itself left out the template
        base = base.replace(chat_template=False)
    ignored = knobs.ignored(*moot_knobs(knobs, options.task, settings, prompt), base=base)
    return options._replace(ignored=tuple(ignored.items()))


def first_problem(problem: Mapping[str, Any]) -> ApiError:
    param = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])[1:200]
    if problem["type"] == "extra_forbidden":
        return ApiError(400, f"Unknown or unsupported parameter: {param}.", "unknown_parameter", param)
    code = "missing_required_parameter" if problem["type"] == "missing" else "invalid_value"
    return ApiError(400, f"{param}: {problem['msg']}.", code, param)
