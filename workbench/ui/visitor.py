"""Know a visitor by a signed cookie. A URL gets shared, so nothing in it can say who someone is.

A browser sends a host's cookies to every port, so each home names its cookie after its own secret.
The cookie lists every visitor whose work the browser has opened, with the open one first. So opening
another browser's work, by its private code, leaves a way back to what was there.
"""

import base64
import functools
import hmac
import re
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from itsdangerous import BadSignature, Signer
from starlette.requests import HTTPConnection, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from workbench.core.errors import InvalidInput
from workbench.settings import Settings
from workbench.store.secrets import home_secret
from workbench.ui.cookies import cookie_header, is_page_visit, setting_cookie

# Earlier releases gave every home's cookie this bare name. It is read, and left for the home that signed it.
COOKIE = "workbench_visitor"
CODE_HEADER = "x-work-code"
MOST_VISITORS = 50  # in one cookie, of which a browser keeps 4 kB
_YEAR_S = 365 * 24 * 3600
_ID_BYTES = 16
_SIGNATURE_BYTES = 9  # with the id, 40 letters and digits


class Visitors:
    """One home's cookies and private codes."""

    def __init__(self, home: Path) -> None:
        self._secret = home_secret(home, "cookie").encode()
        self._signer = Signer(self._secret)
        self.cookie_name = f"{COOKIE}_{self._digest(b'cookie name')[:4].hex()}"

    def known_to(self, cookies: Mapping[str, str]) -> list[str]:
        """Those whose work a browser holds, with the open one first."""
        known: list[str] = []
        for name in (self.cookie_name, COOKIE):
            if name not in cookies:
                continue
            try:
                known += self._signer.unsign(cookies[name]).decode().split("-")
            except BadSignature:
                continue
        return list(dict.fromkeys(known))

    def cookie_for(self, known: Sequence[str]) -> str:
        """As a Set-Cookie header."""
        return cookie_header(self.cookie_name, self._signer.sign("-".join(known)).decode(), _YEAR_S)

    def code_of(self, visitor: str) -> str:
        """It is signed, because a visitor's id alone is no secret: it is in their tenant's name."""
        id = bytes.fromhex(visitor)
        letters = base64.b32encode(id + self._signature(id)).decode()
        return "-".join(re.findall(".{5}", letters))

    def opening(self, code: str, known: Sequence[str]) -> list[str]:
        """What a browser knows once it has opened this code."""
        visitor = self._visitor_of(code)
        others = [other for other in known if other != visitor]
        if len(others) >= MOST_VISITORS:
            raise InvalidInput(f"A browser holds the work of at most {MOST_VISITORS} others. Use another.")
        return [visitor, *others]

    def _visitor_of(self, code: str) -> str:
        try:
            # A code has no 0 or 1, so whoever typed one saw an O or an I.
            signed = base64.b32decode(re.sub(r"\W", "", code), casefold=True, map01="I")
        except ValueError:
            signed = b""
        id = signed[:_ID_BYTES]
        if not hmac.compare_digest(signed[_ID_BYTES:], self._signature(id)):
            raise InvalidInput(
                "That code opens no work here. A code has eight groups of five letters and digits, "
                "and works only on the workbench that gave it."
            )
        return id.hex()

    def _signature(self, id: bytes) -> bytes:
        return self._digest(b"code " + id)[:_SIGNATURE_BYTES]

    def _digest(self, message: bytes) -> bytes:
        return hmac.digest(self._secret, message, "sha256")


@functools.cache
def visitors() -> Visitors:
    return Visitors(Settings().home)


class VisitorCookie:
    """ASGI middleware that gives a browser its cookie, and renews it with each page that it loads."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if is_page_visit(scope):
            known = visitors().known_to(HTTPConnection(scope).cookies) or [uuid.uuid4().hex]
            send = setting_cookie(send, visitors().cookie_for(known))
        await self._app(scope, receive, send)


async def open_work(request: Request) -> Response:
    """The code comes in a header, which no link, form or other site can make a browser send."""
    known = visitors().known_to(request.cookies)
    try:
        known = visitors().opening(request.headers.get(CODE_HEADER, ""), known)
    except InvalidInput as error:
        return PlainTextResponse(str(error), 400)
    return Response(status_code=204, headers={"set-cookie": visitors().cookie_for(known)})
