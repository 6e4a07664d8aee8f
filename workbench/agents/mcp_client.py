"""Any MCP server's tools, as an agent's. The official SDK speaks the protocol.

The Model Context Protocol is JSON-RPC between an application and a server of tools, over a child process's
standard streams or over HTTP. The client lists the tools (`tools/list`), shows their schemas to the model,
and relays each call that the model writes (`tools/call`). The model never talks to the server, and cannot
tell such a tool from a local function.

The SDK is asynchronous and the agent's loop is not, so a portal runs the SDK on a thread of its own.
"""

import contextlib
import functools
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from workbench.agents.mcp_results import result_text
from workbench.agents.toolbox import KEY, AgentTool
from workbench.core.errors import InvalidInput, WorkbenchError, explain
from workbench.core.mcp_servers import McpServer
from workbench.core.tools import Tool

SHIPPED_SERVER = [sys.executable, "-P", "-m", "workbench.agents.mcp_server"]
_TIMEOUT_S = 120
_MOST_PAGES = 1_000


@contextlib.contextmanager
def mcp_tools(
    server: str | Sequence[str] = SHIPPED_SERVER,
    *,
    env: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Iterator[list[AgentTool]]:
    """Takes an HTTP address with any headers, or a command as a list with any environment variables.

    The connection lasts as long as the `with`.
    """
    place = {"url": server} if isinstance(server, str) else {"command": [str(word) for word in server]}
    try:
        described = McpServer.model_validate({**place, "env": env or {}, "headers": headers or {}})
    except ValidationError as error:
        raise InvalidInput(f"The MCP server cannot be used: {explain(error).lstrip(': ')}.") from None
    with connected(described) as tools:
        yield tools


@contextlib.contextmanager
def connected(server: McpServer) -> Iterator[list[AgentTool]]:
    from anyio.from_thread import start_blocking_portal  # it is slow to import

    with start_blocking_portal() as portal, contextlib.ExitStack() as connection:
        try:
            client = connection.enter_context(portal.wrap_async_context_manager(_client(server)))
            listed = portal.call(_list_tools, client)
        except Exception as error:
            connection.close()
            if isinstance(error, WorkbenchError):
                raise
            reason = server.without_secrets(_cause(error))
            raise WorkbenchError(f"The MCP server cannot be reached: {reason}") from None
        try:
            call = functools.partial(portal.call, client.call_tool)
            yield [_wrapped(one, call, server) for one in listed]
        finally:
            connection.close()  # or the SDK would wrap the caller's own error in groups


@contextlib.asynccontextmanager
async def _client(server: McpServer) -> AsyncIterator[Any]:
    import httpx2  # these are slow to import
    from mcp import Client, StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    async with contextlib.AsyncExitStack() as stack:
        transport: Any
        if server.url:
            http = httpx2.AsyncClient(headers=server.headers, timeout=_TIMEOUT_S)
            await stack.enter_async_context(http)
            # Otherwise one lost request would end the connection, and with it the run's record.
            transport = streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)
        else:
            program, *arguments = server.command_line
            parameters = StdioServerParameters(command=program, args=arguments, env=server.env)
            # A notebook's own stderr is no file, and cannot be handed to a process.
            transport = stdio_client(parameters, sys.__stderr__ or sys.stderr)
        yield await stack.enter_async_context(Client(transport, read_timeout_seconds=_TIMEOUT_S))


async def _list_tools(client: Any) -> list[Any]:
    tools: list[Any] = []
    cursor = None
    seen: set[str] = set()
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        cursor = page.next_cursor
        if not cursor:
            return tools
        if cursor in seen:
            raise WorkbenchError("The MCP server's list of tools never ends: it gave the same cursor twice.")
        seen.add(cursor)
    raise WorkbenchError(f"The MCP server's list of tools is longer than the limit of {_MOST_PAGES:,} pages.")


def _wrapped(listed: Any, call: Callable[..., Any], server: McpServer) -> AgentTool:
    schema = listed.input_schema
    takes_key = _takes_any_key(schema)
    if takes_key:
        properties = {name: rule for name, rule in schema["properties"].items() if name != KEY}
        required = [name for name in schema.get("required", ()) if name != KEY]
        schema = schema | {"properties": properties, "required": required}

    def run(arguments: dict[str, Any], key: str) -> str:
        if takes_key:
            arguments = arguments | {KEY: key}
        try:
            result = call(listed.name, arguments)
        except Exception as error:
            reason = server.without_secrets(_cause(error))
            if _was_refused(error):
                raise WorkbenchError(reason) from None
            raise ConnectionError(f"no result came back from the MCP server: {reason}") from None
        if result.is_error:
            raise WorkbenchError(server.without_secrets(result_text(result)))
        return result_text(result)

    # The hint is only the server's own word. One that gives none is taken to act.
    acts = not (listed.annotations and listed.annotations.read_only_hint)
    definition = Tool(listed.name, listed.description or "", schema)
    return AgentTool(definition, run, acts, takes_key=takes_key, needs_approval=acts)


def _takes_any_key(schema: Mapping[str, Any]) -> bool:
    """MCP has no idempotency key of its own, but a tool may have a parameter for one."""
    rule = schema.get("properties", {}).get(KEY)
    if not isinstance(rule, dict):
        return False
    return rule.get("type") == "string" and rule.keys() <= {"type", "title", "description", "default"}


def _was_refused(error: Exception) -> bool:
    """Only these errors say that the tool never began. After any other, it may have done its work."""
    from mcp import MCPError
    from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

    return isinstance(error, MCPError) and error.code in (INVALID_PARAMS, METHOD_NOT_FOUND)


def _cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    return str(error) or type(error).__name__
