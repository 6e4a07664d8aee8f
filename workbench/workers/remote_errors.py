"""Whose fault another server's error is. Only the server's own count against its breaker."""

import contextlib
import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from workbench.core.errors import InvalidInput, ModelUnavailable, Overloaded, TooLong, WorkbenchError

_LONGEST_WAIT_S = 86_400
_STATUS_OF_TYPE = {
    "invalid_request": 400,
    "badrequest": 400,
    "context": 400,
    "permission": 403,
    "rate_limit": 429,
    "overloaded": 429,
}
# An answer is sound without these.
_OPTIONAL = ("max_tokens", "temperature", "top_p", "seed", "stream_options")


class Unsupported(InvalidInput):
    def __init__(self, message: str, parameter: str) -> None:
        super().__init__(message)
        self.parameter = parameter


def status_in(error: Any) -> int:
    """For an error inside a stream, whose HTTP status was 200."""
    fields = error if isinstance(error, dict) else {}
    for name in ("code", "status"):
        stated = str(fields.get(name))
        if re.fullmatch(r"[45]\d\d", stated):
            return int(stated)
    named = f"{fields.get('type')} {fields.get('code')}".lower()
    return next((status for word, status in _STATUS_OF_TYPE.items() if word in named), 500)


def refusal(model: str, address: str, status: int, body: Any, headers: Mapping[str, str]) -> WorkbenchError:
    text = body if isinstance(body, str) else json.dumps(body)
    message = f"The server at {address} answered {status}: {text[:300].strip()}"
    wait_s = _retry_after_s(headers)
    if status in (401, 404):
        setting = "API_KEY" if status == 401 else f"URL and WORKBENCH_{model.upper()}_MODEL"
        return ModelUnavailable(f"{message} Check WORKBENCH_{model.upper()}_{setting}.")
    if status == 429 or (status == 503 and wait_s is not None):
        return Overloaded(message, 1.0 if wait_s is None else wait_s)
    if status not in (400, 403, 413, 422):
        return ModelUnavailable(message)
    if re.search(r"(?i)context.(?:length|size|window)", text):
        return TooLong(f"{message} Set WORKBENCH_REMOTE_CONTEXT_TOKENS to its window.")
    is_unsupported = re.search(r"(?i)unsupported|not supported|does not support|is deprecated", text)
    named = re.search("|".join(_OPTIONAL), text)
    return Unsupported(message, named[0]) if is_unsupported and named else InvalidInput(message)


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    """In seconds or as a date, or in OpenAI's milliseconds."""
    given = headers.get("retry-after", "")
    wait_s = None
    with contextlib.suppress(ValueError):
        if given[:1].isdigit():
            wait_s = float(given)
        else:
            wait_s = parsedate_to_datetime(given).timestamp() - time.time()
    with contextlib.suppress(ValueError):
        wait_s = float(headers.get("retry-after-ms", "")) / 1000
    return None if wait_s is None else min(_LONGEST_WAIT_S, max(0.0, wait_s))
