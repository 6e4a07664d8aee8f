"""Setting a cookie on the pages that Streamlit serves, which gives a script no way to do it."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import Message, Scope, Send


def is_page_visit(scope: Scope) -> bool:
    """Only a GET: another site's form posts without our cookies, and would look like a new browser."""
    if scope["type"] != "http" or scope["method"] != "GET":
        return False
    return "text/html" in Headers(scope=scope).get("accept", "")


def cookie_header(name: str, value: str, lifetime_s: int) -> str:
    return f"{name}={value}; Path=/; Max-Age={lifetime_s}; HttpOnly; SameSite=Lax"


def setting_cookie(send: Send, header: str) -> Send:
    async def send_with_cookie(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).append("set-cookie", header)
        await send(message)

    return send_with_cookie
