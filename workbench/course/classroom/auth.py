"""The classroom's auth middleware: it turns a code into a pass, and lets nobody past without one."""

import functools
import math
import time

from cachetools import TTLCache
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from workbench.charts.markup import tag
from workbench.course.classroom.passes import Passes, Role
from workbench.gateway.limits import TokenBucket
from workbench.settings import Settings
from workbench.ui.cookies import cookie_header, is_page_visit, setting_cookie

_OPEN = ("/health", "/ready", "/_stcore/health")  # and /v1, which asks for a key of its own
_WRONG_CODES_A_MINUTE = 30
_WEEK_S = 7 * 86_400
_FORM_STYLE = "font: 18px system-ui; max-width: 24em; margin: 20vh auto; color-scheme: light dark"


@functools.cache
def classroom_passes() -> Passes | None:
    """None, unless the app was started for a class."""
    settings = Settings()
    return Passes(settings.home) if settings.classroom else None


class AuthMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._passes = classroom_passes()
        self._attempts: TTLCache[str, TokenBucket] = TTLCache(10_000, 3600)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        guarded = scope["type"] != "lifespan" and scope["path"] not in _OPEN and scope["path"][:4] != "/v1/"
        refusal = self._instead(HTTPConnection(scope), self._passes) if self._passes and guarded else None
        if refusal is None:
            await self._app(scope, receive, self._renewing_the_pass(scope, send))
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await refusal(scope, receive, send)

    def _renewing_the_pass(self, scope: Scope, send: Send) -> Send:
        if self._passes is None or not is_page_visit(scope):
            return send
        role = self._passes.role_in(HTTPConnection(scope).cookies)
        return setting_cookie(send, _pass_cookie(self._passes, role)) if role else send

    def _instead(self, request: HTTPConnection, passes: Passes) -> Response | None:
        role = passes.role_in(request.cookies)
        if request.url.path.rstrip("/") == "/metrics":
            bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
            if "instructor" in (role, passes.role_of_code(bearer)):
                return None
            return PlainTextResponse("This is the instructor's. Send their code as a bearer token.", 403)
        if "join" in request.query_params:
            return self._join(request, passes, role)
        return None if role else _form(request, "Type the passcode that your instructor is showing.", 401)

    def _join(self, request: HTTPConnection, passes: Passes, held: Role | None) -> Response:
        address = request.client.host if request.client else ""
        attempts = self._attempts.setdefault(address, TokenBucket(_WRONG_CODES_A_MINUTE))
        now = time.monotonic()
        attempt = attempts.reserve(1, now)
        if not attempt.granted:
            return _form(request, f"Too many wrong codes. Try again in {math.ceil(attempt.wait_s)} s.", 429)
        if not (role := passes.role_of_code(request.query_params["join"])):
            return _form(request, "That is not this class's passcode. Check it, and try again.", 403)
        attempts.settle(attempt, 0, now)  # only wrong ones count, since a whole class may share one address
        rest = request.url.remove_query_params("join")
        page = rest.path.strip("/") if rest.path.strip("/").isalnum() else ""  # never another site's address
        response = RedirectResponse(f"/{page}?{rest.query}" if rest.query else f"/{page}", 303)
        if held != "instructor":  # who may well click the students' link
            response.headers.append("set-cookie", _pass_cookie(passes, role))
        return response


def _pass_cookie(passes: Passes, role: Role) -> str:
    return cookie_header(passes.cookie_name, passes.issue(role), _WEEK_S)


def _form(request: HTTPConnection, message: str, status: int) -> Response:
    """It keeps the link's knobs, so that a scenario opens after the code is typed."""
    kept = [(name, value) for name, value in request.query_params.multi_items() if name != "join"]
    form = tag(
        "form",
        tag("h2", "Join the class"),
        tag("p", message),
        *(tag("input", type="hidden", name=name, value=value) for name, value in kept),
        tag(
            "input",
            name="join",
            aria_label="Passcode",
            autofocus=True,
            autocomplete="off",
            style="font: inherit",
        ),
        " ",
        tag("button", "Join", style="font: inherit"),
    )
    head = '<!doctype html><meta name="viewport" content="width=device-width"><title>Join the class</title>'
    return HTMLResponse(head + tag("html", form, style=_FORM_STYLE), status)
