"""Errors whose message is written for the user, and can be shown as it is."""

import logging

from pydantic import ValidationError


class WorkbenchError(Exception):
    """Something went wrong, and the message says what to do."""


class InvalidInput(WorkbenchError, ValueError):
    """A prompt, knob, setting or file that cannot be used as given."""


class TooLong(InvalidInput):
    """The prompt and its answer do not fit the context window."""


class NotFound(InvalidInput):
    """This tenant has no such file, job or model."""

    def __init__(self, message: str, code: str = "not_found") -> None:
        super().__init__(message)
        self.code = code


class NotAllowed(WorkbenchError):
    """A role, a review or a legal hold stands in the way."""


class NotInstalled(WorkbenchError):
    """An optional extra is missing."""


class Refused(WorkbenchError):
    """A sound request that is not served now. It may be after `retry_after_s`, unless that is infinite."""

    def __init__(self, message: str, retry_after_s: float = 1.0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class Overloaded(Refused):
    """There is no room for the request, or its model's breaker is open."""


class RateLimited(Refused):
    """The tenant has reached one of its limits."""


class OutOfCredit(Refused):
    """The tenant cannot pay for the request."""


class ModelUnavailable(WorkbenchError):
    """A model could not be downloaded, loaded or reached."""


class NotDownloaded(ModelUnavailable):
    """A model is not on this machine, and the hub is out of reach. Asking again at once would not help."""


class Disobeyed(ModelUnavailable):
    """Another server ignored the form that its answer was to have. It would do so again."""


class WorkerDied(ModelUnavailable):
    """A model's process ended, and another is being started."""


class Stalled(ModelUnavailable):
    """A model that had the request stopped making progress."""


class StoreUnavailable(WorkbenchError):
    """Redis or the database is away. The cause can hold an address, so it goes to the log alone."""

    def __init__(
        self, store: str, cause: BaseException, state: str = "", advice: str = "Try again shortly."
    ) -> None:
        state = state or "cannot be reached"
        super().__init__(f"{store} {state}, so nothing can be counted or billed. {advice}")
        logging.getLogger("workbench").warning("%s %s: %s", store, state, cause)


def explain(error: ValidationError, prefix: str = "", *, unknown: str = "") -> str:
    """Pydantic's findings on one line, each led by its field. `unknown` is what to say of a stray one."""
    findings = []
    for problem in error.errors():
        field = ".".join(map(str, problem["loc"]))
        is_stray = problem["type"] == "extra_forbidden"
        message = unknown if unknown and is_stray else problem["msg"]
        findings.append(f"{prefix}{field}: {message}")
    return "; ".join(findings)
