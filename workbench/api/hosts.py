"""The names that the server answers to, and the pages that may call it.

Listening on loopback does not keep a web page out. Its owner can point the page's own name at 127.0.0.1,
and the browser then takes this server for part of that site. This is DNS rebinding. The browser still sends
that name as the Host header, so refusing names that are not ours stops it.

A page can also open a WebSocket to our true name, or post to it, and the browser sends our cookies along.
Then it is the Origin header that gives the page away.
"""

import ipaddress
import socket
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from workbench.api.errors import ApiError
from workbench.core.errors import InvalidInput
from workbench.settings import Settings

_HOW_TO_ALLOW = "If that name is yours, add it to WORKBENCH_ALLOWED_HOSTS and start the server again."


class Hosts:
    def __init__(self, listening_on: str, settings: Settings) -> None:
        self._listening_on = listening_on.lower()
        self._named: list[str] = []
        for entry in [*settings.allowed_hosts.replace(",", " ").split(), *settings.classroom_url.split()]:
            name = _name_in(entry.split("://")[-1].partition("/")[0])
            if not name:
                raise InvalidInput(
                    f"{entry!r} is not a host name. WORKBENCH_ALLOWED_HOSTS takes names that are separated "
                    "by commas, such as llm.example.com,*.example.org."
                )
            self._named.append(name)

    def answers_to(self, host: str) -> bool:
        name = _name_in(host)
        if not name:
            return False
        if _is_loopback(name) or self._is_named(name):
            return True
        if _is_loopback(self._listening_on):
            return False
        if name in (self._listening_on, socket.gethostname().lower()):
            return True
        # No stranger's DNS server has a say in an address, or in a name that only the local network knows.
        return _address(name) is not None or "." not in name or name.endswith(".local")

    def is_own_page(self, origin: str, host: str) -> bool:
        """Another port is another program, even on localhost. A proxy's page has the proxy's name."""
        site = origin.partition("://")[2]
        return site.lower() == host.lower() or self._is_named(_name_in(site))

    def _is_named(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._named)


class HostCheck:
    """ASGI middleware. It goes outside all others, so that it covers every route and socket."""

    def __init__(self, app: ASGIApp, hosts: Hosts) -> None:
        self._app = app
        self._hosts = hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reason = None if scope["type"] == "lifespan" else self._reason_to_refuse(scope)
        if reason is None:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        elif _is_api_call(scope):
            refusal = ApiError(403, reason, "host_not_allowed", kind="permission_error")
            await refusal.response()(scope, receive, send)
        else:
            await PlainTextResponse(reason, 403)(scope, receive, send)

    def _reason_to_refuse(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "localhost")  # a load balancer's check may omit it, but no browser does
        if not self._hosts.answers_to(host):
            return f"This server does not answer to the host {host[:100]!r}. {_HOW_TO_ALLOW}"
        origin = headers.get("origin")
        # Desktop clients of the API send an origin of their own. They need a key, which no page is given.
        if origin is None or _is_api_call(scope) or self._hosts.is_own_page(origin, host):
            return None
        return f"This server takes no calls from pages at {origin[:100]!r}. {_HOW_TO_ALLOW}"


def _is_api_call(scope: Scope) -> bool:
    return bool(scope["type"] == "http" and scope["path"].startswith("/v1/"))


def _name_in(host: str) -> str:
    """In lower case and without its port. It is empty if `host` is anything but a name and a port."""
    try:
        parts = urlsplit(f"//{host}")
        _ = parts.port  # which raises unless it is a number
    except ValueError:
        return ""
    if parts.netloc != host or "@" in host:
        return ""
    return (parts.hostname or "").removesuffix(".")


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"
