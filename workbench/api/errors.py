"""OpenAI's error body, and the status that each of our errors gets."""

import math
from typing import TYPE_CHECKING

from pydantic import BaseModel
from starlette.responses import JSONResponse

from workbench.core import errors

if TYPE_CHECKING:
    from workbench.pipeline.request import Request

_KINDS: list[tuple[type[Exception], int, str, str | None]] = [
    (errors.TooLong, 400, "invalid_request_error", "context_length_exceeded"),
    (errors.NotFound, 404, "invalid_request_error", None),
    (errors.NotAllowed, 403, "permission_error", None),
    (errors.NotInstalled, 501, "server_error", "not_installed"),
    (errors.InvalidInput, 400, "invalid_request_error", None),
    (errors.RateLimited, 429, "rate_limit_error", "rate_limit_exceeded"),
    (errors.OutOfCredit, 429, "insufficient_quota", "insufficient_quota"),
    (errors.Overloaded, 503, "server_error", "overloaded"),
    (errors.Stalled, 504, "server_error", "timeout"),
    (errors.ModelUnavailable, 503, "server_error", "model_unavailable"),
    (errors.StoreUnavailable, 503, "server_error", "service_unavailable"),
    (Exception, 500, "server_error", None),
]


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class ErrorBody(BaseModel):
    error: ErrorDetail


class ApiError(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        code: str | None = None,
        param: str | None = None,
        kind: str = "invalid_request_error",
        retry_after_s: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self._retry_after_s = retry_after_s
        detail = ErrorDetail(message=message, type=kind, param=param, code=code)
        self.body = ErrorBody(error=detail).model_dump()

    def response(self) -> JSONResponse:
        headers = {"www-authenticate": "Bearer"} if self.status == 401 else {}
        wait_s = self._retry_after_s
        if wait_s is not None and wait_s < math.inf:
            headers |= {
                "retry-after": str(math.ceil(wait_s)),
                "retry-after-ms": str(math.ceil(1000 * wait_s)),
            }
        if self.status == 501 or (wait_s is not None and wait_s > 120):
            headers["x-should-retry"] = "false"  # the official client would try a 429 again within seconds
        return JSONResponse(self.body, self.status, headers)


def translated(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    _, status, kind, code = next(row for row in _KINDS if isinstance(error, row[0]))
    message = str(error) if isinstance(error, errors.WorkbenchError) else "The gateway failed. See its log."
    if status == 404:
        code = getattr(error, "code", code)
    return ApiError(status, message, code, kind=kind, retry_after_s=_retry_after_s(error, status))


def _retry_after_s(error: Exception, status: int) -> float | None:
    if isinstance(error, errors.Disobeyed):
        return math.inf  # which tells the client not to retry
    if isinstance(error, errors.Refused):
        return error.retry_after_s
    return 1.0 if status == 503 else None


def failure(request: "Request") -> ApiError:
    """Why a request that ended has no answer."""
    if request.error:
        return translated(request.error)
    if request.outcome == "blocked":
        return ApiError(400, request.status.reason, "content_policy_violation")
    if request.outcome == "cancelled" and request.lifecycle.timed_out:
        return ApiError(504, request.status.reason, "timeout", kind="server_error")
    if request.outcome == "cancelled":
        return ApiError(503, request.status.reason, kind="server_error")
    return ApiError(400 if request.outcome == "rejected" else 500, request.status.reason)
